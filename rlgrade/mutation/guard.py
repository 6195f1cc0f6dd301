"""Prevents mutants from writing, deleting or starting anything in a process that the system does not confine.

The interpreter reports each operation before it happens, and whatever is not listed here raises PermissionError.
Audit events cover Python's own operations. Call events cover a library's native code, which raises no audit event.
This protects against accidents. It is no defence against code that was written to escape it.
"""

import copy
import copyreg
import errno
import fnmatch
import os
import re
import sys
import sysconfig
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodType
from typing import Any, Literal

from rlgrade.sandbox.child.instrumentation import set_monitoring_callback


def _compile_globs(globs: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs.split())))


_ALLOWED_EVENTS = _compile_globs("""
    import import.* exec compile builtins.id object.* *.__new__ marshal.* pickle.find_class sys.* cpython.* gc.*
    _thread.* time.sleep os.listdir os.scandir os.walk os.putenv os.unsetenv glob.* pathlib.Path.*glob
""")
# Native functions that any code may call. They only compute or read, or open files through Python.
_ALLOWED_NATIVE_FUNCTIONS = _compile_globs("""
    builtins.* *.maketrans sys.* gc.* time.* atexit.* marshal.* _imp.* _io.* _thread.* _queue.* _warnings.*
    _contextvars.* _abc.* types.* typing.* _typing.* weakref.* _weakref.* ast.* _ast.* _opcode.* _tokenize.* _stat.*
    _locale.* math.* _math* cmath.* _random.* _statistics.* decimal.* datetime.* array.* _struct.* _bisect.* _heapq.*
    collections.* _collections.* itertools.* functools.* _functools.* operator.* _operator.*
    re.* _sre.* _string.* _codecs.* unicodedata.* _json.* _csv.* _pickle.* zlib.* binascii.* _hashlib.* _sha2.*
    posix.*stat posix.get* posix._path_* posix.fspath posix.listdir posix.scandir posix.readlink posix.*env
    nt.*stat nt.get* nt._get* nt._path_* nt.fspath nt.listdir nt.scandir nt.readlink nt.*env
    posix.urandom nt.urandom posix.cpu_count nt.cpu_count _winapi.LCMapStringEx
    numpy.* scipy.* torch.[!_]* torch._C._nn.* torch._C._linalg.* torch._C._special.* torch._C._fft.*
    torch._C.TensorBase.* torch._C.Generator.* torch._C._FunctionBase.* torch._ops.profiler.*
    tensorflow.python.framework.ops.* jaxlib._jax.PjitFunction.*
""")
# The Python functions of libraries whose own native calls only compute.
_NUMERICAL_FUNCTIONS = _compile_globs("""
    numpy.* scipy.* gymnasium.* Box2D.* PIL.* jax.* jaxlib.* keras.* optree.* wrapt.* google.protobuf.*
    torch.__init__.* torch._tensor* torch.functional.* torch.overrides.* torch.random.* torch._utils.* torch._compile.*
    torch.nn.* torch.optim.* torch.autograd.* torch.distributions.* torch.amp.* torch.utils.data.*
    torch._functorch.* torch._dynamo.eval_frame.* torch.accelerator.* torch.jit._trace.is_tracing
    torch.utils._foreach_utils.* torch.backends.* torch.cuda.__init__.* torch.mps.__init__.* torch.*._is_in_bad_fork
    tensorflow.python.ops.* tensorflow.python.framework.* tensorflow.python.eager.* tensorflow.python.util.*
    tensorflow.python.data.* tensorflow.python.client.pywrap* tensorflow.python.tf2.* tensorflow.core.*
    tensorflow.python.trackable.* tensorflow.python.profiler.trace.*
""")
# Exceptions to both lists. They map or cache a file, export a profile, or start a server.
_WRITING_FUNCTIONS = _compile_globs("""
    torch.from_file torch.autograd.profiler*.export* tensorflow.*.cache_dataset*
    jax._src.profiler.*trace jax._src.profiler.start_server jax._src.distributed.*
""")
# TensorFlow runs all its operations through one native function, so they are distinguished by their Python wrappers.
_TENSORFLOW_OPERATION = re.compile(r"tensorflow\.(?:.*\.)?gen_(\w+)_ops\.")
_NUMERICAL_OPERATIONS = {
    *("array", "bitwise", "control_flow", "dataset", "functional", "image", "linalg", "list", "manip", "math", "nn"),
    *("optional", "random", "resource_variable", "special_math", "state", "stateless_random", "training"),
}
_LIBRARY_FILE = re.compile(r"[/\\](?:site|dist)-packages[/\\](.*)\.py\Z")
_ENGINE_DIRECTORY = f"{Path(__file__).parents[1]}{os.sep}"
_STANDARD_LIBRARY_DIRECTORY = sysconfig.get_path("stdlib") + os.sep
_COPYING_FILES = (copy.__file__, copyreg.__file__)  # They only duplicate objects that already exist.
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC | getattr(os, "O_TEMPORARY", 0)
_DESCRIPTOR_TYPES = (types.MethodDescriptorType, types.WrapperDescriptorType, types.MethodWrapperType)


