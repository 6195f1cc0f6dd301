"""Custom metrics, on synthetic runs, in calibration and in a student's kit."""

import re
import subprocess
import sys
from statistics import median_low

import pytest
from hypothesis import given
from hypothesis import strategies as st
from measured_course import EXAMPLE_METRICS, RUBRIC, make_measured_assignment
from msgspec.structs import replace

from rlgrade.authoring.calibrate import CalibrationPlan, calibrate_assignment
from rlgrade.authoring.features.integrity import check_baseline_policies
from rlgrade.authoring.release import build_kit_files
from rlgrade.authoring.rubric_table import render_rubric_table
from rlgrade.authoring.rules import ValidationContext
from rlgrade.authoring.trials import open_trial_grader
from rlgrade.course import Course
from rlgrade.course.catalogue import build_variant
from rlgrade.errors import CommandError
from rlgrade.files import write_tree
from rlgrade.model.calibration import Calibration, CurveBand, ScenarioCalibration
from rlgrade.model.grading import GradingOptions
from rlgrade.model.job_results import ABLATED_RUN, EvaluationResult, RunId, RunMetrics, RunResult, SubmissionResults
from rlgrade.model.scenario import EvaluationConfig
from rlgrade.model.submission import Submission
from rlgrade.reports.student_page import render_student_page
from rlgrade.scoring import list_run_requests, score_submission
from rlgrade.scoring.metrics import compute_metric, get_metric_name
from rlgrade.scoring.run_score import score_run
from rlgrade.scoring.training import score_training

SUBMISSION = Submission("a", "signs", {"agent.py": b""})
EVALUATIONS = [EvaluationResult(40, 400, 8, returns=[6, 10])]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return make_measured_assignment(tmp_path_factory.mktemp("course")).bundle


def make_item_and_options(bundle, code=EXAMPLE_METRICS, scenario=None, **changes):
    """Return the regret item with `changes`, and options in which it is the only item."""
    item = replace(bundle.spec.get_item("regret"), **{"leaderboard": False} | changes)
    train = replace(bundle.spec.scenarios["train"], **{"integrity": False} | (scenario or {}))
    spec = replace(bundle.spec, items=[item], scenarios={"train": train})
    return item, GradingOptions(replace(bundle, spec=spec, files={"checks/measures.py": code.encode()}))


def make_metrics(returns, **changes):
    ends = [10 * index for index in range(1, len(returns) + 1)]
    return replace(RunMetrics(10 * len(returns), len(returns), returns, ends, evaluations=EVALUATIONS), **changes)


def make_run(regret):
    return RunResult("finished", make_metrics([10 - regret] + [10] * 39))


def index_runs(*runs):
    return {RunId("train", seed): run for seed, run in enumerate(runs)}


@pytest.mark.parametrize(
    ("function", "value"),
    [("regret", 70), ("steady_return", 8), ("steady_evaluation", 6), ("area", 330), ("steps_to_learn", 140)],
)
def test_compute_metric_matches_documented_examples(bundle, function, value):
    returns = [5] * 10 + [10] * 10 + [8, 10] * 10
    assert compute_metric(*make_item_and_options(bundle, metric=f"measures:{function}"), make_metrics(returns)) == value


@pytest.mark.parametrize(("regret", "points"), [(0, 4), (60, 4), (60.5, 2), (120, 2), (121, 0)])
def test_score_run_treats_threshold_as_maximum_if_lower_is_better(bundle, regret, points):
    assert score_run(*make_item_and_options(bundle), make_run(regret), 0).score == points


