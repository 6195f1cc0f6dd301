import numpy as np
from hypothesis import strategies as st

from rlgrade.checks import cases, expect, require

NUMBERS = st.integers(-99, 99)
FRACTIONS = st.integers(10, 99).map(lambda percent: percent / 100)


def test_action_frequency(student):
    """With epsilon 0.3, the best of three actions must be chosen about 80% of the time."""
    actions = [int(student.choose_action(np.array([-2.0, -1.0, -3.0]), 0.3)) for _ in range(600)]
    share = actions.count(1) / len(actions)
    require(abs(share - 0.8) < 0.07, "The best action has the wrong frequency.", got=share, expected=0.8)


@cases(value=NUMBERS, reward=NUMBERS, next_value=NUMBERS, terminated=st.booleans(), gamma=FRACTIONS)
def test_td_error_general(student, value, reward, next_value, terminated, gamma):
    """The TD error must be right for any reward and discount."""
    expected = reward + gamma * next_value * (not terminated) - value
    expect(student.compute_td_error(value, reward, next_value, terminated, gamma), expected)


@cases(trace=FRACTIONS, action=st.integers(0, 2), decay=FRACTIONS)
def test_traces_second_visit(student, trace, action, decay):
    """A feature that is active again must have its trace replaced by 1."""
    expected = np.full((3, 4), trace * decay)
    expected[action, 1:3] = 1
    expect(student.update_traces(np.full((3, 4), trace), np.array([0.0, 1.0, 1.0, 0.0]), action, decay), expected)
