"""`grade export`: a copy of the instructor's gradebook with the scores filled in, and a zip of the reports."""

import os
import zipfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from rlgrade.errors import CommandError
from rlgrade.files import write_atomically
from rlgrade.lms.canvas import name_anonymous_report
from rlgrade.lms.cohort import find_majority_assignment
from rlgrade.lms.formats import read_gradebook
from rlgrade.lms.gradebook import Gradebook, UnknownRecipientError, normalize_title
from rlgrade.lms.roster import Person
from rlgrade.model.results import Result
from rlgrade.scoring.flags import list_unconfirmed_penalties
from rlgrade.sheets import CellValue, normalize_header
from rlgrade.store.database import Database
from rlgrade.store.directory import OutputDirectory, get_report_path
from rlgrade.store.sync import open_database, refresh_directory
from rlgrade.text import format_count

ExtraCreditPolicy = Literal["add", "cap", "omit"]


@dataclass(frozen=True)
class ExportOptions:
    """The options of `grade export`."""

    assignment: str | None = None
    column: str | None = None
    extra: ExtraCreditPolicy = "add"  # How extra credit counts.
    scale: bool = False  # Convert the scores to the gradebook's maximum.


@dataclass
class GradebookUpdate:
    """The scores to enter into a gradebook, and the notices for the instructor."""

    cells: dict[tuple[int, int], CellValue] = field(default_factory=dict)  # By (row number, column).
    entries: list[tuple[Person, Result]] = field(default_factory=list)  # One for each of `cells`.
    notices: dict[str, list[str]] = field(default_factory=dict)  # Lines by heading.

    def add_notice(self, heading: str, line: str) -> None:
        """List `line` under `heading`."""
        self.notices.setdefault(heading, []).append(line)


def export_grades(
    output: OutputDirectory, gradebook_path: Path | None, options: ExportOptions, log: Callable[[str], None]
) -> None:
    """Write the reports in `output`, and a filled copy of `gradebook_path` if provided, to `output`'s export/."""
    output.require_results()
    zip_path = output.path / "export" / "reports.zip"
    with output.lock_for_grading(log), open_database(output, log) as database:
        results = refresh_directory(output, database, log).submissions
        if gradebook_path:
            target = zip_path.with_name(gradebook_path.name)
            if target.resolve() == gradebook_path.resolve():
                raise CommandError(f"{gradebook_path} is where the export goes. Give the file that you downloaded.")
            assignment = _select_assignment(results, options.assignment)
            gradebook = _load_gradebook(database, gradebook_path, assignment, options.column)
            update = _fill_gradebook(gradebook, results, assignment, options)
            write_atomically(target, gradebook.sheet.render_edited(update.cells))
            reports = _name_reports_for_lms(database, gradebook, update)
            assignment_results = [result for result in results if result.assignment == assignment]
            scaling = f", scaled to {gradebook.maximum:g}" if options.scale else ""
            summary = [
                f"Wrote {target}: {len(update.cells)} of {len(gradebook.roster.people)} students have a score for "
                f"{assignment} under `{gradebook.title}`{scaling}.",
                _describe_extra_credit(gradebook, assignment_results, options.extra),
                gradebook.get_import_warning(),
                gradebook.UPLOAD_ADVICE,
            ]
        else:
            update = GradebookUpdate()
            reports = _name_reports_by_id(database, results, options.assignment, update)
            summary = [f"{output.path / 'grades.csv'} has the scores, with extra credit in a column of its own."]
        _add_penalty_notices(database, results, update)
        _write_reports_zip(output, reports, zip_path)
    for heading, lines in update.notices.items():
        log(f"{heading} ({len(lines)}):")
        for line in lines:
            log(f"  {line}")
    for line in filter(None, summary):
        log(line)
    log(f"Wrote {zip_path} with {format_count(len(reports), 'report')}.")


def _select_assignment(results: list[Result], requested: str | None) -> str:
    names = [result.assignment for result in results]
    name = requested or find_majority_assignment(names)
    if name not in names:
        raise CommandError(f"The results hold work on {', '.join(sorted(set(names)))}. Name the one to export with -a.")
    return name


