"""grades.csv."""

import csv
import io

import pytest

from rlgrade.model.results import Penalty
from rlgrade.reports.grades_csv import format_grades_csv


def read_rows(results):
    return list(csv.DictReader(io.StringIO(format_grades_csv(results).decode("utf-8-sig"), newline="")))


def test_row_has_total_and_item_scores(samples):
    (row,) = read_rows(
        samples.make_class_results(samples.make_mistaken(score=5.5, penalties=[Penalty(reason="Late", points=0.5)]))
    )
    expected = {"score": "5.5", "max_score": "13", "extra": "2", "penalties": "0.5", "target": "0", "training": "3"}
    assert expected.items() <= row.items()


@pytest.mark.parametrize("status", ["pending", "error"])
def test_unfinished_scores_are_blank(samples, status):
    (row,) = read_rows(samples.make_class_results(samples.make_graded({"training": {"status": status}})))
    assert {"status": status, "score": "", "so_far": "7", "training": "", "greedy": "2"}.items() <= row.items()


def test_assignments_have_separate_columns(samples):
    first, second = read_rows(
        samples.make_class_results(samples.make_graded(), samples.make_graded(assignment="other"))
    )
    assert (first["pole/greedy"], first["other/greedy"]) == ("2", "")
    assert (second["pole/greedy"], second["other/greedy"]) == ("", "2")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", '=A1,"b"\n=c'])
def test_formula_like_text_is_escaped(samples, text):
    (row,) = read_rows(samples.make_class_results(samples.make_graded(id=text, names=[text], keys=[text])))
    assert row["id"] == row["names"] == row["keys"] == "'" + text
