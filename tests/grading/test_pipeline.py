"""Grading a class, from its files to its scores."""

import pytest
from tiny_course import build_solution, grade_submissions

BUSY_LOOP = """
import time
while __name__ == "__main__" and time.process_time() < 0.6:
    pass
"""


@pytest.mark.parametrize(("slowdown", "expected_score"), [("1", 6), ("8", 10)])
def test_grade_class_allows_more_cpu_time_on_slow_machine(tmp_path, monkeypatch, slowdown, expected_score):
    monkeypatch.setenv("RLGRADE_TEST_SLOWDOWN", slowdown)
    result = grade_submissions(tmp_path, {"slow": build_solution(top=BUSY_LOOP)}, "--time-limit", 0.3)["slow"]
    assert (result["status"], result["score"]) == ("complete", expected_score)
