"""Identifying known mistakes from failure signatures."""

from rlgrade.model.calibration import KnownMistake
from rlgrade.model.job_results import (
    CheckResult,
    FailureSignature,
)
from rlgrade.scoring.mistakes import identify_mistakes


def make_signatures(*projection):
    return [FailureSignature(case=0, symptom="", projection=projection)]


def make_check_results(**signatures_by_check):
    return [
        CheckResult(name=name, title="", status="failed" if signatures else "passed", signatures=signatures)
        for name, signatures in signatures_by_check.items()
    ]


def test_identify_mistakes_needs_unique_best_match():
    known = {
        "one": KnownMistake(advice="", signatures={"a": make_signatures(1, 1), "b": make_signatures(2, 2)}),
        "two": KnownMistake(advice="", signatures={"a": make_signatures(1, 1), "b": make_signatures(3, 3)}),
    }

    def identify_ids(**signatures_by_check):
        return [mistake.id for mistake in identify_mistakes(make_check_results(**signatures_by_check), known)]

    assert identify_ids(a=make_signatures(1, 1.00001), b=make_signatures(2, 2)) == ["one"]
    assert identify_ids(a=make_signatures(1, 1), b=make_signatures(9, 9)) == []
    assert identify_ids(a=[], b=make_signatures(2, 2)) == []
    assert identify_ids(a=make_signatures(1, 1.01), b=make_signatures(2, 2.01)) == []
