"""Runs in the student's process: replaces top-level statements with patches, and traces their execution."""

import __future__

import ast
import builtins
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from enum import IntEnum
from functools import lru_cache
from types import CodeType, FrameType, ModuleType, SimpleNamespace
from typing import Any

import msgspec
import numpy as np

from rlgrade.mutation.guard import MutantGuard
from rlgrade.sandbox.child.compiler import CompiledStatement
from rlgrade.sandbox.child.confine import SandboxPolicy
from rlgrade.sandbox.child.failures import StatementAborted
from rlgrade.sandbox.child.frameworks import select_loaded_frameworks
from rlgrade.sandbox.child.instrumentation import Function
from rlgrade.sandbox.child.plugins import ChildPlugin
from rlgrade.source import read_code_cells, to_module_name

Patch = tuple[str, int, str]  # A file, the index of one of its top-level statements, and the source to run instead.
# The built-in names through which a patch calls MutationPlugin.
ITERATION_HOOK, STATEMENT_HOOK, VALUE_HOOK = "__on_iteration__", "__on_statement__", "__on_value__"
MAX_CALL_COUNT = 300_000  # Counting is slow, so it stops here.
_MAX_NAME_COUNT = 200
_PATCH_FILENAME = "<mutant>"
# Building a graph for each mutant would take most of the time.
_GRAPH_DISABLERS = {"tensorflow": lambda tensorflow: tensorflow.config.run_functions_eagerly(True)}
_TENSOR_CATEGORIES = {"numpy": "array", "torch": "torch", "tensorflow": "tf"}
_CATEGORIES = {
    "bool": bool | np.bool_,
    "int": int | np.integer,
    "float": float | np.floating,
    "str": str,
    "none": type(None),
    "module": ModuleType,
    "dict": dict,
    "list": list | tuple | range,
}


class TraceLevel(IntEnum):
    """What a run records. Each level includes those below it."""

    NONE = 0
    COVERAGE = 1
    CALLS = 2
    VALUES = 3


class ExecutionTrace(msgspec.Struct):
    """What patched code did, by node id. A type is a category, such as "int" or "torch", then any shape or class."""

    variable_types: dict[int, dict[str, str]] = {}  # For each statement that ran.
    value_types: dict[int, str] = {}  # For each expression that produced a value.
    member_types: dict[int, dict[str, str]] = {}  # Of that value's attributes, or of its items.
    missing_attributes: dict[int, list[str]] = {}  # Those that the patch asked about, and that value lacks.
    iteration_count: int = 0
    call_count: int = 0  # A measure of cost that does not depend on the machine.


