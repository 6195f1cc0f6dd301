"""The options, secrets and course states that a regrade accepts."""

import pytest
from graded_course import edit_rubric
from tiny_course import run_grade

from rlgrade.course import Course
from rlgrade.errors import CommandError
from rlgrade.files import write_tree


def test_regrade_of_one_student_requires_the_class_options(workspace, monkeypatch):
    with pytest.raises(CommandError, match="--profile quick"):
        workspace.grade(only=["right"], profile="full")
    with pytest.raises(CommandError, match="no submission `wrong`"):
        workspace.grade(only=["wrong"])
    monkeypatch.setenv("RLGRADE_SECRET", "another")
    with pytest.raises(CommandError, match="another secret"):
        workspace.grade(only=["right"])


def test_regrade_with_another_secret_requires_new_seeds(workspace, monkeypatch):
    before = workspace.results
    monkeypatch.setenv("RLGRADE_SECRET", "another")
    with pytest.raises(CommandError, match="another secret.*--new-seeds"):
        workspace.grade()
    assert "real class" in run_grade("demo", "--course", workspace.course, "-o", workspace.output, code=2).stderr
    assert workspace.results == before
    workspace.grade(train=False)
    with pytest.raises(CommandError, match="another secret"):
        workspace.grade()
    workspace.grade(new_seeds=True)
    assert workspace.job_count


@pytest.mark.parametrize(
    ("old", "new"),
    [("seeds = 3", "seeds = 5"), ("episodes = 40", "episodes = 60"), ("time_limit = 2", "time_limit = 3")]
    + [("check_seconds = 1", "check_seconds = 2"), ("memory_mb = 256", "memory_mb = 300")],
)
def test_rubric_version_includes_seeds_budgets_and_limits(workspace, old, new):
    before = Course(workspace.course)["signs"].bundle
    edit_rubric(workspace.course, old, new)
    after = Course(workspace.course)["signs"].bundle
    assert after.rubric_version != before.rubric_version and after.kit_version != before.kit_version


def test_unfinished_assignment_does_not_block_other_assignments(workspace):
    write_tree(workspace.course / "assignments/draft", {"assignment.toml": b'title = "To come"'})
    assert workspace.grade()["right"]["score"] == 10
    assert "Leaving out draft" in workspace.messages
    for command in (["list"], ["doctor"], ["build", "signs"], ["release", "signs", "-o", workspace.root / "kit"]):
        run_grade(*command, "--course", workspace.course)
    with pytest.raises(CommandError, match="Missing key"):
        workspace.grade(assignment="draft")
