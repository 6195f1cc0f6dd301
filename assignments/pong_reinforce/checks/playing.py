"""Assertions on `observe` and `decide`, for the public and hidden checks."""

from typing import Any

import numpy as np
from fitting import fit_slope
from judging import NO_POLICY

from rlgrade.checks import expect, numbers, require

DRAWS = 200


def check_observe(student: Any, states: np.ndarray, actions: list[int], rewards: list[float]) -> None:
    count = len(states)
    episode_lists = student["probes"].record_episode(states, actions, rewards)
    lengths = [len(part) for part in episode_lists]
    require(lengths == [count] * 3, f"After {count} steps, each list must have {count} entries.", got=lengths)
    expect(episode_lists[0], states, "`episode_observations` must hold the states.")
    codes = numbers(episode_lists[1]).reshape(count, -1)
    expect(codes.argmax(axis=1) if codes.shape[1] == 2 else codes, actions, "`episode_actions` must hold the actions.")
    stored_rewards = numbers(episode_lists[2]).ravel()
    is_scaled = stored_rewards.size == count and fit_slope(stored_rewards, np.array(rewards)) > 0
    require(is_scaled, "`episode_rewards` must hold the rewards.", got=stored_rewards, expected=rewards)


def check_decisions(result: Any, probabilities: list[float]) -> None:
    """Check that the actions in `result`, from the probe `sample_decisions`, follow `probabilities`."""
    require(result, NO_POLICY)
    actions = numbers(result["actions"]).reshape(len(probabilities), -1)
    are_valid = actions.shape[1] == DRAWS and np.isin(actions, (0, 1)).all()
    require(are_valid, "`decide` must return the single number 0 or 1.", got=result["actions"][0][0])
    shares = actions.mean(axis=1)
    details = {"got": shares, "expected": probabilities}
    require(set(shares) != {0, 1}, "In each state, `decide` always gives the same action.", **details)
    is_sampled = any(np.abs(action_shares - probabilities).max() < 0.14 for action_shares in (shares, 1 - shares))
    require(
        is_sampled, f"The shares of action 1 in {DRAWS} draws a state are not the network's probabilities.", **details
    )
