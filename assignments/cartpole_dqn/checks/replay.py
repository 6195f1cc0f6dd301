"""Numbered transitions for the checks of the replay buffer."""

import numpy as np

from rlgrade.checks import numbers, require

BATCH_SIZE = 4


def make_transition(number, terminated=False, truncated=False):
    """Return a transition whose states and action encode `number` (from 1). Its reward is 1, as in CartPole."""
    state = np.full(4, number, dtype=np.float32)
    return state, number % 2, 1.0, state + 0.5, terminated, truncated


def sample_transitions(student, capacity, transitions):
    """Fill a new buffer, and return its length and five arrays that hold the rows of 30 batches."""
    length, batches = student["probes"].sample_buffer(capacity, transitions, BATCH_SIZE, 30)
    shapes, expected = (
        [np.shape(part) for part in batches[0]],
        [(BATCH_SIZE, 4), (BATCH_SIZE,), (BATCH_SIZE,), (BATCH_SIZE, 4), (BATCH_SIZE,)],
    )
    require(shapes == expected, f"A batch of {BATCH_SIZE} has the wrong shapes.", got=shapes, expected=expected)
    return length, [numbers(np.concatenate(column)) for column in zip(*batches, strict=True)]
