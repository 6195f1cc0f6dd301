"""Probes that the checks run on your agent. They return measurements, on which the checks assert.

To see what `train` does however it is written, a probe catches the gradient on its way to the optimiser. The last
layer's gradient is a sum of one term a step, so a linear solve gives the slope of the loss at each step's output.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from unittest.mock import patch

import keras
import numpy as np
import pong_reinforce as notebook
from experiment import spectator
from fast_network import fixed_weights
from probe_hooks import GradientRecorder, disable_fit_batching, patch_cross_entropy, patch_predict, record_gradients
from probe_networks import (
    choose_separable_states,
    find_networks,
    get_last_layer,
    infer_activation,
    set_outputs,
    to_logits,
    trace_layers,
)

RATES = {"policy": 0.0123, "value": 0.0045}


def describe_layers(role: str) -> list[tuple[int, str]] | None:
    """Return the width and activation of each Dense layer of the "policy" or "value" network, if there is one."""
    network = find_networks(_build_agent("adaptive" if role == "value" else None)).get(role)
    if network is None:
        return None
    calls, result = trace_layers(network, np.random.RandomState(0).normal(0, 2, (16, 7)))
    next_inputs = [call.inputs for call in calls[1:]] + [result]
    return [(call.layer.units, infer_activation(call, after)) for call, after in zip(calls, next_inputs, strict=True)]


def record_episode(states: np.ndarray, actions: list[int], rewards: list[float]) -> tuple[list, list, list]:
    """Return the episode's three lists after these steps."""

    def observe(agent: Any) -> tuple[list, list, list]:
        for step in zip(states, actions, rewards, strict=True):
            agent.observe(*step)
        return list(agent.episode_observations), list(agent.episode_actions), list(agent.episode_rewards)

    return _call_without_networks(observe, 0.99)


def compute_returns(rewards: list[float], discount: float) -> Any:
    """Return what `_get_returns` gives for these rewards, without a baseline."""

    def get_returns(agent: Any) -> Any:
        _feed_episode(agent, np.zeros((len(rewards), 7), np.float32), [0] * len(rewards), rewards)
        return agent._get_returns()

    return _call_without_networks(get_returns, discount)


def sample_decisions(probabilities: list[float], draws: int) -> dict[str, Any] | None:
    """Return actions in states for which the policy network's last output has been set to these probabilities."""
    agent = _build_agent(None)
    network = find_networks(agent).get("policy")
    if network is None:
        return None
    states, (features,) = choose_separable_states([network], len(probabilities))
    set_outputs(network, features, to_logits(probabilities))
    with patch_predict() as slow_calls, fixed_weights():
        actions = [[agent.decide(state) for _ in range(draws)] for state in states]
    return {"actions": actions, "slow_calls": sorted(slow_calls)}


def record_updates(
    baseline: str | None, discount: float, episodes: list[dict[str, list]], compiled: bool
) -> list[dict[str, Any]]:
    """Train one agent on each episode in turn, and report on each network. No weights are really updated.

    An episode has "states", which are numbered from 0, "actions" and "rewards". The networks are made to give its
    "probabilities" and "values", of which there is one for each state. So there is one slope for each state.
    If `compiled`, Keras compiles its training step as it does in real training, which is slower and refuses more.
    """
    agent = _build_agent(baseline, discount)
    networks = find_networks(agent)
    if baseline != "adaptive":
        networks.pop("value", None)
    if "policy" not in networks:
        return []
    if "value" in networks:  # Its activation has a check of its own.
        get_last_layer(networks["value"]).activation = keras.activations.linear
    states, feature_matrices = choose_separable_states(
        list(networks.values()), max(len(episode["values"]) for episode in episodes)
    )
    features = dict(zip(networks, feature_matrices, strict=True))
    if not compiled:
        for network in networks.values():
            network.run_eagerly = True
    recorders = {role: GradientRecorder(network) for role, network in networks.items()}
    reports = []
    with patch_predict(), record_gradients(list(recorders.values())), patch_cross_entropy() as scaled_labels:
        signs = {"policy": _detect_output_sign(agent, networks["policy"], features["policy"], states[0]), "value": 1}
        for episode in episodes:
            outputs = {"policy": to_logits(episode["probabilities"]), "value": np.array(episode["values"])}
            used = {role: features[role][: len(outputs[role])] for role in networks}
            for role, network in networks.items():
                set_outputs(network, used[role], signs[role] * outputs[role])
            _feed_episode(agent, states[episode["states"]], episode["actions"], episode["rewards"], calls_decide=True)
            with _track_returns(agent) as tracked, disable_fit_batching() as extra_update_counts:
                agent.train()
            report: dict[str, Any] = {role: recorders[role].report(used[role], signs[role]) for role in networks}
            report["policy"]["updates"] += extra_update_counts.get(get_last_layer(networks["policy"]), 0)
            report["returns_overwritten"] = any(not np.array_equal(now, before) for now, before in tracked)
            report["scaled_labels"] = bool(scaled_labels)
            report["remaining_lengths"] = {name: len(getattr(agent, name)) for name in _EPISODE_LISTS}
            vars(agent).update({name: [] for name in _EPISODE_LISTS if report["remaining_lengths"][name]})
            reports.append(report)
    return reports


