"""Worked examples for Part 1. The hidden checks try the same functions on other inputs."""

import numpy as np
from judging import check_arrays, check_function, fit_baseline_weights, with_example

from hw5.features import features
from rlgrade.checks import StudentError, expect, require

LOG_STDS = [[0.0, 0.0], [-1.0, 0.5], [1.0, 0.5]]


@with_example(
    actions=[[1.0, 0.0], [0.0, -2.0], [3.0, 1.0]], means=[[0.0, 0.0], [1.0, -1.0], [1.0, 1.0]], log_stds=LOG_STDS
)
def test_log_likelihood_example(student, actions, means, log_stds):
    """The log-likelihood of three actions, and its gradients."""
    gradients = {
        "means": [[1, 0], [-7.389056, -0.367879], [0.270671, 0]],
        "log_stds": [[0, -1], [6.389056, -0.632121], [-0.458659, -1]],
    }
    arguments = {"actions": actions, "means": means, "log_stds": log_stds}
    check_function(student, "gaussian.log_likelihood", arguments, [-2.337877, -5.216345, -3.608548], gradients)


@with_example(actions=[[40.0], [0.0]], means=[[0.0], [30.0]], log_stds=[[0.0], [0.0]])
def test_log_likelihood_far_out(student, actions, means, log_stds):
    """A very unlikely action still has a finite log-likelihood."""
    arguments = {"actions": actions, "means": means, "log_stds": log_stds}
    check_function(student, "gaussian.log_likelihood", arguments, [-800.9189, -450.9189], {"means": [40, -30]})


@with_example(rewards=[1.0, 2.0, -3.0, 5.0], discount=0.5)
def test_discount_cumsum_example(student, rewards, discount):
    """Each step's return counts the rewards from that step on."""
    arguments = {"rewards": rewards, "discount": discount}
    check_arrays(student["hw5.advantages"].discount_cumsum, arguments, [1.875, 1.75, -0.5, 5])


@with_example(rewards=[1.0, 2.0, -3.0], discount=0.0)
def test_discount_cumsum_zero(student, rewards, discount):
    """With a discount of 0, a return is just the reward."""
    check_arrays(student["hw5.advantages"].discount_cumsum, {"rewards": rewards, "discount": discount}, rewards)


@with_example(log_probs=[-1.0, -2.0, -0.5, -4.0], advantages=[2.0, -1.0, 4.0, 1.0])
def test_policy_gradient_example(student, log_probs, advantages):
    """Lowering the loss makes good actions likelier and bad ones rarer."""
    arguments = {"log_probs": log_probs, "advantages": advantages}
    check_function(student, "objectives.policy_gradient_loss", arguments, 1.5, {"log_probs": [-0.5, 0.25, -1, -0.25]})


def test_baseline_fit_example(student):
    """The fit recovers returns that are exactly linear in the features."""
    rng = np.random.default_rng(0)
    observations, times = rng.normal(0, 8, (40, 1)).round(), rng.integers(0, 200, 40)
    weights = [2, -0.5, 3, 1, -1, 4]
    returns = features(observations, times) @ weights
    expect(fit_baseline_weights(student, (observations, times, returns)), weights, "The weights are wrong.", atol=0.01)


@with_example(observations=[[0.002], [-0.002]], times=[0, 0], returns=[1.0, -1.0])
def test_baseline_fit_ridge(student, observations, times, returns):
    """The ridge holds back weights for which the data says almost nothing."""
    weights = fit_baseline_weights(student, (observations, times, returns))
    expect(weights, [222.222, 0, 0, 0, 0, 0], "The weights are wrong.", rtol=1e-3, atol=0.01)


@with_example(weights=[1.0, 0.5, 2.0, 0.0, 8.0, -3.0], observations=[[2.0], [-30.0], [0.0]], times=[0, 50, 100])
def test_baseline_predict_example(student, weights, observations, times):
    """The prediction weighs the features."""
    expect(student["probes"].predict_baseline(*map(np.array, (weights, observations, times))), [1, 39, 7])


