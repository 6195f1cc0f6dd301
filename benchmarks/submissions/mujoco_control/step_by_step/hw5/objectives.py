"""The policy's losses. Each returns one number, a mean over the batch, which the optimiser makes smaller."""

import torch
from torch import Tensor


def policy_gradient_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """Problem 1A. Return a loss whose gradient is minus the policy gradient. Both arguments have shape (N,)."""
    weighted = log_probs * advantages
    return -weighted.mean()


def surrogate_loss(ratios: Tensor, advantages: Tensor) -> Tensor:
    """Problem 1C. Return the importance-weighted loss. Both arguments have shape (N,)."""
    objective = torch.mean(ratios * advantages)
    return -objective


def clipped_loss(ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """Problem 1D. Return PPO's clipped loss. The tensors have shape (N,), and `clip` is the handout's epsilon."""
    unclipped = ratios * advantages
    clipped = torch.clamp(ratios, 1 - clip, 1 + clip) * advantages
    worst = torch.min(unclipped, clipped)
    return -worst.mean()


def with_entropy_bonus(loss: Tensor, entropies: Tensor, coefficient: float) -> Tensor:
    """Problem 1E. Return `loss`, a single number, changed so that it favours high `entropies`, of shape (N,)."""
    bonus = coefficient * entropies.mean()
    return loss - bonus
