"""Loading a submission repeatedly: the time limits of top-level statements, and the failures that are reported."""

import sys
from contextlib import closing
from importlib.util import find_spec

import pytest

from rlgrade.sandbox.host import student_process
from rlgrade.sandbox.host.launch import ForkLauncher, SpawnLauncher
from rlgrade.sandbox.host.program import Program
from rlgrade.sandbox.host.session import ProcessExitedError, StudentError
from rlgrade.sandbox.host.student_process import StudentProcess

needs_tensorflow = pytest.mark.skipif(not find_spec("tensorflow"), reason="needs TensorFlow")


def open_process(directory, code):
    return closing(
        StudentProcess(SpawnLauncher(), directory, Program({"agent.py": code.encode()}, ["agent.py"], [], 2048))
    )


def call_main(process):
    return process.run_attempt(lambda session: session.call("import", "agent").main(), seed=0, seconds=60)


def test_statement_within_timeout_runs_on_every_load(tmp_path):
    code = (
        "import time\nseen = []\nfor _ in [0]:\n    time.sleep(0.3)\n    seen.append(1)\ndef main():\n    return seen"
    )
    with open_process(tmp_path, code) as process:
        assert [call_main(process), call_main(process)] == [[1], [1]]


def test_load_timeout_is_blocker(tmp_path, monkeypatch):
    monkeypatch.setattr(student_process, "LOAD_TIMEOUT_SECONDS", 0.1)
    with open_process(tmp_path, "sum(range(10**9))") as process, pytest.raises(ProcessExitedError) as raised:
        call_main(process)
    assert raised.value.failure.blocker.kind == "slow-statement"


@pytest.mark.content
@needs_tensorflow
def test_tensorflow_graph_error_reports_only_its_cause(tmp_path):
    code = """
import tensorflow as tf
def pick(values):
    return tf.gather(values, [9])
def main(function):
    return tf.function(function, autograph=False)(tf.zeros(3))
unnamed = lambda values: pick(values)
"""

    def work(session):
        agent = session.call("import", "agent")
        for function in (agent.pick, agent.unnamed):
            with pytest.raises(StudentError) as raised:
                agent.main(function)
            assert str(raised.value) == "InvalidArgumentError: indices[0] = 9 is not in [0, 3)"
            assert raised.value.failure.location.line == 6

    with open_process(tmp_path, code) as process:
        process.run_attempt(work, seed=0, seconds=60)


AGENT = b"""
import itertools
SIZE = sum(range(10**4))
results = sum(itertools.islice(itertools.count(), 10**10))
def get_size(): return SIZE
def get_results(): return results
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the fork server")
def test_slow_statement_is_skipped_once_and_blocks_only_its_names(tmp_path, monkeypatch):
    monkeypatch.setattr(student_process, "STATEMENT_TIMEOUT_SECONDS", 0.3)
    program = Program({"agent.py": AGENT}, ["agent.py"], [], 2048)
    sessions = []

    def call_function(name):
        def work(session):
            sessions.append(session)
            return getattr(session.call("import", "agent"), name)()

        return process.run_attempt(work, seed=0, seconds=60)

    with (
        closing(ForkLauncher(tmp_path, "none", [])) as launcher,
        closing(student_process.StudentProcess(launcher, tmp_path, program)) as process,
    ):
        assert call_function("get_size") == sum(range(10**4))
        with pytest.raises(StudentError) as raised:
            call_function("get_results")
        assert raised.value.failure.blocker.kind == "slow-statement"
        assert [failure.location.line for failure in process.build_suite_result([]).load_failures] == [4]
    assert len(set(sessions)) == 2
