import numpy as np
from hypothesis import strategies as st

from rlgrade.checks import cases, expect

ROWS, ACTIONS = np.array([[1.0, 0.5], [-2.0, 1.0], [0.5, 3.0]]), np.array([1, 0, 0])


def compute_loss(weights):
    return np.logaddexp(0, (1 - 2 * ACTIONS) * (ROWS @ weights)).mean()


@cases(weights=st.lists(st.integers(-3, 3), min_size=2, max_size=2))
def test_gradient(student, weights):
    """The gradient is the slope of the mean loss."""
    slopes = [(compute_loss(weights + step) - compute_loss(weights - step)) / 2e-5 for step in 1e-5 * np.eye(2)]
    expect(student.gradient(np.array(weights, float), ROWS, ACTIONS), slopes)
