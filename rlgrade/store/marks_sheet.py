"""The file format of marks.csv: parsing its rows, and writing decisions into them."""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from rlgrade.model.decisions import DecisionKey, ManualScore
from rlgrade.model.spec import AssignmentSpec
from rlgrade.sheets import CellValue, RowError, SheetRow, normalize_header, read_sheet, render_sheet
from rlgrade.store.history import DecisionHistory
from rlgrade.text import normalize_id

PendingHashes = Mapping[DecisionKey, str]  # The content hash of the work that each pending decision is about.

_COLUMN_ALIASES = {
    "id": ("id", "submission", "student"),
    "item": ("item",),
    "mark": ("mark", "score", "points"),
    "comment": ("comment", "comments", "reason"),
    "assignment": ("assignment",),
    "basis": ("basis",),
    "revision": ("revision",),
    "given by": ("given by",),
}
_REQUIRED_COLUMNS = ("id", "item", "mark")
_SAVE_COUNT_HEADER = re.compile(r"saves(\d{1,12})")  # Format 1 has it in place of `revision`.
# A comment that a spreadsheet would convert to a number, a date or a boolean. A leading apostrophe prevents that.
_CONVERTIBLE_TEXT = re.compile(r"'*(?:[$€£(.,]*\d[\d\s.,:/%$€£)e+-]*|true|false)", re.IGNORECASE)
_NUMERAL = re.compile(r"(?P<digits>\d+(?:[.,]\d+)?)(?P<exponent>e[-+]?\d{1,3})?", re.IGNORECASE)
_SPREADSHEET_DIGITS = 15


@dataclass
class MarksRow:
    """One parsed row of marks.csv."""

    source: SheetRow
    key: DecisionKey
    score: ManualScore
    revision: str  # Of the decision that the row was written from. Empty in a row that a person added.
    author: str
    error: str = ""
    is_blocked: bool = False  # Another row with the same key has an error.


class MarksSheet:
    """The sheet at `path`. `assignments` maps each known submission id to its assignment, which has one of `specs`."""

    def __init__(self, path: Path, assignments: Mapping[str, str], specs: Mapping[str, AssignmentSpec]) -> None:
        self._sheet = sheet = read_sheet(path, [alias for aliases in _COLUMN_ALIASES.values() for alias in aliases])
        self._assignments, self._specs = assignments, specs
        self._ids_by_normal_form: dict[str, list[str]] = {}
        for id in assignments:
            self._ids_by_normal_form.setdefault(normalize_id(id), []).append(id)
        for name in _REQUIRED_COLUMNS:
            sheet.require_column(*_COLUMN_ALIASES[name])
        self._columns = {name: sheet.find_column(*aliases) for name, aliases in _COLUMN_ALIASES.items()}
        self.save_count = 0  # In format 1, the number of lines of marks.log that the sheet includes.
        for column, cell in enumerate(sheet.header.cells):
            if match := _SAVE_COUNT_HEADER.fullmatch(normalize_header(cell)):
                self._columns["revision"], self.save_count = column, int(match[1])
        self.rows = [self._parse_row(source) for source in sheet.rows]

    def list_errors(self) -> list[str]:
        """Return a message for each row that has an error."""
        return [str(self._sheet.make_error(row.source, row.error)) for row in self.rows if row.error]

    def is_truncated(self, row: MarksRow) -> bool:
        """Return whether the file may end in the middle of `row`."""
        column, source = self._columns["revision"], row.source
        return column is not None and len(source.cells) <= column + 1 and not source.raw.endswith(("\n", "\r"))

    def render_updated(self, history: DecisionHistory, pending: PendingHashes) -> bytes:
        """Return the file updated with `history` and `pending`. Rows with errors and extra columns are unchanged."""
        header = self._sheet.header
        edits: dict[tuple[int, int], CellValue] = {}
        columns, column_count = {}, len(header.cells)
        for name, column in self._columns.items():
            if column is None or name == "revision":
                edits[header.number, column_count if column is None else column] = name
            if column is None:
                column, column_count = column_count, column_count + 1
            columns[name] = column
        for row in self.rows:
            if (row.key in pending or _has_manual_score(history, row.key)) and not (row.error or row.is_blocked):
                cells = _format_row(row.key, history, pending)
                edits |= {(row.source.number, columns[name]): value for name, value in cells.items()}
        present_keys = {row.key for row in self.rows}
        new_rows = []
        for key in _list_required_keys(history, pending):
            if key not in present_keys:
                by_column = {columns[name]: value for name, value in _format_row(key, history, pending).items()}
                new_rows.append([by_column.get(column) for column in range(column_count)])
        return self._sheet.render_edited(edits, new_rows)

    def _parse_row(self, source: SheetRow) -> MarksRow:
        cells = {name: source.get_text(column) for name, column in self._columns.items()}
        key = self._resolve_key(cells["assignment"], cells["id"], cells["item"])
        row = MarksRow(source, key, ManualScore(key.item), cells["revision"].lower(), cells["given by"])
        comment = cells["comment"].replace("\r\n", "\n")
        if _CONVERTIBLE_TEXT.fullmatch(comment):
            comment = comment.removeprefix("'")
        content_hash = cells["basis"].lower() if cells["mark"] else ""
        verdict = cells["mark"].lower()
        if not key.item.startswith("flag:"):
            try:
                points = self._sheet.parse_number(source, self._columns["mark"])
                row.score = ManualScore(key.item, points, "", comment, content_hash)
            except RowError as error:
                row.error = error.cause
        elif verdict in ("", "cleared", "confirmed"):
            row.score = ManualScore(key.item, None, verdict, comment, content_hash)  # type: ignore[arg-type]
        else:
            row.error = f"a flag is `cleared` or `confirmed`, not `{cells['mark']}`."
        if key.id not in self._assignments and (cells["mark"] or comment):
            matches = difflib.get_close_matches(key.id, self._assignments, 1)
            hint = f"Did you mean `{matches[0]}`?" if matches else "Ids are as in the first column of grades.csv."
            row.error = f"there is no submission `{key.id}`. {hint}"
        return row

    def _resolve_key(self, assignment: str, id: str, item: str) -> DecisionKey:
        """Return the key with the course's spelling, undoing a spreadsheet's changes to letter case and numbers."""
        candidates = self._ids_by_normal_form.get(normalize_id(id)) or _match_numeric_ids(id, self._assignments)
        if id not in self._assignments and len(candidates) == 1:
            id = candidates[0]
        assignment = _restore_case(assignment, list(self._specs)) or self._assignments.get(id, "")
        if ":" in item:  # A flag, an appeal or advice.
            return DecisionKey(assignment, id, item.lower())
        items = self._specs[assignment].items if assignment in self._specs else []
        return DecisionKey(assignment, id, _restore_case(item, [known_item.id for known_item in items]))


