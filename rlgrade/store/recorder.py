"""Records a grading of a class in the output directory while it runs. People may review at the same time."""

import shutil
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

from msgspec.structs import replace

from rlgrade.model.bundle import Bundle
from rlgrade.model.decisions import APPEAL_ITEM, DecisionKey
from rlgrade.model.grading import GradingOptions, GradingRecord, TimeLimitResults
from rlgrade.model.job_results import SubmissionResults
from rlgrade.model.results import ClassResults, Result
from rlgrade.model.submission import Submission
from rlgrade.scoring import Decisions, score_submission
from rlgrade.scoring.metrics import record_custom_metrics
from rlgrade.store.changes import describe_changes, log_changes
from rlgrade.store.database import Database
from rlgrade.store.directory import LogFunction, OutputDirectory, get_current_user, get_report_path
from rlgrade.store.history import DecisionHistory, read_history, save_history
from rlgrade.store.plugins import load_plugins
from rlgrade.store.publish import (
    publish_class,
    publish_reports,
    remove_reports,
    store_staff_notes,
    write_class_page,
    write_report,
)
from rlgrade.store.sync import SyncRound, activate_plugins, log_warnings

_PROVISIONAL_DIRECTORY = "provisional"  # Separate from the reports that students get.


class ResultRecorder:
    """Stores final results. Call `begin`, then `add_submission` and `flush` as jobs finish, and then `finish`.

    `secret` is the course's, or empty if the grading has no training.
    """

    def __init__(self, directory: OutputDirectory, database: Database, log: LogFunction, secret: str) -> None:
        self._directory, self._database, self._log, self._secret = directory, database, log, secret
        self._bundle_versions: dict[str, str] = {}  # By assignment.
        self._batch: list[tuple[GradingOptions, Submission, list[TimeLimitResults], float | None]] = []
        self.previous_results = database.get_class_results()

    @property
    def has_batch(self) -> bool:
        """Whether any submission has been added since the last `flush`."""
        return bool(self._batch)

    def begin(self, expected_bundles: Mapping[str, Bundle]) -> DecisionHistory:
        """Import the sheets and return the history. `expected_bundles` maps the ids that are about to be graded.

        This comes first, because the sheets' scores are about the work that the new download may replace.
        """
        with self._database.transaction():
            sync = SyncRound(self._directory, self._database, self._log, expected_bundles)
        sync.require_no_errors()
        return sync.history

    def add_submission(
        self,
        options: GradingOptions,
        submission: Submission,
        result_sets: list[TimeLimitResults],
        appeal_time_limit: float | None,
    ) -> None:
        """Queue `submission`, with its `result_sets` under `options` and any newly granted `appeal_time_limit`."""
        result_sets = [record_custom_metrics(options, result_set) for result_set in result_sets]
        self._batch.append((options, submission, result_sets, appeal_time_limit))

    def flush(self) -> list[Result]:
        """Store the queued submissions, and return their results. `publish_reports` scores them and writes reports."""
        directory, database = self._directory, self._database
        with database.transaction():
            history = read_history(directory, database)
            for options, submission, result_sets, appeal_time_limit in self._batch:
                self._store_submission(options, submission, result_sets)
                if appeal_time_limit:  # It is stored as a decision, so that every later grading applies it.
                    key = DecisionKey(submission.assignment, submission.id, APPEAL_ITEM)
                    code_hash = submission.content_hashes[0]
                    appeal = replace(history.get_manual_score(key), score=appeal_time_limit, content_hash=code_hash)
                    history.record_decision(key, appeal, f"{get_current_user()} with --time-limit")
            save_history(directory, database, history)
        ids = {submission.id for _, submission, _, _ in self._batch}
        self._batch = []
        with database.transaction():  # A second transaction, so that no report is ever newer than the database.
            publish_reports(directory, database, read_history(directory, database))
            return database.list_results(ids)

    def finish(self, summary: ClassResults, ids: Collection[str]) -> ClassResults:
        """Publish the class that consists of `ids`, with `summary`, and return its results."""
        directory, database = self._directory, self._database
        with activate_plugins(directory, database, self._log) as plugins, database.transaction():
            for id in database.remove_gradings_except(ids):
                remove_reports(directory, id)
            sync = SyncRound(directory, database, self._log)
            sync.finish()
            sync.apply_plugins(plugins)
            if self.previous_results:
                current_results = replace(summary, submissions=list(sync.results.values()))
                summary = replace(summary, changes=describe_changes(self.previous_results, current_results))
            database.set_class_summary(summary)
            results = publish_class(directory, database, sync.history)
            log_changes(directory, summary.changes)
        log_warnings(results, sync.history, self._log)
        sync.require_no_errors()
        return results

    def _store_submission(
        self, options: GradingOptions, submission: Submission, result_sets: list[TimeLimitResults]
    ) -> None:
        database, assignment = self._database, submission.assignment
        if assignment not in self._bundle_versions:
            self._bundle_versions[assignment] = database.add_bundle(options.bundle)
        version = self._bundle_versions[assignment]
        grading = GradingRecord(version, options.profile, options.train, options.time_limit, result_sets)
        database.add_submission(assignment, submission.id, submission)
        database.add_grading(assignment, submission.id, grading)
        for plugin in load_plugins(self._directory, database):
            plugin.on_submission_stored(options.bundle, submission, self._secret)


class ProvisionalPage:
    """The class page during a grading. It shows results that lack their training, which are never stored."""

    def __init__(self, directory: OutputDirectory, database: Database) -> None:
        self._directory, self._database = directory, database
        self._results: dict[str, Result] = {}
        self._trained = {
            (result.assignment, result.id)
            for result in database.list_results()
            if not any(item.is_training_skipped for item in result.items)
        }

    def needs_provisional_result(self, assignment: str, id: str) -> bool:
        """Return whether submission `id` of `assignment` has no earlier result with training to show meanwhile."""
        return (assignment, id) not in self._trained

    def add_result(
        self, options: GradingOptions, submission: Submission, job_results: SubmissionResults, decisions: Decisions
    ) -> None:
        """Score `submission` from its `job_results` so far, and write its provisional report."""
        graded = score_submission(options, submission, job_results, decisions)
        path = f"{_PROVISIONAL_DIRECTORY}/{PurePosixPath(get_report_path(submission.id)).name}"
        self._results[submission.id] = write_report(self._directory, graded, path)
        with self._database.transaction():
            store_staff_notes(self._database, graded, decisions)

    def discard_result(self, id: str) -> None:
        """Stop showing the provisional result of submission `id`."""
        self._results.pop(id, None)

    def write_page(self, summary: ClassResults, ids: Collection[str]) -> None:
        """Write the class page with `summary`, for the class that will consist of `ids`."""
        with self._database.transaction():
            results_by_id = {result.id: result for result in self._database.list_results()} | self._results
            results = [results_by_id[id] for id in sorted(ids) if id in results_by_id]
            write_class_page(self._directory, self._database, replace(summary, submissions=results))
            self._database.set_value("published", False)

    def remove_reports(self) -> None:
        """Delete all provisional reports."""
        shutil.rmtree(self._directory.path / _PROVISIONAL_DIRECTORY, ignore_errors=True)
