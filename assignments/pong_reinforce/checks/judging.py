"""Assertions on networks, returns, updates and the adaptive baseline, for the public and hidden checks."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from fitting import compute_valid_returns, fit_linear, fit_slope, iter_matching_forms

from rlgrade.checks import StudentError, numbers, require

ACTIONS = [1, 0, 0, 1, 1, 0, 1, 0]
VALUES = [[0.5, -0.4, 0.9, 0.1, -0.7, 0.3, -0.2, 0.8], [-1.5, 2.0, 0.4, -0.6, 1.7, 2.4, -2.1, 0.2]]
NO_POLICY = "The agent has no attribute that holds a Keras policy network with Dense layers."
NO_VALUE = 'With baseline="adaptive", the agent has no second Keras network for values.'


def make_episode(rewards: Sequence[float], probabilities: Any = 0.5, values: Any = 0.0) -> dict[str, list]:
    count = len(rewards)
    return {
        "states": list(range(count)),
        "rewards": [float(reward) for reward in rewards],
        "actions": np.resize(ACTIONS, count).tolist(),
        "probabilities": np.resize(probabilities, count).tolist(),
        "values": np.resize(values, count).tolist(),
    }


def run_training(
    student: Any, baseline: str | None, discount: float, *episodes: dict[str, list], compiled: bool = False
) -> list[dict[str, Any]]:
    reports = student["probes"].record_updates(baseline, discount, list(episodes), compiled)
    require(reports, NO_POLICY)
    require(baseline != "adaptive" or "value" in reports[0], NO_VALUE)
    return reports


def get_update(report: dict[str, Any], role: str) -> dict[str, Any]:
    require(report[role]["updates"], f"`train` gave no gradient of the {role} network to a Keras optimiser.")
    return report[role]


def compute_step_weights(report: dict[str, Any], episode: dict[str, list]) -> np.ndarray:
    """Return the factor on each step's log-probability that explains the policy update in `report`."""
    log_prob_gradients = np.subtract(episode["actions"], episode["probabilities"])
    weights = -numbers(get_update(report, "policy")["slopes"]) / log_prob_gradients
    require(weights.any(), "The gradient of the policy's loss is zero.")
    require(np.ptp(weights) > 0.01 * np.abs(weights).max(), "Every step has the same weight in the loss.")
    return weights


def extract_return_arrays(result: Any, count: int) -> list[np.ndarray]:
    """Return each part of `result`, from `_get_returns`, that has `count` numbers."""
    has_several_parts = isinstance(result, tuple | list) and any(np.size(part) == count > 1 for part in result)
    parts = [part for part in result if np.size(part) == count] if has_several_parts else [result]
    return [numbers(part).ravel() for part in parts if np.size(part) == count]


def list_return_forms(student: Any, rewards: Sequence[float], discount: float) -> list[np.ndarray]:
    """Return the valid returns and the student's, so that wrong returns fail only their own checks."""
    try:
        student_returns = student["probes"].compute_returns(list(rewards), discount)
    except StudentError:
        student_returns = None
    parts = student_returns if isinstance(student_returns, tuple) else [student_returns]
    usable = [np.ravel(part).astype(float) for part in parts if np.size(part) == len(rewards)]
    return compute_valid_returns(rewards, discount) + [part for part in usable if np.isfinite(part).all()]


def check_hidden_layers(layers: list[tuple[int, str]]) -> None:
    widths, activations = [width for width, _ in layers[:-1]], [name for _, name in layers[:-1]]
    require(len(widths) == 3, "The network needs three hidden Dense layers.", got=len(widths), expected=3)
    require(activations != ["linear"] * 3, "The hidden layers have no activation.", got=activations)
    require(activations == ["relu"] * 3, "Each hidden layer must use ReLU.", got=activations)
    require(all(16 <= width <= 128 for width in widths), "A hidden layer needs 16 to 128 units.", got=widths)


