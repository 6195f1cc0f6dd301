"""Ranks the causes of a submission's lost points, and keeps a page from stating one cause twice."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, get_args

from rlgrade.model.grading import GradedSubmission
from rlgrade.model.job_results import CheckResult, RunResult, SourceLocation
from rlgrade.model.results import Finding
from rlgrade.model.spec import AssignmentSpec
from rlgrade.reports.sections import ItemSection
from rlgrade.scoring.run_notes import describe_hot_line, get_hottest_line, get_slow_call_advice
from rlgrade.scoring.run_score import score_if_completed
from rlgrade.text import format_count

# The order breaks ties in cost: an unreadable file fails the checks, and a wrong function breaks training.
CauseKind = Literal["problem", "mistake", "check", "finding", "crash", "todo", "timeout", "item", "penalty"]


@dataclass(frozen=True)
class LossCause:
    """One cause of lost points. Its strings can contain a student's text, and are not yet sanitized."""

    kind: CauseKind
    title: str
    text: str
    location: SourceLocation | None = None
    item_ids: tuple[str, ...] = ()  # The items that lost points to it.
    check_result: CheckResult | None = None  # The check that shows it.
    findings: tuple[Finding, ...] = ()  # The finding that it is, followed by the item's others.
    advice: str = ""  # The advice on a slow call, which `text` includes.
    cost: float = 0  # An upper bound on the regular points lost to it. It ranks causes, and is not shown.
    affected_training_ids: tuple[str, ...] = ()  # The training items that ran the faulty code and lost points.


class MessageDeduplicator:
    """Tracks where each message first appears while a page is rendered from top to bottom.

    Each method returns the anchor of an earlier occurrence, or else "" after registering this one at `anchor`.
    """

    def __init__(self) -> None:
        self._anchors: dict[Hashable, str] = {}

    def register_message(self, key: Hashable, anchor: str) -> str:
        """Register the message that `key` identifies, such as the text of a piece of advice."""
        earlier_anchor = self._anchors.get(key, "")
        self._anchors.setdefault(key, anchor)
        return earlier_anchor

    def register_error(self, text: str, location: SourceLocation | None, anchor: str) -> str:
        """Register the error `text` at `location`."""
        return self.register_message(_get_error_key(text, location), anchor)

    def register_check(self, check: CheckResult, anchor: str) -> str:
        """Register the failure of `check`. A wrong value is new evidence, unless its faulty line has been shown."""
        is_new_evidence = check.status != "todo" and (check.expected or check.actual) and not _is_faulty(check.location)
        shared_key = None if is_new_evidence else _get_check_key(check)
        return self.register_message(shared_key or ("check", check.name), anchor)


def rank_loss_causes(graded: GradedSubmission, sections: list[ItemSection]) -> list[LossCause]:
    """Return each cause of lost points in the `sections` of `graded` once, in descending order of cost.

    Lateness is left out because it cannot be fixed, and extra credit because it is optional.
    """
    failed_sections = [section for section in sections if section.is_unsuccessful and not section.item.extra]
    causes_by_key: dict[Hashable, LossCause] = {}
    for section in failed_sections:
        item_id = section.item.id
        prerequisites = set(section.item.requires if section.result.status == "skipped" else ())
        inherited = [cause for cause in causes_by_key.values() if prerequisites & set(cause.item_ids)]
        inherited = [replace(cause, cost=section.points_lost) for cause in inherited]
        for cause in inherited or _find_item_causes(graded, section):
            key = _get_cause_key(cause, cause.item_ids[0] if cause.item_ids else item_id)
            merged = causes_by_key.get(key, replace(cause, cost=0))
            if item_id not in merged.item_ids:
                item_ids = (*merged.item_ids, item_id)
                causes_by_key[key] = replace(merged, item_ids=item_ids, cost=merged.cost + cause.cost)
    item_causes = list(causes_by_key.values())
    causes = [
        *(_add_training_cost(graded.options.bundle.spec, cause, failed_sections, item_causes) for cause in item_causes),
        *_find_file_problems(graded, failed_sections),
        *_find_flag_penalties(graded),
    ]
    return sorted(causes, key=lambda cause: (-round(cause.cost, 4), get_args(CauseKind).index(cause.kind)))


def _is_faulty(location: SourceLocation | None) -> bool:
    return location is not None and location.role == "faulty"


def _get_error_key(text: str, location: SourceLocation | None) -> Hashable:
    return str(location) if _is_faulty(location) else (text, str(location))


def _get_check_key(check: CheckResult) -> Hashable | None:
    """Return a key that `check` shares with failures of the same cause, or None if an equal reason proves nothing."""
    is_redacted = check.hidden and not check.inputs
    is_generic = is_redacted or check.expected or check.actual or not check.reason
    if check.location or check.status == "todo" or not is_generic:
        return _get_error_key(check.reason, check.location)
    return None


def _get_cause_key(cause: LossCause, item_id: str) -> Hashable:
    """Return the key under which `cause`, first seen in the item `item_id`, is merged with its repeats."""
    if cause.kind in ("mistake", "finding"):
        return cause.text
    if cause.location or cause.kind in ("crash", "todo"):
        return _get_error_key(cause.text, cause.location)
    return (cause.check_result and _get_check_key(cause.check_result)) or (cause.text, item_id)


