"""Importing edits from marks.csv and returned sheets, without losing a decision."""

import os
import re

import pytest
from graded_course import SCORES, edit_rubric, make_submission, save_manual_score
from tiny_course import build_solution

from rlgrade.errors import CommandError
from rlgrade.files import write_tree
from rlgrade.model.decisions import ManualScore


def return_sheet(workspace, name, scores, copy):
    original = workspace.marks_path.read_bytes()
    workspace.edit_marks(scores, copy)
    write_tree(workspace.output / "returned", {name: workspace.marks_path.read_bytes()})
    workspace.marks_path.write_bytes(original)


def export_essay_scores(workspace):
    return [result["items"]["essay"]["score"] for result in workspace.export().values()]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("right,essay,2.5", "2.5 is not between 0 and 2"),
        ("right,essay,-1", "-1 is not between 0 and 2"),
        ("rihgt,essay,1", "no submission `rihgt`. Did you mean `right`"),
        ("right,esay,1", "no item `esay`"),
        ("right,essay,good", "`good` is not a number"),
        ("mistaken,essay,2", "row 2 has another score"),
        ("right,flag:import,cleared", "right has no `flag:import`"),
        ("suspect,flag:prior-knowledge,yes", "`cleared` or `confirmed`"),
        ("right,appeal:seconds,0", "above 0 seconds"),
    ],
)
def test_import_marks_rejects_invalid_row_with_its_number(workspace, row, cause):
    workspace.marks_path.write_text(f"id,item,mark\nmistaken,essay,1\n{row}\n")
    before = workspace.results["right"]
    for command in (workspace.export, workspace.grade):
        with pytest.raises(CommandError, match=f"marks.csv, row 3: .*{cause}"):
            command()
    assert workspace.results["right"] == before
    assert row in workspace.marks_path.read_text()


def test_score_entered_before_a_resubmission_becomes_pending(workspace):
    workspace.edit_marks(SCORES)
    workspace.submit(right=make_submission(answer="A new answer."))
    items = workspace.grade()["right"]["items"]
    assert (items["essay"]["status"], items["essay"]["changed"], items["bonus"]["status"]) == (
        "pending",
        True,
        "passed",
    )
    assert workspace.read_marks()["right", "essay"]["mark"] == "1.5"
    workspace.marks_path.write_bytes(
        workspace.marks_path.read_bytes().replace(workspace.read_marks()["right", "essay"]["basis"].encode(), b"")
    )
    assert workspace.export()["right"]["status"] == "complete"


def test_stale_sheet_does_not_hide_a_resubmission(workspace):
    workspace.edit_marks(SCORES)
    stale_copy = workspace.marks_path.read_bytes()
    workspace.submit(right=make_submission(answer="A new answer."))
    workspace.grade()
    workspace.edit_marks({("right", "bonus"): 0.5}, copy=stale_copy)
    items = workspace.export()["right"]["items"]
    assert (items["essay"]["changed"], items["bonus"]["score"], items["bonus"]["changed"]) == (True, 0.5, False)
    assert "essay of right" not in workspace.messages


def test_import_marks_applies_overrides_and_verdicts(workspace):
    workspace.edit_marks({("mistaken", "target"): (3, "Nearly."), ("suspect", "flag:prior-knowledge"): "Cleared"})
    results = workspace.export()
    assert (results["mistaken"]["score"], results["mistaken"]["items"]["target"]["automatic"]) == (9, 0)
    assert results["suspect"]["items"]["training"]["score"] == 4
    workspace.edit_marks({("suspect", "flag:prior-knowledge"): "confirmed"})
    assert workspace.export()["suspect"]["items"]["training"]["status"] == "failed"
    assert "written controller" in workspace.read_report("suspect")