class MutationPlugin(ChildPlugin):
    """Lets the host patch top-level statements, and read the trace of the patched code."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._compiler = self.loader.compiler
        self._module_names = {to_module_name(file) for file in self._compiler.files}
        self._originals: dict[str, tuple[list[CompiledStatement], bytes]] = {}  # By file.
        self._applied: dict[str, dict[int, str]] = {}  # The patches' sources, by file and index.
        self._trace, self._max_iterations, self._level = ExecutionTrace(), 0, 0
        self._guard: MutantGuard | None = None

    def get_operations(self) -> Mapping[str, Function]:
        """Return the operations that MutantRunner calls."""
        return {"apply_patches": self._apply_patches, "finish_trace": self._finish_trace}

    def _apply_patches(self, patches: list[Patch], max_iterations: int, level: int) -> None:
        """Replace all earlier patches with `patches`, limit loops to `max_iterations`, and trace at `level`."""
        if not (SandboxPolicy.is_enforced or self._guard):
            self._guard = MutantGuard(lambda path: path == _PATCH_FILENAME or path in self._compiler.origins)
        for file in {*self._applied, *(patch[0] for patch in patches)}:
            sources = {index: text for patched_file, index, text in patches if patched_file == file}
            if sources != self._applied.get(file):
                self._patch_file(file, sources)
        vars(builtins).update(
            {ITERATION_HOOK: self._on_iteration, STATEMENT_HOOK: self._on_statement, VALUE_HOOK: self._on_value}
        )
        for framework, disable_graphs in select_loaded_frameworks(_GRAPH_DISABLERS):
            disable_graphs(framework)
        self._trace, self._max_iterations, self._level = ExecutionTrace(), max_iterations, level
        if level >= TraceLevel.CALLS:
            sys.setprofile(self._count_call)

    def _finish_trace(self, _: None) -> Any:
        sys.setprofile(None)
        return msgspec.to_builtins(self._trace)

    def _patch_file(self, file: str, sources: dict[int, str]) -> None:
        statements = self._compiler.get_statements(file)
        path = self._compiler.directory / self._compiler.get_source_file(file)
        if file not in self._originals:
            self._originals[file] = list(statements), path.read_bytes()
        originals, data = self._originals[file]
        patched = {index: originals[index]._replace(code=_compile_patch(text)) for index, text in sources.items()}
        statements[:] = [patched.get(index, original) for index, original in enumerate(originals)]
        self._applied[file] = sources
        if path.suffix == ".py":  # A probe may read a script, and run parts of it again.
            with self._guard.allow_write(path) if self._guard else nullcontext():
                path.write_bytes(_splice_script(read_code_cells(file, data)[0], originals, sources))

    def _count_call(self, frame: FrameType, event: str, argument: Any) -> None:
        if event in ("call", "c_call") and frame.f_code.co_filename != __file__:
            self._trace.call_count += 1
            if self._trace.call_count >= MAX_CALL_COUNT:
                sys.setprofile(None)

    def _on_iteration(self) -> None:
        self._trace.iteration_count += 1
        if self._trace.iteration_count > self._max_iterations:
            raise StatementAborted(f"Loops exceeded {self._max_iterations} iterations.")

    def _on_statement(self, node_id: int) -> None:
        if node_id not in self._trace.variable_types:
            types = self._trace.variable_types[node_id] = {}
            if self._level >= TraceLevel.VALUES:
                frame = sys._getframe(1)
                types |= _describe_types(frame.f_globals) | _describe_types(frame.f_locals)

    def _on_value(self, node_id: int, value: Any, attributes: list[str]) -> Any:
        if node_id not in self._trace.value_types:
            self._trace.value_types[node_id] = _describe_type(value)
            self._trace.member_types[node_id] = _describe_types(self._get_members(value))
            if attributes:
                self._trace.missing_attributes[node_id] = sorted(set(attributes) - set(dir(value)))
        return value

    def _get_members(self, value: Any) -> dict[Any, Any]:
        """Return the items or attributes of `value`, unless it is a library's object, which has too many to try."""
        if isinstance(value, dict):
            return value
        if isinstance(value, tuple):
            return dict(zip(getattr(value, "_fields", ()), value, strict=False))
        if isinstance(value, SimpleNamespace):
            return vars(value)
        classes = [base for base in reversed(type(value).__mro__) if base.__module__ in self._module_names]
        members = {name: member for base in classes for name, member in vars(base).items()}
        return members | getattr(value, "__dict__", {}) if classes else {}


def _splice_script(script: str, statements: list[CompiledStatement], sources: dict[int, str]) -> bytes:
    lines = script.encode().split(b"\n")
    for index in sorted(sources, reverse=True):
        node = statements[index].node
        assert isinstance(node, ast.stmt) and node.end_lineno
        start = min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) - 1
        before, after = lines[start][: node.col_offset], lines[node.end_lineno - 1][node.end_col_offset :]
        lines[start : node.end_lineno] = [before + sources[index].encode() + after]
    return b"\n".join(lines)


def _describe_types(values: Any) -> dict[str, str]:
    names = [name for name in values if isinstance(name, str) and not name.startswith("__")]
    return {name: _describe_type(values[name]) for name in names[:_MAX_NAME_COUNT]}


def _describe_type(value: Any) -> str:
    for category, types in _CATEGORIES.items():
        if isinstance(value, types):
            return category
    value_type = type(value)
    tensor_category = _TENSOR_CATEGORIES.get(value_type.__module__.partition(".")[0])
    if tensor_category and hasattr(value_type, "shape") and hasattr(value_type, "dtype"):
        return f"{tensor_category} {value.shape} {value.dtype}"
    if callable(value):
        return f"function {value_type.__name__}"
    if hasattr(value_type, "append") and hasattr(value_type, "__len__"):
        return "list"
    return f"object {value_type.__name__}"


@lru_cache(256)
def _compile_patch(text: str) -> CodeType:
    return compile(text, _PATCH_FILENAME, "exec", __future__.annotations.compiler_flag, dont_inherit=True)
