"""Formatting plain values for messages, truncated and without control characters."""

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlgrade.text import sanitize_text

UNSET: Any = object()
_MAX_INPUT_LENGTH, _MAX_FIELDS = 160, 12


@dataclass(frozen=True)
class OneOf:
    """Alternative values, which are formatted as "a or b"."""

    options: tuple[Any, ...]


class _ValueRepr(reprlib.Repr):
    """`reprlib` dispatches to `repr_TYPE` by the name of the value's type."""

    def __init__(self, max_items: int = 12) -> None:
        super().__init__()
        self.maxlist = self.maxtuple = self.maxdict = max_items
        self.maxlevel, self.maxstring, self.maxother = 4, 200, 80

    def repr_float(self, value: float, level: int) -> str:
        return repr(float(f"{value:.6g}"))

    def repr_ndarray(self, value: NDArray[Any], level: int) -> str:
        if value.size > 64 or value.ndim > 3 or not value.size:
            has_range = value.size and value.dtype.kind in "biuf"
            return f"array of shape {value.shape}" + (f", {value.min():g} to {value.max():g}" if has_range else "")
        return self.repr1(value.tolist(), level)

    def repr_OneOf(self, value: OneOf, level: int) -> str:
        return " or ".join(dict.fromkeys(self.repr1(option, level) for option in value.options))

    def repr_instance(self, value: Any, level: int) -> str:
        if isinstance(value, np.generic) and not isinstance(value.item(), np.generic):
            return self.repr1(value.item(), level)
        for base in (dict, tuple):
            if isinstance(value, base):
                return self.repr1(base(value), level)
        return super().repr_instance(value, level)


_format_repr = _ValueRepr().repr


def format_value(value: Any, is_description: bool = False) -> str:
    """Return a short representation of `value`. If `is_description`, a string is not quoted."""
    if value is UNSET:
        return ""
    return sanitize_text(value if is_description and isinstance(value, str) else _format_repr(value), 600)


def format_inputs(inputs: Mapping[str, Any]) -> dict[str, str]:
    """Return a short representation of each of a check's `inputs`. A dict is split by key, as in `batch.rewards`."""
    formatted: dict[str, str] = {}
    for name, value in inputs.items():
        if isinstance(value, dict) and 0 < len(value) <= _MAX_FIELDS and all(isinstance(key, str) for key in value):
            formatted |= {sanitize_text(f"{name}.{key}", 80): _format_input(field) for key, field in value.items()}
        else:
            formatted[name] = _format_input(value)
    return formatted


def _format_input(value: Any) -> str:
    """Return as many items of `value` as fit, followed by its size if any are omitted."""
    for max_items in (12, 6, 3, 2):
        text = _ValueRepr(max_items).repr(value)
        if len(text) <= _MAX_INPUT_LENGTH:
            break
    size_note = ""
    if "..." in text and isinstance(value, np.ndarray):
        size_note = f" (shape {value.shape})"
    elif isinstance(value, list | tuple) and len(value) > max_items:
        size_note = f" ({len(value):,} in all)"
    return sanitize_text(text, _MAX_INPUT_LENGTH) + size_note
