"""Fills a new database from the files that the output directory already has.

The first release had no database. It kept results in results.json, job results in archive/, and manual scores in
marks.csv and marks.log together.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from rlgrade.course import Assignment
from rlgrade.errors import CommandError
from rlgrade.files import compute_digest, write_atomically
from rlgrade.model.blockers import Blocker
from rlgrade.model.bundle import Bundle
from rlgrade.model.decisions import Decision, DecisionKey, ManualScore
from rlgrade.model.grading import GradingRecord, TimeLimitResults
from rlgrade.model.job_results import CheckSuiteResult
from rlgrade.model.record import Record
from rlgrade.model.results import ClassResults, Result
from rlgrade.model.scenario import Profile
from rlgrade.model.submission import Submission
from rlgrade.store.database import Database
from rlgrade.store.directory import LogFunction, OutputDirectory, read_json
from rlgrade.store.history import DecisionHistory, read_history, save_history
from rlgrade.store.marks_sheet import MarksSheet
from rlgrade.store.migrations.freeze import freeze_grading
from rlgrade.submissions.answers import hash_long_answers


class _ResultsHeader(Record):
    format: int = 1


class _ArchivedSubmission(Submission):
    hold_reason: str = msgspec.field(default="", name="held")


class _ArchivedGrading(Record):
    """A file in archive/cases/."""

    submission: _ArchivedSubmission
    assignment_version: str = msgspec.field(name="edition")
    checks_version: str = msgspec.field(name="checks")
    profile: Profile
    train: bool
    time_limit: float | None
    result_sets: list[TimeLimitResults] = msgspec.field(name="trials")


class _LogEntry(Record):
    """A line of marks.log."""

    number: int
    time: datetime
    assignment: str
    id: str
    after: ManualScore
    author: str = "a reviewer"
    revision: str = ""


def require_known_format(directory: OutputDirectory) -> None:
    """Raise CommandError if a later release wrote the results.json in `directory`."""
    if (read_json(directory.results_path, _ResultsHeader) or _ResultsHeader()).format > 1:
        remedy = "Upgrade, or use another directory."
        raise CommandError(f"{directory.path} was written by a later version of rlgrade. {remedy}")


def import_format_1(directory: OutputDirectory, database: Database, log: LogFunction) -> DecisionHistory:
    """Fill the new `database` from the files in `directory`, which are left unchanged, and return the decisions."""
    archive = directory.path / "archive"
    for id in read_json(archive / "ids.json", list[str]) or []:
        database.add_submission("", id, None)
    if results := read_json(directory.results_path, ClassResults):
        database.set_class_summary(results)
        bundle_versions: dict[str, str] = {}
        for result in results.submissions:
            _import_result(archive, database, result, bundle_versions)
    if (archive / "roster.csv").exists():
        write_atomically(directory.roster_path, (archive / "roster.csv").read_bytes())
    history = _import_decisions(directory, database)
    for conflict in history.describe_conflicts(history.unreported):
        log(conflict)
    return history


def _import_result(archive: Path, database: Database, result: Result, bundle_versions: dict[str, str]) -> None:
    """Store `result`. If its grading is not in `archive`, it cannot change until it is graded again.

    `bundle_versions` maps each archived assignment version to its version in `database`, and is updated.
    """
    submission = grading = None
    with suppress(OSError, msgspec.DecodeError, CommandError):
        path = archive / "cases" / compute_digest(result.assignment, result.id)
        archived = msgspec.msgpack.decode(path.read_bytes(), type=_ArchivedGrading)
        if archived.assignment_version not in bundle_versions:
            bundle_versions[archived.assignment_version] = database.add_bundle(_load_bundle(archive, archived, result))
        version = bundle_versions[archived.assignment_version]
        bundle = database.get_bundle(version)
        submission = _upgrade_submission(archived.submission, bundle)
        result_sets = list(map(_conceal_hidden_checks, archived.result_sets))
        grading = GradingRecord(version, archived.profile, archived.train, archived.time_limit, result_sets)
        grading = freeze_grading(grading, bundle, submission, result, is_format_1=True)
    database.add_submission(result.assignment, result.id, submission)
    database.add_grading(result.assignment, result.id, grading)
    database.set_result(result)
    if grading:
        database.set_unscored(result.assignment, result.id)


def _load_bundle(archive: Path, archived: _ArchivedGrading, result: Result) -> Bundle:
    root = archive / "assignments" / archived.assignment_version
    directories = (root / name for name in ("public", "reference", "grader", "template"))
    bundle = Assignment(result.assignment, *directories).bundle
    return replace(bundle, rubric_version=result.rubric_version, checks_version=archived.checks_version)


def _upgrade_submission(submission: _ArchivedSubmission, bundle: Bundle) -> Submission:
    answers_hash = hash_long_answers(bundle.spec, submission.answers)
    flags = [replace(flag, content_hash=answers_hash) if flag.kind == "length" else flag for flag in submission.flags]
    blockers = [Blocker("unreadable", submission.hold_reason)] if submission.hold_reason else []
    return replace(submission, flags=flags, blockers=blockers)


def _conceal_hidden_checks(result_set: TimeLimitResults) -> TimeLimitResults:
    """Return `result_set` without the scored hidden cases that format 1 quoted, which no new report may show."""
    suite = result_set.check_suite
    if not isinstance(suite, CheckSuiteResult) or not any(check.hidden for check in suite.check_results):
        return result_set
    checks = [
        check.redact_details() if check.hidden and check.status != "error" else check for check in suite.check_results
    ]
    return replace(result_set, check_suite=replace(suite, check_results=checks, load_failures=[], output=""))


def _import_decisions(directory: OutputDirectory, database: Database) -> DecisionHistory:
    """Import marks.log and marks.csv. The sheet overrides the first `save_count` entries, even by deleting a row."""
    history = read_history(directory, database)
    rows, save_count = [], 0
    with suppress(CommandError):
        specs = {bundle.name: bundle.spec for bundle in database.list_latest_bundles()}
        sheet = MarksSheet(directory.marks_path, database.get_assignments_by_id(), specs)
        rows, save_count = sheet.rows, sheet.save_count
    base_scores: dict[DecisionKey, ManualScore] = {}
    for entry in _read_log(directory.marks_log_path):
        if entry.revision in history.by_revision:
            continue
        key = DecisionKey(entry.assignment, entry.id, entry.after.item)
        previous = history.get_latest(key)
        replaces = previous.revision if previous else ""
        history.add_decisions([Decision(entry.revision, entry.time, entry.author, *key[:2], entry.after, replaces)])
        if entry.number <= save_count:
            base_scores[key] = entry.after
    for key, base in base_scores.items():
        key_rows = [row for row in rows if row.key == key]
        if not any(row.error for row in key_rows):
            scores = (row.score for row in key_rows)
            edited = max(scores, key=lambda score: score.has_value, default=ManualScore(key.item))
            history.merge_edit(key, base, edited, "a reviewer in marks.csv")
    save_history(directory, database, history)
    return history


def _read_log(path: Path) -> Iterator[_LogEntry]:
    """Yield the entries of the marks.log at `path`, skipping a line that a crash truncated."""
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(msgspec.DecodeError, UnicodeError):
            entry = msgspec.json.decode(line, type=_LogEntry)
            yield replace(entry, revision=entry.revision or "r" + compute_digest(line)[:12])
