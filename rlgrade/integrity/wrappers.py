"""The wrappers through which the referee applies a run's permutation and ablation.

A permutation of observations and actions does not affect a learner, but makes a fixed policy fail.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count, cycle
from math import gcd
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlgrade.model.permutation import Permutation
from rlgrade.model.scenario import ACTIONS, REWARDS
from rlgrade.referee.referee import Referee, StepFunction
from rlgrade.referee.refereed_env import Env, RefereedEnv, StepResult, sample_action

_UNABLATED_STEPS = 100  # Too few to learn from, and enough for a prepared policy to infer its permutation.
_UNBOUNDED = 1e30  # Some environments use the largest float32 for infinity.
_GOLDEN_RATIO = 1.618


def permute_env(env: Env, permutation: Permutation | None, variant: str) -> Env:
    """Return `env` as a program sees it under `permutation`, whatever the run's `variant`."""
    if not permutation:
        return env
    if permutation.action_shift:
        env = _ShiftedActionEnv(env, permutation.action_shift)
    return _PermutedEnv(env, permutation) if permutation.key or permutation.renumbers_states else env


def ablate_step(step: StepFunction, referee: Referee) -> StepFunction:
    """Return `step` without the actions or the rewards that the run of `referee` is meant to lack."""
    yoked_returns = referee.permutation.yoked_returns if referee.permutation else []
    returns_by_env: dict[RefereedEnv, Iterator[float]] = defaultdict(lambda: cycle(yoked_returns))

    def step_with_random_action(env: RefereedEnv, action: Any) -> StepResult:
        if referee.step_count > _UNABLATED_STEPS:
            action = env.validate_action(sample_action(referee.action_space))
        return step(env, action)

    def step_without_reward(env: RefereedEnv, action: Any) -> StepResult:
        """Report termination as truncation too: where all steps have one reward, termination is the signal."""
        observation, _, terminated, truncated, info = step(env, action)
        return observation, 0.0, False, terminated or truncated, info

    def step_with_yoked_reward(env: RefereedEnv, action: Any) -> StepResult:
        observation, _, terminated, truncated, info = step(env, action)
        reward = next(returns_by_env[env]) if terminated or truncated else 0.0
        return observation, reward, terminated, truncated, info

    if yoked_returns:
        return step_with_yoked_reward
    return {ACTIONS: step_with_random_action, REWARDS: step_without_reward}.get(referee.variant, step)


class _PermutedEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Maps both actions and observations, because a wrapper for each would add a call to every graded step."""

    def __init__(self, env: Env, permutation: Permutation) -> None:
        super().__init__(env)
        self._map_action: Callable[[Any], Any] | None = None
        self._map_observation: Callable[[Any], Any] | None = None
        if permutation.key and isinstance(env.action_space, spaces.Discrete):
            self._map_action = permute_discrete_actions(env.action_space, permutation).__getitem__
        elif permutation.key and isinstance(env.action_space, spaces.Box):
            self._map_action = ActionPermutation(env.action_space, permutation).apply
        space = env.observation_space
        permutes_vectors = permutation.key and permutation.permutes_observations
        if permutation.renumbers_states and isinstance(space, spaces.Discrete):
            self._map_observation = make_state_permutation(space)
        elif permutes_vectors and isinstance(space, spaces.Box) and len(space.shape) == 1:
            observations = ObservationPermutation(space, permutation)
            self._map_observation, self.observation_space = observations.apply, observations.space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._map_observation(observation) if self._map_observation else observation, info

    def step(self, action: Any) -> Any:
        if self._map_action:
            action = self._map_action(action)
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self._map_observation:
            observation = self._map_observation(observation)
        return observation, reward, terminated, truncated, info


class _ShiftedActionEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Moves each action by `shift`, and the `action_mask` in each info with it."""

    def __init__(self, env: Env, shift: int) -> None:
        super().__init__(env)
        self._shift, self.action_space = shift, env.action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, shift_action_mask(info, self._shift)

    def step(self, action: Any) -> Any:
        *result, info = self.env.step(shift_action(self.action_space, action, self._shift))
        return *result, shift_action_mask(info, self._shift)


