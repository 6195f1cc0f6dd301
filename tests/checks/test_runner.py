"""No path is read as a pattern or a pytest node id."""

import os
import shutil
import subprocess
import sys

import pytest
from tiny_course import COURSE, build_solution, grade_submissions, run_grade

from rlgrade.authoring.release import build_kit_files
from rlgrade.files import write_tree


@pytest.fixture
def directory(tmp_path):
    path = tmp_path / "RL [2027] a::b $HOME *?#%20"
    path.mkdir()
    return path


def test_build_and_grade_accept_special_characters_in_paths(directory):
    course = shutil.copytree(COURSE.root, directory / "course")
    options = {"env": os.environ | {"TMPDIR": str(directory)}, "cwd": directory}
    run_grade("build", "signs", "--course", course, **options)
    results = grade_submissions(directory, {"honest": build_solution()}, "--no-train", course=course, **options)
    checked_ids = [item.id for item in COURSE["signs"].spec.items if item.checks]
    assert {results["honest"]["items"][id]["status"] for id in checked_ids} == {"passed"}
    assert not (course / ".hypothesis").exists()


def test_kit_runs_from_subdirectory_with_special_characters_in_path(directory):
    write_tree(directory, build_kit_files(COURSE["signs"]) | build_solution())
    command = [sys.executable, "-m", "pytest", "-m", "not train"]
    process = subprocess.run(command, cwd=directory / "checks", capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout + process.stderr
