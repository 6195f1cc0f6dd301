"""Exercises 2 and 3: the adaptive baseline, and maps of its values."""

import numpy as np
from judging import (
    check_advantages,
    check_learning_rate,
    check_value_layers,
    check_value_update,
    make_episode,
    run_training,
)

from rlgrade.checks import expect

REWARDS = [0.0, 1.0, -1.0, 0.0, 0.0, 1.0, 0.0, 1.0]


def test_value_network_layers(student):
    """The value network has three ReLU layers and one output that can be any number."""
    check_value_layers(student)


def test_value_network_rate(student):
    """The value network is trained at its own rate."""
    (report,) = run_training(student, "adaptive", 0.8, make_episode(REWARDS))
    check_learning_rate(report, "value", student["probes"].RATES)


def test_advantages(student):
    """The adaptive baseline subtracts each state's value from its return."""
    check_advantages(student, REWARDS, 0.8, compiled=True)


def test_value_update(student):
    """The value network is trained by squared error on the returns, before any baseline."""
    check_value_update(student, REWARDS, 0.8)


def test_value_grid_position(student):
    """The grid has a row for each y and a column for each x of the ball."""
    xs, ys = np.array([1.0, 2.0, 3.0]), np.array([10.0, 20.0])
    got = student["probes"].compute_value_grid([0, 0, 0, 1, 1, 0, 0], np.zeros(7, np.float32), xs, ys)
    expect(got, [[11, 12, 13], [21, 22, 23]], "With value = ball_x + ball_y, xs = [1, 2, 3] and ys = [10, 20]:")