def _load_gradebook(database: Database, path: Path, assignment: str, column: str | None) -> Gradebook:
    """Read the gradebook at `path`, and verify that its column is not that of another assignment in `database`."""
    titles = {bundle.name: [bundle.spec.title, bundle.name] for bundle in database.list_latest_bundles()}
    gradebook = read_gradebook(path, titles[assignment], column)
    owners = [name for name in titles if normalize_title(gradebook.title) in map(normalize_header, titles[name])]
    if owners and assignment not in owners:
        cause = f"`{gradebook.title}` is the column of {owners[0]}, not of {assignment}"
        raise CommandError(f"{cause}. Check -a and --column.")
    return gradebook


def _name_reports_for_lms(database: Database, gradebook: Gradebook, update: GradebookUpdate) -> dict[str, Result]:
    """Return the results that `update` enters into `gradebook`, by path in the zip. Omissions become notices."""
    owners = defaultdict(list)
    for student, result in update.entries:
        owners[result.id].append(student)
    reports = {}
    for result in {result.id: result for _, result in update.entries}.values():
        submission = database.get_submission(result.assignment, result.id)
        omitted = defaultdict(list)
        for student in owners[result.id]:
            try:
                reports[gradebook.name_report(submission, student, owners[result.id])] = result
            except UnknownRecipientError as error:
                omitted[str(error)].append(str(student))
        for cause, students in omitted.items():
            heading = f"No report packed, since {gradebook.lms_name} could deliver it to someone else"
            update.add_notice(
                f"{heading}. Send it from reports/ yourself", f"{result.id}, for {', '.join(students)}: {cause}"
            )
    return reports


def _name_reports_by_id(
    database: Database, results: list[Result], assignment: str | None, update: GradebookUpdate
) -> dict[str, Result]:
    """Return the final `results` for `assignment`, by path in the zip. Omissions become notices in `update`."""
    reports = {}
    for result in results:
        if cause := _explain_missing_score(result, assignment or result.assignment):
            update.add_notice("No report yet", f"{result.id}: {cause}")
            continue
        name = get_report_path(result.id).removeprefix("reports/")
        if result.id.startswith("anon_"):  # A gradebook has no anonymous ids, but Canvas accepts these reports.
            name = name_anonymous_report(database.get_submission(result.assignment, result.id)) or name
        reports[name] = result
    return reports


def _add_penalty_notices(database: Database, results: list[Result], update: GradebookUpdate) -> None:
    penalties = {bundle.name: bundle.spec.penalties for bundle in database.list_latest_bundles()}
    for result in results:
        if kinds := sorted({flag.kind for flag in result.flags if flag.pending_penalty}):
            update.add_notice("Pending a verdict on a penalty, in `grade review`", f"{result.id}: {', '.join(kinds)}")
        if kinds := list_unconfirmed_penalties(result.flags, penalties.get(result.assignment, {})):
            heading = "Charged by an earlier release for a flag that no one has confirmed"
            update.add_notice(heading, f"{result.id}: {', '.join(kinds)}")


def _write_reports_zip(output: OutputDirectory, reports: dict[str, Result], path: Path) -> None:
    temporary_path = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(exist_ok=True)
        with zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for name, result in reports.items():
                archive.write(output.path / get_report_path(result.id), name)
        os.replace(temporary_path, path)
    except OSError as error:
        raise CommandError(f"Cannot write {path}: {error.strerror} ({error.filename}).") from None


def _fill_gradebook(
    gradebook: Gradebook, results: Sequence[Result], assignment: str, options: ExportOptions
) -> GradebookUpdate:
    """Return the final scores for `assignment` in `results` under `options`, by row of `gradebook`."""
    _validate_maximum(gradebook, results, assignment, options.scale)
    matches, update = gradebook.match_results(results), GradebookUpdate()
    for student in gradebook.roster.people:
        matched = matches.get(student, [])
        matched = [result for result in matched if result.assignment == assignment] or matched
        old_value = gradebook.get_row(student).get_text(gradebook.column)
        label = f"{student.name} ({student.get_id(gradebook.KEY_KIND)})"
        remark = f" The gradebook's {old_value} stays." if old_value else ""
        if old_value.upper() == "EX":
            update.add_notice("Excused, so not changed", label)
        elif not matched and student.has_attempt:
            update.add_notice("Not in the graded download, so no score", f"{label}: {student.attempt_status}.{remark}")
        elif not matched:
            update.add_notice("No submission, so no score", f"{label}.{remark}" if remark else label)
        elif len(matched) > 1:
            ids = " and ".join(result.id for result in matched)
            update.add_notice("Left blank", f"{label} matches {ids}.{remark}")
        elif cause := _explain_missing_score(matched[0], assignment):
            update.add_notice("Left blank", f"{matched[0].id}: {cause}{remark}")
        else:
            _enter_score(update, gradebook, student, matched[0], options)
    matched_ids = {result.id for matched in matches.values() for result in matched}
    for result in results:
        if result.id not in matched_ids:
            heading = "Matching no row (grading with the gradebook as --roster may help)"
            update.add_notice(heading, f"{result.id}, with {result.score:g} ({result.status})")
    return update


