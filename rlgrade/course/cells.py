"""The markers that apply to whole notebook cells: nbgrader's metadata, and otter's blocks and first lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal
from urllib.parse import unquote

from rlgrade.course.segments import UNPAIRED_ERROR, Segment, make_stub, split_segments
from rlgrade.source import ANSWER_PLACEHOLDER, get_cell_code

type RawCell = dict[str, Any]

_FENCED_BLOCK = re.compile(r"```otter[ \t]*\n([^`]*)```")
_BOUNDARY = re.compile(
    r"#+\s*(?:(?P<side>BEGIN|END)\s*(?P<block>QUESTION|PROMPT|SOLUTION|TESTS)\b|ASSIGNMENT\s*CONFIG)"
)
_IGNORE_COMMENT = re.compile(r"#+\s*ignore[\s#]*", re.IGNORECASE)
_HIDDEN_COMMENT = re.compile(r"#+\s*hidden(?:[\s_-]*tests?)?[\s#]*", re.IGNORECASE)
_HIDDEN_SETTING = re.compile(r"""^\s*["']?hidden["']?\s*:(?!\s*(?:false|no)\b)""", re.IGNORECASE | re.MULTILINE)
_TEST_CONFIG = re.compile(r"BEGIN[ \t_-]*TEST[ \t_-]*CONFIG", re.IGNORECASE)
_BOLD_SOLUTION = re.compile(r"^[ \t]*(?:\*\*|__|<strong>|<b>)\s*solution\s*:?\s*(?:\*\*|__|</)", re.I | re.MULTILINE)
_RELEASED_ANSWER = re.compile(r"# YOUR CODE HERE\s+raise NotImplementedError|\A\s*(?:YOUR ANSWER HERE\s*)?\Z")
_HIDDEN_TAG = re.compile(r"hidden[\s_-]*test", re.IGNORECASE)
_SOLUTION_TAGS = ("solution", "solutions", "otter_assign_solution_cell")


@dataclass(frozen=True)
class MarkedCell:
    """The cell `raw`, split into `segments`.

    `role` is "answer" if the whole cell is one, and "dropped" if neither the skeleton nor the solution has the cell.
    """

    raw: RawCell
    segments: list[Segment]
    role: Literal["", "answer", "dropped"] = ""

    @property
    def skeleton(self) -> str:
        return "".join(segment.skeleton for segment in self.segments)

    @property
    def solution(self) -> str:
        return "".join(segment.solution for segment in self.segments)

    @property
    def has_answer(self) -> bool:
        """Whether students write or tune a part of the cell."""
        return any(segment.kind in ("answer", "value") for segment in self.segments)

    @property
    def is_released(self) -> bool:
        """Whether it is a solution cell from which nbgrader has already removed the answer."""
        return self.role == "answer" and bool(_RELEASED_ANSWER.search(self.segments[0].source))


def get_cell_text(cell: RawCell) -> str:
    """Return the source of `cell` as one string."""
    return "".join(cell["source"])


def replace_cell_text(cell: RawCell, text: str) -> RawCell:
    """Return a copy of `cell` with `text` as its source, and without outputs."""
    cell = cell | {"source": text.splitlines(keepends=True)}
    if cell["cell_type"] == "code":
        cell.update(outputs=[], execution_count=None)
    return cell


def parse_cells(cells: list[RawCell]) -> Iterator[MarkedCell]:
    """Yield each of `cells`, split at its markers."""
    boundaries = {index: match for index, cell in enumerate(cells) if (match := match_otter_boundary(cell))}
    unpaired_indices = _find_unpaired_boundaries(boundaries)
    open_blocks: set[str] = set()
    for index, cell in enumerate(cells):
        boundary = boundaries.get(index)
        if not boundary:
            yield _parse_cell(cell, open_blocks)
            continue
        if boundary["side"] == "BEGIN":
            open_blocks.add(boundary["block"])
        else:
            open_blocks.discard(boundary["block"])
        yield _drop_cell(cell, f"`{boundary[0]}` {UNPAIRED_ERROR}" if index in unpaired_indices else "")


def build_skeleton_cell(marked_cell: MarkedCell) -> RawCell:
    """Return the students' version of `marked_cell`, without attachments and metadata that could hold the answer."""
    cell = replace_cell_text(marked_cell.raw, marked_cell.skeleton)
    if cell["cell_type"] == "code":
        cell = replace_cell_text(cell, get_cell_code(cell))
    if "attachments" in cell and any(segment.kind != "plain" for segment in marked_cell.segments):
        text = unquote(marked_cell.skeleton)
        cell["attachments"] = {name: data for name, data in cell["attachments"].items() if f"attachment:{name}" in text}
    if marked_cell.role:
        cell["metadata"] = {}
    elif "metadata" in cell:
        cell["metadata"] = {key: value for key, value in cell["metadata"].items() if key not in ("nbgrader", "otter")}
        if "tags" in cell["metadata"]:
            cell["metadata"]["tags"] = [tag for tag in _get_tags(cell) if tag.lower() not in _SOLUTION_TAGS]
    return cell


def match_otter_boundary(cell: RawCell) -> re.Match[str] | None:
    """Return a match with the groups `side` and `block` if `cell` opens or closes one of otter's blocks.

    Both groups are None for the cell that holds the assignment's settings.
    """
    text = get_cell_text(cell).strip()
    if fenced := _FENCED_BLOCK.fullmatch(text):
        return _BOUNDARY.match(fenced[1].upper())
    if cell["cell_type"] == "raw" and all(segment.kind != "answer" for segment in split_segments(text, is_prose=True)):
        return _BOUNDARY.match(text.upper())
    return None


def _find_unpaired_boundaries(boundaries: dict[int, re.Match[str]]) -> set[int]:
    """Return the indices of unpaired `boundaries`. QUESTION is exempt: it hides nothing, and may be inside Markdown."""
    unpaired_indices: set[int] = set()
    begin_indices: dict[str, int] = {}
    for index, boundary in boundaries.items():
        block = boundary["block"]
        if block in (None, "QUESTION"):
            continue
        if boundary["side"] == "BEGIN" and block not in begin_indices:
            begin_indices[block] = index
        elif boundary["side"] == "END" and block in begin_indices:
            del begin_indices[block]
        else:
            unpaired_indices.add(index)
    return unpaired_indices | set(begin_indices.values())


def _parse_cell(cell: RawCell, open_blocks: set[str]) -> MarkedCell:
    if _is_private(cell, is_in_tests_block="TESTS" in open_blocks):
        return _drop_cell(cell)
    text, is_prose = get_cell_text(cell), cell["cell_type"] != "code"
    marked_cell = MarkedCell(cell, split_segments(text, is_prose))
    if _is_answer_cell(marked_cell, is_in_solution_block="SOLUTION" in open_blocks):
        placeholder = ANSWER_PLACEHOLDER if is_prose else make_stub()
        return MarkedCell(cell, [Segment("answer", text, placeholder, marked_cell.solution)], "answer")
    return MarkedCell(cell, list(map(_unmark_label, marked_cell.segments))) if is_prose else marked_cell


def _drop_cell(cell: RawCell, error: str = "") -> MarkedCell:
    return MarkedCell(cell, [Segment("other", get_cell_text(cell), "", "", error)], "dropped")


def _unmark_label(segment: Segment) -> Segment:
    """Return `segment` as plain text if it is a bare **SOLUTION**, which only labels an answer that has markers."""
    if re.fullmatch(r"\W*solution\W*", segment.source, re.IGNORECASE) and _BOLD_SOLUTION.match(segment.source):
        return replace(segment, kind="plain", error="")
    return segment


def _is_private(cell: RawCell, is_in_tests_block: bool) -> bool:
    """Return whether `cell` is a hidden test, or is marked to be ignored."""
    text = get_cell_text(cell)
    first_line = text.strip().partition("\n")[0]
    if _IGNORE_COMMENT.fullmatch(first_line) or any(map(_HIDDEN_TAG.search, _get_tags(cell))):
        return True
    if is_in_tests_block and re.search(r"\bhidden\b", first_line, re.IGNORECASE):
        return True
    has_hidden_setting = _TEST_CONFIG.search(text) and _HIDDEN_SETTING.search(text)
    return cell["cell_type"] != "markdown" and bool(has_hidden_setting or _HIDDEN_COMMENT.fullmatch(first_line))


def _is_answer_cell(cell: MarkedCell, is_in_solution_block: bool) -> bool:
    """Return whether all of `cell` is an answer, as a solution cell is unless its own markers select a part."""
    tags = _get_tags(cell.raw)
    if is_in_solution_block and "otter_include" in tags:
        return False
    if cell.raw["cell_type"] != "code" and (is_in_solution_block or _has_labelled_answer(cell.skeleton)):
        return True
    is_nbgrader_solution = cell.raw.get("metadata", {}).get("nbgrader", {}).get("solution")
    has_solution_tag = any(tag.lower() in _SOLUTION_TAGS for tag in tags)
    return not cell.has_answer and bool(is_in_solution_block or is_nbgrader_solution or has_solution_tag)


def _has_labelled_answer(skeleton: str) -> bool:
    """Return whether `skeleton` has a bold "Solution" that is not directly followed by the answer placeholder."""
    label = _BOLD_SOLUTION.search(skeleton)
    if not label:
        return False
    text_after_label = skeleton[label.end() :].partition(ANSWER_PLACEHOLDER)[0]
    return ANSWER_PLACEHOLDER not in skeleton or bool(re.search(r"\w", re.sub(r"^\w+>", "", text_after_label)))


def _get_tags(cell: RawCell) -> list[str]:
    return list(cell.get("metadata", {}).get("tags", []))
