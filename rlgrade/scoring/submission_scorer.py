"""Scoring one submission's items in order, and adding them up."""

from collections.abc import Sequence
from math import inf
from typing import Literal

from msgspec.structs import replace

from rlgrade.extensions import SCORE_AUDITORS, load_extensions
from rlgrade.model.decisions import DeadlineExtension, ManualScore
from rlgrade.model.grading import FrozenItem, GradingOptions
from rlgrade.model.hashing import hash_content
from rlgrade.model.item import Item
from rlgrade.model.job_results import RunId, RunRequest, RunResult, SubmissionResults
from rlgrade.model.results import ItemResult, Result, SeedScore
from rlgrade.model.submission import Flag, Submission
from rlgrade.scoring import late
from rlgrade.scoring.blockers import find_kit_blockers, find_run_blockers, is_caused_by_missing_file
from rlgrade.scoring.flags import FlagSet, find_output_flag
from rlgrade.scoring.item_score import AuditResult, ItemScore, ScoreAuditor, get_status, score_checks
from rlgrade.scoring.metrics import resolve_thresholds
from rlgrade.scoring.mistakes import identify_mistakes
from rlgrade.scoring.run_notes import sum_nominal_seconds
from rlgrade.scoring.run_score import score_if_completed
from rlgrade.scoring.training import make_pending_score, score_training

_PENDING_REVIEW = "This is pending review."


