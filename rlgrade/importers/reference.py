"""Reading a source notebook, and writing the reference for it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlgrade.course.cells import RawCell, get_cell_text, match_otter_boundary, parse_cells, replace_cell_text
from rlgrade.course.markers import MARKER_ADVICE
from rlgrade.errors import CommandError
from rlgrade.importers.nbgrader import get_cell_settings, read_nbgrader
from rlgrade.importers.otter import read_otter, split_fenced_blocks
from rlgrade.importers.prefix import NotebookCode
from rlgrade.importers.records import CellId, ManualQuestion, SourceNotebook
from rlgrade.importers.syntax import find_bound_names, find_free_names
from rlgrade.source import DO_NOT_LOAD, NotebookError, as_dict, get_cell_code, join_source, read_notebook
from rlgrade.submissions.notebook import NotebookCell
from rlgrade.submissions.sections import normalize_heading, split_segments

_NOSE_REPLACEMENTS = {
    r"\bnose\.tools\b": "rlgrade.checks.asserts",
    r"(?m)^import nose$": "import rlgrade.checks.asserts",
    r"\bfrom nose import tools as\b": "from rlgrade.checks import asserts as",
    r"\bfrom nose import tools\b": "from rlgrade.checks import asserts as tools",
}
_HEADING = re.compile(r"^ {0,3}#{1,6}[ \t]+(.*?)[ \t#]*$", re.MULTILINE)
_OTTER_CONFIG = re.compile(r"^[^\w\n]*BEGIN[ \t]+(?:QUESTION|TEST CONFIG)\b", re.IGNORECASE | re.MULTILINE)
_ORIGINAL_MARKER = re.compile(r"(?i:(?:BEGIN|END)\W*(?:SOLUTION|PROMPT|HIDDEN|MARK))|IGNORE|AUTOTEST")


def read_source(path: Path) -> SourceNotebook:
    """Return the nbgrader or otter source notebook at `path`. Raises CommandError if it is neither."""
    try:
        notebook = read_notebook(path.read_bytes())
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None
    except NotebookError as error:
        raise CommandError(f"Cannot import {path}: {error}.") from None
    metadata = as_dict(notebook.get("metadata"))
    language = str(as_dict(metadata.get("kernelspec")).get("language", "python"))
    if not language.lower().startswith("python"):
        raise CommandError(f"{path} is written in {language}. Only Python can be graded.")
    cells = {CellId(number): _normalize_cell(cell) for number, cell in enumerate(notebook["cells"], 1)}
    otter_cells = dict(part for id, cell in cells.items() for part in split_fenced_blocks(id, cell))
    if any(map(match_otter_boundary, otter_cells.values())):
        cells = otter_cells
        _validate_markers(cells, only_blocks=True)
        source = read_otter(cells)
    elif any(map(get_cell_settings, cells.values())):
        source = read_nbgrader(cells)
    else:
        source = SourceNotebook({})
    if not (source.tests or source.manual_questions):
        raise CommandError(
            f"{path} has no graded cell with nbgrader's metadata, and no question in otter's raw cells "
            "(`# BEGIN QUESTION`). Import the source notebook, and not the one that students get."
        )
    _validate_markers(source.cells, only_blocks=False)
    source.notes += [*_list_unread_points(source, cells), *_list_withheld_text(source)]
    source.metadata = {key: metadata[key] for key in ("kernelspec", "language_info") if key in metadata}
    return source


def _normalize_cell(cell: RawCell) -> RawCell:
    text = join_source(cell.get("source"))
    if cell.get("cell_type") == "code":
        for pattern, replacement in _NOSE_REPLACEMENTS.items():
            text = re.sub(pattern, replacement, text)
    return cell | {"cell_type": cell.get("cell_type", "raw"), "metadata": as_dict(cell.get("metadata")), "source": text}


def _validate_markers(cells: dict[CellId, RawCell], only_blocks: bool) -> None:
    """Raise CommandError for invalid markers in `cells`, by their cell numbers in the source notebook."""
    errors: list[str] = []
    for id, cell in zip(cells, parse_cells(list(cells.values())), strict=True):
        if cell.role == "dropped" or not only_blocks:
            errors += (
                f"Cell {id}, line {segment.line}: {segment.error}." for segment in cell.segments if segment.error
            )
    if errors:
        raise CommandError("\n".join([*errors, MARKER_ADVICE]))


def _list_unread_points(source: SourceNotebook, cells: dict[CellId, RawCell]) -> Iterator[str]:
    """Yield a note for each of `cells` that declares points in either tool's way, and that no reader has scored."""
    for id, cell in cells.items():
        if id not in source.scored_cells and (
            get_cell_settings(cell).get("points") or _OTTER_CONFIG.search(get_cell_text(cell))
        ):
            yield f"Cell {id}: its points are not imported, because it is not part of a graded question."


