"""Calling engine functions in a subprocess."""

import os
from contextlib import closing
from pathlib import Path

import pytest
from sandbox.host.subprocess_functions import exit_with_message, raise_error, serve_sums, shift_location

from rlgrade.model.job_results import SourceLocation
from rlgrade.sandbox.host.subprocesses import Subprocess, SubprocessError, run_in_subprocess


@pytest.fixture(autouse=True)
def export_test_path(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)


def test_run_in_subprocess_decodes_arguments_and_result_by_annotation():
    assert run_in_subprocess(shift_location, SourceLocation("a.py", 1), 2) == SourceLocation("a.py", 3)


@pytest.mark.parametrize(("function", "expected"), [(raise_error, "ValueError: reason"), (exit_with_message, "reason")])
def test_run_in_subprocess_raises_error_with_output(function, expected):
    with pytest.raises(SubprocessError, match=expected):
        run_in_subprocess(function, "reason")


def test_send_request_is_served_until_process_is_killed():
    with closing(Subprocess(serve_sums, 10)) as process:
        assert [process.send_request(value, int) for value in (1, 2)] == [11, 12]
        process.kill()
        with pytest.raises(SubprocessError):
            process.send_request(3, int)
