import numpy as np
from hypothesis import strategies as st

from rlgrade.checks import cases, expect, require

VALUES = st.integers(-50, -1)


@cases(n=10, values=st.lists(VALUES, min_size=3, max_size=3, unique=True))
def test_action_greedy(student, values):
    """With epsilon 0, the action with the largest value must be chosen."""
    action = student.choose_action(np.array(values, float), 0.0)
    expect(action, values.index(max(values)))
    require(np.issubdtype(np.asarray(action).dtype, np.integer), "The action must be an integer.", got=action)


def test_action_random(student):
    """With epsilon 1, every action must be possible."""
    actions = {int(student.choose_action(np.array([-1.0, -2.0, -3.0]), 1.0)) for _ in range(60)}
    require(actions == {0, 1, 2}, "These actions were chosen in 60 calls.", got=sorted(actions), expected=[0, 1, 2])


@cases(n=10, value=VALUES, next_value=VALUES)
def test_td_error_discounted(student, value, next_value):
    """The target must be the reward plus the discounted next value."""
    expect(student.compute_td_error(value, -1.0, next_value, False, 0.5), next_value / 2 - 1 - value)


@cases(n=10, value=VALUES, next_value=VALUES)
def test_td_error_terminal(student, value, next_value):
    """At the flag, the target must be the reward alone."""
    expect(student.compute_td_error(value, -1.0, next_value, True, 0.5), -1 - value)


@cases(n=6, action=st.integers(0, 1), decay=st.sampled_from([0.5, 0.8, 0.9]))
def test_traces_first_visit(student, action, decay):
    """Old traces must decay, and the active features of the chosen action must get a trace of 1."""
    traces = np.array([[1.0, 0.0, 0.0], [0.5, 0.0, 0.0]])
    expected = [[decay, 0, 1 - action], [decay / 2, 0, action]]
    expect(student.update_traces(traces, np.array([0.0, 0.0, 1.0]), action, decay), expected)
