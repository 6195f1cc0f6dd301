"""A job pool on Dask distributed. Workers get everything by value, so they need no shared file system."""

import logging
import threading
import uuid
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import dask.config
import msgspec
from distributed import Client

from rlgrade.errors import CommandError
from rlgrade.jobs.jobs import Job, WorkerSetup
from rlgrade.jobs.machine import get_cpu_type, get_versions, hash_engine, list_libraries
from rlgrade.jobs.pool import WorkerSlot
from rlgrade.model.job_results import GraderFailure, JobResult
from rlgrade.sandbox.child.confine import Confinement
from rlgrade.sandbox.host.scratch import remove_stale_scratch_directories
from rlgrade.sandbox.host.self_test import verify_confinement

_CONNECT_TIMEOUT_SECONDS, _POLL_INTERVAL_SECONDS = 20, 1
_DISCONNECT_MESSAGE = "The Dask scheduler has disconnected. Finished jobs are kept: restart it, and repeat the command."
_logger = logging.getLogger(__name__)
_slots_lock = threading.Lock()
_slots: dict[WorkerSlot, str | None] = {}  # On a Dask worker: each slot, and the id of the pool that is using it.


@dataclass(eq=False)
class _PendingJob:
    """A job that has no result yet."""

    setup: WorkerSetup
    job: Job
    future: Future[JobResult] = field(default_factory=Future)
    task: Any = None
    workers: frozenset[str] = frozenset()  # The addresses at which `task` may run.


def require_private_connection(address: str) -> None:
    """Raise CommandError if jobs would travel to `address` unencrypted, unless Dask's settings ask for that."""
    scheme, _, location = address.rpartition("://")
    is_encrypted = (scheme or dask.config.get("distributed.comm.default-scheme")) in ("tls", "wss")
    is_local = location.rpartition(":")[0] in ("127.0.0.1", "localhost", "[::1]")
    if not (is_encrypted or is_local or dask.config.get("distributed.comm.require-encryption") is False):
        raise CommandError(
            f"Jobs hold hidden checks and seeds, and {address} is not encrypted. Use a tls:// address. "
            "On a network that no student can reach, set DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=False instead."
        )


class ClusterPool:
    """A JobPool on the Dask scheduler at `address`. If `is_confined`, every worker must have a sandbox.

    It sends a job only to workers that it has verified. A thread dispatches the jobs, as workers join and leave.
    """

    def __init__(self, address: str, is_confined: bool) -> None:
        require_private_connection(address)
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # It logs a traceback for each lost connection.
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        try:
            self._client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise CommandError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
        self._id = uuid.uuid4().hex
        self._setup_tasks: dict[str, Any] = {}  # By the version of the setup.
        self._pending_jobs: set[_PendingJob] = set()
        self._verified_workers: dict[str, set[str]] = {}  # The workers' addresses, by the version of the setup.
        self._rejections: dict[str, str] = {}  # The reason, by the worker's address.
        self._unreported_rejections: list[str] = []
        try:
            self._client.wait_for_workers(1)
            thread_counts = self._client.nthreads()
            machines = self._verify_workers(set(thread_counts), get_versions(), [], None if is_confined else "none")
            self._report_rejections(has_usable_worker=bool(machines))
        except BaseException:
            self._client.close()
            raise
        self.size = sum(thread_counts[worker] for worker in machines)
        self.confinement: Confinement = min(confinement for _, confinement in machines.values())
        self.cpu_type = ", ".join(sorted({cpu for cpu, _ in machines.values()}))
        self._wakeup, self._is_closed = threading.Event(), False
        threading.Thread(target=self._dispatch_until_closed, daemon=True).start()

    def submit(self, setup: WorkerSetup, job: Job) -> Future[JobResult]:
        """Queue `job` for a worker that matches `setup`."""
        pending = _PendingJob(setup, job)
        self._pending_jobs.add(pending)
        self._wakeup.set()
        return pending.future

    def close(self) -> None:
        """Cancel all jobs, stop the workers that ran them, and disconnect."""
        self._is_closed = True
        if self._client.status == "running":
            with suppress(Exception):
                self._client.cancel([pending.task for pending in list(self._pending_jobs) if pending.task])
                self._client.run(_release_slots, self._id, on_error="ignore")
        self._client.close()

    def _dispatch_until_closed(self) -> None:
        while not self._is_closed:
            self._wakeup.wait(_POLL_INTERVAL_SECONDS)
            self._wakeup.clear()
            try:
                self._dispatch_pending_jobs()
            except BaseException as error:  # Its type depends on how far Dask has got in closing the connection.
                failure = error if isinstance(error, CommandError) else CommandError(_DISCONNECT_MESSAGE)
                for pending in list(self._pending_jobs):
                    self._finish_job(pending, failure)

    def _dispatch_pending_jobs(self) -> None:
        """Start each job that is new, or whose workers have all left. With no worker at all, it waits."""
        thread_counts = self._client.nthreads()
        self._rejections = {worker: reason for worker, reason in self._rejections.items() if worker in thread_counts}
        for pending in list(self._pending_jobs):
            if thread_counts and pending.workers.isdisjoint(thread_counts):
                self._start_task(pending, self._find_usable_workers(pending.setup, set(thread_counts)))
        self.size = max(1, sum(count for worker, count in thread_counts.items() if worker not in self._rejections))

    def _find_usable_workers(self, setup: WorkerSetup, connected: set[str]) -> frozenset[str]:
        verified = self._verified_workers.setdefault(setup.version, set())
        verified &= connected
        if unknown := connected - verified - self._rejections.keys():
            libraries = list_libraries(setup.bundle.spec)
            verified.update(self._verify_workers(unknown, setup.library_versions, libraries, setup.confinement))
        self._report_rejections(has_usable_worker=bool(verified))
        return frozenset(verified)

    def _verify_workers(
        self, workers: set[str], expected: dict[str, str], libraries: Sequence[str], confinement: Confinement | None
    ) -> dict[str, tuple[str, Confinement]]:
        """Return the CPU type and confinement of each of `workers` that passes `_verify_worker`. Reject the others."""
        arguments = hash_engine(), expected, libraries, confinement
        replies = self._client.run(_verify_worker, *arguments, workers=sorted(workers), on_error="return")
        for worker, reply in replies.items():
            if isinstance(reply, BaseException):
                reason = reply if isinstance(reply, CommandError) else f"It cannot run rlgrade: {reply!r}"
                self._rejections[worker] = f"The worker at {worker} cannot grade. {reason}"
                self._unreported_rejections.append(self._rejections[worker])
        return {worker: reply for worker, reply in replies.items() if worker not in self._rejections}

    def _report_rejections(self, has_usable_worker: bool) -> None:
        if not has_usable_worker:
            raise CommandError("\n".join(self._rejections.values()))
        while self._unreported_rejections:
            _logger.warning("%s The other workers take its jobs.", self._unreported_rejections.pop(0))

    def _start_task(self, pending: _PendingJob, workers: frozenset[str]) -> None:
        setup, previous_task = pending.setup, pending.task
        if setup.version not in self._setup_tasks:  # A task, unlike scattered data, survives the loss of any worker.
            self._setup_tasks[setup.version] = self._client.submit(bytes, msgspec.msgpack.encode(setup))
        arguments = self._setup_tasks[setup.version], msgspec.msgpack.encode(pending.job), self._id
        pending.task = self._client.submit(_run_job, *arguments, pure=False, workers=sorted(workers))
        pending.workers = workers
        pending.task.add_done_callback(partial(self._on_task_done, pending))
        if previous_task:
            previous_task.cancel()

    def _on_task_done(self, pending: _PendingJob, task: Any) -> None:
        result: JobResult | CommandError
        try:
            result = msgspec.msgpack.decode(task.result(), type=JobResult)
        except BaseException as error:
            if self._client.status == "running":
                result = GraderFailure(message=f"The cluster lost the job: {error!r}")
            else:
                result = CommandError(_DISCONNECT_MESSAGE)
        if task is pending.task:
            self._finish_job(pending, result)

    def _finish_job(self, pending: _PendingJob, result: JobResult | CommandError) -> None:
        try:
            self._pending_jobs.remove(pending)
        except KeyError:  # Another thread has finished it.
            return
        if isinstance(result, CommandError):
            pending.future.set_exception(result)
        else:
            pending.future.set_result(result)


