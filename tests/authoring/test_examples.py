"""The course in examples/."""

import re
from pathlib import Path

import pytest
from tiny_course import run_grade

from rlgrade.course import Course
from rlgrade.files import read_tree

EXAMPLES = Course(Path(__file__).parents[2] / "examples")
GENERATED = (".cases.json", "mistakes.json", "calibration.json")
SOLUTIONS = ("source.ipynb",)  # What an example was imported from.
RUBRIC_TABLE = re.compile(rb"<!-- BEGIN MARKS -->.*<!-- END MARKS -->\n", re.DOTALL)

pytestmark = [pytest.mark.content, pytest.mark.parametrize("name", EXAMPLES.assignments)]


def test_example_is_valid_with_training(name):
    output = run_grade("validate", name, "--course", EXAMPLES.root, "-j", 1).stdout
    assert f"{name} is valid" in output and "training skipped" not in output and "calibration of" not in output


def test_example_has_under_100_lines_besides_solution(name):
    assignment = EXAMPLES[name]
    files = [(file, data) for file, data in assignment.public_files.items() if file not in assignment.spec.files]
    files += read_tree(assignment.grader_dir).items()
    counted = [data for file, data in files if not file.endswith(GENERATED + SOLUTIONS)]
    texts = [RUBRIC_TABLE.sub(b"", data) for data in counted if b"\0" not in data]
    assert sum(len(text.splitlines()) for text in texts) < 100


def test_example_is_listed_in_readme(name):
    assert f"](assignments/{name})" in (EXAMPLES.root / "README.md").read_text()
