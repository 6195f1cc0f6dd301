"""The policy's distribution: a Gaussian with a diagonal covariance. N is the batch size, A the size of an action."""

import math

import torch
from torch import Tensor


def log_likelihood(actions: Tensor, means: Tensor, log_stds: Tensor) -> Tensor:
    """Problem 1A. Return the log-density of each action under its own Gaussian.

    All three arguments have shape (N, A). The result has shape (N,).
    """
    z = (actions - means) * torch.exp(-log_stds)
    return (-0.5 * z.square() - log_stds - 0.5 * math.log(2 * math.pi)).sum(dim=-1)


def likelihood_ratio(new_log_probs: Tensor, old_log_probs: Tensor) -> Tensor:
    """Problem 1C. Return how many times likelier each action is under the new policy than under the old.

    Both arguments and the result have shape (N,). Log-likelihoods can be as low as -1000.
    """
    return torch.exp(new_log_probs - old_log_probs)


def entropy(log_stds: Tensor) -> Tensor:
    """Problem 1E. Return the entropy of each Gaussian, in nats.

    `log_stds` has shape (N, A). The result has shape (N,).
    """
    return (log_stds + 0.5 * math.log(2 * math.pi * math.e)).sum(dim=-1)
