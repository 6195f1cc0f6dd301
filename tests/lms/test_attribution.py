"""Matching submissions and named partners to a roster."""

import re
from datetime import timedelta

import downloads
import pytest
from downloads import SampleStudent, SampleUpload, make_canvas_download, make_moodle_download, prefix_paths
from submission_course import AGENT, SOLVED, STUDENTS, list_flag_kinds, make_numbered_files


@pytest.fixture
def assign_pairs(read_cohort):
    def assign_pairs(**authors):
        files = {f"{login}/q_agent.py": make_numbered_files(*names)["q_agent.py"] for login, names in authors.items()}
        submissions, cohort = read_cohort(files, roster=downloads.make_roster(STUDENTS[:4]))
        logins = {
            id: [key[6:] for key in submission.keys if key.startswith("login:")]
            for id, submission in submissions.items()
        }
        return (
            logins,
            {id: list_flag_kinds(submission) for id, submission in submissions.items() if submission.flags},
            cohort.missing,
        )

    return assign_pairs


def test_partner_has_name_but_no_key_without_roster(read_cohort):
    (submission,) = read_cohort(
        make_canvas_download([SampleUpload(STUDENTS[0], make_numbered_files(0, "Second Author", "Plain Name"))])
    )[0].values()
    assert (submission.names, submission.keys) == (["Plain Name", "Second Author"], ["canvas:41000"])
    assert submission.canvas_file_id == "41000_9100000"


def test_assign_owners_distinguishes_moodle_group_id_from_participant_id(read_cohort):
    groups = {STUDENTS[0]: "Team A", STUDENTS[1]: "Team B", STUDENTS[4]: "Team B"}
    worksheet = downloads.make_moodle_worksheet(groups, late=[STUDENTS[1], STUDENTS[4]], groups=groups)
    submissions, cohort = read_cohort(
        make_moodle_download([SampleUpload(SampleStudent("Team", "B", 0), SOLVED)]), roster=worksheet
    )
    (submission,) = submissions.values()
    assert [key for key in submission.keys if "moodle" in key] == ["moodle:7301", "moodle:7304"]
    assert submission.late and submission.late_by == timedelta(hours=26)
    assert cohort.not_downloaded == ["Plain Name (user0@example.edu): Submitted for grading"]


def test_assign_owners_matches_directories_by_identifier_or_name(read_cohort):
    names = ["52000", "name_accented", "hw1-user2", "USER3@example.edu", "0052004_final", "stranger"]
    submissions, cohort = read_cohort(
        {f"{name}/q_agent.py": AGENT for name in names}, roster=downloads.make_roster(STUDENTS[:6])
    )
    assert [submissions[name].keys[:1] for name in names] == [*([f"sid:{student.sid}"] for student in STUDENTS[:5]), []]
    assert list_flag_kinds(submissions["stranger"]) == ["roster"] and cohort.missing == ["学生 見本 (0052005)"]


def test_assign_owners_flags_namesakes(read_cohort):
    submissions, cohort = read_cohort(
        make_canvas_download([SampleUpload(STUDENTS[2], SOLVED), SampleUpload(STUDENTS[0], SOLVED)]),
        roster=downloads.make_roster(STUDENTS[:4]),
    )
    assert submissions["namesakesame_41002"].keys == ["canvas:41002"] and list_flag_kinds(
        submissions["namesakesame_41002"]
    ) == ["roster"]
    assert "sid:0052000" in submissions["nameplain_41000"].keys
    assert sum("unless theirs is namesakesame_41002" in line for line in cohort.missing) == 2


def test_assign_owners_shares_score_with_partner(assign_pairs):
    logins, flagged, missing = assign_pairs(
        user0=(0, "Plain Name", "name, accented"), pair=(1, "Same Namesake (52002)", "user3")
    )
    assert (logins, flagged, missing) == ({"pair": ["user2", "user3"], "user0": ["user0", "user1"]}, {}, [])


@pytest.mark.parametrize("second, flagged", [(0, {}), (1, {"user0": ["partner"], "user1": ["partner"]})])
def test_assign_owners_keeps_both_partners_copies(assign_pairs, second, flagged):
    cohort = assign_pairs(user0=(0, "user0", "user1"), user1=(second, "user0", "user1"))
    assert cohort[:2] == ({"user0": ["user0"], "user1": ["user1"]}, flagged)


def test_assign_owners_flags_unreciprocated_claim(assign_pairs):
    assert assign_pairs(user0=(0, "user0", "user1"), user1=(1,))[:2] == (
        {"user0": ["user0"], "user1": ["user1"]},
        {"user0": ["partner"]},
    )


@pytest.mark.parametrize("name", ["user2", "Same Namesake", "Not Enrolled"])
def test_assign_owners_omits_ambiguous_partner(assign_pairs, name):
    logins, flagged, missing = assign_pairs(user0=(0, "user0", name), user1=(1, "user1", name))
    assert logins == {"user0": ["user0"], "user1": ["user1"]} and len(flagged) == len(missing) == 2


@pytest.mark.parametrize(
    "roster_data", [downloads.make_roster(STUDENTS[:4]), b"SID,Login\n52000,user0\n52001,user1\n52002,user2\n"]
)
@pytest.mark.parametrize("partner", ["user1", "user2", "Same Namesake"])
def test_assign_owners_hides_classmates_ids_from_student(read_cohort, roster_data, partner):
    files = (
        prefix_paths("user0", make_numbered_files(0, "user0", partner))
        | prefix_paths("52001_final", make_numbered_files(1))
        | prefix_paths("Same Namesake", make_numbered_files(2))
    )
    submissions, _ = read_cohort(files, roster=roster_data)
    assert any(submission.flags for submission in submissions.values())
    for id in ("user0", "Same Namesake"):
        submission = submissions[id]
        visible_text = " ".join(
            [
                *submission.names,
                *submission.notes,
                submission.pending_reason,
                *(flag.student_message for flag in submission.flags),
            ]
        )
        assert not re.search("5200[1-3]", visible_text)
