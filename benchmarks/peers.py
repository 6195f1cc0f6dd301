"""Grades the same checks and submissions with one pytest process each, with nbgrader and with `otter run`."""

import json
import os
import site
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

from benchmarks.small_course import CHECKS, generate_submission
from benchmarks.timing import BIN_DIRECTORY, CORE_COUNT, time_command, time_parallel_commands
from rlgrade.files import write_tree

PEER_VENV = Path(__file__).with_name(".peers")
VENV_PREFIX = ["env", f"PATH={PEER_VENV / 'bin'}:{os.defpath}"]
ASSERTS = [f"assert abs({call} - {value}) < 1e-4" for call, value in CHECKS]


def install_peers() -> None:
    """Install nbgrader and otter in their own environment, which takes only torch and TensorFlow from this one."""
    if not (PEER_VENV / "ready").exists():
        venv.create(PEER_VENV, with_pip=True, clear=True)
        subprocess.run([PEER_VENV / "bin/pip", "install", "-q", "nbgrader", "otter-grader", "ipykernel"], check=True)
        (next(PEER_VENV.glob("lib/*/site-packages")) / "frameworks.pth").write_text(site.getsitepackages()[0])
        (PEER_VENV / "ready").touch()


def time_pytest(directory: Path, framework: str, sample_size: int) -> float:
    """Return the seconds per submission of a pytest process each, over `sample_size` submissions in `framework`."""
    checks = "from work import *\n" + "".join(f"def test_q{n}():\n    {line}\n" for n, line in enumerate(ASSERTS))
    for n in range(1, sample_size + 1):
        write_tree(
            directory / str(n),
            {"work.py": generate_submission(framework, n)[0].encode(), "test_work.py": checks.encode()},
        )
    command = [BIN_DIRECTORY / "pytest", "-q", "--disable-plugin-autoload", "-p", "no:cacheprovider"]
    seconds, outputs = time_parallel_commands([(command, directory / str(n)) for n in range(1, sample_size + 1)])
    for n, output in enumerate(outputs, 1):
        assert f"{generate_submission(framework, n)[1]} passed" in output, output
    return seconds


def time_nbgrader(directory: Path, framework: str, sample_size: int) -> float:
    """Like `time_pytest`, with one `nbgrader autograde` per core. Its start-up time is excluded."""
    program, roots = [*VENV_PREFIX, "nbgrader"], [directory / str(core) for core in range(CORE_COUNT)]
    for root in roots:
        write_tree(root, {"source/small/work.ipynb": _build_nbgrader_notebook(generate_submission(framework, 0)[0])})
        time_command([*program, "generate_assignment", "small"], root)
    for n in range(1, sample_size + 1):
        notebook = nbformat.read(roots[0] / "release/small/work.ipynb", 4)
        notebook.cells[0].source = generate_submission(framework, n)[0]
        write_tree(roots[n % CORE_COUNT], {f"submitted/s{n}/small/work.ipynb": nbformat.writes(notebook).encode()})
    jobs = [([*program, "autograde", "small"], root) for root in roots]
    seconds, _ = time_parallel_commands(jobs, (0,))
    startup_seconds, _ = time_parallel_commands(jobs, (0,))  # The second time, nothing is left to grade.
    time_command([*program, "export"], roots[0])
    rows = [row.split(",") for row in (roots[0] / "grades.csv").read_text().splitlines()[1:]]
    assert rows and all(float(row[-2]) == generate_submission(framework, int(row[3][1:]))[1] for row in rows), rows
    return (seconds - startup_seconds) * CORE_COUNT / sample_size


def time_otter(directory: Path, framework: str, sample_size: int) -> float:
    """Like `time_pytest`, with `otter run`."""
    header = "from otter.test_files import test_case\nOK_FORMAT = False\n"
    tests = {
        f"tests/q{n}.py": f"{header}name = 'q{n}'\n@test_case(points=1)\ndef test({line.split('(')[1]}):\n    {line}\n"
        for n, line in enumerate(ASSERTS)
    }
    write_tree(directory, {name: text.encode() for name, text in tests.items()})
    program = [*VENV_PREFIX, "otter"]
    time_command([*program, "generate", "-o", "autograder.zip"], directory)
    assert zipfile.is_zipfile(directory / "autograder.zip")
    for n in range(1, sample_size + 1):
        write_tree(
            directory / str(n), {"work.ipynb": _build_notebook([new_code_cell(generate_submission(framework, n)[0])])}
        )
    command = [*program, "run", "-a", directory / "autograder.zip", "--no-logo", "work.ipynb"]
    seconds, _ = time_parallel_commands([(command, directory / str(n)) for n in range(1, sample_size + 1)], (0,))
    for n in range(1, sample_size + 1):
        results = json.loads((directory / str(n) / "results.json").read_text())
        assert sum(test.get("score", 0) for test in results["tests"]) == generate_submission(framework, n)[1], results
    return seconds


def _build_nbgrader_notebook(code: str) -> bytes:
    def build_cell(text: str, name: str, **overrides: object) -> nbformat.NotebookNode:
        defaults = {"grade": False, "solution": False, "locked": False, "task": False, "schema_version": 3}
        return new_code_cell(text, metadata={"nbgrader": defaults | {"grade_id": name} | overrides})

    tests = [build_cell(line, f"q{n}", grade=True, locked=True, points=1) for n, line in enumerate(ASSERTS)]
    return _build_notebook([build_cell(code, "work", solution=True), *tests])


def _build_notebook(cells: list[nbformat.NotebookNode]) -> bytes:
    kernel = {"name": "python3", "display_name": f"Python {sys.version_info.major}", "language": "python"}
    return nbformat.writes(new_notebook(cells=cells, metadata={"kernelspec": kernel})).encode()
