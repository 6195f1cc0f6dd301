"""A learned model of the simulator. N is the batch size, O the size of an observation, A that of an action."""

from collections.abc import Callable

import torch
from torch import Tensor

from hw5.records import Statistics

EPS = 1e-6


def normalise(values: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """Problem 2A. Shift and scale `values` (N, D) by `mean` and `std` (D,). An entry of `std` can be zero."""
    return (values - mean) / (std + EPS)


def denormalise(values: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """Problem 2A. Undo `normalise`."""
    return values * (std + EPS) + mean


def _inputs(observations: Tensor, actions: Tensor, stats: Statistics) -> Tensor:
    return normalise(torch.cat([observations, actions], dim=1), stats.input_mean, stats.input_std)


def training_pairs(
    observations: Tensor, actions: Tensor, next_observations: Tensor, stats: Statistics
) -> tuple[Tensor, Tensor]:
    """Problem 2A. Return the network's inputs (N, O + A) and targets (N, O), both normalised.

    An input is an observation followed by its action. A target is the change of state.
    """
    targets = normalise(next_observations - observations, stats.change_mean, stats.change_std)
    return _inputs(observations, actions, stats), targets


def predict_next(network: Callable, observations: Tensor, actions: Tensor, stats: Statistics) -> Tensor:
    """Problem 2A. Return the next observations (N, O), by a `network` that was trained on `training_pairs`."""
    change = network(_inputs(observations, actions, stats))
    return observations + denormalise(change, stats.change_mean, stats.change_std)


def squared_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """Problem 2A. Return the batch's mean squared error as one number. Both arguments have shape (N, O)."""
    return (predictions - targets).square().sum(dim=1).mean()


def l1_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """Problem 2B (extra). Return the batch's mean of the L1 norm of each row's error."""
    return (predictions - targets).abs().sum(dim=1).mean()


def l2_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """Problem 2B (extra). Return the batch's mean of the L2 norm, not squared, of each row's error."""
    return torch.linalg.vector_norm(predictions - targets, dim=1).mean()