class ObservationPermutation:
    """Shuffles and negates the entries of a vector. All get the same bounds, which would otherwise identify them."""

    def __init__(self, space: spaces.Box, permutation: Permutation) -> None:
        rng = np.random.default_rng([int(permutation.key, 16), 0])
        (size,) = space.shape
        self._order = rng.permutation(size)
        low, high = space.low[self._order].astype(float), space.high[self._order].astype(float)
        center, scale = np.zeros(size), rng.choice([-1.0, 1.0], size).astype(float)
        bound = max(np.abs(low).max(), np.abs(high).max())
        if bound >= _UNBOUNDED:
            bound = np.inf
        elif (low != -bound).any() or (high != bound).any():
            center, bound = (low + high) / 2, 1
            scale /= np.where(high > low, (high - low) / 2, 1)
        dtype = np.result_type(space.dtype, np.float32).type
        self._center, self._scale = center.astype(dtype), scale.astype(dtype)
        self._zero = dtype(0)
        self.space = spaces.Box(-bound, bound, (size,), dtype)

    def apply(self, observation: Any) -> Any:
        """Return the environment's `observation` as the agent receives it."""
        # Adding zero turns -0.0 into 0.0, whose sign would reveal a negated entry.
        return (np.asarray(observation)[self._order] - self._center) * self._scale + self._zero


def permute_discrete_actions(space: "spaces.Discrete[Any]", permutation: Permutation) -> dict[int, int]:
    """Return the environment's action for each action in `space` that the agent can choose under `permutation`."""
    rng = np.random.default_rng([int(permutation.key, 16), 1])
    actions = list(range(space.start, space.start + space.n))
    env_actions = list(actions)
    if permutation.permutes_observations:
        rng.shuffle(env_actions)
    if (rng.random() < 0.5) != permutation.reverses_actions:
        env_actions.reverse()
    return dict(zip(actions, env_actions, strict=True))


def shift_action(space: Any, action: Any, shift: int) -> Any:
    """Return `action` with each choice cyclically moved by `shift`, and each real number reflected in `space`."""
    if isinstance(space, spaces.Tuple):
        return tuple(shift_action(subspace, part, shift) for subspace, part in zip(space, action, strict=True))
    if isinstance(space, spaces.Dict):
        return {key: shift_action(space[key], part, shift) for key, part in action.items()}
    if isinstance(space, spaces.Discrete):
        return int(space.start + (int(action) - int(space.start) + shift) % int(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        return (space.start + (action.astype(int) - space.start + shift) % space.nvec).astype(space.dtype)
    if isinstance(space, spaces.MultiBinary):
        return 1 - action
    bounded = space.bounded_below & space.bounded_above
    offset = np.add(space.low, space.high, out=np.zeros_like(space.low), where=bounded)
    return np.clip(offset - action, space.low, space.high)


def shift_action_mask(info: dict[str, Any], shift: int) -> dict[str, Any]:
    """Return `info` with Gymnasium's `action_mask`, if it has one, adjusted for actions that are moved by `shift`."""
    if shift and isinstance(mask := info.get("action_mask"), np.ndarray):
        return info | {"action_mask": np.roll(mask, -shift)}
    return info


def make_state_permutation(space: "spaces.Discrete[Any]") -> Callable[[Any], Any]:
    """Return a bijection of `space` that moves neighbouring states apart, and keeps the type of its argument."""
    start, size = int(space.start), int(space.n)
    stride = next(number for number in count(round(size / _GOLDEN_RATIO)) if gcd(number, size) == 1)
    return lambda state: type(state)(start + (stride * (int(state) - start) + 1) % size)


class ActionPermutation:
    """Reflects some entries of a continuous action within their bounds, and shuffles them if the bounds are equal."""

    def __init__(self, space: spaces.Box, permutation: Permutation) -> None:
        rng = np.random.default_rng([int(permutation.key, 16), 1])
        low, high = space.low.ravel(), space.high.ravel()
        self._order = np.arange(low.size)
        if permutation.permutes_observations and (low == low[0]).all() and (high == high[0]).all():
            rng.shuffle(self._order)
        bounded = np.isfinite(low) & np.isfinite(high)
        reflected = ((rng.random(low.size) < 0.5) != permutation.reverses_actions) & (bounded | (low == -high))
        self._signs = np.where(reflected, -1, 1).astype(low.dtype)
        self._offset = np.zeros_like(low)
        np.add(low, high, out=self._offset, where=reflected & bounded)

    def apply(self, action: Any) -> Any:
        """Return the agent's `action` as the environment receives it."""
        return (action.ravel()[self._order] * self._signs + self._offset).reshape(action.shape)
