"""Converting untrusted values and framework tensors to NumPy arrays, without importing any framework."""

import inspect
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ARRAY_PROTOCOL_ATTRIBUTES = ("__array__", "__array_interface__", "__array_struct__")
_MAX_FETCHED_ELEMENTS, _MAX_ELEMENTS = 2**24, 2**26


def validate_shape(shape: tuple[int, ...]) -> None:
    """Raise ValueError if `shape` is too large. An empty array costs no bytes, whatever its other axes are."""
    if not all(type(size) is int for size in shape) or math.prod(max(1, size) for size in shape) > _MAX_ELEMENTS:
        raise ValueError("invalid shape")


def has_array_protocol(value: Any) -> bool:
    """Return whether NumPy can read `value` as an array, without running any code of `value`."""
    if isinstance(value, type | np.generic):
        return False
    return any(inspect.getattr_static(value, name, None) for name in _ARRAY_PROTOCOL_ATTRIBUTES)


def is_tensor(value: Any) -> bool:
    """Return whether `value` is an array of PyTorch, TensorFlow, JAX or a similar library, and not a JAX random key."""
    cls = type(value)
    if hasattr(cls, "numpy"):
        return hasattr(cls, "shape")
    return hasattr(cls, "__dlpack__") and hasattr(cls, "__array_namespace__") and has_array_protocol(value)


def to_numpy(value: Any) -> NDArray[Any]:
    """Return `value`, a tensor or an object with the array protocol, as an array with one of NumPy's own dtypes."""
    if is_tensor(value) and hasattr(value, "detach"):
        value = value.detach().cpu()
        if "float8" in str(value.dtype) or "bfloat" in str(value.dtype):  # PyTorch cannot convert these to NumPy.
            value = value.float()
    array = np.asarray(value.numpy() if is_tensor(value) and hasattr(value, "numpy") else value)
    if has_foreign_dtype(array):
        return array.astype(np.int64 if "int" in array.dtype.name else np.float32)
    return array


def has_foreign_dtype(array: NDArray[Any] | np.generic) -> bool:
    """Return whether another library defines the dtype of `array`, as with bfloat16."""
    return array.dtype.isbuiltin == 2 and array.dtype.kind != "T"


def as_array(value: Any) -> NDArray[Any] | None:
    """Return `value` as a numeric array, or None unless it is a regular nested sequence of numbers and arrays."""
    try:
        array = np.asarray(value if is_numeric(value) else _ArrayFetcher().fetch(value))
    except (TypeError, ValueError, RecursionError):
        return None
    return array if array.dtype.kind in "biuf" else None


def is_numeric(value: Any) -> bool:
    """Return whether `value` contains only numbers.

    Test this before `np.asarray`, which pads strings to the longest, so that a short message could fill the memory.
    """
    if isinstance(value, list | tuple | range):
        return all(map(is_numeric, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return isinstance(value, float | int)


class _ArrayFetcher:
    """Converts nested objects to arrays, up to a total size, because a short message can repeat a large object."""

    def __init__(self) -> None:
        self._element_count = 0

    def fetch(self, value: Any) -> Any:
        """Return `value` with each object replaced by its array. Raises TypeError or ValueError."""
        if isinstance(value, list | tuple | range):
            return [self.fetch(element) for element in value]
        if is_numeric(value):
            return value
        if isinstance(value, np.ndarray) and value.dtype == object:
            return self.fetch(value.tolist())
        if not has_array_protocol(value):
            raise TypeError("not a number")
        array = to_numpy(value)
        if not is_numeric(array):
            raise TypeError("not a number")
        self._element_count += array.size
        if self._element_count > _MAX_FETCHED_ELEMENTS:
            raise ValueError("too many numbers")
        return array
