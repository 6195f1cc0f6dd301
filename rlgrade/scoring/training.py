"""The score of a training item: the median of its runs' scores, from as few runs as determine it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from rlgrade.model.grading import GradingOptions
from rlgrade.model.item import Item
from rlgrade.model.job_results import GraderFailure, RunId, RunRequest, RunResult, StopCondition, SubmissionResults
from rlgrade.model.results import SeedScore
from rlgrade.scoring.item_score import ItemScore
from rlgrade.scoring.metrics import MetricError, resolve_thresholds, select_median
from rlgrade.scoring.run_score import score_run

RunResults = Mapping[RunId, RunResult | GraderFailure]
UNMEASURED = -1  # A run that gave no metric ranks below all others.


class ScoreBounds(NamedTuple):
    """The lowest and highest score that a run, or the median, can still get."""

    low: float
    high: float

    @property
    def is_exact(self) -> bool:
        return self.low == self.high

    def is_decided(self, condition: StopCondition) -> bool:
        """Return whether a run with these bounds can stop under `condition`."""
        return self.is_exact or self.high <= condition.lower_bound or self.low >= condition.upper_bound


class MedianBounds:
    """The `bounds` of the median of `run_count` runs in `item`, of which `seeds` have been scored."""

    def __init__(self, item: Item, run_count: int, seeds: list[SeedScore]) -> None:
        self._item, self._unknown = item, ScoreBounds(UNMEASURED, item.points)
        self._runs = dict.fromkeys(range(run_count), self._unknown)
        self._runs |= {seed.seed: get_score_bounds(seed) for seed in seeds}
        self._majority = run_count // 2 + 1
        lows, highs = map(sorted, zip(*self._runs.values(), strict=True))
        self.bounds = ScoreBounds(lows[(run_count - 1) // 2], highs[(run_count - 1) // 2])

    def select_next_runs(self) -> dict[int, StopCondition]:
        """Return the seeds to start or continue, with their stop conditions. `bounds` must not be exact."""
        low, high = self.bounds
        if unstarted := [seed for seed, bounds in self._runs.items() if bounds == self._unknown]:
            # A run that could reach the upper bound continues at once. The others stop until all seeds have started.
            condition = StopCondition(self._item.id, lower_bound=get_next_lower(high), upper_bound=high)
            started_count = len(self._runs) - len(unstarted)
            return dict.fromkeys(unstarted[: max(1, self._majority - started_count)], condition)
        condition = StopCondition(self._item.id, lower_bound=low, upper_bound=high)
        undecided = [seed for seed, bounds in self._runs.items() if not bounds.is_decided(condition)]
        undecided.sort(key=lambda seed: -self._runs[seed].high)
        high_count = sum(bounds.low >= high for bounds in self._runs.values())
        low_count = sum(bounds.high <= low for bounds in self._runs.values())
        return dict.fromkeys(undecided[: max(1, self._majority - max(high_count, low_count))], condition)


def score_training(item: Item, options: GradingOptions, runs: RunResults) -> ItemScore:
    """Score `item` from `runs`. The result is pending, with run requests, until they determine the median."""
    if not resolve_thresholds(item, options):
        message = f"The baseline is not calibrated. Run `grade calibrate {options.bundle.name}`."
        return ItemScore(message, status="error")
    run_count = options.practice_seed_count or options.scenarios[item.scenario].seeds
    run_ids = [RunId(item.scenario, seed) for seed in range(run_count)]
    needs_all_runs = options.practice_seed_count or item.leaderboard
    seeds: list[SeedScore] = []
    todo_count = 0
    for run_id in run_ids:
        run = runs.get(run_id)
        if run is None or (not needs_all_runs and MedianBounds(item, run_count, seeds).bounds.is_exact):
            break
        if isinstance(run, GraderFailure):
            return ItemScore(run.message, status="error")
        try:
            seeds.append(score_run(item, options, run, run_id.seed))
        except MetricError as error:
            return ItemScore(str(error), status="error")
        todo_count += run.exit_reason == "todo"

    if item.leaderboard and not options.practice_seed_count:
        # Any run can move the median of the metrics, even if it cannot move the median of the scores.
        job_results = SubmissionResults(runs=dict(runs))
        if requests := [RunRequest(run_id) for run_id in run_ids if not job_results.has_complete_run(run_id)]:
            return make_pending_score(requests)
    median = MedianBounds(item, run_count, seeds)
    if not median.bounds.is_exact or len(seeds) < options.practice_seed_count:
        next_runs = median.select_next_runs().items()
        return make_pending_score([make_run_request(item, options, run_ids[seed], stop) for seed, stop in next_runs])

    tied_seeds = [seed for seed in seeds if get_score_bounds(seed) == median.bounds]
    median_run = select_median(tied_seeds, lambda seed: item.orient_value(seed.value or 0))
    item_score = ItemScore(median_run.message, median_run.score, seeds=seeds, median_seed=median_run.seed)
    if median_run.value is None:
        return replace(item_score, status="todo" if 2 * todo_count > len(seeds) else "failed", is_unmeasured=True)
    if len(seeds) == 1:
        return item_score
    return replace(item_score, message=f"{_describe_median(seeds, run_count)} {median_run.message}")


def make_pending_score(run_requests: list[RunRequest]) -> ItemScore:
    """Return the score of an item that needs `run_requests`."""
    return ItemScore("Training has not been run.", status="pending", run_requests=run_requests)


def make_run_request(
    item: Item, options: GradingOptions, run_id: RunId, stop_condition: StopCondition | None
) -> RunRequest:
    """Return the request for `run_id`, with `stop_condition` if a run of `item` may stop early.

    Only an intermediate evaluation can decide a score early, and a penalty for output needs all the output.
    """
    can_stop = item.at_episode is not None and "output" not in options.bundle.spec.penalties
    return RunRequest(run_id, stop_condition if can_stop else None)


def is_stop_condition_met(condition: StopCondition, options: GradingOptions, run: RunResult) -> bool:
    """Return whether `run` has gone far enough for `condition`."""
    item = options.bundle.spec.get_item(condition.item)
    return get_score_bounds(score_run(item, options, run, 0)).is_decided(condition)


def get_score_bounds(seed: SeedScore) -> ScoreBounds:
    """Return the range of scores that the run of `seed` can still get."""
    low = UNMEASURED if seed.value is None else seed.score
    return ScoreBounds(low, low if seed.max_score is None else seed.max_score)


def get_next_lower(points: float) -> float:
    """Return the largest float that is less than `points`."""
    return math.nextafter(points, -math.inf)


def _describe_median(seeds: list[SeedScore], run_count: int) -> str:
    summary = f"Your score is the median of {run_count} runs"
    scores = ", ".join(seed.score_text for seed in seeds)
    if len(seeds) < run_count:
        return f"{summary}. The first {len(seeds)} earned {scores}, which already decides the median."
    return f"{summary}, which earned {scores}."
