"""Tools for instrumenting a student's program, which the sandbox and its plugins share."""

import functools
import inspect
import sys
from collections.abc import Callable, Generator
from contextlib import suppress
from types import ModuleType
from typing import Any

Function = Callable[..., Any]
# An observer takes the arguments of a call, yields once while the call runs, and is sent the result.
Observer = Callable[..., Generator[None, Any]]

# The `sys.monitoring` tool id for each event. Debuggers, coverage tools and profilers use the ids 0 to 2.
_MONITORING_TOOL_IDS = {
    sys.monitoring.events.PY_START: 3,
    sys.monitoring.events.RAISE: 4,
    sys.monitoring.events.CALL: 5,
}


def set_monitoring_callback(event: int, callback: Function) -> None:
    """Make `callback` the only callback of the engine for the `sys.monitoring` event `event`."""
    tool_id = _MONITORING_TOOL_IDS[event]
    if sys.monitoring.get_tool(tool_id) is None:
        sys.monitoring.use_tool_id(tool_id, "rlgrade")
    sys.monitoring.register_callback(tool_id, event, callback)
    sys.monitoring.set_events(tool_id, event)


class FunctionPatcher:
    """Applies `wrap` to each new definition of `target`, which is "module:function" or "module:Class.method"."""

    def __init__(self, target: str, wrap: Callable[[Function], Function]) -> None:
        self._module_name, _, qualified_name = target.partition(":")
        self._class_name, _, self._function_name = qualified_name.rpartition(".")
        self._wrap = wrap
        self._patched_function: Any = None

    def patch_module(self, name: str, module: ModuleType) -> None:
        """Wrap the target if `module`, which is called `name`, has a definition that is not wrapped yet."""
        if name != self._module_name:
            return
        owner = getattr(module, self._class_name, None) if self._class_name else module
        function = inspect.getattr_static(owner, self._function_name, None)
        if inspect.isfunction(function) and inspect.unwrap(function) is not self._patched_function:
            self._patched_function = inspect.unwrap(function)
            setattr(owner, self._function_name, self._wrap(function))


class InstrumentationGuard:
    """Runs instrumentation until its first exception, which disables all of it and calls `on_failure`."""

    def __init__(self, on_failure: Callable[[], None] = lambda: None) -> None:
        self._on_failure = on_failure
        self.has_failed = False

    def run(self, function: Function, /, *args: Any) -> Any:
        """Return `function(*args)`, or None if it raises an exception or an earlier function did."""
        if self.has_failed:
            return None
        try:
            return function(*args)
        except Exception:
            self.has_failed = True
            self._on_failure()
            return None

    def wrap(self, function: Function, observer: Observer, is_active: Callable[[], Any] = lambda: True) -> Function:
        """Return `function`, observed by `observer` while `is_active()` is true.

        The wrapper calls `function` exactly once, outside the guard, and passes on its result or exception.
        """

        @functools.wraps(function)
        def _call(*args: Any, **keywords: Any) -> Any:
            generator = self.run(_start_observer, observer, args, keywords) if is_active() else None
            if generator is None:
                return function(*args, **keywords)
            try:
                result = function(*args, **keywords)
            except BaseException:
                self.run(generator.close)
                raise
            self.run(_resume_observer, generator, result)
            return result

        return _call


def _start_observer(observer: Observer, args: tuple[Any, ...], keywords: dict[str, Any]) -> Generator[None, Any]:
    generator = observer(*args, **keywords)
    next(generator, None)
    return generator


def _resume_observer(generator: Generator[None, Any], result: Any) -> None:
    with suppress(StopIteration):
        generator.send(result)
