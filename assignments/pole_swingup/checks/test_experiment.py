"""Experiment, with stubs whose observation and reinforcement are the number of frames played."""

import math

import numpy as np
from hypothesis import strategies as st
from swingup_cases import PUSHES, get_sample_column, record_greedy_runs, record_training

from rlgrade.checks import cases, expect, numbers, require


@cases(n=3, n_batches=st.integers(2, 4), n_steps_per_batch=st.integers(3, 5))
def test_experiment_batches(student, n_batches, n_steps_per_batch):
    """The agent is trained after each batch, with the settings in parms."""
    settings = {"n_epochs": 7, "method": "scg", "learning_rate": 0.03, "gamma": 0.6}
    trained = record_training(student, n_batches=n_batches, n_steps_per_batch=n_steps_per_batch, **settings)["trained"]
    require(trained, "Experiment.train never trained the agent.")
    ends = n_steps_per_batch * np.arange(1, n_batches + 1)
    expect([call[0] for call in trained], ends, "This many samples had been added at each call of the agent's train.")
    actual_settings = dict(zip(settings, trained[0][1:], strict=True))
    require(
        actual_settings == settings,
        "The agent's train did not get the settings in parms.",
        got=actual_settings,
        expected=settings,
    )


def test_experiment_samples(student):
    """A sample holds the observation before its action and the reinforcement after it."""
    log = record_training(student)
    frames = np.arange(len(log["samples"]))
    expect(get_sample_column(log, 0)[:3], frames[:3], "The first observations were made after this many frames.")
    expect(get_sample_column(log, 2)[:3], frames[:3] + 1, "The first reinforcements were read after this many frames.")
    expect(get_sample_column(log, 1), log["pushes"], "The samples must hold the actions that were taken.")


@cases(n=3, action_repeat=st.sampled_from([2, 3, 4]))
def test_experiment_action_repeat(student, action_repeat):
    """Each action is held for action_repeat frames."""
    pushes = record_training(student, action_repeat=action_repeat)["pushes"]
    expect(
        pushes, np.repeat(np.resize(PUSHES, 6 * action_repeat)[::action_repeat], action_repeat), "These are the pushes."
    )


def test_experiment_test_starts(student):
    """test starts from rest at each of the four angles, and neither explores nor learns."""
    log = record_greedy_runs(student, 2)
    starts = list(
        {frame: (x or 0.0, angle) for frame, x, angle in log["starts"] if frame < len(log["pushes"])}.values()
    )
    require(all(angle is not None for _, angle in starts), "A run began at a random start.")
    expect(
        starts, [(0, math.pi), (0, math.pi / 2), (0, -math.pi / 2), (0, 0)], "These are the x and angle of each start."
    )
    require(log["epsilons"] and not any(log["epsilons"]), "The agent must choose with epsilon 0.", got=log["epsilons"])
    require(not log["samples"] and not log["trained"], "A test must not give the agent samples or train it.")


def test_experiment_test_result(student):
    """test returns the mean reinforcement, and a row of state and action for each step."""
    mean, rows = record_greedy_runs(student, 2)["result"]
    rows = numbers(rows)
    require(rows.shape == (8, 5), "With n_steps 2, the array has the wrong shape.", got=rows.shape, expected=(8, 5))
    expect(rows[:, 1], np.arange(8), "The states in the rows were sensed after this many frames.")
    expect(rows[:, 4], np.resize(PUSHES, 8), "The last column holds the actions.")
    expect(mean, 4.5, "The reinforcements after the eight steps were 1 to 8.")
    mean, _ = record_greedy_runs(student, 2, power=2)["result"]
    expect(mean, 25.5, "The reinforcements after the eight steps were the squares of 1 to 8.")
