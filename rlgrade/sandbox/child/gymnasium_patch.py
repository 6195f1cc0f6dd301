"""Replacing `gymnasium.make`, `make_vec` and `AsyncVectorEnv` in a student's process."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, VectorizeMode, make, make_vec
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, async_vector_env

from rlgrade.sandbox.child import lease, vector_env
from rlgrade.sandbox.child.remote_env import EnvRequest
from rlgrade.sandbox.child.vector_env import RemoteAsyncVectorEnv, RemoteVectorEnv

_before_step: Callable[[], None] = print  # Global, so that environments can be copied and pickled.


def use_refereed_envs(call_referee: Callable[..., Any]) -> None:
    """Make Gymnasium create proxies of the referee's environments, which send requests through `call_referee`."""
    lease.connect_referee(call_referee)
    _patch_gymnasium(_make_remote_env, _make_remote_vector, vector_env.AsyncVectorEnv)


def use_local_envs(before_step: Callable[[], None]) -> None:
    """Make Gymnasium create real environments, which call `before_step` before each step."""
    global _before_step
    _before_step = before_step
    lease.connect_referee(lease.raise_no_referee)
    _patch_gymnasium(partial(_make_local_env, make), partial(_make_local_env, make_vec), vector_env.AsyncVectorEnv)


def restore_gymnasium() -> None:
    """Restore Gymnasium's original functions."""
    lease.connect_referee(lease.raise_no_referee)
    _patch_gymnasium(make, make_vec, AsyncVectorEnv)


def _make_remote_env(*args: Any, **settings: Any) -> gymnasium.Env[Any, Any]:
    request = EnvRequest.from_arguments(*args, **settings)
    env_lease = lease.EnvLease(request.env_id)
    description = env_lease.acquire()
    request.validate_settings(description)
    env = request.build_env(env_lease, description)
    vector_env.register_env(env)
    return env


def _make_remote_vector(
    id: str | EnvSpec,
    num_envs: int = 1,
    vectorization_mode: Any = None,
    vector_kwargs: dict[str, Any] | None = None,
    wrappers: Any = None,
    **settings: Any,
) -> VectorEnv[Any, Any, Any]:
    vector_arguments: dict[str, Any] = {
        "num_envs": num_envs,
        "vectorization_mode": vectorization_mode,
        "vector_kwargs": vector_kwargs,
        "wrappers": wrappers,
    }
    if isinstance(id, EnvSpec):  # The spec of a vector environment records the arguments of `make_vec`.
        settings = id.kwargs | settings
        vector_arguments = {name: settings.pop(name, value) for name, value in vector_arguments.items()}
        id = dataclasses.replace(id, kwargs={})
    env_count, options = int(vector_arguments["num_envs"]), vector_arguments["vector_kwargs"] or {}
    mode = VectorizeMode(vector_arguments["vectorization_mode"] or VectorizeMode.SYNC)
    autoreset = AutoresetMode(options.get("autoreset_mode", AutoresetMode.NEXT_STEP))
    request, wrappers = EnvRequest.from_arguments(id, **settings), vector_arguments["wrappers"] or ()

    envs: SyncVectorEnv
    if wrappers or request.wrappers or autoreset != AutoresetMode.NEXT_STEP or options.get("worker"):
        vector_class = vector_env.AsyncVectorEnv if mode == VectorizeMode.ASYNC else SyncVectorEnv
        envs = vector_class([partial(_make_wrapped_env, id, settings, wrappers)] * env_count, **options)
        spec = envs.envs[0].unwrapped.spec
    else:
        batched_class = RemoteAsyncVectorEnv if mode == VectorizeMode.ASYNC else RemoteVectorEnv
        envs = batched_class(request, env_count)
        spec = envs.spec
    assert spec
    recorded_arguments = {name: value for name, value in vector_arguments.items() if value}
    recorded_arguments["vectorization_mode"] = mode.value
    envs.spec = dataclasses.replace(spec, kwargs=spec.kwargs | settings | recorded_arguments)
    return envs


def _make_wrapped_env(id: str | EnvSpec, settings: dict[str, Any], wrappers: Any) -> gymnasium.Env[Any, Any]:
    env = _make_remote_env(id, **settings)
    for wrapper in wrappers:
        env = wrapper(env)
    return env


def _make_local_env(make_env: Callable[..., Any], *args: Any, **options: Any) -> Any:
    env = make_env(*args, **options)
    env.step = partial(_step_local_env, env)
    vector_env.register_env(env)
    return env


def _step_local_env(env: Any, action: Any) -> Any:
    _before_step()
    return type(env).step(env, action)


def _patch_gymnasium(make_env: Callable[..., Any], make_vector: Callable[..., Any], async_class: type) -> None:
    for module in (gymnasium, gymnasium.envs, gymnasium.envs.registration):
        vars(module).update(make=make_env, make_vec=make_vector)
    for module in (gymnasium.vector, async_vector_env):
        vars(module).update(AsyncVectorEnv=async_class)
