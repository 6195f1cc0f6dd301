"""Vector environments in a student's process."""

import copy
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import AlreadyPendingCallError, ClosedEnvironmentError, NoAsyncCallError
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import batch_space, create_empty_array

from rlgrade.sandbox.child import lease
from rlgrade.sandbox.child.lease import EnvLease, ProxyError
from rlgrade.sandbox.child.remote_env import EnvRequest, warn_ignored_options
from rlgrade.sandbox.rpc.spaces import decode_space

_known_envs: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()  # Unwrapped environments, by `id`.


def register_env(env: Any) -> None:
    """Record that `env` exists, so that an AsyncVectorEnv can copy it as a worker process would."""
    _known_envs[id(env.unwrapped)] = env.unwrapped


class AsyncVectorEnv(SyncVectorEnv):
    """Gymnasium's AsyncVectorEnv without worker processes: graded code has one core, and this is deterministic.

    Each `_async` call computes its result at once, and the matching `_wait` call returns it.
    """

    _pending: tuple[str, Any] | None = None

    def __init__(
        self,
        env_fns: Sequence[Callable[[], gymnasium.Env[Any, Any]]],
        shared_memory: bool = True,
        copy: bool = True,
        context: str | None = None,
        daemon: bool = True,
        worker: Any = None,
        observation_mode: Any = "same",
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        max_concurrency: int | None = None,
    ) -> None:
        if worker is not None:
            raise ProxyError("Graded code runs an AsyncVectorEnv in one process. Use a wrapper instead of `worker`.")
        unshared_fns = [partial(_create_unshared_env, env_fn) for env_fn in env_fns]
        super().__init__(unshared_fns, copy, observation_mode, autoreset_mode)
        self.env_fns, self.shared_memory, self.context, self.daemon = env_fns, shared_memory, context, daemon

    def reset_async(self, seed: Any = None, options: dict[str, Any] | None = None) -> None:
        self._start_call("reset", partial(super().reset, seed=seed, options=options))

    def reset_wait(self, timeout: float | None = None) -> Any:
        return self._finish_call("reset")

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        self.reset_async(seed, options)
        return self.reset_wait()

    def step_async(self, actions: Any) -> None:
        self._start_call("step", partial(super().step, actions))

    def step_wait(self, timeout: float | None = None) -> Any:
        return self._finish_call("step")

    def step(self, actions: Any) -> Any:
        self.step_async(actions)
        return self.step_wait()

    def call_async(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        self._start_call("call", partial(super().call, name, *args, **kwargs))

    def call_wait(self, timeout: float | None = None) -> Any:
        return self._finish_call("call")

    def _start_call(self, operation: str, compute: Callable[[], Any]) -> None:
        if self.closed:
            raise ClosedEnvironmentError("Trying to operate on `AsyncVectorEnv`, after a call to `close()`.")
        if self._pending:
            pending_operation = self._pending[0]
            raise AlreadyPendingCallError(
                f"Call `{pending_operation}_wait` before `{operation}_async`.", pending_operation
            )
        self._pending = operation, compute()

    def _finish_call(self, operation: str) -> Any:
        if not self._pending or self._pending[0] != operation:
            raise NoAsyncCallError(
                f"Calling `{operation}_wait` without any prior call to `{operation}_async`.", operation
            )
        result = self._pending[1]
        self._pending = None
        return result


def _create_unshared_env(env_fn: Callable[[], gymnasium.Env[Any, Any]]) -> gymnasium.Env[Any, Any]:
    """Return `env_fn()`, copied if it already existed, as in `[lambda: env] * 4`. A worker would have a copy too."""
    existing_envs = dict(_known_envs)
    env = env_fn()
    if id(env.unwrapped) in existing_envs:
        env = copy.deepcopy(env)
    register_env(env)
    return env


class RemoteVectorEnv(SyncVectorEnv):
    """A SyncVectorEnv that steps all its environments in one call to the referee, until something accesses `envs`."""

    def __init__(self, request: EnvRequest, env_count: int) -> None:
        self._request, self._lease, self._is_batched = request, EnvLease(request.env_id, env_count), True
        self._description = description = self._lease.acquire()
        request.validate_settings(description)
        self.num_envs, self.copy, self.autoreset_mode = env_count, True, AutoresetMode.NEXT_STEP
        self.single_observation_space, self.single_action_space = map(decode_space, description["spaces"])
        # Batching a space draws a seed, so the order of these two lines determines the results of `sample`.
        self.observation_space = batch_space(self.single_observation_space, env_count)
        self.action_space = batch_space(self.single_action_space, env_count)
        self.metadata = copy.deepcopy(description["metadata"]) | {"autoreset_mode": self.autoreset_mode}
        self.observation_mode = "same"
        self.spec = request.build_spec(description)
        self.render_mode = request.settings.get("render_mode")
        if request.get_time_limit(description) != self.spec.max_episode_steps:
            self._split_batch()

    @cached_property
    def envs(self) -> list[gymnasium.Env[Any, Any]]:  # type: ignore[override]
        self._split_batch()
        return self.envs

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        if self._is_batched and options and "reset_mask" in options:
            self._split_batch()
        if not self._is_batched:
            return super().reset(seed=seed, options=options)
        warn_ignored_options(options)
        observations, infos = self._lease.reset()
        return observations, _restore_object_arrays(infos)

    def step(self, actions: Any) -> Any:
        if not self._is_batched:
            return super().step(actions)
        batch_lease = self._lease
        if not batch_lease.is_reset:
            batch_lease.raise_step_error()
        *columns, infos = lease.call_referee("step_batch", batch_lease.index, self.num_envs, actions)
        return *columns, infos and _restore_object_arrays(infos)

    def close_extras(self, **kwargs: Any) -> None:
        if not self._is_batched:
            super().close_extras(**kwargs)

    def _split_batch(self) -> None:
        """Become an ordinary SyncVectorEnv, whose environments continue the episodes of the batch.

        Its constructor would replace the spaces, which the program may have seeded, and draw seeds for the new ones.
        """
        batch_lease, env_count = self._lease, self.num_envs
        leases = [EnvLease(batch_lease.env_id) for _ in range(env_count)]
        self.envs = [self._request.build_env(env_lease, self._description) for env_lease in leases]
        self._env_obs = [None] * env_count
        self._observations = create_empty_array(self.single_observation_space, env_count)
        self._rewards = np.zeros(env_count)
        self._terminations, self._truncations, self._autoreset_envs = np.zeros((3, env_count), bool)
        self._is_batched = False
        if batch_lease.index is None:
            return
        for index, env_lease in enumerate(leases):
            env_lease.index, env_lease.is_reset = batch_lease.index + index, batch_lease.is_reset
            if batch_lease.is_reset:
                self._resume_env(index, *lease.call_referee("progress", env_lease.index))

    def _resume_env(self, index: int, observation: Any, elapsed_steps: int, is_done: bool) -> None:
        self._env_obs[index] = observation
        self._terminations[index] = self._autoreset_envs[index] = is_done
        env = self.envs[index]
        while isinstance(env, gymnasium.Wrapper):
            if isinstance(env, gymnasium.wrappers.TimeLimit):
                env._elapsed_steps = elapsed_steps  # type: ignore[assignment]
            elif isinstance(env, gymnasium.wrappers.OrderEnforcing):
                env._has_reset = True
            elif isinstance(env, gymnasium.wrappers.PassiveEnvChecker):
                env.checked_reset = env.checked_step = env.checked_data_reuse = True
            env = env.env


class RemoteAsyncVectorEnv(AsyncVectorEnv, RemoteVectorEnv):
    """A RemoteVectorEnv with the interface of AsyncVectorEnv."""

    __init__ = RemoteVectorEnv.__init__


def _restore_object_arrays(infos: dict[str, Any]) -> dict[str, Any]:
    for key, column in infos.items():
        if type(column) is list:
            infos[key] = np.fromiter(column, object)
        elif type(column) is dict:
            _restore_object_arrays(column)
    return infos
