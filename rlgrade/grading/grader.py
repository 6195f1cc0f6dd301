"""Running the jobs of submissions, on a pool and with a cache."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from rlgrade.course import BUILT_IN_COURSE, Assignment, Course
from rlgrade.course.catalogue import build_variant
from rlgrade.errors import CommandError
from rlgrade.grading.task import GradingTask, find_invalid_keys, merge_results
from rlgrade.jobs.cache import JobCache, JobContext
from rlgrade.jobs.machine import get_default_pool_size
from rlgrade.jobs.pool import JobPool, LocalPool
from rlgrade.jobs.scheduler import JobCounts, Scheduler
from rlgrade.model.bundle import Bundle
from rlgrade.model.grading import GradedSubmission, GradingOptions
from rlgrade.model.job_results import SubmissionResults
from rlgrade.model.submission import Submission
from rlgrade.packages import format_install_command, list_missing_packages
from rlgrade.sandbox.child.confine import Confinement, select_confinement
from rlgrade.scoring import Decisions, score_submission
from rlgrade.submissions import from_files

_LIBRARIES_MB = 700


class Grader:
    """Runs tasks for `course` on `pool`, whose sandboxes must not read `private_paths`. Use `open_grader`."""

    def __init__(self, course: Course, pool: JobPool, cache: JobCache, private_paths: list[str]) -> None:
        self._course, self.pool, self._cache, self._private_paths = course, pool, cache, private_paths
        self.scheduler = Scheduler(pool, cache)
        self._contexts: dict[int, tuple[Bundle, JobContext]] = {}  # By `id(bundle)`, which must therefore stay alive.

    def get_job_context(self, bundle: Bundle) -> JobContext:
        """Return the context for the jobs of `bundle`. Raise CommandError if its packages are not installed."""
        if id(bundle) not in self._contexts:
            if missing := list_missing_packages(bundle.spec.packages):
                command = format_install_command(missing)
                raise CommandError(f"{bundle.name} needs packages that are not installed. Run: {command}")
            full_bundle = (
                bundle.embed_large_files(self._course[bundle.name].large_files) if bundle.large_files else bundle
            )
            context = JobContext(full_bundle, self.pool.confinement, self._private_paths, self.pool.cpu_type)
            self._contexts[id(bundle)] = bundle, context
        return self._contexts[id(bundle)][1]

    def create_task(
        self,
        options: GradingOptions,
        submission: Submission,
        secret: str,
        decisions: Decisions = (),
        *,
        localize_faults: bool = True,
        run_reference_jobs: bool = True,
    ) -> GradingTask:
        """Return the task that grades `submission`. The arguments are the fields of GradingTask."""
        reference_files = load_reference_program(self._course[options.bundle.name])
        context = self.get_job_context(options.bundle)
        return GradingTask(
            options, context, submission, secret, reference_files, decisions, localize_faults, run_reference_jobs
        )

    def run_tasks(self, tasks: Iterable[GradingTask]) -> Iterator[tuple[GradingTask, SubmissionResults]]:
        """Yield each of `tasks` with its job results, in the order in which they finish."""
        for state in self.scheduler.run(tasks):
            for key in find_invalid_keys(state.results):
                self._cache.discard(state.cache_keys[key])
            self.scheduler.counts.reused += len(state.task.stored_results.list_results())
            yield state.task, merge_results(state.results, state.task.stored_results)

    def run_and_score_tasks(self, tasks: Iterable[GradingTask]) -> Iterator[GradedSubmission]:
        """Run and score `tasks`, for callers that have no output directory."""
        for task, job_results in self.run_tasks(tasks):
            yield score_submission(task.options, task.submission, job_results, task.decisions)


@contextmanager
def open_grader(
    course: Course,
    cache: JobCache,
    *,
    private_paths: Sequence[Path] = (),
    worker_count: int | None = None,
    cluster: str | None = None,
    unconfined: bool = False,
    trusted: bool = False,
    on_progress: Callable[[JobCounts], None] | None = None,
) -> Iterator[Grader]:
    """Yield a grader for `course` with `cache`, on the Dask `cluster` or else on `worker_count` local workers.

    Student code can read neither the course nor `private_paths`, unless it is `unconfined`. Code that is `trusted`,
    such as the course's own, runs even where no sandbox is available. `on_progress` is as in Scheduler.
    """
    paths = [str(path.resolve()) for path in (course.root, BUILT_IN_COURSE, course.secret_path, *private_paths)]
    if cluster:
        pool = _create_cluster_pool(cluster, is_confined=not unconfined)
    else:
        confinement = "none" if unconfined else _select_local_confinement(paths, trusted)
        memory_mb = max((spec.memory_mb for spec in course.load_specs(lambda _: None).values()), default=0)
        pool = LocalPool(worker_count or get_default_pool_size(_LIBRARIES_MB + memory_mb), confinement)
    with closing(pool):
        grader = Grader(course, pool, cache, paths)
        grader.scheduler.on_progress = on_progress
        yield grader


@cache
def load_reference_program(assignment: Assignment) -> dict[str, bytes]:
    """Return the reference solution of `assignment`, as the files of a submission."""
    return from_files("reference", assignment.bundle, build_variant(assignment, "reference")).program


def _select_local_confinement(private_paths: list[str], trusted: bool) -> Confinement:
    try:
        return select_confinement(private_paths)
    except CommandError as error:
        if trusted:
            return "none"
        raise CommandError(f"{error} Pass --unconfined only if you trust every submission.") from None


def _create_cluster_pool(address: str, is_confined: bool) -> JobPool:
    try:
        from rlgrade.jobs.cluster import ClusterPool
    except ImportError:
        raise CommandError('--cluster needs Dask. Run: pip install "dask[distributed]"') from None
    return ClusterPool(address, is_confined)