@pytest.mark.parametrize(
    ("short_metrics", "expected_text"),
    [
        (RunMetrics(), "whole budget of 40 episodes"),
        (RunMetrics(evaluations=EVALUATIONS), "whole budget of 40 episodes"),
        (make_metrics([10] * 37), "whole budget of 40 episodes"),
        (make_metrics([1] * 40, steps=40, abandoned=40), "40 of 40 were not"),
        (make_metrics([10], steps=400, episodes=40, uncounted=39), "only 1 of 40 had"),
        (make_metrics([], steps=400, episodes=40, uncounted=40), "only 0 of 40 had"),
    ],
)
@pytest.mark.parametrize("body", ["sum(10 - value for value in ledger.returns)", "ledger.steps - sum(ledger.returns)"])
def test_incomplete_run_gets_no_metric_and_an_explanation(bundle, short_metrics, expected_text, body):
    _, options = make_item_and_options(bundle, f"def regret(ledger): return {body}")
    graded = score_submission(
        options, SUBMISSION, SubmissionResults(None, index_runs(*[RunResult("finished", short_metrics)] * 3))
    )
    [result] = graded.result.items
    assert (result.status, result.score, result.seeds[0].value, result.findings) == ("failed", 0, None, [])
    assert expected_text in result.message


@pytest.mark.parametrize("budget", [{}, {"episodes": None, "steps": 400}, {"episodes": 1000, "steps": 400}])
@pytest.mark.parametrize("episode_count", [38, 39, 40])
def test_compute_metric_pads_missing_episodes(bundle, budget, episode_count):
    assert compute_metric(*make_item_and_options(bundle, scenario=budget), make_metrics([7] * episode_count)) == 120


def test_compute_metric_accepts_short_run_with_allow_short(bundle):
    changes = {"metric": "measures:steps_to_learn"}
    assert compute_metric(*make_item_and_options(bundle, **changes), make_metrics([10] * 5)) is None
    assert compute_metric(*make_item_and_options(bundle, allow_short=True, **changes), make_metrics([10] * 5)) == 50
    assert compute_metric(*make_item_and_options(bundle, allow_short=True, **changes), make_metrics([8] * 40)) is None


def test_compute_metric_returns_none_for_missing_data(bundle):
    def compute_values(run_metrics, **scenario):
        names = "measures:steady_evaluation", "measures:regret"
        return [
            compute_metric(*make_item_and_options(bundle, scenario=scenario, metric=name), run_metrics)
            for name in names
        ]

    assert compute_values(
        RunMetrics(evaluations=EVALUATIONS), steps=0, episodes=None, evaluation=EvaluationConfig(max_count=1)
    ) == [6, None]
    assert compute_values(make_metrics([9] * 40, evaluations=[])) == [None, 40]
    with pytest.raises(ValueError, match="until `regret` scores well by chance"):
        compute_values(RunMetrics(), steps=0, episodes=None, evaluation=EvaluationConfig())


@pytest.mark.parametrize(
    ("body", "expected_text"),
    [
        ("return 1 / 0", "raised ZeroDivisionError"),
        ("raise SystemExit", "raised SystemExit"),
        ("import sign_env_of_the_course", "installed libraries only"),
        ("return ledger.rewards", "no attribute 'rewards'"),
        ("return float('nan')", "returned nan"),
        ("return float('-inf')", "returned -inf"),
        ("return '3'", "returned '3'"),
        ("return True", "returned True"),
        ("return ledger.returns", "returned [10"),
    ],
)
def test_failing_metric_is_grader_error(bundle, body, expected_text):
    _, options = make_item_and_options(bundle, f"def regret(ledger): {body}")
    job_results = SubmissionResults(None, index_runs(make_run(0)))
    graded = score_submission(options, SUBMISSION, job_results)
    assert (graded.result.status, list_run_requests(options, SUBMISSION, job_results)) == ("error", [])
    assert expected_text in graded.result.items[0].message
    assert "not your fault" in render_student_page(graded)


def test_metric_can_use_numpy_and_cannot_modify_job_results(bundle):
    code = "import numpy as np\ndef regret(ledger):\n ledger.returns.sort()\n return np.float32(ledger.returns[0])"
    metrics = make_metrics([9] * 39 + [2])
    value = compute_metric(*make_item_and_options(bundle, code), metrics)
    assert (value, type(value), metrics.returns[-1]) == (2, float, 2)


