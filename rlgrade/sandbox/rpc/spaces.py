"""Gymnasium spaces as plain data."""

from typing import Any

from gymnasium import spaces

from rlgrade.errors import GraderError


def encode_space(space: spaces.Space[Any]) -> list[Any]:
    """Return `space` as plain data. Raises GraderError if its type is not supported."""
    match space:
        case spaces.Box():
            return ["Box", {"low": space.low, "high": space.high, "dtype": str(space.dtype)}]
        case spaces.Discrete() if space.dtype == "int64":  # Older releases of Gymnasium take no `dtype` here.
            return ["Discrete", {"n": space.n, "start": space.start}]
        case spaces.Discrete():
            return ["Discrete", {"n": space.n, "start": space.start, "dtype": str(space.dtype)}]
        case spaces.MultiDiscrete():
            return ["MultiDiscrete", {"nvec": space.nvec, "start": space.start, "dtype": str(space.dtype)}]
        case spaces.MultiBinary():
            return ["MultiBinary", {"n": space.n}]
        case spaces.Tuple():
            return ["Tuple", [encode_space(subspace) for subspace in space.spaces]]
        case spaces.Dict():
            return ["Dict", [[key, encode_space(subspace)] for key, subspace in space.spaces.items()]]
    raise GraderError(f"The referee cannot serve an environment with a {type(space).__name__} space.")


def decode_space(description: list[Any]) -> spaces.Space[Any]:
    """Return the space for `description`, which `encode_space` returned."""
    class_name, arguments = description
    if class_name == "Tuple":
        return spaces.Tuple(map(decode_space, arguments))
    if class_name == "Dict":
        return spaces.Dict([(key, decode_space(subspace)) for key, subspace in arguments])
    return getattr(spaces, class_name)(**arguments)
