"""Part 2 against the handout's formulas, on drawn inputs."""

import numpy as np
from drawing import STANDARD_DEVIATIONS, array_strategies, merge_strategies
from hypothesis import strategies as st
from judging import (
    check_function,
    check_independent,
    check_loss,
    check_pairs,
    check_prediction,
    check_training_data,
    compare_result,
    run_probe,
)

from rlgrade.checks import cases

STEPS = array_strategies(observations="N O", actions="N A")
TRANSITIONS = merge_strategies(STEPS, array_strategies(next_observations="N O"))
STATS = merge_strategies(
    array_strategies(input_mean="O+A", change_mean="O"),
    array_strategies(STANDARD_DEVIATIONS, input_std="O+A", change_std="O"),
)
# No error is zero, where the L1 and L2 norms have no gradient.
ERRORS = array_strategies(predictions="N O") | array_strategies([-3.125, -0.375, 0.125, 1.625], targets="N O")


def normalise_inputs(steps, stats):
    return (np.hstack([steps["observations"], steps["actions"]]) - stats["input_mean"]) / stats["input_std"]


@cases(n=5, **array_strategies(values="N O", mean="O"), **array_strategies(STANDARD_DEVIATIONS, std="O"))
def test_scaling_drawn(student, values, mean, std):
    """`normalise` and then `denormalise`, each on the same drawn values."""
    arguments = {"values": values, "mean": mean, "std": std}
    check_function(student, "dynamics.normalise", arguments, (values - mean) / std, rtol=3e-3)
    check_function(student, "dynamics.denormalise", arguments, values * std + mean, atol=3e-3)


@cases(n=5, steps=TRANSITIONS, stats=STATS)
def test_pairs_drawn(student, steps, stats):
    """The model's inputs and targets, for any sizes."""
    targets = (steps["next_observations"] - steps["observations"] - stats["change_mean"]) / stats["change_std"]
    check_pairs(student, steps | stats, normalise_inputs(steps, stats), targets)


@cases(n=5, steps=merge_strategies(STEPS), stats=STATS, **array_strategies([-0.5, 0.25, 0.5], network="O+A O"))
def test_predict_next_drawn(student, steps, stats, network):
    """The model's prediction, for any sizes. This network multiplies its input by a matrix."""
    inputs = normalise_inputs(steps, stats)
    expected = steps["observations"] + inputs @ network * stats["change_std"] + stats["change_mean"]
    tolerance = 5e-3 * (abs(inputs) @ abs(network) * stats["change_std"]).max()  # For an epsilon in either scaling.
    check_prediction(student, steps | stats | {"network": network}, expected, atol=tolerance + 1e-4)


def check_norm(student, function, predictions, targets, norm, slope):
    errors, arguments = predictions - targets, {"predictions": predictions, "targets": targets}
    gradients, unit = {"predictions": slope(errors) / len(errors)}, norm(np.ones_like(errors))[0]
    check_loss(student, f"dynamics.{function}", arguments, norm(errors).mean(), gradients, unit)


@cases(n=4, **ERRORS)
def test_squared_loss_drawn(student, predictions, targets):
    """The squared loss and its gradient, for any sizes."""
    check_norm(student, "squared_loss", predictions, targets, lambda e: (e**2).sum(1), lambda e: 2 * e)


@cases(n=4, **ERRORS)
def test_l1_loss_drawn(student, predictions, targets):
    """The L1 loss and its gradient, for any sizes."""
    check_norm(student, "l1_loss", predictions, targets, lambda e: abs(e).sum(1), np.sign)


@cases(n=4, **ERRORS)
def test_l2_loss_drawn(student, predictions, targets):
    """The unsquared L2 loss and its gradient, for any sizes."""

    def compute_l2_norm(errors):
        return np.sqrt((errors**2).sum(1))

    check_norm(student, "l2_loss", predictions, targets, compute_l2_norm, lambda e: e / compute_l2_norm(e)[:, None])


@cases(n=3, size=st.integers(2, 7))
def test_members_made_drawn(student, size):
    """An ensemble of any size has independent members."""
    check_independent(student["probes"].make_members(size), size)


@cases(n=4, size=st.integers(2, 6), steps=TRANSITIONS)
def test_members_fitted_drawn(student, size, steps):
    """An ensemble of any size trains every member on all the data."""
    check_training_data(student, size, **steps)


@cases(
    n=5,
    gains=st.just([1.0, -2.0, 4.0, 8.0, -16.0]),
    steps=merge_strategies(STEPS),
    **array_strategies(range(5), choices="N"),
)
def test_members_predict_drawn(student, gains, steps, choices):
    """Each row comes from its chosen member, which adds its gain times the sum of the action."""
    expected = steps["observations"] + (np.take(gains, choices) * steps["actions"].sum(1))[:, None]
    compare_result(run_probe(student, "predict_members", steps | {"gains": gains, "choices": choices}), expected, {})
