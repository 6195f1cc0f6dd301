"""How good each action turned out to be. Everything here is NumPy, and no function may change its arguments."""

import numpy as np


def discount_cumsum(rewards: np.ndarray, discount: float) -> np.ndarray:
    """Problem 1A. Return the discounted sum of the rewards from each step to the end of one episode.

    `rewards` and the result are floats of shape (T,). `discount` is between 0 and 1, both included.
    """
    returns = np.zeros(len(rewards))
    ahead = 0.0
    for t in reversed(range(len(rewards))):
        returns[t] = ahead = rewards[t] + discount * ahead
    return returns


def gae(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    discount: float,
    gae_lambda: float,
) -> np.ndarray:
    """Problem 1F (extra). Return the generalised advantage estimate of each step.

    Every array has shape (N,) and holds several whole episodes, one after another. `values[t]` is the value of the
    state before step t and `next_values[t]` that of the state after it. `terminated[t]` is True if step t reached a
    terminal state, and `truncated[t]` is True if the time limit cut the episode there.
    """
    deltas = rewards + discount * np.where(terminated, 0.0, next_values) - values
    ends = np.flatnonzero(np.logical_or(terminated, truncated))
    episodes = np.split(deltas, ends + 1)
    return np.concatenate([discount_cumsum(episode, discount * gae_lambda) for episode in episodes])
