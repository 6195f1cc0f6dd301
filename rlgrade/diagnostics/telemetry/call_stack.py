"""Reading hyperparameters and batches from the variables of the functions that are making an update."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from types import FrameType
from typing import Any

from rlgrade.diagnostics.telemetry.tensors import Array, is_array, round_value, to_array

_TRANSITION_LENGTHS = range(5, 8)


class CallStack:
    """The current frames in files for which `is_program_file` is true, innermost first.

    `settings` are those of the update itself, and take precedence over any variable.
    """

    def __init__(self, is_program_file: Callable[[str], bool], settings: Mapping[str, Any]) -> None:
        self._settings = settings
        self._frames: list[FrameType] = []
        frame: FrameType | None = sys._getframe(1)
        while frame:
            if is_program_file(frame.f_code.co_filename):
                self._frames.append(frame)
            frame = frame.f_back

    def find_setting(self, name_pattern: str) -> float | None:
        """Return the innermost number whose name matches `name_pattern`, in any case."""
        pattern = re.compile(name_pattern, re.IGNORECASE)
        for variables in self._iter_namespaces():
            for name, value in variables.items():
                if isinstance(name, str) and pattern.fullmatch(name) and isinstance(value, Real):
                    return round_value(value)
        return None

    def has_string(self, text: str) -> bool:
        """Return whether any local variable equals `text`, in any case."""
        values = (value for frame in self._frames for value in frame.f_locals.values())
        return any(isinstance(value, str) and value.lower() == text for value in values)

    def find_transitions(self, row_count: int) -> list[Array]:
        """Return the columns of the outermost batch of `row_count` transitions, or none."""
        for variables in [*(frame.f_locals for frame in reversed(self._frames)), self._settings]:
            for value in variables.values():
                if not isinstance(value, tuple | list) or len(value) not in _TRANSITION_LENGTHS:
                    continue
                if all(is_array(column) and tuple(column.shape[:1]) == (row_count,) for column in value):
                    return [to_array(column) for column in value]
        return []

    def _iter_namespaces(self) -> Iterator[Mapping[Any, Any]]:
        yield self._settings
        for frame in self._frames:
            yield frame.f_locals
            for name in ("self", "settings", "config", "args"):
                yield getattr(frame.f_locals.get(name), "__dict__", {})
        for frame in self._frames:
            yield frame.f_globals
