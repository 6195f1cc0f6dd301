"""Worker processes on this machine, each driven by one thread."""

import os
import shutil
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

from rlgrade.jobs.jobs import Job, WorkerSetup
from rlgrade.jobs.machine import get_cpu_type
from rlgrade.model.job_results import GraderFailure, JobResult, RunResult
from rlgrade.sandbox.child.confine import Confinement
from rlgrade.sandbox.host.launch import LIBRARY_ENVIRONMENT
from rlgrade.sandbox.host.scratch import create_scratch_directory, remove_directory, remove_stale_scratch_directories
from rlgrade.sandbox.host.subprocesses import Subprocess, SubprocessError

_MAX_ATTEMPTS = 3
_MAX_WORKERS = 2  # In each slot.


class JobPool(Protocol):
    """Runs up to `size` jobs at once."""

    cpu_type: str
    confinement: Confinement
    size: int

    def submit(self, setup: WorkerSetup, job: Job) -> Future[JobResult]:
        """Queue `job` for a worker that has `setup`."""
        ...

    def close(self) -> None:
        """Cancel all jobs, and stop the workers."""
        ...


class LocalPool:
    """A JobPool with `size` slots on this machine, whose sandboxes use `confinement`."""

    def __init__(self, size: int, confinement: Confinement) -> None:
        remove_stale_scratch_directories()
        self.size, self.confinement, self.cpu_type = size, confinement, get_cpu_type()
        cores = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
        # If there are more cores than slots, the kernel knows best which are idle, so workers choose one for each job.
        self._slots = [WorkerSlot(cores[index] if size == len(cores) else None) for index in range(size)]
        self._local = threading.local()
        free_slots = list(self._slots)
        self._threads = ThreadPoolExecutor(size, initializer=lambda: setattr(self._local, "slot", free_slots.pop()))

    def submit(self, setup: WorkerSetup, job: Job) -> Future[JobResult]:
        """Queue `job` for a worker that has `setup`."""
        return self._threads.submit(lambda: self._local.slot.run_job(setup, job))

    def close(self) -> None:
        """Cancel all jobs, and stop the workers."""
        for slot in self._slots:
            slot.cancel()
        self._threads.shutdown(cancel_futures=True)
        for slot in self._slots:
            slot.close()


class WorkerSlot:
    """Runs one job at a time, on `core` if that is set. It keeps the workers of its most recent setups."""

    def __init__(self, core: int | None = None) -> None:
        self._core = core
        self._workers: dict[str, _WorkerProcess] = {}  # By the version of their setup, most recent last.
        self._lock = threading.Lock()
        self._is_cancelled = False

    def run_job(self, setup: WorkerSetup, job: Job) -> JobResult:
        """Run `job` with `setup`. Retry a GraderFailure with a new worker, and retry once a run that timed out idle."""
        for attempt in range(_MAX_ATTEMPTS):
            try:
                result = self._get_worker(setup).run_job(job)
            except OSError as error:
                result = GraderFailure(message=f"A worker could not start: {error}")
            if isinstance(result, GraderFailure):
                self._close_worker(setup.version)
            elif attempt or not (isinstance(result, RunResult) and result.exit_reason == "asleep"):
                break
        return result

    def cancel(self) -> None:
        """Stop the current job, and refuse further ones. This is the only method that other threads may call."""
        with self._lock:
            self._is_cancelled = True
            for worker in self._workers.values():
                worker.process.kill()

    def close(self) -> None:
        """Stop all workers."""
        for version in list(self._workers):
            self._close_worker(version)

    def _get_worker(self, setup: WorkerSetup) -> _WorkerProcess:
        with self._lock:
            if self._is_cancelled:
                raise InterruptedError("Grading was stopped.")
            worker = self._workers.pop(setup.version, None) or _WorkerProcess(setup, self._core)
            self._workers[setup.version] = worker
        if len(self._workers) > _MAX_WORKERS:
            self._close_worker(next(iter(self._workers)))
        return worker

    def _close_worker(self, version: str) -> None:
        with self._lock:
            worker = self._workers.pop(version, None)
        if worker:
            worker.close()


class _WorkerProcess:
    """A subprocess that runs a `JobRunner`, and its scratch directory."""

    def __init__(self, setup: WorkerSetup, core: int | None) -> None:
        self._directory = create_scratch_directory()
        self.process = Subprocess(
            _serve_jobs,
            setup,
            core,
            directory=self._directory,
            environment=LIBRARY_ENVIRONMENT | {"MUJOCO_GL": "disable"},
            process_group=0,  # Ctrl-C must not reach student code, where it would look like a crash.
        )

    def run_job(self, job: Job) -> JobResult:
        try:
            return self.process.send_request(job, JobResult)
        except SubprocessError as error:
            if not shutil.disk_usage(self._directory).free:  # The worker's log is then empty too.
                return GraderFailure(message=f"The disk that holds {self._directory.parent} is full. Free some space.")
            return GraderFailure(message=f"A worker stopped. {str(error)[-500:]}".strip())

    def close(self) -> None:
        self.process.close()
        remove_directory(self._directory)


def _serve_jobs(setup: WorkerSetup, core: int | None) -> None:
    from rlgrade.jobs.worker import JobRunner  # Only the subprocess needs to import pytest.

    JobRunner(setup, Path.cwd(), core).run_session()
