"""Part 1 against the handout's formulas, on drawn inputs."""

import numpy as np
from drawing import array_strategies
from hypothesis import strategies as st
from judging import check_arrays, check_function, fit_baseline_weights

from hw5.features import features
from rlgrade.checks import cases, expect

HALF_LOG_TAU = 0.9189385332046727
RATES = st.sampled_from([0.5, 0.9, 0.99, 1.0])
# None of these lies on the edge of a clipping range, where the gradient is a matter of convention.
RATIOS = [0.25, 0.55, 0.75, 0.85, 0.95, 1.05, 1.15, 1.25, 1.45, 3.0]
FLAGS = [False, False, False, True]


@cases(n=6, **array_strategies(actions="N A", means="N A", log_stds="N A"))
def test_log_likelihood_drawn(student, actions, means, log_stds):
    """The log-likelihood and its gradients, for any batch and action size."""
    z = (actions - means) / np.exp(log_stds)
    gradients = {"means": z / np.exp(log_stds), "log_stds": z**2 - 1}
    arguments = {"actions": actions, "means": means, "log_stds": log_stds}
    check_function(
        student, "gaussian.log_likelihood", arguments, (-(z**2) / 2 - log_stds - HALF_LOG_TAU).sum(1), gradients
    )


@cases(n=6, **array_strategies(rewards="T"), discount=RATES)
def test_discount_cumsum_drawn(student, rewards, discount):
    """Discounted returns, for any length and discount."""
    returns = [np.polyval(rewards[t:][::-1], discount) for t in range(len(rewards))]
    check_arrays(student["hw5.advantages"].discount_cumsum, {"rewards": rewards, "discount": discount}, returns)


@cases(n=5, **array_strategies(log_probs="N", advantages="N"))
def test_policy_gradient_drawn(student, log_probs, advantages):
    """The policy-gradient loss and its gradient, for any batch."""
    slopes, arguments = -advantages / len(advantages), {"log_probs": log_probs, "advantages": advantages}
    check_function(student, "objectives.policy_gradient_loss", arguments, slopes @ log_probs, {"log_probs": slopes})


@cases(n=5, **array_strategies(observations="T+8 O", returns="T+8"), **array_strategies(range(200), times="T+8"))
def test_baseline_fit_once(student, observations, times, returns):
    """The fit is the ridge regression, for any data."""
    expect_ridge(fit_baseline_weights(student, (observations, times, returns)), observations, times, returns)


@cases(n=5, **array_strategies(observations="T+8 O", returns="T+8"), **array_strategies(range(200), times="T+8"))
def test_baseline_fit_drawn(student, observations, times, returns):
    """A second fit gives the ridge regression on the new data alone."""
    weights = fit_baseline_weights(student, (observations[::-1], times, returns + 5), (observations, times, returns))
    expect_ridge(weights, observations, times, returns)


def expect_ridge(weights, observations, times, returns):
    design = features(observations, times)
    padding = np.sqrt(1e-5) * np.eye(design.shape[1])
    best = np.linalg.lstsq(np.vstack([design, padding]), np.pad(returns, (0, len(padding))), rcond=None)[0]
    expect(design @ weights, design @ best, "With these weights, the fitted returns are wrong.", atol=0.01)


@cases(
    n=5,
    **array_strategies(weights="O+O+4"),
    **array_strategies(range(-15, 16), observations="N O"),
    **array_strategies(range(200), times="N"),
)
def test_baseline_predict_drawn(student, weights, observations, times):
    """Predictions for any weights, states and times."""
    got = student["probes"].predict_baseline(weights, observations.astype(float), times)
    expect(got, np.dot(features(observations, times), weights), atol=1e-3)


@cases(n=5, **array_strategies(new_log_probs="N", old_log_probs="N"))
def test_ratio_drawn(student, new_log_probs, old_log_probs):
    """The likelihood ratio and its gradient, for any batch."""
    ratios = np.exp(new_log_probs) / np.exp(old_log_probs)
    arguments = {"new_log_probs": new_log_probs, "old_log_probs": old_log_probs}
    check_function(student, "gaussian.likelihood_ratio", arguments, ratios, {"new_log_probs": ratios})


