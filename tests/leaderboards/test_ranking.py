"""The value by which a submission is ranked, and the ranking of a class."""

import pytest
from measured_course import make_measured_assignment
from msgspec.structs import replace

from rlgrade.gradescope.results import build_final_results
from rlgrade.leaderboards.plugin import render_leaderboards
from rlgrade.leaderboards.ranking import build_leaderboards
from rlgrade.model.blockers import Blocker
from rlgrade.model.decisions import ManualScore
from rlgrade.model.grading import GradingOptions
from rlgrade.model.job_results import EvaluationResult, RunId, RunMetrics, RunResult, SubmissionResults
from rlgrade.model.submission import Flag, Submission
from rlgrade.scoring import list_run_requests, score_submission


@pytest.fixture(scope="module")
def assignment(tmp_path_factory):
    return make_measured_assignment(tmp_path_factory.mktemp("course"))


def score_regrets(assignment, regrets, decisions=(), submission_fields=None, **changes):
    spec = assignment.spec
    scenarios = {"train": replace(spec.scenarios["train"], integrity=False, seeds=len(regrets))}
    spec = replace(
        spec, items=[replace(spec.get_item("regret"), **changes)], scenarios=scenarios, penalties={"import": 1}
    )
    runs = {}
    for seed, regret in enumerate(regrets):
        returns = [] if regret is None else [10 - regret] + [10] * 39
        runs[RunId("train", seed)] = RunResult(
            "finished", RunMetrics(len(returns), len(returns), returns, [*range(len(returns))])
        )
    submission = Submission("a", "signs", {"agent.py": b""}, **submission_fields or {})
    return score_submission(
        GradingOptions(replace(assignment.bundle, spec=spec)), submission, SubmissionResults(None, runs), decisions
    )


@pytest.mark.parametrize(
    ("regrets", "expected_value"),
    [
        ([1, 2, 3, 50, 40], 3),
        ([9, None, 1], 9),
        ([None, None, 1], None),
        ([500], 500),
        ([0.1 + 0.2], 0.3),
        ([1e-12], 0),
    ],
)
def test_leaderboard_value_is_median_of_all_seeds(assignment, regrets, expected_value):
    graded = score_regrets(assignment, regrets)
    assert graded.result.items[0].leaderboard_value == expected_value
    entry = {"name": "Learns at little cost: total regret", "value": expected_value, "order": "asc"}
    assert "leaderboard" not in build_final_results([], graded)  # Gradescope would show it at once.
    assert build_final_results([], graded, leaderboard=True)["leaderboard"] == (
        [] if expected_value is None else [entry]
    )


SUSPICION = Flag("prior-knowledge", "It may be written.", is_suspicion=True)


@pytest.mark.parametrize(
    ("submission_fields", "decisions", "expected_value"),
    [
        ({"flags": [SUSPICION]}, [], None),
        ({"flags": [SUSPICION]}, [ManualScore("flag:prior-knowledge", verdict="confirmed")], None),
        ({"flags": [SUSPICION]}, [ManualScore("flag:prior-knowledge", verdict="cleared")], 5),
        ({"flags": [Flag("import", "It imports a solver.")]}, [], None),
        ({"flags": [Flag("length", "It is long.")]}, [], 5),
        ({"blockers": [Blocker("versions", "Two files fit.")]}, [], None),
        ({}, [ManualScore("regret", score=0)], None),
    ],
)
def test_leaderboard_value_is_none_for_disputed_submission(assignment, submission_fields, decisions, expected_value):
    assert (
        score_regrets(assignment, [5], decisions, submission_fields).result.items[0].leaderboard_value == expected_value
    )


def test_leaderboard_item_continues_stopped_runs(assignment):
    graded = score_regrets(
        assignment,
        [0, 0, 0],
        metric="evaluation",
        at_episode=20,
        thresholds=[(9, 4)],
        lower_is_better=False,
        metric_title="",
    )
    stopped_run = RunResult("decided", RunMetrics(200, 20, evaluations=[EvaluationResult(20, 200, 10)]))
    job_results = SubmissionResults(None, {RunId("train", seed): stopped_run for seed in range(2)})
    assert list_run_requests(graded.options, graded.submission, job_results) == [
        (RunId("train", seed), None) for seed in range(3)
    ]
    assert score_submission(graded.options, graded.submission, job_results).result.items[0].leaderboard_value is None


def test_build_leaderboards_ignores_ids_and_order(assignment):
    higher = {"metric": "measures:area", "lower_is_better": False, "thresholds": [(1, 4)], "title": "<b>Area</b>"}
    regrets = {"D": 7, "C": 3, "B": 7, "A": 9}
    results = [
        replace(score_regrets(assignment, [regret], **higher).result, pseudonym=name)
        for name, regret in regrets.items()
    ]
    [leaderboard] = build_leaderboards(results)
    assert [(entry.rank, entry.pseudonym) for entry in leaderboard.entries] == [(1, "C"), (2, "B"), (2, "D"), (4, "A")]
    assert build_leaderboards(replace(result, id="other") for result in reversed(results)) == [leaderboard]
    assert "&lt;b&gt;Area" in render_leaderboards([leaderboard])


def test_build_leaderboards_separates_metric_versions(assignment):
    results = [score_regrets(assignment, [5]).result, score_regrets(assignment, [5], metric="measures:area").result]
    assert len(build_leaderboards(results)) == 2
