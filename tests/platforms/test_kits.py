"""Kits as students install them: on Colab's Python with the oldest libraries allowed, and on the newest of both."""

import os
import subprocess
import sys
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from tiny_course import COURSE, build_solution, grade_submissions, run_grade

from rlgrade.authoring.requirements import OLDEST_PYTHON
from rlgrade.course import BUILT_IN_COURSE, Course
from rlgrade.course.catalogue import build_variant
from rlgrade.files import write_tree

NEWEST_PYTHON = "3.15"
BUILT_INS = Course(BUILT_IN_COURSE)
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "RLGRADE_SECRET")}


def run_command(*command, cwd, code=0):
    process = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    assert process.returncode == code, process.stdout + process.stderr
    return process.stdout + process.stderr


def read_lower_bounds(kit):
    """Return the minimum version of each library that the engine and assignment of `kit` require."""
    (engine,) = metadata.distributions(path=[str(next(kit.glob("engine/*.whl")))])
    lines = [line for line in (kit / "requirements.txt").read_text().splitlines() if ">=" in line]
    bounds = {}
    for requirement in map(Requirement, [*engine.requires, *lines]):
        if not requirement.marker or requirement.marker.evaluate({"python_version": OLDEST_PYTHON}):
            name = canonicalize_name(requirement.name)
            versions = [Version(specifier.version) for specifier in requirement.specifier if specifier.operator == ">="]
            bounds[name] = max([*versions, bounds.get(name, Version("0"))])
    return {name: version for name, version in bounds.items() if version > Version("0")}


def install_kit(directory, course, name, python):
    """Release and install the assignment `name`, and return the kit's directory and its `pytest`."""
    kit, programs = directory / "kit", directory / "env/bin"
    run_grade("release", name, "-o", kit, "--course", course.root)
    run_command(sys.executable, "-m", "uv", "venv", "--no-project", "--python", f"python{python}", "env", cwd=directory)
    install_options = ["--requirements", "requirements.txt"]
    if python == OLDEST_PYTHON:
        bounds = [f"{library}=={version}" for library, version in read_lower_bounds(kit).items()]
        (kit / "oldest.cfg").write_text("\n".join(bounds))  # They replace the grader's versions, which Linux gets.
        install_options += ["--overrides", "oldest.cfg"]
    install = [sys.executable, "-m", "uv", "pip", "install", "--only-binary", ":all:", "--compile-bytecode"]
    run_command(*install, "--python", programs / "python", *install_options, cwd=kit)
    return kit, programs / "pytest"


@pytest.mark.parametrize("python", [OLDEST_PYTHON, NEWEST_PYTHON])
def test_small_kit_checks_trains_explains_and_packs(tmp_path, python):
    kit, kit_pytest = install_kit(tmp_path, COURSE, "signs", python)
    assert len(list((tmp_path / "env").glob("lib/*/site-packages/*.dist-info"))) <= 22
    assert not kit_pytest.with_name("grade").exists()

    write_tree(kit, build_solution("no_terminal_mask"))
    assert "A small change makes the checks pass" in run_command(kit_pytest, cwd=kit, code=1)

    write_tree(kit, build_solution())
    output = run_command(kit_pytest, "--hand-in", cwd=kit)
    assert f"Python {python}" in output and "would earn 10 of 12" in output
    assert "data:image/webp" in (kit / "report.html").read_text()
    result = grade_submissions(
        tmp_path, {"packed": {"submission.zip": (kit / "submission.zip").read_bytes()}}, "-j", 1
    )["packed"]
    assert (result["score"], result["flags"]) == (10, [])

    write_tree(kit, build_solution(bottom="def unfinished(:\n") | {"old.ipynb": b'{"nbformat": 3, "worksheets": []}'})
    assert "would earn 6 of 12" in run_command(kit_pytest, "-m", "not train", cwd=kit)


@pytest.mark.parametrize("name", BUILT_INS.assignments)
def test_reference_passes_with_oldest_libraries(tmp_path, name):
    kit, kit_pytest = install_kit(tmp_path, BUILT_INS, name, OLDEST_PYTHON)
    write_tree(kit, build_variant(BUILT_INS[name], "reference"))
    assert " passed" in run_command(kit_pytest, "--time-limit", "600", cwd=kit)
