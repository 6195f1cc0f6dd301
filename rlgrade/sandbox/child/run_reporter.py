"""Reporting which code a training run skips, which provided code it replaces, and which code spends the budget."""

import sys
import traceback
from collections.abc import Callable, Mapping
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

from msgspec import to_builtins

from rlgrade.model.job_results import SkippedCode, SourceLocation, StudentFailure
from rlgrade.sandbox.child.failures import StatementAborted
from rlgrade.sandbox.child.instrumentation import set_monitoring_callback
from rlgrade.sandbox.child.loader import SubmissionLoader
from rlgrade.source import to_module_name

MAX_STACKS = 100
_MAX_STACK_DEPTH = 4


class _Definition(NamedTuple):
    qualified_name: str
    namespace: Mapping[str, Any]
    name: str
    value: Any
    code: CodeType | None


class RunReporter:
    """Sends its reports to the host with `send`. `entry` is the scenario's `run`: a script or "module:function".

    Create it after the plugins have added their hooks to `loader`, so that their wrappers do not count as replacements.
    """

    def __init__(self, loader: SubmissionLoader, entry: str, send: Callable[..., None]) -> None:
        self._loader, self._compiler, self._send = loader, loader.compiler, send
        self._entry_module, _, self._entry_function = entry.partition(":")
        self._exempt_locations: set[SourceLocation | None] = set()
        self._raise_sites: set[tuple[CodeType, int]] = set()
        self._stack_indices: dict[tuple[tuple[str, int], ...], int] = {}
        self._stack_index: int | None = None
        self._provided_definitions: dict[str, list[_Definition]] = {}  # By module name.
        loader.on_skipped = self._report_skip
        loader.definition_hooks.append(self._record_definitions)

    def _report_skip(self, location: SourceLocation, cause: StudentFailure, error: BaseException | None) -> None:
        """Report that the statement at `location` was skipped for `cause`. `error` is None if it was never started.

        A statement is exempt if it reaches a stub, starts the scenario's own training, or needs such a statement.
        """
        if cause.is_todo or (isinstance(error, StatementAborted) and self._calls_trainer(error)):
            self._exempt_locations.add(cause.location)
        if cause.location not in self._exempt_locations:
            self._send("skipped", to_builtins(SkippedCode(location, cause)))

    def monitor_exceptions(self) -> None:
        """Also report the blockers that the student's own handlers catch, which skips the rest of a `try` block."""
        set_monitoring_callback(sys.monitoring.events.RAISE, self._on_raise)

    def report_stack(self) -> None:
        """Report the student's frames that are calling `step`, if they differ from those of the previous report."""
        frames: list[FrameType] = []
        frame: FrameType | None = sys._getframe()
        while frame and len(frames) < _MAX_STACK_DEPTH:
            if self._compiler.is_student_code(frame.f_code):
                frames.append(frame)
            frame = frame.f_back
        key = tuple((frame.f_code.co_filename, frame.f_lineno) for frame in frames)
        index = self._stack_indices.get(key)
        locations: Any = None  # Sent once for each stack.
        if index is None:
            if len(self._stack_indices) > MAX_STACKS:
                return
            index = self._stack_indices[key] = len(self._stack_indices)
            lines = (self._compiler.locate_line(frame.f_code, frame.f_lineno) for frame in reversed(frames))
            locations = to_builtins(list(lines))
        if index != self._stack_index:
            self._stack_index = index
            self._send("stack", index, locations)

    def report_replaced_code(self) -> None:
        """Report the first of the course's functions and classes that the program has replaced, if there is one."""
        for definitions in self._provided_definitions.values():
            for qualified_name, namespace, name, value, code in definitions:
                if namespace.get(name) is not value or getattr(value, "__code__", None) is not code:
                    return self._send("replaced", qualified_name)

    def _record_definitions(self, module_name: str, module: ModuleType) -> None:
        if not self._loader.is_provided_module(module_name):
            return
        namespaces: dict[str, Mapping[str, Any]] = {module_name: vars(module)}
        for value in vars(module).values():
            if isinstance(value, type) and value.__module__ == module_name:
                namespaces[f"{module_name}.{value.__name__}"] = vars(value)
        self._provided_definitions[module_name] = [
            _Definition(f"{prefix}.{name}", namespace, name, value, getattr(value, "__code__", None))
            for prefix, namespace in namespaces.items()
            for name, value in namespace.items()
            if callable(value) or isinstance(value, ModuleType | property | classmethod)
        ]

    def _on_raise(self, code: CodeType, offset: int, error: BaseException) -> None:
        """Python calls this for each frame that `error` enters, before any handler."""
        if not isinstance(error, ImportError | OSError) or not self._compiler.is_student_code(code):
            return
        if (code, offset) not in self._raise_sites:
            self._raise_sites.add((code, offset))
            cause = self._loader.explain_error(error)
            if cause.blocker and cause.location:
                self._send("skipped", to_builtins(SkippedCode(cause.location, cause, is_caught=True)))

    def _calls_trainer(self, error: BaseException) -> bool:
        """Return whether `error` came through the entry function, or through the course's module that holds it."""
        for frame, _ in traceback.walk_tb(error.__traceback__):
            code = frame.f_code
            file, _cell = self._compiler.origins.get(code.co_filename, ("", 0))
            is_trainer = code.co_name == self._entry_function or not self._compiler.is_student_code(code)
            if is_trainer and to_module_name(file) == self._entry_module:
                return True
        return False
