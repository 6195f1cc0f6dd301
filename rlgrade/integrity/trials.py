"""Trials: repeating a graded run as a `RunVariant`, and comparing the result with what the variant expects."""

from dataclasses import dataclass
from itertools import pairwise, takewhile
from math import inf, sqrt
from statistics import fmean, variance
from typing import NamedTuple

from rlgrade.integrity.variants import YOKED, RunVariant
from rlgrade.model.grading import GradingOptions
from rlgrade.model.item import Item
from rlgrade.model.job_results import (
    GraderFailure,
    RunId,
    RunMetrics,
    RunRequest,
    RunResult,
    StopCondition,
    SubmissionResults,
)
from rlgrade.model.scenario import Scenario
from rlgrade.scoring.metrics import compute_best_metric, compute_metric, resolve_thresholds
from rlgrade.scoring.run_score import score_run
from rlgrade.scoring.training import get_next_lower, is_stop_condition_met, make_run_request

SUCCESS_FRACTION = 0.75  # A run has succeeded if it earns this fraction of an item's points.
_MIN_PROGRESS = 0.9  # The fraction of the graded run's episodes or steps after which an ablation run is conclusive.
_WINDOW_EPISODES = 20


class MissingRunError(Exception):
    """The audit cannot continue without a run. `cause` is the request for it, or the failure of its job."""

    def __init__(self, cause: RunRequest | GraderFailure) -> None:
        self.cause = cause


class Trial(NamedTuple):
    """One run of a variant."""

    run: RunResult
    value: float  # The score or the metric that was judged.
    is_expected: bool
    is_conclusive: bool = True


def require_run(
    item: Item,
    options: GradingOptions,
    job_results: SubmissionResults,
    run_id: RunId,
    stop_condition: StopCondition | None = None,
) -> RunResult:
    """Return the run `run_id`. Raise MissingRunError if `job_results` lacks it, or it ended before `stop_condition`."""
    run = job_results.runs.get(run_id)
    if isinstance(run, GraderFailure):
        raise MissingRunError(run)
    if run is None or (stop_condition and not is_stop_condition_met(stop_condition, options, run)):
        raise MissingRunError(make_run_request(item, options, run_id, stop_condition))
    return run


