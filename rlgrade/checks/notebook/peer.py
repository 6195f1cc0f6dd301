"""The RPC peer of a notebook check, which lets the student's process call back into the check's objects."""

import inspect
import random
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any, Self

import numpy as np

from rlgrade.checks.notebook.objects import LiveObject, NotebookObject
from rlgrade.checks.notebook.tensors import TensorProxy
from rlgrade.errors import GraderError
from rlgrade.sandbox.host.remote_object import RemoteObject, create_remote_object
from rlgrade.sandbox.host.session import ProcessExitedError, RequestRefusedError, SandboxSession, StudentError
from rlgrade.sandbox.rpc.channel import RpcPeer
from rlgrade.sandbox.rpc.codec import Codec
from rlgrade.sandbox.rpc.extension_types import ExtensionValue

_CATCHABLE_ERRORS = {
    error_type.__name__: error_type
    for error_type in (
        *(AssertionError, AttributeError, IndexError, KeyError, NameError, NotImplementedError, OverflowError),
        *(RuntimeError, StopIteration, TypeError, ValueError, ZeroDivisionError, np.linalg.LinAlgError),
    )
}
_LIBRARIES = {*sys.stdlib_module_names, "numpy", "scipy", "gymnasium", "pytest", "_pytest", "rlgrade"}


class NotebookPeer(RpcPeer):
    """Wraps `session` for the duration of a `with` block."""

    def __init__(self, session: SandboxSession) -> None:
        @cache  # So that `is` works.
        def get_remote_object(object_id: int, type_name: str, is_array_like: bool) -> RemoteObject:
            if is_array_like:
                return create_remote_object(self, object_id, type_name, True)
            return NotebookObject(self, object_id, type_name)

        self._session = session
        self._exported: dict[int, Any] = {}  # The check's objects that the student's process may call back, by id.
        self._generators: dict[int, Any] = {}  # Kept alive so that no other object reuses their ids.
        decoders: dict[str, Callable[..., Any]] = {
            "handle": get_remote_object,
            "callback": self._exported.__getitem__,
            "live": partial(LiveObject, self),
            "tensor": lambda *reference: TensorProxy.from_remote(get_remote_object(*reference, False)),
        }
        self.codec = Codec(self._export_value, decoders, is_restricted=True)
        self._callback_error: BaseException | None = None  # Kept so that the student's code cannot suppress it.
        self.earlier_error: BaseException | None = None  # The latest one that `earlier_cell` has caught.

    def __enter__(self) -> Self:
        self._session.call("set_notebook_mode", True)
        self._plain_codec, self._session.codec = self._session.codec, self.codec
        self._session.handlers["callback"] = self._handle_callback
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self._session.codec = self._plain_codec
        del self._session.handlers["callback"]
        is_interrupted = error and not isinstance(error, Exception)  # The process may be in the middle of a call.
        if not (self._session.exit_error or is_interrupted):
            self._session.call("set_notebook_mode", False)

    def call(self, *request: Any) -> Any:
        """Send `request`. A student's exception of a common type can also be caught by that type."""
        try:
            return self._session.call(*request)
        except StudentError as error:
            if error.kind in _CATCHABLE_ERRORS and not error.failure.is_todo:
                raise _create_error_class(error.kind)(error.failure) from None
            raise
        finally:
            callback_error, self._callback_error = self._callback_error, None
            if callback_error:
                raise callback_error

    def _handle_callback(self, object_id: Any, operation: Any, args: Any, keywords: Any) -> Any:
        """Always reply to the process, or else the two sides would lose synchronization."""
        try:
            result = _apply_operation(self._exported[object_id], operation, args, keywords)
            self.codec.encode(result)
        except (ProcessExitedError, GraderError):
            raise
        except BaseException as error:
            self._callback_error = error
            raise RequestRefusedError("What the check passed in has failed.") from None
        return result

    def _export_value(self, value: Any) -> Any:
        if isinstance(value, TensorProxy):
            return value.handle
        if isinstance(value, RemoteObject):
            return ExtensionValue("handle", [value.rlgrade_handle[0]])
        if state := _get_generator_state(value):
            self._generators[id(value)] = value
            return ExtensionValue("generator", [id(value), type(value).__name__, state])
        if _is_passed_by_reference(value):
            self._exported[id(value)] = value
            return ExtensionValue("callback", [id(value)])
        if isinstance(value, type | np.ufunc) or inspect.isroutine(value):
            return ExtensionValue("name", [f"{getattr(value, '__module__', None) or 'numpy'}:{value.__name__}"])
        raise TypeError(f"a {type(value).__name__} cannot be passed to the student's code")


def _apply_operation(target: Any, operation: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    """Call `target`, or get or set one of its public attributes. A function can only be called."""
    if operation == "call":
        return target(*args, **keywords)
    name = args[0]
    is_public = not (name.startswith("_") or inspect.isroutine(target) or isinstance(target, partial))
    if operation == "get":
        return [getattr(target, name)] if is_public and hasattr(target, name) else []
    if not is_public or inspect.isclass(target):  # A class may outlive the check, and serve the next student too.
        raise AttributeError(f"'{name}' cannot be set")
    return setattr(target, name, args[1])


@cache
def _create_error_class(kind: str) -> type[StudentError]:
    """Return a subclass of both StudentError and the built-in exception that is named `kind`."""
    return type(kind, (StudentError, _CATCHABLE_ERRORS[kind]), {})


def _get_generator_state(value: Any) -> Any:
    if type(value) is np.random.Generator:
        return value.bit_generator.state
    if type(value) is np.random.RandomState:
        return value.get_state()
    return value.getstate() if type(value) is random.Random else None


def _is_passed_by_reference(value: Any) -> bool:
    """Return whether the check defines `value`. A library object's attributes could expose far more than the check."""
    if isinstance(value, list | tuple | dict | set | int | float | str | np.ndarray):
        return False
    if isinstance(value, partial) or (inspect.isroutine(value) and _is_bound(value)):
        return True
    definition = value if inspect.isfunction(value) or inspect.isclass(value) else type(value)
    package = definition.__module__.partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package not in _LIBRARIES and "site-packages" not in file


def _is_bound(routine: Any) -> bool:
    owner = getattr(routine, "__self__", None)
    return owner is not None and not inspect.ismodule(owner)
