"""How the student's process sends and receives values that are not plain data."""

import pkgutil
import random
from collections import deque, namedtuple
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, ReprEnum
from functools import cache
from typing import Any

import numpy as np

from rlgrade.sandbox.child.frameworks import FRAMEWORKS, select_loaded_frameworks
from rlgrade.sandbox.rpc.arrays import has_array_protocol, has_foreign_dtype, is_tensor, to_numpy
from rlgrade.sandbox.rpc.codec import Codec
from rlgrade.sandbox.rpc.extension_types import ExtensionValue, NamedTupleCopy


@dataclass(frozen=True)
class _ByReference:
    """Marks a container that is sent by reference, so that the check can mutate it."""

    value: Any


def get_by_reference(getter: Callable[[Any, Any], Any], owner: Any, key: Any) -> Any:
    """Return `getter(owner, key)`, marked to be sent by reference if it is a mutable container."""
    value = getter(owner, key)
    return _ByReference(value) if isinstance(value, list | dict | set | deque | np.ndarray) else value


class CallbackProxy:
    """A function or object that stays in the check's process. Each use of it is a request through `call_check`."""

    _call_check: Callable[..., Any]
    _object_id: int

    def __init__(self, call_check: Callable[..., Any], object_id: int) -> None:
        vars(self).update(_call_check=call_check, _object_id=object_id)

    def __getattr__(self, name: str) -> Any:
        values = [] if name.startswith("_") else self._call_check(self._object_id, "get", [name], {})
        if not values:
            raise AttributeError(f"The object that the check passed in has no attribute '{name}'")
        return values[0]

    def __setattr__(self, name: str, value: Any) -> None:
        self._call_check(self._object_id, "set", [name, value], {})

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._call_check(self._object_id, "call", list(args), keywords)


class ObjectRegistry:
    """The codec of a student's process, and the objects that it exports. `call_check` serves each CallbackProxy."""

    def __init__(self, call_check: Callable[..., Any]) -> None:
        self.is_notebook_check = False  # If set, deques are sent by value and tensors by reference.
        self.copies_arrays = False  # If set, an object with the array protocol is sent as an array.
        self._exported: dict[int, Any] = {}
        self._received: dict[int, Any] = {}  # By the check's object id, which preserves identity.
        self._received_deques: dict[int, deque[Any]] = {}
        decoders: dict[str, Callable[..., Any]] = {
            "handle": self._exported.__getitem__,
            "deque": self._decode_deque,
            "namedtuple": self._decode_named_tuple,
            "enum": self._decode_enum,
            "name": pkgutil.resolve_name,
            "callback": lambda object_id: self._create_once(object_id, CallbackProxy, call_check, object_id),
            "generator": lambda object_id, *fields: self._create_once(object_id, _create_generator, *fields),
        }
        self.codec = Codec(self._export, decoders)
        self._copy_deque = self.codec.encoders[deque]
        self.codec.encoders |= {deque: self._encode_deque, range: self.codec.export_value}

    def reset(self) -> None:
        """Release the objects of the previous attempt, and turn both options off."""
        self.is_notebook_check = self.copies_arrays = False
        for objects in (self._exported, self._received, self._received_deques, self.codec.classes):
            objects.clear()

    def _export(self, value: Any) -> Any:
        """Return the substitute for `value`. A subclass is sent as its plain base, so it cannot decide a comparison."""
        if isinstance(value, CallbackProxy):
            return ExtensionValue("callback", [value._object_id])
        if isinstance(value, _ByReference):
            return ExtensionValue("live", self._register(value.value))
        if self.is_notebook_check and _is_remote_tensor(value):
            return ExtensionValue("tensor", self._register(value))
        if isinstance(value, str):
            return str.encode(value, errors="replace").decode()
        if isinstance(value, np.generic) and has_foreign_dtype(value):
            return to_numpy(value)[()]
        if isinstance(value, np.ndarray) or is_tensor(value) or (self.copies_arrays and has_array_protocol(value)):
            return to_numpy(value)
        base = next((base for base in (int, float, tuple, list, dict) if isinstance(value, base)), None)
        if base and not (base in (list, dict) and _has_custom_methods(type(value))):
            return base(value)
        return ExtensionValue("handle", [*self._register(value), has_array_protocol(value)])

    def _register(self, value: Any) -> list[Any]:
        self._exported[id(value)] = value
        return [id(value), type(value).__name__]

    def _encode_deque(self, value: deque[Any]) -> Any:
        """Send a student's deque by reference: it is usually a replay buffer, which the check fills."""
        is_copied = self.is_notebook_check or id(value) in self._received_deques
        return self._copy_deque(value) if is_copied else self.codec.export_value(value)

    def _decode_deque(self, values: list[Any], max_length: int | None) -> deque[Any]:
        value = deque(values, max_length)
        if not self.copies_arrays:  # A training run would otherwise keep one for each step.
            self._received_deques[id(value)] = value
        return value

    def _decode_named_tuple(self, path: str, fields: tuple[str, ...], values: list[Any]) -> Any:
        value = self.codec.classes.decode_named_tuple(path, fields, values)
        return _create_named_tuple_class(path, fields)(*values) if type(value) is NamedTupleCopy else value

    def _decode_enum(self, path: str, name: str, value: Any) -> Any:
        cls = self.codec.classes.find_class(path, Enum)
        return cls(value) if cls and value in cls else _create_enum_class(path, name, value)(value)

    def _create_once(self, object_id: int, create: Callable[..., Any], *arguments: Any) -> Any:
        if object_id not in self._received:
            self._received[object_id] = create(*arguments)
        return self._received[object_id]


def _is_remote_tensor(value: Any) -> bool:
    return any(adapter.is_remote_tensor(module, value) for module, adapter in select_loaded_frameworks(FRAMEWORKS))


def _has_custom_methods(cls: type) -> bool:
    """Return whether `cls` defines public attributes, as a replay buffer that extends `list` does."""
    return any(name[0] != "_" for name in vars(cls))


@cache
def _create_named_tuple_class(path: str, fields: tuple[str, ...]) -> Any:
    module, _, name = path.partition(":")
    cls = namedtuple(name.rpartition(".")[2], fields, rename=True, module=module)  # type: ignore[misc]
    cls.__qualname__ = name
    return cls


@cache
def _create_enum_class(path: str, member: str, value: Any) -> Any:
    """Return an enum class with the one `member`, in place of the check's class at `path`."""
    module, _, name = path.partition(":")
    create_class: Any = ReprEnum
    return create_class(
        name.rpartition(".")[2], {member or "unnamed": value}, module=module, qualname=name, type=type(value)
    )


def _create_generator(class_name: str, state: Any) -> Any:
    if class_name == "Random":
        generator = random.Random()
        generator.setstate(state)
        return generator
    if class_name == "RandomState":
        random_state = np.random.RandomState()
        random_state.set_state(state)
        return random_state
    bit_generator = getattr(np.random, state["bit_generator"])()
    bit_generator.state = state
    return np.random.Generator(bit_generator)
