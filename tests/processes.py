"""Finding the processes that a test started."""

import time
from contextlib import suppress

import psutil


def find_processes_under(directory):
    """Return the live processes whose working directory is under `directory`, as with TMPDIR set to it."""
    processes = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd().startswith(f"{directory}/") and process.status() != psutil.STATUS_ZOMBIE:
                processes.append(process)
    return processes


def wait_until(condition, timeout_seconds=120):
    """Return the first true result of `condition()`. Fails after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_seconds} seconds"
        time.sleep(0.005)
    return result
