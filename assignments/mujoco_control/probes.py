"""Calls your functions for the checks, and returns plain numbers. There is nothing here for you to change."""

import importlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from hw5.networks import MLP


def _import_attribute(name: str) -> Any:
    module, attribute = name.split(".")
    return getattr(importlib.import_module(f"hw5.{module}"), attribute)


def _to_tensors(arguments: dict[str, Any]) -> dict[str, Any]:
    """Convert the lists and arrays in `arguments` to tensors."""
    return {
        name: torch.tensor(value, dtype=torch.float32) if isinstance(value, list | np.ndarray) else value
        for name, value in arguments.items()
    }


def _observe(call: Callable[[], Any], tensors: dict[str, Any], variables: list[str]) -> dict[str, Any]:
    """Return the result, the gradient of its sum with respect to each of `variables`, and what was overwritten."""
    leaves = [tensors[name].requires_grad_() for name in variables]
    # Functions get what a network would give them: a result with a history, not a leaf.
    tensors |= {name: leaf.clone() for name, leaf in zip(variables, leaves, strict=True)}
    before = {name: value.detach().clone() for name, value in tensors.items() if isinstance(value, Tensor)}
    result = call()
    gradients = None
    if variables and isinstance(result, Tensor) and result.requires_grad:
        gradients = torch.autograd.grad(result.sum(), leaves, allow_unused=True, materialize_grads=True)
    parts = result if isinstance(result, tuple | list) else [result]
    return {
        "value": result,
        "tensor": all(isinstance(part, Tensor) for part in parts),
        "types": [str(getattr(part, "dtype", None)) for part in parts],
        "gradients": gradients and dict(zip(variables, gradients, strict=True)),
        "changed": [name for name, value in before.items() if not torch.equal(value, tensors[name])],
    }


def differentiate(function: str, variables: list[str], arguments: dict[str, Any]) -> dict[str, Any]:
    tensors = _to_tensors(arguments)
    return _observe(lambda: _import_attribute(function)(*tensors.values()), tensors, variables)


def fit_baseline(batches: list[tuple]) -> Any:
    baseline = _import_attribute("baseline.LinearBaseline")()
    for batch in batches:
        baseline.fit(*batch)
    return baseline.weights


def predict_baseline(weights: np.ndarray | None, observations: np.ndarray, times: np.ndarray) -> Any:
    baseline = _import_attribute("baseline.LinearBaseline")()
    if weights is not None:
        with suppress(Exception):  # `fit` has checks of its own. It runs for any other state that it sets.
            baseline.fit(observations.copy(), times.copy(), np.zeros(len(times)))
        baseline.weights = weights
    return baseline.predict(observations, times)


def _build_record(name: str, tensors: dict[str, Tensor]) -> Any:
    record = _import_attribute(f"records.{name}")
    return record(*(tensors[field] for field in record._fields))


def _build_linear_network(matrix: Tensor) -> MLP:
    """Return an MLP that multiplies its concatenated inputs by `matrix`."""
    network = MLP(matrix.shape).requires_grad_(False)
    network.layers[0].weight.copy_(matrix.T)
    network.layers[0].bias.zero_()
    return network


def _patch_scaling(uses_student_scaling: bool) -> AbstractContextManager:
    """Stub your scaling functions unless `uses_student_scaling`, so that a fault fails only their own checks."""
    if uses_student_scaling:
        return nullcontext()
    return patch.multiple(
        importlib.import_module("hw5.dynamics"),
        normalise=lambda values, mean, std, *_, **__: values.sub(mean).div(std),
        denormalise=lambda values, mean, std, *_, **__: torch.addcmul(mean, values, std),
    )


def probe_training_pairs(arguments: dict[str, Any], uses_student_scaling: bool) -> dict[str, Any]:
    tensors = _to_tensors(arguments)
    inputs = (
        tensors["observations"],
        tensors["actions"],
        tensors["next_observations"],
        _build_record("Statistics", tensors),
    )
    with _patch_scaling(uses_student_scaling):
        return _observe(lambda: _import_attribute("dynamics.training_pairs")(*inputs), tensors, [])


def probe_predict_next(arguments: dict[str, Any], uses_student_scaling: bool) -> dict[str, Any]:
    """The network multiplies its input by the matrix `network`."""
    tensors = _to_tensors(arguments)
    inputs = (
        _build_linear_network(tensors["network"]),
        tensors["observations"],
        tensors["actions"],
        _build_record("Statistics", tensors),
    )
    with _patch_scaling(uses_student_scaling):
        return _observe(lambda: _import_attribute("dynamics.predict_next")(*inputs), tensors, [])


def probe_q_targets(arguments: dict[str, Any]) -> dict[str, Any]:
    """The target network adds up the entries of an observation."""
    tensors = _to_tensors(arguments)
    target = _build_linear_network(torch.ones(tensors["observations"].shape[1], 1))
    return _observe(
        lambda: _import_attribute("critics.q_targets")(target, _build_record("Batch", tensors), tensors["discount"]),
        tensors,
        [],
    )


def probe_min_q(arguments: dict[str, Any]) -> dict[str, Any]:
    """Each Q-function is the observation plus the action times its slope."""
    tensors = _to_tensors(arguments)
    pair = [
        _build_linear_network(torch.tensor([[1.0], [slope]]))
        for slope in (tensors["first_slope"], tensors["second_slope"])
    ]
    return _observe(
        lambda: _import_attribute("critics.min_q")(*pair, tensors["observations"], tensors["actions"]),
        tensors,
        ["actions"],
    )


class _Member:  # The name appears in an exception that mistakes.json matches.
    """A model that records its training data, and predicts the observation plus `gain` times the action sum."""

    def __init__(self, gain: float = 0.0) -> None:
        self.network = MLP([4, 1])
        self.gain = gain
        self.batches: list[Tensor] = []

    def fit(self, observations: Tensor, actions: Tensor, next_observations: Tensor) -> None:
        self.batches.append(torch.cat([observations, actions, next_observations], dim=1))

    def predict(self, observations: Tensor, actions: Tensor) -> Tensor:
        return observations + self.gain * actions.sum(1, keepdim=True)


def _identify_weights(networks: Any, expected_type: type) -> Any:
    """Return the address and values of each network's weights, or None if `networks` has the wrong type."""
    is_sequence = isinstance(networks, list | tuple | torch.nn.ModuleList)
    if not is_sequence or not all(isinstance(network, expected_type) for network in networks):
        return None
    weights = [getattr(network, "network", network).layers[0].weight for network in networks]
    return [(weight.data_ptr(), tuple(weight.flatten().tolist())) for weight in weights]


def make_members(size: int) -> Any:
    return _identify_weights(_import_attribute("ensemble.make_members")(_Member, size), _Member)


def make_q_functions() -> Any:
    return _identify_weights(_import_attribute("critics.make_q_functions")(lambda: MLP([4, 1])), MLP)


def fit_members(size: int, arguments: dict[str, Any]) -> list[list[Tensor]]:
    members = [_Member() for _ in range(size)]
    _import_attribute("ensemble.fit_members")(list(members), *_to_tensors(arguments).values())
    return [member.batches for member in members]


def predict_members(arguments: dict[str, Any]) -> dict[str, Any]:
    tensors = _to_tensors(arguments)
    members, tensors["choices"] = [_Member(gain) for gain in tensors["gains"].tolist()], tensors["choices"].long()
    predict = _import_attribute("ensemble.predict_members")
    return _observe(
        lambda: predict(members, tensors["observations"], tensors["actions"], tensors["choices"]), tensors, []
    )
