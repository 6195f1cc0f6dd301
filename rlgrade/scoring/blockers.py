"""Finding the blockers that may have cost an item its points, including failures that the kit did not show."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from rlgrade.model.blockers import Blocker
from rlgrade.model.grading import GradingOptions
from rlgrade.model.item import Item
from rlgrade.model.job_results import (
    CheckSuiteResult,
    MachineInfo,
    RunId,
    RunResult,
    SkippedCode,
    SourceLocation,
    SubmissionResults,
)
from rlgrade.model.results import ClassResults, Result, SeedScore
from rlgrade.model.scenario import Scenario
from rlgrade.model.submission import Flag, KitRecord, Submission
from rlgrade.packages import normalize_library_name
from rlgrade.scoring.metrics import compute_metric, get_metric_name, resolve_thresholds
from rlgrade.scoring.run_notes import describe_skipped, get_relevant_skips, group_by_cause, is_fatal

_MAX_LISTED_EVALUATIONS = 12


def group_pending_by_cause(results: ClassResults) -> dict[str, list[tuple[Result, Flag]]]:
    """Group the blockers in `results` that have no verdict by their cause, the most frequent cause first."""
    groups: dict[str, list[tuple[Result, Flag]]] = {}
    for result in results.submissions:
        for flag in result.flags:
            if flag.blocker and not flag.verdict:
                groups.setdefault(flag.blocker.cause, []).append((result, flag))
    return dict(sorted(groups.items(), key=lambda group: (-len(group[1]), group[0])))


def is_caused_by_missing_file(blocker: Blocker, submission: Submission) -> bool:
    """Return whether `blocker` is about a required file that `submission` lacks, which is the student's fault."""
    return any(path.replace("\\", "/").endswith(tuple(submission.missing_files)) for path in blocker.paths)


def find_run_blockers(item: Item, options: GradingOptions, submission: Submission, run: RunResult) -> Iterator[Blocker]:
    """Yield the blockers that may have cost points of `item` in one `run` of `submission` under `options`."""
    if run.failure and run.failure.blocker:
        location = f"{run.failure.location}: " if run.failure.location else ""
        yield replace(run.failure.blocker, detail=f"{location}{run.failure}")
    if run.exit_reason != "todo":
        for group in group_by_cause([*_find_blocking_skips(run), *submission.skipped]):
            yield replace(group[0].cause.blocker or Blocker("skipped"), detail=describe_skipped(group))
    if _has_missed_schedule(item, options.scenarios[item.scenario], run):
        evaluations = run.metrics.evaluations[:_MAX_LISTED_EVALUATIONS]
        values = ", ".join(f"{evaluation.value:.4g} after {evaluation.episodes} episodes" for evaluation in evaluations)
        yield Blocker("schedule", f"The evaluations were {values}.")
    value = compute_metric(item, options, run.metrics)
    if value is not None and _is_threshold_uncalibrated(item, options):
        yield Blocker("uncalibrated", f"In “{item.title or item.id}”, the {get_metric_name(item)} was {value:.4g}.")


def _find_blocking_skips(run: RunResult) -> Iterator[SkippedCode]:
    """Yield the skipped code that may have lowered the score of `run`.

    A failed assertion is only a test. An ordinary exception that ends the run is a crash, as it is in a script, and
    later exceptions are its consequences.
    """
    has_crashed = False
    for code in get_relevant_skips(run):
        has_crashed |= is_fatal(code, run)
        is_ordinary = bool(code.cause.kind) and not code.cause.blocker
        if not (is_ordinary and (has_crashed or code.cause.kind == "AssertionError")):
            yield code


def _is_threshold_uncalibrated(item: Item, options: GradingOptions) -> bool:
    """A threshold is calibrated once the reference reaches it in most of at least as many runs as a student gets."""
    if options.profile != "full" or not options.bundle.spec.full_needs_calibration:
        return False
    sample = options.calibration.items.get(item.id, {}).get("reference")
    if not sample or item.scenario in options.bundle.stale_scenarios["full"]:
        return True
    top_threshold, _ = resolve_thresholds(item, options)[-1]
    success_count = sum(item.is_threshold_reached(value, top_threshold) for value in sample.values)
    return len(sample.values) < options.scenarios[item.scenario].seeds or 2 * success_count <= len(sample.values)


