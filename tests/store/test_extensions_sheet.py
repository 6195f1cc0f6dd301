"""Importing extensions.csv."""

import shutil
from datetime import UTC, datetime

import pytest
from downloads import SampleUpload, make_moodle_download, make_moodle_worksheet, make_student, write_download
from graded_course import CSV_ENCODINGS, edit_rubric, make_submission

from rlgrade.course import Course
from rlgrade.errors import CommandError
from rlgrade.lms.cohort import open_cohort
from rlgrade.model.decisions import DeadlineExtension
from rlgrade.model.grading import GradingOptions
from rlgrade.model.job_results import SubmissionResults
from rlgrade.scoring import score_submission


@pytest.mark.parametrize("encoding", CSV_ENCODINGS)
def test_import_extensions_parses_every_spreadsheet_encoding(workspace, encoding):
    rows = ["id,due,days,submitted", "right,,1.5,2026-03-04 09:00", "mistaken,2026-03-04,,2026-03-04 23:00", "away,,2,"]
    workspace.extensions_path.write_bytes(CSV_ENCODINGS[encoding]("\r\n".join(rows)))
    for _ in range(2):
        assert {id: result["score"] for id, result in workspace.export().items()} == {
            "right": 9,
            "mistaken": 6,
            "suspect": 6,
        }
        assert "`away` matches no submission" in workspace.messages.lower()
    assert "Late by 21 hours 1 minute. Your extension ended 2026-03-03 11:59 PST." in workspace.read_report("right")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("right,3/4/2026,", "does not determine"),
        ("right,2026-02-01,", "before the assignment's deadline"),
        ("right,2026-03-04,2", "either a date"),
        ("right,,", "either a date"),
        ("right,,-1", "between 0 and 365"),
    ],
)
def test_import_extensions_rejects_invalid_row_with_its_number(workspace, row, cause):
    workspace.extensions_path.write_text(f"id,due,days\n{row}\n")
    with pytest.raises(CommandError, match=f"extensions.csv, row 2: .*{cause}"):
        workspace.export()


def test_older_copy_of_the_directory_does_not_revoke_an_extension(workspace, tmp_path):
    workspace.extensions_path.write_text("id,days,submitted\nright,,2026-03-03 09:00\n")
    assert workspace.export()["right"]["score"] == 8
    older = shutil.copytree(workspace.output, tmp_path / "older")
    workspace.extensions_path.write_text("id,days,submitted\nright,2,2026-03-03 09:00\n")
    assert workspace.export()["right"]["score"] == 10
    shutil.copytree(older, workspace.output, dirs_exist_ok=True)
    assert workspace.export()["right"]["score"] == 10
    assert "lacks a later entry on right" in workspace.messages
    assert "due 2026-03-04 07:59 UTC" in workspace.messages
    workspace.extensions_path.write_text("id,days,submitted\nright,1,2026-03-03 09:00\n")
    assert workspace.export()["right"]["score"] == 9


def test_submission_past_the_cutoff_loses_extra_credit_too(workspace):
    edit_rubric(workspace.course, "due =", "zero_after_days = 1\ndue =")
    workspace.extensions_path.write_text("id,submitted\nright,2026-03-03 00:00\n")
    workspace.edit_marks({("right", "essay"): 2, ("right", "bonus"): 1})
    right = workspace.grade()["right"]
    assert (right["status"], right["score"], right["extra"]) == ("complete", 0, 0)


def test_rounded_lateness_is_pending_until_the_time_is_entered(workspace, tmp_path):
    path = write_download(
        make_moodle_download([SampleUpload(make_student(0), make_submission())]), tmp_path / "download"
    )
    worksheet = tmp_path / "worksheet.csv"
    worksheet.write_bytes(
        make_moodle_worksheet([make_student(0)], late=[make_student(0)]).replace(b"1 day 2 hours", b"1 day")
    )
    course = Course(workspace.course)
    with open_cohort(path, course.load_bundles(None, print), roster=worksheet) as cohort:
        submission = cohort.read_submission(cohort.ids[0])
    options = GradingOptions(course["signs"].bundle, train=False)
    flags = score_submission(options, submission, SubmissionResults()).result.flags
    assert [flag.item for flag in flags] == ["flag:held:time"]
    entered = DeadlineExtension(submitted=datetime(2026, 3, 3, 8, 40, tzinfo=UTC))
    assert not score_submission(options, submission, SubmissionResults(), [entered]).result.flags
