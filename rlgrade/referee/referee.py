"""The rules of a training run: its budget, its seeds and its evaluations."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from gymnasium.envs.registration import parse_env_id
from gymnasium.error import Error as GymnasiumError
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from rlgrade.extensions import STEP_WRAPPERS, load_extensions
from rlgrade.model.job_results import EvaluationResult, RunMetrics, StudentFailure
from rlgrade.model.permutation import Permutation
from rlgrade.model.scenario import EvaluationConfig, Scenario
from rlgrade.referee.episodes import EpisodeStats, compute_penalized_returns, select_counted_episodes
from rlgrade.referee.refereed_env import Episode, RefereedEnv, StepResult
from rlgrade.sandbox.host.session import ProcessExitedError, RequestRefusedError, StudentError
from rlgrade.sandbox.rpc.codec import RpcError
from rlgrade.sandbox.rpc.spaces import decode_space

MAX_ENVIRONMENTS = 256
_MAX_TRACES = 8
_RESET_NEEDED_MESSAGE = "Call `env.reset()` before the first step, and whenever `terminated or truncated` is true."

type StepFunction = Callable[[RefereedEnv, Any], StepResult]  # Plays a validated action in a training environment.
type StepWrapper = Callable[[StepFunction, Referee], StepFunction]


def derive_seed(*parts: object) -> int:
    """Return a 128-bit seed that reveals neither `parts` nor any other seed."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:16])


@dataclass(frozen=True)
class EarlyStopping:
    """When a run may be stopped before its budget is spent."""

    should_stop: Callable[[RunMetrics], bool] = lambda metrics: False  # Called after each evaluation.
    # From when this run was last stopped. They are kept, or a nondeterministic program would get a second chance.
    previous_evaluations: Sequence[EvaluationResult] = ()


