"""CSV files that people edit: read in any dialect that a spreadsheet saves, and written back in the same one."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from rlgrade.errors import CommandError
from rlgrade.text import decode_text, sanitize_text

CellValue = str | float | None
MAX_SHEET_MB, MAX_SHEET_LINES = 50, 500_000
_MAX_HEADER_ROW = 20
_DELIMITERS = ",;\t|"
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_NUMBER = re.compile(r"[-+]?(?:\d{1,15}(?:[.,]\d*)?|[.,]\d+)")
_POSSIBLE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_FORMATTED_ID = re.compile(r"(?P<integer>\d{1,3}(?:[,. ']\d{3})+|\d+)(?:[.,]0{1,2})?")
_FORMULA = re.compile(r"'*\s*[-=+@＝＋－＠]|'*[\t\r]")


class RowError(CommandError):
    """An invalid row. `cause` is the message without the path and the row number."""

    cause: str


@dataclass(frozen=True)
class SheetRow:
    """One CSV record, which can span several lines."""

    number: int  # 1-based, as in a spreadsheet.
    cells: list[str]
    raw: str  # The text in the file, including the line ending.

    def get_text(self, column: int | None) -> str:
        """Return the stripped and unescaped cell in `column`, or "" if there is none."""
        cell = self.cells[column] if column is not None and column < len(self.cells) else ""
        return (cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell).strip()


@dataclass(frozen=True)
class Sheet:
    """A CSV file and its dialect."""

    path: Path
    header: SheetRow
    all_rows: list[SheetRow]
    delimiter: str
    encoding: str

    @cached_property
    def rows(self) -> list[SheetRow]:
        """The rows below the header, except empty ones and repeats of the header."""
        body = self.all_rows[self.header.number :]
        return [row for row in body if "".join(row.cells).strip() and row.cells != self.header.cells]

    @cached_property
    def decimal_separator(self) -> str:
        """The separator that most of the sheet's numbers use. In a tie, the one that goes with its delimiter."""
        numbers = (re.fullmatch(r"-?\d+([.,])\d{1,2}", cell.strip()) for row in self.rows for cell in row.cells)
        separators = [number[1] for number in numbers if number]
        return max(",." if self.delimiter == ";" else ".,", key=separators.count)

    def find_column(self, *names: str) -> int | None:
        """Return the index of the first of `names` that is in the header, or None."""
        headers = [normalize_header(cell) for cell in self.header.cells]
        for name in names:
            if headers.count(normalize_header(name)) > 1:
                raise self.make_error(self.header, f"two columns are called `{name}`. Rename or delete one.")
            if normalize_header(name) in headers:
                return headers.index(normalize_header(name))
        return None

    def require_column(self, *names: str) -> int:
        """Return the index of the first of `names` that is in the header. Raises RowError if none is."""
        column = self.find_column(*names)
        if column is None:
            raise self.make_error(self.header, f"there is no column called `{names[0]}`.")
        return column

    def parse_number(self, row: SheetRow, column: int | None) -> float | None:
        """Return the number in `column` of `row`, or None if the cell is empty. It may have a decimal comma."""
        text = row.get_text(column).replace("−", "-")
        if not text:
            return None
        if not _NUMBER.fullmatch(text):
            raise self.make_error(row, f"`{text}` is not a number.")
        if _POSSIBLE_THOUSANDS.fullmatch(text) and self.decimal_separator not in text:
            as_decimal, as_integer = re.sub("[.,]", self.decimal_separator, text), re.sub("[.,]", "", text)
            raise self.make_error(row, f"`{text}` is ambiguous. Write {as_decimal} or {as_integer}.")
        return float(text.replace(",", "."))

    def make_error(self, row: SheetRow, cause: str) -> RowError:
        """Return an error that gives the path, the number of `row` and `cause`."""
        cause = sanitize_text(cause, 500)
        error = RowError(f"{self.path}, row {row.number}: {cause}")
        error.cause = cause
        return error

    def render_edited(
        self,
        changes: Mapping[tuple[int, int], CellValue],
        added: Iterable[Iterable[CellValue]] = (),
        drop: Collection[int] = (),
    ) -> bytes:
        """Return the file with the rows `added`, without the row numbers in `drop`, and with `changes` applied.

        `changes` is keyed by (row number, column). All other text is preserved exactly.
        """
        fields_by_row: dict[int, dict[int, str]] = {}
        for (number, column), value in changes.items():
            fields_by_row.setdefault(number, {})[column] = _format_field(value, self.delimiter, self.decimal_separator)
        rows = (row for row in self.all_rows if row.number not in drop)
        text = "".join(_replace_fields(row.raw, fields_by_row.get(row.number), self.delimiter) for row in rows)
        newline = _get_line_ending(self.header.raw) or "\r\n"
        if added_text := _format_rows(added, self.delimiter, self.decimal_separator, newline):
            text += added_text if _get_line_ending(text) else newline + added_text
        return text.encode(self.encoding)


