"""Notes on a run that explain its score: the code that it skipped, and where its time went."""

from collections.abc import Iterable, Sequence

from rlgrade.model.job_results import CheckSuiteResult, HotLine, RunResult, SkippedCode, SourceLocation
from rlgrade.model.results import Result
from rlgrade.model.scenario import Scenario
from rlgrade.model.spec import AssignmentSpec
from rlgrade.scoring.budget import describe_budget_use

_MAX_LISTED = 3


def describe_run(scenario: Scenario, run: RunResult) -> str:
    """Return what `run` skipped, and where it spent the budget of `scenario`. Empty if there is nothing to report."""
    groups = group_by_cause(code for code in get_relevant_skips(run) if not is_fatal(code, run))
    return " ".join([*map(describe_skipped, groups[:_MAX_LISTED]), describe_budget_use(scenario, run)]).strip()


def group_by_cause(skipped: Iterable[SkippedCode]) -> list[list[SkippedCode]]:
    """Group the entries of `skipped` whose errors arose at one location, such as an import and the uses of its name."""
    groups: dict[SourceLocation | None, list[SkippedCode]] = {}
    for code in skipped:
        groups.setdefault(code.cause.location, []).append(code)
    return list(groups.values())


def describe_skipped(group: list[SkippedCode]) -> str:
    """Return the locations and the cause of a `group` from `group_by_cause`."""
    first = group[0]
    cause = " ".join(str(first.cause).splitlines()).rstrip(".")
    if all(code.is_caught for code in group):
        return f"The program caught an error from {first.location}. {cause}."
    locations = [str(code.location) for code in group]
    is_elsewhere = first.cause.location and str(first.cause.location) not in locations
    origin = f", after an error at {first.cause.location}" if is_elsewhere else ""
    return f"The grader skipped the code at {' and '.join(locations[:_MAX_LISTED])}{origin}. {cause}."


def get_relevant_skips(run: RunResult) -> list[SkippedCode]:
    """Return `run.skipped` without the missing files that the program trained without, such as a checkpoint."""

    def is_optional_file(code: SkippedCode) -> bool:
        is_file = code.cause.blocker is not None and code.cause.blocker.kind == "file"
        return is_file and code.is_caught and run.metrics.steps > 0

    return [code for code in run.skipped if not is_optional_file(code)]


def is_fatal(code: SkippedCode, run: RunResult) -> bool:
    """Return whether `run` ended with the error for which `code` was skipped."""
    return run.failure is not None and run.failure.location == code.cause.location


def sum_nominal_seconds(job_results: Sequence[CheckSuiteResult | RunResult]) -> float | None:
    """Return the total nominal seconds of `job_results`, or None if any of them has no such measurement."""
    durations = [result.nominal_seconds for result in job_results if result.nominal_seconds is not None]
    return round(sum(durations), 2) if len(durations) == len(job_results) else None


def format_time_use(result: RunResult | Result) -> str:
    """Return the nominal and CPU seconds of `result` as text, leaving out the first if it was not measured."""
    cpu_text = f"{result.cpu_seconds:.1f} CPU seconds"
    if result.nominal_seconds is None:
        return cpu_text
    return f"{result.nominal_seconds:.1f} nominal seconds ({cpu_text})"


def get_hottest_line(run: RunResult) -> HotLine | None:
    """Return the line in which `run` spent the most time, if any was recorded."""
    return max(run.hot_lines, key=lambda line: line.seconds, default=None)


def describe_hot_line(run: RunResult, line: HotLine) -> str:
    """Return how much of the CPU time of `run` was spent in `line`."""
    subject = f"`{line.call}`" if line.call else "One line"
    return f"{subject} used {line.seconds:.0f} of its {run.cpu_seconds:.0f} CPU seconds."


def get_slow_call_advice(spec: AssignmentSpec, line: HotLine) -> str:
    """Return the advice in `spec` for the library function that `line` calls, or ""."""
    return spec.slow_calls.get(line.call.rpartition(".")[2], "")
