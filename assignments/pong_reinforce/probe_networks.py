"""For the probes: finding an agent's networks, reading their layers, and setting what they output."""

from contextlib import suppress
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import keras
import numpy as np
import pong_reinforce as notebook
import tensorflow as tf

# Large states need only tiny weights in the last layer, so a penalty on weights adds next to nothing to its gradient.
STATE_SIZE = 10_000
MAX_OUTPUTS = 15  # A model that ends in more is the hidden part of another.
MAX_NESTING = 3  # How deep in the agent's attributes a network is looked for.


def find_networks(agent: Any) -> dict[str, keras.Model]:
    """Return the networks of `agent` by role, whatever they are called and wherever it keeps them."""
    models = [model for model in _find_models(vars(agent), MAX_NESTING) if get_last_layer(model)]

    def rank_as_policy(model: keras.Model) -> tuple[int, ...]:
        calls, result = trace_layers(model, np.eye(7))
        return (
            model is getattr(agent, "policy_net", 0),
            model is not getattr(agent, "value_net", 0),
            calls[-1].layer.units,
            infer_activation(calls[-1], result) != "linear",
        )

    if not models:
        return {}
    policy = max(models, key=rank_as_policy)
    others = [model for model in models if get_last_layer(model) is not get_last_layer(policy)]
    return {"policy": policy} | ({"value": min(others, key=rank_as_policy)} if others else {})


def _find_models(container: Any, depth: int) -> list[keras.Model]:
    """Return the Keras models in `container`, or in an object of one of the notebook's classes."""
    if isinstance(container, keras.Model):
        return [container]
    if isinstance(container, dict):
        members = list(container.values())
    elif isinstance(container, list | tuple):
        members = list(container)
    elif isinstance(container, SimpleNamespace) or type(container).__module__ == notebook.RLAgent.__module__:
        members = [getattr(container, name, None) for name in getattr(container, "__slots__", None) or vars(container)]
    else:
        return []
    if depth == 0:
        return []
    return [model for member in members for model in _find_models(member, depth - 1)]


class _LayerCall(NamedTuple):
    layer: keras.layers.Dense
    inputs: np.ndarray
    outputs: np.ndarray


def trace_layers(network: keras.Model, states: np.ndarray) -> tuple[list[_LayerCall], np.ndarray]:
    """Return the Dense layers that `states` pass through, in order, and the network's result."""
    calls, call, eager = [], keras.layers.Dense.call, tf.config.functions_run_eagerly()

    def record_call(layer: keras.layers.Dense, inputs: Any, **keywords: Any) -> Any:
        outputs = call(layer, inputs, **keywords)
        calls.append(_LayerCall(layer, np.asarray(inputs, float), np.asarray(outputs, float)))
        return outputs

    tf.config.run_functions_eagerly(True)
    try:
        if not network.built:
            network(states.astype(np.float32))
        with patch.object(keras.layers.Dense, "call", record_call):
            result = network(states.astype(np.float32))
    finally:
        tf.config.run_functions_eagerly(eager)
    return calls, np.asarray(result, float).reshape(len(states), -1)


@cache
def get_last_layer(network: keras.Model) -> Any:
    """Return the output layer, or None if the model does not turn states into a few numbers by Dense layers."""
    with suppress(TypeError, ValueError):
        calls, _ = trace_layers(network, np.eye(7))
        if calls and calls[-1].layer.units <= MAX_OUTPUTS:
            return calls[-1].layer
    return None


def infer_activation(call: _LayerCall, next_inputs: np.ndarray) -> str:
    """Return the activation that the layer declares, or else the one that maps its outputs to `next_inputs`."""
    declared = getattr(call.layer.activation, "__name__", type(call.layer.activation).__name__).lower()
    if declared != "linear":
        return declared
    if next_inputs.shape == call.outputs.shape:
        for name in ("linear", "sigmoid", "softmax", "log_softmax", "tanh"):
            if np.allclose(keras.activations.get(name)(tf.constant(call.outputs)), next_inputs, atol=1e-4):
                return name
    return "relu" if next_inputs.min() == 0 else "other"


def choose_separable_states(networks: list[keras.Model], count: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return `count` states with well-conditioned features, and each network's last-layer inputs for them."""
    pool = np.random.RandomState(0).normal(0, STATE_SIZE, (16, count, 7)).astype(np.float32)
    for network in networks:
        _remove_noise(network)
        for call in trace_layers(network, np.eye(7))[0][:-1]:  # Without activations, it could tell only 8 states apart.
            if call.layer.activation is keras.activations.linear:
                call.layer.activation = keras.activations.relu
    features = [_compute_features(network, pool.reshape(-1, 7)).reshape(16, count, -1) for network in networks]
    best = np.argmax(
        np.min([np.linalg.svd(network_features, compute_uv=False)[:, -1] for network_features in features], axis=0)
    )
    return pool[best], [network_features[best] for network_features in features]


def _remove_noise(layer: keras.Layer) -> None:
    """Dropout, batch statistics and penalties are no part of the algorithm that is being checked."""
    layer.activity_regularizer = None
    for weight in layer.weights:
        weight.regularizer = None
    if isinstance(layer, keras.layers.Dropout | keras.layers.GaussianDropout):
        layer.rate = 0
    if isinstance(layer, keras.layers.GaussianNoise):
        layer.stddev = 0
    if isinstance(layer, keras.layers.BatchNormalization):
        layer.trainable = False
    for inner in getattr(layer, "layers", []):
        _remove_noise(inner)


def _compute_features(network: keras.Model, states: np.ndarray) -> np.ndarray:
    calls, _ = trace_layers(network, states)
    if calls[-1].layer.use_bias:
        return np.column_stack([calls[-1].inputs, np.ones(len(states))])
    return calls[-1].inputs


def to_logits(probabilities: list[float]) -> np.ndarray:
    return np.log(np.divide(probabilities, np.subtract(1, probabilities)))


def set_outputs(network: keras.Model, features: np.ndarray, outputs: np.ndarray) -> None:
    """Set the last layer so that its last unit, before any activation, gives `outputs`, and any other unit 0."""
    last = get_last_layer(network)
    weights = np.zeros((features.shape[1], last.units), np.float32)
    weights[:, -1] = np.linalg.lstsq(features, outputs, rcond=1e-6)[0]
    last.set_weights([weights[:-1], weights[-1]] if last.use_bias else [weights])
