from hypothesis import strategies as st

from rlgrade.checks import cases, expect

REWARDS, GAMMAS = st.integers(1, 9), st.sampled_from([0.5, 0.8, 0.95])


@cases(n=8, reward=REWARDS, gamma=GAMMAS)
def test_backup_averages(student, reward, gamma):
    """Each outcome counts by its probability."""
    model = {0: {0: [(0.25, 0, reward, False), (0.75, 1, 0, False)], 1: [(1.0, 1, -1, False)]}}
    expect(student.action_values(model, 0, [4.0, 8.0], gamma), [reward / 4 + 7 * gamma, 8 * gamma - 1])


@cases(n=8, reward=REWARDS, gamma=GAMMAS)
def test_backup_terminal(student, reward, gamma):
    """Nothing is earned after the end."""
    expect(student.action_values({0: {0: [(1.0, 0, reward, True)]}}, 0, [5.0], gamma), [reward])


@cases(n=8, reward=REWARDS, gamma=GAMMAS)
def test_values_are_optimal(student, reward, gamma):
    """One can stop for 5 points, or move on to a state that pays for ever."""
    stay = [(1.0, 1, reward, False)]
    model = {0: {0: [(1.0, 0, 5, True)], 1: [(1.0, 1, 0, False)]}, 1: {0: stay, 1: stay}}
    infinite_return = reward / (1 - gamma)
    expect(student.value_iteration(model, gamma), [max(5, gamma * infinite_return), infinite_return], atol=1e-3)
