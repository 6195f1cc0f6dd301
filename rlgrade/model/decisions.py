"""Decisions by staff: manual scores, verdicts on flags, appeals, deadline extensions and shared comments."""

from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import field

from rlgrade.model.record import Record
from rlgrade.text import sanitize_text

APPEAL_ITEM = "appeal:seconds"
EXTENSION_ITEM = "late:extension"

Verdict = Literal["", "cleared", "confirmed"]


class ManualScore(Record, tag="Mark"):
    """The score of an item, the verdict on "flag:KIND", or the time limit of APPEAL_ITEM."""

    item: str
    score: float | None = None
    verdict: Verdict = ""
    comment: str = ""
    content_hash: str = field(default="", name="basis")  # A hash of the reviewed content, or "" if it is not known.

    @property
    def value(self) -> str | float | None:
        return self.verdict or self.score

    @property
    def has_value(self) -> bool:
        return self.value is not None

    def is_equivalent(self, other: "ManualScore") -> bool:
        """Return whether `other` has the same value and, apart from whitespace, the same comment."""
        return self.value == other.value and self.comment.split() == other.comment.split()

    def __str__(self) -> str:
        value = "no score" if self.value is None else self.verdict or f"{self.score:g}"
        return f"{value}, “{sanitize_text(self.comment, 200)}”" if self.comment else value


class DeadlineExtension(Record, tag="Extension"):
    """One submission's individual deadline, and its submission time if the LMS gave none."""

    due: datetime | None = None
    submitted: datetime | None = None
    item: str = EXTENSION_ITEM

    def __str__(self) -> str:
        times = {"due": self.due, "submitted": self.submitted}
        return ", ".join(f"{name} {time:%Y-%m-%d %H:%M %Z}" for name, time in times.items() if time) or "no extension"


class SharedComment(Record, tag="SharedComment"):
    """A reusable comment on one question, with its deduction. It belongs to no submission."""

    item: str  # A permanent id, which does not change with `text`.
    question: str
    text: str
    cost: float = 0
    verdict: Verdict = ""  # Replaces `cost` if the question is a flag.
    key: str = ""  # The keyboard shortcut.
    removed: bool = False  # The review page no longer offers it.

    def __str__(self) -> str:
        return f"“{sanitize_text(self.text, 200)}” ({self.verdict or f'{self.cost:g} off'})"


DecisionValue = ManualScore | DeadlineExtension | SharedComment


class DecisionKey(NamedTuple):
    """The subject of a decision. The latest decision with a key is the effective one."""

    assignment: str
    id: str
    item: str


class Decision(Record):
    """One entry in an output directory's append-only history."""

    revision: str  # Identifies this decision in every copy of the directory.
    time: datetime
    author: str
    assignment: str
    id: str
    value: DecisionValue
    replaces: str = ""  # The revision of the previous decision with the same key.
    overrules: str = ""  # The revision of a conflicting decision that `author` had not seen.
    merges: str = field(default="", name="joins")  # If two copies were merged, the other copy's latest revision.

    @property
    def key(self) -> DecisionKey:
        return DecisionKey(self.assignment, self.id, self.value.item)