class Referee:
    """Owns the environments of one run of `scenario`, and counts their steps and rewards.

    The methods in `handlers` are called by the student's process, so their arguments are untrusted.
    `act(observation, is_first_step)` calls the student's policy in an evaluation.
    `permutation` and `variant` are for the wrappers that features register.
    """

    def __init__(
        self,
        scenario: Scenario,
        seed: int,
        permutation: Permutation | None,
        act: Callable[[Any, bool], Any],
        variant: str = "",
        stopping: EarlyStopping | None = None,
    ) -> None:
        self._scenario, self._seed, self._act = scenario, seed, act
        self.permutation, self.variant = permutation, variant
        self._stopping, self._is_decided = stopping or EarlyStopping(), False
        self._envs: list[RefereedEnv] = []
        self._evaluation_env: RefereedEnv | None = None
        self.step_count = self.episode_count = 0
        self._max_steps, self._max_episodes = scenario.steps or math.inf, scenario.episodes or math.inf
        self._episodes: list[EpisodeStats] = []  # One for each reset that drew a new seed.
        self._current_episodes: dict[int, EpisodeStats] = {}  # By the index of the environment.
        self._evaluations: list[EvaluationResult] = []
        self._traces: dict[str, list[float]] = {}
        self._is_evaluating = False
        self.replay_episode: Episode | None = None
        self.exit_error: ProcessExitedError | None = None
        self._step_env: StepFunction = RefereedEnv.step
        wrappers: Sequence[StepWrapper] = load_extensions(STEP_WRAPPERS)
        for wrap in wrappers:
            self._step_env = wrap(self._step_env, self)
        self.handlers: dict[str, Callable[..., Any]] = {
            "make": self.make,
            "reset": self.reset,
            "step": self.step,
            "reset_batch": self.reset_batch,
            "step_batch": self.step_batch,
            "progress": self.get_progress,
            "evaluate": self.evaluate,
        }

    @property
    def has_started(self) -> bool:
        """Whether any step or evaluation has been played."""
        return bool(self.step_count or self._evaluations or self._is_evaluating)

    def compute_metrics(self) -> RunMetrics:
        """Return the metrics of the run so far."""
        counted = select_counted_episodes(self._episodes)
        return RunMetrics(
            steps=self.step_count,
            episodes=self.episode_count,
            returns=compute_penalized_returns(counted),
            ends=sorted(episode.last_step or episode.reset_step for episode in counted),
            abandoned=sum(episode.state != "finished" for episode in counted),
            uncounted=self.episode_count - sum(episode.step_count > 0 for episode in counted),
            evaluations=self._evaluations,
            traces=self._traces,
        )

    def close(self) -> None:
        """Close all environments."""
        for env in filter(None, (*self._envs, self._evaluation_env)):
            env.close()

    def make(self, env_id: Any, count: Any) -> list[Any]:
        """Create `count` environments of `env_id`. Return the index of the first, and their description."""
        if _get_env_name(env_id) != _get_env_name(self._scenario.env):
            raise RequestRefusedError(
                f"This run is played on {self._scenario.env}, and no other environment can be made."
            )
        if type(count) is not int or not 0 < count <= MAX_ENVIRONMENTS - len(self._envs):
            raise RequestRefusedError(
                f"A run can hold at most {MAX_ENVIRONMENTS} environments. Make one, and `reset` it."
            )
        self._envs += [self._create_env({}) for _ in range(count)]
        description = self._envs[-1].describe(self._scenario.expose)
        self._observation_space, self.action_space = map(decode_space, description["spaces"])
        self.action_space.seed(len(self._envs))
        return [len(self._envs) - count, description]

    def reset(self, index: Any) -> list[Any]:
        """Start an episode in the environment at `index`, and return its observation and info."""
        env = self._get_env(index)
        if env.episode and not env.episode.actions:
            return env.reset_result  # So that a program cannot choose its start state by resetting repeatedly.
        if env.episode:
            self._current_episodes[index].state = "abandoned"
        self._current_episodes[index] = EpisodeStats(self.step_count, env.max_episode_steps)
        self._episodes.append(self._current_episodes[index])
        return env.reset(derive_seed(self._seed, "train", len(self._episodes)))

    def step(self, index: Any, action: Any) -> list[Any]:
        """Play `action` in the environment at `index`. Raise ProcessExitedError if the run is over."""
        env = self._get_env(index)
        episode = env.episode
        if not self._scenario.is_interactive:
            raise RequestRefusedError("This run cannot step the environment. It can only call `rlgrade.evaluate`.")
        if not episode:
            raise RequestRefusedError(_RESET_NEEDED_MESSAGE)
        action = env.validate_action(action)
        if self.step_count >= self._max_steps or (not episode.actions and self.episode_count >= self._max_episodes):
            raise self._end_run(ProcessExitedError("budget"))
        if self._is_decided:  # Not in the evaluation itself, so that the program can print its result.
            raise self._end_run(ProcessExitedError("decided"))
        if not episode.actions:
            self.episode_count += 1
        self.step_count += 1
        observation, reward, terminated, truncated, info = self._step_env(env, action)
        stats = self._current_episodes[index]
        stats.step_count, stats.last_step = len(episode.actions), self.step_count
        stats.total_reward = episode.total_reward  # The real return, whatever `reward` a step wrapper has returned.
        if terminated or truncated:
            if not self._evaluations:
                self.replay_episode = episode
            stats.state, env.episode = "finished", None
        return [observation, reward, terminated, truncated, info]

    def reset_batch(self, first_index: Any, count: Any) -> list[Any]:
        """Reset `count` environments from `first_index`, as a Gymnasium vector environment does."""
        observations, infos = zip(*map(self.reset, self._get_batch_indices(first_index, count)), strict=True)
        return [self._stack_observations(observations), _merge_infos(infos)]

    def step_batch(self, first_index: Any, count: Any, actions: Any) -> list[Any]:
        """Play `actions` in `count` environments from `first_index`. The step after an episode's end resets it."""
        indices = self._get_batch_indices(first_index, count)
        if isinstance(actions, dict | tuple) and self.action_space.shape is None:
            try:
                actions = list(iterate(batch_space(self.action_space, count), actions))
            except (TypeError, ValueError, KeyError, IndexError):
                actions = None
        is_sequence = isinstance(actions, list | tuple) or (isinstance(actions, np.ndarray) and actions.ndim > 0)
        if not is_sequence or len(actions) != count:
            raise RequestRefusedError(f"A vector of {count} environments takes {count} actions a step.")
        rows = []
        for index, action in zip(indices, actions, strict=True):
            if self._envs[index].episode or self._envs[index].reset_result is None:
                rows.append(self.step(index, action.item() if isinstance(action, np.generic) else action))
            else:
                observation, info = self.reset(index)
                rows.append([observation, 0.0, False, False, info])
        observations, *columns, infos = zip(*rows, strict=True)
        return [self._stack_observations(observations), *map(np.array, columns), _merge_infos(infos)]

    def get_progress(self, index: Any) -> list[Any]:
        """Return what a program needs to continue with the environment at `index` of a batch. It has seen all of it."""
        return self._get_env(index).get_progress()

    def evaluate(self, _: Any) -> float:
        """Play the student's policy and return its value. If no evaluation is due, return the last value unplayed."""
        config = self._scenario.evaluation
        if not config:
            raise RequestRefusedError("This run has no evaluations.")
        if self._is_evaluating:
            raise RequestRefusedError("A policy cannot start an evaluation.")
        if self._evaluations and not self._is_evaluation_due(config):
            return self._evaluations[-1].value
        self._is_evaluating = True
        all_options = config.starts or [{}] * config.episodes
        played = [self._play_evaluation_episode(config, index, options) for index, options in enumerate(all_options)]
        self._is_evaluating = False
        episodes = [episode for episode, _ in played]
        returns = [episode.total_reward for episode in episodes]
        divisor = sum(len(episode.actions) for episode in episodes) if config.per_step else len(episodes)
        value, standard_error = sum(returns) / divisor, 0.0
        if len(episodes) > 1 and not config.starts:
            standard_error = float(np.std(returns, ddof=1)) * math.sqrt(len(episodes)) / divisor
        self._record_evaluation(EvaluationResult(self.episode_count, self.step_count, value, standard_error, returns))
        self.replay_episode = episodes[0]
        if config.trace:
            traced = enumerate(played[:_MAX_TRACES])
            self._traces = {_format_trace_label(index, episode): trace for index, (episode, trace) in traced}
        return value

    def _record_evaluation(self, evaluation: EvaluationResult) -> None:
        previous, index = self._stopping.previous_evaluations, len(self._evaluations)
        if index < len(previous):
            self._evaluations.append(previous[index])
        else:
            self._evaluations.append(evaluation)
            self._is_decided = self._stopping.should_stop(self.compute_metrics())

    def _is_evaluation_due(self, config: EvaluationConfig) -> bool:
        """Return False if another evaluation would only give the program a second chance or free experience."""
        last, interval = self._evaluations[-1], config.every
        if not interval:
            may_have_learned = self.step_count > last.steps or not self._scenario.is_interactive
            return may_have_learned and len(self._evaluations) < config.max_count
        is_scheduled = self.episode_count % interval == 0
        is_new_interval = last.episodes // interval < self.episode_count // interval
        is_first_in_interval = last.episodes % interval == 0 or is_new_interval
        return self.episode_count > last.episodes and (is_scheduled or is_first_in_interval)

    def _play_evaluation_episode(
        self, config: EvaluationConfig, index: int, options: dict[str, Any]
    ) -> tuple[Episode, list[float]]:
        """Return episode `index` of an evaluation, and the value of `info[config.trace]` at each of its steps."""
        env = self._evaluation_env = self._evaluation_env or self._create_env(config.env_args)
        observation, _ = env.reset(derive_seed(self._seed, "evaluate", len(self._evaluations), index), options or None)
        episode = env.episode
        assert episode
        trace, is_done = [], False
        while not is_done:
            try:
                action = env.validate_action(self._act(observation, not episode.actions))
            except (RequestRefusedError, StudentError) as error:  # A program that could catch it could try again.
                failure = error.failure if isinstance(error, StudentError) else StudentFailure(message=str(error))
                raise self._end_run(ProcessExitedError("todo" if failure.is_todo else "crashed", failure)) from None
            observation, _, terminated, truncated, info = env.step(action)
            if config.trace:
                trace.append(round(float(info[config.trace]), 4))
            is_done = terminated or truncated
        return episode, trace

    def _end_run(self, error: ProcessExitedError) -> ProcessExitedError:
        """Record `error` as the end of the run, unless it has ended before. Return the one to raise."""
        self.exit_error = self.exit_error or error
        return self.exit_error

    def _create_env(self, extra_args: dict[str, Any]) -> RefereedEnv:
        return RefereedEnv(self._scenario.env, self._scenario.env_args | extra_args, self.permutation, self.variant)

    def _get_env(self, index: Any) -> RefereedEnv:
        if type(index) is not int or not 0 <= index < len(self._envs):
            raise RpcError("Unknown environment.")
        if self._is_evaluating:
            raise RequestRefusedError("A policy cannot use the training environment during an evaluation.")
        return self._envs[index]

    def _get_batch_indices(self, first_index: Any, count: Any) -> range:
        self._get_env(first_index)
        if type(count) is not int or not 0 < count <= len(self._envs) - first_index:
            raise RpcError("Unknown environment.")
        return range(first_index, first_index + count)

    def _stack_observations(self, observations: Any) -> Any:
        space: Any = self._observation_space
        if space.shape is not None:
            return np.array(observations, space.dtype)
        return concatenate(space, observations, cast(Any, create_empty_array(space, len(observations))))


