"""Converting CPU time to nominal seconds with injected speeds, and sampling the speed of a core."""

import os
import subprocess
import sys
import time

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from processes import wait_until

from rlgrade.sandbox.host.clock import NominalClock, measure_slowdown
from rlgrade.sandbox.host.process_group import ProcessGroup

TICK_SECONDS = 0.05
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux suspends the processes")


def simulate_run(step_count, nominal_step_seconds, get_slowdown, switch_seconds=0.0):
    """Return the clock after a run. `get_slowdown` takes the fraction of the steps that are done.

    Each step calls the referee, which costs the referee `switch_seconds` and the student three times as much.
    """
    completed_steps = cpu_seconds = 0.0
    clock = NominalClock(lambda: get_slowdown(completed_steps / step_count))
    while completed_steps < step_count:
        step_seconds = nominal_step_seconds * get_slowdown(completed_steps / step_count) + 3 * switch_seconds
        completed_steps += TICK_SECONDS / step_seconds
        cpu_seconds += TICK_SECONDS
        clock.advance_to(cpu_seconds, completed_steps * switch_seconds, int(completed_steps))
    return clock


@pytest.mark.parametrize("slowdown", [1, 2, 4.5, 11])
def test_charge_is_independent_of_load(slowdown):
    clock = simulate_run(20_000, 1e-3, lambda _: slowdown)
    assert clock.cpu_seconds == pytest.approx(20 * slowdown, rel=0.01)
    assert clock.nominal_seconds == pytest.approx(20, rel=0.01)


@pytest.mark.parametrize(("first_slowdown", "last_slowdown"), [(2, 5), (5, 2)])
def test_charge_follows_a_change_of_speed_during_the_run(first_slowdown, last_slowdown):
    clock = simulate_run(100_000, 1e-3, lambda progress: first_slowdown if progress < 0.5 else last_slowdown)
    assert clock.cpu_seconds == pytest.approx(350, rel=0.01)
    assert clock.nominal_seconds == pytest.approx(100, rel=0.02)


def test_faster_machine_is_charged_its_cpu_time():
    clock = simulate_run(20_000, 1e-3, lambda _: 0.5)
    assert clock.nominal_seconds == pytest.approx(clock.cpu_seconds) == pytest.approx(10, rel=0.01)


@pytest.mark.parametrize(("slowdown", "switch_seconds"), [(2, 1e-6), (2, 6e-6), (6, 18e-6)])
def test_cost_of_switching_is_replaced_by_a_fixed_charge(slowdown, switch_seconds):
    clock = simulate_run(1_000_000, 2e-6, lambda _: slowdown, switch_seconds)
    assert clock.nominal_seconds == pytest.approx(2 + 3, rel=0.01)


def test_slow_messages_earn_a_bounded_deduction():
    clock = NominalClock(lambda: 1)
    assert clock.advance_to(cpu_seconds=10, switch_seconds=1000, call_count=1000) == pytest.approx(9.993)


def test_speed_is_sampled_by_cpu_time_and_not_by_tick():
    slowdowns = iter([2])
    clock = NominalClock(lambda: next(slowdowns))
    for tick_index in range(1, 10):
        clock.advance_to(tick_index / 1000, 0, 0)
    assert clock.nominal_seconds == pytest.approx(0.0045)


SECONDS = st.floats(0, 100)


@given(st.lists(st.tuples(SECONDS, SECONDS, st.integers(0, 10**8), st.floats(0.01, 100)), min_size=1))
def test_charge_never_falls_and_never_exceeds_cpu_time(readings):
    slowdowns = (slowdown for *_, slowdown in readings)
    clock = NominalClock(lambda: next(slowdowns))
    charges = [clock.advance_to(*totals) for *totals, _ in readings]
    assert min(charges) >= 0
    assert sum(charges) == pytest.approx(clock.nominal_seconds)
    assert clock.nominal_seconds <= clock.cpu_seconds + 1e-9


@pytest.fixture(params=[True, False], ids=["process group", "process tree"])
def group(request, monkeypatch):
    """A process and its worker, both on the last core."""
    monkeypatch.delenv("RLGRADE_TEST_SLOWDOWN", raising=False)
    code = "import os, time\nos.sched_setaffinity(0, [max(os.sched_getaffinity(0))])\n"
    code += "if os.fork(): print(flush=True)\ntime.sleep(30)"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, process_group=0) as process:
        process.stdout.readline()
        group = ProcessGroup(process.pid, is_posix_group=request.param)
        group.refresh()
        yield group
        group.kill()


def count_stopped(group):
    return sum(member.status() == psutil.STATUS_STOPPED for member in group.members)


@needs_linux
def test_workload_runs_on_the_students_core_while_all_its_processes_are_suspended(group, monkeypatch):
    original_cores = os.sched_getaffinity(0)
    observations = []

    def observe():
        observations.append((wait_until(lambda: count_stopped(group) == 2), os.sched_getaffinity(0)))

    monkeypatch.setattr("rlgrade.sandbox.host.clock.run_workload", observe)
    measure_slowdown(group)
    assert observations[-1] == (True, {max(original_cores)})
    assert (count_stopped(group), os.sched_getaffinity(0)) == (0, original_cores)


@needs_linux
def test_sample_is_positive_with_a_coarse_cpu_clock(group, monkeypatch):
    monkeypatch.setattr(time, "thread_time", lambda: 0.0)
    assert measure_slowdown(group) > 0
