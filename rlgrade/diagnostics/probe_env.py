"""Probe environments: minimal tasks with the spaces of a real environment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlgrade.model.permutation import Permutation
from rlgrade.model.probes import ACTION_PROBE, DELAYED_REWARD_PROBE, PROBES
from rlgrade.referee.refereed_env import Env

_SAMPLE_COUNT = 100


def wrap_probe(env: Env, permutation: Permutation | None, variant: str) -> Env:
    """Return `env` as the probe that `variant` names, if it names one, whatever the run's `permutation`."""
    return ProbeEnv(env, variant) if variant in PROBES else env


class ProbeEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    """The task `probe`. `env` is stepped with random actions, and supplies only the episode ends and the infos.

    The agent sees one of four real observations. Two are decision states, with the signs -1 and 1, and each action has
    a sign too. The reward is the product of the two signs. The other two observations announce a delayed reward.
    """

    def __init__(self, env: Env, probe: str) -> None:
        super().__init__(env)
        self._probe, self._state_sign, self._pending_reward = probe, 1, 0
        negative, positive, losing, winning = _select_distant_observations(env, 4)
        self._decision_states, self._delay_states = {-1: negative, 1: positive}, {-1: losing, 1: winning}
        actions = (spaces.flatten(env.action_space, env.action_space.sample()) for _ in range(_SAMPLE_COUNT))
        self._mean_action = np.mean([np.asarray(action)[0] for action in actions])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        _, info = self.env.reset(seed=seed, options=options)
        self._pending_reward = 0
        return self._draw_decision_state(), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        *_, terminated, truncated, info = self.env.step(self.action_space.sample())
        reward = self._get_action_sign(action) * self._state_sign
        if self._probe == DELAYED_REWARD_PROBE:  # Only every other step is rewarded, so the reward is doubled.
            reward, self._pending_reward = 2 * self._pending_reward, 0 if self._pending_reward else reward
        observation = self._delay_states[self._pending_reward] if self._pending_reward else self._draw_decision_state()
        return observation, float(reward), terminated, truncated, info

    def _draw_decision_state(self) -> Any:
        if self._probe != ACTION_PROBE:
            self._state_sign = int(self.np_random.choice([-1, 1]))
        return self._decision_states[self._state_sign]

    def _get_action_sign(self, action: Any) -> int:
        vector: Any = spaces.flatten(self.action_space, action)
        if isinstance(self.action_space, spaces.Discrete):
            return int(vector[-1] - vector[0])
        return int(np.sign(vector[0] - self._mean_action))


def _select_distant_observations(env: Env, count: int) -> list[Any]:
    """Return `count` observations from seeded random play in `env`, each as far as possible from the earlier ones."""
    env.action_space.seed(0)
    observations = [env.reset(seed=0)[0]]
    while len(observations) < _SAMPLE_COUNT:
        observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
        observations.append(env.reset()[0] if terminated or truncated else observation)
    rows = np.array([spaces.flatten(env.observation_space, observation) for observation in observations], np.float32)
    indices = [0]
    while len(indices) < count + 1:
        distances = [np.linalg.norm(rows - rows[index], axis=1) for index in indices]
        indices.append(int(np.min(distances, axis=0).argmax()))
    return [observations[index] for index in indices[1:]]
