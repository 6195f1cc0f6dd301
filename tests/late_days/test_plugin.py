"""Free late days across the output directories of a course."""

import shutil

import msgspec
import pytest
from downloads import (
    SampleUpload,
    make_canvas_download,
    make_canvas_gradebook,
    make_gradescope_export,
    make_moodle_download,
    make_moodle_worksheet,
    make_student,
    write_download,
)
from graded_course import RecordingListener
from tiny_course import read_results

from rlgrade.course import Course
from rlgrade.errors import CommandError
from rlgrade.files import write_tree
from rlgrade.grading.pipeline import grade_class
from rlgrade.grading.plan import GradeRequest
from rlgrade.late_days.balance import EarlierAssignment, compute_balances
from rlgrade.late_days.registry import load_shared_policies
from rlgrade.lms.cohort import open_cohort
from rlgrade.lms.export import ExportOptions, export_grades
from rlgrade.model.late import LatePolicy, SubmissionLateness
from rlgrade.store.directory import OutputDirectory


def make_policy(**keys):
    table = {"due": "2026-03-06", "zone": "America/New_York", "points": 1, "free_days": 3}
    return msgspec.convert(table | keys, LatePolicy)


RUBRIC = """title = "{0}"
files = ["{0}.py"]
[[items]]
id = "one"
points = 10
checks = ["one"]
[late]
due = 2026-{1}-01
zone = "UTC"
points = 1
free_days = 3
"""

CHECK = b"def test_one(student):\n    assert student.ONE == 1\n"

MONTHS = {"zebra": "01", "apple": "02"}  # Not in the order of their names.

STUDENTS = [make_student(number) for number in range(4)]


def make_course(directory):
    for name, month in MONTHS.items():
        files = {"assignment.toml": RUBRIC.format(name, month).encode(), "checks/test_one.py": CHECK}
        write_tree(directory / "course/assignments" / name, files | {f"{name}.py": b"ONE = 0"})
    return Course(directory / "course")


def make_upload(name, number, days, *partners):
    time = f"2026-{MONTHS[name]}-{1 + days:02} 12:00:00 +00:00"
    return SampleUpload(
        STUDENTS[number], {f"{name}.py": b"ONE = 1"}, time=time, partners=[STUDENTS[n] for n in partners]
    )


def grade_assignment(directory, name, **options):
    listener, output = RecordingListener(), OutputDirectory(directory / name)
    grade_class(
        directory / f"{name}.zip",
        Course(directory / "course"),
        output,
        GradeRequest(worker_count=1, **options),
        listener,
    )
    return "\n".join(listener.lines)


def export_directory(directory):
    messages = []
    export_grades(OutputDirectory(directory), None, ExportOptions(), messages.append)
    return "\n".join(messages)


def read_final_scores(directory):
    """Return each student's score on `apple`, or None where it is pending."""
    results = [result for result in read_results(directory).values() if result["assignment"] == "apple"]
    final = {key: result["score"] for result in results for key in result["keys"] if result["status"] == "complete"}
    return [final.get(f"sid:{result.sid}") for result in STUDENTS]


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    """The later assignment was graded first. Numbers 2 and 3 are namesakes."""
    directory = tmp_path_factory.mktemp("free_days")
    make_course(directory)
    write_download(
        make_gradescope_export([make_upload("zebra", 0, 2, 1), make_upload("zebra", 2, 5), make_upload("zebra", 3, 0)]),
        directory / "zebra.zip",
    )
    write_download(
        make_gradescope_export([make_upload("apple", n, days) for n, days in enumerate([3, 0, 1, 3])]),
        directory / "apple.zip",
    )
    grade_assignment(directory, "apple")
    return directory, read_final_scores(directory / "apple"), grade_assignment(directory, "zebra")


@pytest.fixture
def directory(graded, tmp_path):
    return shutil.copytree(graded[0], tmp_path / "copy")


def test_late_work_is_pending_until_the_earlier_assignment_is_graded(graded):
    directory, scores_before, messages = graded
    assert (scores_before, read_final_scores(directory / "apple")) == ([None, 10, None, None], [8, 10, 9, 10])
    assert "Free late days changed 3 scores" in messages
    report = (directory / "apple" / read_results(directory / "apple")["Plain_Name_0052000"]["report"]).read_text()
    assert "This work used 1. You have 0 of 3 left after it." in report
    assert report.count("used 1") == 1


