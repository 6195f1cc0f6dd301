"""The flags on one submission, with their verdicts and penalties."""

import re
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from rlgrade.model.blockers import Blocker
from rlgrade.model.decisions import ManualScore
from rlgrade.model.grading import FrozenResult, GradingOptions
from rlgrade.model.hashing import hash_facts
from rlgrade.model.job_results import RunResult
from rlgrade.model.results import Penalty
from rlgrade.model.submission import Flag, Submission
from rlgrade.text import TRUNCATION_MARKER, format_count, sanitize_text


class FlagSet:
    """Collects the `flags` of `submission`, and applies the verdicts in `manual_scores`, which is keyed by item."""

    def __init__(
        self, options: GradingOptions, submission: Submission, manual_scores: Mapping[str, ManualScore]
    ) -> None:
        self._costs, self._frozen = options.bundle.spec.penalties, options.frozen or FrozenResult()
        self._manual_scores, self._code_hashes = manual_scores, submission.content_hashes
        self.flags: list[Flag] = []
        for flag in [*submission.flags, *self._frozen.flags]:
            self.add(flag)

    def add(self, flag: Flag) -> Flag:
        """Add `flag`, and return it with its verdict. A verdict that was given on other content does not apply."""
        flag = replace(flag, content_hash=flag.content_hash or self._code_hashes[0])
        for item in (f"flag:{flag.kind}", flag.item):  # A verdict on a kind covers all its causes.
            decision = self._manual_scores.get(item)
            if decision and decision.verdict and decision.content_hash in ("", flag.content_hash, *self._code_hashes):
                flag = replace(flag, verdict=decision.verdict)
        if flag not in self.flags:
            self.flags.append(flag)
        return flag

    def flag_blockers(self, blockers: Iterable[Blocker]) -> list[Blocker]:
        """Add one flag for each cause among `blockers`, and return the blockers whose flag has no verdict."""
        pending = []
        for blocker in blockers:
            flag = self._make_blocker_flag(blocker)
            if flag.item in self._frozen.waived_flags:
                continue
            existing = next((other for other in self.flags if other.item == flag.item), None)
            if not (existing or self.add(flag)).verdict:
                pending.append(blocker)
        return pending

    def compute_penalties(self) -> tuple[list[Flag], list[Penalty]]:
        """Return the flags with their pending penalties, and one penalty for each kind of flag that is charged."""
        penalties: dict[str, Penalty] = {}
        for flag in self.flags:
            is_charged = flag.verdict == "confirmed" or (flag.item in self._frozen.charged_flags and not flag.verdict)
            if is_charged and (cost := self._get_cost(flag)) is not None:
                penalties.setdefault(flag.kind, Penalty(f"Flag: {flag.kind}", cost, flag=flag.item))
        flags = [flag if flag.kind in penalties else self._add_pending_penalty(flag) for flag in self.flags]
        return flags, list(penalties.values())

    def _get_cost(self, flag: Flag) -> float | None:
        return self._frozen.penalties.get(flag.item, self._costs.get(flag.kind) if flag.can_cost_points else None)

    def _add_pending_penalty(self, flag: Flag) -> Flag:
        cost = self._get_cost(flag)
        if flag.verdict or not cost:
            return flag
        warning = f"This costs {format_count(cost, 'point')} if a reviewer confirms it."
        notice = f"{flag.notice} {warning}" if flag.notice else ""
        return replace(flag, pending_penalty=cost, message=f"{flag.message} {warning}", notice=notice)

    def _make_blocker_flag(self, blocker: Blocker) -> Flag:
        flag = Flag("sandbox", blocker.detail, blocker=blocker, subjects=blocker.subjects)
        if blocker.affects_submission:
            return replace(flag, kind="held", content_hash=hash_facts(self._code_hashes[0], *blocker.subjects))
        # The detail can quote the input of a hidden check, so the student gets the general explanation.
        return replace(flag, notice=blocker.explanation)


def find_output_flag(pattern: str, runs: Iterable[RunResult]) -> Flag | None:
    """Return a flag for the first line that `runs` printed and that does not match `pattern`."""
    for run in runs:
        head, marker, _ = run.stdout.partition(TRUNCATION_MARKER)
        lines = head.splitlines()
        if marker or run.is_timed_out:  # The last line may be incomplete.
            lines = lines[:-1]
        for line in lines:
            if line.strip() and not re.search(pattern, line):
                return Flag("output", f"It prints more than it should: “{sanitize_text(line, 100)}”.")
    return None


def list_unconfirmed_penalties(flags: list[Flag], costs: Mapping[str, float]) -> list[str]:
    """Return the kinds among `flags` whose penalty in `costs` an earlier release deducted without a verdict."""
    confirmed_kinds = {flag.kind for flag in flags if flag.verdict == "confirmed"}
    costly_flags = (flag for flag in flags if flag.can_cost_points and costs.get(flag.kind))
    deducted_kinds = {flag.kind for flag in costly_flags if flag.is_visible and not flag.pending_penalty}
    return sorted(deducted_kinds - confirmed_kinds)
