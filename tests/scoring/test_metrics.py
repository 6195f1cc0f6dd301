"""The correction for a program that chooses when to stop."""

import random
from statistics import fmean

import pytest
from msgspec.structs import replace

from rlgrade.model.item import Item
from rlgrade.model.job_results import (
    EvaluationResult,
    RunMetrics,
)
from rlgrade.model.scenario import EvaluationConfig, Scenario
from rlgrade.scoring.metrics import estimate_selection_bias

SCENARIO = Scenario(run="a.py", env="a", episodes=400, evaluation=EvaluationConfig())
RETURNS_ITEM = Item(id="a", points=1, scenario="a", thresholds=[(1, 1)])


def test_estimate_selection_bias_cancels_gain_from_optional_stopping():
    rng, corrected_values = random.Random(0), []
    for _ in range(100):
        returns = [rng.gauss() for _ in range(370)]
        end = next((index for index in range(40, 370) if fmean(returns[index - 20 : index]) > 0.4), 370)
        metrics = RunMetrics(episodes=end, returns=returns[:end])
        corrected_values.append(fmean(metrics.returns[-20:]) - estimate_selection_bias(RETURNS_ITEM, SCENARIO, metrics))
    assert fmean(corrected_values) < 0.05


def test_estimate_selection_bias_is_zero_for_complete_or_constant_run():
    varied_metrics = RunMetrics(episodes=400, returns=[0.0, 9.0] * 200)
    assert estimate_selection_bias(RETURNS_ITEM, SCENARIO, varied_metrics) == 0
    assert estimate_selection_bias(RETURNS_ITEM, SCENARIO, RunMetrics(episodes=100, returns=[9.0] * 100)) == 0
    assert (
        estimate_selection_bias(
            RETURNS_ITEM, SCENARIO, replace(varied_metrics, returns=varied_metrics.returns[:100], uncounted=300)
        )
        > 1.5
    )


@pytest.mark.parametrize(
    ("episodes", "is_biased"), [([0, 200, 400], False), ([0, 100, 200], True), ([397, 398, 399, 400], True)]
)
def test_estimate_selection_bias_applies_to_selectable_last_evaluation(episodes, is_biased):
    metrics = RunMetrics(
        episodes=400, evaluations=[EvaluationResult(index, index, 5, standard_error=1) for index in episodes]
    )
    assert (estimate_selection_bias(replace(RETURNS_ITEM, metric="evaluation"), SCENARIO, metrics) > 1) == is_biased
