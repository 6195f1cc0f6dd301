"""extensions.csv: personal deadlines, and submission times that the LMS does not provide.

The sheet is short and has one editor, so it has no revisions. Deleting a row revokes its extension, which is logged.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from rlgrade.errors import CommandError
from rlgrade.files import write_atomically
from rlgrade.model.decisions import EXTENSION_ITEM, DeadlineExtension, DecisionKey
from rlgrade.model.late import LatePolicy
from rlgrade.model.results import Result
from rlgrade.sheets import CellValue, SheetRow, normalize_identifier, read_sheet, render_sheet
from rlgrade.store.database import Database
from rlgrade.store.directory import LogFunction, OutputDirectory, get_file_owner
from rlgrade.store.history import DecisionHistory
from rlgrade.text import normalize_id
from rlgrade.times import parse_time

_COLUMN_ALIASES = {
    "id": ("id", "submission", "student id", "sid", "email", "email address", "login", "student"),
    "due": ("due", "due date", "deadline", "until"),
    "days": ("days", "extra days"),
    "submitted": ("submitted", "handed in"),
    "reason": ("reason",),
    "assignment": ("assignment",),
}
_MAX_DAYS = 365


def import_extensions(
    directory: OutputDirectory,
    database: Database,
    history: DecisionHistory,
    results: Sequence[Result],
    log: LogFunction,
) -> None:
    """Record in `history` how extensions.csv has changed for the submissions in `results`. Restore a deleted sheet."""
    path = directory.extensions_path
    policies = {bundle.name: bundle.spec.late for bundle in database.list_latest_bundles()}
    if not path.exists():
        backup = database.get_value("extensions.csv", bytes)
        if not (backup or any(policies.values())):
            return
        write_atomically(path, backup or render_sheet([list(_COLUMN_ALIASES)]))
    sheet = _ExtensionsSheet(path, results)
    extensions = sheet.parse_extensions(policies)
    last_read = database.get_value("extensions read", dict[str, DeadlineExtension]) or {}
    for result in results:
        key = DecisionKey(result.assignment, result.id, EXTENSION_ITEM)
        latest, extension = history.get_latest(key), extensions.get(result.id, DeadlineExtension())
        last_read_key = f"{result.assignment}/{result.id}"
        is_edited = extension != last_read.get(last_read_key, DeadlineExtension())
        if is_edited:
            last_read[last_read_key] = extension
        if extension == (latest.value if latest else DeadlineExtension()):
            continue
        if latest and not is_edited:  # It was decided in another copy of the directory.
            log(f"{path} lacks a later entry on {result.id} by {latest.author}, which is in effect: {latest.value}.")
            continue
        history.record_decision(key, extension, f"{get_file_owner(path)} in extensions.csv")
        if result.id not in extensions:
            log(f"{result.id} is no longer in {path}, and has the class's deadline again.")
    database.set_value("extensions read", last_read)
    sheet.log_unmatched_rows(log)
    sheet.fill_assignment_column()
    database.set_value("extensions.csv", path.read_bytes())


class _ExtensionsSheet:
    """The sheet at `path`, with its rows matched to `results`. An invalid row raises CommandError."""

    def __init__(self, path: Path, results: Sequence[Result]) -> None:
        self._sheet = sheet = read_sheet(path, [alias for aliases in _COLUMN_ALIASES.values() for alias in aliases])
        self._columns = {name: sheet.find_column(*aliases) for name, aliases in _COLUMN_ALIASES.items()}
        self._results = results
        self._results_by_row_number: dict[int, Result] = {}
        self._rows_by_id: dict[str, list[SheetRow]] = {}
        rows_by_label: dict[str, list[SheetRow]] = {}
        for row in sheet.rows:
            if not row.get_text(sheet.require_column(*_COLUMN_ALIASES["id"])):
                raise sheet.make_error(row, "it has no id.")
            due, days, submitted = (self._get_text(row, name) for name in ("due", "days", "submitted"))
            if (due and days) or not (due or days or submitted):
                raise sheet.make_error(row, "give either a date under `due` or a number under `days`.")
            rows_by_label.setdefault(_normalize_label(self._get_text(row, "id")), []).append(row)
        for result in results if rows_by_label else []:
            for label in [result.id, *(key.partition(":")[2] for key in result.keys)]:
                for row in rows_by_label.get(_normalize_label(label), []):
                    self._match_row(row, result)

    def parse_extensions(self, policies: Mapping[str, LatePolicy | None]) -> dict[str, DeadlineExtension]:
        """Return the extensions by submission id, under `policies`. A team gets the latest deadline of any member."""
        extensions = {}
        for id, rows in self._rows_by_id.items():
            assignment = self._results_by_row_number[rows[0].number].assignment
            policy = policies.get(assignment)
            if not policy:
                remedy = "Add a [late] table to its assignment.toml and grade again."
                raise self._sheet.make_error(rows[0], f"{assignment} has no deadline. {remedy}")
            deadlines = [self._parse_time(row, "due", policy) or self._parse_days(row, policy) for row in rows]
            submission_times = [self._parse_time(row, "submitted", policy) for row in rows]
            extensions[id] = DeadlineExtension(_find_latest(deadlines), _find_latest(submission_times))
        return extensions

    def log_unmatched_rows(self, log: LogFunction) -> None:
        """Log each row that matches no submission, once the class has any."""
        for row in self._sheet.rows if self._results else []:
            if row.number not in self._results_by_row_number:
                assignment = self._get_text(row, "assignment")
                target = f"submission of {assignment}" if assignment else "submission"
                cause = f"`{self._get_text(row, 'id')}` matches no {target}, so it has no effect yet."
                log(str(self._sheet.make_error(row, cause)))

    def fill_assignment_column(self) -> None:
        """Write the assignment into each row that names none, so that the row does not apply to the next assignment."""
        if not self._results:
            return
        sheet = self._sheet
        default_assignment = Counter(result.assignment for result in self._results).most_common(1)[0][0]
        column = len(sheet.header.cells) if self._columns["assignment"] is None else self._columns["assignment"]
        edits: dict[tuple[int, int], CellValue] = {}
        for row in sheet.rows:
            if not self._get_text(row, "assignment"):
                result = self._results_by_row_number.get(row.number)
                edits[row.number, column] = result.assignment if result else default_assignment
        if edits and sheet.path.read_bytes() == sheet.render_edited({}):  # It has not been saved since it was read.
            edits[sheet.header.number, column] = "assignment"
            with suppress(CommandError):  # Another program has locked it. The next import tries again.
                write_atomically(sheet.path, sheet.render_edited(edits))

    def _match_row(self, row: SheetRow, result: Result) -> None:
        if self._get_text(row, "assignment").casefold() not in ("", result.assignment.casefold()):
            return
        first_match = self._results_by_row_number.setdefault(row.number, result)
        if first_match.id != result.id:
            raise self._sheet.make_error(row, f"this could be {first_match.id} or {result.id}. Write one of those.")
        self._rows_by_id.setdefault(result.id, []).append(row)

    def _get_text(self, row: SheetRow, column_name: str) -> str:
        return row.get_text(self._columns[column_name])

    def _parse_time(self, row: SheetRow, column_name: str, policy: LatePolicy) -> datetime | None:
        assert policy.deadline.tzinfo
        text, is_deadline = self._get_text(row, column_name), column_name == "due"
        if not text:
            return None
        try:
            time = parse_time(text, policy.deadline.tzinfo)
        except ValueError as error:
            raise self._sheet.make_error(row, f"{error}, or use `days`." if is_deadline else f"{error}.") from None
        if is_deadline and time.timestamp() < policy.deadline.timestamp():
            raise self._sheet.make_error(row, f"`{text}` is before the assignment's deadline.")
        return time

    def _parse_days(self, row: SheetRow, policy: LatePolicy) -> datetime | None:
        days = self._sheet.parse_number(row, self._columns["days"]) or 0
        if not 0 <= days <= _MAX_DAYS:
            raise self._sheet.make_error(row, f"`days` must be between 0 and {_MAX_DAYS}.")
        return policy.deadline + timedelta(days=days) if days else None


def _find_latest(times: list[datetime | None]) -> datetime | None:
    return max((time.astimezone(UTC) for time in times if time), default=None)


def _normalize_label(label: str) -> str:
    return normalize_id(normalize_identifier(label).removeprefix("Participant "))
