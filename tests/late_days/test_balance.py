"""Computing the remaining free late days."""

import msgspec
import pytest

from rlgrade.late_days.balance import EarlierAssignment, compute_balances, merge_lateness_records
from rlgrade.model.late import Author, LatePolicy, SubmissionLateness


def make_policy(**keys):
    table = {"due": "2026-03-06", "zone": "America/New_York", "points": 1, "free_days": 3}
    return msgspec.convert(table | keys, LatePolicy)


def make_team(names):
    """Return an author for each letter of `names`: uppercase with a student id, lowercase with only a name."""
    return [Author([f"sid:{name}"] * name.isupper(), [f"alias:{name.lower()}"]) for name in names]


def make_lateness_records(days):
    return [SubmissionLateness(make_team(names), late) for names, late in days.items()]


@pytest.mark.parametrize(
    ("earlier", "remaining"),
    [
        ([{"A": 1, "B": 0}, {"A": 1, "B": 9}], {"A": 1, "B": 0}),
        ([{"AB": 2}], {"A": 1, "B": 1}),
        ([{"A": 2, "B": 0}], {"AB": 1}),
        ([{"A": 2, "B": 0}, {"AB": 3}], {"A": 0, "B": 2}),
        ([{"a": 1, "b": 0}, {"A": 1, "B": 0}], {"a": 1, "B": 3}),
        ([{"A": 1, "B": 1}], {"A": 2, "C": 3}),
        ([{"a": 1, "b": 0}], {"a": 2, "c": 3}),
        ([{"a": 0, "b": 1}], {"a": 3, "c": None}),
        ([{"a": 0, "b": 1}, {"ac": 1}], {"a": None}),
        ([{"A": 1}], {"A": 2, "B": None, "C": None}),
    ],
)
def test_compute_balances_returns_remaining_days_or_uncertainty(earlier, remaining):
    assignments = [
        EarlierAssignment(f"hw{number}", make_policy(), make_lateness_records(days))
        for number, days in enumerate(earlier)
    ]
    actual = compute_balances(3, assignments, {names: make_team(names) for names in remaining})
    assert {id: None if days.uncertainty else days.remaining for id, days in actual.items()} == remaining


def test_merge_lateness_records_deduplicates_and_rejects_disagreement():
    assert merge_lateness_records(
        [make_lateness_records({"A": 1}), make_lateness_records({"a": 1, "B": 2})]
    ) == make_lateness_records({"A": 1, "B": 2})
    assert merge_lateness_records([make_lateness_records({"A": 1}), make_lateness_records({"a": 2})]) is None