def render_new_marks_sheet(history: DecisionHistory, pending: PendingHashes) -> bytes:
    """Return a marks.csv with the manual scores in `history`, and an empty row for each of `pending`."""
    rows = [_format_row(key, history, pending).values() for key in _list_required_keys(history, pending)]
    return render_sheet([list(_COLUMN_ALIASES), *rows])


def _has_manual_score(history: DecisionHistory, key: DecisionKey) -> bool:
    decision = history.get_latest(key)
    return decision is not None and isinstance(decision.value, ManualScore)


def _list_required_keys(history: DecisionHistory, pending: PendingHashes) -> list[DecisionKey]:
    """Return the keys that need a row: those in `pending`, and those with a value or a comment in `history`."""
    keys = (decision.key for decision in history.list_current())
    filled_keys = [key for key in keys if not history.get_manual_score(key).is_equivalent(ManualScore(key.item))]
    return list(dict.fromkeys([*pending, *filled_keys]))


def _format_row(key: DecisionKey, history: DecisionHistory, pending: PendingHashes) -> dict[str, CellValue]:
    decision, score = history.get_latest(key), history.get_manual_score(key)
    comment = f"'{score.comment}" if _CONVERTIBLE_TEXT.fullmatch(score.comment) else score.comment
    values = [key.id, key.item, score.value, comment, key.assignment, score.content_hash or pending.get(key)]
    values += [decision.revision, decision.author] if decision else ["none", ""]
    return dict(zip(_COLUMN_ALIASES, values, strict=True))


def _match_numeric_ids(cell: str, ids: Iterable[str]) -> list[str]:
    """Return the `ids` that a spreadsheet could have saved as `cell`, such as 3.10 as 3.1, or a long id as 1.23E+19."""
    match = _NUMERAL.fullmatch(cell)
    if not match or (cell.isdigit() and len(cell) > _SPREADSHEET_DIGITS):  # Such a number would have been rounded.
        return []
    precision = len(re.sub(r"^\d+[.,]?", "", match["digits"])) if match["exponent"] else _SPREADSHEET_DIGITS

    def round_numeral(numeral: str) -> str:
        return f"{float(numeral.replace(',', '.')):.{precision}e}"

    return [id for id in ids if _NUMERAL.fullmatch(id) and round_numeral(id) == round_numeral(cell)]


def _restore_case(name: str, known_names: list[str]) -> str:
    if name in known_names:
        return name
    return next((known_name for known_name in known_names if known_name.casefold() == name.casefold()), name)
