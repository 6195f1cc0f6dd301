"""The metric of a run, its thresholds and its learning curve. Custom metrics are defined in checks/measures.py."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate
from math import inf, log, sqrt
from numbers import Real
from statistics import fmean, stdev
from typing import Any

import msgspec
from msgspec.structs import replace

from rlgrade.errors import CommandError
from rlgrade.model.grading import GradingOptions, TimeLimitResults
from rlgrade.model.item import METRICS_FILE, Item, Thresholds
from rlgrade.model.job_results import RunMetrics, RunResult
from rlgrade.model.scenario import Scenario
from rlgrade.scoring.budget import describe_shortfall, is_budget_spent, pad_to_budget
from rlgrade.text import sanitize_text

_DEFAULT_CURVE_WINDOW = 20
_TRAINING_FIELDS = ("steps", "episodes", "returns", "ends", "abandoned", "uncounted")
_EVALUATION_FIELDS = ("evaluations", "traces")


def select_median[T](elements: Sequence[T], key: Callable[[T], float]) -> T:
    """Return the middle one of `elements` by `key`, or the lower of the two in the middle."""
    return sorted(elements, key=key)[(len(elements) - 1) // 2]


def compute_metric(item: Item, options: GradingOptions, metrics: RunMetrics) -> float | None:
    """Return the value in `metrics` that the thresholds of `item` apply to, or None if the run gave none."""
    if item.metric_function:
        return compute_custom_metric(item, options, metrics)
    if item.metric == "returns":
        return fmean(metrics.returns[-item.window :]) if len(metrics.returns) >= item.window else None
    values = [evaluation.value for evaluation in metrics.evaluations if item.at_episode in (None, evaluation.episodes)]
    return values[-1] if values else None


def compute_best_metric(item: Item, scenario: Scenario, metrics: RunMetrics, episodes: float = inf) -> float:
    """Return the best value of the built-in metric of `item` within the first `episodes` of `metrics`."""
    if item.metric == "returns":
        _, means = compute_learning_curve(scenario, metrics, item.window)
        return max((mean for count, mean in enumerate(means, 1) if item.window <= count <= episodes), default=-inf)
    return max((result.value for result in metrics.evaluations if result.episodes <= episodes), default=-inf)


def get_untrained_value(metrics: RunMetrics) -> float | None:
    """Return the value of the evaluation before training in `metrics`, if there is one."""
    return next((evaluation.value for evaluation in metrics.evaluations if evaluation.episodes == 0), None)


def get_metric_name(item: Item) -> str:
    """Return the name of the metric of `item`, as a noun phrase without an article."""
    if item.metric_function:
        return item.metric_title or item.metric_function
    if item.metric == "returns":
        return f"mean return of the last {item.window} episodes"
    return "last evaluation" if item.at_episode is None else f"evaluation after {item.at_episode} episodes"


def get_metric_heading(item: Item) -> str:
    """Return the name of the metric of `item`, with a capital letter."""
    name = get_metric_name(item)
    return name[0].upper() + name[1:]


def get_baseline(item: Item, options: GradingOptions) -> float | None:
    """Return the offset of the thresholds of `item`, or None if `options` has no valid calibration of it."""
    scenario_name = item.apply_profile(options.profile).baseline
    if not scenario_name:
        return 0
    if item.metric_function and scenario_name in options.bundle.stale_scenarios.get(options.profile, []):
        return None  # Another function may have computed it, in other units.
    calibration = options.calibration.scenarios.get(scenario_name)
    return calibration.medians.get(item.id) if calibration else None


def resolve_thresholds(item: Item, options: GradingOptions) -> Thresholds:
    """Return the thresholds of `item` under `options` with its baseline added, or [] if the baseline is unknown."""
    offset = get_baseline(item, options)
    if offset is None:
        return []
    return [(threshold + offset, points) for threshold, points in item.get_thresholds(options.profile)]


def get_curve_window(item: Item | None) -> int:
    """Return how many episodes a learning curve averages, so that the thresholds of `item` can be read from it."""
    return item.window if item and item.metric == "returns" else _DEFAULT_CURVE_WINDOW


def compute_learning_curve(scenario: Scenario, metrics: RunMetrics, window: int) -> tuple[list[int], list[float]]:
    """Return the x and y values of the moving average of `metrics.returns` over `window` episodes.

    The x values count episodes if `scenario` has a budget of episodes, and otherwise steps.
    """
    sums = [0.0, *accumulate(metrics.returns)]
    counts = range(1, len(sums))
    means = [(sums[count] - sums[max(0, count - window)]) / min(count, window) for count in counts]
    return list(counts if scenario.episodes else metrics.ends), means


def estimate_selection_bias(item: Item, scenario: Scenario, metrics: RunMetrics) -> float:
    """Return `standard_error * sqrt(2 * ln(sample_count))`, a bound on the gain from stopping at the best sample.

    `metrics` must have a value for the metric of `item`.
    """
    if item.metric_function:  # It needs complete runs, unless its author declares that stopping cannot help.
        return 0
    if item.metric == "evaluation":
        standard_error = metrics.evaluations[-1].standard_error
        return standard_error * sqrt(2 * log(_count_selectable_evaluations(item, scenario, metrics)))
    is_complete = is_budget_spent(scenario, metrics.episodes, metrics.steps) and metrics.uncounted <= item.window
    if is_complete or item.window < 2:
        return 0
    standard_error = stdev(metrics.returns[-item.window :]) / sqrt(item.window)
    return standard_error * sqrt(2 * log(len(metrics.returns) / item.window))


def _count_selectable_evaluations(item: Item, scenario: Scenario, metrics: RunMetrics) -> int:
    """Return how many evaluations in `metrics` the program could have made its last one."""
    assert scenario.evaluation
    interval, evaluations = scenario.evaluation.every, metrics.evaluations
    is_last_scheduled = interval and scenario.episodes and evaluations[-1].episodes + interval > scenario.episodes
    if item.at_episode is not None or is_last_scheduled:
        return 1
    final_count = sum(is_budget_spent(scenario, evaluation.episodes, evaluation.steps) for evaluation in evaluations)
    if not final_count:
        return len(evaluations)
    return 1 if interval else final_count


class MetricError(CommandError):
    """A custom metric failed. That is the course's fault, whatever the run did."""