def _has_missed_schedule(item: Item, scenario: Scenario, run: RunResult) -> bool:
    """Return whether `run` passed an episode at which `item` needs an evaluation, and was evaluated later instead."""
    if item.metric != "evaluation" or not scenario.evaluation:
        return False
    scheduled = set() if item.at_episode is None else {item.at_episode}
    if item.instability and scenario.evaluation.every:
        scheduled.update(range(item.at_episode or 0, run.metrics.episodes + 1, scenario.evaluation.every))
    evaluated = {evaluation.episodes for evaluation in run.metrics.evaluations}
    missed = {episode for episode in scheduled - evaluated if episode <= run.metrics.episodes}
    return bool(missed) and any(episode > min(missed) for episode in evaluated - scheduled)


class _CodeFailure(NamedTuple):
    """A check that failed or a run that crashed on the grader."""

    message: str
    error_location: SourceLocation | None  # The line of the student's code that raised, if one did.
    library_interface: str | None
    has_succeeded_in_kit: bool
    machine: MachineInfo | None


def find_kit_blockers(
    record: KitRecord | None, item: Item, seeds: list[SeedScore], job_results: SubmissionResults
) -> Iterator[Blocker]:
    """Yield a blocker for each failure in `job_results` that cost `item` points and may not occur in the student's kit.

    `record` is None for a submission that no kit packed. `seeds` are the runs that count.
    """
    record = record or KitRecord(code_hash="")
    for failure in (*_find_failed_checks(record, item, job_results), *_find_crashes(record, item, seeds, job_results)):
        if blocker := _compare_with_kit(record, failure):
            yield blocker


def _compare_with_kit(record: KitRecord, failure: _CodeFailure) -> Blocker | None:
    location = failure.error_location
    if location and not failure.has_succeeded_in_kit and str(location) in record.error_locations:
        return None
    kit_versions = _normalize_versions(record.versions)
    grader_versions = _normalize_versions(failure.machine.versions if failure.machine else {})
    differences = [
        f"The kit had {name} {version}, and the grader has {grader_versions[name]}."
        for name, version in kit_versions.items()
        if grader_versions.get(name, version) != version
    ]
    if failure.has_succeeded_in_kit or (location and differences):
        return Blocker("kit-mismatch", " ".join([*differences, failure.message]))
    has_same_libraries = bool(kit_versions) and kit_versions.items() <= grader_versions.items()
    if failure.library_interface is None or has_same_libraries:
        return None
    return Blocker("library-version", failure.message, failure.library_interface)


def _find_failed_checks(record: KitRecord, item: Item, job_results: SubmissionResults) -> Iterator[_CodeFailure]:
    """Yield the failed checks of `item` that have no blocker yet."""
    machine = job_results.check_suite.machine if isinstance(job_results.check_suite, CheckSuiteResult) else None
    for check in job_results.check_results:
        if item.matches_check(check.name) and check.status == "failed" and not check.blocker:
            details = check.scored_result or check
            has_passed = check.name in record.passed_checks
            yield _CodeFailure(details.reason, details.error_location, details.library_interface, has_passed, machine)


def _find_crashes(
    record: KitRecord, item: Item, seeds: list[SeedScore], job_results: SubmissionResults
) -> Iterator[_CodeFailure]:
    """Yield the crashes among `seeds` that lost points and have no blocker yet."""
    has_completed = item.scenario in record.completed_scenarios
    for seed in seeds:
        run = job_results.runs[RunId(item.scenario, seed.seed)]
        if not (isinstance(run, RunResult) and run.exit_reason == "crashed" and (failure := run.failure)):
            continue
        if seed.score < item.points and not failure.blocker:
            yield _CodeFailure(str(failure), failure.location, failure.library_interface, has_completed, run.machine)


def _normalize_versions(versions: dict[str, str]) -> dict[str, str]:
    """Drop the local part of each version, such as `+cpu`, which names a build and not a release."""
    return {normalize_library_name(name): version.partition("+")[0] for name, version in versions.items()}
