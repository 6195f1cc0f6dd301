"""The API for checks in the style of a notebook's tests. See docs/importing.md."""

import copy
import functools
import io
import linecache
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from types import ModuleType
from typing import Any

import numpy as np
import pytest

from rlgrade.checks.cases import has_cases
from rlgrade.checks.comparison import Mismatch
from rlgrade.checks.notebook.objects import LiveObject
from rlgrade.checks.notebook.peer import NotebookPeer
from rlgrade.checks.notebook.tensors import TorchProxy
from rlgrade.checks.runner import StudentModules
from rlgrade.errors import GraderError
from rlgrade.model.stored_text import ASSERTION_SYMPTOM
from rlgrade.sandbox.host.remote_object import RemoteObject
from rlgrade.sandbox.host.session import ProcessExitedError, StudentError

__all__ = ["earlier_cell", "live", "mirror_generator", "notebook_check"]


class _NotebookModules(StudentModules):
    def __getitem__(self, module: str) -> Any:
        remote_module = super().__getitem__(module)
        return TorchProxy(remote_module) if module == "torch" else remote_module


def notebook_check(check: Callable[..., None]) -> Callable[..., None]:
    """Let `check` pass functions, objects and generators, catch exceptions by their type, and use tensors."""

    @functools.wraps(check)
    def run_check(student: Any, **arguments: Any) -> None:
        with NotebookPeer(student.rlgrade_peer) as peer, redirect_stdout(io.StringIO()):
            notebook = _NotebookModules(peer, student.rlgrade_main)
            notebook[student.rlgrade_main]  # Loading draws random numbers, so it must come before any seeding.
            try:
                try:
                    check(student=notebook, **arguments)
                except NameError as error:
                    raise peer.earlier_error or error from None  # That error left the name unbound.
            except AssertionError as error:
                if not has_cases(run_check):  # Otherwise a hidden check's reason can reach a report.
                    _set_default_message(error, check.__code__.co_filename)
                raise

    return run_check


def _set_default_message(error: AssertionError, file: str) -> None:
    """If the assertion `error` has no message, use its source code in `file` as the message."""
    if str(error) or isinstance(error, StudentError):
        return
    frame = [entry for entry in traceback.extract_tb(error.__traceback__) if entry.filename == file][-1]
    lines = linecache.getlines(file)[(frame.lineno or 1) - 1 : frame.end_lineno]
    code = " ".join(line.strip() for line in lines)
    reason = f"This fails: {code}"
    error.args = (reason,)
    vars(error)["symptom"] = ASSERTION_SYMPTOM.format(code) + getattr(error, "symptom", "")
    if isinstance(error, Mismatch):
        error.reason = reason


@contextmanager
def earlier_cell(student: Any, number: int) -> Iterator[None]:
    """Repeat the notebook's cell `number` for `student`. As in Jupyter, an exception ends only that cell."""
    try:
        yield
    except (GraderError, ProcessExitedError):
        raise
    except (Exception, pytest.fail.Exception) as error:
        if isinstance(error, StudentError) or not isinstance(error, NameError):
            student.rlgrade_peer.earlier_error = error


class _MirroredGenerator:
    def __init__(self, student: Any, module: ModuleType) -> None:
        self._remote_module, self._module = student[module.__name__], module

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call_in_both(*args: Any, **keywords: Any) -> Any:
            copies = (copy.copy(value) if isinstance(value, list | np.ndarray) else value for value in args)
            getattr(self._remote_module, name)(*copies, **keywords)
            return getattr(self._module, name)(*args, **keywords)

        return call_in_both


def mirror_generator(student: Any, module: ModuleType) -> Any:
    """Return `module`, which is `random` or `numpy.random`, with each call repeated in the process of `student`.

    The results are the check's own, so the student's code cannot choose them.
    """
    return _MirroredGenerator(student, module)


def live(owner: Any) -> Any:
    """Return a view of `owner` whose lists, dicts and arrays are references, not copies: `live(agent).q[0] = 1`."""
    if isinstance(owner, StudentModules):
        owner = owner[owner.rlgrade_main]
    return LiveObject(owner.rlgrade_peer, *owner.rlgrade_handle) if isinstance(owner, RemoteObject) else owner
