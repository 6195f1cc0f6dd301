"""Loading notebooks as students save them, under `grade` and under a kit's `pytest`."""

import json
import subprocess
import sys

import pytest
from tiny_course import grade_submissions, run_grade

from rlgrade.files import write_tree

DOUBLE, HALVE = "def double(x):\n    return FACTOR * x", "def halve(x):\n    return x / 2"
EXPERIMENT = "import gymnasium\nenv = gymnasium.make('CartPole-v1')\nwhile True:\n    env.reset(); env.step(0)"


def build_notebook(*sources, output="", kernel="python3"):
    outputs = [{"output_type": "stream", "name": "stdout", "text": output}] if output else []
    cell = {"cell_type": "code", "id": "same", "metadata": {}, "execution_count": 1}
    cells = [{"cell_type": "markdown", "id": "title", "metadata": {}, "source": "# Work"}]
    cells += [cell | {"source": source, "outputs": outputs * (index == 0)} for index, source in enumerate(sources)]
    metadata = {"kernelspec": {"name": kernel, "display_name": kernel}}
    return {
        "work.ipynb": json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}).encode()
    }


SUBMISSIONS = {
    "magics": build_notebook(
        "%matplotlib inline\n!pip install nothing\nFACTOR = 2",
        f"%%time\n{DOUBLE}",
        "%%javascript\nalert(1)",
        HALVE,
        kernel="conda-env-course",
    ),
    "moved_and_redefined": build_notebook("def double(x):\n    return 0", HALVE, DOUBLE, "FACTOR = 2"),
    "experiments": build_notebook("FACTOR = 2", DOUBLE, EXPERIMENT, "input()", "display(results)", HALVE),
    "scratch_cell": build_notebook("FACTOR = 2", "what if (", DOUBLE, HALVE),
    "huge_outputs": build_notebook("FACTOR = 2", DOUBLE, HALVE, output="0123456789" * 5_000_000),
    "broken_cell": build_notebook("FACTOR = 2", DOUBLE, "# halving\ndef halve(x)\n    return x / 2"),
    "raises": build_notebook("FACTOR = 2", DOUBLE, "def halve(x):\n    y = x\n    return y / 0"),
}
ERROR_LOCATIONS = {"broken_cell": "work.ipynb, cell 4, line 2", "raises": "work.ipynb, cell 4, line 3"}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("notebooks")
    rubric = 'title = "Cells"\nfiles = ["work.ipynb"]\n'
    checks = "from rlgrade.checks import expect\n"
    for name, value in (("double", 8), ("halve", 2)):
        rubric += f'[[items]]\nid = "{name}"\npoints = 1\nchecks = ["{name}"]\n'
        checks += f"def test_{name}(student):\n    expect(student.{name}(4), {value})\n"
    solution_cells = [
        source.replace("\n", "\n    # BEGIN SOLUTION\n") + "\n    # END SOLUTION" for source in (DOUBLE, HALVE)
    ]
    write_tree(
        directory / "assignments/cells", {"assignment.toml": rubric.encode(), "checks/test_it.py": checks.encode()}
    )
    write_tree(directory / "reference/cells", build_notebook("FACTOR = 2", *solution_cells))
    run_grade("build", cwd=directory)
    run_grade("release", "cells", cwd=directory)
    return directory


def test_notebook_is_scored_by_grade_command(directory):
    results = grade_submissions(directory, SUBMISSIONS, course=directory)
    assert {name: result["score"] for name, result in results.items()} == {
        name: 2 - (name in ERROR_LOCATIONS) for name in SUBMISSIONS
    }
    for name, location in ERROR_LOCATIONS.items():
        assert location in (directory / "out" / results[name]["report"]).read_text()


@pytest.mark.system
@pytest.mark.parametrize("name", SUBMISSIONS)
def test_notebook_is_scored_by_kit(directory, name):
    write_tree(directory / "kit", SUBMISSIONS[name])
    completed = subprocess.run([sys.executable, "-m", "pytest"], cwd=directory / "kit", capture_output=True, text=True)
    assert f"would earn {2 - (name in ERROR_LOCATIONS)} of 2" in completed.stdout
    assert (completed.returncode, ERROR_LOCATIONS.get(name, "") in completed.stdout) == (name in ERROR_LOCATIONS, True)
