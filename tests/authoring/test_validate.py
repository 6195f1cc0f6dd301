"""`grade validate`."""

import random

import pytest
from authoring.course_files import CATALOGUE, PUBLIC_CHECKS, REFERENCE, RUBRIC, replace_text
from tiny_course import COURSE, SIGNS, run_grade

from rlgrade.files import write_tree
from rlgrade.grading.task import build_run_job
from rlgrade.model.grading import GradingOptions
from rlgrade.model.job_results import RunId
from rlgrade.referee.referee import derive_seed


def test_validate_accepts_valid_assignment():
    output = run_grade("validate", "--course", COURSE.root).stdout
    assert "signs is valid" in output and "no_terminal_mask  .  X  .  ." in output and "calibration" not in output
    assert "Note: No hidden check covers `target`." in output


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (PUBLIC_CHECKS, "True), reward)", "True), reward, atol=99)", "Mistake `no_terminal_mask` is not caught"),
        (REFERENCE, "return reward + GAMMA", "return reward + 2 * GAMMA", "`reference` is correct, but `target` is"),
        (REFERENCE, "choose the best action", "choose well", "agent.py is stale"),
        (RUBRIC, "points = 2\nchecks", "pionts = 2\nchecks", "Did you mean `points`?"),
        (RUBRIC, "total = 12", "total = 13", "add up to 12"),
        (RUBRIC, '"target_*"', '"target_terminal"', "`target_bootstraps` belongs to 0 items"),
        (CATALOGUE, 'old = "argmax", new = "argmin"', 'old = " * (1 - done)", new = " * 1"', "is not identified"),
        (
            "assignments/signs/handout.md",
            "Learn",
            "return int(np.argmax(np.asarray(values)))",
            "a line of the solution",
        ),
    ],
)
def test_validate_names_cause(course, file, old, new, message):
    replace_text(course / file, old, new)
    result = run_grade("validate", "--no-train", cwd=course, code=None)
    assert result.returncode and message in result.stdout + result.stderr


@pytest.mark.content
@pytest.mark.parametrize(
    ("command", "expected"), [(["build"], "Built signs"), (["validate", "--no-train"], "signs is valid")]
)
def test_command_fails_for_invalid_assignment_after_processing_others(course, command, expected):
    write_tree(course / "assignments/draft", {"assignment.toml": b'title = "Draft"'})
    result = run_grade(*command, "-j", 1, cwd=course, code=2)
    assert expected in result.stdout and "Left out draft" in result.stderr and "Missing key `files`" in result.stderr


def test_validate_finds_threshold_that_negative_control_reaches(course):
    replace_text(course / RUBRIC, "[7, 2]", "[1, 2]")
    output = run_grade("validate", cwd=course, code=1).stdout
    assert "`random_policy` should earn nothing" in output
    for policy in ("constant action", "random actions", "repeating actions"):
        assert f"`training` awards 2 points to the best {policy}" in output


@pytest.mark.content
def test_validate_finds_points_for_fixed_controller(course):
    replace_text(course / RUBRIC, "screen = {", "screen = { disguise = false, spoil = [] }  # {")
    assert "awards 4 points to the best fixed controller" in run_grade("validate", cwd=course, code=1).stdout
    replace_text(course / RUBRIC, "{ disguise = false, spoil = [] }", "false")
    assert "awards 4 points to the best fixed controller" in run_grade("validate", cwd=course).stdout


@pytest.mark.content
def test_validate_trains_reference_on_class_seeds(course, monkeypatch):
    """This reference fails on one value of `random.random()`, which only one secret produces."""
    secret = "5" * 32
    seed = int(build_run_job(GradingOptions(SIGNS.bundle), {}, RunId("train", 0), secret).seed, 16)
    failing_value = random.Random(derive_seed(seed, "student") % 2**31).random()
    replace_text(course / RUBRIC, "seeds = 3", "seeds = 1")
    replace_text(course / REFERENCE, "def train():", f"def train():\n    assert random.random() != {failing_value}")
    run_grade("build", cwd=course)
    run_grade("validate", cwd=course)
    monkeypatch.setenv("RLGRADE_SECRET", secret)
    output = run_grade("validate", cwd=course, code=1).stdout
    assert "On the class's seeds, `reference` is correct, but `training` is failed" in output
    assert secret not in output
