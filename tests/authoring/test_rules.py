"""The validation rules that yield notes, applied without grading."""

import shutil
from types import SimpleNamespace

import msgspec
from authoring.course_files import CALIBRATION

from rlgrade.authoring import rules
from rlgrade.authoring.rules import ValidationContext
from rlgrade.course import Course
from rlgrade.model.calibration import Calibration
from rlgrade.model.job_results import ABLATED_RUN, GraderFailure, RunId, RunMetrics, RunResult, SubmissionResults
from rlgrade.model.scenario import Scenario

SCENARIOS = {"train": Scenario(run="agent.py", env="CartPole-v1", episodes=9, seeds=3, time_limit=120)}


def make_run(nominal_seconds):
    return RunResult("finished", RunMetrics(), cpu_seconds=500, nominal_seconds=nominal_seconds)


def make_trained_context(runs):
    reference = SimpleNamespace(options=SimpleNamespace(scenarios=SCENARIOS), job_results=SubmissionResults(runs=runs))
    return SimpleNamespace(trained={"reference": reference})


def test_check_time_margin_suggests_limit_from_longest_run():
    runs = {RunId("train", 0): make_run(20), RunId("train", 1): make_run(45)}
    [note] = rules.check_time_margin(make_trained_context(runs))
    assert "uses 45 of the 120 nominal seconds" in note
    assert "Raise `time_limit` to 180" in note


def test_check_time_margin_counts_only_nominal_seconds_of_scored_runs():
    runs = {
        RunId("train", 0): make_run(30),
        RunId("train", 1): make_run(None),
        RunId("train", 2): GraderFailure("A worker stopped."),
        RunId("train", 0, kind=ABLATED_RUN): make_run(100),
    }
    assert list(rules.check_time_margin(make_trained_context(runs))) == []


def test_check_leftover_stubs_ignores_student_files(course):
    shutil.copy(course / "assignments/signs/agent.py", course / "assignments/signs/old.py")
    [note] = rules.check_leftover_stubs(ValidationContext(None, Course(course)["signs"]))
    assert "old.py has a TODO" in note and "agent.py" not in note


def test_check_reference_reliability_reports_frequent_misses(course):
    calibration = msgspec.json.decode((course / CALIBRATION).read_bytes(), type=Calibration)
    for samples in calibration.items.values():
        samples["reference"].scores[:] = [0, 100, 0, 100]
    (course / CALIBRATION).write_bytes(msgspec.json.encode(calibration))
    [note] = rules.check_reference_reliability(ValidationContext(None, Course(course)["signs"]))
    assert "in 2 of 4 runs, so about 50% of correct submissions would" in note
