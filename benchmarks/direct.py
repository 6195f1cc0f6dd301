"""A pytest plugin that runs checks on the student's code in-process, without RPC, limits, scoring or a report."""

import importlib
import inspect
import os
import random
import sys
import zlib
from typing import Any

import pytest

from benchmarks.loading import skip_experiments
from rlgrade.checks.cases import decode_case, load_cases
from rlgrade.source import to_module_name

FILES = os.environ["STUDENT_FILES"].split(",")
sys.path[:0] = "checks", "hidden", "."
skip_experiments(FILES)


def _to_numpy(value: Any) -> Any:
    """Convert the tensors in `value` to the arrays that checks expect."""
    if type(value) in (list, tuple):
        return type(value)(map(_to_numpy, value))
    if type(value) is dict:
        return {key: _to_numpy(part) for key, part in value.items()}
    if not hasattr(type(value), "numpy"):
        return value
    return (value.detach() if hasattr(value, "detach") else value).numpy()


class DirectFunction:
    """A student's `function`, whose results are converted for a check."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return _to_numpy(self.function(*args, **keywords))


class DirectStudent:
    def __init__(self, module: str = to_module_name(FILES[0])) -> None:
        vars(self)["module"] = module

    def __getitem__(self, module: str) -> DirectStudent:
        return DirectStudent(module)

    def __getattr__(self, name: str) -> Any:
        value = getattr(importlib.import_module(self.module), name)
        return DirectFunction(value) if inspect.isfunction(value) else value

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(importlib.import_module(self.module), name, value.function if type(value) is DirectFunction else value)


@pytest.fixture
def student(request: pytest.FixtureRequest) -> DirectStudent:
    random.seed(zlib.crc32(request.node.name.encode()))
    return DirectStudent()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool:
    name, check = pyfuncitem.originalname, pyfuncitem.function
    fixtures = {fixture: pyfuncitem.funcargs[fixture] for fixture in inspect.signature(check).parameters}
    for case in load_cases(pyfuncitem.path, {name: check}).get(name, [b""]):
        check(**fixtures, **decode_case(case))
    return True
