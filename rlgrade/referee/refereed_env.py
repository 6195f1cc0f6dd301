"""One real environment, with validated actions and a record of its current episode."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import make

from rlgrade.errors import GraderError
from rlgrade.extensions import ENV_WRAPPERS, load_extensions
from rlgrade.model.permutation import Permutation
from rlgrade.referee.env_description import describe_env, encode_exposed_attributes, filter_encodable
from rlgrade.sandbox.host.session import RequestRefusedError
from rlgrade.sandbox.rpc.arrays import as_array
from rlgrade.sandbox.rpc.formatting import format_value
from rlgrade.sandbox.rpc.spaces import encode_space

type Env = gymnasium.Env[Any, Any]
type EnvWrapper = Callable[[Env, Permutation | None, str], Env]
type StepResult = tuple[Any, float, bool, bool, dict[str, Any]]


@dataclass
class Episode:
    """The inputs that reproduce an episode, and its return so far. `actions` are those that the program chose."""

    seed: int
    options: dict[str, Any] | None
    env_args: dict[str, Any]
    actions: list[Any] = field(default_factory=list)
    total_reward: float = 0.0
    permutation: Permutation | None = None


def wrap_env(env: Env, permutation: Permutation | None, variant: str = "") -> Env:
    """Return `env` inside the wrappers that features apply to a run with `permutation` and `variant`."""
    wrappers: Sequence[EnvWrapper] = load_extensions(ENV_WRAPPERS)
    for wrap in wrappers:
        env = wrap(env, permutation, variant)
    return env


class RefereedEnv:
    """The environment `env_id`, made with `env_args` and wrapped for `permutation` and the run's `variant`."""

    def __init__(
        self, env_id: str, env_args: dict[str, Any], permutation: Permutation | None = None, variant: str = ""
    ) -> None:
        with warnings.catch_warnings(action="ignore"):
            self._base_env = make(env_id, **{"disable_env_checker": True, **env_args})
        self._env = wrap_env(self._base_env, permutation, variant)
        self._env_args, self._permutation = env_args, permutation
        self.observation_space = self._env.observation_space
        self.action_space = space = self._env.action_space
        self._discrete_actions: frozenset[int] = frozenset()
        if isinstance(space, spaces.Discrete):
            self._discrete_actions = frozenset(range(space.start, space.start + space.n))
        self.max_episode_steps = self._base_env.spec.max_episode_steps if self._base_env.spec else None
        self.episode: Episode | None = None  # None before the first reset and after an episode ends.
        self.reset_result: Any = None
        self._last_observation: Any = None
        self._actions_since_reset: list[Any] = []

    def describe(self, expose: Sequence[str] = ()) -> dict[str, Any]:
        """Return what the student's process may know, including the attributes named in `expose`.

        Call it before the first reset, while no attribute holds the state of an episode.
        """
        if expose and self._permutation and self._permutation.key:
            raise GraderError(
                f"The integrity check permutes observations and actions, which would make `{expose[0]}` untrue. "
                "Remove `expose` or `screen`, or set `disguise = false` in `screen`."
            )
        return describe_env(self._base_env) | {
            "spaces": [encode_space(self.observation_space), encode_space(self.action_space)],
            "stated": list(self._env_args),
            "exposed": encode_exposed_attributes(self._base_env, expose),
        }

    def get_progress(self) -> list[Any]:
        """Return the last observation, the number of steps since the last reset, and whether that episode is over."""
        return [self._last_observation, len(self._actions_since_reset), self.episode is None]

    def reset(self, seed: int, options: dict[str, Any] | None = None) -> list[Any]:
        """Start an episode with `seed` and `options`, and return its observation and info."""
        observation, info = self._env.reset(seed=seed, options=options)
        self.episode = Episode(seed, options, self._env_args, permutation=self._permutation)
        self._last_observation, self._actions_since_reset = observation, self.episode.actions
        self.reset_result = [observation, filter_encodable(info)]
        return self.reset_result

    def step(self, action: Any) -> StepResult:
        """Play an `action` that `validate_action` has returned."""
        assert self.episode
        observation, reward, terminated, truncated, info = self._env.step(action)
        reward = float(reward)
        self.episode.actions.append(action)
        self.episode.total_reward += reward
        self._last_observation = observation
        return observation, reward, bool(terminated), bool(truncated), info and filter_encodable(info)

    def validate_action(self, action: Any) -> Any:
        """Return `action` as a member of the action space, clipped if continuous. Raise RequestRefusedError if none."""
        if self._discrete_actions:
            choice = action if type(action) is int else _to_integer(action)
            if choice in self._discrete_actions:
                return choice
        elif (member := _coerce_action(self.action_space, action)) is not None:
            return member
        raise RequestRefusedError(f"The action {format_value(action)} is not in the action space, {self.action_space}.")

    def close(self) -> None:
        """Close the real environment."""
        self._env.close()


def sample_action(space: spaces.Space[Any]) -> Any:
    """Return a random action from `space`, with the type that it would have after an RPC."""
    action = space.sample()
    return int(action) if isinstance(space, spaces.Discrete) else action


def _to_integer(action: Any) -> int | None:
    """Return `action` as an int if it is an integer of any type, or a 0-dimensional array of one."""
    if isinstance(action, (np.generic, np.ndarray)):
        return int(action) if action.dtype.kind in "biu" and not action.ndim else None
    return int(action) if isinstance(action, int) else None


def _coerce_action(space: Any, action: Any) -> Any:
    """Return `action` as a member of `space`, or None if it cannot be one."""
    if isinstance(space, spaces.Tuple):
        if not isinstance(action, list | tuple) or len(action) != len(space):
            return None
        parts = tuple(map(_coerce_action, space.spaces, action))
        return None if any(part is None for part in parts) else parts
    if isinstance(space, spaces.Dict):
        if not isinstance(action, dict) or len(action) != len(space):
            return None
        parts_by_key = {key: _coerce_action(subspace, action.get(key)) for key, subspace in space.spaces.items()}
        return None if any(part is None for part in parts_by_key.values()) else parts_by_key
    array = as_array(action)
    if array is None or array.shape != space.shape or not np.isfinite(array).all():
        return None
    if isinstance(space, spaces.Box):
        return np.minimum(np.maximum(array, space.low), space.high).astype(space.dtype)
    integers = array.astype(space.dtype)
    return integers[()] if (integers == array).all() and space.contains(integers) else None
