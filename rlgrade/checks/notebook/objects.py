"""Remote objects that also implement Python's protocols. Equality is still decided in the grader's process."""

import operator
from functools import partialmethod
from typing import Any, Self

from rlgrade.sandbox.host.remote_object import RemoteObject


def import_remote_module(remote_object: RemoteObject, module: str) -> Any:
    """Import `module` in the process that holds `remote_object`."""
    return remote_object.rlgrade_peer.call("import", module)


def _call_builtin(remote_object: RemoteObject, name: str, *args: Any) -> Any:
    return getattr(import_remote_module(remote_object, "builtins"), name)(*args)


class NotebookObject(RemoteObject):
    __doc__ = property(lambda self: self.rlgrade_peer.call("get", self, "__doc__"))

    def __instancecheck__(self, value: Any) -> bool:
        return _call_builtin(self, "isinstance", value, self) is True

    def __subclasscheck__(self, subclass: Any) -> bool:
        return _call_builtin(self, "issubclass", subclass, self) is True

    def __bool__(self) -> bool:
        return _call_builtin(self, "bool", self) is True

    def __str__(self) -> str:
        return str(_call_builtin(self, "str", self))

    def __next__(self) -> Any:
        return _call_builtin(self, "next", self)

    def __contains__(self, value: Any) -> bool:
        if _call_builtin(self, "hasattr", self, "__iter__") is True:
            return value in list(self)
        return bool(import_remote_module(self, "operator").contains(self, value))  # For example, a Gymnasium space.

    def __copy__(self) -> Any:
        return import_remote_module(self, "copy").copy(self)

    def __deepcopy__(self, memo: Any) -> Any:
        return import_remote_module(self, "copy").deepcopy(self)

    def __enter__(self) -> Any:
        return self.rlgrade_peer.call("get", self, "__enter__")()

    def __exit__(self, *error: object) -> None:
        self.rlgrade_peer.call("get", self, "__exit__")(None, None, None)


class LiveObject(NotebookObject):
    """Its attributes and items stay in the student's process, unless they are numbers, strings or tuples."""

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name) if name.startswith("__") else self._get_reference(getattr, name)

    def __getitem__(self, key: Any) -> Any:
        return self._get_reference(operator.getitem, key)

    def __delitem__(self, key: Any) -> None:
        import_remote_module(self, "operator").delitem(self, key)

    def _apply_in_place(self, name: str, other: Any) -> Self:
        getattr(import_remote_module(self, "operator"), name)(self, other)
        return self

    __iadd__ = partialmethod(_apply_in_place, "iadd")
    __isub__ = partialmethod(_apply_in_place, "isub")
    __imul__ = partialmethod(_apply_in_place, "imul")
    __itruediv__ = partialmethod(_apply_in_place, "itruediv")

    def _get_reference(self, getter: Any, key: Any) -> Any:
        value = import_remote_module(self, "rlgrade.sandbox.child.values").get_by_reference(getter, self, key)
        return LiveObject(value.rlgrade_peer, *value.rlgrade_handle) if isinstance(value, RemoteObject) else value
