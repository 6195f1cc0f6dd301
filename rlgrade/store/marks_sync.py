"""Imports the edits in marks.csv and in its copies under returned/, and writes decisions back to marks.csv.

A spreadsheet saves the whole copy that it opened. Each row names the revision that it was written from, and only the
difference from that revision is imported. So an old or partial copy reverts nothing.
"""

from collections import ChainMap
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from rlgrade.errors import CommandError
from rlgrade.files import compute_digest, write_atomically
from rlgrade.model.bundle import Bundle
from rlgrade.model.decisions import APPEAL_ITEM, DecisionKey, ManualScore
from rlgrade.model.results import Result
from rlgrade.model.spec import AssignmentSpec
from rlgrade.sheets import read_sheet_bytes
from rlgrade.store.database import Database
from rlgrade.store.directory import LogFunction, OutputDirectory, get_file_owner
from rlgrade.store.history import ADVICE_PREFIX, DecisionHistory, get_decision_score
from rlgrade.store.marks_sheet import MarksRow, MarksSheet, PendingHashes, render_new_marks_sheet
from rlgrade.text import sanitize_text

_SYSTEM_FILE_PREFIXES = (".", "~$", "Thumbs.db", "desktop.ini")


class MarksSync:
    """One import into `history`, followed by one write. The caller keeps `results`, by id, up to date in between."""

    def __init__(
        self,
        directory: OutputDirectory,
        database: Database,
        history: DecisionHistory,
        results: Mapping[str, Result],
        log: LogFunction,
    ) -> None:
        self._directory, self._database, self._log = directory, database, log
        self._history, self._results = history, results
        self._contents = _read_contents(directory.marks_path)
        self._last_written = database.get_value("marks.csv", bytes) or b""
        self._sheet: MarksSheet | None = None
        self._is_readable = True
        self._returned_keys: set[DecisionKey] = set()  # Changed by a returned sheet during this import.
        self.errors: list[str] = []

    def import_sheets(self, expected_bundles: Mapping[str, Bundle], save: Callable[[], None]) -> None:
        """Import all sheets, calling `save` after each. `expected_bundles` maps the ids that are about to be graded."""
        for path in list_returned_sheets(self._directory):
            # The receipt records that the sheet is fully imported. Like the sheet, it outlives the database.
            receipt = self._directory.journal_directory / f"sheet-{compute_digest(_read_contents(path))}"
            last_read_key = f"last read/{self._get_name(path)}"  # A file that is changed and reverted is read again.
            if receipt.exists() and self._database.get_value(last_read_key, str) in (None, receipt.name):
                continue
            self._database.set_value(last_read_key, receipt.name)
            sheet = self._import_sheet(path, expected_bundles)
            self._returned_keys |= {decision.key for decision in self._history.unsaved}
            save()
            if sheet and not sheet.list_errors():
                write_atomically(receipt, b"")
                self._log(f"Imported the scores from {path}.")
        if self._contents and not self._is_truncated_copy():
            self._sheet = self._import_sheet(self._directory.marks_path, expected_bundles)
            self._is_readable = self._sheet is not None
        save()

    def write_sheet(self) -> None:
        """Write the decisions and the pending rows to marks.csv, unless it could not be parsed."""
        path, history, pending = self._directory.marks_path, self._history, _find_pending(self._results)
        if not (self._is_readable and (pending or self._contents or history.by_revision)):
            return
        with suppress(OSError):
            self._directory.returned_directory.mkdir(exist_ok=True)
        data = self._sheet.render_updated(history, pending) if self._sheet else render_new_marks_sheet(history, pending)
        # A file that was saved again since the import is left for the next import.
        if data != self._contents and _read_contents(path) == self._contents:
            try:
                write_atomically(path.resolve(), data)
            except CommandError:
                self._log(f"Cannot write {path}. Close it in other programs. Its scores are stored.")
                return
            if self._contents != self._last_written and (restored_count := self._count_restored()):
                self._log(f"{path} was an older or partial copy: {restored_count} of its scores were restored.")
        self._database.set_value("marks.csv", data)

    def _is_truncated_copy(self) -> bool:
        """Return whether marks.csv is a prefix of what was last written that ends mid-row, and so has no edits."""
        if self._contents.endswith((b"\n", b"\n\0")):
            return False
        return self._contents != self._last_written and self._last_written.startswith(self._contents)

    def _import_sheet(self, path: Path, expected_bundles: Mapping[str, Bundle]) -> MarksSheet | None:
        """Import the sheet at `path` and return it, or None if it cannot be parsed."""
        database, name = self._database, self._get_name(path)
        assignments = {id: bundle.name for id, bundle in expected_bundles.items()}
        assignments |= {decision.id: decision.assignment for decision in self._history.list_current() if decision.id}
        assignments |= database.get_assignments_by_id()
        specs = {bundle.name: bundle.spec for bundle in [*database.list_latest_bundles(), *expected_bundles.values()]}
        try:
            sheet = MarksSheet(path, assignments, specs)
        except CommandError as error:
            self.errors.append(str(error))
            return None
        # An edit is a repeat if this file had it before, or else if any file did, since a sheet can be renamed.
        keys = f"edited rows/{name}", "edited rows"
        earlier_edits = {key: database.get_value(key, dict[str, ManualScore]) or {} for key in keys}
        new_edits: dict[str, ManualScore] = {}
        seen_edits = ChainMap(new_edits, *earlier_edits.values())
        import_marks(sheet, self._history, seen_edits, specs, self._results, f"{get_file_owner(path)} in {name}")
        for key, edits in earlier_edits.items():
            database.set_value(key, edits | new_edits)
        self.errors += sheet.list_errors()
        return sheet

    def _get_name(self, path: Path) -> str:
        return sanitize_text(path.relative_to(self._directory.path).as_posix())

    def _count_restored(self) -> int:
        sheet_scores = {row.key: row.score for row in self._sheet.rows} if self._sheet else {}
        keys = {decision.key for decision in self._history.list_current()} - self._returned_keys
        return sum(
            not self._history.get_manual_score(key).is_equivalent(sheet_scores.get(key, ManualScore(key.item)))
            for key in keys
        )


