"""Hidden checks: other constants, longer sequences and larger batches."""

import numpy as np
from hypothesis import strategies as st
from pong_checks import (
    GRID_SIZE,
    OBSERVE,
    TOLERANCE,
    compute_targets,
    get_new_frame,
    get_next_state,
    get_square_centres,
    make_image,
    make_state,
    measure_action_shares,
    read_frame_labels,
    run_step,
)

from rlgrade.checks import cases, expect, numbers, one_of


@cases(n=4, epsilon=st.sampled_from([0.15, 0.4, 0.6, 1.0]))
def test_action_other_epsilons(student, epsilon):
    """Epsilon is the probability of a uniformly random action."""
    shares = measure_action_shares(student, [-0.03, -0.02, -0.01], epsilon, 50 * OBSERVE + 7)
    expected = np.array([0, 0, 1 - epsilon]) + epsilon / 3
    reason = "These are the shares of actions 0, 1 and 2 in many calls after observing. The best action is 2."
    expect(shares, expected, reason, rtol=0, atol=TOLERANCE)


@cases(n=4, observe=st.sampled_from([3, 30]), explore=st.sampled_from([4, 16]))
def test_epsilon_other_schedules(student, observe, explore):
    """The whole schedule follows the constants."""
    student["probes"].override_constants(OBSERVE=observe, EXPLORE=explore, INITIAL_EPSILON=0.875, FINAL_EPSILON=0.375)
    steps = observe + explore + 5
    got = student["probes"].get_epsilon_schedule(steps)
    step = 0.5 / explore
    # A function that answers 1 while observing starts its descent from there.
    starts = (0.875, 1.0) if np.all(numbers(got[0]) == 1) else (0.875,)
    schedules = [
        np.maximum(start - step * np.maximum(np.arange(steps) - observe + early, 0), floor)
        for start in starts
        for early in (1, 0)
        for floor in (0.375, 0.375 - step)
    ]
    reason = "This is epsilon after each step from t = OBSERVE + 1, with INITIAL_EPSILON 0.875 and FINAL_EPSILON 0.375."
    expect(got[observe + 1 :], one_of(*(schedule[observe + 1 :] for schedule in schedules)), reason)


def test_frame_threshold(student):
    """Every colour with a grey level above 1 is lit, and nothing darker."""
    image = np.zeros((GRID_SIZE, GRID_SIZE, 3), np.uint8)
    image[0] = (1, 1, 0), (3, 3, 3), (255, 0, 0), (0, 255, 0), (0, 0, 255)
    reason = "The squares are nearly black (1, 1, 0), dark grey (3, 3, 3), red, green and blue."
    expect(get_square_centres(get_new_frame(student, image))[0], [0, 255, 255, 255, 255], reason)


@cases(n=2, terminal=st.booleans())
def test_frame_sequence(student, terminal):
    """Over several frames, the state holds the last four in order."""
    state = make_state([1, 1, 1, 1])
    for label in 2, 3, 4, 5:
        step = run_step(student, label % 3, state, make_image(label), terminal=terminal and label == 5)
        state = get_next_state(step).astype(np.uint8)
    expect(
        read_frame_labels(state), one_of([2, 3, 4, 5], [5, 4, 3, 2]), "The game began with frame 1, then showed 2 to 5."
    )


transition = st.tuples(st.integers(-2, 2), st.lists(st.integers(-40, 40), min_size=3, max_size=3), st.booleans())


@cases(n=20, gamma=st.sampled_from([0.9, 0.25, 0.99]), batch=st.lists(transition, min_size=2, max_size=6))
def test_target_any_batch(student, gamma, batch):
    """The targets are right for other batches and discounts."""
    expected = [reward if terminal else reward + gamma * max(values) for reward, values, terminal in batch]
    expect(
        compute_targets(student, gamma, *zip(*batch, strict=True)),
        expected,
        "Each is (reward, next Q-values, terminal).",
    )
