"""The jobs that one submission needs. Each has a key: CHECKS_KEY, a RunId, a RerunKey or a ReferenceKey."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from rlgrade.files import compute_digest
from rlgrade.jobs.cache import JobContext
from rlgrade.jobs.jobs import CheckJob, Job, RunJob
from rlgrade.jobs.scheduler import JobResults
from rlgrade.model.grading import GradingOptions
from rlgrade.model.job_results import (
    ACTION_REVERSED_RUN,
    CONTROL_RUN,
    PROBE_RUN,
    CheckResult,
    CheckSuiteResult,
    GraderFailure,
    JobResult,
    RunId,
    RunResult,
    StopCondition,
    SubmissionResults,
)
from rlgrade.model.permutation import RENUMBERED_STATES, SHIFTED_ACTIONS, YOKED_REWARDS, Permutation, make_permutation
from rlgrade.model.probes import make_probe_scenario
from rlgrade.model.submission import Submission
from rlgrade.scoring import Decisions, list_run_requests

CHECKS_KEY = "checks"
_REFERENCE_JOB_STEPS = 1000


class ReferenceKey(NamedTuple):
    """A reference job: a failed job, repeated with the reference. If it fails too, the student is not the cause."""

    scenario: str | None  # None for the checks.


class RerunKey(NamedTuple):
    """A run that was stopped after `evaluation_count` evaluations, repeated from its start and continued."""

    run_id: RunId
    evaluation_count: int


@dataclass(frozen=True)
class GradingTask:
    """The scheduler's Task for one `submission`. It requires the checks, and the runs that scoring requests."""

    options: GradingOptions
    context: JobContext
    submission: Submission
    secret: str
    reference_files: dict[str, bytes]  # Empty if the assignment has no reference.
    decisions: Decisions = ()
    localize_faults: bool = True  # Whether to search for the line that makes a check fail.
    run_reference_jobs: bool = True  # Whether to run the reference on whatever the submission fails.
    render_replay: bool = False
    stored_results: SubmissionResults = SubmissionResults()  # Their jobs are not run again.

    def get_required_jobs(self, results: JobResults) -> dict[Hashable, Job]:
        """Return the jobs that are required, given the `results` so far."""
        files, has_checks = self.submission.program, any(item.checks for item in self.options.bundle.spec.items)
        jobs: dict[Hashable, Job] = {}
        if files and has_checks and not self.stored_results.check_suite:
            jobs[CHECKS_KEY] = CheckJob(files, self.localize_faults)
        if files and self.options.train:
            jobs |= self._build_run_jobs(merge_results(results, self.stored_results))
        for key, result in results.items():
            reference_key = _get_reference_key(key, result)
            if reference_key and self.run_reference_jobs and self.reference_files:
                jobs[reference_key] = self._build_reference_job(reference_key)
        return jobs

    def _build_run_jobs(self, job_results: SubmissionResults) -> dict[Hashable, Job]:
        conditions_by_run: dict[RunId, list[StopCondition | None]] = {}
        for request in list_run_requests(self.options, self.submission, job_results, self.decisions):
            conditions_by_run.setdefault(request.id, []).append(request.stop_condition)
        jobs: dict[Hashable, Job] = {}
        for run_id, conditions in conditions_by_run.items():
            files = self.reference_files if run_id.is_reference else self.submission.program
            job = build_run_job(self.options, files, run_id, self.secret)
            job = replace(
                job,
                render_replay=self.render_replay and run_id == RunId(run_id.scenario, 0),
                stop_conditions=[] if None in conditions else conditions,  # None requests the complete run.
            )
            if run_id.variant == YOKED_REWARDS:
                graded_id = RunId(run_id.scenario, run_id.seed, is_reference=run_id.is_reference)
                job = _add_yoked_returns(job, job_results.runs[graded_id])
            if isinstance(stopped_run := job_results.runs.get(run_id), RunResult):
                evaluations = stopped_run.metrics.evaluations
                jobs[RerunKey(run_id, len(evaluations))] = replace(job, previous_evaluations=evaluations)
            else:
                jobs[run_id] = job
        return jobs

    def _build_reference_job(self, key: ReferenceKey) -> Job:
        if key.scenario is None:
            return CheckJob(self.reference_files)
        job = build_run_job(self.options, self.reference_files, RunId(key.scenario, 0), self.secret)
        return replace(job, scenario=replace(job.scenario, steps=_REFERENCE_JOB_STEPS))