def list_returned_sheets(directory: OutputDirectory) -> list[Path]:
    """Return the files under returned/ in `directory`, oldest first. A wrong format is reported later, not skipped."""
    sheets = []
    for path in directory.returned_directory.rglob("*"):
        parts = path.relative_to(directory.returned_directory).parts
        with suppress(FileNotFoundError):  # A spreadsheet's temporary file can disappear at any time.
            if path.is_file() and not any(part.startswith(_SYSTEM_FILE_PREFIXES) for part in parts):
                sheets.append((path.stat().st_mtime_ns, path))
    return [path for _, path in sorted(sheets)]


def import_marks(
    sheet: MarksSheet,
    history: DecisionHistory,
    seen_edits: MutableMapping[str, ManualScore],
    specs: Mapping[str, AssignmentSpec],
    results: Mapping[str, Result],
    default_author: str,
) -> None:
    """Add the edits in `sheet` to `history`, and set `error` in the rows that `specs` or `results` show to be invalid.

    `seen_edits` holds the last imported score of each edited row, by its key and revision, and is updated.
    """
    edited_rows: dict[DecisionKey, list[tuple[MarksRow, ManualScore]]] = {}
    for row in sheet.rows:
        base = _get_base_score(row, history)
        if not (row.error or (row.score.is_equivalent(base) and row.score.content_hash == base.content_hash)):
            row.error = _validate_row(row, specs, results)
            edited_rows.setdefault(row.key, []).append((row, base))
        if sheet.is_truncated(row) and _was_row_written(row.key, history, results):
            row.error = "the file ends in the middle of this row. Delete the row, or end it with a line break."
    for key, rows in edited_rows.items():
        first, base = rows[0]
        for row, _ in rows[1:]:
            if not row.score.is_equivalent(first.score):
                row.error = f"row {first.source.number} has another score for {key.item} of {key.id}. Delete one."
        if any(row.error for row, _ in rows):
            for row, _ in rows:
                row.is_blocked = True
            continue
        edit_key = repr((*key, first.revision))
        edited = _remove_repeated_edits(first.score, base, seen_edits.get(edit_key))
        history.merge_edit(key, base, edited, _get_new_author(first, history) or default_author)
        seen_edits[edit_key] = first.score