@pytest.mark.parametrize("exported", MONTHS)
def test_extension_on_the_earlier_assignment_refunds_days(directory, exported):
    (directory / "zebra/extensions.csv").write_text("id,days\n0052001,1\n")
    export_directory(directory / exported)
    assert read_final_scores(directory / "apple") == [9, 10, 9, 10]
    assert "8 → 9" in (directory / "apple/changes.log").read_text()


def test_unknown_earlier_submission_time_keeps_the_score_pending(directory):
    uploads = [SampleUpload(student, {"zebra.py": b"ONE = 1"}, late=student is STUDENTS[0]) for student in STUDENTS]
    (directory / "zebra.zip").unlink()
    write_download(make_canvas_download(uploads), directory / "zebra.zip")
    (directory / "roster.csv").write_bytes(make_canvas_gradebook(STUDENTS))
    grade_assignment(directory, "zebra", roster=directory / "roster.csv")
    assert read_final_scores(directory / "apple") == [None, 10, 10, 10]
    assert [result["status"] for result in read_results(directory / "zebra").values()].count("pending") == 1
    (directory / "zebra/extensions.csv").write_text("id,submitted\n0052000,2026-01-03 12:00\n")
    export_directory(directory / "zebra")
    assert read_final_scores(directory / "apple") == [8, 10, 10, 10]


def test_moved_directory_is_ignored_until_it_is_refreshed(directory):
    (directory / "zebra").rename(directory / "moved")
    export_directory(directory / "apple")
    assert read_final_scores(directory / "apple") == [None, 10, None, None]
    export_directory(directory / "moved")
    assert read_final_scores(directory / "apple") == [8, 10, 9, 10]


def test_changed_earlier_deadline_requires_a_regrade(directory):
    (directory / "course/assignments/zebra/assignment.toml").write_text(
        RUBRIC.format("zebra", "01") + "grace_minutes = 9"
    )
    export_directory(directory / "apple")
    assert read_final_scores(directory / "apple") == [None, 10, None, None]


def test_unreadable_course_keeps_scores_and_logs_a_warning(directory, tmp_path):
    (directory / "course/assignments/zebra/assignment.toml").write_text("free_days = ")
    assert "Free late days stay as they were last counted" in export_directory(directory / "apple")
    assert read_final_scores(directory / "apple") == [8, 10, 9, 10]


def test_load_shared_policies_rejects_different_totals(tmp_path):
    make_course(tmp_path)
    (tmp_path / "course/assignments/zebra/assignment.toml").write_text(
        RUBRIC.format("zebra", "01").replace("= 3", "= 4")
    )
    with pytest.raises(CommandError, match="3 in apple, 4 in zebra"):
        load_shared_policies(Course(tmp_path / "course"))


@pytest.mark.parametrize(
    ("download", "roster"),
    [
        (make_canvas_download, make_canvas_gradebook),
        (make_moodle_download, make_moodle_worksheet),
        (make_canvas_download, None),
        (make_moodle_download, None),
    ],
)
def test_compute_balances_matches_students_across_download_formats(tmp_path, download, roster):
    bundles = {"zebra": make_course(tmp_path)["zebra"].bundle}
    uploads = [make_upload("zebra", number, 0) for number in range(4)]
    if roster:
        (tmp_path / "roster.csv").write_bytes(roster(STUDENTS))
    with open_cohort(write_download(make_gradescope_export(uploads), tmp_path / "first.zip"), bundles) as cohort:
        first = [SubmissionLateness(cohort.list_authors(id), int(id[-1])) for id in cohort.ids]
    path = write_download(download(uploads), tmp_path / "second.zip")
    with open_cohort(path, bundles, roster=roster and tmp_path / "roster.csv") as cohort:
        remaining = compute_balances(
            3,
            [EarlierAssignment("zebra", make_policy(), first)],
            {id[-1]: cohort.list_authors(id) for id in cohort.ids},
        )
    assert [None if remaining[n].uncertainty else remaining[n].remaining for n in "0123"] == [
        3,
        2,
        *([1, 0] if roster else [None, None]),
    ]