@cases(n=5, **array_strategies(RATIOS, ratios="N"), **array_strategies(advantages="N"))
def test_surrogate_drawn(student, ratios, advantages):
    """The surrogate loss and its gradient, for any batch."""
    slopes, arguments = -advantages / len(advantages), {"ratios": ratios, "advantages": advantages}
    check_function(student, "objectives.surrogate_loss", arguments, slopes @ ratios, {"ratios": slopes})


@cases(
    n=8,
    **array_strategies(RATIOS, ratios="N"),
    **array_strategies(advantages="N"),
    clip=st.sampled_from([0.2, 0.1, 0.3]),
)
def test_clipped_drawn(student, ratios, advantages, clip):
    """The clipped loss and its gradient, for any batch and range."""
    clipped_ratios = np.where(advantages > 0, np.minimum(ratios, 1 + clip), np.maximum(ratios, 1 - clip))
    slopes, arguments = -advantages / len(advantages), {"ratios": ratios, "advantages": advantages, "clip": clip}
    check_function(
        student,
        "objectives.clipped_loss",
        arguments,
        slopes @ clipped_ratios,
        {"ratios": slopes * (clipped_ratios == ratios)},
    )


@cases(n=5, **array_strategies(log_stds="N A"))
def test_entropy_drawn(student, log_stds):
    """The entropy and its gradient, for any batch and action size."""
    entropies = (log_stds + HALF_LOG_TAU + 0.5).sum(1)
    check_function(student, "gaussian.entropy", {"log_stds": log_stds}, entropies, {"log_stds": np.ones_like(log_stds)})


@cases(n=5, **array_strategies(loss="", entropies="N"), coefficient=st.sampled_from([0.5, 0.01, 2.0]))
def test_bonus_drawn(student, loss, entropies, coefficient):
    """The entropy bonus and its gradients, for any batch and coefficient."""
    slopes = np.full(len(entropies), -coefficient / len(entropies))
    arguments = {"loss": np.array(loss), "entropies": entropies, "coefficient": coefficient}
    gradients = {"loss": 1, "entropies": slopes}
    check_function(student, "objectives.with_entropy_bonus", arguments, loss + slopes @ entropies, gradients)


def check_gae(student, rewards, states, terminated, truncated, discount, gae_lambda):
    """`states` holds two values a step: that of the state before it, and that of the state after it if it is a last."""
    ends = terminated | truncated
    values, next_values = states[:, 0], np.where(ends, states[:, 1], np.roll(states[:, 0], -1))
    errors = rewards + np.where(terminated, 0, discount * next_values) - values
    expected = [
        np.polyval(errors[t : t + ends[t:].argmax() + 1][::-1], discount * gae_lambda) for t in range(len(ends))
    ]
    arguments = {"rewards": rewards, "values": values, "next_values": next_values, "terminated": terminated}
    arguments |= {"truncated": truncated, "discount": discount, "gae_lambda": gae_lambda}
    check_arrays(student["hw5.advantages"].gae, arguments, expected)


@cases(
    n=6,
    **array_strategies(rewards="T", states="T 2"),
    discount=RATES,
    gae_lambda=st.sampled_from([0.8, 0.0, 1.0, 0.975]),
)
def test_gae_one_episode(student, rewards, states, discount, gae_lambda):
    """Advantages in one episode that ends in a terminal state of value 0. Column 0 of `states` is the values."""
    last = np.arange(len(rewards)) == len(rewards) - 1
    check_gae(student, rewards, states * [1, 0], last, np.zeros_like(last), discount, gae_lambda)


@cases(
    n=8,
    **array_strategies(rewards="T", states="T 2"),
    **array_strategies(FLAGS, terminated="T", truncated="T"),
    discount=RATES,
)
def test_gae_many_episodes(student, rewards, states, terminated, truncated, discount):
    """Advantages, with λ = 0.8, where episodes end both ways. `states` has each value, and the next at an end."""
    truncated[-1] |= not terminated[-1]
    check_gae(student, rewards, states, terminated, truncated, discount, 0.8)
