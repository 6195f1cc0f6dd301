"""Late penalties."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from rlgrade.extensions import LATENESS_WAIVERS, load_extensions
from rlgrade.model.blockers import Blocker
from rlgrade.model.decisions import DeadlineExtension
from rlgrade.model.late import LateDayUsage, LatePolicy
from rlgrade.model.results import Penalty
from rlgrade.model.submission import Submission
from rlgrade.times import format_time

_MINUTE, _HOUR, _DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
_MAX_LATENESS = 3650 * _DAY  # Longer than every extension, free day and limit.

# Given the number of days that a submission is late, it returns those that cost nothing and any blockers, or None.
LatenessWaiver = Callable[[LatePolicy, Submission, int], tuple[LateDayUsage, list[Blocker]] | None]


@dataclass(frozen=True)
class Lateness:
    """The number of days and of hours that had begun after the deadline."""

    days: int
    hours: int
    reason: str
    is_time_unknown: bool = False


def compute_lateness(
    policy: LatePolicy, submission: Submission, extension: DeadlineExtension, free_days: int = 0
) -> Lateness | None:
    """Return the lateness of `submission` after `extension` and `free_days`, or None if it needed no free day."""
    zone = policy.deadline.tzinfo
    lms_due = submission.due or policy.deadline
    due = max(lms_due, extension.due or lms_due, key=datetime.timestamp).astimezone(zone)
    is_extended = extension.due or due.timestamp() > policy.deadline.timestamp()
    deadline = f"{'Your extension ended' if is_extended else 'It was due'} {format_time(due)}."
    exact_time = extension.submitted or submission.submitted
    submitted = exact_time or (submission.late_by and lms_due.astimezone(UTC) + submission.late_by)
    if not submitted:
        if not submission.late or extension.due:
            return None
        reason = f"Labelled late, with no time known, so it is charged as only just late. {deadline}"
        return Lateness(1 - free_days, 1, reason, is_time_unknown=True)

    submitted = submitted.astimezone(zone).replace(second=0, microsecond=0)  # 23:59 lasts until midnight.
    delay = submitted.astimezone(UTC) - due.astimezone(UTC).replace(second=0, microsecond=0)
    grace = policy.grace_minutes * _MINUTE
    if delay <= grace:
        return None
    # Times in one zone subtract by wall-clock time, so a day with a daylight saving change is one day.
    days = max(1, math.ceil((submitted - due - grace) / _DAY))
    free_time = (due + free_days * _DAY).astimezone(UTC) - due.astimezone(UTC)
    hours = math.ceil((delay - grace - free_time) / _HOUR)
    reason = f"Late by {'' if exact_time else 'at least '}{_format_duration(delay)}. {deadline}"
    return Lateness(days - free_days, hours, reason)


def waive_late_days(
    policy: LatePolicy | None, submission: Submission, extension: DeadlineExtension
) -> tuple[LateDayUsage | None, list[Blocker]]:
    """Return the late days of `submission` that a LatenessWaiver excuses under `policy`, and its blockers."""
    if policy:
        lateness = compute_lateness(policy, submission, extension)
        waivers: tuple[LatenessWaiver, ...] = load_extensions(LATENESS_WAIVERS)
        for waive in waivers:
            if waived := waive(policy, submission, lateness.days if lateness else 0):
                return waived
    return None, []


def compute_late_penalty(
    policy: LatePolicy, submission: Submission, extension: DeadlineExtension, total: float, earned: float
) -> Penalty | None:
    """Return the late penalty of a `submission` that has `earned` points, where the regular items are worth `total`."""
    usage, _ = waive_late_days(policy, submission, extension)
    lateness = compute_lateness(policy, submission, extension, usage.used if usage else 0)
    if not (lateness and lateness.days):
        return None
    if policy.zero_after_days is not None and lateness.days > policy.zero_after_days:
        reason = f"{lateness.reason} That is too late to earn points."
        return Penalty(reason, round(earned, 4), lateness.is_time_unknown)
    period_count = {"day": lateness.days, "hour": lateness.hours, "once": 1}[policy.per]
    amount = period_count * (policy.points or policy.percent or 0)
    if policy.max_penalty is not None:
        amount = min(amount, policy.max_penalty)
    points = amount if policy.points else amount / 100 * (earned if policy.of == "earned" else total)
    return Penalty(lateness.reason, round(min(points, earned), 4), lateness.is_time_unknown)


def get_late_window(due: datetime, late_by: timedelta) -> tuple[datetime, datetime]:
    """Return the earliest and latest time that Moodle reports as `late_by` after `due`. It truncates to two units."""
    earliest = due.astimezone(UTC) + late_by
    if late_by >= 365 * _DAY:
        return earliest, earliest + _DAY - _MINUTE
    if late_by >= _DAY:
        return earliest, earliest + _HOUR - _MINUTE
    return earliest, earliest


def find_time_blockers(
    policy: LatePolicy | None, submission: Submission, extension: DeadlineExtension, total: float
) -> list[Blocker]:
    """Return a blocker if the exact time of `submission` is unknown, and could change its penalty out of `total`."""
    if not policy or submission.submitted or extension.submitted:
        return []
    due, late_by = submission.due or policy.deadline, submission.late_by
    if late_by:
        window = get_late_window(due, late_by)
        cause = f"Moodle rounds the lateness down to {_format_duration(late_by)}"
    elif submission.late:
        window = due + _MINUTE, due + _MAX_LATENESS
        cause = "The submission is labelled late"
    else:
        return []
    outcomes = set()
    for time in window:
        timed_extension = DeadlineExtension(extension.due, time)
        penalty = compute_late_penalty(policy, submission, timed_extension, total, total)
        usage, _ = waive_late_days(policy, submission, timed_extension)
        outcomes.add((penalty.points if penalty else 0, usage.used if usage else 0))
    if len(outcomes) == 1:
        return []
    subjects = [f"{late_by.total_seconds():.0f}"] if late_by else []
    return [Blocker("time", f"{cause}, and the penalty depends on the exact time.", subjects=subjects)]


def _format_duration(duration: timedelta) -> str:
    counts = {"day": duration.days, "hour": duration.seconds // 3600, "minute": duration.seconds // 60 % 60}
    return " ".join(f"{count} {unit}{'s' * (count > 1)}" for unit, count in counts.items() if count)
