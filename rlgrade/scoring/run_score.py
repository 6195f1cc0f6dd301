"""The score of a single run in a training item."""

from itertools import pairwise
from math import inf

from msgspec.structs import replace

from rlgrade.model.grading import GradingOptions
from rlgrade.model.item import Item
from rlgrade.model.job_results import EvaluationResult, RunMetrics, RunResult
from rlgrade.model.results import SeedScore
from rlgrade.model.scenario import IntegrityConfig, Scenario
from rlgrade.scoring.metrics import (
    compute_metric,
    describe_incomplete_run,
    estimate_selection_bias,
    get_baseline,
    get_metric_heading,
    get_metric_name,
    get_untrained_value,
    resolve_thresholds,
)
from rlgrade.scoring.run_notes import describe_run
from rlgrade.text import format_count

_MAX_LISTED_EVALUATIONS = 8


def score_run(item: Item, options: GradingOptions, run: RunResult, seed: int) -> SeedScore:
    """Return the score of `run`, whose seed index is `seed`: what `item` earns if it is the median run."""
    scenario = options.scenarios[item.scenario]
    raw_value = value = compute_metric(item, options, run.metrics)
    score, max_score = 0.0, None
    if run.exit_reason == "decided":
        value, score, max_score, remarks = _score_stopped_run(item, options, run)
    elif raw_value is None:
        remarks = [_explain_missing_metric(item, scenario, run)]
    else:
        bias = estimate_selection_bias(item, scenario, run.metrics)
        value = raw_value - bias
        score, remarks = _score_value(item, options, run, value)
        if bias:
            cause = "It was measured early" if run.metrics.steps else "It was evaluated more than once"
            remarks.insert(0, f"{cause}, so after a correction for selection bias that counts as {value:.4g}.")
    if score < item.points and run.exit_reason != "todo":
        remarks.insert(0, describe_run(scenario, run))
    remark = " ".join(filter(None, remarks))
    summary = "" if raw_value is None or value is None else _describe_value(item, options, raw_value)
    return SeedScore(seed, value, score, f"{summary} {remark}".strip(), remark, max_score)


def score_if_completed(
    item: Item, options: GradingOptions, run: RunResult, value: float | None = None
) -> SeedScore | None:
    """Return the score of `run` if it continued to its end with every evaluation at `value`, by default its latest.

    Return None if the evaluation that `item` scores could still change.
    """
    scenario, metrics = options.scenarios[item.scenario], run.metrics
    interval = scenario.evaluation.every if scenario.evaluation else None
    if item.at_episode is None or compute_metric(item, options, metrics) is None:
        return None
    if not interval and metrics.episodes <= item.at_episode:  # It can be evaluated again within the same episode.
        return None
    last = metrics.evaluations[-1]
    end = max(scenario.episodes or 0, last.episodes + 1)
    scheduled = [episode for episode in range(last.episodes + 1, end + 1) if interval and episode % interval == 0]
    value = last.value if value is None else value
    evaluations = [EvaluationResult(episode, metrics.steps, value) for episode in scheduled or [end]]
    metrics = replace(metrics, episodes=end, evaluations=metrics.evaluations + evaluations)
    return score_run(item, options, RunResult("finished", metrics), 0)


def find_evaluation_drop(
    item: Item, scenario: Scenario, metrics: RunMetrics
) -> tuple[EvaluationResult, EvaluationResult] | None:
    """Return the first two consecutive evaluations in `metrics` whose decrease exceeds `item.instability.drop`."""
    if not item.instability:
        return None
    pairs = pairwise(_get_stability_evaluations(item, scenario, metrics))
    drops = ((first, second) for first, second in pairs if first.value - second.value > item.instability.drop)
    return next(drops, None)


def _score_stopped_run(
    item: Item, options: GradingOptions, run: RunResult
) -> tuple[float | None, float, float | None, list[str]]:
    """Return the metric, the lowest score, the highest score if that differs, and the remarks of a "decided" `run`.

    The bounds come from an immediate crash, and from a perfect result in every later evaluation.
    """
    prefix = f"It was stopped after {run.metrics.episodes:,} episodes, because"
    best = score_if_completed(item, options, run, inf)
    if not best:
        return None, 0, item.points, [f"{prefix} the other runs decide the median."]
    worst = score_run(item, options, RunResult("crashed", run.metrics), 0)
    if worst.score == best.score:
        return best.value, best.score, None, [best.remark, f"{prefix} nothing later could change its score."]
    remark = f"{prefix} the median is the same whether it goes on to earn {worst.score:g} or {best.score:g}."
    return best.value, worst.score, best.score, [remark]


