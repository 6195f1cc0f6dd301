"""Experiment: the ends of episodes, the fall of epsilon, and held actions in a test."""

import numpy as np
from hypothesis import strategies as st
from swingup_cases import PUSHES, get_sample_column, record_greedy_runs, record_training

from rlgrade.checks import cases, expect, numbers, require


def test_experiment_new_episodes(student):
    """Each batch is a new episode."""
    log = record_training(student, n_batches=3)
    starts = {frame for frame, _, _ in log["starts"] if frame < len(log["pushes"])}
    require(starts - {0}, "The environment was not initialized between batches.")
    expect(sorted(starts), np.arange(3) * len(log["pushes"]) / 3, "Episodes began after this many frames.")


def test_experiment_done(student):
    """The last sample of each batch, and no other, is marked done."""
    expect(
        get_sample_column(record_training(student), 3),
        [0, 0, 1, 0, 0, 1],
        "These are the flags of two batches of three steps.",
    )


@cases(n=2, initial_epsilon=st.sampled_from([1.0, 0.6]))
def test_experiment_epsilon(student, initial_epsilon):
    """Epsilon falls from initial_epsilon to final_epsilon."""
    parms = {"n_batches": 50, "n_steps_per_batch": 2, "initial_epsilon": initial_epsilon, "final_epsilon": 0.2}
    epsilons = numbers(record_training(student, **parms)["epsilons"]).ravel()
    require(len(epsilons), "The agent was never asked for an action.")
    require(np.ptp(epsilons) > 0, "Epsilon never changed.", got=epsilons[0])
    require(np.all(np.diff(epsilons) <= 1e-12), "Epsilon rose during training.")
    expect(epsilons[[0, -1]], [initial_epsilon, 0.2], "These are the first and last epsilon.", rtol=0.1)


@cases(n=2, action_repeat=st.sampled_from([2, 3]))
def test_experiment_test_holds_actions(student, action_repeat):
    """test holds each action for self.action_repeat frames, as in training."""
    chosen = np.resize(PUSHES, 8 * action_repeat)[::action_repeat]
    expect(
        record_greedy_runs(student, 2, action_repeat)["pushes"],
        np.repeat(chosen, action_repeat),
        "These are the pushes.",
    )
