"""The job results in results.db that a regrade keeps, so that an upgrade alone changes no published score."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from rlgrade.course import Course
from rlgrade.files import compute_digest
from rlgrade.grading.grader import load_reference_program
from rlgrade.grading.plan import GradingPlan
from rlgrade.grading.task import build_run_job
from rlgrade.jobs.cache import JobHasher, is_outdated
from rlgrade.jobs.jobs import CheckJob
from rlgrade.model.bundle import Bundle
from rlgrade.model.grading import FrozenResult, GradingOptions, TimeLimitResults
from rlgrade.model.job_results import CheckSuiteResult, JobResult, MachineInfo, RunId, RunResult, SubmissionResults
from rlgrade.model.results import Result
from rlgrade.model.submission import Submission
from rlgrade.scoring.metrics import resolve_thresholds
from rlgrade.store.database import Database
from rlgrade.store.migrations.format_2 import add_hidden_checks_version


class KeptResults(NamedTuple):
    """What a regrade keeps under one time limit."""

    job_results: SubmissionResults = SubmissionResults()
    frozen: FrozenResult | None = None  # An earlier release's scores for the runs in `job_results`.


@dataclass(frozen=True)
class _JobInputs:
    """A submission's `files`, and how they are graded. `hasher` is that of the bundle in `options`."""

    options: GradingOptions
    hasher: JobHasher
    files: dict[str, bytes]

    def hash_checks(self) -> str:
        return self.hasher.hash_job(CheckJob(self.files))

    def hash_scenarios(self, time_limit: float | None) -> set[tuple[str, str]]:
        """Return each scenario's name with the hash of its first run, from which all its other runs are derived."""
        options = dataclasses.replace(self.options, time_limit=time_limit)
        jobs = {name: build_run_job(options, self.files, RunId(name, 0), secret="") for name in options.scenarios}
        return {(name, self.hasher.hash_job(job)) for name, job in jobs.items() if options.train}

    def list_rules(self, scenario: str) -> list[object]:
        """Return all that the scores of `scenario` depend on, apart from its runs."""
        spec = self.options.bundle.spec
        items = [(item, resolve_thresholds(item, self.options)) for item in spec.items if item.scenario == scenario]
        return [spec.scenarios[scenario], *items]


class StoredResults:
    """The results in `database`, for the regrade `plan` of `course`. `conditions_hash` is that of the regrade."""

    def __init__(self, database: Database, course: Course, plan: GradingPlan, conditions_hash: str) -> None:
        self._database, self._options, self._conditions_hash = database, plan.options, conditions_hash
        self._reference_hashes = {name: compute_digest(load_reference_program(course[name])) for name in plan.options}
        previous_results = plan.previous.submissions if plan.previous and not plan.request.rerun else []
        self._previous_results = {result.id: result for result in previous_results}
        self._hashers = {name: JobHasher(options.bundle) for name, options in plan.options.items()}
        self._stored_hashers: dict[str, JobHasher] = {}  # By the version of the bundle in `database`.

    def build_result_set(self, options: GradingOptions, job_results: SubmissionResults) -> TimeLimitResults:
        """Return `job_results`, which were gathered with `options`, with the hashes that the next regrade compares."""
        hashes = self._conditions_hash, self._reference_hashes[options.bundle.name]
        runs = list(job_results.runs.items())
        return TimeLimitResults(options.time_limit, job_results.check_suite, runs, *hashes, options.frozen)

    def select_results(self, submission: Submission) -> dict[float | None, KeptResults]:
        """Return the stored results of `submission` whose inputs have not changed, by time limit."""
        name = submission.assignment
        options, result = self._options[name], self._previous_results.get(submission.id)
        grading = result and self._database.find_grading(name, submission.id)
        if not (result and grading) or _needs_retry(result):
            return {}
        stored = _JobInputs(
            GradingOptions(self._database.get_bundle(grading.bundle_version), grading.profile),
            self._get_stored_hasher(grading.bundle_version, options.bundle),
            self._database.get_submission(name, submission.id).program,
        )
        current = _JobInputs(options, self._hashers[name], submission.program)
        return {
            result_set.time_limit: self._filter_result_set(result_set, stored, current, result)
            for result_set in grading.result_sets
        }

    def _get_stored_hasher(self, version: str, current_bundle: Bundle) -> JobHasher:
        if version not in self._stored_hashers:
            bundle = add_hidden_checks_version(self._database, version, current_bundle)
            self._stored_hashers[version] = JobHasher(bundle)
        return self._stored_hashers[version]

    def _filter_result_set(
        self, result_set: TimeLimitResults, stored: _JobInputs, current: _JobInputs, result: Result
    ) -> KeptResults:
        """Return the part of `result_set` whose `stored` inputs equal the `current` ones. `result` has its scores."""
        if result_set.conditions_hash != self._conditions_hash:
            return KeptResults()
        bundle, time_limit = current.options.bundle, result_set.time_limit
        scenarios = {name for name, _ in stored.hash_scenarios(time_limit) & current.hash_scenarios(time_limit)}
        settled_items = {item.id for item in result.items if item.status == "passed" or item.has_manual_score}
        losing_scenarios = {item.scenario for item in bundle.spec.items if item.id not in settled_items}
        scenarios -= {
            id.scenario for id, run in result_set.runs if not _is_reusable(run, id.scenario in losing_scenarios)
        }
        frozen = None
        if result_set.frozen:  # An earlier release's runs are kept only with the scores that it gave them.
            scenarios = {name for name in scenarios if stored.list_rules(name) == current.list_rules(name)}
            items = {id: item for id, item in result_set.frozen.items.items() if item.scenario in scenarios}
            frozen = FrozenResult(items) if items else None
        has_same_checks = stored.hash_checks() == current.hash_checks()
        has_same_reference = has_same_checks and result_set.reference_hash == self._reference_hashes[bundle.name]
        runs = {
            id: run
            for id, run in result_set.runs
            if id.scenario in scenarios and (has_same_reference or not id.is_reference)
        }
        keeps_checks = has_same_checks and _is_reusable(result_set.check_suite, has_lost_points=True)
        return KeptResults(SubmissionResults(result_set.check_suite if keeps_checks else None, runs), frozen)


def is_from_other_machine(result_sets: list[TimeLimitResults], machine: MachineInfo) -> bool:
    """Return whether any job in `result_sets` ran with other software or on another CPU type than `machine` has."""
    for result_set in result_sets:
        for result in SubmissionResults(result_set.check_suite, dict(result_set.runs)).list_results():
            actual = result.machine  # For a cluster, `machine.cpu` lists several types.
            if not (actual and actual.cpu in machine.cpu and replace(actual, cpu=machine.cpu) == machine):
                return True
    return False


def _needs_retry(result: Result) -> bool:
    """Return whether `result` has an error, or waits on a blocker that an upgrade or a new library could remove."""
    blockers = [flag.blocker for flag in result.flags if flag.blocker and not flag.verdict]
    return result.status == "error" or not all(blocker.affects_submission for blocker in blockers)


def _is_reusable(result: JobResult | None, has_lost_points: bool) -> bool:
    """Return whether `result` is final. A timeout that may have cost points is, only if counted in nominal seconds."""
    if not isinstance(result, CheckSuiteResult | RunResult) or is_outdated(result):
        return False
    if result.nominal_seconds is not None or not has_lost_points:
        return True
    if isinstance(result, RunResult):
        return not result.is_timed_out
    # Only a check whose process was stopped fails without a signature.
    return all(check.signatures for check in result.check_results if check.status == "failed")
