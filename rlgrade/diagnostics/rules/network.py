"""Rules for a network that cannot represent or learn the policy."""

from statistics import median

from rlgrade.diagnostics.context import Diagnosis, DiagnosticContext

_INITIALIZATION_ADVICE = "Use the library's default initialization. Initial weights should be small, and all different."


def detect_identical_weights(context: DiagnosticContext) -> Diagnosis | None:
    """Report initial weights that are nearly all equal."""
    student, reference = context.student.last.initial_weights, context.reference.last.initial_weights
    if not (student and reference) or student.mode_fraction <= 0.8 or reference.mode_fraction >= 0.5:
        return None
    if detect_small_network(context):  # A network with no hidden layer may start at zero.
        return None
    return Diagnosis(
        "The initial weights are all equal",
        f"{student.mode_fraction:.0%} of them had the same value. Units that start equal get equal updates, or none.",
        _INITIALIZATION_ADVICE,
    )


def detect_small_network(context: DiagnosticContext) -> Diagnosis | None:
    """Report a network with far fewer weights than the reference's."""
    weight_count = context.student.last.weight_count
    if not 0 < weight_count <= context.reference.last.weight_count / 15:
        return None
    return Diagnosis(
        "The network is too small", f"It has only {weight_count:,} weights.", "Try wider layers, or one more."
    )


def detect_large_initial_weights(context: DiagnosticContext) -> Diagnosis | None:
    """Report initial weights that are far larger than the reference's."""
    student, reference = context.student.last.initial_weights, context.reference.last.initial_weights
    if not (student and reference) or student.rms <= max(6 * reference.rms, 0.9):
        return None
    return Diagnosis(
        "The initial weights are too large",
        f"Their typical magnitude was {student.rms:.2g}, so the first outputs are far larger than any reward.",
        _INITIALIZATION_ADVICE,
    )


def detect_wrong_input_scale(context: DiagnosticContext) -> Diagnosis | None:
    """Report inputs that are scaled far more or far less than the reference's."""
    student_scales = context.student.collect(lambda sample: sample.actions.input_scale or None)
    reference_scales = context.reference.collect(lambda sample: sample.actions.input_scale or None)
    if not (student_scales and reference_scales):
        return None
    scale, reference_scale = median(student_scales), median(reference_scales)
    if not (scale and reference_scale) or 1 / 20 < scale / reference_scale < 20:
        return None
    is_large = scale > reference_scale
    comparison = f"{scale:.0f} times as much as" if is_large else f"{1 / scale:.0f} times less than"
    return Diagnosis(
        f"The network's inputs are too {'large' if is_large else 'small'}",
        f"They varied about {comparison} the observations did.",
        "A network learns best from inputs that vary by about 1. Check what you multiply or divide them by.",
    )


def detect_weight_shrinkage(context: DiagnosticContext) -> Diagnosis | None:
    """Report weights that lose over half of their magnitude."""
    last, reference = context.student.last, context.reference.last
    if not (last.initial_weights and reference.initial_weights) or last.weight_rms is None:
        return None
    if (
        last.weight_rms >= last.initial_weights.rms / 2
        or (reference.weight_rms or 0) < 0.9 * reference.initial_weights.rms
    ):
        return None
    return Diagnosis(
        "The weights shrink towards zero",
        f"Their typical magnitude fell from {last.initial_weights.rms:.2g} at the start to {last.weight_rms:.2g} "
        f"at {context.format_progress(last)}.",
        "Check that no weight decay or other penalty outweighs the loss.",
        plot=context.build_plot("Typical magnitude of the weights", lambda sample: sample.weight_rms),
    )


def detect_linearity(context: DiagnosticContext) -> Diagnosis | None:
    """Report a network that is linear, where the reference's is not."""
    linear_flags = [batch.is_linear for batch in context.student.batches if batch.is_linear is not None]
    is_reference_nonlinear = any(batch.is_linear is False for batch in context.reference.batches)
    if not (len(linear_flags) >= 3 and all(linear_flags) and is_reference_nonlinear):
        return None
    return Diagnosis(
        "The network is linear",
        f"In all {len(linear_flags)} sampled batches, its outputs were a linear function of the state.",
        "Without activation functions between them, several layers can learn no more than one. Check yours.",
    )


def detect_frozen_weights(context: DiagnosticContext) -> Diagnosis | None:
    """Report a network most of whose weights never change."""
    last, reference_fraction = context.student.last, context.reference.last.unchanged_fraction
    if (
        last.update_count < 50
        or (last.unchanged_fraction or 0) < 0.8
        or reference_fraction is None
        or reference_fraction > 0.5
    ):
        return None
    return Diagnosis(
        "Most of the network never changes",
        f"After {last.update_count:,} updates, {last.unchanged_fraction:.0%} of its weights had their initial values.",
        "Check that the optimizer has the weights of every layer, and that gradients can flow back through each.",
    )


def detect_missing_inputs(context: DiagnosticContext) -> Diagnosis | None:
    """Report a network whose input has fewer of the observation's entries than the reference's has."""
    counts = context.student.collect(lambda sample: sample.actions.input_entry_count or None)
    reference_count = max(context.reference.collect(lambda sample: sample.actions.input_entry_count), default=0)
    if len(counts) < 3 or max(counts) >= reference_count:
        return None
    return Diagnosis(
        "The network is given only part of the observation",
        f"Its input used {max(counts)} of the observation's entries. The reference solution uses {reference_count}.",
        "States that give the network the same input must get the same action. Check which entries you leave out.",
    )