def _verify_worker(
    engine_hash: str, expected: dict[str, str], libraries: Sequence[str], confinement: Confinement | None
) -> tuple[str, Confinement]:
    """Return this worker's CPU type and confinement. Raise CommandError if it differs from the grader.

    `engine_hash` is the grader's, and `expected` has its versions of Python and of `libraries`.
    A `confinement` of None accepts any that works.
    """
    actual = get_versions(libraries)
    differing = sorted(name for name in actual | expected if actual.get(name) != expected.get(name))
    if differing:
        pairs = (f"{name} {actual.get(name, 'missing')}, not {expected.get(name, 'missing')}" for name in differing)
        raise CommandError(f"Its versions differ from the grader's: it has {'; '.join(pairs)}.")
    if engine_hash != hash_engine():
        raise CommandError("Its copy of rlgrade differs from the grader's. Install the same one on both.")
    remove_stale_scratch_directories()
    available: Confinement = "none" if confinement == "none" else verify_confinement([])
    if confinement not in (None, available):
        raise CommandError(f"Its confinement is `{available}`, and this grading uses `{confinement}`.")
    return get_cpu_type(), available


def _run_job(encoded_setup: bytes, encoded_job: bytes, pool_id: str) -> bytes:
    setup = msgspec.msgpack.decode(encoded_setup, type=WorkerSetup)
    with _slots_lock:
        slot = next((slot for slot, owner_id in _slots.items() if owner_id is None), None) or WorkerSlot()
        _slots[slot] = pool_id
    try:
        result = slot.run_job(setup, msgspec.msgpack.decode(encoded_job, type=Job))
        return msgspec.msgpack.encode(result)
    finally:
        with _slots_lock:
            if slot in _slots:
                _slots[slot] = None
            else:
                slot.close()


def _release_slots(pool_id: str) -> None:
    """Stop the slots of `pool_id` and the idle ones, but not those that another pool is using."""
    with _slots_lock:
        for slot, owner_id in list(_slots.items()):
            if owner_id in (None, pool_id):
                del _slots[slot]
                if owner_id:
                    slot.cancel()
                else:
                    slot.close()
    remove_stale_scratch_directories()
