"""How good each action turned out to be. Everything here is NumPy, and no function may change its arguments."""

import numpy as np


def discount_cumsum(rewards: np.ndarray, discount: float) -> np.ndarray:
    """Problem 1A. Return the discounted sum of the rewards from each step to the end of one episode.

    `rewards` and the result are floats of shape (T,). `discount` is between 0 and 1, both included.
    """
    # BEGIN SOLUTION: Problem 1A, discounted returns
    sums, ahead = [], 0.0
    for reward in reversed(rewards.tolist()):
        ahead = reward + discount * ahead
        sums.append(ahead)
    return np.array(sums[::-1])
    # END SOLUTION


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
    # BEGIN SOLUTION: Problem 1F, generalised advantage estimation
    errors = rewards + discount * next_values * ~terminated - values
    decays = discount * gae_lambda * ~(terminated | truncated)
    estimates, later = [], 0.0
    for error, decay in zip(errors[::-1].tolist(), decays[::-1].tolist(), strict=True):
        later = error + decay * later
        estimates.append(later)
    return np.array(estimates[::-1])
    # END SOLUTION
