"""Writes the files that are derived from the database: reports, the class page, grades.csv and results.json."""

import io
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from rlgrade.files import compute_digest, write_atomically
from rlgrade.model.decisions import APPEAL_ITEM, DeadlineExtension, ManualScore
from rlgrade.model.grading import GradedSubmission, GradingOptions
from rlgrade.model.overview import SimilaritySummary, StaffNotes
from rlgrade.model.results import ClassResults, PreAppealResult, Result
from rlgrade.reports.class_page import render_class_page
from rlgrade.reports.grades_csv import format_grades_csv
from rlgrade.reports.student_page import render_student_page
from rlgrade.scoring import Decisions, get_appeal_time_limit, score_submission
from rlgrade.scoring.late import compute_lateness
from rlgrade.scoring.mistakes import attach_advice, find_symptoms
from rlgrade.store.database import Database
from rlgrade.store.directory import OutputDirectory, get_report_path, read_json
from rlgrade.store.history import DecisionHistory, save_history
from rlgrade.store.migrations.format_2 import migrate_decisions
from rlgrade.store.plugins import load_plugins


def score_stored_submission(database: Database, assignment: str, id: str, decisions: Decisions) -> GradedSubmission:
    """Score submission `id` of `assignment` from `database`, under the time limit of any appeal in `decisions`."""
    submission, grading = database.get_submission(assignment, id), database.get_grading(id)
    time_limit = get_appeal_time_limit(submission, decisions) or grading.time_limit
    bundle, frozen = database.get_bundle(grading.bundle_version), grading.get_frozen_result(time_limit)
    options = GradingOptions(bundle, grading.profile, grading.train, time_limit, frozen=frozen, is_stored=True)
    return score_submission(options, submission, grading.get_job_results(time_limit), decisions)


def publish_reports(directory: OutputDirectory, database: Database, history: DecisionHistory) -> list[Result]:
    """Score each outdated submission in `database` with `history`, write its report, and return the new results."""
    results = []
    plugins, advice = load_plugins(directory, database), _refresh_advice(database, history)
    for assignment, id in database.list_unscored():
        decisions = history.list_scoring_decisions(assignment, id)
        graded = score_stored_submission(database, assignment, id, decisions)
        migrate_decisions(database, history, graded)
        if history.unsaved:
            save_history(directory, database, history)
            advice, decisions = _refresh_advice(database, history), history.list_scoring_decisions(assignment, id)
            graded = score_stored_submission(database, assignment, id, decisions)
        result = replace(
            attach_advice(graded.result, store_staff_notes(database, graded, decisions).symptoms, advice),
            before_appeal=_publish_pre_appeal_report(directory, database, graded, decisions),
            decisions_hash=compute_digest(msgspec.json.encode(decisions))[:12] if decisions else "",
        )
        for plugin in plugins:
            result = plugin.annotate_result(result)
        results.append(write_report(directory, replace(graded, result=result), get_report_path(id)))
        database.set_result(results[-1])
    return results


def write_report(directory: OutputDirectory, graded: GradedSubmission, path: str) -> Result:
    """Write the report of `graded` to `path` in `directory`, and return its result with that path."""
    write_atomically(directory.path / path, render_student_page(graded).encode(errors="replace"))
    return replace(graded.result, report=path)


def remove_reports(directory: OutputDirectory, id: str) -> None:
    """Delete the reports of submission `id` from `directory`."""
    for before_appeal in (False, True):
        (directory.path / get_report_path(id, before_appeal)).unlink(missing_ok=True)


def publish_class(directory: OutputDirectory, database: Database, history: DecisionHistory) -> ClassResults:
    """Write the class page, grades.csv and results.json unless they are up to date, and return the results."""
    results = load_class_results(database, history)
    if not results:
        raise directory.make_no_results_error()
    database.require_all_scored()
    if not (database.get_value("published", bool) and directory.results_path.exists()):
        write_atomically(directory.path / "grades.csv", format_grades_csv(results))
        write_class_page(directory, database, results)
        write_atomically(directory.results_path, _format_results_json(results))
        database.set_value("published", True)
    return results


def load_class_results(database: Database, history: DecisionHistory) -> ClassResults | None:
    """Return the class results in `database`, with the open conflicts in `history`."""
    results = database.get_class_results()
    return results and replace(results, conflicts=list(history.describe_conflicts(history.iter_open_conflicts())))


