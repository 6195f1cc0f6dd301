"""Rules that distinguish similar causes, on synthetic telemetry."""

from types import SimpleNamespace

import pytest

from rlgrade.diagnostics.context import TelemetrySeries
from rlgrade.diagnostics.rules import RULES, exploration, hyperparameters, network, step_size, symptoms, training_loop
from rlgrade.model.telemetry import ActionStats, BatchStats, InitialWeightStats, RewardStats, TelemetrySample


def make_context(student_samples, reference_samples):
    student = TelemetrySeries(student_samples)
    return SimpleNamespace(
        student=student,
        aligned_sample=student.last,
        reference=TelemetrySeries(reference_samples),
        outputs="values",
        has_custom_reward=False,
        format_progress=str,
        build_plot=lambda *_: None,
    )


def find_kinds(student_samples, reference_samples, *detectors):
    """Return the kinds that `detectors` report for these samples."""
    context = make_context(student_samples, reference_samples)
    return [rule.kind for rule in RULES if rule.detect in detectors and rule.detect(context)]


def test_rules_have_distinct_one_line_descriptions():
    descriptions = [rule.description for rule in RULES]
    assert len(set(descriptions)) == len(RULES)
    assert all(text.startswith("Report ") and text.endswith(".") for text in descriptions)


@pytest.mark.parametrize(("drifts", "expected"), [([0, 0.1, 0], ["restarted"]), ([0, 0, 0], [])])
def test_detect_overwritten_weights_requires_earlier_drift(drifts, expected):
    samples = [TelemetrySample(drift=drift, trained_drift=0.2, update_count=500, is_trained=True) for drift in drifts]
    samples.append(TelemetrySample(drift=0.1, trained_drift=0.2, update_count=600, is_trained=True))
    detectors = training_loop.detect_overwritten_weights, training_loop.detect_untrained_acting_network
    assert find_kinds(samples, [TelemetrySample(drift=0.3)], *detectors) == expected


@pytest.mark.parametrize(("drift", "expected"), [(0.01, ["small-steps"]), (0.3, [])])
def test_detect_low_weight_drift_ignores_drift_above_initial_rms(drift, expected):
    sample = TelemetrySample(drift=drift, update_count=1000, initial_weights=InitialWeightStats(0.15, 0))
    reference = TelemetrySample(drift=7, update_count=1000)
    assert find_kinds([sample], [reference], step_size.detect_low_weight_drift) == expected


@pytest.mark.parametrize(
    ("count", "mode_fraction", "expected"), [(5, 0.97, ["too-greedy"]), (5, 0.55, []), (100, 1, [])]
)
def test_detect_constant_random_action_ignores_greedy_actions(count, mode_fraction, expected):
    counts = dict.fromkeys(["forward_count", "ranked_count", "argmax_count"], count)
    actions = ActionStats(action_count=100, action_space_size=2, mode_fraction=mode_fraction, **counts)
    assert find_kinds([TelemetrySample(actions=actions)], [], exploration.detect_constant_random_action) == expected


@pytest.mark.parametrize(
    ("is_only_network", "reference_drift", "expected"), [(True, 1, ["no-target"]), (False, 1, []), (True, None, [])]
)
def test_detect_missing_target_network_requires_target_network_in_reference(is_only_network, reference_drift, expected):
    samples = [TelemetrySample(batch=BatchStats(32, 32), is_only_batch_network=is_only_network)] * 3
    reference = TelemetrySample(target_drift=reference_drift)
    assert find_kinds(samples, [reference], hyperparameters.detect_missing_target_network) == expected


@pytest.mark.parametrize(("first_value", "expected"), [(0.1, ["small-values"]), (5, [])])
def test_detect_small_values_ignores_values_that_were_once_large(first_value, expected):
    samples = [
        TelemetrySample(actions=ActionStats(value_mean=value), rewards=RewardStats(0, 1), update_count=900)
        for value in (first_value, 0.2)
    ]
    detectors = symptoms.detect_large_values, symptoms.detect_negative_values, symptoms.detect_small_values
    assert find_kinds(samples, [TelemetrySample(actions=ActionStats(value_mean=20))], *detectors) == expected


@pytest.mark.parametrize(("weight_count", "expected"), [(2000, ["first-weights"]), (7, [])])
def test_detect_identical_weights_ignores_tiny_network(weight_count, expected):
    sample = TelemetrySample(weight_count=weight_count, initial_weights=InitialWeightStats(0, 1))
    reference = TelemetrySample(weight_count=2000, initial_weights=InitialWeightStats(0.2, 0))
    assert find_kinds([sample], [reference], network.detect_identical_weights) == expected
