"""The class that `grade demo` grades: `graders/NAME/demo.toml`, or else entries of the catalogue."""

import json
import textwrap

from msgspec import field

from rlgrade.course.assignment import Assignment
from rlgrade.course.catalogue import TextEdit, apply_edit, build_variant, read_catalogue
from rlgrade.course.cells import get_cell_text, parse_cells
from rlgrade.course.toml_reader import read_toml
from rlgrade.errors import CommandError
from rlgrade.model.late import LatePolicy
from rlgrade.model.record import Name, Points, TomlTable, validate_condition


class DemoSubmission(TomlTable):
    """One submission of the demo class. Notebook cells that equal the reference's get its outputs."""

    base: str = "reference"
    """The program that it starts from: `reference`, `skeleton`, a catalogue entry or an earlier submission."""
    parts: dict[str, str] = {}
    """Its replacement text for passages that the top-level `parts` names. Each is indented as the passage was."""
    data: bool = False
    """If true, it includes the assignment's `data` files."""
    damaged: bool = False
    """If true, it is submitted as a truncated zip file."""
    hours_late: float | None = None
    """The hours after the deadline at which it is submitted. By default, it is on time."""
    manual_scores: dict[str, Points] = field(default_factory=dict, name="marks")
    """Its manual scores, by item id. Each must be within the item's points."""
    comments: dict[str, str] = {}
    """The reviewer's comments, by the id of a manual item."""


class DemoClass(TomlTable):
    """`graders/NAME/demo.toml`: a realistic class for `grade demo`, which also compares it for similarity."""

    submissions: dict[Name, DemoSubmission]
    """The submissions, by student name. At least one is required."""
    parts: dict[str, str] = {}
    """Named passages of the reference that submissions can replace. Each is matched like an edit's `old`."""
    absent: list[Name] = []
    """The students who are on the roster and submit nothing."""
    late: LatePolicy | None = None
    """A late policy that replaces the assignment's."""

    def __post_init__(self) -> None:
        validate_condition(self.submissions, "Add at least one [submissions.NAME]")
        for name, submission in self.submissions.items():
            for part in submission.parts:
                validate_condition(part in self.parts, f"`{name}` replaces `{part}`, which is not in [parts]")


def has_demo_class(assignment: Assignment) -> bool:
    """Return whether `assignment` has a demo.toml."""
    return (assignment.grader_dir / "demo.toml").exists()


def read_demo_class(assignment: Assignment) -> DemoClass:
    """Return the class in the demo.toml of `assignment`, or else that of its catalogue's `[demo]` table."""
    if not has_demo_class(assignment):
        entry_names = read_catalogue(assignment).demo.submissions
        return DemoClass({name: DemoSubmission(base=name, data=True) for name in entry_names})
    path = assignment.grader_dir / "demo.toml"
    demo_class = read_toml(path, DemoClass)
    max_scores = {item.id: item.points for item in assignment.spec.items if item.manual}
    for name, submission in demo_class.submissions.items():
        for id in [*submission.manual_scores, *submission.comments]:
            if id not in max_scores or submission.manual_scores.get(id, 0) > max_scores[id]:
                raise CommandError(f"{path}, `{name}`: `{id}` must be a manual item, with a score within its points.")
    return demo_class


def build_demo_files(assignment: Assignment, demo_class: DemoClass) -> dict[str, dict[str, bytes]]:
    """Return the files of each submission in `demo_class` for `assignment`, by student name."""
    catalogue = read_catalogue(assignment)
    programs: dict[str, dict[str, bytes]] = {}
    for name, submission in demo_class.submissions.items():
        if submission.base not in ("reference", "skeleton", *catalogue.entries, *programs):
            raise CommandError(f"demo.toml: `{submission.base}` is neither in the catalogue nor an earlier submission.")
        files = programs.get(submission.base) or build_variant(assignment, submission.base, catalogue)
        for part, text in submission.parts.items():
            files = _replace_passage(files, demo_class.parts[part], text, f"`{part}` of `{name}`")
        programs[name] = files
    return {
        name: {
            file: _add_outputs(data, assignment.reference_files.get(file, data)) if file.endswith(".ipynb") else data
            for file, data in programs[name].items()
            if submission.data or file not in assignment.spec.data
        }
        for name, submission in demo_class.submissions.items()
    }


def _replace_passage(files: dict[str, bytes], passage: str, text: str, description: str) -> dict[str, bytes]:
    """Return `files` with `passage` replaced by `text` at the same indentation."""
    indent = passage.removesuffix(passage.lstrip(" "))
    try:
        return apply_edit(files, TextEdit(passage, textwrap.indent(text.strip("\n"), indent)))
    except CommandError:
        raise CommandError(f"demo.toml: the passage for {description} must occur exactly once in its base.") from None


def _add_outputs(data: bytes, reference: bytes) -> bytes:
    """Return the notebook `data` as if executed: each cell that also occurs in `reference` gets its outputs."""
    outputs = {cell.solution: cell.raw.get("outputs", []) for cell in parse_cells(json.loads(reference)["cells"])}
    notebook = json.loads(data)
    code_cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    for number, cell in enumerate(code_cells, 1):
        cell.update(execution_count=number, outputs=outputs.get(get_cell_text(cell), []))
    return json.dumps(notebook, indent=1).encode()
