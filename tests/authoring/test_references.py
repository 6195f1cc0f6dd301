"""Each built-in reference passes its checks. The content tier also trains it, and validates its catalogue."""

import pytest

from rlgrade.authoring.trials import grade_entries, open_trial_grader
from rlgrade.course import BUILT_IN_COURSE, Course

COURSE = Course(BUILT_IN_COURSE)


@pytest.mark.parametrize("name", COURSE.assignments)
def test_reference_passes_every_check(name):
    with open_trial_grader(COURSE) as grader:
        graded = grade_entries(grader, COURSE[name], ["reference"], train=False)["reference"]
    assert {check.status for check in graded.job_results.check_results} == {"passed"}
