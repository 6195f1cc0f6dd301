"""Exercise 1: REINFORCE, and the simple baseline."""

import numpy as np
from baselines import check_simple_baseline
from judging import (
    NO_POLICY,
    check_hidden_layers,
    check_learning_rate,
    check_policy_gradient,
    check_returns,
    check_single_batch,
    extract_return_arrays,
    make_episode,
    run_training,
)
from playing import DRAWS, check_decisions, check_observe

from rlgrade.checks import StudentError, advise, require

REWARDS = [0.0, 1.0, -1.0, 0.0, 0.0, 1.0, 0.0, 1.0]


def test_policy_network(student):
    """The policy network has three ReLU layers and gives the probabilities of the actions."""
    layers = student["probes"].describe_layers("policy")
    require(layers, NO_POLICY)
    check_hidden_layers(layers)
    require(tuple(layers[-1]) != (1, "softmax"), "A softmax over one unit is always 1.")
    valid = [(1, "sigmoid"), (2, "softmax"), (2, "log_softmax"), (1, "linear"), (2, "linear")]
    require(tuple(layers[-1]) in valid, "The last layer must be one sigmoid or a two-way softmax.", got=layers[-1])


def test_observe(student):
    """Each step's state, action and reward go into the episode's lists."""
    check_observe(student, np.arange(21, dtype=np.float32).reshape(3, 7), [1, 1, 0], [0.0, 1.0, -1.0])


def test_decide(student):
    """Actions are sampled with the probabilities that the policy network gives."""
    probabilities = [0.75, 0.25]
    result = student["probes"].sample_decisions(probabilities, DRAWS)
    if result and "predict" in result["slow_calls"]:
        advise("`decide` calls Keras `predict`, which takes about 50 ms a call: too slow to train. Use `run_one`.")
    check_decisions(result, probabilities)


def test_returns_discounted(student):
    """The return of a step is the discounted sum of the rewards from that step on."""
    result = student["probes"].compute_returns(REWARDS, 0.5)
    check_returns(result, REWARDS, 0.5)


def test_returns_whole_rewards(student):
    """Rewards of type int give the same returns as floats."""
    results = [
        student["probes"].compute_returns(rewards, 0.5) for rewards in (REWARDS, [int(reward) for reward in REWARDS])
    ]
    floats, ints = (extract_return_arrays(result, len(REWARDS)) for result in results)
    require(floats and len(floats) == len(ints), "`_get_returns` must give one number for each step.")
    require(
        np.allclose(floats, ints, atol=1e-5),
        "The returns change when the rewards are ints.",
        got=ints[0],
        expected=floats[0],
    )


def test_gradient_weights(student):
    """The update raises each chosen action's log-probability in proportion to its return."""
    episode = make_episode(REWARDS, probabilities=[0.3, 0.6, 0.45, 0.7, 0.55, 0.35, 0.4, 0.65])
    if check_policy_gradient(student, episode, 0.8)["scaled_labels"]:
        advise(
            "Scaling one-hot labels by the returns is right on paper, but TensorFlow's gradient of the softmax "
            "cross-entropy assumes labels that sum to 1, so training suffers. Use `sample_weight`."
        )


def test_train_rate(student):
    """The policy network is trained at the rate that the agent was given."""
    (report,) = run_training(student, None, 0.8, make_episode(REWARDS))
    check_learning_rate(report, "policy", student["probes"].RATES)


def test_train_batch(student):
    """An episode is one batch, and is then dropped."""
    # Keras compiles a step again for a second length, and from then on for any length.
    episodes = [make_episode(REWARDS * 5), make_episode(REWARDS * 3), make_episode(REWARDS * 2)]
    try:
        report, *_, zero_reward_report = run_training(
            student, None, 0.8, *episodes, make_episode([0.0] * 40), compiled=True
        )
        divides_by_zero = not np.isfinite(zero_reward_report["policy"].get("slopes", 0)).all()
    except StudentError:
        report, *_ = run_training(student, None, 0.8, *episodes, compiled=True)
        divides_by_zero = True
    if divides_by_zero:
        advise(
            "An episode whose returns are all equal breaks the update, as happens when they are divided by their "
            "deviation. One such episode would ruin the network: add a tiny number to the divisor."
        )
    check_single_batch(report)


def test_simple_baseline(student):
    """The simple baseline subtracts an average of returns."""
    if check_simple_baseline(student):
        advise(
            "Your weights have mean zero in every episode, so your baseline is in effect that episode's mean return. "
            "That is valid. Any other constant that you subtract before standardising cancels out."
        )
