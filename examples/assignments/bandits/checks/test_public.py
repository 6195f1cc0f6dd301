import numpy as np

from rlgrade.checks.asserts import expect_equal
from rlgrade.checks.notebook import notebook_check


@notebook_check
def test_choose(student):
    """The highest bound wins."""
    expect_equal(student.choose(np.array([0.5, 0.4]), np.array([90, 10]), c=1), 1)
