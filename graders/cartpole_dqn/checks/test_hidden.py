"""Wider inputs than the public checks use, and the gradients that learning depends on."""

import numpy as np
from hypothesis import strategies as st

from rlgrade.checks import cases, expect, numbers, require

values = st.integers(-400, 400).map(lambda quarters: quarters / 4)
rows = st.tuples(values, st.tuples(values, values), st.booleans())


@cases(n=8, transitions=st.lists(rows, min_size=1, max_size=6), gamma=st.sampled_from([0.9, 0.99, 0.0, 1.0]))
def test_compute_target_any_batch(student, transitions, gamma):
    """The targets are right for any batch of (reward, next Q-values, terminal)."""
    gamma = student["probes"].get_effective_discount(gamma)
    columns = [list(column) for column in zip(*transitions, strict=True)]
    expected = [reward if terminal else reward + gamma * max(next_q) for reward, next_q, terminal in transitions]
    expect(student["probes"].call_function("compute_target", *columns, gamma), expected, atol=1e-4)


def test_q_action_gradient(student):
    """A gradient can flow back through `q_action`."""
    gradient = student["probes"].compute_q_action_gradient([[1, 2], [4, 3]], [[0, 1], [1, 0]])
    require(gradient is not None and np.any(gradient), "The result is cut off from the Q-values' gradient.")


def test_loss_gradient(student):
    """A gradient can flow back from the loss to the predictions."""
    gradient = student["probes"].compute_loss_gradient([1, 2, 3], [1.5, 2.25, 3.75])
    require(gradient is not None and numbers(gradient).any(), "The loss is cut off from the predictions' gradient.")
