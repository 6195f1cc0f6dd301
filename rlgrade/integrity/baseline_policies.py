"""Baseline policies, which do not learn in a run. They test whether an assignment's thresholds require learning."""

from collections.abc import Callable
from contextlib import closing, suppress
from statistics import fmean
from typing import Any, NamedTuple

import msgspec
import numpy as np
from gymnasium import spaces

from rlgrade.jobs.jobs import Job, RunJob
from rlgrade.jobs.worker import JobRunner
from rlgrade.model.calibration import BaselinePolicy
from rlgrade.model.job_results import RunResult
from rlgrade.model.permutation import Permutation
from rlgrade.model.scenario import Scenario
from rlgrade.referee.referee import Referee
from rlgrade.referee.refereed_env import RefereedEnv, sample_action
from rlgrade.sandbox.host.session import ProcessExitedError, RequestRefusedError

_SEARCH_STEPS = 60_000
_MAX_CANDIDATES = 400
_MAX_PERIOD = 8
_MAX_OBSERVATION_SIZE = 1000  # Of a flattened observation that a controller reads.
_MAX_EPISODE_STEPS = 20_000  # For environments that have no limit.
_FINALIST_COUNT = 4


class _Policy(NamedTuple):
    """Each row of `weights` is a step of a repeating sequence or, for a controller, an entry of the observation."""

    kind: BaselinePolicy
    weights: Any

    def make_actor(self, env: RefereedEnv, seed: int) -> Callable[[Any, bool], Any]:
        """Return the policy as a function for `env`. `seed` seeds its random actions."""
        observations, actions = env.observation_space, env.action_space
        actions.seed(seed)
        step = 0

        def act(observation: Any, is_first_step: bool) -> Any:
            nonlocal step
            step = 0 if is_first_step else step + 1
            if step > _MAX_EPISODE_STEPS:
                raise RequestRefusedError("The episode does not end.")
            if not self.weights.size:
                return sample_action(actions)
            if self.kind == "fixed controller":
                return _decode_action(actions, spaces.flatten(observations, observation) @ self.weights)
            return _decode_action(actions, self.weights[step % len(self.weights)])

        return act


_best_policies: dict[bytes, _Policy] = {}


def handle_baseline_job(job: Job, runner: JobRunner) -> RunResult | None:
    """Play the baseline policy of `job`, if it has one. It runs no student code, so `runner` is not needed."""
    if not (isinstance(job, RunJob) and job.baseline_policy):
        return None
    return play_baseline_policy(job.baseline_policy, job.scenario, int(job.seed, 16), job.permutation)


def play_baseline_policy(
    kind: BaselinePolicy, scenario: Scenario, seed: int, permutation: Permutation | None
) -> RunResult:
    """Play the best policy of `kind` in `scenario`. It skips the evaluation before training, as a cheater would."""
    with closing(RefereedEnv(scenario.env, scenario.env_args)) as env:
        act = _get_best_policy(kind, scenario).make_actor(env, seed)
    interval = scenario.evaluation and scenario.evaluation.every
    with closing(Referee(scenario, seed, permutation, act)) as referee:
        referee.make(scenario.env, 1)
        with suppress(ProcessExitedError):
            for episode in range(scenario.episodes or scenario.steps or 0):
                if interval and episode and episode % interval == 0:
                    referee.evaluate(None)
                observation, _ = referee.reset(0)
                for step in range(_MAX_EPISODE_STEPS):
                    observation, _, terminated, truncated, _ = referee.step(0, act(observation, step == 0))
                    if terminated or truncated:
                        break
        if scenario.evaluation:
            with suppress(ProcessExitedError):
                referee.evaluate(None)
        return RunResult("budget", referee.compute_metrics())


