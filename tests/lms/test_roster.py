"""Reading a roster."""

import pytest
from submission_course import AGENT, SOLVED

from rlgrade.errors import CommandError
from rlgrade.lms.formats import read_gradebook
from rlgrade.lms.roster import read_roster


@pytest.mark.parametrize(
    "roster, cause",
    [
        (b"Name,SID\nOne,5\nTwo,5\n", "row 3: `5` is also in row 2"),
        (b"Name,SID\nOne,1.23457E+11\n", "row 2: a spreadsheet has rounded"),
        (b"Name,SID\n", "lists no students"),
        (b"One,5\n", "no header row"),
    ],
)
def test_read_roster_rejects_invalid_file(read_cohort, roster, cause):
    with pytest.raises(CommandError, match=cause):
        read_cohort(SOLVED, roster=roster)


def test_find_by_name_distinguishes_vowel_marks(read_cohort):
    submissions, _ = read_cohort({"दिन/q_agent.py": AGENT}, roster="Name,SID\nदिन,1\nदान,2\n".encode())
    assert submissions["दिन"].keys == ["sid:1"]


@pytest.mark.parametrize("cell", ["52000", "52000.0", '"52,000.00"', "52 000", "'52000", '"=""52000"""'])
def test_read_roster_and_read_gradebook_give_same_keys(tmp_path, cell):
    path = tmp_path / "gradebook.csv"
    path.write_text(f"Student,ID,SIS User ID,SIS Login ID,Section,Work (1)\nSample,41000.0,{cell},User0,One,\n")
    (student,) = read_gradebook(path, ["Work"], None).roster.people
    assert read_roster(path).people == [student]
    assert student.keys == ("canvas:41000", "sid:52000", "login:user0")