@given(st.lists(st.sampled_from([0, 60, 100, 200, None]), min_size=5, max_size=5), st.booleans())
def test_score_training_gives_full_median_and_sets_no_stop_condition(bundle, regrets, leaderboard):
    item, options = make_item_and_options(bundle, scenario={"seeds": 5}, leaderboard=leaderboard)
    runs = [RunResult("crashed", make_metrics([10])) if regret is None else make_run(regret) for regret in regrets]
    completed_runs = {}
    while (item_score := score_training(item, options, completed_runs)).run_requests:
        assert {request.stop_condition for request in item_score.run_requests} == {None}
        completed_runs |= {request.id: runs[request.id.seed] for request in item_score.run_requests}
    assert item_score.score == median_low(score_run(item, options, run, 0).score for run in runs)
    assert len(completed_runs) == 5 or not leaderboard


@pytest.mark.parametrize(
    ("ablated_run", "status"),
    [(make_run(200), "passed"), (RunResult("crashed", RunMetrics()), "pending"), (make_run(100), "pending")],
)
def test_audit_holds_low_regret_that_needs_no_rewards(bundle, ablated_run, status):
    _, options = make_item_and_options(bundle, scenario={"integrity": bundle.spec.scenarios["train"].integrity})
    runs = index_runs(*[make_run(10)] * 3)
    while requests := list_run_requests(options, SUBMISSION, SubmissionResults(None, runs)):
        assert [request.id.episodes for request in requests] == [0]  # The whole budget.
        runs[requests[0].id] = ablated_run
    assert score_submission(options, SUBMISSION, SubmissionResults(None, runs)).result.items[0].status == status


def test_metric_failure_on_ablation_run_is_error(bundle):
    code = "def regret(ledger): return 1 / ledger.returns[0]"
    _, options = make_item_and_options(bundle, code, {"integrity": bundle.spec.scenarios["train"].integrity})
    runs = index_runs(*[make_run(0)] * 3) | {RunId("train", 0, 0, ABLATED_RUN, 0, "rewards"): make_run(10)}
    assert score_submission(options, SUBMISSION, SubmissionResults(None, runs)).result.status == "error"


def test_stale_baseline_of_custom_metric_is_error(bundle):
    item, options = make_item_and_options(bundle, baseline="train", thresholds=[(0, 2), (-50, 4)])
    calibration = Calibration({"train": ScenarioCalibration("", CurveBand([], [], [], []), {"regret": 100})})
    calibrated_bundle = replace(options.bundle, calibrations={"quick": calibration})
    runs = index_runs(*[make_run(70)] * 3)
    assert score_training(item, GradingOptions(calibrated_bundle), runs).score == 2
    assert (
        score_training(
            item, GradingOptions(replace(calibrated_bundle, stale_scenarios={"quick": ["train"]})), runs
        ).status
        == "error"
    )


def test_report_and_handout_name_metric_and_plot_no_threshold(bundle):
    _, options = make_item_and_options(bundle)
    page = render_student_page(
        score_submission(options, SUBMISSION, SubmissionResults(None, index_runs(*[make_run(100)] * 3)))
    )
    assert "Total regret: 100." in page
    assert "A value of 60 or less would earn 4 points." in page
    assert "120 or less earns 2 points," in page
    assert "training return, mean of the last 20 episodes" in page
    assert 'class="threshold"' not in page
    assert 'class="scored"' not in page
    table = render_rubric_table(bundle.spec)
    assert "by the total regret: 120 or less earns 2, 60 or less earns 4." in table
    assert "Budget: 40 episodes. A run must play its whole budget" in table


@pytest.mark.parametrize(
    ("docstring", "name"),
    [('"""The total regret.\n\n More."""', "total regret"), ('"""AUC of returns"""', "AUC of returns"), ("", "regret")],
)
def test_metric_name_comes_from_docstring(tmp_path, docstring, name):
    assignment = make_measured_assignment(
        tmp_path, measures=f"{EXAMPLE_METRICS}\ndef regret(ledger):\n {docstring}\n return 0"
    )
    assert get_metric_name(assignment.spec.get_item("regret")) == name


