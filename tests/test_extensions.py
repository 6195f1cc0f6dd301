"""The registry of optional features."""

import os
import shutil
import zipfile
from pathlib import Path

import pytest
from tiny_course import COURSE, build_solution, grade_submissions, run_grade

import rlgrade
from rlgrade import extensions

FEATURES = ("diagnostics", "importers", "integrity", "late_days", "leaderboards", "mutation")
EXTENSION_POINTS = {name: value for name, value in vars(extensions).items() if name.isupper()}


def copy_engine_without_features(directory):
    """Copy the engine into `directory`, without the packages of FEATURES and the lines that register them."""
    ignore = shutil.ignore_patterns(*FEATURES, "features", "__pycache__")
    package = shutil.copytree(Path(rlgrade.__file__).parent, directory / "rlgrade", ignore=ignore)
    lines = (package / "extensions.py").read_text().splitlines(keepends=True)
    (package / "extensions.py").write_text("".join(line for line in lines if '"rlgrade.' not in line))


@pytest.mark.parametrize("name", EXTENSION_POINTS)
def test_registered_names_resolve_to_callables(name):
    point = EXTENSION_POINTS[name]
    names = tuple(point.values()) if isinstance(point, dict) else point
    assert all(map(callable, extensions.load_extensions(names)))


@pytest.mark.system
def test_engine_works_without_any_feature(tmp_path):
    copy_engine_without_features(tmp_path / "engine")
    course = shutil.copytree(COURSE.root, tmp_path / "course")
    shutil.copytree(Path(__file__).parents[1] / "student_template", course / "student_template")
    options = {"env": os.environ | {"PYTHONPATH": str(tmp_path / "engine")}, "cwd": course}
    for command in (["build"], ["validate", "--no-train"], ["release", "signs"], ["gradescope", "signs"]):
        run_grade(*command, **options)
    submissions = {"solved": build_solution(), "untouched": build_solution("skeleton")}
    results = grade_submissions(tmp_path, submissions, course=course, **options)
    assert {id: (result["status"], result["score"]) for id, result in results.items()} == {
        "solved": ("complete", 10),
        "untouched": ("complete", 0),
    }
    with zipfile.ZipFile(next(course.glob("kit/engine/*.whl"))) as wheel:
        assert "rlgrade/mutation/__init__.py" not in wheel.namelist(), "The installed engine ran, not the copy."
