"""The automatic score of one item, and the scoring of an item of checks."""

from collections.abc import Callable

from rlgrade.model.blockers import Blocker
from rlgrade.model.grading import GradingOptions
from rlgrade.model.item import Item
from rlgrade.model.job_results import CheckResult, GraderFailure, RunRequest, SubmissionResults
from rlgrade.model.record import Record
from rlgrade.model.results import ItemStatus, SeedScore
from rlgrade.model.submission import Submission


class ItemScore(Record):
    """What the job results say about one item, before any decision."""

    message: str
    score: float = 0
    status: ItemStatus | None = None  # Without one, `score` decides it.
    seeds: list[SeedScore] = []
    median_seed: int | None = None
    run_requests: list[RunRequest] = []
    blockers: list[Blocker] = []  # Those that occurred in the checks or runs.
    is_unmeasured: bool = False  # Most runs gave no metric.
    is_training_skipped: bool = False


class AuditResult(Record):
    """An auditor's objection to the score of a training item. Exactly one of the first three fields is set."""

    suspicion: str = ""  # The item is pending review, for this reason.
    run_request: RunRequest | None = None  # The audit needs this run.
    fault: str = ""  # The grader or the course failed.
    # Set if the suspicion is about lost points: the score that the item gets if a reviewer clears the flag.
    cleared_score: float | None = None


# The type of `extensions.SCORE_AUDITORS`. An auditor returns None if it accepts the score.
ScoreAuditor = Callable[[Item, GradingOptions, Submission, SubmissionResults, ItemScore], AuditResult | None]


def get_status(score: float, max_score: float) -> ItemStatus:
    """Return the status of an item that has `score` out of `max_score` points."""
    if score >= max_score:
        return "passed"
    return "partial" if score else "failed"


def score_checks(item: Item, options: GradingOptions, job_results: SubmissionResults) -> ItemScore:
    """Score `item` from the check results in `job_results`."""
    if job_results.check_suite is None:
        return ItemScore("Not checked.", status="pending")
    if isinstance(job_results.check_suite, GraderFailure):
        return ItemScore(job_results.check_suite.message, status="error")
    checks = [
        check for check in job_results.check_results if item.matches_check(check.name) and check.status != "skipped"
    ]
    if not checks and options.practice_seed_count:
        return ItemScore("No check of this ran here.", status="pending")
    if not checks:
        return ItemScore(f"No check ran that matches {', '.join(item.checks)}.", status="error")
    first_by_status = {check.status: check for check in reversed(checks)}
    if "error" in first_by_status:
        return ItemScore(first_by_status["error"].reason, status="error")
    failure = first_by_status.get("failed") or first_by_status.get("todo")
    if not failure:
        message = f"All {len(checks)} checks pass." if len(checks) > 1 else "The check passes."
        return ItemScore(message, item.points, "passed")
    # The expected values of public checks can be hard-coded, so the hidden checks cap the score.
    hidden_checks = [check for check in checks if check.hidden]
    pass_rate = min(_compute_pass_rate(checks), _compute_pass_rate(hidden_checks or checks))
    score = item.points * pass_rate if item.partial_credit else 0
    message = failure.reason if failure.status == "todo" else f"{failure.title.rstrip('.')}: {failure.reason}"
    blockers = [check.blocker for check in checks if check.blocker]
    return ItemScore(message, score, "partial" if score else failure.status, blockers=blockers)


def _compute_pass_rate(checks: list[CheckResult]) -> float:
    return sum(check.status == "passed" for check in checks) / len(checks)