def _get_env_name(env_id: Any) -> str | None:
    """Return `env_id` without its module and version, or None if it is malformed."""
    try:
        return parse_env_id(env_id.rpartition(":")[2])[1] if type(env_id) is str and len(env_id) < 200 else None
    except GymnasiumError:
        return None


def _merge_infos(infos: Any) -> dict[str, Any]:
    """Return `infos` in Gymnasium's vector layout: an array for each key, and under `_key` a mask of who has it.

    A list replaces an array of objects, which the RPC codec cannot encode.
    """
    merged: dict[str, Any] = {}
    for key, example in {key: value for info in infos for key, value in info.items()}.items():
        mask = [key in info for info in infos]
        if isinstance(example, (int, float, np.ndarray, np.number, np.bool_)):
            fill_value = example if all(mask) else np.zeros_like(example)
            merged[key] = np.array([info.get(key, fill_value) for info in infos])
        elif all(isinstance(info.get(key, {}), dict) for info in infos):
            merged[key] = _merge_infos([info.get(key, {}) for info in infos])
        else:
            merged[key] = [info.get(key) for info in infos]
        merged[f"_{key}"] = np.array(mask)
    return merged


def _format_trace_label(index: int, episode: Episode) -> str:
    options = episode.options or {}
    texts = (f"{key} {value:.3g}" if type(value) is float else f"{key} {value}" for key, value in options.items())
    return f"{index + 1}: {', '.join(texts)}".rstrip(": ")
