import msgspec
import pytest
from tiny_course import SIGNS

from rlgrade.model.hashing import has_version_changed, hash_records
from rlgrade.model.record import Record


class Limits(Record):
    episodes: int
    seconds: float = 120
    names: list[str] = []


class Budget(Record):
    """`Limits` after a rename, with its fields in another order and with a further one."""

    episode_count: int = msgspec.field(name="episodes")
    names: list[str] = []
    time_limit: float = msgspec.field(default=120, name="seconds")
    steps: int | None = None


def test_hash_survives_a_rename_and_a_new_field_with_a_default():
    before = {"train": [Limits(40, 2.0, ["agent.npy"]), Limits(1)]}
    after = {"train": [Budget(40, ["agent.npy"], 2.0), Budget(1, time_limit=120.0)]}
    assert hash_records(before) == hash_records(after)


def test_hash_follows_every_value_that_is_set():
    budgets = [Budget(40), Budget(41), Budget(40, [""]), Budget(40, time_limit=0.0), Budget(40, steps=0)]
    assert len({hash_records(budget) for budget in budgets}) == len(budgets)


def test_rubric_version_that_kits_hold_is_stable():
    """Another value would tell every student that the assignment has changed since their kit was released."""
    assert SIGNS.bundle.rubric_version == "080a6d94fdcd"


@pytest.mark.parametrize(
    ("old_version", "expected"), [("0123456789ab", False), ("ba9876543210", True), ("aeb17de4", False)]
)
def test_only_versions_of_one_format_are_compared(old_version, expected):
    assert has_version_changed(old_version, "0123456789ab") == expected