def build_run_job(options: GradingOptions, files: dict[str, bytes], run_id: RunId, secret: str) -> RunJob:
    """Return the job that runs `files` as `run_id` under `options`, with a seed from `secret`.

    All students get the same seeds. Calibrations and stored scores depend on them, so they must never change.
    """
    scenario = options.scenarios[run_id.scenario]
    if run_id.kind == PROBE_RUN:
        scenario = make_probe_scenario(scenario)
    seed = compute_digest(secret, options.bundle.name, run_id.scenario, str(run_id.seed), "")
    permutation = None
    if run_id.variant in (SHIFTED_ACTIONS, RENUMBERED_STATES):
        shift = -1 if run_id.attempt % 2 else 1  # This moves every action, and is not a reflection of a grid.
        permutation = Permutation(action_shift=shift, renumbers_states=run_id.variant == RENUMBERED_STATES)
    elif run_id.kind not in (CONTROL_RUN, PROBE_RUN):
        permutation = make_permutation(scenario, seed, run_id.kind == ACTION_REVERSED_RUN)
    is_traced = run_id == RunId(run_id.scenario, 0, is_reference=True)
    return RunJob(
        files=files,
        scenario=replace(scenario, episodes=run_id.episodes or scenario.episodes, steps=run_id.steps or scenario.steps),
        seed=compute_digest(seed, str(run_id.attempt)) if run_id.attempt else seed,
        permutation=permutation,
        variant=run_id.variant,
        profile=options.profile,
        traced_checks_version=options.bundle.checks_version if is_traced else "",
    )


def merge_results(results: JobResults, stored_results: SubmissionResults) -> SubmissionResults:
    """Return `stored_results` updated with a task's `results`, as scoring takes them."""
    check_suite, runs = stored_results.check_suite, dict(stored_results.runs)
    for key in results:
        result = _apply_reference_result(key, results)
        if key == CHECKS_KEY and not isinstance(result, RunResult):
            check_suite = result
        elif (run_id := _get_run_id(key)) and not isinstance(result, CheckSuiteResult):
            runs[run_id] = result  # A rerun comes after the run that it continues.
    return SubmissionResults(check_suite, runs)


def find_invalid_keys(results: JobResults) -> list[Hashable]:
    """Return the keys of the `results` that must not be reused, because the reference failed in the same way."""
    keys = [key for key, result in results.items() if _apply_reference_result(key, results) != result]
    return [*keys, *(_get_reference_key(key, results[key]) for key in keys)]


def _add_yoked_returns(job: RunJob, graded_run: RunResult | GraderFailure) -> RunJob:
    """Return `job` with each episode rewarded with the return of the next episode of `graded_run`, whatever it does.

    The program sees the learning curve that it expects, so its stopping rules and statistics work as usual.
    """
    assert isinstance(graded_run, RunResult)
    returns = graded_run.metrics.returns or [0.0]
    return replace(job, permutation=replace(job.permutation or Permutation(), yoked_returns=returns[1:] + returns[:1]))


def _get_run_id(key: Hashable) -> RunId | None:
    if isinstance(key, RerunKey):
        return key.run_id
    return key if isinstance(key, RunId) else None


def _get_reference_key(key: Hashable, result: JobResult) -> ReferenceKey | None:
    """Return the key of the reference job for `result`, or None if it has no failure."""
    if key == CHECKS_KEY and isinstance(result, CheckSuiteResult):
        return ReferenceKey(None) if any(check.status == "failed" for check in result.check_results) else None
    if (run_id := _get_run_id(key)) and isinstance(result, RunResult) and result.exit_reason == "crashed":
        return ReferenceKey(run_id.scenario)
    return None


def _apply_reference_result(key: Hashable, results: JobResults) -> JobResult:
    """Return `results[key]`, with each failure that the reference shares turned into an error of the grader."""
    result = results[key]
    reference = results.get(_get_reference_key(key, result))
    if isinstance(reference, GraderFailure):
        return reference
    if isinstance(reference, RunResult) and reference.exit_reason == "crashed":
        return GraderFailure(message=f"The reference solution cannot train here either. {reference.failure}")
    if isinstance(reference, CheckSuiteResult) and isinstance(result, CheckSuiteResult):
        failed_names = {check.name for check in reference.check_results if check.status == "failed"}
        return replace(
            result, check_results=[_convert_to_grader_error(check, failed_names) for check in result.check_results]
        )
    return result


def _convert_to_grader_error(check: CheckResult, failed_names: set[str]) -> CheckResult:
    if check.status != "failed" or check.name not in failed_names:
        return check
    reason = f"The reference solution fails this check here too, so it cannot be scored. {check.reason}"
    return CheckResult(name=check.name, title=check.title, hidden=check.hidden, status="error", reason=reason)
