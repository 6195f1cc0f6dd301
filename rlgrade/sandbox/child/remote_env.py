"""The proxy of one of the referee's environments, inside the wrappers that `gymnasium.make` would apply."""

import copy
import sys
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.envs.registration import EnvSpec, WrapperSpec, load_env_creator

from rlgrade.sandbox.child import lease
from rlgrade.sandbox.child.lease import EnvLease, ProxyError
from rlgrade.sandbox.rpc.codec import Codec
from rlgrade.sandbox.rpc.spaces import decode_space

_STEP_AFTER_TRUNCATION_WARNING = (
    "a step after `truncated` is not executed. It repeats the previous result with `terminated=True`. "
    "End each episode with `done = terminated or truncated`."
)


@dataclass(frozen=True)
class EnvRequest:
    """The arguments that a program passed to `gymnasium.make`.

    The `description` that its methods take is the referee's description of the actual environment.
    """

    env_id: str
    max_episode_steps: int | None
    disable_env_checker: bool | None
    settings: dict[str, Any]
    wrappers: tuple[WrapperSpec, ...] = ()

    @classmethod
    def from_arguments(
        cls,
        id: str | EnvSpec,
        max_episode_steps: int | None = None,
        disable_env_checker: bool | None = None,
        **settings: Any,
    ) -> "EnvRequest":
        """Return the request for `gymnasium.make(id, max_episode_steps, disable_env_checker, **settings)`."""
        if not isinstance(id, EnvSpec):
            return cls(id, max_episode_steps, disable_env_checker, settings)
        if max_episode_steps is None:
            max_episode_steps = id.max_episode_steps
        if disable_env_checker is None:
            disable_env_checker = id.disable_env_checker
        return cls(id.id, max_episode_steps, disable_env_checker, id.kwargs | settings, id.additional_wrappers)

    def validate_settings(self, description: dict[str, Any]) -> None:
        """Warn of each setting that the scenario overrides. Raise ProxyError for any other that is not the default."""
        actual_id = description["spec"]["id"]
        if self.env_id.rpartition(":")[2] != actual_id:
            lease.warn_once(f"this run uses {actual_id}, not {self.env_id}.")
        actual_settings = description["defaults"] | description["spec"]["kwargs"]
        for name, value in self.settings.items():
            if name in description["drawing"] or (name in actual_settings and _is_equal(value, actual_settings[name])):
                continue
            if name not in description["stated"]:
                raise ProxyError(
                    f"The referee cannot make {actual_id} with `{name}={value!r}`: every run uses the "
                    f"assignment's settings. Leave `{name}` out. To change rewards or observations, use a wrapper."
                )
            lease.warn_once(f"this run uses {name}={actual_settings.get(name)!r}, not {value!r}.")

    def build_spec(self, description: dict[str, Any]) -> EnvSpec:
        """Return the proxy's spec. It is nondeterministic, because a seed does not reproduce an episode."""
        spec = EnvSpec(nondeterministic=True, **copy.deepcopy(description["spec"]))
        if "render_mode" in self.settings:
            spec.kwargs["render_mode"] = self.settings["render_mode"]
        return spec

    def get_time_limit(self, description: dict[str, Any]) -> int | None:
        """Return the requested maximum of steps per episode, clamped to the referee's."""
        referee_limit = description["spec"]["max_episode_steps"]
        if self.max_episode_steps is None:
            return referee_limit
        return _clamp_time_limit(None if self.max_episode_steps == -1 else self.max_episode_steps, referee_limit)

    def build_env(self, env_lease: EnvLease, description: dict[str, Any]) -> gymnasium.Env[Any, Any]:
        """Return the wrapped proxy of the environment that `env_lease` holds."""
        render_mode = self.settings.get("render_mode")
        collects_frames = bool(render_mode and render_mode.endswith("_list"))
        spec = self.build_spec(description)
        is_checker_disabled = spec.disable_env_checker if self.disable_env_checker is None else self.disable_env_checker
        spec.disable_env_checker = True
        frame_mode = render_mode and render_mode.removesuffix("_list")
        env: gymnasium.Env[Any, Any] = RemoteEnv(env_lease, description, spec, frame_mode)
        if not is_checker_disabled:
            env = wrappers.PassiveEnvChecker(env)
        if spec.order_enforce:
            env = wrappers.OrderEnforcing(env)
        limit = self.get_time_limit(description)
        if limit is not None:
            env = TimeLimit(env, limit)
        for wrapper in self.wrappers:
            if wrapper.kwargs is None:
                raise ValueError(f"{wrapper.name} does not record its arguments, so it cannot be made from a spec.")
            creator: Any = load_env_creator(wrapper.entry_point)
            env = creator(env=env, **wrapper.kwargs)
        return wrappers.RenderCollection(env) if collects_frames else env


