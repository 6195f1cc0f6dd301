"""A learned model of the simulator. N is the batch size, O the size of an observation, A that of an action."""

from collections.abc import Callable

import torch
from torch import Tensor

from hw5.records import Statistics


def normalise(values: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """Problem 2A. Shift and scale `values` (N, D) by `mean` and `std` (D,). An entry of `std` can be zero."""
    # BEGIN SOLUTION: Problem 2A, normalising
    return (values - mean) / (std + 1e-8)
    # END SOLUTION


def denormalise(values: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """Problem 2A. Undo `normalise`."""
    # BEGIN SOLUTION: Problem 2A, denormalising
    return values * (std + 1e-8) + mean
    # END SOLUTION


def training_pairs(
    observations: Tensor, actions: Tensor, next_observations: Tensor, stats: Statistics
) -> tuple[Tensor, Tensor]:
    """Problem 2A. Return the network's inputs (N, O + A) and targets (N, O), both normalised.

    An input is an observation followed by its action. A target is the change of state.
    """
    # BEGIN SOLUTION: Problem 2A, the model's inputs and targets
    inputs = normalise(torch.cat([observations, actions], dim=1), stats.input_mean, stats.input_std)
    targets = normalise(next_observations - observations, stats.change_mean, stats.change_std)
    return inputs, targets
    # END SOLUTION


def predict_next(network: Callable, observations: Tensor, actions: Tensor, stats: Statistics) -> Tensor:
    """Problem 2A. Return the next observations (N, O), by a `network` that was trained on `training_pairs`."""
    # BEGIN SOLUTION: Problem 2A, the model's prediction
    outputs = network(normalise(torch.cat([observations, actions], dim=1), stats.input_mean, stats.input_std))
    return observations + denormalise(outputs, stats.change_mean, stats.change_std)
    # END SOLUTION


def squared_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """Problem 2A. Return the batch's mean squared error as one number. Both arguments have shape (N, O)."""
    # BEGIN SOLUTION: Problem 2A, the squared loss
    return (predictions - targets).square().mean()
    # END SOLUTION


def l1_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """Problem 2B (extra). Return the batch's mean of the L1 norm of each row's error."""
    # BEGIN SOLUTION: Problem 2B, the L1 loss
    return (predictions - targets).abs().sum(dim=1).mean()
    # END SOLUTION


def l2_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """Problem 2B (extra). Return the batch's mean of the L2 norm, not squared, of each row's error."""
    # BEGIN SOLUTION: Problem 2B, the unsquared L2 loss
    return torch.linalg.vector_norm(predictions - targets, dim=1).mean()
    # END SOLUTION