def compute_value_grid(weights: list[float], observation: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> Any:
    """Return `value_grid` of a network whose value is the dot product of `weights` and the observation."""
    network = keras.Sequential([keras.Input((7,)), keras.layers.Dense(1, kernel_initializer="zeros")])
    network.set_weights([np.reshape(weights, (7, 1)), np.zeros(1)])
    with patch_predict(), fixed_weights():
        return notebook.value_grid(network, observation, xs, ys)


_EPISODE_LISTS = ("episode_observations", "episode_actions", "episode_rewards")


def _build_agent(baseline: str | None, discount: float = 0.99) -> Any:
    rates = {f"{role}_learning_rate": rate for role, rate in RATES.items()}
    return notebook.RLAgent(7, discount=discount, baseline=baseline, **rates)


def _call_without_networks(function: Callable[[Any], Any], discount: float) -> Any:
    """Call `function` on an agent. `_build_network`, which may be unfinished, runs only if it proves necessary."""
    with suppress(AttributeError), patch.object(notebook.RLAgent, "_build_network", lambda *_, **__: None):
        return function(_build_agent(None, discount))
    return function(_build_agent(None, discount))


def _feed_episode(agent: Any, states: np.ndarray, actions: list, rewards: list, calls_decide: bool = False) -> None:
    """Lead the agent through an episode. Faults of `decide` and `observe` are left to their own checks."""
    with fixed_weights():
        for step in zip(states, actions, rewards, strict=True):
            if calls_decide:
                with suppress(Exception):
                    agent.decide(step[0])
            with suppress(Exception):
                agent.observe(*step)
    for name, items in zip(_EPISODE_LISTS, (states, actions, rewards), strict=True):
        if len(getattr(agent, name, ())) != len(items):
            setattr(agent, name, list(items))


def _detect_output_sign(agent: Any, network: keras.Model, features: np.ndarray, state: np.ndarray) -> int:
    """Return 1 if `decide` reads the last output as the probability of action 1, and -1 if as that of action 0."""
    player, votes = spectator(agent), []
    with suppress(Exception):
        for logit in (12.0, -12.0):
            set_outputs(network, features[:1], np.array([logit]))
            with fixed_weights():
                votes.append([int(np.ravel(player.decide(state))[0]) for _ in range(12)])
    return -1 if len(votes) == 2 and sum(votes[1]) - sum(votes[0]) > 8 else 1


@contextmanager
def _track_returns(agent: Any) -> Iterator[list[tuple[np.ndarray, np.ndarray]]]:
    """Yield a list that collects each array that `_get_returns` returns, with a copy of it."""
    tracked, get_returns = [], agent._get_returns

    def track(*arguments: Any, **keywords: Any) -> Any:
        result = get_returns(*arguments, **keywords)
        parts = result if isinstance(result, tuple) else [result]
        tracked.extend((part, part.copy()) for part in parts if isinstance(part, np.ndarray))
        return result

    with patch.object(agent, "_get_returns", track):
        yield tracked
