"""Real processes under each kind of time limit, on a core whose speed is injected."""

import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from rlgrade.model.scenario import Scenario
from rlgrade.referee.training import run_training
from rlgrade.sandbox.host import student_process, watchdog
from rlgrade.sandbox.host.launch import ForkLauncher
from rlgrade.sandbox.host.program import Program
from rlgrade.sandbox.host.session import ProcessExitedError
from rlgrade.sandbox.host.student_process import StudentProcess

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the fork server")

LIMIT_SECONDS = 0.2
HELPERS = """
import time, gymnasium
def consume_cpu():
    end = time.process_time() + 0.4
    while time.process_time() < end:
        pass
    return 7
"""


@pytest.fixture(scope="module")
def launcher(tmp_path_factory):
    with closing(ForkLauncher(tmp_path_factory.mktemp("home"), "none", [])) as launcher:
        yield launcher


@pytest.fixture
def start_process(launcher, tmp_path, monkeypatch):
    def start_process(code, slowdown):
        monkeypatch.setattr(watchdog, "measure_slowdown", lambda group: slowdown)
        program = Program({"agent.py": (HELPERS + code).encode()}, ["agent.py"], [], 2048)
        return closing(StudentProcess(launcher, tmp_path, program))

    return start_process


def run_body(start_process, body, slowdown):
    code = f"env = gymnasium.make('CartPole-v1')\nenv.reset()\nenv.step(0)\n{body}"
    with start_process(code, slowdown) as process:
        return run_training(
            process, Scenario(run="agent.py", env="CartPole-v1", steps=9, time_limit=LIMIT_SECONDS), seed=0
        )


def call_main(process, seconds):
    return process.run_attempt(lambda session: session.call("import", "agent").main(), seed=0, seconds=seconds)


@pytest.mark.parametrize(("slowdown", "expected_reason", "expected_steps"), [(1, "timeout", 1), (8, "finished", 2)])
def test_slow_core_gives_a_run_more_cpu_time(start_process, slowdown, expected_reason, expected_steps):
    run = run_body(start_process, "consume_cpu()\nenv.step(0)", slowdown)
    assert (run.exit_reason, run.metrics.steps) == (expected_reason, expected_steps)
    assert run.cpu_seconds >= LIMIT_SECONDS
    assert run.nominal_seconds == pytest.approx(run.cpu_seconds / slowdown, abs=0.02)


def test_loop_of_calls_to_the_referee_reaches_the_limit(start_process):
    run = run_body(start_process, "for _ in range(10**6): env.unwrapped.reset()", slowdown=1)
    assert run.failure.message == "The process exceeded the time limit of 0.2 nominal seconds."
    assert 0.3 * run.cpu_seconds - 0.01 <= run.nominal_seconds <= run.cpu_seconds


def test_slow_core_gives_a_check_more_cpu_time(start_process):
    with start_process("main = consume_cpu", slowdown=1) as process, pytest.raises(ProcessExitedError) as raised:
        call_main(process, LIMIT_SECONDS)
    assert raised.value.exit_reason == "timeout"
    with start_process("main = consume_cpu", slowdown=8) as process:
        assert call_main(process, LIMIT_SECONDS) == 7
    suite_result = process.build_suite_result([])
    assert suite_result.nominal_seconds == pytest.approx(suite_result.cpu_seconds / 8, abs=0.01)


def test_slow_core_gives_a_top_level_statement_more_cpu_time(start_process, monkeypatch):
    monkeypatch.setattr(student_process, "STATEMENT_TIMEOUT_SECONDS", LIMIT_SECONDS)
    with start_process("SIZE = consume_cpu()\ndef main(): return SIZE", slowdown=8) as process:
        assert call_main(process, seconds=60) == 7


def test_working_process_is_not_asleep_on_a_platform_without_thread_states(tmp_path, monkeypatch):
    monkeypatch.setattr(watchdog, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(watchdog, "measure_slowdown", lambda group: 8)
    cpu_readings = (0.01 * min(tick_index, 20) for tick_index in range(1, 41))
    group = SimpleNamespace(
        get_cpu_seconds=lambda: next(cpu_readings), has_runnable_thread=lambda: False, members=[None]
    )
    channel = SimpleNamespace(is_waiting=True, exchange_count=0, switch_seconds=0)
    monkeypatch.setattr(watchdog, "is_thread_runnable", lambda stat_file: False)
    monitor = watchdog.Watchdog(SimpleNamespace(group=group, channel=channel), tmp_path, [], 2048)
    monitor.budgets = [watchdog.TimeBudget(LIMIT_SECONDS)]
    violations = [monitor._charge_budgets(0.05) for _ in range(40)]
    assert not any(violations[:20])
    assert violations[-1].exit_reason == "asleep"


HANGING_FUNCTIONS = """
def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass
    return 7
def repeat_short_calls():
    return [spin(0.004) for _ in range(100)][0]
"""


def test_repeated_hang_is_stopped_early_and_other_calls_are_not(start_process):
    def call_function(name, *args):
        return process.run_attempt(
            lambda session: getattr(session.call("import", "agent"), name)(*args), 0, seconds=1, tracks_hangs=True
        )

    with start_process(HANGING_FUNCTIONS, slowdown=1) as process:
        failures, durations = [], []
        for _ in range(2):
            with pytest.raises(ProcessExitedError) as raised:
                call_function("spin", 30)
            failures.append(raised.value.failure)
            durations.append(process.session.elapsed_seconds)
        assert call_function("repeat_short_calls") == call_function("consume_cpu") == 7
    assert failures[0] == failures[1]
    assert (failures[0].location.text, failures[0].location.role) == ("while time.process_time() < end:", "hung")
    assert durations[0] > 1 > durations[1]