def test_manual_prerequisite_unlocks_training_score_without_a_regrade(workspace):
    edit_rubric(
        workspace.course,
        '[[items]]\nid = "target"',
        '[[items]]\nid = "plan"\npoints = 0\nmanual = true\n\n[[items]]\nid = "target"',
    )
    edit_rubric(workspace.course, 'scenario = "train"', 'scenario = "train"\nrequires = ["plan"]')
    assert workspace.grade()["right"]["items"]["training"]["status"] == "pending"
    workspace.edit_marks({("right", "plan"): 0})
    assert workspace.export()["right"]["items"]["training"]["score"] == 4


def test_older_copy_of_the_sheet_reverts_nothing_and_reports_conflicts(workspace):
    save_manual_score(workspace, "right", ManualScore("essay", 1))
    stale_copy = workspace.marks_path.read_bytes()
    save_manual_score(workspace, "right", ManualScore("essay", 2))
    save_manual_score(workspace, "mistaken", ManualScore("target", 1, comment="Partly right."))
    save_manual_score(workspace, "suspect", ManualScore("essay", 2))
    workspace.edit_marks({("mistaken", "essay"): 0.5, ("suspect", "essay"): 1}, copy=stale_copy)
    workspace.export()
    scores = {key: row["mark"] for key, row in workspace.read_marks().items() if row["mark"]}
    expected = {("right", "essay"): "2", ("mistaken", "target"): "1", ("mistaken", "essay"): "0.5"}
    assert scores == expected | {("suspect", "essay"): "1"}
    assert re.search(
        "essay of suspect was set twice: 2 by a colleague at .* and 1 by .* in marks.csv", workspace.messages
    )
    assert "was set twice" in (workspace.output / "index.html").read_text()


def test_deleted_rows_are_restored_and_emptied_scores_are_revoked(workspace):
    workspace.edit_marks({("right", "essay"): 2, ("mistaken", "essay"): 1})
    workspace.export()
    workspace.edit_marks({("right", "essay"): 0.5})
    workspace.export()
    workspace.marks_path.unlink()
    assert workspace.export()["right"]["items"]["essay"]["score"] == 0.5
    lines = workspace.marks_path.read_bytes().splitlines(keepends=True)
    workspace.marks_path.write_bytes(b"".join(row for row in lines if not row.startswith(b"right,essay")))
    assert workspace.export()["right"]["items"]["essay"]["score"] == 0.5
    assert "1 of its scores were restored" in workspace.messages
    workspace.edit_marks({("right", "essay"): ""})
    assert [workspace.export()[id]["items"]["essay"]["status"] for id in ("right", "mistaken")] == [
        "pending",
        "partial",
    ]


def test_import_marks_rejects_a_truncated_row(workspace):
    workspace.edit_marks({("suspect", "bonus"): 0.75})
    data = workspace.marks_path.read_bytes()
    workspace.marks_path.write_bytes(data[: data.index(b"0.75") + 3])
    with pytest.raises(CommandError, match="ends in the middle of this row"):
        workspace.export()
    assert not workspace.results["suspect"]["items"]["bonus"]["marked"]


def test_invalid_row_does_not_block_other_rows(workspace):
    workspace.edit_marks({("right", "essay"): "1x", ("right", "bonus"): 1})
    save_manual_score(workspace, "mistaken", ManualScore("essay", 2))
    assert (workspace.results["right"]["extra"], workspace.results["mistaken"]["items"]["essay"]["score"]) == (1, 2)
    assert (workspace.read_marks()["right", "essay"]["mark"], workspace.read_marks()["mistaken", "essay"]["mark"]) == (
        "1x",
        "2",
    )


def test_journal_restores_scores_after_all_other_files_are_deleted(workspace):
    save_manual_score(workspace, "right", ManualScore("essay", 2))
    for name in ("results.db", "results.json", "marks.csv", "marks.log"):
        (workspace.output / name).unlink()
    assert workspace.grade()["right"]["items"]["essay"]["status"] == "passed"


