"""Rules that say how a run went wrong, where its telemetry does not say why."""

from msgspec.structs import replace

from rlgrade.diagnostics.context import Diagnosis, DiagnosticContext
from rlgrade.model.results import Plot
from rlgrade.scoring.metrics import compute_metric, resolve_thresholds
from rlgrade.scoring.run_notes import describe_hot_line, get_hottest_line, get_slow_call_advice
from rlgrade.scoring.run_score import find_evaluation_drop, score_if_completed, score_run


def detect_timeout(context: DiagnosticContext) -> Diagnosis | None:
    """Report a run that lost points to the time limit."""
    run, item, options = context.run, context.item, context.options
    if not run.is_timed_out:
        return None
    completed = score_if_completed(item, options, run)
    if completed and completed.score <= score_run(item, options, run, 0).score:
        return None
    progress = f" after {run.metrics.episodes:,} episodes and {run.metrics.steps:,} steps" if run.metrics.steps else ""
    message, advice = (
        f"The time limit stopped it{progress}.",
        "Make fewer or cheaper updates, and work on whole batches.",
    )
    if hot_line := get_hottest_line(run):
        message += f" {describe_hot_line(run, hot_line)}"
        advice = get_slow_call_advice(context.spec, hot_line) or advice
    return Diagnosis("Training is too slow", message, advice, hot_line.location if hot_line else None)


def detect_large_values(context: DiagnosticContext) -> Diagnosis | None:
    """Report predicted values that are far larger than the rewards allow."""
    value, discount, max_reward = _get_value(context), context.student.last.discount, _get_max_reward(context)
    max_return = max_reward / (1 - discount) if discount is not None and discount < 1 else 1000 * max_reward
    if value is None or not max_reward or abs(value) <= 3 * max_return:
        return None
    plot = _plot_values(context)
    if plot and abs(context.reference.get_last_value() or 0) > max_return:  # It has another discount factor.
        plot = replace(plot, reference=[])
    return Diagnosis(
        "The predicted values are larger than the rewards allow",
        f"{_describe_value(context)}, although no reward was larger than {max_reward:.3g}.",
        "Check the size of the rewards that you store, the discount factor and the terminal flags. A smaller learning "
        "rate or a slower target network also stabilizes the values.",
        plot=plot,
    )


def detect_negative_values(context: DiagnosticContext) -> Diagnosis | None:
    """Report predicted values that are negative, although no reward is."""
    value, rewards = _get_value(context), context.student.last.rewards
    if value is None or rewards.minimum < 0 or value >= -rewards.maximum or context.has_custom_reward:
        return None
    return Diagnosis(
        "The predicted values have the wrong sign",
        f"{_describe_value(context)}, although no reward was less than {rewards.minimum:g}.",
        "Check the sign of the rewards that you store, and of your loss.",
        plot=_plot_values(context),
    )


def detect_small_values(context: DiagnosticContext) -> Diagnosis | None:
    """Report predicted values that never exceed the reward of one step."""
    update_count, max_reward = context.student.last.update_count, _get_max_reward(context)
    if (
        _get_value(context) is None
        or update_count < 500
        or abs(context.reference.get_last_value() or 0) <= 5 * max_reward
    ):
        return None
    if max(abs(sample.actions.value_mean or 0) for sample in context.student.samples) >= 1.2 * max_reward:
        return None
    return Diagnosis(
        "The predicted values never exceed one reward",
        f"{_describe_value(context)}, after {update_count:,} updates. A single reward can be {max_reward:.3g}.",
        "Check that your targets include the whole reward and the next state's value, and that nothing after the "
        "last layer, such as a sigmoid or a softmax, limits the outputs.",
        plot=_plot_values(context),
    )


