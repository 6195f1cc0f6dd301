"""SAC's value functions. Mind the shapes: every network returns (N, 1), while rewards and log-likelihoods are (N,)."""

from collections.abc import Callable

import torch
from torch import Tensor

from hw5.records import Batch


def q_targets(target_value_function: Callable, batch: Batch, discount: float) -> Tensor:
    """Problem 3A.1 (extra). Return what Q should be for each transition of `batch`, of shape (N,) or (N, 1).

    `target_value_function(observations)` is the target network. Its weights are frozen.
    """
    next_values = target_value_function(batch.next_observations).flatten()
    return batch.rewards + discount * (1 - batch.terminated) * next_values


def q_loss(q_values: Tensor, targets: Tensor) -> Tensor:
    """Problem 3A.1 (extra). Return a Q-function's loss, as one number. `q_values` is (N, 1) and `targets` is (N,)."""
    return (q_values.flatten() - targets.flatten()).square().mean()


def value_loss(values: Tensor, q_values: Tensor, log_probs: Tensor, alpha: float) -> Tensor:
    """Problem 3A.2 (extra). Return the value function's loss, as one number. Its gradient must reach only `values`.

    `values` (N, 1) is V(s). `q_values` (N, 1) and `log_probs` (N,) are for actions freshly drawn from the policy at s.
    """
    soft_values = (q_values.flatten() - alpha * log_probs.flatten()).detach()
    return (values.flatten() - soft_values).square().mean()


def make_q_functions(make_q_function: Callable) -> tuple:
    """Problem 3A.3 (extra). Return two independent Q-functions. Each call of `make_q_function()` draws new weights."""
    return make_q_function(), make_q_function()


def min_q(first: Callable, second: Callable, observations: Tensor, actions: Tensor) -> Tensor:
    """Problem 3A.3 (extra). Return the lower of the two Q-values in each row, of shape (N, 1) or (N,).

    The policy learns from the gradient of the result with respect to `actions`.
    """
    return torch.minimum(first(observations, actions), second(observations, actions))