def _find_item_causes(graded: GradedSubmission, section: ItemSection) -> list[LossCause]:
    result = section.result
    text = result.comment or result.message or "This did not earn full points."
    kind: CauseKind = "todo" if result.status == "todo" and not section.item.manual else "item"
    fallback = LossCause(kind, section.title, text, cost=section.points_lost)
    if result.automatic_score is not None and result.automatic_score > result.score:
        return [fallback]
    if section.item.scenario:
        return _find_training_causes(graded, section, fallback)
    return [replace(cause, cost=section.points_lost) for cause in _find_check_causes(section)] or [fallback]


def _find_check_causes(section: ItemSection) -> Iterator[LossCause]:
    failed_checks = section.filter_checks("failed")
    for mistake in section.result.mistakes:
        example = next((check for check in failed_checks if check.name in mistake.checks), None)
        location = example.location if example else None
        yield LossCause("mistake", section.title, mistake.advice, location, check_result=example)
    explained_names = {name for mistake in section.result.mistakes for name in mistake.checks}
    for check in failed_checks:
        if check.name not in explained_names:
            yield LossCause("check", check.title, check.reason, check.location, check_result=check)
    todo_checks = section.filter_checks("todo")
    # A hidden check may not reveal the location of its stub.
    for check in [check for check in todo_checks if check.location] or todo_checks:
        yield LossCause("todo", section.title, check.reason, check.location)


def _find_training_causes(graded: GradedSubmission, section: ItemSection, fallback: LossCause) -> list[LossCause]:
    """Return the likeliest finding, or else the median run's early exit and `fallback` for the remaining loss."""
    run, cost = section.median_run.run if section.runs else None, section.points_lost
    has_failed_at_start = run and run.failure and (run.exit_reason == "todo" or not run.metrics.steps)
    if (findings := tuple(section.findings)) and not has_failed_at_start:
        first = findings[0]
        return [LossCause("finding", first.title, first.message, first.location, findings=findings, cost=cost)]
    if run and run.skipped and not (run.failure or run.metrics.steps):
        error = run.skipped[-1].cause
        return [LossCause("crash", "Training code was skipped after an error", str(error), error.location, cost=cost)]
    if not run or not (run.is_timed_out or run.failure):
        return [fallback]
    if completed := score_if_completed(section.item, graded.options, run):
        cost = min(cost, max(0, completed.score - section.median_run.seed_score.score))
        fallback = replace(fallback, text=section.result.comment or completed.message, cost=section.points_lost - cost)
    early_exit = replace(_describe_early_exit(graded.options.bundle.spec, section.title, run), cost=cost)
    if cost == section.points_lost and (cost or not run.is_timed_out):
        return [early_exit]
    return [early_exit, fallback] if cost else [fallback]


def _describe_early_exit(spec: AssignmentSpec, title: str, run: RunResult) -> LossCause:
    if run.failure and run.exit_reason == "todo":
        return LossCause("todo", title, str(run.failure), run.failure.location)
    if run.failure and not run.is_timed_out:
        return LossCause("crash", "Training stopped with an error", str(run.failure), run.failure.location)
    text = "Training ran out of time." if run.exit_reason == "timeout" else "Training was stopped while it was idle."
    hot_line = get_hottest_line(run)
    if not hot_line:
        return LossCause("timeout", title, text, run.failure.location if run.failure else None)
    advice = get_slow_call_advice(spec, hot_line)
    text = f"{text} {describe_hot_line(run, hot_line)} {advice}".strip()
    return LossCause("timeout", title, text, hot_line.location, advice=advice)


def _add_training_cost(
    spec: AssignmentSpec, cause: LossCause, failed_sections: list[ItemSection], all_causes: list[LossCause]
) -> LossCause:
    """Add to a check's `cause` the points lost by training that runs its code, unless a crash or stub explains them."""
    if cause.kind not in ("mistake", "check"):
        return cause
    used_by_training = {used.id for item in spec.items if item.scenario for used in spec.get_used_items(item)}
    for section in failed_sections:
        item = section.item
        item_causes = [other for other in all_causes if item.id in other.item_ids]
        unexplained_cost = sum(other.cost for other in item_causes if other.kind in ("finding", "timeout", "item"))
        if not (item.scenario and unexplained_cost) or item.id in cause.item_ids or section.result.has_manual_score:
            continue
        cost = cause.cost + min(unexplained_cost, section.points_lost)
        if any(used.id in cause.item_ids for used in spec.get_used_items(item)):
            cause = replace(cause, cost=cost, affected_training_ids=(*cause.affected_training_ids, item.id))
        elif used_by_training.isdisjoint(cause.item_ids) and all(other.kind == "item" for other in item_causes):
            cause = replace(cause, cost=cost)  # Training need not run this code, but nothing else explains the loss.
    return cause


def _find_file_problems(graded: GradedSubmission, failed_sections: list[ItemSection]) -> list[LossCause]:
    """Charge a missing or unreadable file with the unimplemented items, or with all if no code could be run."""
    checks = graded.job_results.check_results
    is_runnable = graded.submission.files and any(check.status == "passed" for check in checks)
    cost = sum(section.points_lost for section in failed_sections if section.result.status == "todo" or not is_runnable)
    return [LossCause("problem", "What was submitted", problem, cost=cost) for problem in graded.result.problems]


def _find_flag_penalties(graded: GradedSubmission) -> Iterator[LossCause]:
    for penalty in graded.result.penalties:
        if flag := next((flag for flag in graded.result.flags if flag.item == penalty.flag), None):
            title = f"A penalty of {format_count(penalty.points, 'point')}"
            yield LossCause("penalty", title, flag.student_message, cost=penalty.points)
