"""Matching GitHub Classroom's repositories to its roster."""

import pytest

from rlgrade.lms.attribution import assign_owners
from rlgrade.lms.roster import read_roster
from rlgrade.lms.upload import Upload

ROSTER = """"identifier","github_username","github_id","name"
"0052001","Two-Words","1","Numbered"
"mail@example.edu","words","2",""
"Spaced, Name","1-digit","3","Nickname"
"netid7","digit","4","Login"
"0052005","","",""
"0052006","absent","6","Absent"
"""


@pytest.fixture
def roster(tmp_path):
    (tmp_path / "roster.csv").write_text(ROSTER)
    return read_roster(tmp_path / "roster.csv")


def list_owner_accounts(roster, *ids):
    attributions, _ = assign_owners([Upload(id) for id in ids], {}, roster)
    return [" ".join(person.get_id("github") for person in attributions[id].people) for id in ids]


def test_read_roster_classifies_classroom_identifier(roster):
    assert [(person.name, *person.keys) for person in roster.people[:5]] == [
        ("Numbered", "sid:0052001", "github:two-words"),
        ("", "email:mail@example.edu", "github:words"),
        ("Spaced, Name", "github:1-digit"),
        ("Login", "sid:netid7", "login:netid7", "github:digit"),
        ("", "sid:0052005"),
    ]


@pytest.mark.parametrize("pattern", ["hw-{}", "HW-1-{}", "rl-hw-two-{}", "hw-0052006-{}", "hw-1-{}-main", "{}"])
def test_assign_owners_matches_every_repository(roster, pattern):
    accounts = ["two-words", "words", "1-digit", "digit"]
    assert list_owner_accounts(roster, *(pattern.format(account.title()) for account in accounts)) == accounts


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["hw-1-two-words"], ["two-words"]),
        (["hw-other-words", "hw-digit"], ["", "digit"]),
        (["hw-other-words", "hw-stranger"], ["", ""]),
        (["hw-1-digit", "hw-1-words"], ["digit", "words"]),
        (["hw-digit", "hw-words", "hw-words-1"], ["digit", "words", ""]),
        (["hw-digit", "hw-words", "hw-0052001"], ["digit", "words", "two-words"]),
        (["hw-digit", "hw-words", "0052001_by_mail"], ["digit", "words", "two-words"]),
        (["hw-1-digit", "hw-1-words", "hw-2-absent", "hw-2-two-words"], ["digit", "words", "absent", "two-words"]),
    ],
)
def test_assign_owners_infers_assignment_prefix_from_class(roster, ids, expected):
    assert list_owner_accounts(roster, *ids) == expected


def test_assign_owners_lists_unmatched_students_and_repositories(roster):
    ids = ["hw-two-words", "hw-words", "hw-1-digit", "hw-digit", "hw-stranger"]
    attributions, missing = assign_owners([Upload(id) for id in ids], {}, roster)
    assert list(missing.values()) == ["0052005 with no linked GitHub account", "Absent (0052006)"]
    assert [flag.message for attribution in attributions.values() for flag in attribution.flags] == [
        "No one on the roster has the GitHub account `stranger`."
    ]


def test_assign_owners_matches_team_repository_to_members(tmp_path):
    (tmp_path / "roster.csv").write_text("identifier,github_username,group_name\n1,one,Red Team\n2,two,Red Team\n")
    assert list_owner_accounts(read_roster(tmp_path / "roster.csv"), "hw-1-red-team") == ["one two"]
