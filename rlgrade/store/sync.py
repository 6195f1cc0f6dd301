"""Opens an output directory, and synchronizes its database, sheets and published files. No student code runs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from rlgrade.errors import CommandError
from rlgrade.model.bundle import Bundle
from rlgrade.model.decisions import ManualScore
from rlgrade.model.results import ClassResults
from rlgrade.store.changes import describe_changes, log_changes
from rlgrade.store.database import SCHEMA_VERSION, Database
from rlgrade.store.directory import LogFunction, OutputDirectory
from rlgrade.store.extensions_sheet import import_extensions
from rlgrade.store.history import DecisionHistory, read_history, save_history
from rlgrade.store.marks_sync import MarksSync
from rlgrade.store.migrations.format_1 import import_format_1, require_known_format
from rlgrade.store.migrations.format_2 import migrate_database
from rlgrade.store.plugins import DirectoryPlugin, load_plugins
from rlgrade.store.publish import publish_class, publish_reports
from rlgrade.text import format_count, format_list

_MAX_REPORTED_ERRORS = 10


class SyncRound:
    """One synchronization, inside one transaction. Creating it imports the journal and the sheets of manual scores.

    The caller may add decisions to `history`, and then calls `finish`. `expected_bundles` has the bundle of each
    submission id that is about to be graded.
    """

    def __init__(
        self,
        directory: OutputDirectory,
        database: Database,
        log: LogFunction,
        expected_bundles: Mapping[str, Bundle] | None = None,
    ) -> None:
        self._directory, self._database, self._log = directory, database, log
        self.history = read_history(directory, database)
        self.results = {result.id: result for result in database.list_results()}
        self._marks = MarksSync(directory, database, self.history, self.results, log)
        self._marks.import_sheets(expected_bundles or {}, self._save_decisions)
        self.errors = list(self._marks.errors)  # An invalid row stays in its sheet, and blocks no other row.

    def finish(self) -> None:
        """Import extensions.csv, score the submissions that have changed, and write marks.csv."""
        self._publish_reports()  # Extensions are matched to students through their results.
        try:
            import_extensions(self._directory, self._database, self.history, list(self.results.values()), self._log)
        except CommandError as error:
            self.errors.append(str(error))
        self._publish_reports()
        self._marks.write_sheet()

    def apply_plugins(self, plugins: Sequence[DirectoryPlugin]) -> list[str]:
        """Let `plugins` update the submissions after `finish`, and return the cause of each update."""
        causes = [cause for plugin in plugins if (cause := plugin.update_submissions())]
        if causes:
            self._publish_reports()
        return causes

    def format_errors(self) -> str:
        """Return the first errors in the sheets, one on each line."""
        return "\n".join(self.errors[:_MAX_REPORTED_ERRORS])

    def require_no_errors(self) -> None:
        """Raise CommandError if a sheet has errors. Call it after the transaction, so that valid rows are kept."""
        if self.errors:
            raise CommandError(self.format_errors())

    def _publish_reports(self) -> None:
        self._save_decisions()
        self.results |= {result.id: result for result in publish_reports(self._directory, self._database, self.history)}

    def _save_decisions(self) -> None:
        self._fill_content_hashes()
        save_history(self._directory, self._database, self.history)
        for conflict in self.history.describe_conflicts(self.history.unreported):
            self._log(conflict)
        self.history.unreported = []

    def _fill_content_hashes(self) -> None:
        """Give each manual score that lacks a content hash that of the published work, which its author saw.

        A verdict with the hash of the whole code gets its flag's hash, which covers only what was judged.
        """
        for decision in self.history.list_current():
            score, result = decision.value, self.results.get(decision.id)
            if not (isinstance(score, ManualScore) and score.has_value):
                continue
            if not result or result.assignment != decision.assignment:
                continue
            if not score.content_hash or (score.verdict and score.content_hash == result.code_hash):
                updated = replace(score, content_hash=result.get_content_hashes().get(score.item, score.content_hash))
                if updated != score:
                    self.history.record_decision(decision.key, updated, decision.author)


@contextmanager
def open_database(directory: OutputDirectory, log: LogFunction) -> Iterator[Database]:
    """Open the database of `directory`, first creating it or migrating an earlier release's data if necessary."""
    require_known_format(directory)
    with directory.connect() as database:
        with database.transaction():
            version = database.get_schema_version()
            if version == 0:
                database.create_tables()
                publish_reports(directory, database, import_format_1(directory, database, log))
            elif version < SCHEMA_VERSION:
                migrate_database(database)
        yield database


def refresh_directory(directory: OutputDirectory, database: Database, log: LogFunction) -> ClassResults:
    """Import the sheets of `directory` and publish the class. Raise CommandError afterwards if a row is invalid."""
    with activate_plugins(directory, database, log) as plugins:
        results, sync = sync_class(directory, database, plugins, log)
    log_warnings(results, sync.history, log)
    sync.require_no_errors()
    return results


@contextmanager
def activate_plugins(
    directory: OutputDirectory, database: Database, log: LogFunction
) -> Iterator[list[DirectoryPlugin]]:
    """Yield the plugins of `directory` inside their `wrap_refresh` contexts. Use it outside any transaction."""
    plugins = load_plugins(directory, database)
    with ExitStack() as stack:
        for plugin in plugins:
            stack.enter_context(plugin.wrap_refresh(log))
        yield plugins


def sync_class(
    directory: OutputDirectory, database: Database, plugins: Sequence[DirectoryPlugin], log: LogFunction
) -> tuple[ClassResults, SyncRound]:
    """Run a synchronization with `plugins` and publish the class, in one transaction. Return the results and round."""
    with database.transaction():
        sync = SyncRound(directory, database, log)
        sync.finish()
        previous_results = list(sync.results.values())
        causes = sync.apply_plugins(plugins) if database.get_class_summary() else []
        results = publish_class(directory, database, sync.history)
        if causes and (changes := describe_changes(replace(results, submissions=previous_results), results)):
            log_changes(directory, changes)
            count = format_count(len(changes), "score")
            log(f"{' and '.join(causes)} changed {count}: see changes.log. Export them again.")
    return results, sync


def log_warnings(results: ClassResults, history: DecisionHistory, log: LogFunction) -> None:
    """Log the manual scores in `history` that do not apply to `results`, and the late work with no known time."""
    graded = {(result.assignment, result.id) for result in results.submissions}
    keys = (decision.key for decision in history.list_current() if history.get_manual_score(decision.key).has_value)
    if absent_ids := sorted({key.id for key in keys if (key.assignment, key.id) not in graded}):
        log(f"marks.csv keeps scores for submissions that are not in this grading: {format_list(absent_ids)}.")
    changed_ids = [result.id for result in results.submissions if any(i.has_content_changed for i in result.items)]
    if changed_ids:
        remedy = "Save the score on the review page, or empty the row's `basis` in marks.csv"
        log(f"Work has changed since it was scored. {remedy}, to make it final: {format_list(changed_ids)}.")
    untimed_ids = [
        result.id
        for result in results.submissions
        if not result.needs_submission_time and any(penalty.is_time_unknown for penalty in result.penalties)
    ]
    if untimed_ids:
        remedy = "enter the time in extensions.csv"
        log(f"Labeled late with no time, and given the minimum penalty ({remedy}): {format_list(untimed_ids)}.")
