"""Classifying the exceptions that the same code might not raise on the student's own computer."""

import ast
import errno
import re
import socket
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from rlgrade.model.blockers import Blocker, BlockerKind
from rlgrade.sandbox.child.compiler import StatementCompiler
from rlgrade.source import CODE_SUFFIXES

_REFUSED_ERRNOS = (errno.EPERM, errno.EACCES, errno.EROFS, errno.EXDEV, errno.ENOSYS)
# TensorFlow has exceptions of its own, and PyTorch raises RuntimeError for everything.
_KINDS_BY_CLASS_NAME: dict[str, BlockerKind] = {
    "NotFoundError": "file",
    "PermissionDeniedError": "sandbox",
    "ResourceExhaustedError": "memory",
}
_KINDS_BY_ORIGIN: dict[tuple[type[Exception], str], BlockerKind] = {
    (RuntimeError, "torch.serialization"): "file",
    (EOFError, "multiprocessing.connection"): "sandbox",  # A helper process, such as a Manager's, could not start.
}
_OUT_OF_MEMORY = re.compile("DefaultCPUAllocator|RESOURCE_EXHAUSTED")  # The messages of PyTorch and JAX.
_MAX_CHAIN_LENGTH = 10
_PYTHON_TYPE = re.compile(r"(?<![\w.])(NoneType|bool|int|float|str|list|tuple|dict|set|function|method|module)\b")


def find_blocker(error: BaseException) -> Blocker | None:
    """Return the blocker that caused `error`, or None if the code would fail on any computer."""
    for cause in _iter_exception_chain(error):
        if isinstance(cause, ModuleNotFoundError) and (library := _get_missing_library(cause)):
            return Blocker("library", name=library)
        if kind := _classify_error(cause):
            return Blocker(kind, paths=_find_paths(cause) if kind == "file" else [])
    return None


def _find_paths(error: BaseException) -> list[str]:
    """Return the paths that `error` is about. Some libraries, such as NumPy, give them only in the message."""
    path = getattr(error, "filename", None)
    return [str(path)] if path else re.findall(r"[\w./\\-]+\.\w+", str(error)[:1000])


def find_library_interface(error: BaseException, compiler: StatementCompiler) -> str | None:
    """Return the name that a library lacks, an empty string if one refused a call, or None for any other `error`.

    Those are the two ways in which a removed feature fails. `compiler` has the student's and the course's code.
    """
    for cause in _iter_exception_chain(error):
        if isinstance(cause, TypeError) and not _is_about_local_type(cause, compiler):
            return ""
    if isinstance(error, AttributeError):
        module, name = error.obj, error.name
    elif isinstance(error, ImportError):
        module, name = sys.modules.get(error.name or ""), getattr(error, "name_from", None)
    else:
        return None
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    if not (file and name) or Path(file).absolute().is_relative_to(compiler.directory):
        return None
    return _sanitize_name(name)


def _is_about_local_type(error: TypeError, compiler: StatementCompiler) -> bool:
    """Return whether `error` is about one of Python's types, or a function or class in the files of `compiler`."""
    nodes = compiler.iter_nodes(file for file in compiler.files if file.endswith(CODE_SUFFIXES))
    defined_names = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    message = str(error)
    return bool(_PYTHON_TYPE.search(message)) or not defined_names.isdisjoint(re.findall(r"\w+", message))


def _iter_exception_chain(error: BaseException | None) -> Iterator[BaseException]:
    """Yield `error` and its causes, because libraries often wrap the original exception."""
    for _ in range(_MAX_CHAIN_LENGTH):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _get_missing_library(error: ModuleNotFoundError) -> str:
    library = str(error.name or "").partition(".")[0]
    if getattr(sys.modules.get(library), "__file__", None):  # The library is installed, but lacks the submodule.
        return ""
    if library == "gym":  # No kit can train with it either: the referee serves Gymnasium.
        return ""
    return _sanitize_name(library)


def _sanitize_name(name: str) -> str:
    """Return `name` as a valid BlockerName."""
    return re.sub(r"\W", "_", name)[:80]


def _classify_error(error: BaseException) -> BlockerKind | None:
    if isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and _OUT_OF_MEMORY.search(str(error))):
        return "memory"
    if type(error) is ImportError and "install" in str(error):  # A library reports its own optional dependency.
        return "library"
    if isinstance(error, NameError) and error.name == "get_ipython":  # A magic, as Jupyter exports it.
        return "skipped"
    if isinstance(error, FileNotFoundError):
        return "file"
    if isinstance(error, socket.gaierror):
        return "sandbox"
    if isinstance(error, OSError) and error.errno in _REFUSED_ERRNOS:
        return "sandbox"
    if isinstance(error, OSError) and error.errno == errno.ENOMEM:
        return "memory"
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    origin = modules[-1] if modules else ""
    return _KINDS_BY_CLASS_NAME.get(type(error).__name__) or _KINDS_BY_ORIGIN.get((type(error), origin))  # type: ignore[arg-type]
