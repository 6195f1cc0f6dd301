"""Rules for bugs in the training loop. Each relies on evidence that chance cannot produce."""

from collections import Counter
from itertools import dropwhile, pairwise

from rlgrade.diagnostics.context import Diagnosis, DiagnosticContext, sum_action_stats
from rlgrade.model.telemetry import TelemetrySample
from rlgrade.scoring.budget import count_played, describe_budget_use, get_budget_unit
from rlgrade.text import format_count

MISSING_UPDATE_ADVICE = (
    "Check that your loop reaches the update, and that the `if` around it soon becomes true. If it waits for enough "
    "transitions, check how many it requires, and that every transition is stored and kept."
)
_MIN_REBUILDS = 8  # More networks or optimizers than any algorithm needs at once.
_MISMATCH_MESSAGES = {
    "swapped": "the state and the next state were swapped",
    "same": "the state and the next state were the same observation",
    "next states": "the next state was not the one that followed the state",
    "actions": "the actions were not those that were taken in those states",
    "endings": "the terminal flags did not match the steps that ended an episode",
    "rewards": "the rewards were not those that the environment returned for those steps",
    "ending rewards": "the last step of an episode had a far higher reward than the others, which rewards losing",
}


def detect_stale_observation(context: DiagnosticContext) -> Diagnosis | None:
    """Report a network whose input, in most decisions, is an earlier observation than the latest."""

    def get_fresh_percent(sample: TelemetrySample) -> float | None:
        if sample.is_evaluation or not sample.actions.forward_count:
            return None
        return 100 - 100 * sample.actions.stale_input_count / sample.actions.forward_count

    student, reference = sum_action_stats(context.student.training), sum_action_stats(context.reference.training)
    is_stale = student.forward_count >= 20 and student.stale_input_count >= student.forward_count / 2
    if not is_stale or reference.stale_input_count > reference.forward_count / 4:
        return None
    return Diagnosis(
        "The policy is given an old observation",
        f"In {student.stale_input_count:,} of {student.forward_count:,} sampled decisions, the network's input was an "
        "earlier observation, and not the one that the environment had just returned.",
        "Follow the observation from one iteration of your loop to the next. Which variable does the policy read, "
        "and where is it assigned the result of `step`?",
        plot=context.build_plot("Decisions made on the latest observation, %", get_fresh_percent),
    )


def detect_overflow(context: DiagnosticContext) -> Diagnosis | None:
    """Report weights or outputs that are infinite or NaN."""
    first = next((sample for sample in context.full_telemetry.samples if not sample.is_finite), None)
    if not first:
        return None
    rate_message = f" The learning rate was {first.learning_rate:g}." if first.learning_rate else ""
    return Diagnosis(
        "The network's numbers overflowed",
        f"By {context.format_progress(first)}, after {first.update_count:,} updates, its weights or outputs were "
        f"infinite or NaN. It cannot learn after that.{rate_message}",
        "Try a learning rate ten times smaller. If it still happens, look for a division by zero, the logarithm "
        "of zero, or targets that grow without limit.",
    )


def detect_unchanged_weights(context: DiagnosticContext) -> Diagnosis | None:
    """Report a run in which no weight ever changes."""
    last = context.full_telemetry.last
    if last.trained_drift != 0 or not last.steps or context.reference.last.trained_drift == 0:
        return None
    message = f"No update had been made by {context.format_progress(last)}, so the weights had their initial values."
    advice = MISSING_UPDATE_ADVICE
    if last.update_count:
        message = f"By {context.format_progress(last)}, {last.update_count:,} optimizer steps had changed no weight."
        advice = (
            "Check that the optimizer has this network's weights, that the loss depends on them, that the gradients "
            "are not cleared between computing them and the optimizer step, and that the learning rate is above 0."
        )
    plot = context.build_plot("Change in the weights since the start", lambda sample: sample.trained_drift)
    return Diagnosis("The network never changes", message, advice, plot=plot)