def _get_base_score(row: MarksRow, history: DecisionHistory) -> ManualScore:
    """Return the score that `row` was written with. It is empty if the row is new or from another directory."""
    decision = history.by_revision.get(row.revision)
    if decision and decision.key == row.key:
        return get_decision_score(decision, row.key)
    if row.score.content_hash and not row.revision and history.has_ever_had(row.key, row.score):
        return row.score  # The row is unedited, in a copy that has no `revision` column.
    return ManualScore(row.key.item)


def _remove_repeated_edits(score: ManualScore, base: ManualScore, last_seen: ManualScore | None) -> ManualScore:
    """Reset to `base` the parts of `score` that equal `last_seen`: an open spreadsheet saves its old edits again."""
    if last_seen and (score.value, score.content_hash) == (last_seen.value, last_seen.content_hash):
        score = replace(base, comment=score.comment)
    if last_seen and score.comment == last_seen.comment:
        score = replace(score, comment=base.comment)
    return score


def _get_new_author(row: MarksRow, history: DecisionHistory) -> str:
    """Return the author that `row` names, unless that is the author of the revision that it was written from."""
    base = history.by_revision.get(row.revision)
    return "" if base and base.author.casefold() == row.author.casefold() else row.author


def _was_row_written(key: DecisionKey, history: DecisionHistory, results: Mapping[str, Result]) -> bool:
    items = results[key.id].items if key.id in results else []
    is_manual = any(item.id == key.item and item.max_manual_score is not None for item in items)
    return is_manual or history.get_latest(key) is not None


def _validate_row(row: MarksRow, specs: Mapping[str, AssignmentSpec], results: Mapping[str, Result]) -> str:
    """Return the error in `row`, or else an empty string."""
    key, score = row.key, row.score
    if key.item == APPEAL_ITEM:
        return "a time limit must be above 0 seconds." if score.score is not None and score.score <= 0 else ""
    if key.item.startswith(ADVICE_PREFIX):
        return "advice is a comment, and takes no score." if score.has_value else ""
    if key.item.startswith("flag:"):
        result = results.get(key.id)
        if result and score.verdict and not score.content_hash and key.item not in result.get_content_hashes():
            return f"{key.id} has no `{key.item}` to settle."
        return ""
    if key.assignment not in specs:  # The score is kept until that assignment is graded here.
        return ""
    max_scores = {item.id: item.points for item in specs[key.assignment].items}
    if key.item not in max_scores:
        return f"{key.assignment} has no item `{key.item}`. It has: {', '.join(max_scores)}."
    if not 0 <= (score.score or 0) <= max_scores[key.item]:
        return f"{score.score:g} is not between 0 and {max_scores[key.item]:g}, the maximum for {key.item}."
    return ""


def _find_pending(results: Mapping[str, Result]) -> PendingHashes:
    """Return the pending manual items in `results`, and the flags with a pending penalty."""
    pending = {}
    for id, result in sorted(results.items()):
        for item in result.items:
            if item.max_manual_score is not None and item.status == "pending":
                pending[DecisionKey(result.assignment, id, item.id)] = item.content_hash
        for flag in result.flags:
            if flag.pending_penalty:
                pending[DecisionKey(result.assignment, id, flag.item)] = flag.content_hash
    return pending


def _read_contents(path: Path) -> bytes:
    try:
        return read_sheet_bytes(path)
    except CommandError:
        if path.exists():
            raise
        return b""
