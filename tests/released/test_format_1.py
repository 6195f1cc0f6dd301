"""A course, a kit and an output directory made by the first release, cbd0721, keep their scores.

format_1.zip is never regenerated: it stands for what users have stored, so a failure here is fixed in the engine.
make_format_1.py records how it was made and what it holds. Each student in it is named for what their result shows.
"""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from released import commands
from released.commands import CLASS, read_results, read_rows, run_grade

SUBMISSION_KEYS = ("status", "score", "max_score", "extra", "max_extra", "keys", "files", "report", "time_limit")
ITEM_KEYS = ("status", "score", "max_score", "comment", "marked", "automatic", "by_hand", "basis", "changed")
HELD = "held_41005"


@pytest.fixture
def root(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("format_1.zip")) as archive:
        archive.extractall(tmp_path)
    return tmp_path


@pytest.fixture
def reviewer_root(root):
    """A reviewer's machine, which has the output directory but neither the course nor the download."""
    shutil.rmtree(root / "course")
    shutil.rmtree(root / "download")
    return root


def summarize_submission(submission):
    """Return everything about a result but its wording and its CPU time."""
    summary = {key: submission[key] for key in SUBMISSION_KEYS}
    summary["verdicts"] = sorted((flag["kind"], flag["verdict"]) for flag in submission["flags"])
    summary["penalties"] = sorted(penalty["points"] for penalty in submission["penalties"])
    if submission["before_appeal"]:
        summary["before_appeal"] = [submission["before_appeal"][key] for key in ("status", "score", "time_limit")]
    for id, item in submission["items"].items():
        summary[id] = {key: item[key] for key in ITEM_KEYS}
        summary[id]["mistakes"] = [mistake["id"] for mistake in item["mistakes"]]
    return summary


def assert_same_results(root, step, regraded=False):
    """Compare the output directory with what the release gave after the same step."""
    results = read_results(root / "results/results.json")
    expected = read_results(root / f"expected/{step}.json")
    if regraded:  # The release charged for this student's two flags, which no one has confirmed.
        expected["withdrawn_41002"] |= {"score": 12.5, "penalties": []}
        expected["changed_41007"]["flags"].append({"kind": "held", "verdict": ""})  # It guessed how late this was.
    assert list(results) == list(expected)
    for id, submission in results.items():
        assert summarize_submission(submission) == summarize_submission(expected[id]), id
        assert (root / "results" / submission["report"]).is_file()


def read_filled_cells(sheet, column):
    return {(row["id"], row["item"]): row[column] for row in read_rows(sheet) if row[column]}


def read_entered_cells(sheet):
    """Return the cells that people entered. The instructor added the column `marker`."""
    return {column: read_filled_cells(sheet, column) for column in ("mark", "comment", "marker")}


def test_output_directory_alone_exports_the_same_gradebook(reviewer_root):
    entered_cells = read_entered_cells(reviewer_root / "results/marks.csv")
    run_grade(reviewer_root, "export", "gradebook.csv")
    assert_same_results(reviewer_root, "exported")
    assert read_rows(reviewer_root / "results/export/gradebook.csv") == read_rows(
        reviewer_root / "expected/gradebook.csv"
    )
    assert read_entered_cells(reviewer_root / "results/marks.csv") == entered_cells


@pytest.mark.parametrize("opened_before", [False, True])
def test_new_override_applies_to_every_frozen_result(reviewer_root, opened_before):
    if opened_before:
        run_grade(reviewer_root, "export")
    commands.override_score_for_everyone(reviewer_root / "results")
    run_grade(reviewer_root, "export")
    assert_same_results(reviewer_root, "one_more_mark")


def test_stored_hold_keeps_its_verdict_and_is_pending_without_one(reviewer_root):
    commands.override_score_for_everyone(reviewer_root / "results")
    run_grade(reviewer_root, "export")
    assert_same_results(reviewer_root, "one_more_mark")

    commands.edit_row(reviewer_root / "results/marks.csv", HELD, "flag:held", mark="", comment="")
    run_grade(reviewer_root, "export")
    held = summarize_submission(read_results(reviewer_root / "results/results.json")[HELD])
    assert (held["status"], held["verdicts"]) == ("pending", [("held", "")])


def test_regrade_keeps_every_decision(root):
    entered_cells = read_entered_cells(root / "results/marks.csv")
    run_grade(root, *CLASS)
    assert_same_results(root, "regraded", regraded=True)
    assert read_entered_cells(root / "results/marks.csv") == entered_cells


@pytest.mark.system
def test_sheets_and_log_restore_decisions_in_a_new_directory(root):
    """The absent student is back in this download, and so is their score."""
    old = (root / "results").rename(root / "old")
    commands.write_files(root / "results", {name: (old / name).read_bytes() for name in commands.DECISION_FILES})
    shutil.copytree(root / "absent", root / "download", dirs_exist_ok=True)
    run_grade(root, *CLASS)
    assert_same_results(root, "new_folder", regraded=True)


@pytest.mark.parametrize("opened_before", [False, True])
def test_older_copy_of_the_sheet_adds_its_score_and_reverts_none(reviewer_root, opened_before):
    sheet = reviewer_root / "results/marks.csv"
    summary = read_filled_cells(sheet, "mark")
    if opened_before:
        run_grade(reviewer_root, "export")
    shutil.copy(reviewer_root / "older_marks.csv", sheet)
    run_grade(reviewer_root, "export")
    assert_same_results(reviewer_root, "older_sheet")
    assert read_filled_cells(sheet, "mark") == summary | {("withdrawn_41002", "essay"): "1.5"}


def assert_submission_gets_the_same_score(root, submission_path):
    shutil.rmtree(root / "results")
    run_grade(root, submission_path, "--course", "course", "-j", "1")
    assert_same_results(root, "hand_in")


@pytest.mark.system
def test_kit_from_the_stored_template_passes_and_submits(root):
    evaluations = commands.submit_from_kit(root, root / "work")
    assert evaluations == json.loads((root / "expected/practice.json").read_text())
    assert_submission_gets_the_same_score(root, "kit/submission.zip")


def test_submission_from_the_released_kit_gets_the_same_score(root):
    assert_submission_gets_the_same_score(root, "submission.zip")
