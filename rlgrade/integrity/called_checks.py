"""Finding the checks on code that a training run calls."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

import pytest
from msgspec.structs import replace

from rlgrade.checks.runner import CheckRunner, get_check_name
from rlgrade.jobs.jobs import CheckJob, Job, RunJob
from rlgrade.jobs.worker import JobRunner
from rlgrade.model.job_results import RunResult
from rlgrade.sandbox.host.session import SandboxSession
from rlgrade.sandbox.host.student_process import StudentProcess


class TracedProcess(StudentProcess):
    """Its `called_functions` are those of the submission that the latest attempt called. They are self-reported."""

    called_functions: frozenset[str] = frozenset()

    def run_attempt[T](self, work: Callable[[SandboxSession], T], *args: Any, **keywords: Any) -> T:
        """Run `work` as StudentProcess does with `args` and `keywords`, and record the functions that it calls."""

        def record_call(name: Any) -> None:
            self.called_functions |= {str(name)}

        def trace_work(session: SandboxSession) -> T:
            self.called_functions = frozenset()
            session.handlers["called"] = record_call
            session.call("trace_calls", None)
            return work(session)

        return super().run_attempt(trace_work, *args, **keywords)


def handle_traced_job(job: Job, runner: JobRunner) -> RunResult | None:
    """Run `job` with `runner` and fill in its `called_checks`, if it is a traced run."""
    if not (isinstance(job, RunJob) and job.traced_checks_version):
        return None
    training = TracedProcess(runner.launcher, runner.directory, runner.build_program(job))
    run = runner.run_training(job, training)
    checking = TracedProcess(runner.launcher, runner.directory, runner.build_program(CheckJob(job.files)))
    called_checks = find_called_checks(runner.check_runner, runner.checks, checking, training.called_functions)
    return replace(run, called_checks=called_checks)


def find_called_checks(
    runner: CheckRunner, checks: list[pytest.Item], process: TracedProcess, training_functions: frozenset[str]
) -> list[str]:
    """Return the names of the `checks` that call only `training_functions`, when `runner` runs them in `process`."""
    names = []
    with closing(process):
        for check in checks:
            runner.run_check(check, process)
            if process.called_functions and process.called_functions <= training_functions:
                names.append(get_check_name(check))
    return names
