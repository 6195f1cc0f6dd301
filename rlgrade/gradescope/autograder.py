"""The entry points that run in Gradescope's container."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import msgspec

from rlgrade.course import Assignment, Course
from rlgrade.course.catalogue import build_variant
from rlgrade.errors import CommandError
from rlgrade.files import write_atomically
from rlgrade.gradescope.results import build_final_results, build_practice_entries, build_unfinished_results
from rlgrade.grading.grader import Grader, open_grader
from rlgrade.jobs.cache import JobCache
from rlgrade.jobs.machine import get_default_pool_size
from rlgrade.model.bundle import Bundle
from rlgrade.model.decisions import DeadlineExtension
from rlgrade.model.grading import GradedSubmission, GradingOptions
from rlgrade.model.record import Record
from rlgrade.model.submission import Submission
from rlgrade.sandbox.host.scratch import open_scratch_directory
from rlgrade.sandbox.host.self_test import verify_confinement
from rlgrade.scoring import Decisions
from rlgrade.submissions import from_directory, from_files

AUTOGRADER_ROOT = Path("/autograder")
SETTINGS_FILE = "settings.json"
_PRACTICE_SECRET = "practice"


class AutograderSettings(Record):
    """The options that are fixed when the zip is built."""

    assignment: str
    secret: str
    practice: bool  # Whether students are shown a training run on a practice seed.
    workers: int
    worker_mb: int
    leaderboard: bool = False  # Whether students are shown their results on the class's seeds, at once.


class AssignmentMetadata(Record):
    """The dates of the assignment, for the class or for one user."""

    due_date: datetime | None = None


class UserMetadata(Record):
    """One author of the submission."""

    assignment: AssignmentMetadata | None = None


class SubmissionMetadata(Record):
    """The fields that are read from Gradescope's submission_metadata.json."""

    created_at: datetime
    assignment: AssignmentMetadata | None = None
    users: list[UserMetadata] = []

    @property
    def latest_due_date(self) -> datetime | None:
        """The latest due date that Gradescope has for any of the authors."""
        dates = [self.assignment, *(user.assignment for user in self.users)]
        return max((metadata.due_date for metadata in dates if metadata and metadata.due_date), default=None)


def main(root: Path = AUTOGRADER_ROOT) -> None:
    """Grade the submission under `root` twice, in separate processes, so that the practice results leak no secret."""
    with _open_grader(root) as (settings, assignment, grader):
        bundle, pool = assignment.bundle, grader.pool
        print(f"Confinement: {pool.confinement}. Workers: {pool.size}. CPU: {pool.cpu_type}.", flush=True)
        submission = from_directory("submission", bundle, root / "submission")
        practice_options = GradingOptions(bundle.to_public(), train=settings.practice, practice_seed_count=1)
        practice_entries = build_practice_entries(
            _grade_submission(grader, practice_options, submission, _PRACTICE_SECRET)
        )
        _write_results(root, build_unfinished_results(practice_entries))
        lateness = _read_lateness(bundle, root)
        graded = _grade_submission(grader, GradingOptions(bundle), submission, settings.secret, lateness)
        _write_results(root, build_final_results(practice_entries, graded, settings.leaderboard))


def verify_reference(root: Path = AUTOGRADER_ROOT) -> None:
    """Exit with an error unless the reference under `root` passes its checks in this image."""
    with _open_grader(root) as (_, assignment, grader):
        submission = from_files("reference", assignment.bundle, build_variant(assignment, "reference"))
        items = _grade_submission(grader, GradingOptions(assignment.bundle, train=False), submission, "").result.items
    checked_ids = {item.id for item in assignment.spec.items if item.checks}
    failed_items = [item for item in items if item.id in checked_ids and item.status not in ("passed", "pending")]
    if failed_items:
        messages = (f"{item.title}: {item.message}" for item in failed_items)
        sys.exit("\n".join(["The reference does not pass its checks in this image.", *messages]))
    print("The reference passes its checks.")


@contextmanager
def _open_grader(root: Path) -> Iterator[tuple[AutograderSettings, Assignment, Grader]]:
    settings = msgspec.json.decode((root / "source" / SETTINGS_FILE).read_bytes(), type=AutograderSettings)
    course = Course(root / "source" / "course")
    jobs = min(settings.workers, get_default_pool_size(settings.worker_mb))
    try:
        verify_confinement([str(root)], root / "source" / SETTINGS_FILE)
    except CommandError as error:
        sys.exit(f"This image cannot grade. {error}")
    with (
        open_scratch_directory() as cache_directory,
        open_grader(course, JobCache(cache_directory), private_paths=[root], worker_count=jobs) as grader,
    ):
        yield settings, course[settings.assignment], grader


def _grade_submission(
    grader: Grader, options: GradingOptions, submission: Submission, secret: str, decisions: Decisions = ()
) -> GradedSubmission:
    [graded] = grader.run_and_score_tasks([grader.create_task(options, submission, secret, decisions)])
    return graded


def _read_lateness(bundle: Bundle, root: Path) -> list[DeadlineExtension]:
    """Return the submission time as a decision. A later due date on Gradescope counts as an extension."""
    if not bundle.spec.late:
        return []
    metadata = msgspec.json.decode((root / "submission_metadata.json").read_bytes(), type=SubmissionMetadata)
    is_extended = metadata.latest_due_date and metadata.latest_due_date > bundle.spec.late.deadline
    return [DeadlineExtension(due=metadata.latest_due_date if is_extended else None, submitted=metadata.created_at)]


def _write_results(root: Path, results: dict[str, object]) -> None:
    write_atomically(root / "results" / "results.json", msgspec.json.encode(results))
