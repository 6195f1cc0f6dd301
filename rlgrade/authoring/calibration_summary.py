"""The statistics and threshold suggestions that `grade calibrate` prints."""

from collections.abc import Collection, Iterator
from math import comb
from statistics import median
from typing import NamedTuple

import numpy as np

from rlgrade.model.calibration import TRIVIAL_POLICIES, CalibrationSample
from rlgrade.model.grading import GradingOptions
from rlgrade.model.item import Item
from rlgrade.scoring.metrics import get_baseline, get_metric_name
from rlgrade.text import format_count


class ProbabilityEstimate(NamedTuple):
    """An estimate with its exact (Clopper-Pearson) 95% confidence interval."""

    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.estimate:.1%} (95% interval: {self.low:.1%} to {self.high:.1%})"


def estimate_majority_probability(event_count: int, run_count: int, seed_count: int) -> ProbabilityEstimate:
    """Estimate the probability that most of `seed_count` runs have an event that `event_count` of `run_count` had."""
    low = _invert_binomial_tail(event_count, run_count, 0.025) if event_count else 0.0
    high = _invert_binomial_tail(event_count + 1, run_count, 0.975) if event_count < run_count else 1.0
    majority = seed_count // 2 + 1
    rates = event_count / run_count, low, high
    return ProbabilityEstimate(*(round(_compute_binomial_tail(majority, seed_count, rate), 4) for rate in rates))


def describe_item(item: Item, options: GradingOptions, flaky_names: Collection[str]) -> Iterator[str]:
    """Yield the summary of the samples of `item` in the calibration of `options`.

    The entries `flaky_names` do not affect the suggested thresholds.
    """
    samples = options.calibration.items[item.id]
    if not samples:
        return
    baseline = get_baseline(item, options) or 0
    yield f"{item.id}: {get_metric_name(item)}" + (f", with the baseline at {baseline:.4g}" if item.baseline else "")
    learner_values: list[float] = []
    control_values: list[float] = []
    for name in sorted(samples, key=lambda name: (not samples[name].is_learner, name != "reference")):
        sample = samples[name]
        yield from _describe_sample(name, sample, item.points, options.scenarios[item.scenario].seeds)
        if name not in flaky_names:
            values = (value - baseline for value in sample.values if value is not None)
            (learner_values if sample.is_learner else control_values).extend(values)
    if learner_values:
        yield f"  {_suggest_thresholds(item, learner_values, control_values)}"
    yield ""


def _describe_sample(name: str, sample: CalibrationSample, max_score: float, seed_count: int) -> Iterator[str]:
    values = [value for value in sample.values if value is not None]
    spread = f"min {min(values):.4g}, median {median(values):.4g}, max {max(values):.4g}" if values else "no value"
    run_count = len(sample.scores)
    error_count = sum(score < max_score if sample.is_learner else score > 0 for score in sample.scores)
    errors = f"{'loses' if sample.is_learner else 'earns'} points in {error_count} of {run_count} runs"
    if name in TRIVIAL_POLICIES:
        yield f"  best {name}: {spread}; {errors}"
        return
    yield f"  {name}: {spread}; CPU median {median(sample.cpu_seconds):.1f} s, max {max(sample.cpu_seconds):.1f} s"
    yield f"    {errors}"
    for count in dict.fromkeys((1, seed_count)):
        probability = estimate_majority_probability(error_count, run_count, count)
        yield f"    probability of a wrong score with {format_count(count, 'seed')}: {probability}"


def _suggest_thresholds(item: Item, learner_values: list[float], control_values: list[float]) -> str:
    """Return a range of thresholds for `item` that separates `learner_values` from `control_values`."""
    worst_learner = min(learner_values, key=item.orient_value)
    if not control_values:
        bound = f"{'at least' if item.lower_is_better else 'at most'} {worst_learner:.3g}"
        return f"Suggested top threshold: {bound}. Add an entry under `non_learners` to get the lowest one."
    best_control = max(control_values, key=item.orient_value)
    if not item.is_threshold_reached(best_control, worst_learner):
        gap = worst_learner - best_control
        return f"Suggested thresholds: first {best_control + gap / 4:.3g}, last {worst_learner - gap / 10:.3g}."
    top = float(np.percentile(learner_values, 90 if item.lower_is_better else 10))
    side, direction = ("below", "down") if item.lower_is_better else ("above", "up")
    span = f"{side} {best_control:.3g}, and {direction} to {top:.3g}"
    return f"Suggested thresholds: {span}, which 10% of correct runs miss."


def _compute_binomial_tail(min_count: int, trial_count: int, rate: float) -> float:
    """Return the probability of at least `min_count` events in `trial_count` trials with probability `rate`."""
    counts = range(min_count, trial_count + 1)
    return sum(comb(trial_count, count) * rate**count * (1 - rate) ** (trial_count - count) for count in counts)


def _invert_binomial_tail(min_count: int, trial_count: int, tail: float) -> float:
    """Return the rate at which `_compute_binomial_tail` equals `tail`, by bisection."""
    low, high = 0.0, 1.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if _compute_binomial_tail(min_count, trial_count, middle) < tail else (low, middle)
    return low