def detect_untrained_acting_network(context: DiagnosticContext) -> Diagnosis | None:
    """Report a run in which one network is trained and another one chooses the actions."""
    sample = _find_sample_with_initial_weights(context)
    if not sample or sample.is_trained:
        return None
    return Diagnosis(
        "One network learns, and another one acts",
        f"By {context.format_progress(sample)}, {sample.update_count:,} updates had changed a network, but the one "
        "that chooses actions still had its initial weights.",
        "Check which network the policy calls, and which one the optimizer was given.",
        plot=context.build_plot("Change in the weights of the network that acts", lambda sample: sample.drift),
    )


def detect_overwritten_weights(context: DiagnosticContext) -> Diagnosis | None:
    """Report a trained network that is given its initial weights again."""
    sample = _find_sample_with_initial_weights(context)
    if not sample or not sample.is_trained:
        return None
    return Diagnosis(
        "What the network learns is overwritten",
        f"At {context.format_progress(sample)}, after {sample.update_count:,} updates, its weights had been reset.",
        "Check what copies weights into it, and in which direction.",
    )


def detect_rebuilds(context: DiagnosticContext) -> Diagnosis | None:
    """Report a network or an optimizer that is created again and again."""
    last, reference = context.student.last, context.reference.last
    if last.network_count >= max(_MIN_REBUILDS, 2 * reference.network_count):
        return Diagnosis(
            "The network is replaced again and again",
            f"At least {last.network_count} different networks had chosen actions by {context.format_progress(last)}.",
            "A new network keeps nothing that the last one learned. Create it once, before the loop.",
        )
    if last.optimizer_count >= max(_MIN_REBUILDS, 2 * reference.optimizer_count):
        return Diagnosis(
            "The optimizer is replaced again and again",
            f"At least {last.optimizer_count} different optimizers made updates by {context.format_progress(last)}.",
            "An optimizer such as Adam relies on averages of earlier gradients. Create it once, before the loop.",
        )
    return None


def detect_wrong_transitions(context: DiagnosticContext) -> Diagnosis | None:
    """Report batches whose states, actions, rewards or terminal flags differ from what happened."""
    batches = context.student.batches
    tolerated = {batch.mismatch for batch in context.reference.batches} | {""}
    counts = Counter(batch.mismatch for batch in batches if batch.mismatch not in tolerated)
    if not counts:
        return None
    ((mismatch, count),) = counts.most_common(1)
    if count < max(2, len(batches) / 4):
        return None
    return Diagnosis(
        "The updates use transitions that did not happen",
        f"The grader compared {len(batches)} of your batches with what the environment returned. In {count} of them, "
        f"{_MISMATCH_MESSAGES[mismatch]}.",
        "Compare what you store at each step with what `step` was given and what it returned, and check the order "
        "of the arguments.",
    )


def detect_reversed_argmax(context: DiagnosticContext) -> Diagnosis | None:
    """Report a policy that takes the action with the lowest value."""
    if context.outputs != "values" or context.has_custom_reward:  # A reward that students design may be a cost.
        return None
    if not context.student.picks_lowest or context.reference.picks_lowest:
        return None
    stats = context.student.late_evaluation_stats
    return Diagnosis(
        "The policy takes the action with the lowest value",
        f"It did so in {stats.argmin_count} of the last {stats.ranked_count} sampled decisions in evaluations.",
        "Check how the policy picks an action from the network's outputs.",
    )


def detect_reversed_custom_reward(context: DiagnosticContext) -> Diagnosis | None:
    """Report a reward of the student's own design that favors a low score."""
    alignment = _get_reward_alignment(context)
    if alignment is None or alignment >= -0.4:
        return None
    return Diagnosis(
        "The agent is rewarded for doing badly",
        f"The agent {'minimizes' if context.student.picks_lowest else 'maximizes'} the reward that you defined, whose "
        f"correlation with the environment's reward was {context.student.last.rewards.correlation:+.2f}.",
        "Check the sign of your reward, and whether the agent is meant to maximize or minimize it.",
    )


def detect_flat_custom_reward(context: DiagnosticContext) -> Diagnosis | None:
    """Report a reward of the student's own design that hardly varies, or hardly correlates with the score."""
    rewards, alignment = context.student.last.rewards, _get_reward_alignment(context)
    message = f"Your reward stayed between {rewards.minimum:.4g} and {rewards.maximum:.4g}"
    if rewards.variation is not None and rewards.variation < 0.05:
        return Diagnosis(
            "Your reward hardly varies",
            f"{message} in all sampled steps, so good states look much like bad ones.",
            "Print it for a good state and for a bad one. Check the units of the quantities that you compute it from.",
        )
    if alignment is not None and -0.4 <= alignment < 0.3:
        return Diagnosis(
            "Your reward hardly follows the score",
            f"{message}. Its correlation with the environment's reward was {rewards.correlation:+.2f}, where 1 would "
            "be perfect.",
            "In most states, the reward should tell the agent whether it is getting closer to the goal. Check that "
            "no other term outweighs the one that measures this.",
        )
    return None