class RemoteEnv(gymnasium.Env[Any, Any]):
    """The proxy that replaces the unwrapped environment. It exposes the environment's constants, but not its state."""

    _real_attributes: frozenset[str] = frozenset()  # The attribute names of the referee's environment.
    _exposed_attributes: tuple[str, ...] = ()
    _real_class = ("", "")
    _truncated_step: tuple[Any, ...] | None = None  # The result of the latest step, if that truncated the episode.

    def __init__(
        self, env_lease: EnvLease, description: dict[str, Any], spec: EnvSpec, render_mode: str | None
    ) -> None:
        vars(self).update(description["constants"])
        vars(self).update({name: Codec().decode(data) for name, data in description["exposed"].items()})
        self._exposed_attributes = tuple(description["exposed"])
        self._lease, self.spec, self.render_mode = env_lease, spec, render_mode
        self.observation_space, self.action_space = map(decode_space, description["spaces"])
        self.metadata = copy.deepcopy(description["metadata"])
        self._real_class = description["class"]
        self._real_attributes = frozenset([*description["attributes"], *self._exposed_attributes])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        warn_ignored_options(options)
        vars(self).pop("_truncated_step", None)
        return self._lease.reset()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        env_lease = self._lease
        if not env_lease.is_reset:
            env_lease.raise_step_error()
        if self._truncated_step:
            lease.warn_once(_STEP_AFTER_TRUNCATION_WARNING)
            observation, reward, _, _, info = vars(self).pop("_truncated_step")
            return observation, reward, True, True, info
        result = tuple(lease.call_referee("step", env_lease.index, action))
        if result[3] and not result[2]:
            self._truncated_step = copy.deepcopy(result)
        return result

    def render(self) -> Any:
        if self.render_mode in (None, "human"):
            return None
        lease.warn_once("`render` gives blank frames in a graded run. Learn from the observations that `step` returns.")
        return "" if self.render_mode == "ansi" else np.zeros((64, 64, 3), np.uint8)

    def get_wrapper_attr(self, name: str) -> Any:
        """Return the attribute `name`. It raises ProxyError, because wrappers replace an AttributeError's message."""
        if name in self._real_attributes and name not in vars(self):
            raise ProxyError(self._format_access_error(name))
        return getattr(self, name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        return super().set_wrapper_attr(name, value, force=force or name in self._real_attributes)

    def __getattr__(self, name: str) -> Any:
        if name in self._real_attributes:
            raise AttributeError(self._format_access_error(name))
        raise AttributeError(f"The environment has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._real_attributes and not (name in vars(self) and _is_equal(value, vars(self)[name])):
            raise ProxyError(
                f"`{name}` cannot be set in a graded run: the referee keeps the environment's rules and state. "
                "Remove the assignment. To change rewards or observations, use a wrapper."
            )
        super().__setattr__(name, value)

    def _format_access_error(self, name: str) -> str:
        allowed = "what `step` returns"
        if self._exposed_attributes:
            exposed_names = ", ".join(f"`{exposed_name}`" for exposed_name in self._exposed_attributes)
            allowed += f", or what this assignment exposes: {exposed_names}"
        return f"`{name}` cannot be used in a graded run. The referee keeps the environment's state. Use {allowed}."

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The real environment's class, for `isinstance`. A program that tests for it has imported its module."""
        module, name = self._real_class
        return getattr(sys.modules.get(module), name, RemoteEnv)

    def __reduce__(self) -> tuple[Any, ...]:
        return _create_blank_env, (), vars(self) | {"_lease": copy.copy(self._lease)}


class TimeLimit(wrappers.TimeLimit[Any, Any]):
    """Gymnasium's time limit, which a program can lower, but cannot raise above the referee's."""

    @property
    def _max_episode_steps(self) -> int:
        return self._limit

    @_max_episode_steps.setter
    def _max_episode_steps(self, steps: int) -> None:
        spec = self.unwrapped.spec
        self._limit = _clamp_time_limit(steps, spec.max_episode_steps if spec else None)


def warn_ignored_options(options: dict[str, Any] | None) -> None:
    """Warn that the `options` of `reset` are ignored, if there are any."""
    if options:
        lease.warn_once("the referee chooses how every episode starts, so the `options` of `reset` have no effect.")


def _clamp_time_limit(requested_limit: int | None, referee_limit: int | None) -> Any:
    """Return the lower of two limits, where None is no limit."""
    if referee_limit is None or (requested_limit is not None and requested_limit <= referee_limit):
        return requested_limit
    lease.warn_once(
        f"episodes are truncated after {referee_limit} steps in this run, although the program set a higher limit."
    )
    return referee_limit


def _is_equal(first: Any, second: Any) -> bool:
    return np.array_equal(np.array(first, object), np.array(second, object))


def _create_blank_env() -> RemoteEnv:
    return RemoteEnv.__new__(RemoteEnv)