def _list_withheld_text(source: SourceNotebook) -> Iterator[str]:
    """Yield a note for each cell with text that the original tool gives to students, and that a marker here removes."""
    for id, cell in source.marked_cells.items():
        removed = (segment.source for segment in cell.segments if segment.skeleton != segment.source)
        if id not in source.solution_cells and any(not _ORIGINAL_MARKER.search(text) for text in removed):
            yield f"Cell {id}: a solution marker removes text that the original tool gives to students."


def find_title(source: SourceNotebook) -> str:
    """Return the first heading of `source`, or ""."""
    return next((heading for id in source.cells for heading in _list_headings(source, id)), "")


def build_reference(source: SourceNotebook, code: NotebookCode) -> tuple[bytes, dict[ManualQuestion, str]]:
    """Return the reference notebook for `source` and `code`, and the heading above each manual question."""
    # The second part of a key orders inserted cells: -1 is above the source's cell, and 1 is below it.
    cells = {(id, 0): replace_cell_text(cell, get_cell_text(cell)) for id, cell in source.cells.items()}
    for test in source.tests:
        later_nodes = (statement.node for statement in code.statements if statement.cell > test.cell)
        needed_names = (find_free_names(later_nodes) | code.global_names) - code.names
        if test.cell in source.cells and not find_bound_names(test.public) & needed_names:
            cells[test.cell, 0] = _tag_as_not_loaded(cells[test.cell, 0])
    headings = {}
    for question in source.manual_questions:
        headings[question] = _find_unique_heading(source, question)
        if not headings[question]:
            headings[question] = f"Question: {question.id}".replace("_", " ")
            # It goes below any heading of the question's own, which would end its section.
            question_cells = (id for id in source.cells if question.prompt_cell <= id <= question.answer_cell)
            position = max(
                ((id, 1) for id in question_cells if _list_headings(source, id)), default=(question.prompt_cell, -1)
            )
            cells[position] = replace_cell_text({"cell_type": "markdown", "metadata": {}}, f"#### {headings[question]}")
    return serialize_notebook([cells[position] for position in sorted(cells)], source.metadata), headings


def serialize_notebook(cells: list[RawCell], metadata: dict[str, Any]) -> bytes:
    """Return the file of a notebook with `cells` and `metadata`, in a format version that has no cell ids."""
    cells = [{key: value for key, value in cell.items() if key != "id"} for cell in cells]
    notebook = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}
    return (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode()


def _tag_as_not_loaded(cell: RawCell) -> RawCell:
    tags = list(dict.fromkeys([*cell["metadata"].get("tags", []), DO_NOT_LOAD]))
    tagged = cell | {"metadata": cell["metadata"] | {"tags": tags}}
    return replace_cell_text(tagged, get_cell_code(tagged))


def _find_unique_heading(source: SourceNotebook, question: ManualQuestion) -> str:
    """Return the nearest heading above the answer, if it belongs to this question alone."""

    def find_section(question: ManualQuestion) -> CellId | None:
        return max(
            (id for id in source.cells if id <= question.answer_cell and _list_headings(source, id)), default=None
        )

    section = find_section(question)
    if not section or list(map(find_section, source.manual_questions)).count(section) > 1:
        return ""
    heading = _list_headings(source, section)[-1]
    all_headings = [normalize_heading(heading) for id in source.cells for heading in _list_headings(source, id)]
    is_unique = normalize_heading(heading) and all_headings.count(normalize_heading(heading)) == 1
    return heading if is_unique and heading != find_title(source) else ""


def _list_headings(source: SourceNotebook, id: CellId) -> list[str]:
    segments = split_segments([NotebookCell(False, source.prose.get(id, ""))])
    return [match[1] for segment in segments if segment.level and (match := _HEADING.match(segment.cell.text))]
