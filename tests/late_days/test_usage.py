"""The free late days that one submission uses."""

from datetime import timedelta

import msgspec
import pytest

from rlgrade.model.decisions import DeadlineExtension
from rlgrade.model.late import FreeDayBalance, LatePolicy
from rlgrade.model.submission import Submission
from rlgrade.scoring.late import (
    compute_late_penalty,
    find_time_blockers,
    waive_late_days,
)


def make_policy(**keys):
    table = {"due": "2026-03-06", "zone": "America/New_York", "points": 1, "free_days": 3}
    return msgspec.convert(table | keys, LatePolicy)


@pytest.mark.parametrize(
    ("hours", "remaining", "keys", "used", "points"),
    [
        (0, 3, {}, 0, None),
        (25, 3, {}, 2, None),
        (25, 1, {}, 1, 1),
        (25, 0, {}, 0, 2),
        (60, 3, {"max_free_days": 1}, 1, 2),
        (27, 1, {"per": "hour"}, 1, 3),
        (50, 2, {"per": "hour"}, 2, 2),  # The second day has 23 hours.
        (25, 2, {"zero_after_days": 0}, 2, None),
        (25, 1, {"zero_after_days": 0}, 0, 10),
    ],
)
def test_free_days_extend_deadline(hours, remaining, keys, used, points):
    late = make_policy(**keys)
    submission = Submission(
        "a", "hw", {}, submitted=late.deadline + timedelta(hours=hours), free_days=FreeDayBalance([], remaining)
    )
    penalty, days = (
        compute_late_penalty(late, submission, DeadlineExtension(), 10, 10),
        waive_late_days(late, submission, DeadlineExtension())[0],
    )
    assert (days.used, days.remaining, penalty and penalty.points) == (used, remaining - used, points)


def test_unknown_balance_blocks_only_work_that_uses_free_days():
    assert waive_late_days(make_policy(), Submission("a", "hw", {}, late=True), DeadlineExtension())[1]
    assert not waive_late_days(make_policy(), Submission("a", "hw", {}), DeadlineExtension())[1]


def test_unknown_time_blocks_if_it_affects_the_days_used():
    submission = Submission("a", "hw", {}, late=True, free_days=FreeDayBalance([], 3))
    assert find_time_blockers(make_policy(), submission, DeadlineExtension(), 10)
    assert find_time_blockers(
        make_policy(), msgspec.structs.replace(submission, late_by=timedelta(days=1)), DeadlineExtension(), 10
    )


def test_late_policy_text_states_the_free_days():
    assert "3 free late days for the whole course, and can use at most 2" in str(make_policy(max_free_days=2))
