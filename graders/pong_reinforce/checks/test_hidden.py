"""The same questions as the public checks ask, about other episodes and networks."""

import numpy as np
from baselines import check_simple_baseline
from hypothesis import strategies as st
from judging import (
    check_advantages,
    check_learning_rate,
    check_policy_gradient,
    check_returns,
    check_single_batch,
    check_value_layers,
    check_value_update,
    make_episode,
    run_training,
)
from playing import DRAWS, check_decisions, check_observe

from rlgrade.checks import cases, expect, require

LOST_GAME = [0.0, 0.0, -1.0, 0.0, 1.0, -1.0, 0.0, -1.0]
RATES = {"policy": 0.00071, "value": 0.0029}

rallies = st.lists(st.tuples(st.integers(1, 6), st.sampled_from([1.0, -1.0])), min_size=2, max_size=5)


@cases(n=3, steps=st.lists(st.tuples(st.integers(0, 1), st.sampled_from([0.0, 1.0, -1.0])), min_size=2, max_size=6))
def test_observe_any_steps(student, steps):
    """Any steps are recorded. These (action, reward) follow a lost point and a won one."""
    actions, rewards = map(list, zip((0, -1.0), (1, 1.0), *steps, strict=True))
    states = np.sin(np.arange(7 * len(actions), dtype=np.float32)).reshape(-1, 7)
    check_observe(student, states, actions, rewards)


def test_decide_other_probabilities(student):
    """Actions follow the policy network for other probabilities too."""
    probabilities = [0.1, 0.9, 0.7, 0.2]
    check_decisions(student["probes"].sample_decisions(probabilities, DRAWS), probabilities)


@cases(n=8, rallies=rallies, discount=st.sampled_from([0.6, 0.75, 0.9]))
def test_returns_any_game(student, rallies, discount):
    """Returns are right for any game and discount. A rally is (steps without a reward, the point)."""
    rewards = [0.0, 0.0, -1.0, 0.0, 1.0] + [r for quiet, point in rallies for r in [0.0] * quiet + [point]]
    result = student["probes"].compute_returns(rewards, discount)
    check_returns(result, rewards, discount)


def test_gradient_lost_game(student):
    """The update is right for a lost game too."""
    episode = make_episode(LOST_GAME, probabilities=[0.6, 0.25, 0.7, 0.4, 0.75, 0.5, 0.3, 0.45])
    check_policy_gradient(student, episode, 0.7)


def test_train_other_rate(student):
    """The policy network is trained at any rate that the agent is given."""
    student["probes"].RATES = RATES
    (report,) = run_training(student, None, 0.7, make_episode(LOST_GAME))
    check_learning_rate(report, "policy", RATES)


def test_train_every_episode(student):
    """Each episode in turn is one batch, and is then dropped."""
    for report in run_training(student, None, 0.7, make_episode(LOST_GAME), make_episode(LOST_GAME * 5 + [1.0])):
        check_single_batch(report)


def test_simple_baseline_losing_first(student):
    """The simple baseline is an average of returns when the agent loses before it wins."""
    check_simple_baseline(student, sign=-1)


def test_value_network_apart(student):
    """The value network has layers of its own, as the handout describes them."""
    check_value_layers(student)
    probe_networks = student["probe_networks"]
    networks = probe_networks.find_networks(student.RLAgent(7, baseline="adaptive"))
    policy, value = (
        {layer for layer, _, _ in probe_networks.trace_layers(networks[role], np.eye(7))[0]} for role in networks
    )
    require(not policy & value, "The two networks share a layer.")


def test_value_network_other_rate(student):
    """The value network is trained at any rate that the agent is given for it."""
    student["probes"].RATES = RATES
    (report,) = run_training(student, "adaptive", 0.7, make_episode(LOST_GAME))
    check_learning_rate(report, "value", RATES)


def test_advantages_lost_game(student):
    """Each state's value is subtracted from its return in a lost game too."""
    check_advantages(student, LOST_GAME, 0.7, compiled=False)


def test_value_update_lost_game(student):
    """The value network is trained on the returns of a lost game too."""
    check_value_update(student, LOST_GAME, 0.7)


def test_value_grid_setting(student):
    """The grid keeps the observation's other five numbers."""
    weights, observation = np.array([3, -2, 5, 7, -4, 6, 1]), np.array([0.5, -1, 0.25, 9, 8, -0.75, 2], np.float32)
    xs, ys = np.linspace(-1, 1, 4), np.linspace(0, 2, 5)
    rest = np.delete(weights * observation, [3, 4]).sum()
    got = student["probes"].compute_value_grid(weights.tolist(), observation, xs, ys)
    expect(got, rest + np.add.outer(-4 * ys, 7 * xs), atol=1e-3)
