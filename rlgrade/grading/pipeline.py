"""`grade PATH`: the steps from a class's download to its output directory."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path

from rlgrade.course import Course
from rlgrade.errors import CommandError
from rlgrade.extensions import SUBMISSION_PREPARERS, load_extensions
from rlgrade.files import write_atomically
from rlgrade.grading.grader import Grader, open_grader
from rlgrade.grading.plan import DEMO_SECRET, GradeRequest, GradingPlan
from rlgrade.grading.progress import ProgressListener
from rlgrade.grading.result_batcher import ResultBatcher
from rlgrade.grading.stored_results import KeptResults, StoredResults, is_from_other_machine
from rlgrade.grading.task import GradingTask
from rlgrade.jobs.cache import JobCache
from rlgrade.lms.cohort import Cohort, open_cohort
from rlgrade.model.grading import GradingOptions, TimeLimitResults
from rlgrade.model.job_results import SubmissionResults
from rlgrade.model.results import ClassResults
from rlgrade.model.submission import Submission
from rlgrade.scoring import get_appeal_time_limit
from rlgrade.store.database import Database
from rlgrade.store.directory import LogFunction, OutputDirectory
from rlgrade.store.history import DecisionHistory
from rlgrade.store.recorder import ProvisionalPage, ResultRecorder
from rlgrade.store.sync import open_database
from rlgrade.text import format_count, format_list

# Called once before grading; the last argument is whether the whole class is graded. It returns a function that
# adds the feature's information to one submission.
SubmissionPreparer = Callable[[Course, Cohort, OutputDirectory, Database, bool], Callable[[Submission], Submission]]


def grade_class(
    path: Path,
    course: Course,
    directory: OutputDirectory,
    request: GradeRequest,
    listener: ProgressListener,
    demo_options: dict[str, GradingOptions] | None = None,
) -> ClassResults:
    """Grade the download at `path` against `course` as `request` says, and publish the results in `directory`.

    `listener` is told the progress. `demo_options` are for a sample class, which is trusted and needs no secret.
    """
    log, is_demo = listener.log, bool(demo_options)
    with ExitStack() as stack:
        # 1. Load the assignments, and find each student's files in the download.
        options, secret = (demo_options, DEMO_SECRET) if demo_options else _load_assignments(course, request, log)
        roster = _select_roster(request, directory)
        cohort = stack.enter_context(_open_download(path, course, options, roster, request, directory))
        ids = _select_ids(cohort, request.only, path)

        # 2. Open the output directory, and compare the request with its previous results.
        stack.enter_context(directory.lock_for_grading(log))
        database = stack.enter_context(open_database(directory, log))
        recorder = ResultRecorder(directory, database, log, secret)
        plan = GradingPlan(request, cohort, ids, options, secret, recorder.previous_results)
        read_submission = _make_submission_reader(course, cohort, directory, database, not (is_demo or request.only))
        history = recorder.begin({id: cohort.get_bundle(id) for id in cohort.ids})

        # 3. Start the workers.
        grader = stack.enter_context(_start_workers(path, course, directory, request, is_demo))
        summary = plan.build_summary(grader)
        batcher = ResultBatcher(recorder, ProvisionalPage(directory, database), summary, plan.all_ids, listener)
        grader.scheduler.on_progress = batcher.on_job_counts

        # 4. Run the jobs. The batcher passes their results to `recorder.flush`, which stores them and calls
        # `store.publish.publish_reports`. Scoring happens there, in `scoring.score_submission`.
        stages = _GradingStages(plan, read_submission, history, grader, batcher, listener)
        stages.run_checks_first(directory.path / "index.html")
        stages.run_all_jobs(StoredResults(database, course, plan, summary.conditions_hash))

        # 5. Write the files for the whole class.
        _save_roster(roster, directory, log)
        return batcher.finish()


@dataclass(frozen=True)
class _GradingStages:
    """The two passes over the submissions of `plan`."""

    plan: GradingPlan
    read_submission: Callable[[str], Submission]
    history: DecisionHistory
    grader: Grader
    batcher: ResultBatcher
    listener: ProgressListener

    def run_checks_first(self, page_path: Path) -> None:
        """Run the checks of the submissions that have no score yet, and show provisional results at `page_path`.

        Training takes a hundred times as long. The second pass finds these results in the cache.
        """
        plan, page = self.plan, self.batcher.page
        if not any(options.train and options.scenarios for options in plan.options.values()):
            return
        ids = [id for id in plan.ids if page.needs_provisional_result(plan.cohort.get_bundle(id).name, id)]
        self.listener.on_stage_start("checked", len(ids))
        check_options = {name: dataclasses.replace(options, train=False) for name, options in plan.options.items()}
        submissions = map(self.read_submission, ids)
        tasks = (self.grader.create_task(check_options[entry.assignment], entry, secret="") for entry in submissions)
        for task, job_results in self.grader.run_tasks(tasks):
            submission = task.submission
            decisions = self.history.list_scoring_decisions(submission.assignment, submission.id)
            self.batcher.add_provisional(plan.options[submission.assignment], submission, job_results, decisions)
        if ids:
            self.batcher.write_page()
            self.listener.on_page_ready(page_path)

    def run_all_jobs(self, stored: StoredResults) -> None:
        """Run each submission's jobs, except those whose results `stored` keeps, and pass it to the batcher."""
        plan, log = self.plan, self.listener.log
        self.listener.on_stage_start("graded", len(plan.ids))
        has_times, other_machine_count = False, 0
        for submission, result_sets in self._collect_results(stored):
            options = plan.options[submission.assignment]
            self.batcher.add_final(options, submission, result_sets, plan.appeal_time_limit)
            has_times = has_times or bool(submission.submitted or submission.late or submission.due)
            other_machine_count += is_from_other_machine(
                result_sets, self.grader.get_job_context(options.bundle).machine
            )
        if other_machine_count:
            log(
                f"Kept the results of {format_count(other_machine_count, 'unchanged submission')} from another version "
                "of rlgrade, its libraries or the CPU. To run them again, which can change their scores, pass --rerun."
            )
        if any(options.bundle.spec.late for options in plan.options.values()) and not (has_times or plan.is_partial):
            log(
                "The submissions carry no times, so they count as on time unless you enter times in extensions.csv. "
                "For Moodle, pass its worksheet as --roster."
            )

    def _collect_results(self, stored: StoredResults) -> Iterator[tuple[Submission, list[TimeLimitResults]]]:
        """Yield each submission once all of its tasks are done, with the results of each."""
        pending: dict[str, dict[float | None, TimeLimitResults | None]] = {}  # By id and time limit.

        def iter_tasks() -> Iterator[GradingTask]:
            for submission in map(self.read_submission, self.plan.ids):
                tasks = self._create_tasks(submission, stored.select_results(submission))
                pending[submission.id] = dict.fromkeys(task.options.time_limit for task in tasks)
                yield from tasks

        for task, job_results in self.grader.run_tasks(iter_tasks()):
            result_sets = pending[task.submission.id]
            result_sets[task.options.time_limit] = stored.build_result_set(task.options, job_results)
            if None not in result_sets.values():
                yield task.submission, list(filter(None, pending.pop(task.submission.id).values()))

    def _create_tasks(self, submission: Submission, kept: dict[float | None, KeptResults]) -> list[GradingTask]:
        """Return a task for the class's time limit, and another if `submission` has an appeal."""
        options = self.plan.options[submission.assignment]
        decisions = self.history.list_scoring_decisions(submission.assignment, submission.id)
        appeal_limit = self.plan.appeal_time_limit or get_appeal_time_limit(submission, decisions)
        kept_checks = SubmissionResults(next((entry.job_results.check_suite for entry in kept.values()), None))
        tasks = []
        for time_limit in dict.fromkeys([options.time_limit, appeal_limit or options.time_limit]):
            job_results, frozen = kept.get(time_limit, KeptResults(kept_checks))
            task_options = dataclasses.replace(options, time_limit=time_limit, frozen=frozen)
            task = self.grader.create_task(task_options, submission, self.plan.secret, decisions)
            tasks.append(dataclasses.replace(task, render_replay=True, stored_results=job_results))
        return tasks