@pytest.mark.parametrize(
    ("old", "new", "expected_text"),
    [
        ("measures:regret", "measures:regrets", r"needs `def regrets\(run\):`"),
        ("measures:regret", "regret", '"returns", "evaluation" or "measures:FUNCTION"'),
        ("measures:regret", "returns", "`lower_is_better` in `regret` needs measure"),
        ("[[120, 2], [60, 4]]", "[[60, 2], [120, 4]]", r"write \[at most, points\]"),
        ("leaderboard = true", "at = 20", 'needs measure = "evaluation"'),
        ('checks = ["*"]', 'checks = ["*"]\nleaderboard = true', "needs a `scenario`"),
    ],
)
def test_invalid_rubric_is_refused_with_remedy(tmp_path, old, new, expected_text):
    with pytest.raises(CommandError, match=expected_text):
        _ = make_measured_assignment(tmp_path, RUBRIC.replace(old, new)).spec


def test_versions_follow_metric_code_and_ignore_comments(tmp_path):
    def compute_versions(code):
        assignment = make_measured_assignment(tmp_path, measures=code)
        return assignment.bundle.rubric_version, assignment.compute_scenario_version("train")

    rubric, scenario = compute_versions(EXAMPLE_METRICS)
    assert compute_versions(EXAMPLE_METRICS.replace("# What", "# All that").replace("\n", "\r\n")) == (
        rubric,
        scenario,
    )
    assert compute_versions(EXAMPLE_METRICS.replace("Total regret", "Summed regret"))[1] == scenario
    assert not {rubric, scenario} & {*compute_versions(EXAMPLE_METRICS.replace("best = 10", "best = 9"))}


def test_calibration_follows_metric_code_and_baseline_policies_play_full_budget(tmp_path):
    rubric = RUBRIC.replace("ladder = [[120, 2], [60, 4]]", 'baseline = "train"\nladder = [[300, 2], [60, 4]]')
    plan = CalibrationPlan(seed_count=1, entries=["reference"])
    assignment = make_measured_assignment(tmp_path, rubric.replace("seeds = 3", "seeds = 1"))
    with open_trial_grader(Course(tmp_path), jobs=1) as grader:
        text, _ = calibrate_assignment(grader, assignment, plan)
        lowest, top = map(float, re.search(r"Suggested thresholds: first (\S+), last (\S+)\.\n", text).groups())
        assert 200 > lowest > top > 0
        before = Course(tmp_path)["signs"].bundle
        assert before.stale_scenarios["quick"] == []

        (assignment.public_dir / "checks/measures.py").write_text(EXAMPLE_METRICS.replace("best = 10", "best = 11"))
        assert Course(tmp_path)["signs"].bundle.stale_scenarios["quick"] == ["train"]
        calibrate_assignment(grader, Course(tmp_path)["signs"], plan)
        after = Course(tmp_path)["signs"]
        old, new = (bundle.calibrations["quick"] for bundle in (before, after.bundle))
        assert new.scenarios["train"].medians["regret"] == old.scenarios["train"].medians["regret"] + 40
        assert new.items["regret"]["reference"].scores == [4]
        problem, *_ = check_baseline_policies(ValidationContext(grader, after, secret="unused"))
    assert re.match(
        r"`regret` awards 2 points to the best constant action, whose total regret was 2\d\d. Lower the", problem
    )


def test_kit_uses_course_metric_and_reports_its_failure_as_course_error(tmp_path):
    assignment = make_measured_assignment(
        tmp_path / "course", measures=EXAMPLE_METRICS.replace("evaluations[-1]", "evaluations[9]")
    )
    student_files = {"checks/measures.py": b"def regret(ledger): return 1000"}
    write_tree(tmp_path / "kit", build_kit_files(assignment) | build_variant(assignment, "reference") | student_files)
    command = [sys.executable, "-P", "-m", "pytest", "-m", "train"]
    process = subprocess.run(command, cwd=tmp_path / "kit", capture_output=True, text=True, check=False)
    assert re.search(r"Learns at little cost +4 / 4  passed\n +Total regret: \d\.", process.stdout)
    assert re.search(r"- / 2  error\n.*`steady_evaluation`.* raised IndexError.* not your fault", process.stdout)
    assert process.returncode == 0