def test_verdict_lapses_only_when_its_subject_changes(workspace):
    edit_rubric(workspace.course, 'answer = "Why explore?"', 'answer = "Why explore?"\nsentences = 1')
    edit_rubric(workspace.course, "[rules]", "[penalties]\nimport = 1\nlength = 1\n[rules]")

    def grade_with(top, answer):
        workspace.submit(right=make_submission(answer=answer) | build_solution(top=top))
        return {flag["kind"]: flag["verdict"] for flag in workspace.grade(train=False)["right"]["flags"]}

    grade_with("import packaging\n", "One thing. Another thing.")
    workspace.edit_marks({("right", "flag:import"): "cleared", ("right", "flag:length"): "cleared"})
    assert grade_with("X = 1\nimport packaging\n", "One thing. Another thing.") == {
        "import": "cleared",
        "length": "cleared",
    }
    assert grade_with("X = 1\nimport packaging\n", "Other words. And more. And more.") == {
        "import": "cleared",
        "length": "",
    }
    assert grade_with("import packaging, pytest\n", "One thing. Another thing.") == {"import": "", "length": "cleared"}


def test_score_is_stored_while_the_sheet_is_unwritable(workspace):
    (workspace.output / ".marks.csv.partial").mkdir()
    save_manual_score(workspace, "right", ManualScore("essay", 2))
    assert workspace.export()["right"]["score"] == 12
    (workspace.output / ".marks.csv.partial").rmdir()
    workspace.export()
    assert workspace.read_marks()["right", "essay"]["mark"] == "2"


def test_all_returned_sheets_are_imported_and_a_conflict_names_both(workspace):
    copy = workspace.marks_path.read_bytes()
    assert (workspace.output / "returned").is_dir()
    return_sheet(workspace, "early/marks.csv", {("mistaken", "essay"): 1, ("suspect", "essay"): 0.5}, copy)
    return_sheet(workspace, "later/marks.csv", {("right", "essay"): 2, ("suspect", "essay"): 1.5}, copy)
    os.utime(workspace.output / "returned/early/marks.csv", (0, 0))
    write_tree(workspace.output / "returned", {".DS_Store": b"\0\xff", "~$marks.csv": b"\xff", "Thumbs.db": b"\xff"})
    assert export_essay_scores(workspace) == [1, 2, 1.5]
    assert workspace.read_marks()["right", "essay"]["mark"] == "2"
    (conflict,) = [line for line in workspace.messages.splitlines() if "twice" in line]
    assert "returned/later/marks.csv" in conflict and "returned/early/marks.csv" in conflict


def test_returned_sheet_does_not_revert_a_later_score(workspace):
    copy = workspace.marks_path.read_bytes()
    return_sheet(workspace, "marks.csv", {("right", "essay"): 2}, copy)
    workspace.export()
    workspace.edit_marks({("right", "essay"): 1})
    workspace.export()
    return_sheet(workspace, "marks (1).csv", {("right", "essay"): 2, ("mistaken", "essay"): 0.5}, copy)
    assert export_essay_scores(workspace) == [0.5, 1, 0]
    (workspace.output / "results.db").unlink()
    assert workspace.grade()["right"]["items"]["essay"]["score"] == 1


def test_invalid_returned_sheet_fails_the_export_and_reverts_nothing(workspace):
    copy = workspace.marks_path.read_bytes()
    return_sheet(workspace, "later.csv", {("right", "essay"): 2, ("mistaken", "essay"): 9}, copy)
    return_sheet(workspace, "early.csv", {("right", "essay"): 1}, copy)
    write_tree(workspace.output / "returned", {"workbook.xlsx": b"PK\x03\x04"})
    for _ in range(2):
        with pytest.raises(
            CommandError, match=r"later.csv, row \d+: 9 is not between.*\n.*workbook.xlsx is a workbook"
        ):
            workspace.export()
        assert workspace.read_marks()["right", "essay"]["mark"] == "1"


def test_returned_sheet_is_imported_again_after_every_change(workspace):
    copy = workspace.marks_path.read_bytes()
    for score in (1, 2, 1):
        return_sheet(workspace, "later.csv", {("right", "essay"): score}, copy)
        assert export_essay_scores(workspace) == [0, score, 0]
