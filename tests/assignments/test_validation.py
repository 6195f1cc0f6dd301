"""Validation of every built-in assignment."""

import pytest
from tiny_course import run_grade

from rlgrade.authoring.trials import grade_entries, open_trial_grader
from rlgrade.course import BUILT_IN_COURSE, Course
from rlgrade.course.catalogue import read_catalogue
from rlgrade.scoring.mistakes import identify_mistakes

pytestmark = pytest.mark.content

COURSE = Course(BUILT_IN_COURSE)
SLOW_ASSIGNMENTS = ("cartpole_dqn", "pong_reinforce")  # Each of their Keras solutions takes seconds to check.
NAMES = [
    pytest.param(name, marks=[pytest.mark.slow] if name in SLOW_ASSIGNMENTS else []) for name in COURSE.assignments
]


@pytest.mark.parametrize("name", NAMES)
def test_assignment_is_valid_and_calibrated(name):
    output = run_grade("validate", name, "--no-train", "-j", 1, "--course", COURSE.root).stdout
    assert f"{name} is valid" in output
    assert "calibration" not in output


@pytest.mark.parametrize("name", SLOW_ASSIGNMENTS)
def test_catalogue_sample_of_slow_assignment_is_scored_correctly(name):
    assignment = COURSE[name]
    catalogue = read_catalogue(assignment)
    solutions, mistakes = ["reference", *list(catalogue.solutions)[::7]], list(catalogue.mistakes)[::7]
    with open_trial_grader(COURSE, 1) as grader:
        graded = grade_entries(grader, assignment, solutions + mistakes, train=False)
    for solution in solutions:
        assert {outcome.status for outcome in graded[solution].job_results.check_results} == {"passed"}, solution
    for mistake in mistakes:
        identified = identify_mistakes(graded[mistake].job_results.check_results, assignment.bundle.mistakes)
        assert [match.id for match in identified] == [mistake]
    assert not assignment.bundle.stale_scenarios.get("quick")
