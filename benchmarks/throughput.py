"""Measures grading from a cold cache, and compares it with other tools."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks import peers
from benchmarks.small_course import generate_submission, write_course
from benchmarks.timing import (
    BIN_DIRECTORY,
    Command,
    time_command,
    time_fastest_run,
    time_grading,
    time_parallel_commands,
)
from rlgrade.course import Assignment, find_course, markers
from rlgrade.course.catalogue import build_variant, read_catalogue
from rlgrade.files import write_tree

ROOT = Path(__file__).parents[1]


def measure_peers(directory: Path) -> Iterator[str]:
    """Grade 300 submissions with 8 small checks. The other tools are timed on a sample."""
    peers.install_peers()
    for framework in ("torch", "tensorflow"):
        root = directory / framework
        write_course(root, framework, 300)
        rlgrade_seconds = time_grading(root).seconds
        for result in json.loads((root / "results/results.json").read_text())["submissions"]:
            assert result["score"] == generate_submission(framework, int(result["id"][1:]))[1]
        yield f"{framework}: rlgrade {rlgrade_seconds:.1f} s"
        for peer, sample_size in ((peers.time_pytest, 12), (peers.time_nbgrader, 8), (peers.time_otter, 4)):
            peer_name = peer.__name__.removeprefix("time_")
            peer_seconds = 300 * peer(root / peer_name, framework, sample_size)
            ratio = peer_seconds / rlgrade_seconds
            yield f"{framework}: {peer_name} {peer_seconds:.0f} s from a sample of {sample_size}, {ratio:.1f}x"


def measure_assignments(directory: Path) -> Iterator[str]:
    """Grade 100 submissions to each assignment, half correct, with --no-train and with a pytest process each."""
    for name, assignment in find_course().assignments.items():
        catalogue = read_catalogue(assignment)
        solutions, mistakes = itertools.cycle(["reference", *catalogue.solutions]), itertools.cycle(catalogue.mistakes)
        entries = [next(mistakes if n % 2 else solutions) for n in range(100)]
        submissions = [
            _make_distinct(build_variant(assignment, entry, catalogue), n) for n, entry in enumerate(entries)
        ]
        for n, files in enumerate(submissions):
            write_tree(directory / name / f"class/s{n}", files)
        rlgrade_seconds = time_grading(directory / name, "--no-train").seconds
        jobs = [
            _prepare_direct_pytest(assignment, submissions[n], directory / name / str(n), hidden=True)
            for n in range(0, 100, 7)
        ]
        seconds, outputs = time_parallel_commands(jobs)
        assert "failed" not in outputs[0].splitlines()[-1], outputs[0]
        ratio = 100 * seconds / rlgrade_seconds
        yield f"{name}: rlgrade {rlgrade_seconds:.1f} s, pytest {100 * seconds:.0f} s, {ratio:.1f}x"


def measure_kit(directory: Path) -> Iterator[str]:
    """Compare a student's pytest -m "not train" with the same checks run in-process."""
    for name, assignment in find_course().assignments.items():
        files = build_variant(assignment, "reference")
        time_command([BIN_DIRECTORY / "grade", "release", name, "-o", directory / name], ROOT)
        write_tree(directory / name, files)
        rlgrade_seconds = time_fastest_run([BIN_DIRECTORY / "pytest", "-m", "not train"], directory / name, 3)
        direct_seconds = time_fastest_run(
            *_prepare_direct_pytest(assignment, files, directory / f"{name}-direct", hidden=False), 3
        )
        overhead = rlgrade_seconds - direct_seconds
        yield f"{name}: kit {rlgrade_seconds:.2f} s, direct {direct_seconds:.2f} s, {overhead:+.2f} s"


def measure_regrading(directory: Path) -> Iterator[str]:
    """Regrade 1,000 submissions after a change of points, and after one resubmission."""
    write_course(directory, "torch", 1000)
    time_grading(directory)
    ten_pytest_seconds = 10 * peers.time_pytest(directory / "pytest", "torch", 6) * peers.CORE_COUNT
    rubric = directory / "assignments/small/assignment.toml"
    for change, path, text, jobs in (
        ("new points", rubric, rubric.read_text().replace("points = 1", "points = 2"), 0),
        ("one resubmission", directory / "class/s2/work.py", generate_submission("torch", 3000)[0], 1),
    ):
        path.write_text(text)
        timing = time_grading(directory)
        assert f" {jobs} jobs run" in timing.output, timing.output
        yield f"{change}: {timing.seconds:.1f} s with {jobs} jobs; 10 cold pytests take {ten_pytest_seconds:.1f} s"


def measure_scaling(directory: Path) -> Iterator[str]:
    """Compare 3,000 submissions with 300, without a framework that would hide the grader's own cost."""
    timings = []
    for size in (300, 3000):
        write_course(directory / str(size), "numpy", size)
        timings.append(time_grading(directory / str(size), tracks_memory=True))
        page = (directory / str(size) / "results/index.html").stat().st_size
        yield f"{size}: {timings[-1].seconds:.1f} s, {timings[-1].peak_mb:.0f} MB, class page {page / 1e3:.0f} kB"
    small, large = timings
    yield f"time {large.seconds / small.seconds:.1f}x, memory {large.peak_mb / small.peak_mb:.2f}x"


def measure_startup(directory: Path) -> Iterator[str]:
    """Time commands that should respond at once, and pytest with and without its installed plugins."""
    for command in ("grade --help", "grade list", "pytest --help", "pytest --help --disable-plugin-autoload"):
        program, *arguments = command.split()
        yield f"{command}: {1000 * time_fastest_run([BIN_DIRECTORY / program, *arguments], directory, 9):.0f} ms"


def _make_distinct(files: dict[str, bytes], number: int) -> dict[str, bytes]:
    return {
        name: markers.rewrite_text(name, data, lambda text: f"{text}\n# {number}\n") for name, data in files.items()
    }


def _prepare_direct_pytest(
    assignment: Assignment, files: dict[str, bytes], directory: Path, hidden: bool
) -> tuple[Command, Path]:
    write_tree(directory, assignment.public_files | files)
    write_tree(directory / "hidden", assignment.bundle.hidden_checks if hidden else {})
    variables = f"PYTHONPATH={ROOT}", f"STUDENT_FILES={','.join(assignment.spec.files)}"
    options = "-q", "--tb=line", "--disable-plugin-autoload", "-p", "no:cacheprovider", "--import-mode=importlib"
    return [
        "env",
        *variables,
        BIN_DIRECTORY / "pytest",
        *options,
        "-p",
        "benchmarks.direct",
        "checks",
        "hidden",
    ], directory
