"""Downloads and worksheets that Moodle 5.0.12 wrote for test accounts, from grading to the feedback zip.

The assignment is out of 10, is due on 2026-12-10 at 23:59 in New York, and costs 10% for each late day.
"""

import re
import shutil
import zipfile
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from dateutil import parser
from downloads import write_download
from graded_course import CourseFixture, parse_csv

from rlgrade.course import Course
from rlgrade.lms.cohort import open_cohort
from rlgrade.model.decisions import DeadlineExtension
from rlgrade.scoring.late import compute_late_penalty, find_time_blockers
from rlgrade.store.bulk_decisions import settle_cause
from rlgrade.store.directory import OutputDirectory

DATA = Path(__file__).parent / "moodle"
BUNDLES = Course(DATA / "course").load_bundles(None, print)
LATE = BUNDLES["tiny"].spec.late
SCORES = {"zoe": 10, "ming": 8, "sam1": 10, "sam2": 4, "anna": 6, "nora": 0, "eve": 10, "omar": 10, "ed": 8}
ANONYMOUS_IDS = {"zoe": 35, "ming": 34, "sam1": 25, "sam2": 36, "anna": 27, "nora": 29, "eve": 30, "omar": 32, "ed": 33}
TEAM_SCORES = {"zoe": 10, "ming": 10, "sam1": 5, "anna": 5, "sam2": 4, "nora": 4}
DEFAULT_GROUP_SCORES = dict.fromkeys(["sean", "eve", "omar", "ed"], 0)
TEAM_REPORTS = {1: "Team_Rot_1", 2: "team_2_2", 3: "Équipe_3_3"}


def read_worksheet(name):
    return (DATA / name / "worksheet.csv").read_bytes()


def reverse_rows(worksheet):
    header, *rows = worksheet.splitlines()
    return b"\n".join([header, *reversed(rows)])


def convert_times(worksheet, zone):
    """Return `worksheet` as Moodle writes it for a user in `zone`."""

    def convert_time(match):
        time = parser.parse(match[0]).replace(tzinfo=LATE.deadline.tzinfo).astimezone(ZoneInfo(zone))
        return time.strftime("%A, %d %B %Y, %I:%M %p")

    return re.sub(r"\w+day, \d+ \w+ \d{4}, \d+:\d+ [AP]M", convert_time, worksheet.decode()).encode()


def get_scores(worksheet):
    """Return the grades by account name, or under anonymous grading by participant id."""
    rows = [row for row in parse_csv(worksheet) if row["Grade"]]
    if "Email address" not in rows[0]:
        return {int(row["Identifier"].split()[1]): float(row["Grade"]) for row in rows}
    return {row["Email address"].partition("@")[0]: float(row["Grade"]) for row in rows}


def get_deliveries(workspace):
    """Return the id of the submission whose report each participant id or group id would be sent."""
    ids = {(workspace.output / result["report"]).read_bytes(): id for id, result in workspace.results.items()}
    with zipfile.ZipFile(workspace.output / "export/reports.zip") as archive:
        deliveries = {int(name.split("_")[1]): ids[archive.read(name)] for name in archive.namelist()}
        assert len(deliveries) == len(archive.namelist())
    return deliveries


def read_submissions(download, worksheet, directory):
    (directory / "worksheet.csv").write_bytes(worksheet)
    with open_cohort(download, BUNDLES, roster=directory / "worksheet.csv") as cohort:
        return {id: cohort.read_submission(id) for id in cohort.ids}


def get_penalty(submission, submitted=None):
    """Return the late penalty, or None if it waits for the submission time."""
    extension = DeadlineExtension(submitted=submitted)
    if find_time_blockers(LATE, submission, extension, 10):
        return None
    penalty = compute_late_penalty(LATE, submission, extension, 10, 10)
    return penalty.points if penalty else 0


@pytest.fixture(scope="module")
def grade_download(tmp_path_factory):
    cache_directory = tmp_path_factory.mktemp("evidence")

    def grade(name, worksheet):
        workspace = CourseFixture(tmp_path_factory.mktemp(name))
        shutil.copytree(DATA / "course", workspace.course)
        shutil.copytree(cache_directory, OutputDirectory(workspace.output).cache_directory)
        roster = worksheet and write_download({"roster.csv": worksheet}, workspace.root) / "roster.csv"
        workspace.grade(DATA / name / "submissions.zip", roster=roster)
        shutil.copytree(OutputDirectory(workspace.output).cache_directory, cache_directory, dirs_exist_ok=True)
        return workspace

    return grade


@pytest.fixture(scope="module")
def team_workspace(grade_download):
    return grade_download("team", read_worksheet("team"))


def test_export_delivers_individual_scores_and_reports(grade_download):
    worksheet = read_worksheet("individual")
    workspace = grade_download("individual", worksheet)
    assert get_scores(workspace.export(worksheet)) == SCORES
    deliveries = get_deliveries(workspace)
    assert len(deliveries) == len(SCORES)
    assert all(f"moodle:{participant}" in workspace.results[id]["keys"] for participant, id in deliveries.items())
    assert "No submission, so no score (1):\n  Max Missing" in workspace.messages
    assert "Rita Reopened (17): Reopened." in workspace.messages

    with OutputDirectory(workspace.output).connect() as database:
        results = database.get_class_results()
    assert results.missing == ["Max Missing (max@example.com)"]
    assert results.not_downloaded == ["Rita Reopened (rita@example.com): Reopened"]
    assert "Rita Reopened" in (workspace.output / "index.html").read_text()

    settle_cause(OutputDirectory(workspace.output), "draft", "Drafts count.", print)
    assert get_scores(workspace.export(worksheet)) == SCORES | {"sean": 7}