def _score_value(item: Item, options: GradingOptions, run: RunResult, value: float) -> tuple[float, list[str]]:
    """Return the points of a `run` whose metric is `value`, and the sentences that explain any lost points."""
    thresholds = resolve_thresholds(item, options)
    score = max((points for threshold, points in thresholds if item.is_threshold_reached(value, threshold)), default=0)
    if item.learning:
        if not _has_learned(item, options, run.metrics):
            at_least, gain = item.learning.at_least, item.learning.gain
            requirement = f"at least {at_least:g}, and {gain:g} above the one before training"
            return 0, [f"No learning was shown: no evaluation was {requirement}."]
        score = max(score, item.learning.points)
    remarks = []
    if higher := [(threshold, points) for threshold, points in thresholds if points > score]:
        threshold, points = higher[0]
        limit = f"{threshold:.4g} or less" if item.lower_is_better else f"{threshold:.4g}"
        remarks.append(f"A value of {limit} would earn {format_count(points, 'point')}.")
    rule, scenario = item.instability, options.scenarios[item.scenario]
    if rule and score > rule.floor and (cause := _describe_instability(item, scenario, run)):
        cost = min(rule.cost, score - rule.floor)
        return score - cost, [*remarks, f"Instability costs {format_count(cost, 'point')}: {cause}"]
    if run.failure:
        remarks.append(_describe_exit(run))
    return score, remarks


def _has_learned(item: Item, options: GradingOptions, metrics: RunMetrics) -> bool:
    """Return whether `metrics` satisfies `item.learning`.

    An untrained network can start too high to gain. With an integrity table, the audit judges such a start instead.
    """
    assert item.learning
    integrity = options.scenarios[item.scenario].integrity
    max_untrained = (integrity or IntegrityConfig()).max_untrained_value
    untrained, required = get_untrained_value(metrics), item.learning.at_least
    if untrained is not None and (max_untrained is None or untrained <= max_untrained):
        top_threshold = resolve_thresholds(item, options)[-1][0] if integrity else inf
        required = max(required, min(untrained + item.learning.gain, top_threshold))
    return any(evaluation.value >= required for evaluation in metrics.evaluations if evaluation.episodes)


def _get_stability_evaluations(item: Item, scenario: Scenario, metrics: RunMetrics) -> list[EvaluationResult]:
    assert scenario.evaluation
    interval, start = scenario.evaluation.every or 1, item.at_episode or 0
    return [result for result in metrics.evaluations if result.episodes >= start and result.episodes % interval == 0]


def _describe_instability(item: Item, scenario: Scenario, run: RunResult) -> str:
    """Return why `run` counts as unstable, or "" if it does not."""
    assert scenario.evaluation
    if drop := find_evaluation_drop(item, scenario, run.metrics):
        before, after = drop
        return f"the evaluation fell from {before.value:.4g} to {after.value:.4g} at episode {after.episodes}."
    if scenario.evaluation.every and scenario.episodes:
        scheduled = set(range(item.at_episode or 0, scenario.episodes + 1, scenario.evaluation.every))
        missed = scheduled - {result.episodes for result in _get_stability_evaluations(item, scenario, run.metrics)}
        return f"there was no evaluation at episode {min(missed)}. {_describe_exit(run)}" if missed else ""
    return "" if run.exit_reason in ("finished", "budget") else _describe_exit(run)


def _describe_value(item: Item, options: GradingOptions, value: float) -> str:
    subject, evaluation = get_metric_heading(item), options.scenarios[item.scenario].evaluation
    if item.metric == "evaluation" and evaluation:
        subject = f"Mean {'reward per step' if evaluation.per_step else 'return'} in the {get_metric_name(item)}"
    if item.apply_profile(options.profile).baseline:
        return f"{subject}: {value:.4g}, against the baseline's {get_baseline(item, options) or 0:.4g}."
    return f"{subject}: {value:.4g}."


def _explain_missing_metric(item: Item, scenario: Scenario, run: RunResult) -> str:
    if run.exit_reason == "todo":
        return f"Training reached a part that is still to do. {run.failure}"
    shortfall = describe_incomplete_run(item, scenario, run.metrics)
    sentences = [f"The run gave no {get_metric_name(item)}.", shortfall, _describe_exit(run)]
    episodes = [evaluation.episodes for evaluation in run.metrics.evaluations[:_MAX_LISTED_EVALUATIONS]]
    if episodes and not (run.failure or item.metric_function):
        sentences.append(f"It was evaluated after {', '.join(map(str, episodes))} episodes.")
    if episodes and episodes[0] and item.at_episode is not None:
        sentences.append(f"Warm-up and test episodes count too, and {episodes[0]} came before the first evaluation.")
    return " ".join(filter(None, sentences))


def _describe_exit(run: RunResult) -> str:
    metrics = run.metrics
    progress = f" after {metrics.episodes:,} episodes and {metrics.steps:,} steps" if metrics.steps else ""
    if run.failure:
        location = f", at {run.failure.location}" if run.failure.location else ""
        return f"It stopped{progress}{location}. {run.failure}"
    if not (metrics.steps or metrics.evaluations):
        return "It ended without a step or an evaluation."
    return f"It {'used up its budget' if run.exit_reason == 'budget' else 'ended'}{progress}."
