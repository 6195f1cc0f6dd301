"""Reading the [late] table of assignment.toml."""

import pytest
from graded_course import edit_rubric

from rlgrade.course import Course
from rlgrade.errors import CommandError


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("America/Los_Angeles", "EST", "`EST` is not a time zone"),
        ("America/Los_Angeles", "America/Nowhere", "is not a time zone"),
        ('zone = "America/Los_Angeles"', "", "Missing key `zone`"),
        ("2026-03-01T23:59:00", '"01/03/2026"', "does not determine the year, month and day"),
        ("due =", "percent = 5\ndue =", "exactly one of `percent` and `points`"),
        ("due =", "Due =", "Did you mean `due`"),
        ("due =", "most = 2,5\ndue =", "decimals a point"),
    ],
)
def test_late_policy_rejects_invalid_table_with_the_cause(workspace, old, new, cause):
    edit_rubric(workspace.course, old, new)
    with pytest.raises(CommandError, match=cause):
        assert Course(workspace.course)["signs"].spec


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_late_policy_is_read_from_windows_encodings(workspace, encoding):
    path = workspace.course / "assignments/signs/assignment.toml"
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    policy = Course(workspace.course)["signs"].spec.late
    assert str(policy) == "Due 2026-03-01 23:59 PST. Late work loses 1 point for each day begun."
