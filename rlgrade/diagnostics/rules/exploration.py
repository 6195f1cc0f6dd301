"""Rules for too much or too little exploration."""

from functools import partial

from rlgrade.diagnostics.context import Diagnosis, DiagnosticContext, TelemetrySeries, sum_action_stats
from rlgrade.model.results import Plot
from rlgrade.model.telemetry import TelemetrySample


def detect_unsampled_actions(context: DiagnosticContext) -> Diagnosis | None:
    """Report a stochastic policy whose actions are never sampled from its probabilities."""
    stats = sum_action_stats([sample for sample in context.student.training if (sample.actions.value_mean or 1) < 0.75])
    is_deterministic = stats.ranked_count >= 50 and stats.ranked_count in (stats.argmax_count, stats.argmin_count)
    if context.outputs != "probabilities" or not is_deterministic:
        return None
    return Diagnosis(
        "Actions are not sampled from the policy",
        f"In all {stats.ranked_count:,} sampled decisions where the network was unsure, the agent took the "
        f"{'most' if stats.ranked_count == stats.argmax_count else 'least'} likely action.",
        "A policy gradient learns by comparing actions that it sampled. Sample each action with its probability.",
    )


def detect_constant_random_action(context: DiagnosticContext) -> Diagnosis | None:
    """Report exploratory actions that are nearly all the same action."""
    student = context.student
    random_samples = [
        sample for sample in student.training if (student.estimate_random_fraction([sample]) or 0) >= 0.85
    ]
    mode_fraction = min((sample.actions.mode_fraction or 0 for sample in random_samples), default=0)
    if context.outputs != "values" or mode_fraction < 0.85:
        return None
    return Diagnosis(
        "The exploratory action is always the same",
        f"While the agent was exploring, it took the same action in at least {mode_fraction:.0%} of its steps.",
        "Print a few of your random actions. Check the range that they are drawn from, and that each is a new draw.",
    )


def detect_high_final_epsilon(context: DiagnosticContext) -> Diagnosis | None:
    """Report a fraction of random actions that stays far above the reference's."""
    student, reference = _estimate_epsilons(context, slice(-3, None))
    if student is None or reference is None or student <= reference + 0.35:
        return None
    return Diagnosis(
        "The agent keeps acting at random",
        f"At {context.format_progress(context.student.training[-1])}, about {student:.0%} of its actions were still "
        "random, so it seldom reaches the states that good play leads to.",
        "Print epsilon during training. Check that it decreases soon enough, and the direction of your comparison.",
        plot=_plot_epsilon(context),
    )


def detect_low_initial_epsilon(context: DiagnosticContext) -> Diagnosis | None:
    """Report an agent that takes almost no random actions early in training."""
    student, reference = _estimate_epsilons(context, slice(1, 8))
    if student is None or reference is None or student >= 0.07 or reference <= 0.2:
        return None
    return Diagnosis(
        "The agent hardly explores",
        f"About {student:.0%} of its early actions were random. It cannot learn about actions that it never tries.",
        "Start with a large epsilon, and decrease it over a good part of the run.",
        plot=_plot_epsilon(context),
    )


def detect_low_action_noise(context: DiagnosticContext) -> Diagnosis | None:
    """Report continuous actions that vary far less at the start than the reference's."""
    student, reference = _list_action_stds(context.student), _list_action_stds(context.reference)
    if not (student and reference) or student[0] >= reference[0] / 5:
        return None
    return Diagnosis(
        "The agent hardly explores",
        f"At the start, the standard deviation of its actions was only {student[0]:.2g}, so it has little to compare.",
        "Start with a larger standard deviation.",
        plot=_plot_action_std(context),
    )


def detect_high_action_noise(context: DiagnosticContext) -> Diagnosis | None:
    """Report continuous actions that vary far more than the reference's."""
    student, reference = _list_action_stds(context.student), _list_action_stds(context.reference)
    if not (student and reference):
        return None
    if min(student) <= 2.5 * reference[0] and student[-1] <= 1.6 * max(student[0], reference[-1]):
        return None
    return Diagnosis(
        "The actions are too noisy",
        f"Their standard deviation was {student[0]:.2g} at the start and {student[-1]:.2g} at the end.",
        "Start with a smaller standard deviation, and keep any entropy bonus small.",
        plot=_plot_action_std(context),
    )


def detect_uniform_policy(context: DiagnosticContext) -> Diagnosis | None:
    """Report a stochastic policy that stays close to uniform."""
    samples, reference = context.student.training, context.reference.get_last_value()
    probabilities = [sample.actions.value_mean for sample in samples[-5:] if sample.actions.value_mean is not None]
    action_count = sum_action_stats(samples[-3:]).action_space_size
    if context.outputs != "probabilities" or not (probabilities and reference and action_count):
        return None
    if max(probabilities) - 1 / action_count > (reference - 1 / action_count) / 4:
        return None
    return Diagnosis(
        "The policy stays close to a random one",
        f"At {context.format_progress(context.student.last)}, its most likely action still had a probability of only "
        f"about {probabilities[-1]:.2f}.",
        "Check that no entropy bonus or weight penalty outweighs the returns, and that the returns differ between "
        "good and bad actions.",
        plot=context.build_plot("Probability of the most likely action", lambda sample: sample.actions.value_mean),
    )


def _estimate_epsilons(context: DiagnosticContext, period: slice) -> tuple[float | None, float | None]:
    """Return the student's and the reference's fraction of random actions in the training samples of `period`."""
    if context.outputs != "values":
        return None, None
    student, reference = context.student, context.reference
    return (
        student.estimate_random_fraction(student.training[period]),
        reference.estimate_random_fraction(reference.training[period]),
    )


def _plot_epsilon(context: DiagnosticContext) -> Plot | None:
    def get_percent(series: TelemetrySeries, sample: TelemetrySample) -> float | None:
        fraction = None if sample.is_evaluation else series.estimate_random_fraction([sample])
        return None if fraction is None else round(100 * fraction)

    getters = partial(get_percent, context.student), partial(get_percent, context.reference)
    return context.build_plot("Random actions, %", *getters)


def _list_action_stds(series: TelemetrySeries) -> list[float]:
    return [sample.actions.action_std for sample in series.training if sample.actions.action_std is not None]


def _plot_action_std(context: DiagnosticContext) -> Plot | None:
    return context.build_plot("Standard deviation of the actions", lambda sample: sample.actions.action_std)
