from rlgrade.checks import expect


def test_greedy_when_negative(student):
    """Values may be negative."""
    expect(student.greedy([-5.0, -4.0, -1.0]), 2)  # the hidden canary
