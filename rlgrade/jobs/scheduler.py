"""Keeping a pool busy with the jobs that tasks require, and running no job twice."""

import heapq
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import Any, Protocol

from rlgrade.jobs.cache import JobCache, JobContext
from rlgrade.jobs.jobs import Job, RunJob, WorkerSetup
from rlgrade.jobs.pool import JobPool
from rlgrade.model.job_results import GraderFailure, JobResult

JobResults = Mapping[Hashable, JobResult]  # By the key that the task gave each job.


class Task(Protocol):
    """A source of jobs, which may depend on the results of its earlier ones."""

    @property
    def context(self) -> JobContext: ...

    def get_required_jobs(self, results: JobResults, /) -> Mapping[Hashable, Job]:
        """Return the jobs that are required, given the `results` so far. The task is done when none of them is new."""
        ...


@dataclass(eq=False)
class TaskState[T: Task]:
    """A `task`, with the results so far and the cache keys of all its jobs. `index` orders the tasks."""

    task: T
    index: int
    results: dict[Hashable, JobResult] = field(default_factory=dict)
    cache_keys: dict[Hashable, str] = field(default_factory=dict)


@dataclass
class JobCounts:
    """How many jobs have been run, have had their result reused, and are in the pool."""

    finished: int = 0
    reused: int = 0
    running: int = 0
    cpu_seconds: float = 0


class Scheduler:
    """Runs tasks on `pool`, with results from `cache` where it has them."""

    def __init__(self, pool: JobPool, cache: JobCache) -> None:
        self._pool, self._cache = pool, cache
        self.on_progress: Callable[[JobCounts], None] | None = None  # Called whenever `counts` may have changed.
        self.counts = JobCounts()
        self._sequence = itertools.count()
        self._queue: list[tuple[tuple[float, int, int], str, WorkerSetup, Job]] = []  # A heap, by priority.
        self._waiters: dict[str, list[tuple[TaskState[Any], Hashable]]] = {}  # By cache key.
        self._completions: SimpleQueue[tuple[str, JobResult | BaseException]] = SimpleQueue()

    def run[T: Task](self, tasks: Iterable[T]) -> Iterator[TaskState[T]]:
        """Yield each of `tasks` when it is done. Few are active at once, so memory does not grow with their number."""
        remaining_tasks, active_count = iter(tasks), 0
        while True:
            while active_count < 32 + 4 * self._pool.size and (task := next(remaining_tasks, None)):
                state = TaskState(task, next(self._sequence))
                if self._advance_task(state):
                    yield state
                else:
                    active_count += 1
                    self._submit_jobs()
            if not active_count:
                return
            done_states = self._wait_for_job()
            self._submit_jobs()
            active_count -= len(done_states)
            yield from done_states

    def _wait_for_job(self) -> list[TaskState[Any]]:
        """Give the next result to all tasks that wait for it, and return those that are now done."""
        cache_key, result = self._completions.get()
        if isinstance(result, BaseException):
            raise result
        waiters = self._waiters.pop(cache_key)
        self.counts.finished += 1
        self.counts.running -= 1
        self.counts.reused += len(waiters) - 1
        self.counts.cpu_seconds += getattr(result, "cpu_seconds", 0)
        done_states = []
        for state, key in waiters:
            state.results[key] = result
            if self._advance_task(state):
                done_states.append(state)
        return done_states

    def _advance_task(self, state: TaskState[Any]) -> bool:
        """Request the jobs that the task of `state` now requires, and return whether it is done.

        A task is asked only once it has all its results, so that its jobs do not depend on which finished first.
        """
        while len(state.results) == len(state.cache_keys):
            required_jobs = state.task.get_required_jobs(state.results)
            new_jobs = {key: job for key, job in required_jobs.items() if key not in state.cache_keys}
            if not new_jobs:
                return True
            for key, job in new_jobs.items():
                self._request_job(state, key, job)
        return False

    def _request_job(self, state: TaskState[Any], key: Hashable, job: Job) -> None:
        cache_key = state.cache_keys[key] = state.task.context.compute_cache_key(job)
        if cache_key in self._waiters:
            self._waiters[cache_key].append((state, key))
        elif result := self._cache.get(cache_key):
            state.results[key] = result
            self.counts.reused += 1
        else:
            self._waiters[cache_key] = [(state, key)]
            # Long jobs go first, and then those of the earliest task, so that tasks finish one after another.
            time_limit = job.scenario.time_limit if isinstance(job, RunJob) else 0
            priority = -time_limit, state.index, next(self._sequence)
            heapq.heappush(self._queue, (priority, cache_key, state.task.context.setup, job))

    def _submit_jobs(self) -> None:
        """Give each worker a second job, so that it is not idle while a report is written."""
        while self._queue and self.counts.running < 2 * self._pool.size:
            _, cache_key, setup, job = heapq.heappop(self._queue)
            self.counts.running += 1
            self._pool.submit(setup, job).add_done_callback(partial(self._store_result, cache_key))
        if self.on_progress:
            self.on_progress(self.counts)

    def _store_result(self, cache_key: str, future: Future[JobResult]) -> None:
        """Cache a result as soon as it exists, on the pool's thread."""
        try:
            result = future.result()
            if not isinstance(result, GraderFailure):
                self._cache.put(cache_key, result)
            self._completions.put((cache_key, result))
        except BaseException as error:
            self._completions.put((cache_key, error))
