"""Rules for hyperparameters that are far from any that work. No message states the reference's own values."""

import math
from statistics import median

from rlgrade.diagnostics.context import MAX_DISCLOSED_DISCOUNT, Diagnosis, DiagnosticContext, TelemetrySeries
from rlgrade.diagnostics.rules.training_loop import MISSING_UPDATE_ADVICE
from rlgrade.model.telemetry import BatchStats


def detect_wrong_discount(context: DiagnosticContext) -> Diagnosis | None:
    """Report a discount factor that is over 1, or far below the reference's."""
    discount = context.student.last.discount
    if discount is None:
        return None
    if discount > 1:
        return Diagnosis(
            "The discount factor is over 1",
            f"It is {discount:g}, so later rewards count for more than earlier ones, and values grow without limit.",
            "Choose one a little below 1.",
            context.locate_setting("gamma|discount", discount),
        )
    if context.reference.last.discount == MAX_DISCLOSED_DISCOUNT and discount <= MAX_DISCLOSED_DISCOUNT - 0.05:
        return Diagnosis(
            "The agent does not look far enough ahead",
            f"With a discount factor of {discount:g}, a reward that comes ten steps later keeps under "
            f"{math.floor(100 * discount**10) + 1}% of its value.",
            "Consider how many steps pass between an action and its result. A discount factor of 1 − 1/n looks about "
            "n steps ahead.",
            context.locate_setting("gamma|discount", discount),
        )
    return None


def detect_low_decision_rate(context: DiagnosticContext) -> Diagnosis | None:
    """Report an agent that repeats each action for far more steps than the reference does."""
    rate = context.student.decision_rate
    if not context.reference.evaluations or not 0 < rate < context.reference.decision_rate / 3:
        return None
    return Diagnosis(
        "The agent chooses a new action too seldom",
        f"In evaluations it called its network about once in {1 / rate:.0f} steps, so it cannot react in time.",
        "Repeat each action for fewer steps.",
    )


def detect_short_episodes(context: DiagnosticContext) -> Diagnosis | None:
    """Report a program that resets most episodes long before they end."""
    metrics, reference = context.run.metrics, context.reference.last
    if metrics.episodes < 10 or metrics.abandoned < metrics.episodes / 2 or not reference.episodes:
        return None
    length = metrics.steps / metrics.episodes
    if length > reference.steps / reference.episodes / 4:  # A limit on an episode's length can be part of the task.
        return None
    return Diagnosis(
        "Episodes are cut short",
        f"{metrics.abandoned:,} episodes were reset before they ended. An episode lasted about {length:.0f} steps.",
        "The agent cannot learn from states that it never reaches. Check what ends your loop over the steps.",
    )


def detect_too_few_updates(context: DiagnosticContext) -> Diagnosis | None:
    """Report a run with far fewer updates than the reference makes."""
    last, reference = context.student.last, context.reference.last
    if not context.full_telemetry.last.update_count or last.update_count > reference.update_count / 4:
        return None
    # An agent that plays badly gets fewer steps from its episodes, and so fewer updates. That is not a cause.
    is_short = context.get_progress(last) < context.get_progress(reference) / 2
    if not is_short and last.update_count * reference.steps > reference.update_count * last.steps / 4:
        return None
    plot = context.build_plot("Updates so far", lambda sample: sample.update_count)
    if not last.update_count:
        message = f"No update had been made by {context.format_progress(last)}, after {last.steps:,} steps."
        return Diagnosis("Learning starts too late", message, MISSING_UPDATE_ADVICE, plot=plot)
    return Diagnosis(
        "There are too few updates",
        f"By {context.format_progress(last)}, the run had made {last.update_count:,} updates. The reference solution "
        f"makes {reference.update_count:,} by {context.format_progress(reference)}.",
        "Start updating sooner, update more often or several times in a row, and use the whole budget.",
        plot=plot,
    )


def detect_too_many_updates(context: DiagnosticContext) -> Diagnosis | None:
    """Report a policy gradient that makes far more updates for each step than the reference does."""
    last, reference = context.student.last, context.reference.last
    if context.outputs == "values" or not reference.update_count or not last.steps:  # Values are learned off-policy.
        return None
    if last.update_count * reference.steps < 4 * reference.update_count * last.steps or last.update_count < 200:
        return None
    return Diagnosis(
        "Each batch is used for too many updates",
        f"By {context.format_progress(last)}, the run had made {last.update_count:,} updates, which is several times "
        "what this task needs.",
        "After many updates on one batch, the policy is no longer the one that collected it. Make fewer updates on "
        "each batch, or limit how much they change the policy.",
        plot=context.build_plot("Updates so far", lambda sample: sample.update_count),
    )