def check_value_layers(student: Any) -> None:
    layers = student["probes"].describe_layers("value")
    require(layers, NO_VALUE)
    check_hidden_layers(layers)
    width, activation = layers[-1]
    require(width == 1, "The value network must have one output.", got=width, expected=1)
    require(activation == "linear", "The value network's output passes through an activation.", got=activation)


def check_single_batch(report: dict[str, Any]) -> None:
    count = get_update(report, "policy")["updates"]
    require(count == 1, "One episode led to several updates of the policy.", got=count, expected=1)
    require(
        not any(report["remaining_lengths"].values()),
        "The episode's lists are not empty after `train`.",
        got=report["remaining_lengths"],
    )


def check_learning_rate(report: dict[str, Any], role: str, rates: dict[str, float]) -> None:
    rate = get_update(report, role)["rate"]
    details = {"got": round(rate, 7), "expected": rates[role]}
    (other,) = set(rates) - {role}
    require(not np.isclose(rate, rates[other]), f"The {role} network is trained at the {other} rate.", **details)
    require(np.isclose(rate, rates[role]), f"The {role} network's rate is not the one given to the agent.", **details)


def check_returns(result: Any, rewards: Sequence[float], discount: float) -> None:
    valid = compute_valid_returns(rewards, discount)
    parts = extract_return_arrays(result, len(rewards))
    require(parts, "`_get_returns` must give one number for each step.", got=result, expected=valid[0])
    if any(factors[0] > 0 for part in parts for _, factors in iter_matching_forms(part, valid, discount)):
        return
    details = {"got": parts[0], "expected": valid[0]}
    invalid_forms = {
        "Each return sums the rewards before its step.": [
            g[::-1] for g in compute_valid_returns(rewards[::-1], discount)
        ],
        "The returns are in reverse order.": [g[::-1] for g in valid],
        "The rewards are summed without discounting.": compute_valid_returns(rewards, 1.0)[:2],
    }
    for reason, forms in invalid_forms.items():
        require(all(fit_slope(parts[0], form) <= 0 for form in forms), reason, **details)
    require(False, "These are not the discounted returns, even after scaling and shifting.", **details)


def check_policy_gradient(student: Any, episode: dict[str, list], discount: float) -> dict[str, Any]:
    """Check the policy gradient on `episode`, and return its report.

    The loss may have extra terms, such as an entropy bonus, that depend on neither actions nor rewards.
    Averaged over the policy's own actions, the slope of a log-probability is zero. So another game in the same
    states, played once with each action, shows the slope of those terms alone.
    """
    p, count = np.array(episode["probabilities"]), len(episode["rewards"])
    other = make_episode(-np.roll(episode["rewards"], 3), p)
    opposite = other | {"actions": [1 - action for action in other["actions"]]}
    report, *others = run_training(student, None, discount, episode, other, opposite)
    weights, valid = compute_step_weights(report, episode), list_return_forms(student, episode["rewards"], discount)
    first, second = (numbers(get_update(other_report, "policy")["slopes"]) for other_report in others)
    action_probabilities = np.where(episode["actions"], p, 1 - p)
    extra_terms = action_probabilities * first + (1 - action_probabilities) * second
    candidates = np.array([weights, weights + extra_terms / (episode["actions"] - p)])

    def fit_directions(rows: np.ndarray) -> list[float]:
        return [factors[0] for row in rows for _, factors in iter_matching_forms(row, valid, discount)]

    if any(direction > 0 for direction in fit_directions(candidates)):
        return report
    details = {"got": weights * count, "expected": valid[0]}
    require(not fit_directions(candidates), "The update makes actions with high returns less likely.", **details)
    uses_immediate_rewards = any(fit_slope(row, np.array(episode["rewards"])) for row in candidates)
    require(not uses_immediate_rewards, "Steps are weighted by their own rewards.", **details)
    no_log = fit_directions(np.array([weights / action_probabilities, weights / (p * (1 - p))]))
    require(not no_log, "The loss is not built on the logarithm of the action's probability.", **details)
    require(False, "The weights on the chosen actions' log-probabilities are not the returns.", **details)
    return report


