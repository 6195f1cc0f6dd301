"""Grading catalogue entries for authoring commands, by default on seeds that no class uses."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass

from rlgrade.course import Assignment, Course
from rlgrade.course.catalogue import build_variant, read_catalogue
from rlgrade.errors import CommandError
from rlgrade.grading.grader import Grader, open_grader
from rlgrade.jobs.cache import JobCache, JobContext
from rlgrade.jobs.jobs import Job
from rlgrade.jobs.scheduler import JobCounts
from rlgrade.model.grading import GradedSubmission, GradingOptions
from rlgrade.model.job_results import GraderFailure, JobResult
from rlgrade.model.submission import Submission
from rlgrade.sandbox.host.scratch import get_cache_directory
from rlgrade.submissions import from_files


@dataclass(frozen=True)
class JobBatch:
    """A task for the scheduler with a fixed set of `jobs`, which run the program `entry_name` in `scenario`."""

    context: JobContext
    entry_name: str
    scenario: str
    jobs: dict[Hashable, Job]

    def get_required_jobs(self, results: Mapping[Hashable, JobResult]) -> dict[Hashable, Job]:
        """Return `jobs`, whatever the `results` so far."""
        return self.jobs


def get_trial_secret(seed_set: int = 0) -> str:
    """Return the secret for `seed_set`. Stored calibrations were measured on these seeds."""
    return f"proof {seed_set}"


def open_trial_grader(
    course: Course, jobs: int | None = None, progress: Callable[[JobCounts], None] = lambda counts: None
) -> AbstractContextManager[Grader]:
    """Open a grader for the trusted code of `course`, with `jobs` workers and a `progress` callback.

    It keeps job results in the user's cache, so that an interrupted command resumes.
    """
    return open_grader(
        course, JobCache(get_cache_directory() / "evidence"), worker_count=jobs, trusted=True, on_progress=progress
    )


def build_submissions(assignment: Assignment, names: Iterable[str]) -> list[Submission]:
    """Return a submission for each of `names`: "reference", "skeleton" or a catalogue entry of `assignment`."""
    catalogue = read_catalogue(assignment)
    return [from_files(name, assignment.bundle, build_variant(assignment, name, catalogue)) for name in names]


def grade_entries(
    grader: Grader, assignment: Assignment, names: Iterable[str], train: bool
) -> dict[str, GradedSubmission]:
    """Return the results of `grader` for the entries `names` of `assignment` by name, with training if `train`."""
    options = GradingOptions(assignment.bundle, train=train)
    return grade_submissions(grader, options, build_submissions(assignment, names))


def grade_submissions(
    grader: Grader, options: GradingOptions, submissions: list[Submission], class_secret: str = ""
) -> dict[str, GradedSubmission]:
    """Return the results of `grader` for `submissions` under `options`, without control runs or fault localization."""
    tasks = []
    for submission in submissions:
        secret = class_secret if class_secret and submission.id == "reference" else get_trial_secret()
        tasks.append(grader.create_task(options, submission, secret, run_reference_jobs=False, localize_faults=False))
    results = {graded.result.id: graded for graded in grader.run_and_score_tasks(tasks)}
    for graded in results.values():
        if isinstance(graded.job_results.check_suite, GraderFailure):
            raise CommandError(f"{options.bundle.name}: {graded.job_results.check_suite.message}")
    return {submission.id: results[submission.id] for submission in submissions}
