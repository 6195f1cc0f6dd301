"""Recording a regrade while decisions exist or are being made."""

import shutil

import pytest
from graded_course import SCORES, RecordingListener, make_submission, save_manual_score
from tiny_course import build_solution

from rlgrade.model.decisions import ManualScore

BUSY_LOOP = "    import time\n    while time.process_time() < 0.7:\n        pass\n    weights = np.zeros((2, 2))"


def test_recorder_keeps_scores_of_a_student_absent_from_a_download(workspace):
    workspace.edit_marks(SCORES)
    shutil.move(workspace.download / "right", workspace.root / "aside")
    assert "right" not in workspace.grade()
    assert "keeps scores for submissions that are not in this grading: right" in workspace.messages
    assert workspace.changes == [
        "right: was 10 (pending), and is not in this download. Its rows of marks.csv are kept."
    ]
    assert not (workspace.output / "reports/right.html").exists()
    shutil.move(workspace.root / "aside", workspace.download / "right")
    assert workspace.grade()["right"]["score"] == 11.5


def test_recorder_keeps_decisions_separate_per_assignment(workspace):
    workspace.edit_marks(SCORES)
    workspace.extensions_path.write_text("id,days\nright,3\n")
    workspace.export()
    for subdirectory in ("assignments", "reference", "graders"):
        shutil.copytree(workspace.course / subdirectory / "signs", workspace.course / subdirectory / "second")
    second = workspace.grade(assignment="second", train=False)["right"]
    assert (second["items"]["essay"]["status"], second["decisions"], workspace.changes) == ("pending", "", [])
    assert workspace.grade(assignment="signs")["right"]["score"] == 11.5


def test_recorder_includes_scores_saved_during_a_regrade(workspace):
    class ReviewingListener(RecordingListener):
        def on_result(self, result):
            save_manual_score(workspace, result.id, ManualScore("essay", 1))

    assert {result["items"]["essay"]["score"] for result in workspace.grade(listener=ReviewingListener()).values()} == {
        1
    }


def test_interrupted_regrade_keeps_report_and_result_consistent(workspace):
    class InterruptingListener(RecordingListener):
        def on_result(self, result):
            if result.id == "right":
                raise KeyboardInterrupt

    workspace.submit(right=make_submission("no_terminal_mask"))
    with pytest.raises(KeyboardInterrupt):
        workspace.grade(listener=InterruptingListener())
    assert workspace.export()["right"]["score"] == 6
    assert "<b>6</b> / 12" in workspace.read_report("right")


def test_appeal_keeps_both_results_and_survives_a_regrade(workspace):
    for id in ("suspect", "mistaken"):
        (workspace.download / id / "agent.py").unlink()
    workspace.submit(slow=build_solution("reference", ("    weights = np.zeros((2, 2))", BUSY_LOOP)))
    others = workspace.grade(time_limit=0.4)
    assert others.pop("slow")["score"] == 6

    results = workspace.grade(only=["slow"], time_limit=5)
    slow = results.pop("slow")
    assert results == others
    assert (slow["score"], slow["time_limit"]) == (10, 5)
    assert (slow["before_appeal"]["score"], slow["before_appeal"]["time_limit"]) == (6, 0.4)
    assert "<b>6</b> / 12" in (workspace.output / slow["before_appeal"]["report"]).read_text()
    assert "<b>10</b> / 12" in workspace.read_report("slow")
    assert workspace.changes == [
        "slow: 6 (pending) → 10 (pending). training 0 → 4: the time limit is now 5 s, on appeal."
    ]

    assert workspace.grade(time_limit=0.4)["slow"] == slow
    assert (workspace.changes, workspace.job_count) == ([], 0)
    assert "on appeal" in (workspace.output / "changes.log").read_text()

    workspace.edit_marks({("slow", "appeal:seconds"): ""})
    assert [workspace.export()["slow"][key] for key in ("score", "before_appeal")] == [6, None]
    assert not (workspace.output / slow["before_appeal"]["report"]).exists()