class SubmissionScorer:
    """The constructor scores every item and collects `run_requests`. `compute_result` then adds the items up."""

    def __init__(
        self,
        options: GradingOptions,
        submission: Submission,
        job_results: SubmissionResults,
        decisions: Sequence[ManualScore | DeadlineExtension],
    ) -> None:
        self._options, self._submission, self._job_results = options, submission, job_results
        self._spec = spec = options.bundle.spec
        self._manual_scores = {decision.item: decision for decision in decisions if isinstance(decision, ManualScore)}
        extensions = (decision for decision in decisions if isinstance(decision, DeadlineExtension))
        self._extension = next(extensions, DeadlineExtension())
        self._code_hashes = submission.content_hashes
        self._flags = FlagSet(options, submission, self._manual_scores)
        self._counted_runs: dict[RunId, RunResult] = {}
        self._items: dict[str, ItemResult] = {}
        self.run_requests: list[RunRequest] = []

        blockers = [blocker for blocker in submission.blockers if blocker.affects_submission]
        blockers += late.find_time_blockers(spec.late, submission, self._extension, spec.sum_points())
        self._late_day_usage, waiver_blockers = late.waive_late_days(spec.late, submission, self._extension)
        blockers += waiver_blockers
        self._is_blocked = bool(self._flags.flag_blockers(blockers))
        for item in spec.items:
            self._items[item.id] = self._apply_manual_score(item, self._compute_item_result(item))
        for name, scenario in options.scenarios.items():
            if scenario.only == options.profile and options.train and submission.files:  # It is plotted, not scored.
                self.run_requests += [RunRequest(RunId(name, seed)) for seed in range(scenario.seeds)]

    def compute_result(self) -> Result:
        """Return the submission's result, with its mistakes, flags and penalties."""
        spec, submission, bundle = self._spec, self._submission, self._options.bundle
        mistakes = identify_mistakes(self._job_results.check_results, bundle.mistakes)
        items = []
        for item in spec.items:
            item_mistakes = [mistake for mistake in mistakes if any(map(item.matches_check, mistake.checks))]
            items.append(replace(self._items[item.id], mistakes=item_mistakes))

        if spec.rules.output and (output_flag := find_output_flag(spec.rules.output, self._counted_runs.values())):
            self._flags.add(output_flag)
        flags, penalties = self._flags.compute_penalties()
        is_pending = self._is_blocked or any(flag.pending_penalty for flag in flags)
        regular = sum(item.score for item in items if not item.extra)
        score = max(0, regular - sum(penalty.points for penalty in penalties))
        extra = sum(item.score for item in items if item.extra)
        total = spec.sum_points()
        penalty = spec.late and late.compute_late_penalty(spec.late, submission, self._extension, total, score + extra)
        if penalty:  # It is deducted from the regular points first.
            penalties.append(penalty)
            extra = max(0, extra - max(0, penalty.points - score))
            score = max(0, score - penalty.points)

        counted_jobs = SubmissionResults(self._job_results.check_suite, dict(self._counted_runs)).list_results()
        return Result(
            id=submission.id,
            assignment=bundle.name,
            status=_get_unfinished_status(items) or ("pending" if is_pending else "complete"),
            score=round(score, 4),
            max_score=total,
            extra=round(extra, 4),
            max_extra=spec.sum_points(extra=True),
            items=items,
            flags=flags,
            penalties=penalties,
            names=submission.names,
            keys=submission.keys,
            problems=submission.problems,
            code_hash=self._code_hashes[0],
            rubric_version=bundle.rubric_version,
            checks_version=bundle.checks_version,
            submitted=self._extension.submitted or submission.submitted,
            late_days=self._late_day_usage,
            time_limit=self._options.time_limit,
            cpu_seconds=round(sum(job.cpu_seconds for job in counted_jobs), 2),
            nominal_seconds=sum_nominal_seconds(counted_jobs),
        )

    def _compute_item_result(self, item: Item) -> ItemResult:
        """Return the result of `item` before any manual score."""
        result = ItemResult(
            id=item.id,
            title=item.title or item.id,
            status="pending",
            max_score=item.points,
            extra=item.extra,
            content_hash=self._code_hashes[0],
        )
        if item.manual:
            return self._request_review(item, result, item.points)
        item_score = self._score_item(item)
        result = replace(
            result,
            status=item_score.status or get_status(item_score.score, item.points),
            score=round(item_score.score, 4),
            message=item_score.message,
            seeds=item_score.seeds,
            median_seed=item_score.median_seed,
            thresholds=resolve_thresholds(item, self._options),
            is_training_skipped=item_score.is_training_skipped,
        )
        has_report = self._submission.attachments and not self._options.practice_seed_count
        if item_score.is_unmeasured and item.fallback is not None and has_report:
            return self._request_review(item, result, item.fallback)
        return result

    def _score_item(self, item: Item) -> ItemScore:
        submission = self._submission
        if not submission.files:
            cause = submission.pending_reason or " ".join(submission.problems) or "No code was submitted."
            return ItemScore(cause, status="pending" if self._is_blocked else "failed", is_unmeasured=True)
        unmet = [self._items[name] for name in item.requires if self._items[name].status != "passed"]
        if not unmet:
            return self._apply_blockers(item, self._score_job_results(item))
        if item.scenario and all(other.status == "pending" for other in unmet) and self._has_all_job_results():
            self._score_job_results(item)  # Request its runs now, so that a reviewer's decision needs no further run.
        titles = ", ".join(other.title for other in unmet)
        return ItemScore(f"This needs {titles} first.", status=_get_unfinished_status(unmet) or "skipped")

    def _has_all_job_results(self) -> bool:
        if self._job_results.check_suite is None and any(item.checks for item in self._spec.items):
            return False
        return all(self._job_results.has_complete_run(request.id) for request in self.run_requests)

    def _score_job_results(self, item: Item) -> ItemScore:
        """Score `item`, raise its flags, and record the runs that it counts and requests."""
        frozen = self._options.frozen
        if frozen and item.id in frozen.items:
            return self._restore_frozen_item(frozen.items[item.id])
        if item.checks:
            return score_checks(item, self._options, self._job_results)
        item_score = self._score_training(item)
        self.run_requests += item_score.run_requests
        return item_score

    def _restore_frozen_item(self, frozen: FrozenItem) -> ItemScore:
        self._record_counted_runs(frozen.scenario, frozen.seeds)
        for flag in frozen.flags:
            self._flags.add(flag)
        item_score = ItemScore(
            frozen.message,
            frozen.score,
            frozen.status,
            frozen.seeds,
            frozen.median_seed,
            blockers=frozen.blockers,
            is_unmeasured=frozen.is_unmeasured,
        )
        if not frozen.suspicion:
            return item_score
        return self._apply_audit(item_score, AuditResult(frozen.suspicion, cleared_score=frozen.control_score))

    def _score_training(self, item: Item) -> ItemScore:
        options, submission = self._options, self._submission
        if missing_files := submission.list_missing_files(options.scenarios[item.scenario]):
            return ItemScore(f"{', '.join(missing_files)} was not submitted.", status="todo")
        if not options.train or (options.selected_scenarios and item.scenario not in options.selected_scenarios):
            return ItemScore("Training was skipped.", status="pending", is_training_skipped=True)
        item_score = score_training(item, options, self._job_results.runs)
        self._record_counted_runs(item.scenario, item_score.seeds)
        for seed in item_score.seeds if item_score.score < item.points else []:
            run = self._counted_runs[RunId(item.scenario, seed.seed)]
            if seed.score < item.points:
                blockers = [*item_score.blockers, *find_run_blockers(item, options, submission, run)]
                item_score = replace(item_score, blockers=blockers)
            if run.is_timed_out and _can_earn_more(item, options, run, seed.score):
                self._flags.add(Flag("timeout", f"The time limit may have cost points in “{item.title or item.id}”."))
        if options.practice_seed_count or not item_score.seeds:
            return item_score
        auditors: Sequence[ScoreAuditor] = load_extensions(SCORE_AUDITORS)
        for audit in auditors:
            if objection := audit(item, options, submission, self._job_results, item_score):
                return self._apply_audit(item_score, objection)
        return item_score

    def _record_counted_runs(self, scenario: str, seeds: list[SeedScore]) -> None:
        for run_id in (RunId(scenario, seed.seed) for seed in seeds):
            if isinstance(run := self._job_results.runs.get(run_id), RunResult):
                self._counted_runs[run_id] = run

    def _apply_audit(self, item_score: ItemScore, audit: AuditResult) -> ItemScore:
        if audit.fault:
            return ItemScore(audit.fault, status="error")
        if audit.run_request:
            return make_pending_score([audit.run_request])
        verdict = self._flags.add(Flag("prior-knowledge", audit.suspicion, is_suspicion=True)).verdict
        if not verdict:
            return replace(item_score, message=_PENDING_REVIEW, score=0, status="pending", is_unmeasured=False)
        if verdict == "cleared" and audit.cleared_score is not None:
            return ItemScore("A reviewer accepted the runs without a permutation.", audit.cleared_score)
        if verdict == "confirmed" and audit.cleared_score is None:
            message = "The result does not come from learning in this run."
            return replace(item_score, message=message, score=0, status="failed")
        return item_score

    def _apply_blockers(self, item: Item, item_score: ItemScore) -> ItemScore:
        """Make `item_score` pending if it lost points and the cause may not be the student's."""
        status = item_score.status or get_status(item_score.score, item.points)
        affects_total = item.points or any(item.id in other.requires for other in self._spec.items)
        is_overridden = item.id in self._manual_scores and self._manual_scores[item.id].has_value
        is_practice = self._options.practice_seed_count
        if status in ("passed", "pending", "error") or not affects_total or is_overridden or is_practice:
            return item_score
        submission = self._submission
        blockers = [
            *submission.blockers,
            *(blocker for blocker in item_score.blockers if not is_caused_by_missing_file(blocker, submission)),
            *find_kit_blockers(submission.kit_record, item, item_score.seeds, self._job_results),
        ]
        if pending := self._flags.flag_blockers(blockers):
            message = f"{item_score.message} {_PENDING_REVIEW} {pending[0].explanation}"
            return replace(item_score, status="pending", message=message, is_unmeasured=False)
        return item_score

    def _request_review(self, item: Item, result: ItemResult, max_score: float) -> ItemResult:
        """Return `result` as an item to which a reviewer gives up to `max_score` points."""
        submission = self._submission
        answer = submission.answers.get(item.id)
        content_hash = hash_content(answer.text, answer.files) if answer else hash_content(submission.attachments)
        result = replace(result, status="pending", max_manual_score=max_score, content_hash=content_hash)
        if answer or item.scenario:
            return replace(result, message=f"{result.message} {_PENDING_REVIEW}".strip())
        is_started = submission.files and {check.status for check in self._job_results.check_results} != {"todo"}
        if self._is_blocked or (item.answer and is_started):  # The answer may only have been moved.
            return replace(result, message=f"No answer was found under “{item.answer or item.id}”.")
        return replace(result, status="todo", message="Nothing was submitted for this.")

    def _apply_manual_score(self, item: Item, result: ItemResult) -> ItemResult:
        manual = self._manual_scores.get(item.id, ManualScore(item.id))
        result = replace(result, comment=manual.comment)
        if manual.score is None:
            return result
        if result.max_manual_score is None:
            message = f"A reviewer set this score. {result.message}"
            result = replace(result, automatic_score=result.score, message=message)
            if manual.content_hash in self._code_hashes:
                result = replace(result, content_hash=manual.content_hash)
        else:
            result = replace(result, message="Scored by a reviewer.")
        result = replace(result, score=manual.score, has_manual_score=True, is_training_skipped=False)
        if manual.content_hash not in ("", result.content_hash):
            message = f"The work has changed since it was scored. {_PENDING_REVIEW}"
            return replace(result, status="pending", message=message, has_content_changed=True)
        if manual.score > item.points:
            message = f"The item is now worth less than its manual score. {_PENDING_REVIEW}"
            return replace(result, status="pending", message=message, score=item.points)
        return replace(result, status=get_status(manual.score, item.points))


def _can_earn_more(item: Item, options: GradingOptions, run: RunResult, score: float) -> bool:
    best = score_if_completed(item, options, run, inf)
    return not best or best.score > score


def _get_unfinished_status(items: Sequence[ItemResult]) -> Literal["error", "pending"] | None:
    statuses = {item.status for item in items}
    if "error" in statuses:
        return "error"
    return "pending" if "pending" in statuses else None
