"""`grade calibrate`."""

import msgspec
import pytest
from authoring.course_files import CALIBRATION, REFERENCE, replace_text
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from tiny_course import run_grade

from rlgrade.authoring.calibration_summary import estimate_majority_probability
from rlgrade.model.calibration import Calibration


def test_calibrate_reports_crash_and_keeps_stored_results(course):
    path = course / CALIBRATION
    stored = msgspec.json.decode(path.read_bytes(), type=Calibration)
    replace_text(course / REFERENCE, "state = after", "state = later")
    output = run_grade("calibrate", "signs", "--seeds", 2, "--entry", "reference", cwd=course, code=1).stdout
    assert "`reference` crashed in 2 of 2 runs of `train`, at agent.py:" in output and "NameError" in output
    assert msgspec.json.decode(path.read_bytes(), type=Calibration).scenarios == stored.scenarios


@pytest.mark.content
def test_calibrate_refreshes_stale_calibration_and_resumes(course):
    replace_text(course / REFERENCE, "0.02 *", "0.03 *")
    run_grade("build", cwd=course)
    assert "calibration of `train` is stale" in run_grade("validate", "--no-train", cwd=course).stdout
    output = run_grade("calibrate", "signs", "--seeds", 4, cwd=course).stdout
    assert (
        "loses points in 0 of 4" in output and "wrong score with 3 seeds" in output and "Suggested thresholds" in output
    )
    assert "best repeating actions: min" in output
    stored = (course / CALIBRATION).read_bytes()
    run_grade("calibrate", "signs", "--seeds", 4, "--entry", "reference", cwd=course)
    assert (course / CALIBRATION).read_bytes() == stored
    assert "stale" not in run_grade("validate", "--no-train", cwd=course).stdout


@given(st.integers(1, 60).flatmap(lambda runs: st.tuples(st.integers(0, runs), st.just(runs))))
def test_estimate_majority_probability_interval_matches_scipy(sample):
    actual, exact = (
        estimate_majority_probability(*sample, seed_count=1),
        binomtest(*sample).proportion_ci(method="exact"),
    )
    assert (actual.low, actual.high) == pytest.approx((exact.low, exact.high), abs=1e-4)


def test_estimate_majority_probability_needs_three_of_five_runs():
    assert estimate_majority_probability(1, 10, seed_count=5).estimate == pytest.approx(0.0086)
