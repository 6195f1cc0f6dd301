"""Freezes the results of an earlier release, so that today's scoring rules change no published score."""

import dataclasses
import re
from statistics import median_low

from msgspec.structs import replace

from rlgrade.model.blockers import Blocker
from rlgrade.model.bundle import Bundle
from rlgrade.model.grading import FrozenItem, FrozenResult, GradingOptions, GradingRecord
from rlgrade.model.hashing import hash_content
from rlgrade.model.item import Item
from rlgrade.model.job_results import CONTROL_RUN, RunId, RunResult, SubmissionResults
from rlgrade.model.results import ItemResult, Result
from rlgrade.model.submission import Flag, Submission
from rlgrade.scoring.blockers import find_run_blockers
from rlgrade.scoring.item_score import score_checks
from rlgrade.scoring.run_score import score_run
from rlgrade.scoring.training import score_training

_PENALTY_WARNING = re.compile(r" This costs \S+ points? if a marker confirms it\.$")  # Format 2 appended it to flags.
_CONTROL_RUN_COUNT = 4  # Format 2 needed as many successful control runs to offer their score.
_CONTROL_SUCCESS_FRACTION = 0.75


def freeze_grading(
    grading: GradingRecord, bundle: Bundle, submission: Submission, published: Result, is_format_1: bool
) -> GradingRecord:
    """Return `grading` with the automatic scores, flags and penalties of its `published` result frozen."""
    costs = bundle.spec.penalties
    costly_flags = [flag for flag in published.flags if flag.kind in costs]
    frozen = FrozenResult(
        flags=_freeze_flags(published, submission),
        penalties={flag.item: costs[flag.kind] for flag in costly_flags},
        # Format 1 deducted a penalty without a verdict, and took a bare "late" label for the least lateness.
        charged_flags=[flag.item for flag in costly_flags if is_format_1 and not flag.is_suspicion],
        waived_flags=["flag:held:time"] if is_format_1 and not submission.late_by else [],
    )
    result_sets = []
    for result_set in grading.result_sets:
        options = GradingOptions(bundle, grading.profile, grading.train, result_set.time_limit, is_stored=True)
        freezer = _ItemFreezer(options, submission, grading.get_job_results(result_set.time_limit), published)
        items = {item.id: frozen_item for item in bundle.spec.items if (frozen_item := freezer.freeze_item(item))}
        result_sets.append(replace(result_set, frozen=replace(frozen, items=items)))
    return replace(grading, result_sets=result_sets)


def _freeze_flags(published: Result, submission: Submission) -> list[Flag]:
    """Return the flags of `published` that neither an item nor `submission.flags` raises again."""
    raised_kinds = {"output", "timeout", "prior-knowledge", "held", *(flag.kind for flag in submission.flags)}
    flags = [_reset_flag(flag) for flag in published.flags if not flag.blocker and flag.kind not in raised_kinds]
    for blocker in submission.blockers:
        if blocker.affects_submission:  # It has no `subjects`, so a verdict on it holds a hash of its text.
            content_hash = hash_content(submission.content_hashes[0], blocker.detail)
            flags.append(Flag("held", blocker.detail, blocker=blocker, content_hash=content_hash))
    return flags


def _reset_flag(flag: Flag) -> Flag:
    message, notice = (_PENALTY_WARNING.sub("", text) for text in (flag.message, flag.notice))
    return replace(flag, message=message, notice=notice, verdict="", pending_penalty=0)


