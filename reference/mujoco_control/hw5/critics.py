"""SAC's value functions. Mind the shapes: every network returns (N, 1), while rewards and log-likelihoods are (N,)."""

from collections.abc import Callable

import torch
from torch import Tensor

from hw5.records import Batch


def q_targets(target_value_function: Callable, batch: Batch, discount: float) -> Tensor:
    """Problem 3A.1 (extra). Return what Q should be for each transition of `batch`, of shape (N,) or (N, 1).

    `target_value_function(observations)` is the target network. Its weights are frozen.
    """
    # BEGIN SOLUTION: Problem 3A.1, the Q targets
    future = target_value_function(batch.next_observations).squeeze(1)
    return batch.rewards + discount * (1 - batch.terminated) * future
    # END SOLUTION


def q_loss(q_values: Tensor, targets: Tensor) -> Tensor:
    """Problem 3A.1 (extra). Return a Q-function's loss, as one number. `q_values` is (N, 1) and `targets` is (N,)."""
    # BEGIN SOLUTION: Problem 3A.1, the Q loss
    return torch.nn.functional.mse_loss(q_values.squeeze(1), targets)
    # END SOLUTION


def value_loss(values: Tensor, q_values: Tensor, log_probs: Tensor, alpha: float) -> Tensor:
    """Problem 3A.2 (extra). Return the value function's loss, as one number. Its gradient must reach only `values`.

    `values` (N, 1) is V(s). `q_values` (N, 1) and `log_probs` (N,) are for actions freshly drawn from the policy at s.
    """
    # BEGIN SOLUTION: Problem 3A.2, the V loss
    soft_values = (q_values.squeeze(1) - alpha * log_probs).detach()
    return torch.nn.functional.mse_loss(values.squeeze(1), soft_values)
    # END SOLUTION


def make_q_functions(make_q_function: Callable) -> tuple:
    """Problem 3A.3 (extra). Return two independent Q-functions. Each call of `make_q_function()` draws new weights."""
    # BEGIN SOLUTION: Problem 3A.3, two Q-functions
    return make_q_function(), make_q_function()
    # END SOLUTION


def min_q(first: Callable, second: Callable, observations: Tensor, actions: Tensor) -> Tensor:
    """Problem 3A.3 (extra). Return the lower of the two Q-values in each row, of shape (N, 1) or (N,).

    The policy learns from the gradient of the result with respect to `actions`.
    """
    # BEGIN SOLUTION: Problem 3A.3, the minimum of two Q-functions
    return torch.minimum(first(observations, actions), second(observations, actions))
    # END SOLUTION
