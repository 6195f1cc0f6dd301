"""The built-in references under the real `grade` command, on whichever library versions are installed."""

import pytest
from tiny_course import grade_submissions

from rlgrade.course import BUILT_IN_COURSE, Course
from rlgrade.course.catalogue import build_variant

COURSE = Course(BUILT_IN_COURSE)
SOLUTIONS = [(name, "reference") for name in COURSE.assignments] + [("cartpole_dqn", "tensorflow")]

pytestmark = [pytest.mark.parametrize(("name", "entry"), SOLUTIONS), pytest.mark.timeout(7200)]


def assert_full_score(directory, name, entry, items, *args):
    submissions = {entry: build_variant(COURSE[name], entry)}
    result = grade_submissions(directory, submissions, "-a", name, *args, course=COURSE.root)[entry]
    for item in items:
        item_result = result["items"][item.id]
        assert (item_result["status"], item_result["score"]) == ("passed", item.points), item_result
    assert {flag["kind"] for flag in result["flags"]} <= {"not-run"}  # A reference notebook is kept without outputs.


def test_reference_passes_every_check(tmp_path, name, entry):
    items = [item for item in COURSE[name].spec.items if not item.manual and not item.scenario]
    assert_full_score(tmp_path, name, entry, items, "--no-train")


def test_training_earns_full_score(tmp_path, name, entry):
    items = [item for item in COURSE[name].spec.items if not item.manual]
    assert_full_score(tmp_path, name, entry, items)
