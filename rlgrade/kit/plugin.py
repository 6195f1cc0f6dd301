"""The pytest plugin that a kit's pytest.ini loads."""

import io
import os
import sys

import pytest

from rlgrade.kit.practice import PracticePlugin


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the kit's options to `parser`."""
    group = parser.getgroup("rlgrade")
    group.addoption("--seeds", type=int, default=1, metavar="N", help="train on N practice seeds")
    group.addoption("--cores", type=int, metavar="N", help="train at most N runs at once (default: one per core)")
    group.addoption("--time-limit", type=float, metavar="S", help="nominal seconds for each training run")
    group.addoption("--in-process", action="store_true", help="run your code inside pytest, for a debugger")
    group.addoption("--hand-in", action="store_true", help="after the checks, pack your work into submission.zip")


def pytest_configure(config: pytest.Config) -> None:
    """Validate the options in `config`, and register the plugin that runs the checks and training."""
    _use_utf8_output()
    config.addinivalue_line("markers", "train: a training run")
    values = config.option.seeds, config.option.cores, config.option.time_limit
    if any(value is not None and value <= 0 for value in values):
        raise pytest.UsageError("--seeds, --cores and --time-limit must be positive.")
    if config.args_source is config.ArgsSource.INVOCATION_DIR:
        config.args = [os.curdir]  # pytest would read a `[` in the absolute path as part of a node id.
    if not config.option.help:
        config.pluginmanager.register(PracticePlugin(config))


def _use_utf8_output() -> None:
    """Print UTF-8 here and in the student's process. On Windows, a pipe would get a legacy code page."""
    os.environ["PYTHONIOENCODING"] = "utf-8:backslashreplace"
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
