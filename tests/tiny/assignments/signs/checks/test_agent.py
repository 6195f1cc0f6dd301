from hypothesis import strategies as st

from rlgrade.checks import cases, expect


@cases(n=5, reward=st.integers(-3, 3), best=st.integers(1, 9))
def test_target_bootstraps(student, reward, best):
    """The next state's value is discounted."""
    student.GAMMA = 0.5
    expect(student.target(reward, [0.0, best], False), reward + best / 2)


@cases(n=5, reward=st.integers(-3, 3), best=st.integers(1, 9))
def test_target_terminal(student, reward, best):
    """Terminal transitions must not bootstrap."""
    student.GAMMA = 0.5
    expect(student.target(reward, [0.0, best], True), reward)


def test_greedy(student):
    """The best action is chosen."""
    expect(student.greedy([1.0, 3.0, 2.0]), 1)
