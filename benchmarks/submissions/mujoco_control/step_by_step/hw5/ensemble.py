"""Several dynamics models that are used as one. `hw5/mbppo.py` has the `Model` class of the members."""

from collections.abc import Callable

import torch
from torch import Tensor


def make_members(make_model: Callable, size: int) -> list:
    """Problem 2C (extra). Return `size` independent models. Each call of `make_model()` draws new weights."""
    members = []
    for _ in range(size):
        members.append(make_model())
    return members


def fit_members(members: list, observations: Tensor, actions: Tensor, next_observations: Tensor) -> None:
    """Problem 2C (extra). Train every member once on all the data. A member's `fit` takes the same three tensors."""
    for member in members:
        member.fit(observations, actions, next_observations)


def predict_members(members: list, observations: Tensor, actions: Tensor, choices: Tensor) -> Tensor:
    """Problem 2C (extra). Return the next observations (N, O), row i as predicted by `members[choices[i]]`.

    `choices` holds integers and has shape (N,). A member's `predict` takes a batch of observations and of actions.
    """
    result = torch.zeros_like(observations)
    for i, member in enumerate(members):
        rows = choices == i
        if rows.any():
            result[rows] = member.predict(observations[rows], actions[rows])
    return result
