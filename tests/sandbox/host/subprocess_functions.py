"""The functions that test_subprocesses.py calls in a subprocess."""

import sys

from rlgrade.model.job_results import SourceLocation
from rlgrade.sandbox.host.subprocesses import serve_requests


def shift_location(location: SourceLocation, line_count: int) -> SourceLocation:
    print("Output must not corrupt the reply.")
    return SourceLocation(location.file, location.line + line_count)


def raise_error(message: str) -> None:
    raise ValueError(message)


def exit_with_message(message: str) -> None:
    print(message)
    sys.exit(1)


def serve_sums(offset: int) -> None:
    serve_requests(lambda value: value + offset, int)
