"""For the probes: temporary changes to Keras and TensorFlow that show what training would do."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import keras
import numpy as np
import tensorflow as tf
from fast_network import run_one
from probe_networks import get_last_layer


class GradientRecorder:
    """Records the first gradient of a network's last layer in TensorFlow variables, which compiled code can set."""

    def __init__(self, network: keras.Model) -> None:
        self.network, self.weights = network, get_last_layer(network).trainable_weights
        self.gradients = [tf.Variable(np.zeros(weight.shape)) for weight in self.weights]
        self.rate = tf.Variable(0.0, dtype=tf.float64)
        self.count = tf.Variable(0)

    def record(self, gradients: dict[int, Any], rate: Any) -> None:
        """Record one update. `gradients` are keyed by the id of their weights."""
        layer_gradients = [gradients.get(id(weight)) for weight in self.weights]
        if layer_gradients[0] is None:
            return
        for variable, new in zip([self.rate, *self.gradients], [rate, *layer_gradients], strict=True):
            if new is not None:
                variable.assign(tf.where(self.count == 0, tf.cast(new, tf.float64), variable))
        self.count.assign_add(1)

    def report(self, features: np.ndarray, sign: int) -> dict[str, Any]:
        """Return the update count since the last report and, for the first update, its rate and slope at each state."""
        count = int(self.count)
        self.count.assign(0)
        if not count:
            return {"updates": 0}
        gradient = np.vstack([variable.numpy() for variable in self.gradients])[:, -1]
        slopes = sign * np.linalg.pinv(features.T, 1e-6) @ gradient
        return {"updates": count, "rate": float(self.rate), "slopes": slopes}


@contextmanager
def record_gradients(recorders: list[GradientRecorder]) -> Iterator[None]:
    """Pass unclipped gradients to `recorders`. Optimisers still validate their arguments, but change no weights."""
    apply, clip_by_value = keras.optimizers.Optimizer.apply, tf.clip_by_value
    shapes = [tf.TensorShape(weight.shape) for recorder in recorders for weight in recorder.weights]

    @tf.autograph.experimental.do_not_convert
    def record(optimizer: Any, grads: Any, trainable_variables: Any = None) -> None:
        variables = optimizer._trainable_variables if trainable_variables is None else trainable_variables
        for recorder in recorders:
            recorder.record(dict(zip(map(id, variables), grads, strict=True)), optimizer.learning_rate)
        with patch.object(type(optimizer), "update_step", lambda *_: None):
            apply(optimizer, grads, trainable_variables)

    @tf.autograph.experimental.do_not_convert
    def clip_all_but_gradients(t: Any, *arguments: Any, **keywords: Any) -> Any:
        if tf.is_tensor(t) and t.shape in shapes:
            return t
        return clip_by_value(t, *arguments, **keywords)

    with (
        patch.object(keras.optimizers.Optimizer, "apply", record),
        patch.object(tf, "clip_by_value", clip_all_but_gradients),
        patch.object(tf, "clip_by_norm", lambda t, *_, **__: t),
        patch.object(tf, "clip_by_global_norm", lambda t_list, *_, **__: (t_list, tf.linalg.global_norm(t_list))),
    ):
        yield


@contextmanager
def disable_fit_batching() -> Iterator[dict[Any, int]]:
    """Give `fit` the episode as one batch. Yield how many more updates it would have made, by last layer."""
    extra_update_counts, fit = {}, keras.Model.fit

    def fit_single_batch(
        network: keras.Model, x: Any, y: Any = None, batch_size: Any = None, *rest: Any, **options: Any
    ) -> Any:
        if isinstance(x, np.ndarray | tf.Tensor):
            extra_update_counts[get_last_layer(network)] = (len(x) - 1) // (batch_size or 32)
            batch_size = len(x)
        return fit(network, x, y, batch_size, *rest, **options)

    with patch.object(keras.Model, "fit", fit_single_batch):
        yield extra_update_counts


@contextmanager
def patch_predict() -> Iterator[set[str]]:
    """Replace `predict` with a direct call. Yield a set that collects the names of slow calls."""
    slow_calls, predict = set(), keras.Model.predict

    def predict_directly(network: keras.Model, x: Any, *arguments: Any, **keywords: Any) -> Any:
        slow_calls.add("predict")
        if not isinstance(x, np.ndarray | tf.Tensor) or tuple(x.shape[1:]) != (7,):
            return predict(network, x, *arguments, **keywords)
        return run_one(network, x)[None] if len(x) == 1 else np.asarray(network(x))

    with patch.object(keras.Model, "predict", predict_directly):
        yield slow_calls


@contextmanager
def patch_cross_entropy() -> Iterator[tf.Variable]:
    """TensorFlow's version has the formula's gradient only for labels that sum to 1. Yield whether others were seen."""
    scaled = tf.Variable(False)

    @tf.autograph.experimental.do_not_convert
    def cross_entropy(labels: Any, logits: Any, axis: int = -1, name: Any = None) -> Any:
        labels = tf.cast(labels, logits.dtype)
        scaled.assign(scaled | tf.reduce_any(tf.abs(tf.reduce_sum(labels, axis) - 1) > 1e-3))
        return -tf.reduce_sum(labels * tf.nn.log_softmax(logits, axis), axis)

    with patch.object(tf.nn, "softmax_cross_entropy_with_logits", cross_entropy):
        yield scaled
