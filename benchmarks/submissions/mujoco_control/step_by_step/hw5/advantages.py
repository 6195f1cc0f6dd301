"""How good each action turned out to be. Everything here is NumPy, and no function may change its arguments."""

import numpy as np


def discount_cumsum(rewards: np.ndarray, discount: float) -> np.ndarray:
    """Problem 1A. Return the discounted sum of the rewards from each step to the end of one episode.

    `rewards` and the result are floats of shape (T,). `discount` is between 0 and 1, both included.
    """
    out = np.zeros(len(rewards))
    running = 0.0
    for t in range(len(rewards) - 1, -1, -1):
        running = rewards[t] + discount * running
        out[t] = running
    return out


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
    adv = np.zeros(len(rewards))
    last = 0.0
    for t in reversed(range(len(rewards))):
        next_value = 0.0 if terminated[t] else next_values[t]
        delta = rewards[t] + discount * next_value - values[t]
        if terminated[t] or truncated[t]:
            last = 0.0
        last = delta + discount * gae_lambda * last
        adv[t] = last
    return adv
