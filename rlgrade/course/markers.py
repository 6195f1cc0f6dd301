"""Deriving the skeleton and the plain solution from a reference that has solution markers.

Every file is read as a list of cells, of which a script has one, and every cell as a list of segments. A segment holds
its text for the skeleton and for the solution, so deriving either is a concatenation.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from rlgrade.course.cells import MarkedCell, RawCell, build_skeleton_cell, get_cell_text, parse_cells, replace_cell_text
from rlgrade.course.segments import Segment, quote_first_line, split_segments
from rlgrade.errors import CommandError

MARKER_ADVICE = "Fix the marker, or reword the line if it is not meant as one."
_PRIVATE_METADATA = ("otter", "widgets")  # Otter's tests, and the saved state of widgets.
_PROSE_SUFFIXES = (".md", ".markdown", ".rmd", ".qmd", ".txt", ".rst", ".html", ".tex")
_SIGNATURE_OR_IMPORT = re.compile(r"\s*(?:def|class|import|from) ")
_HIDDEN_OTTER_TEST = re.compile(r"""["']hidden\\?["']: *true|hidden=true""", re.IGNORECASE)


@dataclass(frozen=True)
class _MarkedFile:
    name: str
    cells: list[MarkedCell]
    notebook: dict[str, Any]  # Empty for any other type of file.

    @property
    def kept_cells(self) -> list[MarkedCell]:
        return [cell for cell in self.cells if cell.role != "dropped"]

    def iter_segments(self) -> Iterator[tuple[str, MarkedCell, Segment]]:
        """Yield each segment with its location and its cell."""
        for number, cell in enumerate(self.cells, 1):
            prefix = f"{self.name}, cell {number}" if self.notebook else self.name
            yield from ((f"{prefix}, line {segment.line}", cell, segment) for segment in cell.segments)

    def serialize(self, cells: list[RawCell]) -> bytes:
        """Return the contents of this file, with `cells` in place of its own."""
        if not self.notebook:
            return get_cell_text(cells[0]).encode()
        return (json.dumps(self.notebook | {"cells": cells}, indent=1, ensure_ascii=False) + "\n").encode()


def can_strip(name: str) -> bool:
    """Return whether answers can be removed from the file `name`."""
    return name.endswith((".py", ".ipynb"))


def build_skeleton(name: str, data: bytes) -> bytes:
    """Return `data`, the script or notebook `name`, without its answers and hidden tests."""
    if not can_strip(name):
        raise CommandError(f"{name}: answers can be removed from .py and .ipynb files only.")
    file = _parse_file(name, data)
    if errors := [f"{location}: {segment.error}." for location, _, segment in file.iter_segments() if segment.error]:
        raise CommandError("\n".join([*errors, MARKER_ADVICE]))
    for key in _PRIVATE_METADATA:
        file.notebook.get("metadata", {}).pop(key, None)
    return file.serialize([build_skeleton_cell(cell) for cell in file.kept_cells])


def build_solution(name: str, data: bytes) -> bytes:
    """Return `data`, the reference's file `name`, as a student would submit it."""
    if not can_strip(name):
        return data
    file = _parse_file(name, data)
    return file.serialize([replace_cell_text(cell.raw, cell.solution) for cell in file.kept_cells])


def rewrite_text(name: str, data: bytes, transform: Callable[[str], str]) -> bytes:
    """Return `data`, the file `name`, with `transform` applied to its text or to each cell. Binary data is kept."""
    if not can_strip(name):
        text = data.decode(errors="surrogateescape")
        return data if "\0" in text else transform(text).encode(errors="surrogateescape")
    file = _parse_file(name, data)
    return file.serialize([replace_cell_text(cell.raw, transform(get_cell_text(cell.raw))) for cell in file.cells])


def extract_text(name: str, data: bytes) -> str:
    """Return the text of `data`, the file `name`. For a notebook, that is the text of its cells."""
    if name.endswith(".ipynb"):
        return "\n".join(map(get_cell_text, _decode_notebook(name, data)["cells"]))
    return data.decode(errors="replace")


def list_solution_lines(name: str, data: bytes) -> list[str]:
    """Return the lines of the answers in `data`, the reference's file `name`.

    If a whole cell is an answer, its imports and signatures are omitted, because the handout has to state them.
    """
    return [
        line.strip()
        for _, cell, segment in (_parse_file(name, data).iter_segments() if can_strip(name) else ())
        if segment.kind == "answer"
        for line in segment.solution.splitlines()
        if not (cell.role and _SIGNATURE_OR_IMPORT.match(line.strip()))
    ]


def list_skeleton_lines(name: str, data: bytes) -> list[str]:
    """Return the lines of `data`, the reference's file `name`, that students get."""
    cells = _parse_file(name, data).cells if can_strip(name) else []
    return [line for cell in cells for segment in cell.segments for line in segment.skeleton.splitlines()]


def find_markers(name: str, data: bytes) -> Iterator[str]:
    """Yield the location and text of each marker or suspected marker in `data`, the file `name` of any type."""
    if name.endswith(".ipynb"):
        file = _parse_file(name, data)
    else:
        text = data.decode(json.detect_encoding(data), errors="replace")
        if "\0" in text:
            return
        file = _parse_text(name, text)
    if _HIDDEN_OTTER_TEST.search(json.dumps(file.notebook.get("metadata", {}).get("otter", {}))):
        yield f"{name}, metadata: otter's hidden tests"
    for location, cell, segment in file.iter_segments():
        if segment.kind != "plain" and not cell.is_released:
            yield f"{location}: {quote_first_line(segment.source)}"


def _parse_file(name: str, data: bytes) -> _MarkedFile:
    if name.endswith(".ipynb"):
        notebook = _decode_notebook(name, data)
        return _MarkedFile(name, list(parse_cells(notebook["cells"])), notebook)
    try:
        return _parse_text(name, data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise CommandError(f"{name}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def _parse_text(name: str, text: str) -> _MarkedFile:
    text = text.replace("\r\n", "\n")
    segments = split_segments(text, is_prose=name.lower().endswith(_PROSE_SUFFIXES))
    return _MarkedFile(name, [MarkedCell({"cell_type": "raw", "source": text}, segments)], notebook={})


def _decode_notebook(name: str, data: bytes) -> dict[str, Any]:
    try:
        notebook: dict[str, Any] = json.loads(data)
        for cell in notebook["cells"]:
            replace_cell_text(cell, get_cell_text(cell))  # Raises if the cell is malformed.
    except ValueError, KeyError, TypeError:
        raise CommandError(f"{name} cannot be read as a notebook. Open it in Jupyter and save it again.") from None
    return notebook