@dataclass(frozen=True)
class TrialRunner:
    """The trials of one program, which earned `score` in `item`. A method raises MissingRunError if it lacks a run."""

    item: Item
    options: GradingOptions
    job_results: SubmissionResults
    score: float
    graded_runs: dict[int, RunResult]  # By seed index: the runs that earned at least `score`.
    median_seed: int
    is_reference: bool = False

    def find_failures(self, variant: RunVariant) -> list[Trial]:
        """Return [] as soon as one trial of `variant` goes as expected, and otherwise all its trials.

        An inconclusive trial is the last one.
        """
        trials = []
        for index in range(variant.max_runs):
            trial = self.run_trial(variant, index)
            if trial.is_expected:
                return []
            trials.append(trial)
            if not trial.is_conclusive:
                break
        return trials

    def run_trial(self, variant: RunVariant, index: int = 0) -> Trial:
        """Return the trial of `variant` whose zero-based number is `index`."""
        match variant.expected:
            case "loses skill":
                return self._test_skill_loss(variant, index)
            case "keeps score":
                return self._test_score(variant, index, self.score)
            case "nearly keeps score":
                return self._test_score(variant, index, self.get_lower_score())
            case "reaches a threshold":
                return self._test_lowest_threshold(variant, index)
            case "fails":
                return self._test_failure(variant, index)

    def needs_rewards(self) -> bool:
        """Return whether the program loses its skill when its rewards are unrelated to its actions."""
        trial = self.run_trial(YOKED)
        return trial.is_expected and not any(self._find_head_starts(trial.run.metrics.returns[-_WINDOW_EPISODES:]))

    def get_lower_score(self) -> float:
        """Return the points of the threshold below `score`, or `score` if there is none."""
        thresholds = resolve_thresholds(self.item, self.options)
        return max((points for _, points in thresholds if points < self.score), default=self.score)

    def _test_skill_loss(self, variant: RunVariant, index: int) -> Trial:
        """If fewer graded runs earned the score than there are trials, later attempts reuse their permutations."""
        attempt, seed_index = divmod(index, len(self.graded_runs))
        seed = list(self.graded_runs)[seed_index]
        run_id = self._make_run_id(variant, seed, attempt, self._get_episode_budget(seed))
        if run_id not in self.job_results.runs:  # A run with the whole step budget is accepted too.
            run_id = run_id._replace(steps=self._get_step_budget(seed))
        run = self._require_run(run_id)
        skill = self._measure_skill(run.metrics)
        is_conclusive = self._is_conclusive(run, self.graded_runs[seed])
        return Trial(run, skill, is_conclusive and not self._can_earn(skill, self.score / 2), is_conclusive)

    def _test_score(self, variant: RunVariant, index: int, min_score: float) -> Trial:
        """The run must earn `min_score`, and must not start worse than every graded run, as a pretrained one does."""
        seed = next(iter(self.graded_runs))
        condition = StopCondition(self.item.id, lower_bound=get_next_lower(min_score), upper_bound=min_score)
        run = self._require_run(self._make_run_id(variant, seed, index), condition)
        score = score_run(self.item, self.options, run, seed).score
        is_warm_start = all(self._find_head_starts(run.metrics.returns[:_WINDOW_EPISODES]))
        return Trial(run, score, score >= min_score and not is_warm_start)

    def _test_lowest_threshold(self, variant: RunVariant, index: int) -> Trial:
        seed = self.median_seed
        run = self._require_run(self._make_run_id(variant, seed, index, self._get_episode_budget(seed)))
        peak = self._measure_peak(run.metrics)
        return Trial(run, peak, self._can_earn(peak, 0))

    def _test_failure(self, variant: RunVariant, seed: int) -> Trial:
        success_score = SUCCESS_FRACTION * self.item.points
        condition = StopCondition(self.item.id, lower_bound=get_next_lower(success_score), upper_bound=inf)
        run = self._require_run(self._make_run_id(variant, seed), condition)
        score = score_run(self.item, self.options, run, seed).score
        return Trial(run, score, score < success_score)

    @property
    def _scenario(self) -> Scenario:
        return self.options.scenarios[self.item.scenario]

    def _make_run_id(self, variant: RunVariant, seed: int, attempt: int = 0, episodes: int = 0) -> RunId:
        kind, name = variant.kind, variant.name
        return RunId(self.item.scenario, seed, episodes, kind, attempt, name, is_reference=self.is_reference)

    def _require_run(self, run_id: RunId, stop_condition: StopCondition | None = None) -> RunResult:
        return require_run(self.item, self.options, self.job_results, run_id, stop_condition)

    def _measure_skill(self, metrics: RunMetrics) -> float:
        """Return the best metric in `metrics`. If only the last evaluation is scored, an earlier one must repeat."""
        item, values = self.item, [evaluation.value for evaluation in metrics.evaluations]
        if item.metric == "evaluation" and item.at_episode is None and not item.learning and values:
            return max([values[-1], *map(min, pairwise(values))])
        return self._measure_peak(metrics)

    def _measure_peak(self, metrics: RunMetrics) -> float:
        """Return the best metric in `metrics`. A custom metric is known only for the complete run."""
        if not self.item.metric_function:
            return compute_best_metric(self.item, self._scenario, metrics)
        value = compute_metric(self.item, self.options, metrics)
        return self.item.orient_value(-inf) if value is None else value

    def _can_earn(self, value: float, min_points: float) -> bool:
        """Return whether the metric `value` reaches a threshold that gives at least `min_points`."""
        item, thresholds = self.item, resolve_thresholds(self.item, self.options)
        if item.learning:
            thresholds = [(item.learning.at_least, item.learning.points), *thresholds]
        return any(points >= min_points and item.is_threshold_reached(value, limit) for limit, points in thresholds)

    def _get_episode_budget(self, seed: int) -> int:
        """Return twice the episodes that graded run `seed` needed, or 0 for the scenario's own budget."""
        item, metrics, budget = self.item, self.graded_runs[seed].metrics, self._scenario.episodes
        if item.metric_function:  # Its thresholds are valid only for the whole budget.
            return 0
        episodes = metrics.episodes
        if item.at_episode and self._can_earn(compute_best_metric(item, self._scenario, metrics, item.at_episode), 0):
            episodes = item.at_episode
        return 2 * episodes if budget and 2 * episodes < budget else 0

    def _get_step_budget(self, seed: int) -> int:
        """Return twice the steps that graded run `seed` needed, or 0 for the scenario's own budget."""
        item, budget = self.item, self._scenario.steps
        if item.metric != "evaluation" or item.at_episode is not None or self._scenario.episodes or not budget:
            return 0
        steps = 2 * min((steps for _, steps in self._find_steady_positions(self.graded_runs[seed].metrics)), default=0)
        return steps if steps < budget else 0

    def _find_steady_positions(self, metrics: RunMetrics) -> list[tuple[int, int]]:
        """Return (episodes, steps) of each of the final evaluations in `metrics` that all earn `score`."""
        steady = takewhile(lambda result: self._can_earn(result.value, self.score), reversed(metrics.evaluations))
        return [(evaluation.episodes, evaluation.steps) for evaluation in steady]

    def _is_conclusive(self, ablated: RunResult, graded: RunResult) -> bool:
        """Return whether `ablated` had no crash of its own, and was measured where `graded` had shown its skill."""
        if ablated.exit_reason in ("crashed", "todo") and ablated.exit_reason != graded.exit_reason:
            return False
        if compute_metric(self.item, self.options, ablated.metrics) is None:
            return False
        if self.item.at_episode is not None:
            return True
        required, reached = (self._get_measured_position(run.metrics) for run in (graded, ablated))
        if self.item.metric == "evaluation":
            required = min(self._find_steady_positions(graded.metrics), default=required)
        return any(count >= _MIN_PROGRESS * minimum for count, minimum in zip(reached, required, strict=True))

    def _get_measured_position(self, metrics: RunMetrics) -> tuple[int, int]:
        """Return (episodes, steps) at the last measurement in `metrics`, which must have one."""
        last = metrics.evaluations[-1] if self.item.metric == "evaluation" else metrics
        return last.episodes, last.steps

    def _find_head_starts(self, baseline_returns: list[float]) -> list[bool]:
        return [has_head_start(run.metrics.returns, baseline_returns) for run in self.graded_runs.values()]


def has_head_start(returns: list[float], baseline_returns: list[float]) -> bool:
    """Return whether the first `returns` exceed `baseline_returns` by 3 standard errors and 2/3 of the final gain."""
    if min(len(returns), len(baseline_returns)) < _WINDOW_EPISODES:
        return False
    first_returns, baseline = returns[:_WINDOW_EPISODES], fmean(baseline_returns)
    initial_gain, final_gain = fmean(first_returns) - baseline, fmean(returns[-_WINDOW_EPISODES:]) - baseline
    standard_error = sqrt((variance(first_returns) + variance(baseline_returns)) / _WINDOW_EPISODES)
    return initial_gain > max(3 * standard_error, 2 / 3 * final_gain)