class _MissingDataError(BaseException):
    """It is not an Exception, so that an `except` clause in a custom metric does not catch it."""


class _PartialMetrics:
    """A view of `metrics` that refuses its `missing_fields`, whose sum would be 0 and whose mean would raise."""

    def __init__(self, metrics: RunMetrics, missing_fields: tuple[str, ...]) -> None:
        self._metrics, self._missing_fields = metrics, missing_fields

    def __getattr__(self, name: str) -> Any:
        if name in self._missing_fields:
            raise _MissingDataError
        return getattr(self._metrics, name)


def compute_custom_metric(item: Item, options: GradingOptions, metrics: RunMetrics) -> float | None:
    """Return the custom metric of `item` for `metrics`. Raise MetricError unless it is a finite number or None."""
    if options.is_stored:
        return _get_stored_metric(item, metrics)
    argument = _make_argument(item, options.scenarios[item.scenario], metrics)
    if argument is None:
        return None
    subject = f"The course's metric `{item.metric_function}`, in {METRICS_FILE},"
    try:
        value = _load_definitions(options.bundle.files[METRICS_FILE])[item.metric_function](argument)
        if value is None:
            return None
        if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
            return float(value)
    except _MissingDataError:
        return None
    except (Exception, SystemExit) as error:
        hint = " It can import installed libraries only." if isinstance(error, ImportError) else ""
        raise MetricError(f"{subject} raised {sanitize_text(repr(error), 200)}.{hint}") from None
    raise MetricError(f"{subject} returned {sanitize_text(repr(value), 60)}. It must return a finite number or None.")


def record_custom_metrics(options: GradingOptions, result_set: TimeLimitResults) -> TimeLimitResults:
    """Return `result_set` with the custom metrics of every run, since a later decision may make any of them count."""
    custom_items = [item for item in options.bundle.spec.items if item.metric_function]
    runs = []
    for run_id, run in result_set.runs:
        items = [item for item in custom_items if item.scenario == run_id.scenario]
        if items and isinstance(run, RunResult):
            values = {item.id: _compute_value_or_error(item, options, run.metrics) for item in items}
            run = replace(run, metrics=replace(run.metrics, custom_metrics=values))
        runs.append((run_id, run))
    return replace(result_set, runs=runs)


def needs_complete_runs(item: Item, scenario: Scenario) -> bool:
    """Return whether `item` has a metric only for runs that complete the budget of `scenario`.

    A sum over episodes, such as regret, means nothing for a shorter run.
    """
    return bool(item.metric_function) and scenario.is_interactive and not item.allow_short


def describe_incomplete_run(item: Item, scenario: Scenario, metrics: RunMetrics) -> str:
    """Return why the run with `metrics` is too short for the custom metric of `item`, or "" if it is not."""
    return describe_shortfall(scenario, metrics) if needs_complete_runs(item, scenario) else ""


def _compute_value_or_error(item: Item, options: GradingOptions, metrics: RunMetrics) -> float | str | None:
    try:
        return compute_custom_metric(item, options, metrics)
    except MetricError as error:
        return str(error)


def _get_stored_metric(item: Item, metrics: RunMetrics) -> float | None:
    if item.id not in metrics.custom_metrics:
        raise MetricError(f"The metric `{item.metric_function}` was not stored with this run. Grade again.")
    value = metrics.custom_metrics[item.id]
    if isinstance(value, str):
        raise MetricError(value)
    return value


def _make_argument(item: Item, scenario: Scenario, metrics: RunMetrics) -> RunMetrics | _PartialMetrics | None:
    """Return a copy of `metrics`, which the function may modify, or None if the run gets no metric."""
    if describe_incomplete_run(item, scenario, metrics) or not (metrics.returns or metrics.evaluations):
        return None
    metrics = msgspec.msgpack.decode(msgspec.msgpack.encode(metrics), type=RunMetrics)
    if not metrics.returns:
        return _PartialMetrics(metrics, _TRAINING_FIELDS)
    if needs_complete_runs(item, scenario):
        metrics = pad_to_budget(scenario, metrics)
    if scenario.evaluation and not metrics.evaluations:
        return _PartialMetrics(metrics, _EVALUATION_FIELDS)
    return metrics


@lru_cache(32)
def _load_definitions(source: bytes) -> dict[str, Any]:
    """Execute `source`. It comes from the bundle, so a student's copy of the file is never run."""
    namespace = {"__name__": __name__}
    exec(compile(source, METRICS_FILE, "exec"), namespace)
    return namespace
