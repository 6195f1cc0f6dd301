import numpy as np

from rlgrade.checks.asserts import expect_equal
from rlgrade.checks.notebook import notebook_check


@notebook_check
def test_choose_hidden(student):
    """The highest bound wins (hidden)."""
    expect_equal(student.choose(np.array([0.5, 0.4]), np.array([90, 10]), c=1), 1)
    expect_equal(student.choose(np.array([0.9, 0.0]), np.array([1, 0]), c=0), 1)
    expect_equal(student.choose(np.array([0.9, 0.4]), np.array([90, 10]), c=1), 0)