def detect_target_lag(context: DiagnosticContext) -> Diagnosis | None:
    """Report a target network that has changed less than half as much as the main network."""
    student, reference = _get_target_drift_ratio(context.student), _get_target_drift_ratio(context.reference)
    if context.outputs != "values" or student is None or reference is None or not student < 0.5 < 0.8 < reference:
        return None
    return Diagnosis(
        "The target network is updated too slowly",
        f"By {context.format_progress(context.student.last)}, its weights had changed only {student:.0%} as much as "
        "those of the main network.",
        "Each update of the target network lets rewards reach one step further back. Update it more often, or by more.",
    )


def detect_missing_target_network(context: DiagnosticContext) -> Diagnosis | None:
    """Report updates that use no target network, where the reference's do."""
    samples = [sample for sample in context.student.samples if sample.batch]
    has_no_target = len(samples) >= 3 and all(sample.is_only_batch_network for sample in samples)
    if context.outputs != "values" or context.reference.last.target_drift is None or not has_no_target:
        return None
    return Diagnosis(
        "The updates use no target network",
        f"In all {len(samples)} sampled updates, the only network in use was the one being trained.",
        "Each update then changes its own targets too. Compute the values of next states with a separate copy of the "
        "network that changes slowly, and check that the update is given that copy.",
    )


def detect_small_replay_buffer(context: DiagnosticContext) -> Diagnosis | None:
    """Report batches that hold only the latest transitions, where the reference replays old ones."""
    batches, steps = _get_late_batches(context), context.student.last.steps
    max_age = _get_max_age(batches)
    if not (_uses_replay_buffer(context.reference) and 0 < max_age < min(steps / 6, 600)):
        return None
    return Diagnosis(
        "The updates use only the latest transitions",
        f"After {steps:,} steps, no transition in the sampled batches was more than {max_age:,} steps old.",
        "Recent transitions are all similar, and the network forgets the rest. Check the size of your replay buffer, "
        "and that it is kept from one episode to the next.",
    )


def detect_old_experience(context: DiagnosticContext) -> Diagnosis | None:
    """Report batches that lack recent transitions, or hold old ones that the reference discards."""
    batches, steps = _get_late_batches(context), context.student.last.steps
    min_age, max_age = min((batch.min_age or 0 for batch in batches), default=0), _get_max_age(batches)
    uses_replay = _uses_replay_buffer(context.reference)
    keeps_old_transitions = not uses_replay and 0 < 10 * _get_max_age(context.reference.batches[-4:]) < max_age
    if not (min_age > max(steps / 4, 200) or keeps_old_transitions):
        return None
    age = f"the newest transition was {min_age:,}" if uses_replay else f"some transitions were {max_age:,}"
    return Diagnosis(
        "The updates use old transitions",
        f"After {steps:,} steps, {age} steps old in the latest batches.",
        "Check when your buffer adds new transitions, and when it discards old ones.",
    )


def detect_small_batches(context: DiagnosticContext) -> Diagnosis | None:
    """Report batches with far fewer distinct transitions than the reference's."""
    batches, reference_batches = _get_late_batches(context), context.reference.batches[-4:]
    if not batches:
        return None
    size = median(batch.distinct_row_count for batch in batches)
    if size > median(batch.distinct_row_count for batch in reference_batches) / 5:
        return None
    is_size_fixed = len({batch.row_count for batch in reference_batches}) == 1  # An episode's length is no setting.
    if size > 8 and (not is_size_fixed or _get_max_age(batches)):
        return None
    return Diagnosis(
        "The batches are too small",
        f"A batch held about {size:g} different transitions, so the updates are noisy.",
        "Use larger batches, drawn from more of the agent's experience.",
    )


def _get_target_drift_ratio(series: TelemetrySeries) -> float | None:
    """Return the highest ratio of the target network's drift to the acting network's, in the last three samples."""
    samples = [sample for sample in series.samples if sample.update_count >= 500][-3:]
    ratios = [
        sample.target_drift / sample.drift for sample in samples if sample.drift and sample.target_drift is not None
    ]
    return max(ratios) if len(ratios) == 3 else None


def _get_late_batches(context: DiagnosticContext) -> list[BatchStats]:
    """Return the student's last batches, or none if there are too few to compare with the reference's."""
    return context.student.batches[-4:] if len(context.student.batches) >= 2 and context.reference.batches else []


def _get_max_age(batches: list[BatchStats]) -> int:
    return max((batch.max_age or 0 for batch in batches), default=0)


def _uses_replay_buffer(series: TelemetrySeries) -> bool:
    return _get_max_age(series.batches[-4:]) > series.last.steps / 3
