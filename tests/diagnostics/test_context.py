import pytest

from rlgrade.course import BUILT_IN_COURSE, Course
from rlgrade.diagnostics.context import TelemetrySeries, redact_sample
from rlgrade.model.telemetry import ActionStats, TelemetrySample


def make_argmin_sample(count, is_evaluation):
    counts = dict.fromkeys(["action_count", "forward_count", "ranked_count", "argmin_count"], count)
    return TelemetrySample(is_evaluation=is_evaluation, actions=ActionStats(action_space_size=3, **counts))


@pytest.mark.parametrize("evaluation_count", [0, 1, 5])
def test_estimate_random_fraction_is_zero_for_argmin_policy(evaluation_count):
    training = make_argmin_sample(100, is_evaluation=False)
    evaluations = [make_argmin_sample(7, is_evaluation=True)] * evaluation_count
    assert TelemetrySeries([*evaluations, training]).estimate_random_fraction([training]) == 0


def test_redact_sample_hides_hyperparameters_in_every_public_bundle():
    sample = redact_sample(TelemetrySample(learning_rate=0.012, discount=0.999))
    assert (sample.learning_rate, sample.discount) == (0.01, 0.8)
    for assignment in Course(BUILT_IN_COURSE).assignments.values():
        scenarios = assignment.bundle.to_public().calibrations["quick"].scenarios
        for name in {item.scenario for item in assignment.spec.items if item.scenario}:
            assert scenarios[name].telemetry
            assert all(redact_sample(sample) == sample for sample in scenarios[name].telemetry)
