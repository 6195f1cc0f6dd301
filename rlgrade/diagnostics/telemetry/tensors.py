"""Reading the tensors of any framework, and tracking how weights change."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlgrade.model.telemetry import MAX_MAGNITUDE, InitialWeightStats

type Array = NDArray[Any]
type WeightGetter = Callable[[Any], Iterable[Any]]  # Returns the tensors of a network or an optimizer.

MAX_VECTOR_SIZE = 64  # Larger observations and inputs are not recorded.
_MAX_TRACKERS, _MAX_SAMPLED_WEIGHTS = 16, 2048


def is_array(value: Any) -> bool:
    """Return whether `value` is a NumPy array or a framework's tensor."""
    return isinstance(value, np.ndarray) or (hasattr(value, "numpy") and hasattr(value, "shape"))


def to_array(value: Any) -> Array:
    """Return `value` as a NumPy array of float32."""
    if hasattr(value, "detach"):
        value = value.detach()
    return np.asarray(value.numpy() if hasattr(value, "numpy") else value, np.float32)


def hash_array(array: Any) -> int:
    """Return a hash of the values of `array`, which depends on neither its shape nor its precision."""
    return hash(np.asarray(array, np.float32).tobytes())


def round_value(value: Any) -> float:
    """Return `value` with four significant digits, within the bounds of a telemetry field."""
    return float(f"{np.clip(np.nan_to_num(float(value), nan=MAX_MAGNITUDE), -MAX_MAGNITUDE, MAX_MAGNITUDE):.4g}")


class WeightTracker:
    """Compares a subset of the weights of `owner`, a network or an optimizer, with their values when first seen."""

    def __init__(self, owner: Any, get_weights: WeightGetter) -> None:
        self._owner, self._get_weights = owner, get_weights
        self.weight_count = sum(int(np.prod(tuple(tensor.shape))) for tensor in get_weights(owner))
        self._tensors = {id(tensor): tensor for tensor in get_weights(owner)}
        self.has_acted = False
        self.update_count = 0  # Only the updates that were sampled.
        self._initial = self._sample_weights()
        mode_fraction = np.unique(self._initial, return_counts=True)[1].max(initial=0) / max(1, self._initial.size)
        self._initial_stats = InitialWeightStats(_compute_rms(self._initial), round_value(mode_fraction))

    def has_shared_weights(self, other: "WeightTracker") -> bool:
        """Return whether `other` tracks any of the same tensors."""
        return not self._tensors.keys().isdisjoint(other._tensors)

    def measure_drift(self) -> float:
        """Return the root mean square change of the weights, which is MAX_MAGNITUDE if any is not finite."""
        weights = self._sample_weights()
        if weights.shape != self._initial.shape:
            self._initial = weights
        return _compute_rms(weights - self._initial)

    def summarize_weights(self) -> dict[str, Any]:
        """Return the fields of a TelemetrySample that describe the acting network."""
        drift, weights = self.measure_drift(), self._sample_weights()
        return {
            "drift": drift,
            "initial_weights": self._initial_stats,
            "weight_rms": _compute_rms(weights),
            "unchanged_fraction": round_value(np.mean(weights == self._initial)),
        }

    def _sample_weights(self) -> Array:
        arrays = (to_array(tensor).ravel() for tensor in self._get_weights(self._owner))
        return np.concatenate([np.zeros(0), *(array[:: 1 + array.size // _MAX_SAMPLED_WEIGHTS] for array in arrays)])


class TrackerCache:
    """The trackers of the most recently used owners, and the number of trackers that have been created."""

    def __init__(self) -> None:
        self.trackers: dict[int, WeightTracker] = {}
        self.total_count = 0

    def get_tracker(self, owner: Any, get_weights: WeightGetter) -> WeightTracker:
        """Return the tracker of `owner`, and create it with `get_weights` if necessary."""
        tracker = self.trackers.pop(id(owner), None)
        if not tracker:
            tracker = WeightTracker(owner, get_weights)
            self.total_count += 1
        if tracker.weight_count:  # A loss or an activation function can be a module too.
            self.trackers[id(owner)] = tracker
        if len(self.trackers) > _MAX_TRACKERS:
            del self.trackers[next(iter(self.trackers))]
        return tracker


def _compute_rms(weights: Array) -> float:
    return round_value(np.sqrt(np.mean(np.square(weights)))) if weights.size else 0
