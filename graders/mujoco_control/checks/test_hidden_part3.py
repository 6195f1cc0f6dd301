"""Part 3 against the handout's formulas, on drawn inputs."""

import numpy as np
from drawing import array_strategies, merge_strategies
from hypothesis import strategies as st
from judging import check_loss, compare_result, run_probe

from rlgrade.checks import cases

BATCH = merge_strategies(
    array_strategies(observations="N O", actions="N A", rewards="N", next_observations="N O"),
    array_strategies([0.0, 1.0], terminated="N"),
)


@cases(n=6, batch=BATCH, discount=st.sampled_from([0.5, 0.99, 0.9]))
def test_q_targets_drawn(student, batch, discount):
    """The Q targets of any batch. This target network values a state at the sum of its entries."""
    expected = batch["rewards"] + np.where(batch["terminated"], 0, discount * batch["next_observations"].sum(1))
    compare_result(run_probe(student, "probe_q_targets", batch | {"discount": discount}), expected, {})


@cases(n=4, **array_strategies(q_values="N 1", targets="N"))
def test_q_loss_drawn(student, q_values, targets):
    """The Q loss and its gradient, for any batch."""
    errors, arguments = q_values[:, 0] - targets, {"q_values": q_values, "targets": targets}
    check_loss(student, "critics.q_loss", arguments, np.mean(errors**2), {"q_values": 2 * errors / len(errors)}, unit=1)


@cases(n=4, **array_strategies(values="N 1", q_values="N 1", log_probs="N"), alpha=st.sampled_from([0.2, 0.1, 2.0]))
def test_value_loss_drawn(student, values, q_values, log_probs, alpha):
    """The V loss and its gradients, for any batch and entropy weight."""
    errors = values[:, 0] - q_values[:, 0] + alpha * log_probs
    arguments = {"values": values, "q_values": q_values, "log_probs": log_probs, "alpha": alpha}
    gradients = {"values": 2 * errors / len(errors), "q_values": 0 * errors, "log_probs": 0 * errors}
    check_loss(student, "critics.value_loss", arguments, np.mean(errors**2), gradients, unit=1)


@cases(n=5, **array_strategies(observations="N 1", actions="N 1"), slopes=st.permutations([3.0, -0.5]))
def test_min_q_drawn(student, observations, actions, slopes):
    """The lower Q-value and its gradient. These Q-functions are the observation plus a slope times the action."""
    lower = np.where(actions > 0, min(slopes), max(slopes))
    arguments = {"observations": observations, "actions": actions, "first_slope": slopes[0], "second_slope": slopes[1]}
    compare_result(run_probe(student, "probe_min_q", arguments), observations + lower * actions, {"actions": lower})
