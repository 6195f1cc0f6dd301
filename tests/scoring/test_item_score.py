"""The score of an item of checks."""

from tiny_course import SIGNS

from rlgrade.model.grading import GradingOptions
from rlgrade.model.item import Item
from rlgrade.model.job_results import (
    CheckResult,
    CheckSuiteResult,
    SubmissionResults,
)
from rlgrade.scoring.item_score import score_checks

OPTIONS = GradingOptions(SIGNS.bundle)


def test_score_checks_caps_partial_credit_at_hidden_pass_rate():
    item = Item("a", 12, checks=["*"], partial_credit=True)

    def score_statuses(public, hidden):
        statuses = [(False, status) for status in public] + [(True, status) for status in hidden]
        checks = [CheckResult("a", "", "passed" if passed else "failed", hidden) for hidden, passed in statuses]
        return score_checks(item, OPTIONS, SubmissionResults(CheckSuiteResult(checks))).score

    assert score_statuses([1, 1], [0, 0]) == 0
    assert score_statuses([1, 1], [1, 0]) == 6
    assert score_statuses([1, 0], [1, 1]) == 9
    assert score_statuses([1, 0], []) == 6