def write_class_page(directory: OutputDirectory, database: Database, results: ClassResults) -> None:
    """Write index.html and the plugins' pages for `results` into `directory`."""
    has_similarity_page = directory.similarity_page_path.exists()
    similarity = read_json(directory.similarity_path, SimilaritySummary) if has_similarity_page else None
    page = render_class_page(results, load_staff_notes(database, results.submissions), similarity)
    write_atomically(directory.path / "index.html", page.encode(errors="replace"))
    for plugin in load_plugins(directory, database):
        plugin.write_pages(results)


def store_staff_notes(database: Database, graded: GradedSubmission, decisions: Decisions) -> StaffNotes:
    """Store and return what the class page needs about `graded`, beyond its result."""
    notes = StaffNotes(list(find_symptoms(graded)), _is_late(graded, decisions), _is_awaiting_training(graded))
    database.set_value(f"staff/{graded.result.id}", notes)
    return notes


def load_staff_notes(database: Database, results: Iterable[Result]) -> dict[str, StaffNotes]:
    """Return the staff notes on `results`, by submission id."""
    return {result.id: database.get_value(f"staff/{result.id}", StaffNotes) or StaffNotes() for result in results}


def _publish_pre_appeal_report(
    directory: OutputDirectory, database: Database, graded: GradedSubmission, decisions: Decisions
) -> PreAppealResult | None:
    """Write the report under the class's time limit if `decisions` grant an appeal, and otherwise delete it."""
    id, path = graded.result.id, get_report_path(graded.result.id, before_appeal=True)
    if not get_appeal_time_limit(graded.submission, decisions):
        (directory.path / path).unlink(missing_ok=True)
        return None
    decisions = [decision for decision in decisions if decision.item != APPEAL_ITEM]
    result = write_report(directory, score_stored_submission(database, graded.result.assignment, id, decisions), path)
    return PreAppealResult(result.status, result.score, result.extra, result.time_limit, result.report)


def _refresh_advice(database: Database, history: DecisionHistory) -> dict[str, str]:
    """Return the advice by cluster name. Where it has changed, mark the members' results as outdated."""
    comments = {
        name: history.get_manual_score(decision.key).comment
        for name, decision in history.get_advice_decisions().items()
    }
    advice = {name: comment for name, comment in comments.items() if comment}
    previous_advice = database.get_value("advice", dict[str, str]) or {}
    if changed_names := {name for name, _ in advice.items() ^ previous_advice.items()}:
        results = database.list_results()
        notes = load_staff_notes(database, results)
        for result in results:
            if any(symptom.group in changed_names for symptom in notes[result.id].symptoms):
                database.set_unscored(result.assignment, result.id)
        database.set_value("advice", advice)
    return advice


def _is_late(graded: GradedSubmission, decisions: Sequence[ManualScore | DeadlineExtension]) -> bool:
    policy = graded.options.bundle.spec.late
    if not policy:
        return graded.submission.late
    extension = next((value for value in decisions if isinstance(value, DeadlineExtension)), DeadlineExtension())
    return compute_lateness(policy, graded.submission, extension) is not None


def _is_awaiting_training(graded: GradedSubmission) -> bool:
    """Return whether an item of `graded` is pending only because its runs have not finished."""
    results = {result.id: result for result in graded.result.items}
    for item in graded.options.bundle.spec.items:
        result = results[item.id]
        needs_runs = not (result.seeds or result.is_training_skipped or result.has_manual_score)
        is_unscored = result.status == "pending" and needs_runs and result.max_manual_score is None
        is_unlocked = all(results[name].status == "passed" for name in item.requires)
        if item.scenario and graded.submission.files and is_unscored and is_unlocked:
            return True
    return False


def _format_results_json(results: ClassResults) -> bytes:
    """Return `results` with one submission on each line. Indenting a large class would need too much memory."""
    summary = msgspec.json.format(msgspec.json.encode(replace(results, submissions=[])), indent=1)
    head, separator, tail = summary.partition(b'"submissions": [')
    buffer = io.BytesIO()
    buffer.write(head + separator)
    for index, result in enumerate(results.submissions):
        buffer.write((b",\n  " if index else b"\n  ") + msgspec.json.encode(result))
    buffer.write(b"\n " + tail + b"\n")
    return buffer.getvalue()
