"""Reading an nbgrader source notebook, whose cells' metadata say what they are."""

import ast
import re
from typing import Any

from rlgrade.course.cells import MarkedCell, RawCell, get_cell_text, parse_cells, replace_cell_text
from rlgrade.errors import CommandError
from rlgrade.importers.records import (
    CellId,
    ManualQuestion,
    SourceNotebook,
    SourceTest,
    UnsupportedTest,
    parse_points,
)
from rlgrade.importers.syntax import parse_cell
from rlgrade.source import as_dict
from rlgrade.text import format_list

_HIDDEN_MARKER = re.compile(r"^\W*(?:BEGIN|END)[ \t_-]*HIDDEN[ \t_-]*TESTS?\b.*\n?", re.IGNORECASE | re.MULTILINE)
_SCHEME = re.compile(r"BEGIN[ \t_-]*MARK(?:ING)?[ \t_-]*SCHEME.*\n((?s:.*))\n.*END[ \t_-]*MARK", re.IGNORECASE)
_AUTOTEST = re.compile(r"^[ \t]*#[ \t#]*(?:HASHED[ \t]+)?AUTOTEST\b", re.IGNORECASE | re.MULTILINE)


def get_cell_settings(cell: RawCell) -> dict[str, Any]:
    """Return nbgrader's metadata of `cell`."""
    return as_dict(as_dict(cell.get("metadata")).get("nbgrader"))


def read_nbgrader(cells: dict[CellId, RawCell]) -> SourceNotebook:
    """Return the tests and manual questions in `cells`. A test's public lines stay in the notebook."""
    source = SourceNotebook(dict(cells))
    question, answer_text = "", ""  # Of the latest cell that students write in.
    for id, cell in zip(cells, parse_cells(list(cells.values())), strict=True):
        settings, text = get_cell_settings(cell.raw), get_cell_text(cell.raw)
        is_answer = bool(settings.get("solution")) or any(segment.kind == "answer" for segment in cell.segments)
        if is_answer and "checksum" in settings and re.search(r"# YOUR CODE HERE\s+raise NotImpl", text):
            raise CommandError(f"Cell {id} has no solution. This is the released notebook: import its source.")
        is_code = cell.raw["cell_type"] == "code"
        if settings.get("solution"):
            source.solution_cells.add(id)
        if settings.get("task") or (settings.get("grade") and (settings.get("solution") or not is_code)):
            source.scored_cells.add(id)
            source.manual_questions.append(_read_manual_question(id, cell, cells))
        elif is_code and (settings.get("grade") or (_HIDDEN_MARKER.search(text) and not is_answer)):
            source.scored_cells.add(id)
            source.tests.append(_read_test(id, cell, question, answer_text))
            _remove_hidden_lines(source, id, cell)
            continue
        if is_answer:
            question, answer_text = f"cell {id}", text
        if is_answer and _HIDDEN_MARKER.search(text):
            source.notes.append(f"Cell {id}: hidden tests in an answer cell carry no points, and are left out.")
    return source


def _remove_hidden_lines(source: SourceNotebook, id: CellId, cell: MarkedCell) -> None:
    texts = (segment.source if segment.kind == "answer" else segment.solution for segment in cell.segments)
    if public_text := "".join(texts).rstrip():
        source.cells[id] = replace_cell_text(cell.raw, public_text)
    else:
        del source.cells[id]


def _read_test(id: CellId, cell: MarkedCell, question: str, answer_text: str) -> SourceTest:
    grade_id, points = _read_id_and_points(id, cell.raw)
    text = get_cell_text(cell.raw)
    test = SourceTest(id, grade_id, grade_id.replace("_", " "), points, question, text, may_return_score=points > 0)
    try:
        test.public = parse_cell(cell.solution)
        if _HIDDEN_MARKER.search(text) or cell.role == "dropped":
            test.hidden = parse_cell(_HIDDEN_MARKER.sub("", text))
    except UnsupportedTest as error:
        test.error = str(error)
    defined_names = re.findall(r"(?m)^(?:def|class) +(\w+)", answer_text)
    if grade_id == f"cell_{id}" and defined_names:
        test.title = f"Tests of {format_list(defined_names, 3)}"
    match test.public:
        case [ast.Expr(value=ast.Constant(value=str(docstring))), *_] if docstring.strip():
            test.title = docstring.strip().partition("\n")[0]
    if _AUTOTEST.search(text):
        test.error = "It has AUTOTEST lines, whose values only nbgrader computes."
    return test


def _read_manual_question(id: CellId, cell: MarkedCell, cells: dict[CellId, RawCell]) -> ManualQuestion:
    schemes = [match[1].strip() for segment in cell.segments if (match := _SCHEME.search(segment.source))]
    answer = "".join(segment.solution for segment in cell.segments if segment.kind == "answer").strip()
    if answer and cell.raw["cell_type"] == "code":
        answer = f"```python\n{answer}\n```"
    guide = "\n\n".join([*schemes, f"Model answer:\n\n{answer}"] if answer else schemes)
    previous = CellId(id.number - 1)
    has_prompt = previous in cells and not get_cell_settings(cell.raw).get("task") and _is_prompt(cells[previous])
    return ManualQuestion(id, previous if has_prompt else id, *_read_id_and_points(id, cell.raw), guide)


def _is_prompt(cell: RawCell) -> bool:
    settings = get_cell_settings(cell)
    return cell["cell_type"] == "markdown" and not (settings.get("solution") or settings.get("task"))


def _read_id_and_points(id: CellId, cell: RawCell) -> tuple[str, float]:
    settings = get_cell_settings(cell)
    grade_id = str(settings.get("grade_id") or "")
    if re.fullmatch(r"(?:cell-[0-9a-f]{8,})?", grade_id):  # nbgrader generated it.
        grade_id = f"cell_{id}"
    return grade_id, parse_points(id, settings.get("points") or 0)
