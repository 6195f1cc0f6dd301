"""catalogue.toml: known mistakes, other correct solutions and samples, each defined as edits of the reference."""

import re

from msgspec import field

from rlgrade.course import markers
from rlgrade.course.assignment import Assignment
from rlgrade.course.toml_reader import read_toml
from rlgrade.errors import CommandError
from rlgrade.model.record import Name, Seconds, TomlTable, validate_condition


class TextEdit(TomlTable):
    """One replacement in the reference, whose marker lines have been removed."""

    old: str
    """The text to replace, which must occur exactly once. `[...]` in it matches the shortest run of any text."""
    new: str
    """The replacement text."""
    file: str = ""
    """The only file to search. By default, all files are searched."""


class CatalogueEntry(TomlTable):
    """A program that is defined as edits of another."""

    edits: list[TextEdit] = []
    """The replacements, applied in order."""
    base: str = "reference"
    """The program that the edits apply to: `reference`, `skeleton` or another entry."""
    advice: str = ""
    """The text that a student who makes this mistake reads in the report. Required for a mistake."""
    finding: str = ""
    """The kind of finding that the report must list first. Required for a training mistake."""
    about: str = ""
    """A note for readers of the catalogue."""
    train: bool = True
    """If false, a solution is tested by the checks alone."""
    is_flaky: bool = field(default=False, name="shaky")
    """If true, the solution learns unreliably. `grade calibrate` trains it, and `grade validate` does not."""
    scenarios: list[str] = []
    """The only scenarios in which the entry is trained. By default, all."""


class DemoSettings(TomlTable):
    """How `grade demo` grades the assignment."""

    submissions: tuple[str, ...] = ("reference", "skeleton")
    """The entries that make up the demo class, unless there is a demo.toml."""
    train: bool = False
    """If true, a plain `grade demo` in this course prefers this assignment, and trains it."""
    time_limit: Seconds | None = None
    """The time limit of each run in the demo, in nominal seconds. It replaces each scenario's `time_limit`."""


class Catalogue(TomlTable):
    """`graders/NAME/catalogue.toml`. `grade validate` tests the checks and thresholds with its entries."""

    mistakes: dict[Name, CatalogueEntry] = {}
    """Faulty programs. Each must fail a check differently from the others, and its `advice` appears in reports."""
    solutions: dict[Name, CatalogueEntry] = {}
    """Other correct programs. Each must earn every automatic point."""
    negative_controls: dict[Name, CatalogueEntry] = field(default_factory=dict, name="non_learners")
    """Programs that do not learn. Each must earn no training points."""
    training_mistakes: dict[Name, CatalogueEntry] = {}
    """Faulty programs that must lose training points, and get their `finding` first."""
    samples: dict[Name, CatalogueEntry] = {}
    """Programs that only the demo class and tests use."""
    demo: DemoSettings = DemoSettings()
    """The settings for `grade demo`."""

    def __post_init__(self) -> None:
        names = ["reference", "skeleton", *(name for group in self._groups for name in group)]
        for name in names:
            validate_condition(names.count(name) == 1, f"The name `{name}` is used twice")
        for name in [*self.demo.submissions, *(entry.base for entry in self.entries.values())]:
            validate_condition(name in names, f"There is no entry `{name}`")
        for name, entry in self.mistakes.items():
            validate_condition(entry.advice, f"Mistake `{name}` needs `advice`")
        for name, entry in self.training_mistakes.items():
            validate_condition(entry.finding, f"Training mistake `{name}` needs `finding`")

    @property
    def entries(self) -> dict[str, CatalogueEntry]:
        """The entries of all groups, by name."""
        return {name: entry for group in self._groups for name, entry in group.items()}

    @property
    def _groups(self) -> list[dict[str, CatalogueEntry]]:
        return [self.mistakes, self.solutions, self.negative_controls, self.training_mistakes, self.samples]


def read_catalogue(assignment: Assignment) -> Catalogue:
    """Return the catalogue of `assignment`, which is empty if it has no catalogue.toml."""
    path = assignment.grader_dir / "catalogue.toml"
    return read_toml(path, Catalogue) if path.exists() else Catalogue()


def build_variant(assignment: Assignment, name: str, catalogue: Catalogue | None = None) -> dict[str, bytes]:
    """Return the submitted files for `name`: "reference", "skeleton", or an entry of the `assignment`'s `catalogue`."""
    if name == "skeleton":
        return assignment.bundle.skeleton
    if name == "reference":
        return dict(assignment.solution_files)
    catalogue = catalogue or read_catalogue(assignment)
    entry = catalogue.entries[name]
    files = build_variant(assignment, entry.base, catalogue)
    for edit in entry.edits:
        files = apply_edit(files, edit, name)
    return files


def apply_edit(files: dict[str, bytes], edit: TextEdit, entry_name: str = "") -> dict[str, bytes]:
    """Return `files` with `edit` applied. Raises a CommandError that names `entry_name` unless it matches once."""
    pattern = re.compile(".*?".join(map(re.escape, edit.old.split("[...]"))), re.DOTALL)
    match_count = 0

    def substitute(text: str) -> str:
        nonlocal match_count
        text, count = pattern.subn(lambda _: edit.new, text)
        match_count += count
        return text

    edited_files = {
        name: markers.rewrite_text(name, data, substitute) if edit.file in ("", name) else data
        for name, data in files.items()
    }
    if match_count != 1:
        raise CommandError(
            f"catalogue.toml, `{entry_name}`: {edit.old!r} occurs {match_count} times in the reference, not once."
        )
    return edited_files
