"""The process that runs one assignment's jobs: a pytest session that collects the checks once, and then serves jobs."""

import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from rlgrade.checks.runner import CheckRunner, configure_pytest, get_check_name
from rlgrade.checks.suite import create_localizers, run_checks
from rlgrade.errors import GraderError
from rlgrade.extensions import JOB_HANDLERS, load_extensions
from rlgrade.files import write_tree
from rlgrade.jobs.jobs import CheckJob, Job, RunJob, WorkerSetup
from rlgrade.jobs.machine import get_cpu_type, hash_engine
from rlgrade.model.grading import GradingOptions
from rlgrade.model.job_results import CheckSuiteResult, GraderFailure, JobResult, MachineInfo, RunMetrics, RunResult
from rlgrade.referee.referee import EarlyStopping
from rlgrade.referee.replay import ReplayRenderer
from rlgrade.referee.training import run_training
from rlgrade.sandbox.host.launch import ForkLauncher, Launcher, SpawnLauncher
from rlgrade.sandbox.host.program import Program, build_program
from rlgrade.sandbox.host.student_process import StudentProcess
from rlgrade.sandbox.host.subprocesses import serve_requests
from rlgrade.scoring.training import is_stop_condition_met

type JobHandler = Callable[[Job, JobRunner], CheckSuiteResult | RunResult | None]  # None declines the job.


class JobRunner:
    """A pytest plugin that serves the jobs of `setup` in `directory`, instead of running the collected checks."""

    def __init__(self, setup: WorkerSetup, directory: Path, core: int | None) -> None:
        self._setup, self._core = setup, core
        self.bundle, self.directory = setup.bundle, directory
        self._machine = MachineInfo(get_cpu_type(), setup.library_versions, hash_engine())
        self._public_directory, self._hidden_directory = directory / "course/public", directory / "course/hidden"
        self.check_runner = CheckRunner(setup.bundle.spec, self._hidden_directory)
        self.launcher: Launcher = SpawnLauncher()
        self._renderer = ReplayRenderer(self._public_directory)
        self.checks: list[pytest.Item] = []
        self._collection_errors: list[str] = []

    def run_session(self) -> None:
        """Write the assignment's files, and run pytest until the parent disconnects."""
        write_tree(self._public_directory, self.bundle.files)
        write_tree(self._hidden_directory / "checks", self.bundle.hidden_checks)
        if sys.platform == "linux":
            (self.directory / "home").mkdir()
            private_paths = [*self._setup.private_paths, str(self.directory / "course")]
            self.launcher = ForkLauncher(self.directory / "home", self._setup.confinement, private_paths)
        arguments = configure_pytest(self._public_directory, self._hidden_directory)
        pytest.main([*arguments, "-p", "no:terminal"], [self, self.check_runner])

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            reason = report.longreprtext.splitlines()[-1]
            self._collection_errors.append(f"{Path(report.fspath).name} cannot be loaded: {reason}")

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.checks = session.items
        names = [get_check_name(check) for check in self.checks]
        self._collection_errors += [f"Two checks are named {name}." for name in set(names) if names.count(name) > 1]
        with closing(self.launcher), closing(self._renderer):
            serve_requests(self._serve_job, Job)
        return True

    def _serve_job(self, job: Job) -> JobResult:
        # The student's process inherits this core, where a message costs a third of what it does between two cores.
        process = psutil.Process()
        cores = process.cpu_affinity() if psutil.LINUX else []
        try:
            if cores:
                process.cpu_affinity([process.cpu_num() if self._core is None else self._core])
            return replace(self._run_job(job), machine=self._machine)
        except GraderError as error:
            return GraderFailure(message=str(error))
        except Exception:
            details = traceback.format_exc(-3).replace(str(self.directory), "")
            return GraderFailure(message=f"The grader failed: {details}")
        finally:
            if cores:
                process.cpu_affinity(cores)

    def _run_job(self, job: Job) -> CheckSuiteResult | RunResult:
        """Return the result of `job`, from the first feature that handles it, or else from its checks or training."""
        if isinstance(job, CheckJob) and self._collection_errors:
            raise GraderError(" ".join(self._collection_errors))
        handlers: Sequence[JobHandler] = load_extensions(JOB_HANDLERS)
        for handle in handlers:
            if result := handle(job, self):
                return result
        program = self.build_program(job)
        process = StudentProcess(self.launcher, self.directory, program)
        if isinstance(job, RunJob):
            return self.run_training(job, process)
        localizers = create_localizers(self.check_runner, program, self.bundle.skeleton) if job.localize_faults else []
        return run_checks(self.check_runner, self.checks, process, localizers)

    def build_program(self, job: Job) -> Program:
        """Return the files of `job`, together with the course's code."""
        scenario = job.scenario if isinstance(job, RunJob) else None
        return build_program(self.bundle, job.files, scenario, self.launcher.is_warm)

    def run_training(self, job: RunJob, process: StudentProcess) -> RunResult:
        """Run the scenario of `job` in `process`, until it ends or meets all of the job's stop conditions."""
        options = GradingOptions(self.bundle, job.profile)

        def should_stop(metrics: RunMetrics) -> bool:
            run, conditions = RunResult("decided", metrics), job.stop_conditions
            return bool(conditions) and all(is_stop_condition_met(condition, options, run) for condition in conditions)

        return run_training(
            process,
            job.scenario,
            int(job.seed, 16),
            job.permutation,
            partial(self._renderer.render, job.scenario.env) if job.render_replay else None,
            job.variant,
            EarlyStopping(should_stop, job.previous_evaluations),
            self.bundle.spec.telemetry if job.scenario.is_interactive and not job.variant else None,
        )
