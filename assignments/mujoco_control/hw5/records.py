"""The bundles of tensors that your functions receive."""

from typing import NamedTuple

from torch import Tensor


class Statistics(NamedTuple):
    """The mean and standard deviation of each column of a dynamics model's training data."""

    input_mean: Tensor  # (O + A,): the observation, then the action
    input_std: Tensor
    change_mean: Tensor  # (O,): the change of state
    change_std: Tensor


class Batch(NamedTuple):
    """N transitions from SAC's replay buffer."""

    observations: Tensor  # (N, O)
    actions: Tensor  # (N, A)
    rewards: Tensor  # (N,)
    next_observations: Tensor  # (N, O)
    terminated: Tensor  # (N,): 1.0 where the next state is terminal, else 0.0; a time limit does not count
