"""Times subprocesses."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from rlgrade.sandbox.host.launch import LIBRARY_ENVIRONMENT

BIN_DIRECTORY = Path(sys.executable).parent
CORE_COUNT = len(os.sched_getaffinity(0))
Command = Sequence[str | Path]


class Timing(NamedTuple):
    """The wall time, output and peak memory of a command."""

    seconds: float
    output: str
    peak_mb: float  # Of the command's own process.


def time_command(command: Command, cwd: Path, exit_codes: Sequence[int] = (0,), tracks_memory: bool = False) -> Timing:
    """Time `command` in `cwd`, and require one of `exit_codes`. Libraries get one thread, as under rlgrade."""
    environment = os.environ | LIBRARY_ENVIRONMENT | {"RLGRADE_SECRET": "benchmark"}
    start, peak_bytes = time.perf_counter(), 0
    process = subprocess.Popen(
        list(map(str, command)), cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    while tracks_memory and process.poll() is None:
        with suppress(psutil.Error):
            peak_bytes = max(peak_bytes, psutil.Process(process.pid).memory_info().rss)
        time.sleep(0.05)
    output = process.communicate()[0]
    if process.returncode not in exit_codes:
        raise RuntimeError(f"{command} failed:\n{output[-3000:]}")
    return Timing(time.perf_counter() - start, output, peak_bytes / 2**20)


def time_parallel_commands(
    jobs: Sequence[tuple[Command, Path]], exit_codes: Sequence[int] = (0, 1)
) -> tuple[float, list[str]]:
    """Run `jobs` on all cores. Return the seconds that one job adds to a large class, and their outputs."""
    with ThreadPoolExecutor(CORE_COUNT) as pool:
        timings = list(pool.map(lambda job: time_command(*job, exit_codes), jobs))
    return sum(timing.seconds for timing in timings) / len(jobs) / CORE_COUNT, [timing.output for timing in timings]


def time_fastest_run(command: Command, cwd: Path, repeat_count: int = 5) -> float:
    """Return the minimum wall time of `repeat_count` runs of `command` in `cwd`."""
    return min(time_command(command, cwd).seconds for _ in range(repeat_count))


def time_grading(directory: Path, *args: str | Path, tracks_memory: bool = False) -> Timing:
    """Time `grade class` with `args` in `directory`."""
    return time_command([BIN_DIRECTORY / "grade", "class", *args], directory, tracks_memory=tracks_memory)
