"""Every built-in reference learns under the referee."""

import pytest

from rlgrade.authoring.trials import build_submissions, get_trial_secret, open_trial_grader
from rlgrade.course import BUILT_IN_COURSE, Course
from rlgrade.grading.task import build_run_job
from rlgrade.model.calibration import TRIVIAL_POLICIES
from rlgrade.model.grading import GradingOptions
from rlgrade.model.job_results import RunId
from rlgrade.scoring.metrics import compute_metric, resolve_thresholds
from rlgrade.scoring.run_score import score_run

pytestmark = pytest.mark.content

COURSE = Course(BUILT_IN_COURSE)


@pytest.fixture(scope="module")
def train():
    with open_trial_grader(COURSE, 1) as grader:

        def train(options, entry, run_id):
            (submission,) = build_submissions(COURSE[options.bundle.name], [entry])
            job = build_run_job(options, submission.files, run_id, get_trial_secret())
            return grader.pool.submit(grader.get_job_context(options.bundle).setup, job).result()

        yield train


@pytest.mark.parametrize("name", COURSE.assignments)
def test_reference_reaches_full_score(train, name):
    """A run repeats only on one type of CPU, so a rare miss gets further seeds."""
    options = GradingOptions(COURSE[name].bundle)
    item = next(item for item in options.bundle.spec.items if item.scenario)
    runs = (train(options, "reference", RunId(item.scenario, n)) for n in range(3))
    assert any(score_run(item, options, run, 0).score == item.points and not run.replaced_name for run in runs)


@pytest.mark.slow
def test_gradient_ablation_stops_tensorflow_learner(train):
    options = GradingOptions(COURSE["cartpole_dqn"].bundle)
    item = options.bundle.spec.items[-1]

    def iter_metric_values(ablation):
        runs = (train(options, "tensorflow", RunId("train", n, 100, variant=ablation)) for n in range(3))
        return (compute_metric(item, options, run.metrics) for run in runs)

    assert any(value >= 190 for value in iter_metric_values(""))
    assert any(value < 70 for value in iter_metric_values("gradients"))


@pytest.mark.parametrize(("entry", "survives"), [("reference", False), ("search_behind_a_dqn", True)])
def test_gradient_ablation_stops_pytorch_learner_but_not_search(train, entry, survives):
    options = GradingOptions(COURSE["cartpole_dqn"].bundle)
    runs = (train(options, entry, RunId("train", n, 100, variant="gradients")) for n in range(3))
    assert any((compute_metric(options.bundle.spec.items[-1], options, run.metrics) >= 70) == survives for run in runs)


@pytest.mark.parametrize("name", COURSE.assignments)
def test_trivial_policies_are_far_below_thresholds(name):
    options = GradingOptions(COURSE[name].bundle)
    for item in (item for item in options.bundle.spec.items if item.scenario):
        samples = options.calibration.items[item.id]
        best = max(value for policy in TRIVIAL_POLICIES for value in samples[policy].values)
        reference_median = options.calibration.scenarios[item.scenario].medians[item.id]
        assert resolve_thresholds(item, options)[0][0] > best + (reference_median - best) / 10
