"""Compares a student's results with the expected ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlgrade.model.stored_text import NONE_SYMPTOM, NOT_FINITE_SYMPTOM, NOT_NUMBERS_SYMPTOM
from rlgrade.sandbox.rpc.arrays import as_array
from rlgrade.sandbox.rpc.formatting import UNSET, OneOf

current_advice: list[str] = []  # Of the check that is running.
_MESSAGES = {
    NONE_SYMPTOM: "The result is None. Is a `return` missing?",
    NOT_NUMBERS_SYMPTOM: "The result is not a number, or a regular list or array of numbers.",
    NOT_FINITE_SYMPTOM: "The result holds NaN or infinity.",
}


class Mismatch(AssertionError):
    """A failed comparison. A student reads `reason` and `detail`.

    The failure signature uses `actual_array` and `symptom`, which defaults to `reason` and must not contain text of
    rlgrade's that could be reworded.
    """

    def __init__(
        self, reason: str, actual: Any, expected: Any, actual_array: Any = None, detail: str = "", symptom: str = ""
    ) -> None:
        super().__init__(reason)
        self.reason, self.detail, self.symptom = reason, detail, symptom or reason
        self.actual, self.expected, self.actual_array = actual, expected, actual_array


def one_of(*options: Any) -> OneOf:
    """Return an expected value that any of `options` satisfies."""
    return OneOf(options)


def advise(text: str) -> None:
    """Add `text` to the report as advice. It costs no points."""
    current_advice.append(text)


def require(condition: Any, reason: str, *, got: Any = UNSET, expected: Any = UNSET) -> None:
    """Fail with `reason` unless `condition` is true. The report shows `got` and `expected` if they are provided."""
    if not condition:
        raise Mismatch(reason, got, expected)


def numbers(got: Any) -> NDArray[np.float64]:
    """Return `got` as an array of finite floats, or fail with the reason why it is not one."""
    array = _to_float_array(got)
    if array is None or not np.isfinite(array).all():
        symptom = _classify_non_number(got) if array is None else NOT_FINITE_SYMPTOM
        raise Mismatch(_MESSAGES[symptom], got, UNSET, symptom=symptom)
    return array


def expect(
    got: Any, expected: Any, reason: str = "", *, rtol: float = 1e-4, atol: float = 1e-5, squeeze: bool = True
) -> None:
    """Fail with `reason` unless `got` equals `expected`.

    Numbers may differ in type and container, by the tolerances `rtol` and `atol`, and if `squeeze` by axes of size 1.
    """
    options = expected.options if isinstance(expected, OneOf) else (expected,)
    details = [_describe_difference(got, option, rtol, atol, squeeze) for option in options]
    if None not in details:
        array = _to_float_array(got)
        if squeeze and array is not None:
            array = np.squeeze(array)
        symptom = f"{reason} {_classify_non_number(got)}" if array is None and details[0] else reason
        raise Mismatch(reason, got, expected, array, details[0] or "", symptom)


def _describe_difference(actual: Any, expected: Any, rtol: float, atol: float, squeeze: bool) -> str | None:
    """Return None if `actual` matches `expected`, or else a detail for the report, which may be empty."""
    actual_array, expected_array = _to_float_array(actual), _to_float_array(expected)
    if expected_array is None:
        return None if _is_equal_structure(actual, expected, rtol, atol, squeeze) else ""
    if actual_array is None:
        return _MESSAGES[_classify_non_number(actual)]
    actual, expected = actual_array, expected_array
    if actual.shape != expected.shape and not (squeeze and actual.squeeze().shape == expected.squeeze().shape):
        return f"The result has shape {actual.shape}, not {expected.shape}."
    actual = actual.reshape(expected.shape)
    with np.errstate(all="ignore"):
        is_close = (abs(actual - expected) <= atol + rtol * abs(expected)) & np.isfinite(expected)
    differs = ~is_close & (actual != expected)
    if not differs.any():
        return None
    if not np.isfinite(actual[differs]).all():
        return _MESSAGES[NOT_FINITE_SYMPTOM]
    index = tuple(np.argwhere(differs)[0].tolist())
    return f"It first differs at {list(index)}: {actual[index]:g}, not {expected[index]:g}." if actual.size > 8 else ""


def _is_equal_structure(actual: Any, expected: Any, *options: Any) -> bool:
    """Compare `actual` with a non-numeric `expected`, and their elements under `options`."""
    actual, expected = (
        value.tolist() if isinstance(value, np.ndarray | np.generic) else value for value in (actual, expected)
    )
    if isinstance(expected, dict):
        has_keys = isinstance(actual, dict) and actual.keys() == expected.keys()
        return has_keys and all(_describe_difference(actual[key], expected[key], *options) is None for key in expected)
    if isinstance(expected, list | tuple):
        if not isinstance(actual, list | tuple) or len(actual) != len(expected):
            return False
        return all(_describe_difference(*pair, *options) is None for pair in zip(actual, expected, strict=True))
    if isinstance(expected, set | frozenset | str):
        return isinstance(actual, set | frozenset | str) and actual == expected
    return type(actual) is type(expected) and actual == expected


def _to_float_array(value: Any) -> NDArray[np.float64] | None:
    array = as_array(value)
    return None if array is None else array.astype(float)


def _classify_non_number(value: Any) -> str:
    return NONE_SYMPTOM if value is None else NOT_NUMBERS_SYMPTOM