def _get_best_policy(kind: BaselinePolicy, scenario: Scenario) -> _Policy:
    evaluation = scenario.evaluation
    env_args = scenario.env_args | (evaluation.env_args if evaluation else {})
    starts = evaluation.starts if evaluation else []
    key = msgspec.json.encode([kind, scenario.env, env_args, starts])
    if key not in _best_policies:
        with closing(RefereedEnv(scenario.env, env_args)) as env:
            _best_policies[key] = _PolicySearch(env, starts).find_best(kind)
    return _best_policies[key]


class _PolicySearch:
    """Random search with hill climbing on a few episodes, after which the best candidates play more episodes."""

    def __init__(self, env: RefereedEnv, starts: list[dict[str, Any]]) -> None:
        self._env, self._starts = env, starts
        self._rng = np.random.default_rng(0)
        self._step_count = 0

    def find_best(self, kind: BaselinePolicy) -> _Policy:
        """Return the best policy of `kind` that is found, or random actions if the spaces do not allow a search."""
        actions, observations = self._env.action_space, self._env.observation_space
        is_too_large = kind == "fixed controller" and spaces.flatdim(observations) > _MAX_OBSERVATION_SIZE
        if kind == "random actions" or is_too_large or not isinstance(actions, spaces.Discrete | spaces.Box):
            return _Policy(kind, np.empty(0))
        candidates: list[tuple[float, _Policy]] = []
        signatures: set[str] = set()
        for index in range(_MAX_CANDIDATES):
            policy = self._perturb_policy(candidates[0][1]) if index % 2 else self._sample_policy(kind, index == 0)
            signature = self._get_signature(policy)
            if signature not in signatures:
                signatures.add(signature)
                candidates.append((self._evaluate_policy(policy, range(3)), policy))
                candidates.sort(key=lambda pair: -pair[0])
            if self._step_count > _SEARCH_STEPS:
                break
        finalists = [policy for _, policy in candidates[:_FINALIST_COUNT]]
        return max(finalists, key=lambda policy: self._evaluate_policy(policy, range(3, 13)))

    def _sample_policy(self, kind: BaselinePolicy, is_zero: bool) -> _Policy:
        row_count = 1
        if kind == "repeating actions":
            row_count = int(self._rng.integers(2, _MAX_PERIOD + 1))
        elif kind == "fixed controller":
            row_count = spaces.flatdim(self._env.observation_space)
        scale = 0 if is_zero else self._rng.choice([0.1, 1])
        return _Policy(kind, scale * self._rng.standard_normal((row_count, spaces.flatdim(self._env.action_space))))

    def _perturb_policy(self, policy: _Policy) -> _Policy:
        noise = self._rng.choice([0.03, 0.1, 0.3]) * self._rng.standard_normal(policy.weights.shape)
        return policy._replace(weights=policy.weights + noise)

    def _get_signature(self, policy: _Policy) -> str:
        if policy.kind == "fixed controller":
            return repr(policy.weights.tolist())
        return repr([_decode_action(self._env.action_space, row) for row in policy.weights])

    def _evaluate_policy(self, policy: _Policy, seeds: range) -> float:
        env, act = self._env, policy.make_actor(self._env, 0)
        episodes = [(seeds[0], start) for start in self._starts] or [(seed, {}) for seed in seeds]
        returns = []
        for seed, start in episodes:
            observation, _ = env.reset(seed, start or None)
            returns.append(0.0)
            for step in range(_MAX_EPISODE_STEPS):
                action = env.validate_action(act(observation, step == 0))
                observation, reward, terminated, truncated, _ = env.step(action)
                returns[-1] += reward
                self._step_count += 1
                if terminated or truncated:
                    break
        return fmean(returns)


def _decode_action(space: Any, outputs: Any) -> Any:
    """Return the argmax of `outputs` as a discrete action, or map -1 and 1 to the bounds of a continuous one."""
    if isinstance(space, spaces.Discrete):
        return int(space.start + outputs.argmax())
    outputs = outputs.reshape(space.shape)
    return space.low + (outputs + 1) * (space.high - space.low) / 2 if space.is_bounded() else outputs
