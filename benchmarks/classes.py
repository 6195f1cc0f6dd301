"""Compares grading a class with training against running its scripts directly."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import time_grading, time_parallel_commands
from rlgrade.course import Assignment, find_course
from rlgrade.course.catalogue import CatalogueEntry, apply_edit
from rlgrade.course.toml_reader import read_toml
from rlgrade.files import read_tree, write_tree

SUBMISSIONS = Path(__file__).with_name("submissions")
_TIMEOUT_EXIT_CODE = 124

Submissions = dict[str, dict[str, bytes]]


def measure_class_grading(directory: Path) -> Iterator[str]:
    """Compare grading with running each script once and on every seed. ASSIGNMENTS selects the assignments."""
    for assignment in select_assignments():
        name, ordinary = assignment.name, load_ordinary_submissions(assignment)
        for kind, submissions in (("ordinary", ordinary), ("broken", _build_broken_submissions(name, ordinary))):
            yield f"{name}, {len(submissions)} {kind}:"
            yield from _compare_with_plain_runs(directory / name / kind, assignment, submissions)


def select_assignments() -> list[Assignment]:
    """Return the assignments that the variable ASSIGNMENTS names, or else all."""
    course = find_course()
    return [course[name] for name in os.environ.get("ASSIGNMENTS", "").split() or course.assignments]


def load_ordinary_submissions(assignment: Assignment) -> Submissions:
    """Return the files of each ordinary benchmark submission to `assignment`."""
    directories = sorted((SUBMISSIONS / assignment.name).iterdir())
    return {directory.name: read_tree(directory) for directory in directories if directory.is_dir()}


def _build_broken_submissions(assignment: str, ordinary: Submissions) -> Submissions:
    broken = {}
    for name, entry in read_toml(SUBMISSIONS / assignment / "broken.toml", dict[str, CatalogueEntry]).items():
        broken[name] = ordinary[entry.base]
        for edit in entry.edits:
            broken[name] = apply_edit(broken[name], edit, name)
    return broken


def _compare_with_plain_runs(directory: Path, assignment: Assignment, submissions: Submissions) -> Iterator[str]:
    one_seed_seconds = all_seed_seconds = 0.0
    for name, files in submissions.items():
        write_tree(directory / "class" / name, files)
        write_tree(directory / "plain" / name, assignment.bundle.provided_files | files)
        times = list(_time_plain_runs(directory / "plain" / name, assignment))
        run_seconds = sum(seconds for seconds, _ in times)
        one_seed_seconds += run_seconds
        all_seed_seconds += sum(seconds * seeds for seconds, seeds in times)
        yield f"  {name}: a plain run takes {run_seconds:.0f} s"
    grading_seconds = time_grading(directory, "-a", assignment.name).seconds
    for result in json.loads((directory / "results/results.json").read_text())["submissions"]:
        scores = ", ".join(f"{item['score']:g}" for item in result["items"] if item["seeds"])
        yield f"  {result['id']}: {result['status']}, with training scores {scores or 'none'}"
    yield f"  graded in {grading_seconds:.0f} s, which is {grading_seconds / one_seed_seconds:.2f} plain runs of each"
    speedup = all_seed_seconds / grading_seconds
    yield f"  each script once {one_seed_seconds:.0f} s; on every seed {all_seed_seconds:.0f} s, {speedup:.2f}x"


def _time_plain_runs(directory: Path, assignment: Assignment) -> Iterator[tuple[float, int]]:
    """Yield the mean time and the number of runs of each scored scenario, under its time limit."""
    spec = assignment.spec
    for name in dict.fromkeys(item.scenario for item in spec.items if item.scenario):
        scenario = spec.scenarios[name]
        if scenario.required_files:
            continue
        request = json.dumps([spec.files, scenario.run, scenario.args, scenario.argv])
        command = ["timeout", f"{scenario.time_limit:g}", "env", f"PYTHONPATH={Path(__file__).parent.parent}"]
        command += [sys.executable, "-m", "benchmarks.plain_run", request]
        seconds, _ = time_parallel_commands(
            [(command, directory)] * scenario.seeds, exit_codes=(0, 1, _TIMEOUT_EXIT_CODE)
        )
        yield seconds, scenario.seeds
