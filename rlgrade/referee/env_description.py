"""The properties of a real environment that the student's process may read."""

import dis
import inspect
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cache
from typing import Any

import gymnasium

from rlgrade.errors import GraderError
from rlgrade.sandbox.rpc.codec import Codec, RpcError

MUTABLE_ATTRIBUTE_MESSAGE = (
    "`expose` names `{}`, which changes during play, so a copy would be untrue. Give it in `info` instead."
)
_PROXY_ATTRIBUTES = {*dir(gymnasium.Env), "observation_space", "action_space"}  # The proxy defines these itself.
_MUJOCO_RENDER_ARGS = "width height camera_id camera_name default_camera_config max_geom visual_options"
_codec = Codec()


def describe_env(env: gymnasium.Env[Any, Any]) -> dict[str, Any]:
    """Return the data from which the student's process builds its proxy of `env`.

    `constants` are the attributes that a program may read, and `drawing` the arguments that only affect rendering.
    """
    spec, unwrapped = env.spec, env.unwrapped
    assert spec
    env_class: type = type(unwrapped)
    state_attributes = find_state_attributes(env_class)
    registered_spec = gymnasium.registry.get(spec.id, spec)
    return {
        "spec": {
            "id": spec.id,
            "entry_point": f"{env_class.__module__}:{env_class.__name__}",
            "max_episode_steps": spec.max_episode_steps,
            "reward_threshold": spec.reward_threshold,
            "order_enforce": registered_spec.order_enforce,
            "disable_env_checker": registered_spec.disable_env_checker,
            "kwargs": filter_encodable(spec.kwargs),
        },
        "class": (env_class.__module__, env_class.__name__),
        "metadata": filter_encodable(env.metadata),
        "defaults": _get_constructor_defaults(env_class),
        "drawing": ["render_mode", *(_MUJOCO_RENDER_ARGS.split() if hasattr(unwrapped, "mujoco_renderer") else [])],
        "attributes": sorted({*dir(unwrapped), *state_attributes} - _PROXY_ATTRIBUTES),
        "constants": {
            name: value
            for name, value in vars(unwrapped).items()
            if type(value) in (int, float, bool) and name[0] != "_" and name not in state_attributes
        },
    }


def encode_exposed_attributes(env: gymnasium.Env[Any, Any], names: Sequence[str]) -> dict[str, bytes]:
    """Return the encoded value of each attribute of `env` in `names`. Raise GraderError if one cannot be exposed."""
    return {name: _encode_attribute(env, name) for name in names}


def filter_encodable(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `entries` whose values the RPC codec can encode."""
    return {key: value for key, value in entries.items() if _codec.can_encode(value)}


@cache
def find_state_attributes(env_class: type) -> set[str]:
    """Return the attributes of `env_class` that `reset`, `step` or any method that they name assigns to."""
    attributes: set[str] = set()
    method_names = ["reset", "step"]
    for method_name in method_names:
        for base in env_class.__mro__:
            method = vars(base).get(method_name)
            if inspect.isfunction(method):
                code = inspect.unwrap(method).__code__
                attributes |= {op.argval for op in dis.get_instructions(code) if op.opname == "STORE_ATTR"}
                method_names += [name for name in code.co_names if name not in method_names]
    return attributes


def _encode_attribute(env: gymnasium.Env[Any, Any], name: str) -> bytes:
    env_class: type = type(env.unwrapped)
    if name in find_state_attributes(env_class):
        raise GraderError(MUTABLE_ATTRIBUTE_MESSAGE.format(name))
    try:
        value = env.get_wrapper_attr(name)
    except AttributeError:
        attributes = {attribute.lower(): attribute for attribute in dir(env.unwrapped)}
        hint = "".join(f" Did you mean `{attributes[key]}`?" for key in get_close_matches(name.lower(), attributes, 1))
        raise GraderError(f"`expose` names `{name}`, but {env_class.__name__} has no such attribute.{hint}") from None
    if callable(value):
        raise GraderError(f"`expose` names `{name}`, which is a function. Only data can be exposed.")
    try:
        return _codec.encode(value)
    except RpcError as error:
        raise GraderError(f"`expose` names `{name}`, which cannot be copied. {error}") from None


@cache
def _get_constructor_defaults(env_class: type) -> dict[str, Any]:
    """Return the default of each constructor parameter of `env_class`, including those of its base classes."""
    defaults = {}
    for base in reversed(env_class.__mro__):
        if inspect.isfunction(vars(base).get("__init__")):
            parameters = inspect.signature(vars(base)["__init__"]).parameters
            defaults.update({name: parameter.default for name, parameter in parameters.items()})
    return filter_encodable(defaults)
