"""One state through a Keras network in microseconds. Keras is built for batches: `predict` takes about 50 ms a call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import keras
import numpy as np
from numpy.typing import ArrayLike

Function = Callable[[np.ndarray], np.ndarray]


def _softmax(x: np.ndarray) -> np.ndarray:
    powers = np.exp(x - x.max())
    return powers / powers.sum()


_ZERO = np.zeros((), np.float32)
_ACTIVATIONS: dict[Any, Function] = {
    keras.activations.linear: lambda x: x,
    keras.activations.relu: lambda x: np.maximum(x, _ZERO),
    keras.activations.tanh: np.tanh,
    keras.activations.sigmoid: lambda x: np.exp(-np.logaddexp(_ZERO, -x)),
    keras.activations.softmax: _softmax,
}
_LAYERS: dict[type, Function] = {
    keras.layers.ReLU: _ACTIVATIONS[keras.activations.relu],
    keras.layers.Softmax: _softmax,
}
_faithful: WeakKeyDictionary[keras.Model, bool] = WeakKeyDictionary()
_copies: dict[keras.Model, Function] | None = None


def run_one(network: keras.Model, state: ArrayLike) -> np.ndarray:
    """The network's output for one state, of shape (outputs,).

    A stack of Dense layers runs in NumPy. Any other network runs in Keras, about 30 times as slowly.
    """
    copies = {} if _copies is None else _copies
    function = copies.get(network)
    if function is None:
        function = copies[network] = _copy(network)
    return function(np.asarray(state, np.float32).ravel())


@contextmanager
def fixed_weights() -> Iterator[None]:
    """Promise that no network is trained inside this block, so that `run_one` need read the weights only once."""
    global _copies
    outer, _copies = _copies, {}
    try:
        yield
    finally:
        _copies = outer


def _copy(network: keras.Model) -> Function:
    def in_keras(x: np.ndarray) -> np.ndarray:
        return network.predict_on_batch(x[None])[0]

    stack = _stack(network)
    if stack is None:
        return in_keras

    def in_numpy(x: np.ndarray) -> np.ndarray:
        for kernel, bias, activation in stack:
            x = activation(x if kernel is None else x.dot(kernel) + bias)
        return x

    if network not in _faithful:
        # The list of layers does not show how they are wired, nor every setting of theirs.
        x = np.linspace(-3, 2, network.input_shape[-1], dtype=np.float32)
        try:
            _faithful[network] = np.allclose(in_numpy(x), network(x[None])[0], atol=1e-5)
        except ValueError:
            _faithful[network] = False
    return in_numpy if _faithful[network] else in_keras


def _stack(network: keras.Model) -> list[tuple[Any, Any, Function]] | None:
    """Each layer's kernel, bias and activation, or None if NumPy cannot stand in for some layer."""
    if not hasattr(network, "input_shape"):
        return None
    stack: list[tuple[Any, Any, Function]] = []
    for layer in network.layers:
        kind, activation = type(layer), _ACTIVATIONS.get(getattr(layer, "activation", None))
        if kind is keras.layers.Dense and activation:
            stack.append((layer.kernel.numpy(), layer.bias.numpy() if layer.use_bias else _ZERO, activation))
        elif kind is keras.layers.Activation and activation:
            stack.append((None, None, activation))
        elif kind in _LAYERS:
            stack.append((None, None, _LAYERS[kind]))
        elif kind not in (keras.layers.InputLayer, keras.layers.Dropout):
            return None
    return stack