def test_export_delivers_anonymous_scores_and_reports(grade_download):
    worksheet = read_worksheet("blind")
    workspace = grade_download("blind", worksheet)
    assert get_scores(workspace.export(worksheet)) == {ANONYMOUS_IDS[name]: score for name, score in SCORES.items()}
    assert get_deliveries(workspace) == {id: f"Participant_{id}" for id in ANONYMOUS_IDS.values()}


def test_name_report_uses_group_id(team_workspace):
    assert get_scores(team_workspace.export(read_worksheet("team"))) == TEAM_SCORES | DEFAULT_GROUP_SCORES
    assert get_deliveries(team_workspace) == TEAM_REPORTS
    assert '"Default group" has no group id' in team_workspace.messages


def test_name_report_omits_group_with_new_member(team_workspace):
    team_workspace.export(read_worksheet("team").replace(b'"Team Idle"', b'"Team Rot"', 1))
    assert get_deliveries(team_workspace) == {2: "team_2_2", 3: "Équipe_3_3"}
    assert '"Team Rot" has members in the worksheet who do not get this score' in team_workspace.messages


@pytest.mark.parametrize(
    "header", [b"Identifier,Full name,Email address,Status,Deleted", b"ID,Name,Mail,Status,Gruppe"]
)
def test_name_report_uses_group_id_without_group_column(team_workspace, header):
    team_workspace.export(header + read_worksheet("team").partition(b"Status,Group")[2])
    assert get_deliveries(team_workspace) == TEAM_REPORTS


def test_export_delivers_team_scores_without_roster(grade_download):
    workspace = grade_download("team", None)
    expected = TEAM_SCORES | DEFAULT_GROUP_SCORES | {"sam1": 6, "anna": 6}  # Lateness is in the roster alone.
    assert get_scores(workspace.export(read_worksheet("team"))) == expected
    assert get_deliveries(workspace) == TEAM_REPORTS


def test_name_report_omits_teams_from_other_downloads(team_workspace, tmp_path):
    workspace = team_workspace.copy(tmp_path / "workspace")
    with zipfile.ZipFile(DATA / "team/submissions.zip") as archive:
        workspace.submit(**{name.partition("_")[0]: {"agent.py": archive.read(name)} for name in archive.namelist()})
    workspace.grade(roster=DATA / "team/worksheet.csv")
    assert get_scores(workspace.export(read_worksheet("team"))) == TEAM_SCORES | DEFAULT_GROUP_SCORES
    assert get_deliveries(workspace) == {} and "the group id is not known" in workspace.messages


def test_read_submission_flags_group_that_is_not_in_roster(tmp_path):
    worksheet = read_worksheet("team").replace(b"Team Rot", b"Renamed")
    submission = read_submissions(DATA / "team/submissions.zip", worksheet, tmp_path)["Team_Rot_1"]
    assert submission.keys == [] and [flag.kind for flag in submission.flags] == ["roster"]


@pytest.mark.parametrize("order", [bytes, reverse_rows])
@pytest.mark.parametrize(("name", "expected"), [("team", 1), ("team-extension", 0)])
def test_get_timing_uses_latest_deadline_of_team(tmp_path, order, name, expected):
    submissions = read_submissions(DATA / "team/submissions.zip", order(read_worksheet(name)), tmp_path)
    assert get_penalty(submissions["team_2_2"]) == expected


@pytest.mark.parametrize("zone", ["America/New_York", "UTC", "Asia/Kolkata", "Pacific/Honolulu"])
def test_get_timing_counts_from_personal_deadline(tmp_path, zone):
    worksheet = convert_times(read_worksheet("individual"), zone)
    submissions = read_submissions(DATA / "individual/submissions.zip", worksheet, tmp_path)
    after_extension = datetime(2026, 12, 15, 5, 29, tzinfo=UTC)
    within_extension = datetime(2026, 12, 13, 4, 59, tzinfo=UTC)
    assert submissions["Ed_Extlate_22"].submitted == after_extension
    assert get_penalty(submissions["Ed_Extlate_22"]) == get_penalty(submissions["Ed_Extlate_22"], after_extension) == 2
    assert get_penalty(submissions["Sam_Lee_24"], within_extension) == 0
    assert get_penalty(submissions["Omar_Override_19"], within_extension) == 0
    assert get_penalty(submissions["Sam_Lee_16"], within_extension) == 2


def test_get_timing_ignores_time_of_reopening(tmp_path):
    download = write_download(
        {"Rita Reopened_17_assignsubmission_file/agent.py": b"def target(): pass"}, tmp_path / "download"
    )
    submission = read_submissions(download, read_worksheet("individual"), tmp_path)["Rita_Reopened_17"]
    assert get_penalty(submission) is None
    assert get_penalty(submission, datetime(2026, 12, 9, tzinfo=UTC)) == 0


def test_find_group_distinguishes_punctuation(tmp_path):
    worksheet = read_worksheet("team").replace(b"Team Idle", b"team2")
    submission = read_submissions(DATA / "team/submissions.zip", worksheet, tmp_path)["team_2_2"]
    assert [key for key in submission.keys if key.startswith("moodle:")] == ["moodle:4", "moodle:5"]
