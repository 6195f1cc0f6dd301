"""The policy's distribution: a Gaussian with a diagonal covariance. N is the batch size, A the size of an action."""

import math

import torch
from torch import Tensor


def log_likelihood(actions: Tensor, means: Tensor, log_stds: Tensor) -> Tensor:
    """Problem 1A. Return the log-density of each action under its own Gaussian.

    All three arguments have shape (N, A). The result has shape (N,).
    """
    stds = torch.exp(log_stds)
    z = (actions - means) / stds
    per_dim = -0.5 * z**2 - log_stds - 0.5 * math.log(2 * math.pi)
    return per_dim.sum(dim=1)


def likelihood_ratio(new_log_probs: Tensor, old_log_probs: Tensor) -> Tensor:
    """Problem 1C. Return how many times likelier each action is under the new policy than under the old.

    Both arguments and the result have shape (N,). Log-likelihoods can be as low as -1000.
    """
    log_ratio = new_log_probs - old_log_probs
    return torch.exp(log_ratio)


def entropy(log_stds: Tensor) -> Tensor:
    """Problem 1E. Return the entropy of each Gaussian, in nats.

    `log_stds` has shape (N, A). The result has shape (N,).
    """
    per_dim = log_stds + 0.5 * math.log(2 * math.pi * math.e)
    return per_dim.sum(dim=-1)
