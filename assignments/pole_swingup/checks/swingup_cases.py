"""Inputs and assertions that several checks share."""

import math

import numpy as np
from hypothesis import strategies as st

from rlgrade.checks import StudentError, numbers, require

PUSHES = (1, 0, -1, -1, 0)  # As in probes.py.
ACTIONS = (-1, 0, 1)

q_triples = st.lists(st.integers(1, 9), min_size=3, max_size=3, unique=True)
gammas = st.sampled_from([0.75, 0.9, 0.35])


def make_sample(number, Q, action, r, done=False):
    """Return a sample whose observation holds its `Q` for the three actions, and then its `number`."""
    return [*Q, number, 0], action, r, done


def get_best_action(Q, best=max):
    return best(zip(Q, ACTIONS, strict=True))[1]


def check_reinforcement_preference(student):
    """Check that, at rest at x = 0, the reinforcement prefers upright to hanging."""
    direction = student.GRADED_PARMS["max_or_min"]
    require(direction in ("max", "min"), 'GRADED_PARMS["max_or_min"] must be "max" or "min".', got=direction)
    states = [[0, 0, angle, 0] for angle in (0, math.pi, -math.pi, math.pi / 2, -math.pi / 2)]
    values = numbers(student["probes"].call_in_states("reinforcement", states)).ravel()
    require(len(values) == len(states), "The reinforcement must be one number.")
    description = f"upright {values[0]:.4g}, hanging at π {values[1]:.4g} and at -π {values[2]:.4g}, for {direction!r}"
    preference_signs = np.sign(np.round((values[0] - values[1:]) * (1 if direction == "max" else -1), 9)).tolist()
    require(
        preference_signs != [0, 0, 1, 1], "Hanging is as good as upright, and only sideways is worse.", got=description
    )
    require(preference_signs[:2] != [-1, -1], "Hanging is better than upright.", got=description)
    require(
        sorted(preference_signs[:2]) != [-1, 1],
        "Hanging is worse than upright on one side, and better on the other.",
        got=description,
    )
    require(preference_signs[:2] == [1, 1], "Upright is no better than hanging.", got=description)


def check_network_is_used(student):
    """Check that greedy choices call the network, and work with a real network too."""
    probes = student["probes"]
    look_up_q = probes.look_up_q
    probes.look_up_q = student["unittest.mock"].Mock(wraps=look_up_q)
    probes.sample_actions([3, 1, 2], "max", 0.0, 0)
    setup_call_count = probes.look_up_q.call_count
    probes.sample_actions([3, 1, 2], "max", 0.0, 1)
    calls = probes.look_up_q.call_count
    probes.look_up_q = look_up_q
    require(calls > 2 * setup_call_count, "A greedy choice never asks the network for Q.")
    try:
        use_works = np.array_equal(np.ravel(probes.compute_q_values([[2, 7, -4, 0, 0, 0]])), [7])
    except StudentError:  # It has a check of its own.
        use_works = False
    if use_works:
        student.QnetAgent(probes.build_stub_environment(), [3], "max").epsilon_greedy(0.0)


def record_fits(student, samples, gamma=0.9, max_or_min="max", method="sgd", learning_rate=0.01, cleared=()):
    """Return the calls of `Qnet.train` that `QnetAgent.train` makes for `samples`."""
    calls = student["probes"].record_fits(samples, max_or_min, gamma, method, learning_rate, list(cleared))
    if not calls:
        many_samples = [make_sample(number, [1, 2, 3], 0, 0.5, done=number % 50 == 49) for number in range(2500)]
        calls_with_many_samples = student["probes"].record_fits(
            many_samples, max_or_min, gamma, method, learning_rate, []
        )
        require(calls_with_many_samples, "QnetAgent.train never called Qnet.train, even with thousands of samples.")
        require(False, "QnetAgent.train waits for more samples. It must train on however few it has.")
    return calls


def get_trained_targets(student, samples, **settings):
    """Return the target of each of `samples` by its number. Training is repeated for agents that subsample."""
    sample_numbers = {
        (*observation, action): observation[3] for observation, action, _, _ in [*settings.get("cleared", ()), *samples]
    }
    expected_numbers = {observation[3] for observation, _, _, done in samples if not done}
    trained_targets = {}
    for _ in range(12):
        for call in record_fits(student, samples, **settings):
            X, T = numbers(call["X"]), numbers(call["T"])
            require(
                X.ndim == 2 and T.shape == (len(X), 1), "Give Qnet.train one row of T for each row of X.", got=T.shape
            )
            for row, target in zip(X.tolist(), T[:, 0].tolist(), strict=True):
                require(
                    tuple(row) in sample_numbers,
                    "Each row of X must be a sample's observation, then its action.",
                    got=row,
                )
                trained_targets[sample_numbers[tuple(row)]] = target
        if expected_numbers <= set(trained_targets):
            break
    require(expected_numbers <= set(trained_targets), "Some samples that have a next sample are never trained on.")
    return trained_targets


def record_training(student, **parms):
    """Return the log of `Experiment.train` with `parms`, on a stub agent and a stub environment."""
    defaults = {
        "n_batches": 2,
        "n_steps_per_batch": 3,
        "action_repeat": 1,
        "initial_epsilon": 0.9,
        "final_epsilon": 0.1,
    }
    log = student["probes"].record_training(defaults | parms)
    require(log["samples"], "Experiment.train never gave the agent a sample.")
    return log


def get_sample_column(log, index):
    """Return the field `index` of every sample: 0 is the frame, 1 the action, 2 the reinforcement, 3 `done`."""
    return np.array([float(np.ravel(fields[index])[0]) for fields in log["samples"]])


def record_greedy_runs(student, n_steps, action_repeat=1, power=1):
    """Return the log of `Experiment.test`, on a stub agent and a stub environment."""
    log = student["probes"].record_test(n_steps, action_repeat, power)
    is_pair = isinstance(log["result"], tuple | list) and len(log["result"]) == 2
    require(is_pair, "Experiment.test must return two things: the mean reinforcement and the array.", got=log["result"])
    return log
