"""A failure signature matches a known mistake only if the failure is the same."""

import numpy as np
import pytest

from rlgrade.checks import expect
from rlgrade.checks.comparison import Mismatch
from rlgrade.checks.signatures import compute_failure_signature
from rlgrade.errors import is_raised_by_rlgrade
from rlgrade.model.calibration import KnownMistake
from rlgrade.model.job_results import CheckResult, FailureSignature, StudentFailure
from rlgrade.model.record import validate_condition
from rlgrade.sandbox.host.session import StudentError
from rlgrade.scoring.mistakes import identify_mistakes
from rlgrade.text import format_count

EXPECTED = np.array([1.875, 1.75, -0.5, 5])
MISTAKEN = np.array([33.0, 16, 7, 5])


def sign_exception(kind, message):
    return compute_failure_signature(0, StudentError(StudentFailure(kind=kind, message=message)))


def sign_result(actual, expected=EXPECTED):
    with pytest.raises(Mismatch) as caught:
        expect(actual, expected)
    return compute_failure_signature(0, caught.value)


def match_mistakes(signature, **known):
    result = CheckResult(name="check", title="", status="failed", signatures=[signature])
    mistakes = {name: KnownMistake(advice="", signatures={"check": [stored]}) for name, stored in known.items()}
    return [mistake.id for mistake in identify_mistakes([result], mistakes)]


def test_exception_signature_requires_same_quoted_names():
    known = sign_exception("NameError", "name 'agent' is not defined")
    assert match_mistakes(
        sign_exception("NameError", "name 'agent' is not defined\nAny hint."), global_agent=known
    ) == ["global_agent"]
    assert match_mistakes(sign_exception("NameError", "name 'total' is not defined"), global_agent=known) == []


def test_exception_signature_ignores_numbers():
    known = sign_exception("IndexError", "index 3 is out of bounds for axis 0 with size 3")
    assert match_mistakes(
        sign_exception("IndexError", "index 5 is out of bounds for axis 0 with size 5"), past=known
    ) == ["past"]


def test_result_signature_matches_first_release():
    signature = sign_result(MISTAKEN)
    assert match_mistakes(
        signature, old=FailureSignature(case=0, symptom=signature.symptom, projection=signature.projection[:3])
    ) == ["old"]


def test_result_signature_matches_positive_multiple():
    assert match_mistakes(sign_result(2 * MISTAKEN), divides=sign_result(MISTAKEN)) == ["divides"]
    assert match_mistakes(
        sign_result(2 * MISTAKEN), divides=sign_result(MISTAKEN), doubles=sign_result(2 * MISTAKEN)
    ) == ["doubles"]
    assert match_mistakes(sign_result(-MISTAKEN), divides=sign_result(MISTAKEN)) == []
    assert match_mistakes(sign_result(2 * MISTAKEN + 1), divides=sign_result(MISTAKEN)) == []


@pytest.mark.parametrize("values", [EXPECTED / 2, np.ones(4), np.array([0, 1, 2, 2])])
def test_result_signature_ignores_multiple_without_distinct_pattern(values):
    assert match_mistakes(sign_result(3 * values), known=sign_result(values)) == []


def test_exception_signature_ignores_rlgrade_wording():
    def sign_message(message):
        return compute_failure_signature(0, StudentError(StudentFailure("ProxyError", message, raw_message="")))

    assert sign_message("Call `reset` first.") == sign_message("The episode has not begun.")


def test_is_raised_by_rlgrade_requires_raise_statement():
    with pytest.raises(ValueError, match="budget") as rlgrade_error:
        validate_condition(False, "A scenario needs a budget")
    with pytest.raises(TypeError) as python_error:
        format_count("one", "point")
    assert [is_raised_by_rlgrade(caught.value) for caught in (rlgrade_error, python_error)] == [True, False]
