"""The policy's losses. Each returns one number, a mean over the batch, which the optimiser makes smaller."""

import torch
from torch import Tensor


def policy_gradient_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """Problem 1A. Return a loss whose gradient is minus the policy gradient. Both arguments have shape (N,)."""
    # BEGIN SOLUTION: Problem 1A, the policy-gradient loss
    return -(log_probs * advantages).mean()
    # END SOLUTION


def surrogate_loss(ratios: Tensor, advantages: Tensor) -> Tensor:
    """Problem 1C. Return the importance-weighted loss. Both arguments have shape (N,)."""
    # BEGIN SOLUTION: Problem 1C, the surrogate loss
    return -(ratios * advantages).mean()
    # END SOLUTION


def clipped_loss(ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """Problem 1D. Return PPO's clipped loss. The tensors have shape (N,), and `clip` is the handout's epsilon."""
    # BEGIN SOLUTION: Problem 1D, the clipped objective
    bounded = ratios.clamp(1 - clip, 1 + clip)
    return -torch.minimum(ratios * advantages, bounded * advantages).mean()
    # END SOLUTION


def with_entropy_bonus(loss: Tensor, entropies: Tensor, coefficient: float) -> Tensor:
    """Problem 1E. Return `loss`, a single number, changed so that it favours high `entropies`, of shape (N,)."""
    # BEGIN SOLUTION: Problem 1E, the entropy bonus
    return loss - coefficient * entropies.mean()
    # END SOLUTION
