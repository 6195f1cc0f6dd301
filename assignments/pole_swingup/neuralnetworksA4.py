"""A fully connected network for regression, with tanh hidden layers and a linear output layer."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import optimizers


class NeuralNetwork:
    """Inputs and targets are standardised with `X_means`, `X_stds`, `T_means` and `T_stds`.

    Those that you set are kept. The first call of `train` takes the others from its data.
    """

    def __init__(self, n_inputs: int, n_hiddens_each_layer: Sequence[int], n_outputs: int) -> None:
        self.n_inputs = n_inputs
        self.n_hiddens_each_layer = list(n_hiddens_each_layer)
        self.n_outputs = n_outputs
        sizes = [n_inputs, *n_hiddens_each_layer, n_outputs]
        self.shapes = [(1 + n_in, n_out) for n_in, n_out in pairwise(sizes)]  # Row 0 of each layer is its bias.
        self.all_weights = np.concatenate([np.random.normal(0, rows**-0.5, rows * n) for rows, n in self.shapes])
        self._layers(self.all_weights)[-1][:] = 0
        self.X_means = self.X_stds = self.T_means = self.T_stds = None
        self.optimizer_memory: dict[str, dict] = {}

    def __repr__(self) -> str:
        return f"NeuralNetwork({self.n_inputs}, {self.n_hiddens_each_layer}, {self.n_outputs})"

    def use(self, X: np.ndarray) -> np.ndarray:
        """Return the outputs, of shape (n, n_outputs), for inputs of shape (n, n_inputs)."""
        Y = self._forward(self._layers(self.all_weights), self._standard_inputs(X))[-1]
        return Y * _or(self.T_stds, 1) + _or(self.T_means, 0)

    def train(
        self,
        Xtrain: np.ndarray,
        Ttrain: np.ndarray,
        Xvalidate: np.ndarray | None,
        Tvalidate: np.ndarray | None,
        n_epochs: int,
        batch_size: int = -1,
        method: str = "sgd",
        learning_rate: float = 0.1,
        momentum: float = 0.9,
        verbose: bool = True,
    ) -> "NeuralNetwork":
        """Lower the mean squared error for `n_epochs` passes, going on from the present weights.

        `method` is "sgd", "adamw" or "scg". A pass takes one step for each `batch_size` rows, in random order;
        with -1, and always with "scg", it takes one step on all of them. Given validation data, the network ends
        with the weights of the pass that did best on it. Give None for both to end with the last.
        """
        if method not in ("sgd", "adamw", "scg"):
            raise ValueError(f'method is "sgd", "adamw" or "scg", not {method!r}')
        X, T = _table(Xtrain, self.n_inputs, "inputs"), _table(Ttrain, self.n_outputs, "targets")
        if len(X) != len(T) or len(X) == 0:
            raise ValueError(f"training needs one target for each input, and got {len(X)} inputs and {len(T)} targets")
        self.X_means, self.X_stds = _or(self.X_means, X.mean(axis=0)), _or(self.X_stds, _spread(X))
        self.T_means, self.T_stds = _or(self.T_means, T.mean(axis=0)), _or(self.T_stds, _spread(T))
        X, T = self._standard_inputs(X), self._standard_targets(T)

        step = getattr(optimizers, method)
        memory = {} if method == "scg" else self.optimizer_memory.setdefault(method, {})
        size = len(X) if batch_size <= 0 or method == "scg" else batch_size
        best_error, best_weights = np.inf, self.all_weights
        for epoch in range(1, n_epochs + 1):
            order = np.random.permutation(len(X))
            for start in range(0, len(X), size):
                rows = order[start : start + size]
                batch = {"X": X[rows], "T": T[rows]}
                error_f, gradient_f = partial(self.error, **batch), partial(self.gradient, **batch)
                step(self.all_weights, error_f, gradient_f, memory, learning_rate, momentum)
            if Xvalidate is not None:
                error = self.error(
                    self.all_weights, self._standard_inputs(Xvalidate), self._standard_targets(Tvalidate)
                )
                if error < best_error:
                    best_error, best_weights = error, self.all_weights.copy()
            if verbose and epoch % max(1, n_epochs // 10) == 0:
                print(f"{method}: epoch {epoch}, standardised RMSE {self.error(self.all_weights, X, T) ** 0.5:.5f}")
        self.all_weights[:] = best_weights
        return self

    def error(self, weights: np.ndarray, X: np.ndarray, T: np.ndarray) -> float:
        """Return the mean squared error that `weights` make on standardised data."""
        return float(np.mean((self._forward(self._layers(weights), X)[-1] - T) ** 2))

    def gradient(self, weights: np.ndarray, X: np.ndarray, T: np.ndarray) -> np.ndarray:
        """Return the gradient of `error` with respect to `weights`, by backpropagation."""
        layers = self._layers(weights)
        *inputs, Y = self._forward(layers, X)
        gradient = np.empty_like(weights)
        delta = (Y - T) * (2 / T.size)
        for index, part in reversed(list(enumerate(self._layers(gradient)))):
            part[0], part[1:] = delta.sum(axis=0), inputs[index].T @ delta
            if index > 0:
                delta = np.dot(delta, layers[index][1:].T) * (1 - inputs[index] ** 2)
        return gradient

    def _layers(self, vector: np.ndarray) -> list[np.ndarray]:
        """Return one matrix a layer, each a view of `vector`."""
        layers, start = [], 0
        for rows, columns in self.shapes:
            layers.append(vector[start : start + rows * columns].reshape(rows, columns))
            start += rows * columns
        return layers

    @staticmethod
    def _forward(layers: list[np.ndarray], X: np.ndarray) -> list[np.ndarray]:
        """Return `X` and the output of each layer."""
        outputs = [X]
        for W in layers:
            Z = outputs[-1] @ W[1:]
            Z += W[0]
            outputs.append(Z if W is layers[-1] else np.tanh(Z, out=Z))
        return outputs

    def _standard_inputs(self, X: np.ndarray) -> np.ndarray:
        return (_table(X, self.n_inputs, "inputs") - _or(self.X_means, 0)) / _or(self.X_stds, 1)

    def _standard_targets(self, T: np.ndarray) -> np.ndarray:
        return (_table(T, self.n_outputs, "targets") - self.T_means) / self.T_stds


def _table(values: np.ndarray, columns: int, name: str) -> np.ndarray:
    table = np.asarray(values, dtype=float)
    if table.ndim != 2 or table.shape[1] != columns:
        raise ValueError(f"the network's {name} must have shape (n, {columns}), not {table.shape}")
    return table


def _spread(table: np.ndarray) -> np.ndarray:
    stds = table.std(axis=0)
    return np.where(stds > 1e-12, stds, 1.0)


def _or(value: np.ndarray | None, default: np.ndarray | float) -> np.ndarray | float:
    return default if value is None else value