def check_update_direction(student: Any) -> None:
    """Fail weights of the wrong sign, unless they have it without a baseline too, which has a check of its own."""
    episode = make_episode([0.0, 0.0, -1.0, 0.0, 1.0, 1.0, 0.0, 1.0])
    (report,) = run_training(student, None, 0.8, episode)
    matches = iter_matching_forms(
        compute_step_weights(report, episode), list_return_forms(student, episode["rewards"], 0.8), 0.8
    )
    is_always_reversed = any(factors[0] < 0 for _, factors in matches)
    require(is_always_reversed, "The return is subtracted from the baseline, so the update goes the wrong way.")


def estimate_value_coefficient(
    report: dict[str, Any], episode: dict[str, list], valid: list[np.ndarray], discount: float
) -> Any:
    """Return the multiple of the value that is subtracted in the policy's weights, or None for another form."""
    matches = iter_matching_forms(compute_step_weights(report, episode), valid, discount, [np.array(episode["values"])])
    return next((-factors[1] / factors[0] for _, factors in matches), None)


def check_advantages(student: Any, rewards: Sequence[float], discount: float, compiled: bool) -> None:
    episode = make_episode(rewards, values=VALUES[0])
    (report,) = run_training(student, "adaptive", discount, episode, compiled=compiled)
    valid = list_return_forms(student, episode["rewards"], discount)
    share = estimate_value_coefficient(report, episode, valid, discount)
    details = {"got": compute_step_weights(report, episode) * len(rewards), "expected": valid[0] - VALUES[0]}
    require(share is not None, "The weights of the steps are not each return less its state's value.", **details)
    require(abs(share) > 1e-3, "The value of each state has no effect on its step's weight.", **details)
    require(share > 0, "The value of each state is added to its return.", **details)
    matches = iter_matching_forms(compute_step_weights(report, episode), valid, discount, [np.array(episode["values"])])
    if all(factors[0] < 0 for _, factors in matches):
        check_update_direction(student)


def check_value_update(student: Any, rewards: Sequence[float], discount: float) -> None:
    """Under squared error, the slope at each step is a fixed factor times the value less its target."""
    episodes = [make_episode(rewards, values=values) for values in VALUES]
    reports = run_training(student, "adaptive", discount, *episodes)
    valid = list_return_forms(student, episodes[0]["rewards"], discount)
    coefficients = []
    for report, episode in zip(reports, episodes, strict=True):
        slopes, values = numbers(get_update(report, "value")["slopes"]), np.array(episode["values"])
        factors = next((f for _, f in iter_matching_forms(slopes, valid, discount, [values])), None)
        if factors is None:
            _explain_value_update(slopes, values, compute_step_weights(report, episode), valid, episode["rewards"])
        require(factors[0] < 0 < factors[1], "The update moves the values away from the returns.")
        coefficients.append(factors)

    # A target that holds the network's own output counts that output twice, or with a factor that varies.
    share = 0.0
    with suppress(AssertionError):  # The policy's update has checks of its own.
        share = estimate_value_coefficient(reports[0], episodes[0], valid, discount) or 0.0
    counts_value_twice = np.isclose(-coefficients[0][1] / coefficients[0][0], 2 * share, rtol=5e-3)
    if counts_value_twice or not np.isclose(coefficients[0][1], coefficients[1][1], rtol=0.02):
        overwritten = reports[0]["returns_overwritten"]
        require(not overwritten, "The returns are overwritten by advantages, and then used as the value targets.")
        require(False, "The value network is trained on returns from which its own values have been subtracted.")


def _explain_value_update(
    slopes: np.ndarray, values: np.ndarray, weights: np.ndarray, valid: list, rewards: list
) -> None:
    for form in valid:
        for factor in (weights, form - values):
            weighted = fit_linear(slopes, factor * form, factor * values, factor) is not None
            require(not weighted, "The value network's squared errors are weighted by the advantages.")
    on_rewards = fit_linear(slopes, np.array(rewards), values, np.ones(len(values))) is not None
    require(not on_rewards, "The value network's targets are not sums of later rewards.")
    require(False, "The value network's update does not follow the squared error between its values and the returns.")