def _explain_missing_score(result: Result, assignment: str) -> str:
    """Return why `result` has no final score for `assignment`, or "" if it has one."""
    if result.assignment != assignment:
        return f"this is work on {result.assignment}."
    if result.status == "complete":
        return ""
    causes = [
        f"{item.id} (changed since it was scored)" if item.has_content_changed else item.id
        for item in result.items
        if item.status == result.status
    ]
    if result.status == "error":
        return f"error in {', '.join(causes)}. Grade it again."
    if result.needs_submission_time:
        causes.append("the submission time, to be entered in extensions.csv")
    return f"pending: {', '.join(causes) or 'a flag has no verdict'}."


def _describe_extra_credit(gradebook: Gradebook, results: Sequence[Result], extra: ExtraCreditPolicy) -> str:
    """Return a sentence on how the extra credit in `results` counts in `gradebook` under the policy `extra`."""
    if not any(result.max_extra for result in results):
        return "There is no extra credit."
    if extra == "omit":
        return "Extra credit is left out."
    if gradebook.ENFORCES_MAXIMUM:
        return f"Extra credit is added, up to the maximum: {gradebook.lms_name} ignores a higher grade."
    if extra == "cap":
        return "Extra credit is added, up to the maximum."
    return "Extra credit is added, and can take a score over the maximum (--extra cap or --extra omit changes that)."


def _validate_maximum(gradebook: Gradebook, results: Sequence[Result], assignment: str, scale: bool) -> None:
    path, title, maximum = gradebook.sheet.path, gradebook.title, gradebook.maximum
    if maximum is None and scale:
        raise CommandError(f"{path} gives no maximum for `{title}`, so there is nothing to scale to.")
    for total in {result.max_score for result in results if result.assignment == assignment}:
        if maximum is not None and not scale and abs(total - maximum) > 0.005:
            raise CommandError(
                f"`{title}` in {path} is out of {maximum:g}, but {assignment} is out of {total:g}. "
                "If it is the right assignment, pass --scale to convert the scores."
            )


def _enter_score(
    update: GradebookUpdate, gradebook: Gradebook, student: Person, result: Result, options: ExportOptions
) -> None:
    maximum = result.max_score if gradebook.maximum is None else gradebook.maximum
    score = result.score if options.extra == "omit" else result.score + result.extra
    if options.scale and result.max_score:
        score = score * maximum / result.max_score
    score = round(score, 2)
    if score > maximum and (options.extra == "cap" or gradebook.ENFORCES_MAXIMUM):
        update.add_notice("Capped at the maximum", f"{result.id}, from {score:g}")
        score = maximum
    old_value = gradebook.get_row(student).get_text(gradebook.column)
    if old_value.strip("-") and not _is_same_number(old_value, score):
        update.add_notice("Replaced", f"{result.id}: {old_value} → {score:g}")
    if student.is_locked:
        update.add_notice(f"Locked in {gradebook.lms_name}, which will ignore the score", result.id)
    if kinds := [flag.kind for flag in result.flags if flag.is_suspicion and not flag.verdict]:
        update.add_notice("Entered, with a flag that no one has reviewed", f"{result.id}: {', '.join(kinds)}")
    update.cells[student.row, gradebook.column] = score
    update.entries.append((student, result))


def _is_same_number(cell: str, score: float) -> bool:
    try:
        return float(cell.replace(",", ".")) == score
    except ValueError:
        return False
