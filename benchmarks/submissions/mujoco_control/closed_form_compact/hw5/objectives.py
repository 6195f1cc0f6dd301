"""The policy's losses. Each returns one number, a mean over the batch, which the optimiser makes smaller."""

import torch
from torch import Tensor


def policy_gradient_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """Problem 1A. Return a loss whose gradient is minus the policy gradient. Both arguments have shape (N,)."""
    return -torch.mean(log_probs * advantages)


def surrogate_loss(ratios: Tensor, advantages: Tensor) -> Tensor:
    """Problem 1C. Return the importance-weighted loss. Both arguments have shape (N,)."""
    return -torch.mean(ratios * advantages)


def clipped_loss(ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """Problem 1D. Return PPO's clipped loss. The tensors have shape (N,), and `clip` is the handout's epsilon."""
    clipped = ratios.clamp(1 - clip, 1 + clip)
    return -torch.minimum(ratios * advantages, clipped * advantages).mean()


def with_entropy_bonus(loss: Tensor, entropies: Tensor, coefficient: float) -> Tensor:
    """Problem 1E. Return `loss`, a single number, changed so that it favours high `entropies`, of shape (N,)."""
    return loss - coefficient * entropies.mean()
