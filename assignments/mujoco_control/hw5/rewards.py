"""The rewards of Parts 1 and 2.

Each depends only on the observation before the step and the action, so it also applies to imagined steps. The
functions take one step or a batch of them.
"""

import numpy as np


def half_cheetah(observation: np.ndarray, action: np.ndarray) -> np.ndarray:
    """Forward speed, less the effort."""
    return observation[..., 8] - 0.1 * (action * action).sum(-1)


def hopper(observation: np.ndarray, action: np.ndarray) -> np.ndarray:
    """Forward speed, less the effort, with a bonus for keeping the torso 1.3 m high."""
    return observation[..., 5] - 0.1 * (action * action).sum(-1) - 3 * (observation[..., 0] - 1.3) ** 2 + 1


def swimmer(observation: np.ndarray, action: np.ndarray) -> np.ndarray:
    """Forward speed, less a little for the effort."""
    return observation[..., 3] - 0.0001 * (action * action).sum(-1)


def inverted_pendulum(observation: np.ndarray, action: np.ndarray) -> np.ndarray:
    """1 with the pole upright, falling to about 0 with it flat, less a little for the effort."""
    return np.exp(-4 * np.abs(observation[..., 1])) - 0.01 * (action * action).sum(-1)


REWARDS = {"HalfCheetah": half_cheetah, "Hopper": hopper, "Swimmer": swimmer, "InvertedPendulum": inverted_pendulum}
