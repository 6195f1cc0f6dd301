"""Rules for updates that change the weights by too much or too little."""

from rlgrade.diagnostics.context import Diagnosis, DiagnosticContext, TelemetrySeries
from rlgrade.model.results import Plot
from rlgrade.model.telemetry import TelemetrySample

_LEARNING_RATE_PATTERN = r"learning_rate|\blr\b|adam|sgd|rmsprop"


def detect_very_high_learning_rate(context: DiagnosticContext) -> Diagnosis | None:
    """Report a learning rate that is far above the reference's."""
    return detect_high_learning_rate(context, min_factor=6)


def detect_very_low_learning_rate(context: DiagnosticContext) -> Diagnosis | None:
    """Report a learning rate that is far below the reference's."""
    return detect_low_learning_rate(context, min_factor=50)


def detect_high_learning_rate(context: DiagnosticContext, min_factor: float = 3) -> Diagnosis | None:
    """Report a learning rate that is somewhat above the reference's.

    It must be over `min_factor` times as high. Optimizers differ in what a rate means, so the drift must confirm it.
    """
    rate, reference_rate = _get_max_rate(context.student), _get_max_rate(context.reference)
    drift, reference_drift = _get_drift(context.aligned_sample), _get_drift(context.reference.last)
    if not (rate and reference_rate and drift and reference_drift) or rate <= min_factor * reference_rate:
        return None
    initial_weights = context.student.last.initial_weights
    if drift <= reference_drift / 10 and not (initial_weights and drift > initial_weights.rms):
        return None
    message, plot = f"It is {rate:g}. {_describe_drift(context)}", _plot_drift(context)
    if drift < reference_drift:  # Dead units stop changing, so the drift would mislead.
        message, plot = f"It is {rate:g}, which is several times what this task needs.", None
    return Diagnosis(
        "The learning rate is too high",
        message,
        "Updates that are too large overshoot, and can leave units permanently inactive. Try a tenth of this rate.",
        context.locate_setting(_LEARNING_RATE_PATTERN, rate),
        plot,
    )


def detect_low_learning_rate(context: DiagnosticContext, min_factor: float = 25) -> Diagnosis | None:
    """Report a learning rate that is well below the reference's.

    It must be over `min_factor` times lower, and the drift must confirm it.
    """
    rate, reference_rate = _get_max_rate(context.student), _get_max_rate(context.reference)
    drift, reference_drift = _get_drift(context.aligned_sample), _get_drift(context.reference.last)
    if rate is None or not (reference_rate and drift and reference_drift):
        return None
    if rate >= reference_rate / min_factor or drift >= reference_drift / 2:
        return None
    return Diagnosis(
        "The learning rate is too low",
        f"It is {rate:g}. {_describe_drift(context)}",
        "The run ends before such small updates add up. Try ten times this rate.",
        context.locate_setting(_LEARNING_RATE_PATTERN, rate),
        _plot_drift(context),
    )


def detect_learning_rate_decay(context: DiagnosticContext) -> Diagnosis | None:
    """Report a learning rate that falls to almost zero long before the run ends."""
    max_rate = _get_max_rate(context.student)
    early_samples = context.select_until(context.student.samples, 0.7 * context.get_progress(context.student.last))
    rate = early_samples[-1].learning_rate if early_samples else None
    if not max_rate or rate is None or rate > max_rate / 200:
        return None
    return Diagnosis(
        "The learning rate falls too soon",
        f"It had fallen from {max_rate:g} to {rate:g} by {context.format_progress(early_samples[-1])}.",
        "Check how often your schedule advances: at each update, or at each episode?",
        plot=context.build_plot("Learning rate", lambda sample: sample.learning_rate, lambda sample: None),
    )


def detect_second_network_drift(context: DiagnosticContext) -> Diagnosis | None:
    """Report a network that does not act, such as a critic, whose weights change far more than any other's."""
    sample, reference = context.aligned_sample, context.reference.last
    if not (sample.trained_drift and sample.drift is not None and reference.trained_drift):
        return None
    if sample.trained_drift < 5 * max(sample.drift, reference.trained_drift):
        return None
    return Diagnosis(
        "The updates of a second network are too large",
        f"By {context.format_progress(sample)}, the weights of a network that does not choose actions, such as a "
        f"critic, had changed by {sample.trained_drift:.2g} on average. No network of the reference solution changes "
        f"by more than {reference.trained_drift:.2g}.",
        "Its errors affect the policy too. Try a tenth of its learning rate, and check the scale of its targets.",
        plot=context.build_plot("Change in the weights since the start", lambda sample: sample.trained_drift),
    )


def detect_plain_sgd(context: DiagnosticContext) -> Diagnosis | None:
    """Report plain SGD with a learning rate that suits an adaptive optimizer."""
    rate, reference_rate = _get_max_rate(context.student), _get_max_rate(context.reference)
    only_student_uses_sgd = context.student.last.is_plain_sgd and not context.reference.last.is_plain_sgd
    if not (rate and reference_rate and only_student_uses_sgd) or rate > 3 * reference_rate:
        return None
    return Diagnosis(
        "The learning rate is too low for plain gradient descent",
        f"The optimizer is SGD, with a learning rate of {rate:g}.",
        "That rate suits an adaptive optimizer, such as Adam. Use one, or a much higher rate.",
    )


def detect_low_weight_drift(context: DiagnosticContext) -> Diagnosis | None:
    """Report weights that change far less than the reference's, after a similar number of updates."""
    sample, reference = context.aligned_sample, context.reference.last
    drift, reference_drift = _get_drift(sample), _get_drift(reference)
    if not (drift and reference_drift) or sample.update_count < reference.update_count / 2:
        return None
    if sample.initial_weights and drift > sample.initial_weights.rms:  # That is enough to learn anything.
        return None
    has_equal_rate = (sample.learning_rate or 0) >= (reference.learning_rate or 1)
    min_factor = 3 if has_equal_rate and sample.update_count >= reference.update_count else 20
    if drift > reference_drift / min_factor or detect_high_learning_rate(context):
        return None
    return Diagnosis(
        "The updates hardly change the weights",
        _describe_drift(context),
        "Check what limits each update: the optimizer and its learning rate, any clipping, and the scale of the loss.",
        plot=_plot_drift(context),
    )


def _describe_drift(context: DiagnosticContext) -> str:
    sample, reference = context.aligned_sample, context.reference.last
    return (
        f"By {context.format_progress(sample)}, the weights had changed by {_get_drift(sample):.2g} on average. "
        f"The reference solution's change by {_get_drift(reference):.2g} by {context.format_progress(reference)}."
    )


def _plot_drift(context: DiagnosticContext) -> Plot | None:
    return context.build_plot("Change in the weights since the start", _get_drift)


def _get_drift(sample: TelemetrySample) -> float | None:
    return sample.trained_drift if sample.drift is None else sample.drift


def _get_max_rate(series: TelemetrySeries) -> float | None:
    return max(series.collect(lambda sample: sample.learning_rate), default=None)