@with_example(observations=[[2.0, 1.0], [-3.0, 0.0], [0.0, 5.0]], times=[0, 1, 2])
def test_baseline_predict_unfitted(student, observations, times):
    """Before any fit, there is a zero for each observation."""
    arguments = np.array(observations), np.array(times)
    try:
        got = student["probes"].predict_baseline(None, *arguments)
    except StudentError as error:
        student["probes"].predict_baseline(np.ones(8), *arguments)  # If this raises too, the weights are not the cause.
        require(False, "`predict` raises an exception, but only while there are no weights.", got=str(error))
    expect(got, [0, 0, 0])


@with_example(new_log_probs=[-1.0, -2.0, -3.5], old_log_probs=[-1.0, -3.0, -3.0])
def test_ratio_example(student, new_log_probs, old_log_probs):
    """The ratio of the new probability to the old, and its gradient."""
    arguments, ratios = {"new_log_probs": new_log_probs, "old_log_probs": old_log_probs}, [1, 2.718282, 0.606531]
    check_function(student, "gaussian.likelihood_ratio", arguments, ratios, {"new_log_probs": ratios})


@with_example(new_log_probs=[-1000.0, -999.0], old_log_probs=[-1000.0, -1000.0])
def test_ratio_of_tiny_probabilities(student, new_log_probs, old_log_probs):
    """The ratio survives probabilities that are too small for a float."""
    arguments = {"new_log_probs": new_log_probs, "old_log_probs": old_log_probs}
    check_function(student, "gaussian.likelihood_ratio", arguments, [1, 2.718282])


@with_example(ratios=[1.0, 0.5, 2.0, 1.5], advantages=[2.0, -1.0, 4.0, 1.0])
def test_surrogate_example(student, ratios, advantages):
    """The surrogate loss, and its gradient."""
    arguments = {"ratios": ratios, "advantages": advantages}
    check_function(student, "objectives.surrogate_loss", arguments, -2.75, {"ratios": [-0.5, 0.25, -1, -0.25]})


@with_example(ratios=[1.1, 1.5, 0.5, 1.5, 0.5], advantages=[5.0, 10.0, 2.5, -5.0, -2.5], clip=0.25)
def test_clipped_example(student, ratios, advantages, clip):
    """A ratio gets no gradient once it has moved far enough in the direction that its advantage favours."""
    arguments = {"ratios": ratios, "advantages": advantages, "clip": clip}
    check_function(student, "objectives.clipped_loss", arguments, -1.975, {"ratios": [-1, 0, -0.5, 1, 0]})


@with_example(log_stds=LOG_STDS)
def test_entropy_example(student, log_stds):
    """The entropy of three Gaussians, and its gradient."""
    entropies = [2.837877, 2.337877, 4.337877]
    check_function(student, "gaussian.entropy", {"log_stds": log_stds}, entropies, {"log_stds": np.ones((3, 2))})


@with_example(loss=3.0, entropies=[1.0, 4.0], coefficient=0.1)
def test_bonus_example(student, loss, entropies, coefficient):
    """More entropy means a lower loss."""
    arguments = {"loss": np.array(loss), "entropies": entropies, "coefficient": coefficient}
    check_function(student, "objectives.with_entropy_bonus", arguments, 2.75, {"loss": 1, "entropies": [-0.05, -0.05]})


@with_example(
    rewards=[1.0, 2.0, 3.0, 4.0] * 2,
    values=[2.0, 1.0, 4.0, 2.0] * 2,
    next_values=[1.0, 6.0, 2.0, 8.0] * 2,
    terminated=[False, True, False, False] * 2,
    truncated=[False, False, False, True] * 2,
    discount=0.5,
    gae_lambda=0.8,
)
def test_gae_example(student, rewards, values, next_values, terminated, truncated, discount, gae_lambda):
    """The handout's example of two episodes, twice over."""
    arguments = {"rewards": rewards, "values": values, "next_values": next_values}
    arguments |= {"terminated": terminated, "truncated": truncated, "discount": discount, "gae_lambda": gae_lambda}
    check_arrays(student["hw5.advantages"].gae, arguments, [-0.1, 1, 2.4, 6] * 2)
