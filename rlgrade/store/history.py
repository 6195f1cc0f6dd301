"""The append-only history of decisions, and its storage.

Each batch of decisions goes into results.db, and into a uniquely named file of the journal (receipts/). Copying one
output directory over another replaces results.db but keeps both journals, whose decisions are then merged.
"""

import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from rlgrade.files import write_atomically
from rlgrade.model.decisions import DeadlineExtension, Decision, DecisionKey, DecisionValue, ManualScore
from rlgrade.store.database import Database
from rlgrade.store.directory import OutputDirectory, read_json

ADVICE_PREFIX = "advice:"  # Followed by a failure cluster's name, it is the item whose comment is the advice.


class DecisionHistory:
    """All `decisions` in order. Each names its parent revisions, and the latest on each key is in effect."""

    def __init__(self, decisions: Iterable[Decision]) -> None:
        self.by_revision: dict[str, Decision] = {}
        self.unsaved: list[Decision] = []
        self.unreported: list[Decision] = []  # Saved since the history was read, and not yet checked for conflicts.
        self._latest: dict[tuple[str, str], dict[str, Decision]] = {}  # By assignment and id, and then by item.
        self._parent_revisions: set[str] = set()
        self._index_decisions(list(decisions))

    def add_decisions(self, decisions: Sequence[Decision]) -> None:
        """Append `decisions`. They need not be in causal order, because reviewers' clocks may differ."""
        self._index_decisions(decisions)
        self.unsaved += decisions

    def record_decision(
        self, key: DecisionKey, value: DecisionValue, author: str, overrules: str = "", merges: str = ""
    ) -> Decision:
        """Append and return the decision of `author` that sets `key` to `value`. See `Decision` for the rest."""
        previous = self.get_latest(key)
        revision = "r" + secrets.token_hex(6)  # Without the prefix, a spreadsheet could parse it as a number.
        now = datetime.now(UTC).replace(microsecond=0)
        replaces = previous.revision if previous else ""
        decision = Decision(revision, now, author, key.assignment, key.id, value, replaces, overrules, merges)
        self.add_decisions([decision])
        return decision

    def get_latest(self, key: DecisionKey) -> Decision | None:
        """Return the decision that is in effect on `key`."""
        return self._latest.get((key.assignment, key.id), {}).get(key.item)

    def get_manual_score(self, key: DecisionKey) -> ManualScore:
        """Return the manual score that is in effect on `key`, or else an empty one."""
        return get_decision_score(self.get_latest(key), key)

    def list_current(self) -> list[Decision]:
        """Return all decisions that are in effect."""
        return [decision for by_item in self._latest.values() for decision in by_item.values()]

    def list_decisions(self, assignment: str, id: str) -> list[Decision]:
        """Return the decisions that are in effect on submission `id` of `assignment`."""
        return list(self._latest.get((assignment, id), {}).values())

    def list_scoring_decisions(self, assignment: str, id: str) -> list[ManualScore | DeadlineExtension]:
        """Return the values of the decisions that the score of submission `id` of `assignment` depends on."""
        values = (decision.value for decision in self.list_decisions(assignment, id))
        return [value for value in values if isinstance(value, ManualScore | DeadlineExtension)]

    def get_advice_decisions(self) -> dict[str, Decision]:
        """Return the latest advice by cluster name. It is stored under one member, and applies to all of them."""
        decisions = [decision for decision in self.list_current() if decision.value.item.startswith(ADVICE_PREFIX)]
        decisions.sort(key=lambda decision: decision.time)
        return {decision.value.item.removeprefix(ADVICE_PREFIX): decision for decision in decisions}

    def has_ever_had(self, key: DecisionKey, score: ManualScore) -> bool:
        """Return whether `score` is or was the value of `key`."""
        return any(decision.value == score for decision in self._iter_replaced(self.get_latest(key)))

    def merge_edit(self, key: DecisionKey, base: ManualScore, edited: ManualScore, author: str) -> None:
        """Record the change of `author` from `base` to `edited` on `key`, keeping what others changed meanwhile."""
        latest, current = self.get_latest(key), self.get_manual_score(key)
        merged, has_conflict = _merge_scores(base, edited, current)
        if merged != current:
            self.record_decision(key, merged, author, overrules=latest.revision if latest and has_conflict else "")

    def import_decisions(self, decisions: Sequence[Decision]) -> list[Decision]:
        """Add `decisions` from another copy of the directory, and return the new decisions that merge its branches."""
        self.add_decisions(decisions)
        keys = {decision.key for decision in decisions}
        heads = [head for head in self.by_revision.values() if head.revision not in self._parent_revisions]
        merges = []
        for head in reversed(heads):
            latest = self.get_latest(head.key)
            if head.key in keys and latest and head.revision not in self._find_ancestors(latest):
                merges.append(self._merge_branches(head, latest))
        return merges

    def iter_open_conflicts(self) -> Iterator[Decision]:
        """Yield the decisions that overruled another, and whose value is still in effect."""
        for latest in self.list_current():
            for decision in self._iter_replaced(latest):
                if not _is_equivalent(decision.value, latest.value):
                    break
                if decision.overrules:
                    yield decision

    def describe_conflicts(self, decisions: Iterable[Decision]) -> Iterator[str]:
        """Yield a message for each of `decisions` that overruled another."""
        for decision in decisions:
            if overruled := self.by_revision.get(decision.overrules):
                subject = f"{decision.value.item} of {decision.id}" if decision.id else "A shared comment"
                values = f"{_describe_decision(overruled)} and {_describe_decision(decision)}"
                yield f"{subject} was set twice: {values}. The second is in effect."

    def _index_decisions(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            self._parent_revisions |= {decision.replaces, decision.merges}
        for decision in decisions:
            self.by_revision[decision.revision] = decision
            if decision.revision not in self._parent_revisions:
                self._latest.setdefault((decision.assignment, decision.id), {})[decision.value.item] = decision

    def _iter_replaced(self, decision: Decision | None) -> Iterator[Decision]:
        """Yield `decision`, then the decision that it replaced, and so on."""
        while decision:
            yield decision
            decision = self.by_revision.get(decision.replaces)

    def _find_ancestors(self, decision: Decision) -> set[str]:
        """Return the revisions of `decision` and of all its ancestors."""
        ancestors, stack = set(), [decision.revision]
        while stack:
            ancestor = self.by_revision.get(stack.pop())
            if ancestor and ancestor.revision not in ancestors:
                ancestors.add(ancestor.revision)
                stack += [ancestor.replaces, ancestor.merges]
        return ancestors

    def _merge_branches(self, earlier: Decision, later: Decision) -> Decision:
        key, common_revisions = later.key, self._find_ancestors(earlier) & self._find_ancestors(later)
        base = next((base for base in reversed(self.by_revision.values()) if base.revision in common_revisions), None)
        merged, has_conflict = later.value, later.value != earlier.value
        if isinstance(later.value, ManualScore):
            base_score, earlier_score = get_decision_score(base, key), get_decision_score(earlier, key)
            merged, has_conflict = _merge_scores(base_score, later.value, earlier_score)
        overrules = earlier.revision if has_conflict else ""
        return self.record_decision(key, merged, later.author, overrules, merges=earlier.revision)


def get_decision_score(decision: Decision | None, key: DecisionKey) -> ManualScore:
    """Return the manual score in `decision`, or else an empty one for `key`."""
    if decision and isinstance(decision.value, ManualScore):
        return decision.value
    return ManualScore(key.item)


def read_history(directory: OutputDirectory, database: Database) -> DecisionHistory:
    """Return the decisions in `database`, after storing there any that only the journal of `directory` has."""
    history = DecisionHistory(database.list_decisions())
    missing: dict[str, Decision] = {}
    for path in sorted(directory.journal_directory.glob("*-r*.json")):
        if path.stem.partition("-")[2] not in history.by_revision:
            for decision in read_json(path, list[Decision]) or []:
                if decision.revision not in history.by_revision:
                    missing.setdefault(decision.revision, decision)
    if missing:
        _append_to_journal(directory, history.import_decisions(list(missing.values())))
    _store_unsaved(directory, database, history)
    return history


def save_history(directory: OutputDirectory, database: Database, history: DecisionHistory) -> None:
    """Store the unsaved decisions of `history`. The journal keeps them even if the transaction never commits."""
    _append_to_journal(directory, history.unsaved)
    _store_unsaved(directory, database, history)


def _append_to_journal(directory: OutputDirectory, decisions: list[Decision]) -> None:
    if decisions:
        name = f"{time.time_ns()}-{decisions[-1].revision}.json"
        write_atomically(directory.journal_directory / name, msgspec.json.encode(decisions))


def _store_unsaved(directory: OutputDirectory, database: Database, history: DecisionHistory) -> None:
    if history.unsaved:
        for decision in history.unsaved:
            database.add_decision(decision)
        history.unreported += history.unsaved
        history.unsaved = []
        write_atomically(directory.marks_log_path, _format_marks_log(history))


def _format_marks_log(history: DecisionHistory) -> bytes:
    """Return marks.log: a JSON line for each manual score in `history`, with the score that it replaced."""
    lines = []
    decisions = (decision for decision in history.by_revision.values() if isinstance(decision.value, ManualScore))
    for number, decision in enumerate(decisions, 1):
        before = get_decision_score(history.by_revision.get(decision.replaces), decision.key)
        entry = {"number": number, "time": decision.time, "assignment": decision.assignment, "id": decision.id}
        entry |= {"before": before, "after": decision.value, "author": decision.author, "revision": decision.revision}
        lines.append(msgspec.json.encode(entry) + b"\n")
    return b"".join(lines)


def _is_equivalent(first: DecisionValue, second: DecisionValue) -> bool:
    if isinstance(first, ManualScore) and isinstance(second, ManualScore):
        return first.is_equivalent(second)
    return first == second


def _merge_scores(base: ManualScore, edited: ManualScore, current: ManualScore) -> tuple[ManualScore, bool]:
    """Return `current` with the changes from `base` to `edited`, and whether they overwrite a change in `current`."""
    merged, has_conflict = current, False
    if edited.value != base.value:
        has_conflict = current.value not in (base.value, edited.value)
        if edited.value != current.value:
            merged = replace(merged, score=edited.score, verdict=edited.verdict, content_hash=edited.content_hash)
    elif edited.content_hash != base.content_hash and edited.value == current.value:
        merged = replace(merged, content_hash=edited.content_hash)  # The score was confirmed for changed work.
    if edited.comment.split() not in (base.comment.split(), current.comment.split()):
        has_conflict = has_conflict or current.comment.split() != base.comment.split()
        merged = replace(merged, comment=edited.comment)
    return merged, has_conflict


def _describe_decision(decision: Decision) -> str:
    return f"{decision.value} by {decision.author} at {decision.time.astimezone():%Y-%m-%d %H:%M}"
