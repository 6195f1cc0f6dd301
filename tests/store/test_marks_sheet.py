"""The file format of marks.csv."""

import pytest
from graded_course import CSV_ENCODINGS, make_submission, save_manual_score
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rlgrade.errors import CommandError
from rlgrade.model.decisions import ManualScore
from rlgrade.store.marks_sheet import MarksSheet


def test_marks_sheet_has_one_row_per_pending_item(workspace):
    assert set(workspace.read_marks()) == {(id, item) for id in workspace.results for item in ("essay", "bonus")}
    assert {result["status"] for result in workspace.results.values()} == {"pending"}


@pytest.mark.parametrize("encoding", CSV_ENCODINGS)
def test_marks_sheet_parses_every_spreadsheet_encoding(workspace, encoding):
    workspace.marks_path.write_bytes(
        CSV_ENCODINGS[encoding]("id,item,mark,comment\r\nright,essay,1.5,Très bien\r\nright,bonus,0,\r\n")
    )
    for _ in range(2):  # The second export reads what the first wrote.
        right = workspace.export()["right"]
        assert (right["status"], right["score"]) == ("complete", 11.5)
        assert right["items"]["essay"]["comment"].lower() == "très bien"


def test_marks_sheet_rejects_non_unicode_file_and_leaves_it_unchanged(workspace):
    workspace.marks_path.write_bytes(data := "id,item,mark,comment\nright,essay,1,Très bien\n".encode("cp1252"))
    with pytest.raises(CommandError, match="line 2: this is not UTF-8"):
        workspace.export()
    assert workspace.marks_path.read_bytes() == data


def test_marks_sheet_restores_ids_and_comments_converted_to_numbers(tmp_path):
    ids = ["12345678901234567890", "3.10", "520000000001", "520000000002"]
    rows = ["1.23456789012346E+019,essay,1,'50%", "3.1,essay,1,'007", "5.2E+11,essay,1,"]
    (tmp_path / "marks.csv").write_text("\n".join(["id,item,mark,comment", *rows, ""]))
    sheet = MarksSheet(tmp_path / "marks.csv", dict.fromkeys(ids, "signs"), {})
    assert [(row.key.id, row.score.comment) for row in sheet.rows[:2]] == [(ids[0], "50%"), (ids[1], "007")]
    assert [bool(row.error) for row in sheet.rows] == [False, False, True]


def test_marks_sheet_keeps_numeric_ids_and_extra_columns(workspace):
    workspace.submit(**{"00417": make_submission(answer="Half a character: \ud83d")})
    workspace.grade()
    workspace.marks_path.write_text("marker,id,item,mark\n=A1,417,essay,2\n")
    assert workspace.export()["00417"]["score"] == 12
    assert workspace.read_marks()["00417", "essay"]["marker"] == "=A1"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(comment=st.text(st.sampled_from("=+-@'\";,\t\n aé1"), max_size=8).map(str.strip), score=st.integers(0, 200))
def test_marks_sheet_round_trips_scores_and_escapes_formulas(workspace, comment, score):
    save_manual_score(
        workspace,
        "right",
        manual_score := ManualScore("essay", score / 100, comment=comment, content_hash="h000000000e10"),
    )
    workspace.edit_marks({})
    assert [workspace.export()["right"]["items"]["essay"][key] for key in ("score", "comment")] == [
        manual_score.score,
        comment,
    ]
    assert not workspace.read_marks()["right", "essay"]["comment"].startswith(("=", "+", "-", "@"))
