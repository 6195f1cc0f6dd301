"""Measures the CPU time that telemetry adds to a run."""

import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from benchmarks.classes import load_ordinary_submissions, select_assignments
from rlgrade.course import Assignment
from rlgrade.files import write_tree
from rlgrade.grading.task import build_run_job
from rlgrade.jobs.jobs import RunJob
from rlgrade.model.bundle import Bundle
from rlgrade.model.grading import GradingOptions
from rlgrade.model.job_results import RunId, RunMetrics
from rlgrade.model.spec import TelemetryConfig
from rlgrade.referee.training import run_training
from rlgrade.sandbox.child.confine import select_confinement
from rlgrade.sandbox.host.launch import ForkLauncher
from rlgrade.sandbox.host.program import build_program
from rlgrade.sandbox.host.student_process import StudentProcess


def measure_telemetry_overhead(directory: Path) -> Iterator[str]:
    """Run one seed of each ordinary solution with and without telemetry. ASSIGNMENTS selects the assignments."""
    for assignment in select_assignments():
        total_without = total_with = 0.0
        for name, files in load_ordinary_submissions(assignment).items():
            seconds_without, seconds_with, is_same = _compare_runs(
                directory / assignment.name / name, assignment, files
            )
            total_without += seconds_without
            total_with += seconds_with
            comparison = "equal metrics" if is_same else "DIFFERENT METRICS"
            overhead = f"{seconds_with / seconds_without - 1:+.1%}"
            yield f"  {name}: {seconds_without:.1f} s, with telemetry {seconds_with:.1f} s, {overhead}, {comparison}"
        yield f"{assignment.name}: {total_with / total_without - 1:+.1%}"


def _compare_runs(directory: Path, assignment: Assignment, files: dict[str, bytes]) -> tuple[float, float, bool]:
    """Return the CPU seconds without and with telemetry, and whether the runs' metrics are equal.

    The two runs share one core at the same time, so other load slows both equally.
    """
    bundle, spec = assignment.bundle, assignment.spec
    seconds_without = seconds_with = 0.0
    is_same = True
    for name in dict.fromkeys(item.scenario for item in spec.items if item.scenario):
        if spec.scenarios[name].required_files:
            continue
        job = build_run_job(GradingOptions(bundle, "quick"), files, RunId(name, 0), "benchmark")
        with ProcessPoolExecutor(2) as pool:
            first = pool.submit(_time_run, directory / name / "plain", bundle, job, None)
            second = pool.submit(_time_run, directory / name / "telemetry", bundle, job, spec.telemetry)
        seconds_without += first.result()[0]
        seconds_with += second.result()[0]
        is_same = is_same and first.result()[1] == second.result()[1]
    return seconds_without, seconds_with, is_same


def _time_run(
    directory: Path, bundle: Bundle, job: RunJob, telemetry: TelemetryConfig | None
) -> tuple[float, RunMetrics]:
    """Return the CPU time of the student's process and the referee, and the metrics. The time limit is raised."""
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    write_tree(directory / "provided", bundle.provided_files)
    sys.path.insert(0, str(directory / "provided"))
    (directory / "home").mkdir()
    scenario = replace(job.scenario, time_limit=10 * job.scenario.time_limit)
    with closing(ForkLauncher(directory / "home", select_confinement([]), [])) as launcher:
        process = StudentProcess(launcher, directory, build_program(bundle, job.files, scenario, launcher.is_warm))
        start = time.process_time()
        run = run_training(process, scenario, int(job.seed, 16), job.permutation, telemetry=telemetry)
    if run.failure:
        raise RuntimeError(str(run.failure))
    return run.cpu_seconds + time.process_time() - start, run.metrics