class MutantGuard:
    """Guards every thread of this process, from its creation until the process ends.

    `is_student_file` takes the `co_filename` of a code object.
    """

    def __init__(self, is_student_file: Callable[[str], bool]) -> None:
        self._is_student_file = is_student_file
        self._writable_path: str | None = None
        sys.dont_write_bytecode = True
        sys.addaudithook(self._check_audit_event)
        set_monitoring_callback(sys.monitoring.events.CALL, self._check_call)

    @contextmanager
    def allow_write(self, path: Path) -> Iterator[None]:
        """Let the engine open `path` for writing within the block."""
        self._writable_path = str(path)
        try:
            yield
        finally:
            self._writable_path = None

    def _check_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path, _, flags = arguments
            if flags & _WRITE_FLAGS and str(path) not in (self._writable_path, os.devnull):
                self._refuse(f"write to {path}")
        elif not _is_allowed_event(event):
            self._refuse(f"use {event}")

    def _check_call(self, code: CodeType, offset: int, function: object, first_argument: object) -> object:
        caller = _classify_caller(code.co_filename, code.co_qualname)
        if caller == "numerical":
            return sys.monitoring.DISABLE  # For this call site, which then runs at full speed.
        if caller == "writing":
            self._refuse(f"call {code.co_qualname}")
        names = _get_native_names(function)
        if type(first_argument) is BuiltinFunctionType:  # Native code such as `map` would call it unreported.
            names += _get_native_names(first_argument)
        for name in names:
            if not _is_allowed_native_function(name):
                self._refuse(f"call {name}")
        return None

    def _refuse(self, action: str) -> None:
        """Raise PermissionError, unless an installed library is being imported, which runs no mutated code."""
        frame: FrameType | None = sys._getframe()
        while frame and not self._is_student_file(frame.f_code.co_filename):
            if _is_library_import(frame):
                return
            frame = frame.f_back
        raise PermissionError(errno.EPERM, f"A mutant may not {action}")


def _is_library_import(frame: FrameType) -> bool:
    if frame.f_code.co_name != "<module>" or not frame.f_back or "importlib" not in frame.f_back.f_code.co_filename:
        return False
    path = frame.f_code.co_filename
    return bool(_LIBRARY_FILE.search(path)) or path.startswith(_STANDARD_LIBRARY_DIRECTORY)


@cache
def _is_allowed_event(event: str) -> bool:
    return bool(_ALLOWED_EVENTS.match(event))


@cache
def _is_allowed_native_function(name: str) -> bool:
    return bool(_ALLOWED_NATIVE_FUNCTIONS.match(name)) and not _WRITING_FUNCTIONS.match(name)


@cache
def _classify_caller(path: str, function_name: str) -> Literal["numerical", "writing", "unknown"]:
    """Return what is known of the Python function that is named `function_name` in the file at `path`."""
    if path.startswith(_ENGINE_DIRECTORY) or path in _COPYING_FILES:
        return "numerical"
    library_file = _LIBRARY_FILE.search(path)
    if not library_file:
        return "unknown"
    name = ".".join([*Path(library_file[1]).parts, function_name])
    operation = _TENSORFLOW_OPERATION.match(name)
    if _WRITING_FUNCTIONS.match(name) or (operation and operation[1] not in _NUMERICAL_OPERATIONS):
        return "writing"
    return "numerical" if _NUMERICAL_FUNCTIONS.match(name) else "unknown"


def _get_native_names(function: Any) -> list[str]:
    """Return the dotted names of the native code that calling `function` enters. Python code reports its own calls."""
    function_type = type(function)
    if function_type is FunctionType:
        return []
    if function_type is MethodType:
        return _get_native_names(function.__func__)
    if function_type is partial:
        return _get_native_names(function.func)
    if issubclass(function_type, type):
        return _get_native_names(function.__new__) + _get_native_names(function.__init__)
    if function_type in _DESCRIPTOR_TYPES:
        return [_join_name(function.__objclass__, function.__name__)]
    if issubclass(function_type, BuiltinFunctionType) or function_type.__name__ == "cython_function_or_method":
        return [f"{function.__module__}.{function.__name__}" if function.__module__ else _get_method_name(function)]
    return _get_native_names(function_type.__call__) if callable(function) else []


def _get_method_name(method: Any) -> str:
    """Return the dotted name of a bound native `method`, under the class that defines it. A static one has no class."""
    instance, name = getattr(method, "__self__", None), method.__name__
    bases = (*(instance.__mro__ if isinstance(instance, type) else ()), *type(instance).__mro__)
    # A class statement sets `__firstlineno__`, so the classes that lack it are the native ones.
    owner = next((base for base in bases if name in vars(base) and "__firstlineno__" not in vars(base)), None)
    return _join_name(owner, name) if owner else method.__qualname__


def _join_name(owner: type, name: str) -> str:
    return f"{owner.__module__}.{owner.__name__}.{name}"
