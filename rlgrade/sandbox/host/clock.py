"""The clock of all time limits: CPU time, converted to seconds of a nominal machine by timing a fixed workload.

A busy machine costs CPU time mostly through the caches, the TLB and the branch predictor, which other processes
overwrite each time that a run passes the core to its referee. A workload that is timed right after its own warm-up does
not show that. So it yields the core between the two, while the student's processes are suspended: other programs can
then slow it, and the student's cannot.
"""

import copy
import gc
import json
import os
import sys
import time
from collections import deque
from collections.abc import Callable
from statistics import fmean

import numpy as np

from rlgrade.sandbox.host.process_group import ProcessGroup
from rlgrade.sandbox.rpc.channel import Channel

_SAMPLE_INTERVAL_SECONDS = 0.05  # Nominal. A sample takes about 1% of that.
_INITIAL_INTERVAL_SECONDS = 0.01  # Until the window is full, so that short limits rest on enough samples.
_WINDOW_SAMPLE_COUNT = 20

# A switch to the referee and back costs the student the system calls, and twice as much again in cold caches. That
# differs between machines far more than their speed does, so it is deducted, and each call has a fixed charge instead.
_SWITCH_COST_RATIO = 3
_CALL_SECONDS = 3e-6
_MAX_DEDUCTION_SECONDS = 10e-6  # Nominal, for each call, so that slow or huge messages earn little.

# What `run_workload` takes on the nominal machine. A change to either changes every time limit.
NOMINAL_WORKLOAD_SECONDS = 125e-6
TYPICAL_SLOWDOWN = 3  # For estimates of wall time only. Idle cloud machines have measured 2 to 6.
_MAX_ATTEMPTS = 3
_VECTOR = np.linspace(0, 1, 32)
_RECORDS = {str(index): [index, (index, str(index)), {"value": 1.5}] for index in range(12)}
_SOURCE = """
def transform(count, values):
    for index in range(count):
        if index % 2:
            values = [value * index for value in values]
        else:
            values = {key: value for key, value in values}
    return f"{count}{values}"
"""


class TimedChannel(Channel):
    """The host's end of a channel. `switch_seconds` is the CPU time that it has spent passing messages.

    The student's end makes the same system calls, so this is a trusted estimate of what they cost there.
    """

    switch_seconds = 0.0

    def exchange(self, message: bytes) -> bytes:
        """Send `message`, and return the reply."""
        start_seconds = time.thread_time()
        reply = super().exchange(message)
        self.switch_seconds += time.thread_time() - start_seconds
        return reply


class NominalClock:
    """Converts the CPU time of one student process and its workers to nominal seconds.

    `measure_slowdown` returns how many times slower than the nominal machine the process's core is at present.
    """

    def __init__(self, measure_slowdown: Callable[[], float]) -> None:
        self._measure_slowdown = measure_slowdown
        self._slowdowns: deque[float] = deque(maxlen=_WINDOW_SAMPLE_COUNT)
        self._switch_seconds = self._scaled_switch_seconds = self._scaled_cpu_seconds = self._next_sample_seconds = 0.0
        self.cpu_seconds = self.nominal_seconds = 0.0

    def advance_to(self, cpu_seconds: float, switch_seconds: float, call_count: int) -> float:
        """Advance to the totals `cpu_seconds`, `switch_seconds` and `call_count`. Return the nominal seconds added.

        The charge never exceeds the CPU time, also on a core that is faster than the nominal machine.
        """
        if self._scaled_cpu_seconds >= self._next_sample_seconds:
            self._slowdowns.append(self._measure_slowdown())
            is_window_full = len(self._slowdowns) == _WINDOW_SAMPLE_COUNT
            interval = _SAMPLE_INTERVAL_SECONDS if is_window_full else _INITIAL_INTERVAL_SECONDS
            self._next_sample_seconds = self._scaled_cpu_seconds + interval
        slowdown = fmean(self._slowdowns)
        self._scaled_cpu_seconds += max(0.0, cpu_seconds - self.cpu_seconds) / slowdown
        self._scaled_switch_seconds += (switch_seconds - self._switch_seconds) / slowdown
        self.cpu_seconds, self._switch_seconds = max(self.cpu_seconds, cpu_seconds), switch_seconds

        deduction = min(_SWITCH_COST_RATIO * self._scaled_switch_seconds, call_count * _MAX_DEDUCTION_SECONDS)
        charge = max(0.0, self._scaled_cpu_seconds - deduction) + call_count * _CALL_SECONDS
        added_seconds = max(0.0, min(charge, self.cpu_seconds) - self.nominal_seconds)
        self.nominal_seconds += added_seconds
        return added_seconds


def run_workload() -> None:
    """Run small array operations and a wide range of interpreter code, as a training step does."""
    for index in range(12):
        hidden = np.maximum(_VECTOR * 0.5 + 0.1, 0)
        np.where(hidden > hidden.max() / 2, hidden, _VECTOR).mean()
        np.concatenate([np.clip(hidden, 0, 1), np.array([hidden.sum(), index])])
    compile(_SOURCE, "workload", "exec")
    sorted(map(repr, json.loads(json.dumps(copy.deepcopy(_RECORDS))).values()))


def measure_slowdown(group: ProcessGroup) -> float:
    """Return how many times slower than the nominal machine the core of `group` is at present."""
    if injected := os.environ.get("RLGRADE_TEST_SLOWDOWN"):  # Tests that wait for a timeout must not wait longer.
        return float(injected)
    with group.borrow_core():
        _yield_core()  # The processes stop, and the referee answers any pending call.
        run_workload()  # A single warm-up leaves a trace of what the student's code did to the caches.
        for _ in range(_MAX_ATTEMPTS):
            run_workload()
            referee_start = _get_other_threads_seconds()
            _yield_core()
            duration = _time_workload()
            if _get_other_threads_seconds() - referee_start < duration / 4:
                return duration / NOMINAL_WORKLOAD_SECONDS
        # The student can keep the referee busy, so the referee must not get the core before this sample.
        return _time_workload() / NOMINAL_WORKLOAD_SECONDS


def _get_other_threads_seconds() -> float:
    return time.process_time() - time.thread_time()


def _yield_core() -> None:
    if sys.platform == "linux":
        os.sched_yield()


def _time_workload() -> float:
    """Return the CPU seconds of one `run_workload`, or its wall seconds where the CPU clock is too coarse (Windows)."""
    was_collecting = gc.isenabled()
    gc.disable()
    wall_start, cpu_start = time.perf_counter(), time.thread_time()
    run_workload()
    cpu_seconds, wall_seconds = time.thread_time() - cpu_start, time.perf_counter() - wall_start
    if was_collecting:
        gc.enable()
    return min(cpu_seconds or wall_seconds, wall_seconds)
