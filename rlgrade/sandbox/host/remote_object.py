"""Proxies of objects that stay in the student's process."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from rlgrade.sandbox.rpc.arrays import as_array, is_numeric
from rlgrade.sandbox.rpc.channel import RpcPeer
from rlgrade.sandbox.rpc.formatting import format_value
from rlgrade.text import sanitize_text


class RemoteObject:
    """Forwards attributes, calls, indexing and `len` through `peer`. It equals only a proxy of the same object."""

    rlgrade_handle: tuple[int, str]  # The object's id and type name. The prefix avoids the student's attribute names.
    rlgrade_peer: RpcPeer

    def __init__(self, peer: RpcPeer, object_id: int, type_name: str) -> None:
        if type(object_id) is not int or type(type_name) is not str:
            raise TypeError("A remote object needs an integer id and a type name.")
        vars(self).update(rlgrade_peer=peer, rlgrade_handle=(object_id, sanitize_text(type_name, 60)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name not in ("__name__", "__doc__", "__class__"):
            raise AttributeError(name)  # NumPy and pytest probe these, and student code must not answer.
        return self.rlgrade_peer.call("get", self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self.rlgrade_peer.call("set", self, name, value)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        result, mutated_arguments = self.rlgrade_peer.call("call", self, list(args), keywords)
        if mutated_arguments:
            _update_in_place([list(args), keywords], mutated_arguments)
        return result

    def __getitem__(self, key: Any) -> Any:
        return self.rlgrade_peer.call("get", self, "__getitem__")(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.rlgrade_peer.call("get", self, "__setitem__")(key, value)

    def __len__(self) -> int:
        return self.rlgrade_peer.call("get", self, "__len__")()

    def __iter__(self) -> Iterator[Any]:
        return iter(self.rlgrade_peer.call("import", "builtins").list(self))

    def __array__(self, *args: Any, **keywords: Any) -> Any:
        raise TypeError(f"{self!r} is not a number, list or array")

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RemoteObject) and other.rlgrade_handle == self.rlgrade_handle

    def __hash__(self) -> int:
        return hash(self.rlgrade_handle)

    def __repr__(self) -> str:
        return f"<{self.rlgrade_handle[1]} object>"


def _update_in_place(old: Any, new: Any) -> Any:
    """Make `old` equal to `new` in place and return it, or return `new` if `old` cannot be mutated."""
    if type(old) is not type(new):
        return new
    if isinstance(old, np.ndarray) and old.shape == new.shape and old.flags.writeable:
        old[...] = new
    elif isinstance(old, list | tuple):
        elements = [*map(_update_in_place, old, new), *new[len(old) :]]
        if isinstance(old, tuple):
            return tuple(elements) if type(old) is tuple else new
        old[:] = elements
    elif isinstance(old, set):
        old.clear()
        old.update(new)
    elif isinstance(old, deque | bytearray):
        old.clear()
        old.extend(new)
    elif isinstance(old, dict):
        merged = {key: _update_in_place(old.get(key), value) for key, value in new.items()}
        old.clear()
        old.update(merged)
    else:
        return new
    return old


def create_remote_object(peer: RpcPeer, object_id: int, type_name: str, is_array: bool) -> RemoteObject:
    """Return the proxy of the object `object_id` of `peer`, which has the array protocol if `is_array`."""
    return RemoteArray(peer, object_id, type_name) if is_array is True else RemoteObject(peer, object_id, type_name)


class RemoteArray(RemoteObject, NDArrayOperatorsMixin):
    """The proxy of an object with the array protocol. Whatever the object lacks operates on its current array value."""

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        array = self.rlgrade_peer.call("import", "numpy").asarray(self)
        numbers = as_array(array) if isinstance(array, np.ndarray) else None
        if numbers is None:
            raise TypeError(f"{self!r} does not hold numbers")
        vars(self)["rlgrade_repr"] = format_value(numbers)  # The process may exit before `repr` is called.
        return np.asarray(numbers, dtype)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, keywords: Any) -> Any:
        return function(*_fetch_arrays(args), **{name: _fetch_arrays(value) for name, value in keywords.items()})

    def __array_ufunc__(self, ufunc: Any, method: Any, *args: Any, **keywords: Any) -> Any:
        return self.__array_function__(getattr(ufunc, method), (), args, keywords)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("__") and hasattr(np.ndarray, name) and not self.rlgrade_has_attribute(name):
            return getattr(np.asarray(self), name)
        return super().__getattr__(name)

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key) if self.rlgrade_has_attribute("__getitem__") else np.asarray(self)[key]

    def __len__(self) -> int:
        return super().__len__() if self.rlgrade_has_attribute("__len__") else len(np.asarray(self))

    def __iter__(self) -> Iterator[Any]:
        if self.rlgrade_has_attribute("__iter__") or self.rlgrade_has_attribute("__getitem__"):
            return super().__iter__()
        return iter(np.asarray(self))

    def __float__(self) -> float:
        return float(np.asarray(self).item())

    def __int__(self) -> int:
        return int(np.asarray(self).item())

    def __index__(self) -> int:
        return np.asarray(self).__index__()

    def __bool__(self) -> bool:
        array = as_array(self)
        return array is None or array.size != 1 or bool(array)

    def __eq__(self, other: object) -> Any:
        return np.asarray(self) == other if is_numeric(other) else super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return np.logical_not(self == other)

    __hash__ = RemoteObject.__hash__

    def __repr__(self) -> str:
        return vars(self).get("rlgrade_repr") or super().__repr__()

    def rlgrade_has_attribute(self, name: str) -> bool:
        """Return whether the remote object itself has the attribute `name`."""
        return self.rlgrade_peer.call("import", "builtins").hasattr(self, name) is True


def _fetch_arrays(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_fetch_arrays, value))
    return np.asarray(value) if isinstance(value, RemoteArray) else value
