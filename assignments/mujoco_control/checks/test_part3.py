"""Worked examples for Part 3. The hidden checks try the same functions on other inputs."""

import numpy as np
from judging import check_independent, check_loss, compare_result, run_probe, with_example

from rlgrade.checks import require


@with_example(
    batch={
        "observations": [[1.0], [2.0], [3.0]],
        "actions": [[0.0], [0.0], [0.0]],
        "rewards": [1.0, -2.0, 3.0],
        "next_observations": [[10.0], [20.0], [-30.0]],
        "terminated": [0.0, 1.0, 0.0],
    },
    discount=0.9,
)
def test_q_targets_example(student, batch, discount):
    """Nothing follows a terminal state. This target network values a state at the sum of its entries."""
    observed = run_probe(student, "probe_q_targets", batch | {"discount": discount})
    require(np.shape(observed["value"]) != (3, 3), "The result has shape (N, N).", got=observed["value"])
    compare_result(observed, [10, -2, -24], {})


@with_example(q_values=[[1.0], [5.0]], targets=[3.0, 2.0])
def test_q_loss_example(student, q_values, targets):
    """Each Q-value is compared with its own target."""
    check_loss(
        student, "critics.q_loss", {"q_values": q_values, "targets": targets}, 6.5, {"q_values": [-2, 3]}, unit=1
    )


@with_example(values=[[1.0], [9.0]], q_values=[[2.0], [6.0]], log_probs=[-4.0, 2.0], alpha=0.5)
def test_value_loss_example(student, values, q_values, log_probs, alpha):
    """The V loss, whose gradient must reach only the values."""
    arguments = {"values": values, "q_values": q_values, "log_probs": log_probs, "alpha": alpha}
    gradients = {"values": [-3, 4], "q_values": [0, 0], "log_probs": [0, 0]}
    check_loss(student, "critics.value_loss", arguments, 12.5, gradients, unit=1)


def test_two_q_example(student):
    """Each Q-function starts from weights of its own."""
    check_independent(student["probes"].make_q_functions(), 2)


@with_example(observations=[[1.0], [2.0], [0.0]], actions=[[1.0], [-1.0], [0.5]], first_slope=2.0, second_slope=5.0)
def test_min_q_example(student, observations, actions, first_slope, second_slope):
    """The lower Q-value of each row. These Q-functions are the observation plus a slope times the action."""
    arguments = {"observations": observations, "actions": actions}
    observed = run_probe(student, "probe_min_q", arguments | {"first_slope": first_slope, "second_slope": second_slope})
    compare_result(observed, [3, -3, 1], {"actions": [2, 5, 2]})
