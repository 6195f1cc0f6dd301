from hypothesis import strategies as st

from rlgrade.checks import cases, expect


@cases(reward=st.integers(-5, 5), next_value=st.integers(1, 9))
def test_target_terminal(student, reward, next_value):
    """The target of a terminal transition must equal the reward."""
    student.GAMMA = 0.5
    expect(student.compute_target(reward, next_value, True), reward)
