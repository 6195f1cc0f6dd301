"""Groups the class by question: a manual item, a kind of flag, or an automatic item that can be overridden."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, get_args

from rlgrade.errors import CommandError
from rlgrade.files import compute_digest
from rlgrade.model.decisions import DecisionKey, ManualScore
from rlgrade.model.results import Result
from rlgrade.store.history import DecisionHistory

QuestionKind = Literal["manual", "flag", "override"]  # In the order of display.
EntryState = Literal["due", "changed", "done", "automatic"]


@dataclass(frozen=True)
class QuestionEntry:
    """One submission under one question."""

    result: Result
    content_hash: str
    needs_review: bool  # It is pending until it has a decision.
    max_score: float = 0

    def get_state(self, score: ManualScore) -> EntryState:
        """Return the state of this entry, given its current `score`."""
        if score.has_value:
            return "done" if score.content_hash in ("", self.content_hash) else "changed"
        return "due" if self.needs_review else "automatic"


@dataclass(frozen=True)
class Question:
    """An item or flag of one assignment, with the submissions that have it."""

    kind: QuestionKind
    assignment: str
    item: str
    title: str
    entries: dict[str, QuestionEntry] = field(default_factory=dict)  # By handle.

    @property
    def key(self) -> str:
        """The question's identifier, which shared comments store."""
        return f"{self.kind}/{self.assignment}/{self.item}"

    def get_decision_key(self, entry: QuestionEntry) -> DecisionKey:
        """Return the key of the decisions on `entry`."""
        return DecisionKey(self.assignment, entry.result.id, self.item)

    def get_score(self, entry: QuestionEntry, history: DecisionHistory) -> ManualScore:
        """Return the current score or verdict of `entry` in `history`."""
        return history.get_manual_score(self.get_decision_key(entry))

    def validate_score(self, entry: QuestionEntry, score: ManualScore) -> None:
        """Raise CommandError if `score` is of the wrong kind for `entry`, is out of range, or lacks a needed reason."""
        is_wrong_kind = score.score is not None if self.kind == "flag" else bool(score.verdict)
        if is_wrong_kind:
            raise CommandError("A flag takes a verdict, and an item takes points.")
        needs_reason = score.has_value
        for item in entry.result.items:
            if item.id == self.item and score.score is not None:
                if not 0 <= score.score <= item.max_score:
                    raise CommandError(f"The score must be between 0 and {item.max_score:g}.")
                needs_reason = item.max_manual_score is None or score.score > item.max_manual_score
        if needs_reason and not score.comment:
            raise CommandError("Give a reason.")


def get_handle(id: str) -> str:
    """Return the opaque identifier of submission `id` in the page, where names may be hidden."""
    return compute_digest("review", id)[:12]


def group_by_question(results: Iterable[Result]) -> dict[str, Question]:
    """Return the questions of `results` by key, in the order of display."""
    questions: dict[str, Question] = {}

    def add_entry(question: Question, entry: QuestionEntry) -> None:
        questions.setdefault(question.key, question).entries[handle] = entry

    for result in sorted(results, key=lambda result: result.id):
        handle = get_handle(result.id)
        for item in result.items:
            kind: QuestionKind = "override" if item.max_manual_score is None else "manual"
            needs_review = kind == "manual" and (item.status == "pending" or item.has_manual_score)
            max_score = item.max_score if item.max_manual_score is None else item.max_manual_score
            entry = QuestionEntry(result, item.content_hash, needs_review, max_score)
            add_entry(Question(kind, result.assignment, item.id, item.title or item.id), entry)
        for flag in result.flags:
            title = flag.blocker.cause if flag.blocker else flag.kind
            entry = QuestionEntry(result, flag.content_hash or result.code_hash, needs_review=True)
            add_entry(Question("flag", result.assignment, flag.item, title), entry)
    kinds = get_args(QuestionKind)
    ordered = sorted(questions.values(), key=lambda question: (kinds.index(question.kind), question.assignment))
    return {question.key: question for question in ordered}
