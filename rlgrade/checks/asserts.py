"""The assertions of `nose.tools`, which many notebooks use and which no longer runs on current Python."""

import io
import re
import unittest
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from rlgrade.checks.comparison import Mismatch
from rlgrade.model.stored_text import OUTPUT_SYMPTOM
from rlgrade.sandbox.rpc.arrays import as_array

_test_case = unittest.TestCase()
_UNITTEST_ASSERTIONS = {
    re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name): getattr(_test_case, name)
    for name in dir(_test_case)
    if name.startswith("assert")
}
_UNITTEST_ASSERTIONS |= {
    "assert_not_equals": _test_case.assertNotEqual,
    "assert_almost_equals": _test_case.assertAlmostEqual,
    "ok_": _test_case.assertTrue,
}


def expect_equal(got: Any, expected: Any, msg: str = "") -> None:
    """Fail with `msg` unless `got == expected`. The report shows both values."""
    if not got == expected:
        raise Mismatch(str(msg), got, expected, as_array(got))


@contextmanager
def assert_prints(expected: str) -> Iterator[None]:
    """Fail unless the check's own output within the block equals `expected`, apart from whitespace."""
    with redirect_stdout(io.StringIO()) as stream:
        yield
    output = stream.getvalue()
    if output.split() != expected.split():
        raise Mismatch("The output differs.", output, expected, symptom=OUTPUT_SYMPTOM)


assert_equal = assert_equals = eq_ = expect_equal
__all__ = sorted({*_UNITTEST_ASSERTIONS, "assert_equals", "assert_prints", "eq_"})


def __getattr__(name: str) -> Any:
    if name not in _UNITTEST_ASSERTIONS:
        raise AttributeError(name)
    return _UNITTEST_ASSERTIONS[name]