def _load_assignments(course: Course, request: GradeRequest, log: LogFunction) -> tuple[dict[str, GradingOptions], str]:
    """Return the options for each assignment, and the secret if there is training."""
    options = {
        name: GradingOptions(bundle, request.profile, request.train, request.time_limit)
        for name, bundle in course.load_bundles(request.assignment, log).items()
    }
    return options, course.load_secret() if request.train else ""


def _select_roster(request: GradeRequest, directory: OutputDirectory) -> Path | None:
    """Return the roster of `request`. For `--only`, default to the one that the rest of the class was graded with."""
    if request.only and not request.roster and directory.roster_path.exists():
        return directory.roster_path
    return request.roster


def _open_download(
    path: Path,
    course: Course,
    options: dict[str, GradingOptions],
    roster: Path | None,
    request: GradeRequest,
    directory: OutputDirectory,
) -> AbstractContextManager[Cohort]:
    bundles = {name: assignment_options.bundle for name, assignment_options in options.items()}
    assume_assignment = bool(request.assignment) or len(course.assignments) == 1
    return open_cohort(path, bundles, roster=roster, ignore=[directory.path], assume_assignment=assume_assignment)


def _select_ids(cohort: Cohort, requested_ids: Sequence[str], path: Path) -> list[str]:
    """Return the `requested_ids` in the order of `cohort`, or all of its ids if none is requested."""
    if unknown_ids := [id for id in requested_ids if id not in cohort.ids]:
        raise CommandError(f"There is no submission `{unknown_ids[0]}` in {path}. It has: {format_list(cohort.ids)}.")
    return [id for id in cohort.ids if id in requested_ids or not requested_ids]


def _make_submission_reader(
    course: Course, cohort: Cohort, directory: OutputDirectory, database: Database, is_full_class: bool
) -> Callable[[str], Submission]:
    """Return a function that reads a submission of `cohort` by id, and applies each SubmissionPreparer."""
    preparers: Sequence[SubmissionPreparer] = load_extensions(SUBMISSION_PREPARERS)
    transforms = [prepare(course, cohort, directory, database, is_full_class) for prepare in preparers]

    def read_submission(id: str) -> Submission:
        submission = cohort.read_submission(id)
        for transform in transforms:
            submission = transform(submission)
        return submission

    return read_submission


def _start_workers(
    path: Path, course: Course, directory: OutputDirectory, request: GradeRequest, is_demo: bool
) -> AbstractContextManager[Grader]:
    return open_grader(
        course,
        JobCache(directory.cache_directory, ignore_existing=request.rerun),
        private_paths=[path, directory.path],
        worker_count=request.worker_count,
        cluster=request.cluster,
        unconfined=request.unconfined,
        trusted=is_demo,
    )


def _save_roster(roster: Path | None, directory: OutputDirectory, log: LogFunction) -> None:
    """Keep a copy of `roster` in `directory`, for `_select_roster`."""
    if roster:
        write_atomically(directory.roster_path, roster.read_bytes())
    elif directory.roster_path.exists():
        directory.roster_path.unlink()
        log("The last grading had --roster, which gives partners and Moodle's late times. This one has none.")
