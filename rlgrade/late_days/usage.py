"""Applies free late days to one submission. Scoring calls it, so it imports only records."""

from rlgrade.model.blockers import Blocker
from rlgrade.model.late import LateDayUsage, LatePolicy
from rlgrade.model.submission import Submission


def use_free_days(
    policy: LatePolicy, submission: Submission, days_late: int
) -> tuple[LateDayUsage, list[Blocker]] | None:
    """Return the free days of `policy` that cover `days_late`, and a blocker if they may already have been spent.

    An unknown balance of `submission` counts as full.
    """
    if not policy.free_days:
        return None
    balance = submission.free_days
    available_days = balance.remaining if balance else policy.free_days
    used_days = policy.count_free_days_used(days_late, available_days)
    uncertainty = balance.uncertainty if balance else "The other assignments' results are not available."
    usage = LateDayUsage(days_late, used_days, None if uncertainty else available_days - used_days)
    if used_days and uncertainty:
        return usage, [Blocker("late-days", f"It is not known how many free late days are left. {uncertainty}")]
    return usage, []