def detect_slow_start(context: DiagnosticContext) -> Diagnosis | None:
    """Report an agent that reaches a higher threshold only after the episode that is scored."""
    episode, metrics = context.item.at_episode, context.run.metrics
    value = compute_metric(context.item, context.options, metrics)
    if episode is None or value is None:
        return None
    threshold = next((threshold for threshold in list_thresholds(context) if threshold > value), float("inf"))
    later = next(
        (result for result in metrics.evaluations if result.episodes > episode and result.value >= threshold), None
    )
    if not later:
        return None
    return Diagnosis(
        "The agent learns, but after the episode that is scored",
        f"The evaluation that counts, after {episode} episodes, gave {value:.4g}. The one after {later.episodes} "
        f"episodes gave {later.value:.4g}.",
        "Learn more from the early episodes: make more updates in each, raise the learning rate, or update the "
        "target network sooner.",
        plot=_plot_evaluations(context),
    )


def detect_forgetting(context: DiagnosticContext) -> Diagnosis | None:
    """Report evaluations that reach a threshold and then fall."""
    item, evaluations = context.item, context.run.metrics.evaluations
    if item.metric != "evaluation" or not evaluations:
        return None
    thresholds = list_thresholds(context)
    drop = find_evaluation_drop(item, context.scenario, context.run.metrics)
    best, last = max(evaluations, key=lambda result: result.value), evaluations[-1]
    has_lost_threshold = any(last.value < threshold <= best.value for threshold in thresholds)
    if not drop and item.at_episode is None and best.episodes and has_lost_threshold:
        drop = best, last
    if not drop or drop[0].value < thresholds[0]:
        return None
    before, after = drop
    return Diagnosis(
        "The agent learns, and then gets worse",
        f"Its evaluation fell from {before.value:.4g} after {before.episodes:,} episodes to {after.value:.4g} "
        f"after {after.episodes:,} episodes.",
        "Decrease the learning rate during the run, and keep early transitions in the replay buffer, so that later "
        "updates do not undo a good policy.",
        plot=_plot_evaluations(context),
    )


def detect_policy_collapse(context: DiagnosticContext) -> Diagnosis | None:
    """Report a policy that takes the same action in every state."""
    student, reference = context.student, context.reference
    samples = [sample for sample in student.evaluations[-1:] if sample.steps] or student.training[-2:]
    if not samples or any((sample.actions.mode_fraction or 0) < 0.98 for sample in samples):
        return None
    if any(
        (sample.actions.mode_fraction or 0) > 0.9 for sample in reference.evaluations[-1:] or reference.training[-1:]
    ):
        return None
    action = "the same action" if samples[0].actions.action_space_size else "an action at the limit of its range"
    return Diagnosis(
        "The policy does the same in every state",
        f"At {context.format_progress(student.last)}, it took {action} in {samples[-1].actions.mode_fraction:.0%} of "
        "the sampled steps.",
        "Check the sign of your loss and the scale of your inputs. A learning rate that is too high also causes this.",
    )


def list_thresholds(context: DiagnosticContext) -> list[float]:
    """Return the metric values at which the item of `context` earns points, from the fewest points to the most."""
    return [threshold for threshold, _ in resolve_thresholds(context.item, context.options)]


def _get_value(context: DiagnosticContext) -> float | None:
    """Return the latest value that the student's network predicted, if it predicts values and has been updated."""
    return (
        context.student.get_last_value() if context.outputs == "values" and context.student.last.update_count else None
    )


def _get_max_reward(context: DiagnosticContext) -> float:
    return max(-context.student.last.rewards.minimum, context.student.last.rewards.maximum)


def _describe_value(context: DiagnosticContext) -> str:
    progress = context.format_progress(context.student.last)
    return f"At {progress}, the network predicted values of about {_get_value(context):.3g}"


def _plot_values(context: DiagnosticContext) -> Plot | None:
    title = "Predicted value of the best action"
    return context.build_plot(title, lambda sample: None if sample.is_evaluation else sample.actions.value_mean)


def _plot_evaluations(context: DiagnosticContext) -> Plot:
    is_by_episode, evaluations = bool(context.scenario.episodes), context.run.metrics.evaluations
    points = [(float(result.episodes if is_by_episode else result.steps), result.value) for result in evaluations]
    return Plot("Evaluations", "Episodes" if is_by_episode else "Steps", points)