def read_sheet(path: Path, columns: Collection[str] = ()) -> Sheet:
    """Read the CSV file at `path`. The header is the early row with most of `columns`, or by default the widest."""
    data = read_sheet_bytes(path)
    if data.startswith(_WORKBOOK_SIGNATURES):
        raise CommandError(f'{path} is a workbook, not a CSV file. Save it as "CSV UTF-8".')
    text = decode_text(str(path), data)
    if max(text.count("\n"), text.count("\r")) > MAX_SHEET_LINES:
        raise CommandError(f"{path} is over the limit of {MAX_SHEET_LINES:,} lines for a CSV file.")
    delimiter, header_number = _find_header(path, text, columns)
    rows: list[SheetRow] = []
    try:
        rows.extend(_parse_rows(text, delimiter, strict=True))
    except csv.Error:
        cause = "a quotation mark is not closed, or text follows it. Inside quotes, write each one twice."
        raise CommandError(f"{path}, row {len(rows) + 1}: {cause}") from None
    sheet = Sheet(path, rows[header_number - 1], rows, delimiter, json.detect_encoding(data))
    for row in sheet.rows:
        if "".join(row.cells[len(sheet.header.cells) :]).strip():
            cause = f"it has more cells than the header. Put quotes around text with {delimiter!r}."
            raise sheet.make_error(row, cause)
    return sheet


def read_sheet_bytes(path: Path) -> bytes:
    """Return the contents of the CSV file at `path`. Raises CommandError if it is unreadable or over MAX_SHEET_MB."""
    try:
        if path.stat().st_size > MAX_SHEET_MB * 2**20:
            raise CommandError(f"{path} is over the limit of {MAX_SHEET_MB} MB for a CSV file.")
        return path.read_bytes()
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None


def render_sheet(rows: Iterable[Iterable[CellValue]]) -> bytes:
    """Return `rows` as a CSV file, with the byte order mark that makes Excel read it as UTF-8."""
    return _format_rows(rows, ",", ".", "\r\n").encode("utf-8-sig", "replace")


def escape_formula(text: str) -> str:
    """Escape `text` so that a spreadsheet never evaluates it. `SheetRow.get_text` reverses this."""
    return "'" + text if _FORMULA.match(text) else text


def normalize_header(text: str) -> str:
    """Return the column name `text` without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", text.casefold())


def normalize_identifier(cell: str) -> str:
    """Return the id, login or address in `cell` without number formatting, or "" for a null value such as `N/A`."""
    text = re.sub(r"""^="(.*)"$|^'(\d+)$""", r"\1\2", " ".join(cell.split()))
    if number := _FORMATTED_ID.fullmatch(text):
        return re.sub(r"\D", "", number["integer"])
    return "" if text.lower() in ("-", "n/a", "#n/a", "null", "none") else text


def _find_header(path: Path, text: str, columns: Collection[str]) -> tuple[str, int]:
    """Return the delimiter and the row number under which a row has the most of `columns`."""
    expected = {normalize_header(name) for name in columns}
    best_count, best = 0, None
    for delimiter in _DELIMITERS:
        try:
            for row in islice(_parse_rows(text, delimiter, strict=False), _MAX_HEADER_ROW):
                headers = {normalize_header(cell) for cell in row.cells} - {""}
                count = len(headers & expected if expected else headers)
                if count > best_count:
                    best_count, best = count, (delimiter, row.number)
        except csv.Error:
            continue
    if not best:
        examples = ", ".join(f"`{name}`" for name in islice(columns, 6))
        raise CommandError(f"{path} has no header row" + (f" with a column such as {examples}." if columns else "."))
    return best


def _parse_rows(text: str, delimiter: str, strict: bool) -> Iterator[SheetRow]:
    lines = io.StringIO(text, newline="").readlines()
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    start = 0
    for number, cells in enumerate(reader, 1):
        yield SheetRow(number, cells, "".join(lines[start : reader.line_num]))
        start = reader.line_num


def _replace_fields(raw: str, new_fields: dict[int, str] | None, delimiter: str) -> str:
    """Return the record `raw` with `new_fields`, which are keyed by column. Other fields keep their quoting."""
    if not new_fields:
        return raw
    ending = _get_line_ending(raw)
    fields = re.findall(f'( *"(?:[^"]|"")*"|[^{delimiter}]*)[{delimiter}]', raw.removesuffix(ending) + delimiter)
    fields += [""] * (max(new_fields) + 1 - len(fields))
    return delimiter.join(new_fields.get(column, field) for column, field in enumerate(fields)) + ending


def _get_line_ending(text: str) -> str:
    return text[len(text.rstrip("\r\n")) :]


def _format_rows(rows: Iterable[Iterable[CellValue]], delimiter: str, decimal_separator: str, newline: str) -> str:
    lines = (delimiter.join(_format_field(value, delimiter, decimal_separator) for value in row) for row in rows)
    return "".join(line + newline for line in lines)


def _format_field(value: CellValue, delimiter: str, decimal_separator: str) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        # Every delimiter needs quoting, since a spreadsheet in another locale splits on a different one.
        text, special_characters = escape_formula(value), _DELIMITERS + '"\r\n'
    else:
        text, special_characters = f"{value:.6f}".rstrip("0").rstrip(".").replace(".", decimal_separator), delimiter
    return '"' + text.replace('"', '""') + '"' if set(special_characters).intersection(text) else text
