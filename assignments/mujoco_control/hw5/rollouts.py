"""Playing a batch of episodes side by side, in the simulator or in a learned model."""

from collections.abc import Callable
from typing import NamedTuple

import gymnasium
import numpy as np

from hw5.networks import GaussianPolicy


class Rollouts(NamedTuple):
    """E episodes of T steps each."""

    states: np.ndarray  # (E, T + 1, O): the observation before each step, and the one after the last
    actions: np.ndarray  # (E, T, A), as the policy drew them, before they were clipped to [-1, 1]
    rewards: np.ndarray  # (E, T)

    def average_return(self) -> float:
        return float(self.rewards.sum(axis=1).mean())


def flat(array: np.ndarray) -> np.ndarray:
    """Lay the episodes end to end: (E, T, ...) becomes (E T, ...)."""
    return array.reshape(-1, *array.shape[2:])


def play(
    policy: GaussianPolicy, starts: np.ndarray, step: Callable, horizon: int, rng: np.random.Generator
) -> Rollouts:
    """Follow `policy` from `starts`. `step(observations, actions)` returns the next observations and the rewards."""
    states, actions, rewards = [starts], [], []
    for _ in range(horizon):
        actions.append(policy.act(states[-1], rng))
        reached, earned = step(states[-1], actions[-1].clip(-1, 1))
        states.append(reached)
        rewards.append(earned)
    return Rollouts(*(np.stack(part, axis=1) for part in (states, actions, rewards)))


def make_envs(env_name: str, count: int, horizon: int, seed: int | None) -> gymnasium.vector.VectorEnv:
    """Return `count` copies of one of the course's environments."""
    envs = gymnasium.make_vec(f"hw5.envs:Course{env_name}-v0", num_envs=count, max_episode_steps=horizon)
    # Copy i takes the seed plus i, so the seeds of two experiments must be far apart.
    envs.reset(seed=None if seed is None else seed * count)
    return envs


def collect(
    policy: GaussianPolicy, envs: gymnasium.vector.VectorEnv, horizon: int, rng: np.random.Generator
) -> Rollouts:
    """Play one real episode in each of `envs`."""
    return play(policy, envs.reset()[0], lambda _, actions: envs.step(actions)[:2], horizon, rng)
