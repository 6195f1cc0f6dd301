"""Checks of the network, `q_action`, `compute_target`, the loss and the epsilon schedule."""

import numpy as np
from hypothesis import strategies as st

from rlgrade.checks import cases, expect, numbers, require

STATES = np.random.default_rng(0).uniform(-2, 2, (16, 4)).astype(np.float32)
q_value_pairs = st.lists(st.integers(-9, 9).filter(bool), min_size=2, max_size=2, unique=True)
discounts = st.sampled_from([0.5, 0.9])


def test_network_shape(student):
    """The network gives one Q-value for each state and action."""
    q_values = numbers(student["probes"].get_network_outputs(STATES)[0])
    require(q_values.shape == (16, 2), "16 states gave the wrong shape.", got=q_values.shape, expected=(16, 2))


def test_network_output_is_linear(student):
    """The output layer has no activation, so a Q-value can be any number."""
    q_values = numbers(student["probes"].get_network_outputs(STATES, draws=20)[1:])
    require(not np.allclose(q_values.sum(axis=-1), 1), "Whatever the weights, a state's Q-values add up to 1.")
    require(np.abs(q_values).max() > 1, "Whatever the weights, no Q-value is beyond -1 or 1.")
    require(q_values.min() < 0, "Whatever the weights, no Q-value is negative.")
    require(q_values.max() > 0, "Whatever the weights, no Q-value is positive.")


def test_network_is_not_linear(student):
    """The network has a hidden layer with an activation."""
    ends = STATES[:8], STATES[8:]
    outputs = numbers(student["probes"].get_network_outputs(np.concatenate([*ends, sum(ends) / 2]), draws=2)[1:])
    left, right, middle = np.split(outputs, 3, axis=1)
    is_linear = outputs.any() and np.allclose(middle, (left + right) / 2, atol=1e-4 * np.abs(outputs).max())
    require(not is_linear, "Whatever the weights, the Q-values are a linear function of the state.")


@cases(n=10, q_values=q_value_pairs)
def test_q_action_value(student, q_values):
    """`q_action` picks the Q-value of the action taken."""
    got = student["probes"].call_function("q_action", [q_values, q_values], [[1, 0], [0, 1]])
    expect(got, q_values, "These Q-values were given in two rows, with action 0 and then action 1.")


def test_q_action_shape(student):
    """`q_action` returns shape (N,)."""
    shape = numbers(student["probes"].call_function("q_action", [[1, 2]] * 3, [[0, 1]] * 3)).shape
    require(shape != (3, 1), "The result is a column.", got=shape, expected=(3,))
    require(shape == (3,), "A batch of 3 gave the wrong shape.", got=shape, expected=(3,))


@cases(n=10, reward=st.integers(1, 3), next_q=q_value_pairs, gamma=discounts)
def test_compute_target_terminal(student, reward, next_q, gamma):
    """Terminal transitions must not bootstrap, and the others must."""
    gamma = student["probes"].get_effective_discount(gamma)
    got = student["probes"].call_function("compute_target", [reward, reward], [next_q, next_q], [1, 0], gamma)
    expected = [reward, reward + gamma * max(next_q)]
    expect(got, expected, "This transition was given in two rows: terminal, and then not terminal.")


@cases(n=10, next_q=st.lists(q_value_pairs, min_size=3, max_size=3, unique_by=max), gamma=discounts)
def test_compute_target_batch(student, next_q, gamma):
    """Each target uses the best Q-value of its own next state."""
    gamma = student["probes"].get_effective_discount(gamma)
    got = student["probes"].call_function("compute_target", [1, 1, 1], next_q, [0, 0, 1], gamma)
    expected = [1 + gamma * max(next_q[0]), 1 + gamma * max(next_q[1]), 1]
    expect(got, expected, "Every reward is 1, and only the last transition is terminal.")


def test_compute_target_shape(student):
    """`compute_target` returns shape (N,)."""
    shape = numbers(student["probes"].call_function("compute_target", [1] * 3, [[1, 2]] * 3, [0] * 3, 0.9)).shape
    require(shape == (3,), "A batch of 3 gave the wrong shape.", got=shape, expected=(3,))


def test_loss_is_one_number(student):
    """The loss of a batch is one number."""
    size = numbers(student["probes"].call_function("compute_loss", [1, 2, 3], [2, 2, 2])).size
    require(size == 1, "A batch of 3 gave more than one number.", got=size, expected=1)


def test_loss_is_least_on_target(student):
    """The loss is least when each prediction equals its own target."""

    def compute_loss(target_in, chosen_q):
        return numbers(student["probes"].call_function("compute_loss", target_in, chosen_q)).sum()

    exact, low, high = (compute_loss([2, 2], [value, value]) for value in (2, 1, 3))
    description = f"{low:g}, {exact:g} and {high:g} for predictions of 1, 2 and 3 against a target of 2"
    is_signed = np.isclose(exact, 0) and low * high < 0
    require(not is_signed, "An error in one direction lowers the loss.", got=description)
    require(exact < min(low, high), "A wrong prediction costs no more than the right one.", got=description)
    require(
        compute_loss([2, 2], [1, 3]) > exact,
        "Opposite errors cancel: for targets [2, 2], predictions [1, 3] cost nothing.",
    )
    swapped, paired = compute_loss([1, 3], [3, 1]), compute_loss([1, 3], [1, 3])
    require(swapped > paired, "Order is ignored: for targets [1, 3], predictions [3, 1] cost no more than [1, 3].")


def test_epsilon_decays(student):
    """Epsilon starts at INITIAL_EPSILON and falls towards FINAL_EPSILON."""
    first, last = numbers([student.epsilon_at(0), student.epsilon_at(500)])
    initial, final = student["probes"].get_epsilon_limits()
    expect(first, initial, "At episode 0, epsilon is not INITIAL_EPSILON.")
    limit = final + (initial - final) / 10
    require(last <= limit + 1e-6, "At episode 500, epsilon is far above FINAL_EPSILON.", got=last, expected=final)


def test_epsilon_has_a_floor(student):
    """Epsilon never falls below FINAL_EPSILON."""
    lowest = numbers(student["probes"].get_epsilon_schedule(500)).min()
    _, final = student["probes"].get_epsilon_limits()
    require(lowest >= final - 1e-6, "Epsilon falls below FINAL_EPSILON.", got=lowest, expected=final)
