"""Publishing from the output directory alone."""

import shutil
import sqlite3

import pytest
from graded_course import SCORES, CourseFixture, parse_csv
from measured_course import EXAMPLE_METRICS, RUBRIC, make_measured_assignment

from rlgrade.course.catalogue import build_variant
from rlgrade.scoring import metrics


def test_export_publishes_edited_scores_without_the_course(workspace):
    shutil.rmtree(workspace.download), shutil.rmtree(workspace.course), shutil.rmtree(workspace.output / "evidence")
    workspace.edit_marks(SCORES)
    right = workspace.export()["right"]
    assert (right["status"], right["score"], right["extra"]) == ("complete", 11.5, 1)
    assert "Say more." in workspace.read_report("right")
    assert {row["id"]: row["score"] for row in parse_csv((workspace.output / "grades.csv").read_bytes())}[
        "right"
    ] == "11.5"


def test_database_keeps_the_reference_curve_without_its_code(workspace):
    assert "The reference's training return" in workspace.read_report("right")
    stored_bundle = sqlite3.connect(workspace.output / "results.db").execute("SELECT data FROM bundles").fetchone()[0]
    assert b"def greedy" in stored_bundle and b"argmax" not in stored_bundle and b"hidden canary" not in stored_bundle


def test_score_stored_submission_never_runs_stored_metric_code(tmp_path, monkeypatch):
    workspace = CourseFixture(tmp_path)
    rubric = RUBRIC.replace("seeds = 3", "seeds = 1").replace('screen = { spoil = ["rewards"] }', "screen = false")
    rubric = rubric.replace("leaderboard = true", 'leaderboard = true\nrequires = ["code"]')
    assignment = make_measured_assignment(
        workspace.course, rubric, EXAMPLE_METRICS.replace("evaluations[-1]", "evaluations[9]")
    )
    workspace.submit(right=build_variant(assignment, "reference"))
    before = workspace.grade()["right"]["items"]
    assert before["regret"]["score"] == 4 and "raised IndexError" in before["steady"]["message"]

    shutil.rmtree(workspace.course)
    monkeypatch.setattr(metrics, "_load_definitions", lambda _: pytest.fail("Stored code was run."))
    workspace.marks_path.write_text("id,item,mark\nright,code,0\n")
    assert workspace.export()["right"]["items"]["regret"]["status"] == "skipped"
    workspace.edit_marks({("right", "code"): 1})
    after = workspace.export()["right"]["items"]
    assert (after["regret"], after["steady"]) == (before["regret"], before["steady"])
