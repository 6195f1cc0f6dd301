"""The list of what a regrade changed."""

from graded_course import edit_rubric, make_submission
from tiny_course import build_solution


def test_describe_changes_lists_every_change_with_its_cause(workspace):
    workspace.grade()
    assert (workspace.changes, workspace.job_count) == ([], 0)

    workspace.submit(mistaken=make_submission(), latecomer=make_submission())
    workspace.edit_marks({("right", "essay"): 2, ("right", "bonus"): 0})
    workspace.extensions_path.write_text("id,submitted\nsuspect,2026-03-02 10:00\n")
    workspace.grade()
    assert workspace.changes == [
        "latecomer: 10 (pending), new in this grading.",
        "mistaken: 6 (pending) → 10 (pending). target 0 → 4: the work changed.",
        "right: 10 (pending) → 12. essay pending → 2, bonus pending → 0: its row of marks.csv changed.",
        "suspect: 6 (pending) → 5 (pending). "
        "Now a penalty of 1: Late by 10 hours 1 minute. It was due 2026-03-01 23:59 PST.",
    ]
    assert "the work changed" in (workspace.output / "index.html").read_text()

    edit_rubric(workspace.course, "[[7, 2], [9, 4]]", "[[7, 2], [11, 4]]")
    workspace.grade()
    assert "right: 12 → 10. training 4 → 2: the rubric changed." in workspace.changes

    check = workspace.course / "assignments/signs/checks/test_agent.py"
    check.write_text(check.read_text() + "\n\ndef test_greedy_more(student):\n    expect(student.greedy([0.0]), 0)\n")
    workspace.submit(right=build_solution("reference", ("return int(np", "return 1 if len(values) == 1 else int(np")))
    workspace.grade(train=False)
    assert any("greedy 2 → 0: the work changed and the checks" in change for change in workspace.changes)
    assert any("latecomer" in change and "training was skipped" in change for change in workspace.changes)
