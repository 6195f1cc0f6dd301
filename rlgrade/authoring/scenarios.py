"""Rejecting scenarios that the referee cannot serve, by trying their environments in a subprocess."""

import importlib
import sys
import warnings
from pathlib import Path
from typing import Any, get_args

import gymnasium
import numpy as np

from rlgrade.errors import CommandError, GraderError
from rlgrade.model.permutation import make_permutation
from rlgrade.model.scenario import Profile, Scenario
from rlgrade.model.spec import AssignmentSpec
from rlgrade.referee.env_description import MUTABLE_ATTRIBUTE_MESSAGE, encode_exposed_attributes
from rlgrade.referee.refereed_env import RefereedEnv
from rlgrade.sandbox.host.subprocesses import SubprocessError, run_in_subprocess

_MULTI_AGENT_LIBRARIES = ("pettingzoo", "mpe2", "magent2", "supersuit")
_MULTI_AGENT_ADVICE = (
    "Multi-agent environments are not supported. Provide a Gymnasium environment in which the student controls "
    "one agent and gets one reward, and which plays the other agents itself."
)
_TRIAL_STEP_COUNT = 200


def validate_scenarios(spec: AssignmentSpec, provided_directory: Path) -> None:
    """Raise CommandError if a scenario of `spec` is multi-agent, or has an invalid `expose`.

    `provided_directory` holds the assignment's own environments.
    """
    profiles = get_args(Profile)
    variants = [(name, spec.scenarios[name].apply_profile(profile)) for name in spec.scenarios for profile in profiles]
    scenarios = [(name, scenario) for name, scenario in variants if scenario.expose or not _is_built_in(scenario.env)]
    if not scenarios:
        return
    try:
        errors = run_in_subprocess(_find_errors, scenarios, str(provided_directory))
    except SubprocessError as error:
        raise CommandError(f"An environment of {provided_directory} crashed:\n{str(error)[-2000:]}") from None
    if errors:
        raise CommandError(f"{provided_directory / 'assignment.toml'}: {errors}")


def _is_built_in(env_id: str) -> bool:
    return env_id in gymnasium.registry and str(gymnasium.registry[env_id].entry_point).startswith("gymnasium.")


def _find_errors(scenarios: list[tuple[str, Scenario]], provided_directory: str) -> str:
    """Return one line for each invalid environment in `scenarios`. It imports course code, so needs a subprocess."""
    warnings.simplefilter("ignore")
    sys.dont_write_bytecode = True
    sys.path.insert(0, provided_directory)
    lines, tried_settings = [], set()
    for name, scenario in scenarios:
        settings = repr((scenario.env, scenario.env_args, scenario.expose, scenario.is_permuted))
        if settings not in tried_settings and (error := _try_scenario(scenario)):
            lines.append(f"[scenarios.{name}] {error}")
        tried_settings.add(settings)
    return "\n".join(lines).encode(errors="replace").decode()


def _try_scenario(scenario: Scenario) -> str:
    """Return why `scenario` is invalid, or "". Other failures, such as a missing library, are left to training."""
    try:
        if reason := _detect_multi_agent(scenario):
            return f"{scenario.env} {reason}. {_MULTI_AGENT_ADVICE}"
        if scenario.expose:
            _validate_exposed_attributes(scenario)
    except GraderError as error:
        return str(error)
    except gymnasium.error.UnregisteredEnv as error:
        return f"{error} `env` is a Gymnasium id. Multi-agent environments, such as PettingZoo's, are not supported."
    except Exception as error:
        if isinstance(error, ImportError) and _is_multi_agent_library(error.name or ""):
            return f"{scenario.env} needs {error.name}, which is not installed. {_MULTI_AGENT_ADVICE}"
        if scenario.expose:
            return f"`expose` cannot be checked, because {scenario.env} fails here. {type(error).__name__}: {error}"
    return ""


def _is_multi_agent_library(module: str) -> bool:
    return module.replace(":", ".").partition(".")[0] in _MULTI_AGENT_LIBRARIES


def _detect_multi_agent(scenario: Scenario) -> str:
    """Return why the environment of `scenario` counts as multi-agent, or ""."""
    if _is_multi_agent_library(scenario.env):
        return "is one of PettingZoo's environments"
    env = _create_unwrapped_env(scenario)
    has_agents = hasattr(env, "possible_agents") or any(
        _is_multi_agent_library(base.__module__) for base in type(env).__mro__
    )
    if has_agents and not isinstance(getattr(env, "action_space", None), gymnasium.Space):
        return "has PettingZoo's interface"
    if isinstance(env.action_space, list | tuple | dict):
        return "has an action space for each agent"
    env.reset(seed=0)
    reward = env.step(env.action_space.sample())[1]
    if isinstance(reward, list | tuple | dict) or np.size(reward) > 1:
        return "returns several rewards from one step"
    return ""


def _create_unwrapped_env(scenario: Scenario) -> Any:
    """Return the environment of `scenario`, even if it is unregistered or `gymnasium.make` would reject it."""
    module, _, name = scenario.env.rpartition(":")
    creator = getattr(importlib.import_module(module), name, None) if module else None
    kwargs = scenario.env_args
    if name in gymnasium.registry:
        env_spec = gymnasium.registry[name]
        creator, kwargs = env_spec.entry_point, env_spec.kwargs | kwargs
        if isinstance(creator, str):
            creator = gymnasium.envs.registration.load_env_creator(creator)
    if not callable(creator):
        return gymnasium.make(scenario.env, **scenario.env_args).unwrapped
    return creator(**{key: kwargs[key] for key in kwargs.keys() - {"max_episode_steps", "disable_env_checker"}})


def _validate_exposed_attributes(scenario: Scenario) -> None:
    """Raise GraderError unless the exposed attributes are constant, since a program gets only one copy of them."""
    RefereedEnv(scenario.env, scenario.env_args, make_permutation(scenario, "")).describe(scenario.expose)
    env, second_env = (gymnasium.make(scenario.env, **scenario.env_args) for _ in range(2))
    initial_values = encode_exposed_attributes(env, scenario.expose)
    second_values = encode_exposed_attributes(second_env, scenario.expose)
    env.action_space.seed(0)
    env.reset(seed=0)
    for step in range(_TRIAL_STEP_COUNT):
        _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        if terminated or truncated:
            env.reset(seed=step)
    for name, value in encode_exposed_attributes(env, scenario.expose).items():
        if initial_values[name] != value:
            raise GraderError(MUTABLE_ATTRIBUTE_MESSAGE.format(name))
        if initial_values[name] != second_values[name]:
            raise GraderError(
                f"`expose` names `{name}`, which differs each time that the environment is created, so it would be "
                "wrong for the evaluation environment. Make it constant with `env_args`."
            )
