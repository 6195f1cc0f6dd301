"""Failure signatures: what a check observed, reduced to a form that can be compared with known mistakes.

mistakes.json files store these signatures, so their values must not change.
"""

import re
from functools import lru_cache
from typing import Any

import numpy as np

from rlgrade.checks.comparison import Mismatch
from rlgrade.errors import is_raised_by_rlgrade
from rlgrade.model.job_results import FailureSignature
from rlgrade.model.stored_text import OMITTED_MESSAGE_MARKER
from rlgrade.sandbox.host.session import StudentError
from rlgrade.sandbox.rpc.arrays import as_array

_NUMBER_OR_QUOTATION = re.compile(r"'[^']*'|`[^`]*`|-?\d[\d.e+-]*")
_QUOTED_NAME = re.compile(r"['`]([A-Za-z_][\w.]*)['`]")
_MIN_DISTINCT_VALUES = 3  # With fewer, unrelated results are often proportional.
_MAX_PROJECTED_SIZE = 10**6


def compute_failure_signature(case_index: int, error: BaseException) -> FailureSignature:
    """Return the signature of `error` on the case at `case_index`.

    Numbers and quotations in a message are masked, since they differ between two instances of one mistake. For a
    student's exception, a second line lists the quoted names. rlgrade's own messages are omitted, so they can change.
    """
    if isinstance(error, Mismatch):
        symptom, values = _mask_message(error.symptom), error.actual_array
        if values is None:
            return FailureSignature(case_index, symptom)
        fingerprint = (*_project_values(values), *_compute_cosine(values, error.expected))
        return FailureSignature(case_index, f"{symptom} {values.shape}", fingerprint)
    if isinstance(error, StudentError):
        message = ": ".join(filter(None, (error.kind, error.failure.exception_message)))
        marker = "" if _get_first_line(message) == _get_first_line(str(error)) else OMITTED_MESSAGE_MARKER
        names = " ".join(_QUOTED_NAME.findall(_get_first_line(message)))
        return FailureSignature(case_index, f"{error.kind} {_mask_message(message)}{marker}\n{names}")
    message = getattr(error, "symptom", OMITTED_MESSAGE_MARKER if is_raised_by_rlgrade(error) else str(error))
    return FailureSignature(case_index, f"{type(error).__name__} {_mask_message(message)}")


def _get_first_line(message: str) -> str:
    return message.strip().partition("\n")[0][:160]


def _mask_message(message: str) -> str:
    return _NUMBER_OR_QUOTATION.sub("_", _get_first_line(message))


def _project_values(values: Any) -> tuple[float, ...]:
    """Return the norm of `values` as a vector, and two fixed projections of it."""
    vector = np.nan_to_num(values.ravel(), nan=-7e7).clip(-1e9, 1e9)
    features = [np.linalg.norm(vector)]
    if vector.size <= _MAX_PROJECTED_SIZE:
        features.extend(_build_projection_matrix(vector.size) @ vector)
    return tuple(float(f"{feature:.6g}") for feature in features)


@lru_cache(8)
def _build_projection_matrix(size: int) -> Any:
    return np.sin(np.outer([1.0, 2.3], np.arange(1, size + 1) ** 1.5))


def _compute_cosine(values: Any, expected: Any) -> tuple[float, ...]:
    """Return the cosine similarity of `values` and `expected`, if `values` is recognizable at any scale."""
    expected = as_array(expected)
    if expected is None or expected.size != values.size or values.size > _MAX_PROJECTED_SIZE:
        return ()
    actual, expected = values.ravel(), expected.ravel().astype(float)
    if not (np.abs([actual, expected]) < 1e9).all() or not actual.any() or not expected.any():
        return ()
    actual = actual / np.abs(actual).max()
    if len(set(actual.round(3).tolist()) - {0}) < _MIN_DISTINCT_VALUES:
        return ()
    return (round(float(actual @ expected / np.linalg.norm(actual) / np.linalg.norm(expected)), 6),)
