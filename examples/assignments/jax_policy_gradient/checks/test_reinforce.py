import numpy as np
from hypothesis import strategies as st

from rlgrade.checks import cases, expect


@cases(n=8, left=st.integers(-5, 5), right=st.integers(1, 5))
def test_loss(student, left, right):
    """Each action's log probability is weighted by its advantage."""
    weights = np.log([[1.0, 1.0], [1.0, 2.0], [1.0, 1.5]])  # It pushes right with probability 3/4.
    got = student.loss(weights, np.ones((2, 3)), np.array([0, 1]), np.array([left, right], float))
    expect(got, left * np.log(4) + right * np.log(4 / 3))