def detect_missing_target_sync(context: DiagnosticContext) -> Diagnosis | None:
    """Report a target network that is updated never, only once, or by a negligible amount."""
    drifts, last = context.student.collect(lambda sample: sample.target_drift), context.student.last
    if context.outputs != "values" or len(drifts) < 3 or last.update_count < 200 or not last.drift:
        return None
    change_count = sum(before != after for before, after in pairwise(drifts))
    if not change_count:
        change = "had not changed at all"
    elif change_count == 1 and len(drifts) >= 8 and last.update_count >= 1000:
        change = f"had changed only once in {len(drifts)} samples"
    elif change_count > 1 and max(drifts) < last.drift / 15:
        change = f"had changed only {max(drifts) / last.drift:.1%} as much"
    else:
        return None
    return Diagnosis(
        "The target network is not kept up to date",
        f"By {context.format_progress(last)}, the main network had been updated {last.update_count:,} times. "
        f"The target network, which gives the values of next states, {change}.",
        "Each update of the target network lets rewards reach one step further back. Check that your loop copies "
        "the main network's weights into it, in that direction and often enough.",
        plot=context.build_plot("Change in the target network's weights", lambda sample: sample.target_drift),
    )


def detect_spent_budget(context: DiagnosticContext) -> Diagnosis | None:
    """Report a loop that the budget cut short, after other code had spent over a quarter of it."""
    run, unit = context.run, get_budget_unit(context.scenario, context.run)
    counts = [count_played(use, unit) for use in run.budget_uses]
    if run.exit_reason != "budget" or not counts or not 0 < counts[-1] < 0.75 * sum(counts):
        return None
    largest_use = max(run.budget_uses[:-1], key=lambda use: count_played(use, unit))
    return Diagnosis(
        "Other code spent much of the budget",
        describe_budget_use(context.scenario, run),
        f"Every {unit} counts, including those of a demonstration, a warm-up or a test. Remove or shorten those.",
        largest_use.stack[-1] if largest_use.stack else None,
    )


def detect_failed_used_item(context: DiagnosticContext) -> Diagnosis | None:
    """Report a failed check in an item whose code the training uses."""
    used_items = context.spec.get_used_items(context.item)
    failures = [
        result
        for result in context.job_results.check_results
        if result.status == "failed" and any(item.matches_check(result.name) for item in used_items)
    ]
    if not failures:
        return None
    return Diagnosis(
        "Code that training relies on is wrong",
        f"It fails {format_count(len(failures), 'check')}, beginning with “{failures[0].title.rstrip('.')}”.",
        "Fix that first, and then train again.",
        failures[0].location,
    )


def _find_sample_with_initial_weights(context: DiagnosticContext) -> TelemetrySample | None:
    """Return a late sample in which the acting network has its initial weights, although some network has changed."""
    sample = context.student.last
    if sample.is_trained:
        later_samples = dropwhile(lambda earlier: not earlier.drift, context.student.samples)
        resets = [later for later in later_samples if later.drift == 0 and later.update_count > 100]
        sample = resets[-1] if resets else sample
    if sample.drift != 0 or not sample.trained_drift or sample.network_count >= _MIN_REBUILDS:
        return None
    return None if context.reference.last.drift == 0 else sample


def _get_reward_alignment(context: DiagnosticContext) -> float | None:
    """Return the correlation of the environment's reward with what the agent optimizes, if its own reward varies."""
    student, rewards = context.student, context.student.last.rewards
    if (rewards.variation or 0) < 0.05 or rewards.correlation is None:
        return None
    if context.reference.last.rewards.correlation is None:
        return None
    if student.picks_lowest:
        return -rewards.correlation
    return rewards.correlation if student.picks_highest else abs(rewards.correlation)