@dataclasses.dataclass(frozen=True)
class _ItemFreezer:
    """Recovers the automatic item scores of `published`, whose job results under `options` are `job_results`.

    A published result omits the score of an item whose prerequisite is unmet, and the item scores before an appeal.
    Those are computed from `job_results`.
    """

    options: GradingOptions
    submission: Submission
    job_results: SubmissionResults
    published: Result

    def freeze_item(self, item: Item) -> FrozenItem | None:
        """Return the automatic score of `item`, or None if its jobs have not run."""
        if item.manual or not self.submission.files:
            return None
        results = {result.id: result for result in self.published.items}
        result, frozen = results[item.id], self._compute_item(item)
        control_score = self._compute_control_score(item)
        is_unlocked = all(results[name].status == "passed" for name in item.requires)
        if is_unlocked and self.options.time_limit == self.published.time_limit:
            if result.status == "error":
                return FrozenItem(item.scenario, result.message, status="error")
            if item.checks or result.seeds:
                frozen = self._restore_item(item, result, frozen)
            elif control_score is None:
                return None
        return frozen and self._add_suspicion(frozen, result, control_score)

    def _compute_item(self, item: Item) -> FrozenItem | None:
        runs = self.job_results.runs
        if item.checks:
            computed = score_checks(item, self.options, self.job_results)
        else:
            computed = score_training(item, self.options, runs)
        if computed.status in ("pending", "error"):
            return None
        blockers = list(computed.blockers)
        for seed in computed.seeds:
            run = runs[RunId(item.scenario, seed.seed)]
            if isinstance(run, RunResult) and max(computed.score, seed.score) < item.points:
                blockers += find_run_blockers(item, self.options, self.submission, run)
        return FrozenItem(
            item.scenario,
            computed.message,
            computed.score,
            computed.status,
            computed.seeds,
            computed.median_seed,
            computed.is_unmeasured,
            blockers,
        )

    def _restore_item(self, item: Item, result: ItemResult, computed: FrozenItem | None) -> FrozenItem | None:
        """Return `result` as it was before any decision. `computed` supplies what a decision has overwritten."""
        frozen = computed or FrozenItem(item.scenario, result.message)
        score = (result.automatic_score or 0) if result.has_manual_score else result.score
        message = frozen.message
        if result.seeds:  # A suspicion zeroes `score`, but not the scores of the runs.
            seeds = sorted(result.seeds, key=lambda seed: seed.score)
            median = next((seed for seed in seeds if seed.seed == result.median_seed), seeds[len(seeds) // 2])
            timeout_flags = [_reset_flag(flag) for flag in self.published.flags if flag.kind == "timeout"]
            frozen = replace(frozen, seeds=result.seeds, median_seed=median.seed, flags=timeout_flags)
            score, message = median.score, median.message
        elif not computed:
            return None
        if score != frozen.score:
            frozen = replace(frozen, score=score, status=None, message=message, is_unmeasured=False)
        if result.has_manual_score:  # The release raised no flags for the blockers of such an item.
            return frozen
        if result.status != "pending" and result.score == score:
            frozen = replace(frozen, status=result.status, message=result.message)
        return replace(frozen, blockers=self._list_blockers(result))

    def _list_blockers(self, result: ItemResult) -> list[Blocker]:
        """Return the published blockers that may have cost `result` points. Flags do not name their items."""
        is_blocked = result.status == "pending" and result.max_manual_score is None
        flags = [flag for flag in self.published.flags if flag.verdict or is_blocked]
        return [flag.blocker for flag in flags if flag.blocker and not flag.blocker.affects_submission]

    def _compute_control_score(self, item: Item) -> float | None:
        """Return the score that clearing a suspicion gives, if only the control runs of `item` succeeded."""
        scores = []
        for seed in range(_CONTROL_RUN_COUNT):
            run = self.job_results.runs.get(RunId(item.scenario, seed, kind=CONTROL_RUN))
            if not isinstance(run, RunResult):
                return None
            scores.append(score_run(item, self.options, run, seed).score)
        return median_low(scores) if min(scores) >= _CONTROL_SUCCESS_FRACTION * item.points else None

    def _add_suspicion(self, frozen: FrozenItem, result: ItemResult, control_score: float | None) -> FrozenItem:
        """Return `frozen` with the published suspicion, unless `result` shows that it is about another item."""
        flags = [flag for flag in self.published.flags if flag.kind == "prior-knowledge"]
        if not (flags and frozen.seeds):
            return frozen
        flag = _reset_flag(flags[0])
        if control_score is not None and frozen.score < control_score:
            return replace(frozen, suspicion=flag.message, control_score=control_score)
        published_score = result.automatic_score if result.has_manual_score else result.score
        if frozen.score and (flags[0].verdict == "cleared" or not published_score):
            return replace(frozen, suspicion=flag.message)
        return frozen
