"""The scoring rules, on the CartPole rubric, which uses all of them."""

from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlgrade.course import BUILT_IN_COURSE, Course
from rlgrade.model.grading import GradingOptions
from rlgrade.model.job_results import (
    CONTROL_RUN,
    GRADED_RUN,
    EvaluationResult,
    GraderFailure,
    RunId,
    RunMetrics,
    RunResult,
    StudentFailure,
    SubmissionResults,
)
from rlgrade.model.submission import Answer, Submission
from rlgrade.scoring import score_submission
from rlgrade.scoring.run_score import score_run
from rlgrade.scoring.training import score_training

OPTIONS = GradingOptions(Course(BUILT_IN_COURSE)["cartpole_dqn"].bundle)
ITEM = next(item for item in OPTIONS.bundle.spec.items if item.id == "training")


def make_run(*values, exit_reason="finished"):
    evaluations = [
        EvaluationResult(episodes=100 * index, steps=index, value=value) for index, value in enumerate(values)
    ]
    episodes = min(500, 100 * len(values) - 50)
    failure = None if exit_reason == "finished" else StudentFailure(message="Stopped.")
    return RunResult(
        exit_reason=exit_reason, metrics=RunMetrics(episodes=episodes, evaluations=evaluations), failure=failure
    )


def make_steady_run(value):
    return make_run(9, *[value] * 5)


def score_runs(graded_runs, **submission_fields):
    runs = {RunId("train", index): run for index, run in enumerate(graded_runs)}
    submission = Submission(id="a", assignment="cartpole_dqn", files={"Neural_QTrain.py": b""}, **submission_fields)
    result = score_submission(OPTIONS, submission, SubmissionResults(None, runs)).result
    return result, next(item for item in result.items if item.id == "training")


@pytest.mark.parametrize(
    ("run", "expected_score"),
    [
        (make_steady_run(200), 15),
        (make_steady_run(189.9), 14),
        (make_steady_run(22), 0),
        (make_steady_run(50), 0),
        (make_run(9, 10, 10, 10, 70, 70), 5),
        (make_run(9, 70, 70, 75, 80, 80), 8),
        (make_run(65, 80, 80, 80, 80, 80), 0),
        (make_run(185, 200, 200, 200, 200, 200), 15),
        (make_run(9, 200, 189, 200, 200, 200), 13),
        (make_run(9, 200, 190, 180, 170, 160), 15),
        (make_run(9, 25, 90, 9, 9, 9), 5),
        (make_run(9, 200, 200, exit_reason="crashed"), 13),
        (make_run(9, 200, 200), 13),
        (make_run(9, *[200] * 5, exit_reason="crashed"), 15),
        (make_run(9, 200, exit_reason="timeout"), 13),
        (make_run(9, 200, 100, exit_reason="timeout"), 13),
        (make_run(9, exit_reason="timeout"), 0),
    ],
)
def test_score_run_applies_thresholds_learning_and_instability(run, expected_score):
    assert score_run(ITEM, OPTIONS, run, 0).score == expected_score


@given(st.lists(st.sampled_from([10, 65, 125, 200]), min_size=5, max_size=5))
def test_score_training_gives_full_median_from_shortest_prefix(values):
    all_runs = {RunId("train", index): make_steady_run(value) for index, value in enumerate(values)}
    runs = {}
    while (item_score := score_training(ITEM, OPTIONS, runs)).run_requests:
        runs |= {id: all_runs[id] for id, _ in item_score.run_requests}
    assert item_score.score == median(score_run(ITEM, OPTIONS, run, 0).score for run in all_runs.values())
    assert item_score == score_training(ITEM, OPTIONS, all_runs)
    assert len(runs) == len(item_score.seeds)


def test_score_submission_reports_grader_failure_as_error():
    assert score_runs([make_steady_run(200), GraderFailure(message="Oh."), make_steady_run(200)])[0].status == "error"


def test_score_submission_offers_fallback_only_with_report():
    timed_out_runs = [make_run(9, exit_reason="timeout")] * 3
    result, item = score_runs(timed_out_runs)
    assert item.status == "failed" and [flag.kind for flag in result.flags] == ["timeout"]
    report = {"report.txt": b"What I did."}
    _, item = score_runs(timed_out_runs, attachments=report, answers={"training": Answer(files=report)})
    assert (item.status, item.max_manual_score) == ("pending", 5)


@given(st.lists(st.sampled_from([10, 65, 125, 200]), min_size=5, max_size=5), st.integers(1, 5))
def test_score_run_never_rewards_timeout(values, evaluation_count):
    complete_run, timed_out_run = (
        make_run(9, *values),
        make_run(9, *values[: evaluation_count - 1], exit_reason="timeout"),
    )
    assert score_run(ITEM, OPTIONS, timed_out_run, 0).score <= score_run(ITEM, OPTIONS, complete_run, 0).score


@pytest.mark.parametrize(("name", "status"), [("pong_dqn", "pending"), ("pole_swingup", "failed")])
def test_score_submission_holds_full_profile_miss_only_if_uncalibrated(name, status):
    options = GradingOptions(Course(BUILT_IN_COURSE)[name].bundle, "full")
    poor_run = RunResult("budget", RunMetrics(evaluations=[EvaluationResult(12_000, 1, -17.5)]))
    runs = {RunId("train", index, kind=kind): poor_run for index in range(3) for kind in (GRADED_RUN, CONTROL_RUN)}
    result = score_submission(options, Submission("a", name, {"a.py": b""}), SubmissionResults(None, runs)).result
    item = next(item for item in result.items if item.id == "training")
    assert item.status == status and "-17.5" in item.message
