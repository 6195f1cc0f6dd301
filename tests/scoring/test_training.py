"""Stopping a run early saves time, and never changes a score."""

import shutil
from statistics import median_low

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from tiny_course import COURSE, SIGNS, build_solution, grade_submissions

from rlgrade.model.grading import GradingOptions
from rlgrade.model.item import InstabilityRule, Item, LearningRule
from rlgrade.model.job_results import EvaluationResult, RunId, RunMetrics, RunResult, StudentFailure
from rlgrade.model.scenario import EvaluationConfig, IntegrityConfig, Scenario
from rlgrade.scoring.run_score import score_run
from rlgrade.scoring.training import is_stop_condition_met, score_training

EPISODES = 50
VALUES = st.sampled_from([0, 20, 45, 50, 70, 95, 100])


@st.composite
def generate_rubrics(draw):
    thresholds = sorted(draw(st.sets(VALUES, min_size=1, max_size=4)))
    points = sorted(draw(st.sets(st.integers(1, 15), min_size=len(thresholds), max_size=len(thresholds))))
    point_values = st.integers(0, points[-1])
    metric = draw(st.sampled_from(["evaluation"] * 4 + ["returns"]))
    item = Item(
        "item", points[-1], scenario="train", metric=metric, thresholds=list(zip(thresholds, points, strict=True))
    )
    if metric == "evaluation":
        item = replace(
            item,
            at_episode=draw(st.sampled_from([10, 10, 20, 50, None])),
            learning=draw(st.none() | st.builds(LearningRule, point_values, VALUES, VALUES)),
            instability=draw(st.none() | st.builds(InstabilityRule, point_values, point_values, VALUES)),
        )
    scenario = Scenario(
        "agent.py",
        "Any-v0",
        episodes=EPISODES,
        seeds=draw(st.sampled_from([1, 3, 5, 7])),
        evaluation=EvaluationConfig(every=draw(st.sampled_from([10, 10, None]))),
        integrity=draw(st.sampled_from([None, IntegrityConfig(), IntegrityConfig(max_untrained_value=60)])),
    )
    spec = replace(SIGNS.spec, items=[item], total=None, scenarios={"train": scenario})
    return item, GradingOptions(replace(SIGNS.bundle, spec=spec))


@st.composite
def generate_complete_runs(draw):
    exit_reason = draw(st.sampled_from(["finished"] * 4 + ["crashed", "timeout"]))
    episodes = EPISODES if exit_reason == "finished" else draw(st.integers(0, EPISODES))
    positions = sorted([*range(0, episodes + 1, 10), *draw(st.lists(st.integers(0, episodes), max_size=1))])
    evaluations = [EvaluationResult(position, position, draw(VALUES)) for position in positions]
    metrics = RunMetrics(episodes, episodes, returns=[draw(VALUES)] * episodes, evaluations=evaluations)
    return RunResult(exit_reason, metrics, None if exit_reason == "finished" else StudentFailure(message="It ended."))


def play_run(complete_run, stop_condition, options):
    """Return `complete_run` as the referee would truncate it under `stop_condition`."""
    evaluations = complete_run.metrics.evaluations
    interval = options.scenarios["train"].evaluation.every
    for count, last in enumerate(evaluations, 1):
        is_repeated = interval and any(later.episodes == last.episodes for later in evaluations[count:])
        returns = complete_run.metrics.returns[: last.episodes]
        run = RunResult("decided", RunMetrics(last.steps, last.episodes, returns, evaluations=evaluations[:count]))
        if (
            stop_condition
            and not is_repeated
            and last.episodes < complete_run.metrics.episodes
            and is_stop_condition_met(stop_condition, options, run)
        ):
            return run
    return complete_run


def score_with_early_stopping(item, options, complete_runs, runs):
    while (item_score := score_training(item, options, runs)).run_requests:
        new_runs = {
            id: play_run(complete_runs[id.seed], stop_condition, options)
            for id, stop_condition in item_score.run_requests
        }
        assert all(run != runs.get(id) for id, run in new_runs.items())
        runs |= new_runs
    return item_score


@settings(max_examples=300)
@given(generate_rubrics(), generate_rubrics(), st.lists(generate_complete_runs(), min_size=7, max_size=7))
def test_early_stopping_preserves_score_across_rubric_change(first, second, complete_runs):
    item, options = first
    changed = GradingOptions(replace(options.bundle, spec=replace(options.bundle.spec, items=[second[0]])))
    runs = {}
    for rubric, rubric_options in ((item, options), (second[0], changed)):
        scores = [
            score_run(rubric, rubric_options, run, 0).score for run in complete_runs[: options.scenarios["train"].seeds]
        ]
        assert score_with_early_stopping(rubric, rubric_options, complete_runs, runs).score == median_low(scores)


@pytest.mark.parametrize(
    ("values", "episodes"),
    [
        ([100, 100, 100, 100, 100], [50, 50, 50]),
        ([20, 50, 70, 100, 0], [10, 50, 10, 10, 10]),
    ],
)
def test_early_stopping_completes_only_runs_that_can_move_median(values, episodes):
    thresholds = [(20, 4), (50, 7), (70, 10), (100, 13)]
    item = Item("item", 13, scenario="train", metric="evaluation", at_episode=10, thresholds=thresholds)
    item = replace(item, instability=InstabilityRule(cost=2, floor=0, drop=5))
    scenario = Scenario("agent.py", "Any-v0", episodes=EPISODES, evaluation=EvaluationConfig(every=10))
    spec = replace(SIGNS.spec, items=[item], total=None, scenarios={"train": scenario})
    complete_runs = [
        RunResult(
            "finished",
            RunMetrics(
                episodes=EPISODES, evaluations=[EvaluationResult(index, index, value) for index in range(0, 51, 10)]
            ),
        )
        for value in values
    ]
    runs = {}
    score_with_early_stopping(item, GradingOptions(replace(SIGNS.bundle, spec=spec)), complete_runs, runs)
    assert [runs[RunId("train", seed)].metrics.episodes for seed in range(len(runs))] == episodes


def test_changed_rubric_continues_stopped_runs(tmp_path):
    course = shutil.copytree(COURSE.root, tmp_path / "course")
    rubric = course / "assignments/signs/assignment.toml"
    original = rubric.read_text()
    submissions = {"quits": build_solution("reference", ("episode == 40", "episode == 30"))}

    rubric.write_text(original.replace("instability =", "# instability ="))
    before = grade_submissions(tmp_path, submissions, course=course)["quits"]["items"]["training"]
    assert before["score"] == 4
    assert "stopped after 20 episodes, because nothing later could change its score" in before["message"]

    rubric.write_text(original)
    after = grade_submissions(tmp_path, submissions, course=course)["quits"]["items"]["training"]
    assert after["score"] == 3
    assert "no evaluation at episode 40" in after["message"]
