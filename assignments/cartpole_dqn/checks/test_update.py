"""Checks of `update` and the target network. `update` gets known weights and plain gradient descent."""

from contextlib import suppress

import numpy as np
from stalled import explain_unchanged_weights

from rlgrade.checks import StudentError, numbers, require

WEIGHTS = np.array([[0.1, -0.2], [0.2, 0.1], [-0.1, 0.3], [0.0, 0.1]], dtype=np.float32)


def make_batch(size=4, action=1, reward=0.5, next_state_offset=0.3, terminal=0):
    states = np.linspace(0.1, 0.4, size * 4, dtype=np.float32).reshape(size, 4)
    rewards, terminals = np.full(size, reward, dtype=np.float32), np.full(size, terminal, dtype=np.float32)
    return states, np.full(size, action), rewards, states + np.float32(next_state_offset), terminals


def measure_q_change(student, transitions, target=WEIGHTS, weights=WEIGHTS, **options):
    """Return the change that one update makes to the Q-values of the states in `transitions`."""

    def run_update():
        return student["probes"].run_update(transitions, weights, target, **options)

    q_change = numbers(run_update()[0])
    if not q_change.any():
        require(False, explain_unchanged_weights(student, run_update))
    return q_change


def is_close(first, second):
    return np.allclose(first, second, rtol=1e-3, atol=1e-7)


def test_update_moves_towards_target(student):
    """An update moves the Q-value of the action taken towards its target."""
    small = WEIGHTS / 1000  # The Q-values are then near 0, so the reward decides, even if it is scaled down.
    for action, reward in [(0, 1), (1, -1)]:
        q_change = measure_q_change(student, make_batch(action=action, reward=reward), small, small)[:, action]
        reason = f"Action {action} earned {reward}, and its Q-value did not go {'up' if reward > 0 else 'down'}."
        require((q_change * reward > 0).all(), reason, got=q_change)


def test_update_credits_the_state(student):
    """An update changes the Q-value of the state in which the action was taken."""
    states = np.eye(4, dtype=np.float32)[[0, 1, 0, 1]]
    _, actions, _, _, terminals = make_batch()
    rewards = np.array([1, -1, 1, -1], dtype=np.float32)
    small = WEIGHTS / 1000
    q_change = measure_q_change(student, (states, actions, rewards, states[::-1].copy(), terminals), small, small)[
        :2, 1
    ]
    if q_change[0] < -1e-4 and q_change[1] > 1e-4:
        in_place = measure_q_change(student, (states, actions, rewards, states, terminals), small, small)[:2, 1]
        require(
            in_place[0] < 0, "Each reward moved the Q-value of the next state.", got=q_change
        )  # Else it is the sign.


def test_update_looks_ahead(student):
    """The target comes from the target network's view of the next state."""
    base_change = measure_q_change(student, make_batch())
    require(
        not is_close(base_change, measure_q_change(student, make_batch(next_state_offset=-0.3))),
        "Other next states gave the same update.",
    )
    require(
        not is_close(base_change, measure_q_change(student, make_batch(), WEIGHTS - 0.2)),
        "Another target network gave the same update.",
    )


def test_update_ends_at_terminals(student):
    """The next state's value counts in an update unless the transition is terminal."""

    def uses_next_value(terminal, is_isolated):
        q_changes = (
            measure_q_change(student, make_batch(terminal=terminal), target, is_isolated=is_isolated)
            for target in (WEIGHTS, WEIGHTS - 0.2)
        )
        return not is_close(*q_changes)

    if not uses_next_value(0, is_isolated=True):  # That has a check of its own, as has `compute_target`.
        return
    probes, student_compute_target = student["probes"], student.compute_target
    is_correct = True
    with suppress(StudentError, AssertionError):
        targets = numbers(probes.call_function("compute_target", [0, 0], [[2, 3]] * 2, [1, 0], 0.9))
        student["contextlib"].ExitStack().enter_context(probes.patch_update_dependencies(1))
        student.compute_target = student_compute_target
        if targets.shape == (2,) and targets[0] == 0 and 1.5 < targets[1] <= 3:
            is_correct = uses_next_value(0, is_isolated=False) and not uses_next_value(1, is_isolated=False)
    require(is_correct, "`compute_target` is not given the batch's terminal flags and the discount, each in its place.")


def test_update_holds_target_fixed(student):
    """No gradient flows through the target."""

    def is_target_detached(is_isolated):
        return is_close(
            measure_q_change(student, make_batch(), None, is_isolated=is_isolated),
            measure_q_change(student, make_batch(), is_isolated=is_isolated),
        )

    # The gradient may be stopped in `update` itself, or in one of the functions that it calls.
    require(
        is_target_detached(True) or is_target_detached(False),
        "The network, as its own target network, learns differently from with a copy.",
    )


def test_update_starts_afresh(student):
    """An update does not depend on the gradient of the one before."""
    first_change, second_change = (
        measure_q_change(student, make_batch()),
        measure_q_change(student, make_batch(), repeats=2),
    )
    require(
        is_close(first_change, second_change), "From the same weights and batch, a second update took a different step."
    )


def test_update_is_batched(student):
    """An update calls the networks on whole batches."""
    small, large = (student["probes"].run_update(make_batch(size), WEIGHTS, WEIGHTS)[1] for size in (4, 12))
    require(large <= small, "A larger batch takes more network calls.", got=f"{small} for 4 rows, {large} for 12")


def test_target_network_is_a_copy(student):
    """The target network starts as a copy, and stays put when the network changes."""
    (network, target), (_, target_later) = student["probes"].get_target_network_weights()
    require(np.array_equal(network, target), "The target network does not start with the network's weights.")
    require(np.array_equal(target, target_later), "Changing the network's weights changed the target network's too.")


def test_target_network_follows(student):
    """`sync_target` moves the target network towards the network."""
    (network, target), (network_after, target_after) = student["probes"].get_synced_weights()
    gap, gap_after = np.abs(network - target).sum(), np.abs(network - target_after).sum()
    is_reversed = np.array_equal(target, target_after) and np.abs(network_after - target).sum() < gap
    require(not is_reversed, "`sync_target` moved the live network towards the target network.")
    require(np.array_equal(network, network_after), "`sync_target` changed the live network.")
    require(gap_after < gap, "The target network came no closer to the network.")
