"""Late penalties, and the blockers for unknown submission times."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlgrade.model.decisions import DeadlineExtension
from rlgrade.model.late import LatePolicy
from rlgrade.model.submission import Submission
from rlgrade.scoring.late import compute_late_penalty, find_time_blockers
from rlgrade.times import parse_time, parse_time_zone

NEW_YORK = parse_time_zone("America/New_York")


def get_penalty_points(
    submitted=None,
    *,
    extended=None,
    earned=16,
    due="2026-03-06 23:59",
    is_labeled_late=False,
    late_by=None,
    **policy_keys,
):
    policy_keys = policy_keys if "points" in policy_keys else {"percent": 10} | policy_keys
    policy = msgspec.convert({"due": due, "zone": "America/New_York"} | policy_keys, LatePolicy)
    time = datetime.fromisoformat(submitted) if isinstance(submitted, str) else submitted
    submission = Submission("sample", "signs", {}, submitted=time, late=is_labeled_late, late_by=late_by)
    penalty = compute_late_penalty(
        policy, submission, DeadlineExtension(extended and parse_time(extended, NEW_YORK)), 20, earned
    )
    return penalty.points if penalty else None


@pytest.mark.parametrize(
    ("submitted", "policy_keys", "points"),
    [
        ("2026-03-07T04:59:59Z", {}, None),
        ("2026-03-07T05:00:00Z", {}, 2),
        ("2026-03-06T21:00:00-08:00", {}, 2),
        ("2026-03-07T23:59:30-05:00", {}, 2),
        ("2026-03-08T23:59:00-04:00", {}, 4),
        ("2026-03-09T00:00:00-04:00", {}, 6),  # The clocks went forward: 47 hours, but a third day.
        ("2026-11-01T23:59:00-05:00", {"due": "2026-10-31"}, 2),  # They went back: 25 hours, but one day.
        ("2026-03-07T00:14:00-05:00", {"grace_minutes": 15}, None),
        ("2026-03-07T00:15:00-05:00", {"grace_minutes": 15}, 2),
        ("2026-03-07T02:30:00-05:00", {"per": "hour", "points": 0.5}, 1.5),
        ("2026-03-20T12:00:00Z", {"per": "once"}, 2),
        ("2026-03-20T12:00:00Z", {"most": 30}, 6),
        ("2026-03-20T12:00:00Z", {}, 16),
        ("2026-03-07T12:00:00Z", {"of": "earned"}, 1.6),
        ("2026-03-08T12:00:00Z", {"zero_after_days": 2}, 4),
        ("2026-03-09T12:00:00Z", {"zero_after_days": 2}, 16),
        ("2026-03-09T12:00:00Z", {"extended": "2026-03-09"}, None),
        ("2026-03-10T12:00:00Z", {"extended": "2026-03-09"}, 2),
        ("2026-03-06T12:00:00Z", {"is_labeled_late": True}, None),
        (None, {}, None),
        (None, {"is_labeled_late": True}, 2),
        (None, {"is_labeled_late": True, "extended": "2026-03-07"}, None),
        (None, {"is_labeled_late": True, "late_by": timedelta(days=1, hours=2)}, 4),
        (None, {"is_labeled_late": True, "late_by": timedelta(days=1, hours=2), "extended": "2026-03-07"}, 2),
    ],
)
def test_compute_late_penalty_applies_the_policy(submitted, policy_keys, points):
    assert get_penalty_points(submitted, **policy_keys) == points


@pytest.mark.parametrize(
    ("late_by", "policy_keys", "extension", "is_blocked"),
    [
        (timedelta(days=1), {}, DeadlineExtension(), True),
        (timedelta(days=1, hours=2), {}, DeadlineExtension(), False),
        (timedelta(days=1, hours=23), {"due": "2026-01-06"}, DeadlineExtension(), False),
        (timedelta(days=1, hours=2), {"per": "hour", "percent": 1}, DeadlineExtension(), True),
        (timedelta(hours=2), {"per": "hour"}, DeadlineExtension(), False),
        (timedelta(days=1), {"per": "once"}, DeadlineExtension(), False),
        (timedelta(days=1), {"most": 10}, DeadlineExtension(), False),
        (timedelta(days=1), {"grace_minutes": 60}, DeadlineExtension(), False),
        (timedelta(days=1), {}, DeadlineExtension(due=parse_time("2026-03-07", NEW_YORK)), True),
        (timedelta(days=1), {}, DeadlineExtension(due=parse_time("2026-03-09", NEW_YORK)), False),
        (timedelta(days=1), {}, DeadlineExtension(submitted=parse_time("2026-03-08 00:40", NEW_YORK)), False),
        (None, {}, DeadlineExtension(), True),  # Canvas says only that it is late.
        (None, {}, DeadlineExtension(due=parse_time("2026-03-09", NEW_YORK)), True),
        (None, {}, DeadlineExtension(submitted=parse_time("2026-03-08 00:40", NEW_YORK)), False),
        (None, {"per": "once"}, DeadlineExtension(), False),
        (None, {"per": "once", "grace_minutes": 15}, DeadlineExtension(), True),
        (None, {"per": "once", "zero_after_days": 7}, DeadlineExtension(), True),
        (None, {"zero_after_days": 0}, DeadlineExtension(), False),
    ],
)
def test_find_time_blockers_blocks_only_if_the_time_affects_the_penalty(late_by, policy_keys, extension, is_blocked):
    policy = msgspec.convert({"due": "2026-03-06", "zone": "America/New_York", "percent": 10} | policy_keys, LatePolicy)
    submission = Submission("sample", "signs", {}, late=True, late_by=late_by)
    assert bool(find_time_blockers(policy, submission, extension, 20)) == is_blocked


@given(st.integers(-3000, 20000), st.integers(0, 3000), st.timezones(), st.sampled_from(["day", "hour", "once"]))
def test_compute_late_penalty_is_monotonic_and_independent_of_the_zone(minutes, delay, zone, per):
    time = datetime(2026, 3, 7, 5, tzinfo=UTC) + timedelta(minutes=minutes)
    earlier, later = (
        get_penalty_points(submitted, per=per) or 0 for submitted in (time, time + timedelta(minutes=delay))
    )
    assert (get_penalty_points(time.astimezone(zone), per=per) or 0) == earlier <= later <= 16
