"""What is read from a source notebook, whichever tool it was written for."""

import ast
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from rlgrade.course.cells import MarkedCell, RawCell, parse_cells
from rlgrade.errors import CommandError


class UnsupportedTest(Exception):
    """A test cannot become a check. The message gives the reason as a sentence."""


class CellId(NamedTuple):
    """A cell's `number` in the source notebook, from 1. Otter splits a Markdown cell into parts at its code blocks."""

    number: int
    part: int = 0

    def __str__(self) -> str:
        return str(self.number)


def parse_points(cell: CellId, value: Any) -> float:
    """Return `value` as a number of points, or raise a CommandError that names `cell`."""
    with suppress(TypeError, ValueError):
        if 0 <= float(value) <= 1e6:
            return float(value)
    raise CommandError(f"Cell {cell}: {value!r} is not a number of points.")


@dataclass
class SourceTest:
    """One test with its points. All of `public` and `hidden` must pass."""

    cell: CellId
    id: str
    title: str
    points: float
    question: str  # The same for the tests of one answer.
    text: str
    public: list[ast.stmt] = field(default_factory=list)
    hidden: list[ast.stmt] = field(default_factory=list)  # With any public statements among them.
    is_function: bool = False  # Its variables are its own, and not the notebook's.
    may_return_score: bool = False  # If its last expression is a number, that is its score.
    all_or_nothing: bool = False  # It counts together with the other tests of its question.
    failure_message: str = ""  # For an assertion that has none.
    error: str = ""  # Why it cannot become a check.


@dataclass(frozen=True)
class ManualQuestion:
    """A question that a reviewer scores."""

    answer_cell: CellId
    prompt_cell: CellId
    id: str
    points: float
    guide: str


@dataclass
class SourceNotebook:
    """`cells` are those that go into the reference."""

    cells: dict[CellId, RawCell]
    tests: list[SourceTest] = field(default_factory=list)
    manual_questions: list[ManualQuestion] = field(default_factory=list)
    scored_cells: set[CellId] = field(default_factory=set)  # Those whose settings were read for their points.
    solution_cells: set[CellId] = field(default_factory=set)  # Those from which the original tool removes answers.
    public_files: list[str] | None = None  # Those that the tool gives to students, or None for the whole directory.
    private_files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def marked_cells(self) -> dict[CellId, MarkedCell]:
        """`cells`, split at their markers."""
        return dict(zip(self.cells, parse_cells(list(self.cells.values())), strict=True))

    @cached_property
    def prose(self) -> dict[CellId, str]:
        """The Markdown that students see."""
        return {id: cell.skeleton for id, cell in self.marked_cells.items() if cell.raw["cell_type"] == "markdown"}
