"""CSV files in the dialects that spreadsheets save."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlgrade import sheets
from rlgrade.errors import CommandError
from rlgrade.sheets import RowError, read_sheet, render_sheet


@pytest.fixture(scope="module")
def read_bytes(tmp_path_factory):
    path = tmp_path_factory.mktemp("sheets") / "marks.csv"

    def read_bytes(data):
        path.write_bytes(data)
        return read_sheet(path, ["name", "score"])

    return read_bytes


@pytest.mark.parametrize(("limit", "message"), [("MAX_SHEET_MB", "1 MB"), ("MAX_SHEET_LINES", "1 lines")])
def test_read_sheet_rejects_file_over_limit(monkeypatch, tmp_path, limit, message):
    monkeypatch.setattr(sheets, limit, 1)
    (tmp_path / "roster.csv").write_bytes(b"Name\n" * 2**18)
    with pytest.raises(CommandError, match=f"roster.csv is over the limit of {message}"):
        sheets.read_sheet(tmp_path / "roster.csv")


@pytest.mark.parametrize("encoding, bom", [("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff")])
@pytest.mark.parametrize(
    "delimiter, decimal, newline", [(",", ".", "\n"), (";", ",", "\r\n"), ("\t", ",", "\r"), ("|", ".", "\n")]
)
def test_render_edited_preserves_dialect(read_bytes, encoding, bom, delimiter, decimal, newline):
    def encode_sheet(score):
        lines = [
            "Marks, week 1",
            "",
            '"NAME"| Score |Note',
            f'"É, ""one"""|{score}|"two\nlines"',
            "||",
            f"Other|1{decimal}5",
        ]
        return (bom + newline.join(lines).replace("|", delimiter)).encode(encoding)

    sheet = read_bytes(encode_sheet(""))
    name, score = sheet.require_column("name"), sheet.require_column("score")
    assert [(row.number, row.get_text(name), sheet.parse_number(row, score)) for row in sheet.rows] == [
        (4, 'É, "one"', None),
        (6, "Other", 1.5),
    ]
    assert sheet.render_edited({}) == encode_sheet("")
    assert sheet.render_edited({(4, score): 2.25}) == encode_sheet(f"2{decimal}25")
    longer = read_bytes(sheet.render_edited({(6, 2): "x"}, added=[["New", 10]], drop=[4]))
    assert [row.cells for row in longer.rows] == [["Other", f"1{decimal}5", "x"], ["New", "10"]]


@pytest.mark.parametrize(
    "data, cause",
    [
        (b"name,score\nOne,1,5\n", "row 2: it has more cells"),
        (b'name,score\nOne,1\n"Two,2\nThree,3\n', "row 3: a quotation mark"),
        (b"name,score\nOne,nan\n", "row 2: `nan` is not a number"),
        (b'name,score\nOne,"1,250"\n', "row 2: `1,250` is ambiguous"),
        (b"name,score,Score\n", "two columns"),
        (b"name\nOne\n", "no column called `score`"),
        (b"name,score\n\xe9,1\n", "line 2: this is not UTF-8"),
        (b"PK\x03\x04", "workbook"),
        (b"", "no header row"),
    ],
)
def test_read_sheet_rejects_invalid_file(read_bytes, data, cause):
    with pytest.raises(CommandError, match=cause):
        sheet = read_bytes(data)
        column = sheet.require_column("score")
        sheet.parse_number(sheet.rows[0], column)


def test_parse_number_gives_cause_without_location(read_bytes):
    sheet = read_bytes(b"name,score\nOne,two\n")
    with pytest.raises(RowError) as caught:
        sheet.parse_number(sheet.rows[0], 1)
    assert caught.value.cause == "`two` is not a number."


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text("=+-@'\",;\t\r\n aé", max_size=8), st.integers(-9999, 9999))
def test_render_sheet_round_trips_text_and_escapes_formulas(read_bytes, text, eighths):
    data = render_sheet([["name", "score"], [text, eighths / 8]])
    cell = list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")))[1][0]
    assert not cell.strip().startswith(("=", "+", "-", "@"))
    sheet = read_bytes(data)
    assert (sheet.rows[0].get_text(0).strip(), sheet.parse_number(sheet.rows[0], 1)) == (text.strip(), eighths / 8)


def test_render_edited_keeps_text_of_big_endian_utf_16(read_bytes):
    sheet = read_bytes("\ufeffname,score\nÉ,1\n".encode("utf-16-be"))
    assert sheet.render_edited({(2, 1): 2}).decode("utf-16") == "name,score\nÉ,2\n"
