"""`grade build`: writing the files that derive from an assignment's sources."""

import dataclasses
import os
import re
import sys
from pathlib import Path

import msgspec

from rlgrade.authoring.rubric_table import render_rubric_table
from rlgrade.authoring.scenarios import validate_scenarios
from rlgrade.authoring.trials import grade_entries
from rlgrade.course import Assignment, Course, markers
from rlgrade.course.catalogue import Catalogue, read_catalogue
from rlgrade.errors import CommandError
from rlgrade.files import read_tree, write_atomically
from rlgrade.grading.grader import Grader
from rlgrade.model.calibration import KnownMistake
from rlgrade.model.grading import GradedSubmission
from rlgrade.sandbox.host.scratch import open_scratch_directory
from rlgrade.sandbox.host.subprocesses import SubprocessError, run_in_subprocess
from rlgrade.text import read_text

_RUBRIC_TABLE = re.compile(r"(?<=<!-- BEGIN MARKS -->).*?(?=<!-- END MARKS -->)", re.DOTALL)
_GLOB_OR_DIRECTORY = re.compile(r"[*?]|\[.+\]|\{.*,.*\}|/$")


def build_assignment(grader: Grader, assignment: Assignment) -> None:
    """Write the skeleton, rubric table and check cases of `assignment`, and record its mistakes with `grader`."""
    validate_scenarios(assignment.spec, assignment.public_dir)
    for path, data in build_derived_files(assignment).items():
        write_atomically(path, data)
    if read_tree(assignment.public_dir / "checks") or read_tree(assignment.grader_dir / "checks"):
        _generate_cases(assignment)
    assignment = dataclasses.replace(assignment)  # Drops the cached contents of the files.
    catalogue = read_catalogue(assignment)
    if catalogue.mistakes:
        mistakes = collect_known_mistakes(catalogue, grade_entries(grader, assignment, catalogue.mistakes, train=False))
        lines = [msgspec.json.encode({name: mistake})[1:-1] for name, mistake in mistakes.items()]
        write_atomically(assignment.grader_dir / "mistakes.json", b"{\n" + b",\n".join(lines) + b"\n}\n")


def build_derived_files(assignment: Assignment) -> dict[Path, bytes]:
    """Return the expected contents of the skeleton and the handout of `assignment`, by path."""
    require_literal_names(assignment)
    files = {}
    for name in assignment.spec.files if assignment.reference_files else ():
        if (data := _build_skeleton_file(assignment, name)) is not None:
            files[assignment.public_dir / name] = data
    handout = assignment.public_dir / "handout.md"
    if handout.exists():
        table = f"\n{render_rubric_table(assignment.spec)}\n"
        files[handout] = _RUBRIC_TABLE.sub(lambda _: table, read_text(handout).replace("\r\n", "\n")).encode()
    return files


def find_stale_files(assignment: Assignment) -> list[Path]:
    """Return the derived files of `assignment` that a build would change, apart from line endings."""
    return [
        path
        for path, data in build_derived_files(assignment).items()
        if not path.exists() or path.read_bytes().replace(b"\r\n", b"\n") != data.replace(b"\r\n", b"\n")
    ]


def collect_known_mistakes(catalogue: Catalogue, graded: dict[str, GradedSubmission]) -> dict[str, KnownMistake]:
    """Return the advice of each mistake in `catalogue`, with its failure signatures from `graded`."""
    mistakes = {}
    for name, entry in catalogue.mistakes.items():
        checks = graded[name].job_results.check_results
        mistakes[name] = KnownMistake(
            entry.advice, {check.name: check.signatures for check in checks if check.signatures}
        )
    return mistakes


def require_literal_names(assignment: Assignment) -> None:
    """Raise CommandError if `files`, `replaceable`, `data` or a `needs` of `assignment` has a glob or a directory.

    AssignmentSpec does not validate this, because stored bundles with a glob must still open.
    """
    spec = assignment.spec
    names_by_key = {"files": spec.files, "replaceable": spec.replaceable, "data": spec.data}
    for name, scenario in spec.scenarios.items():
        names_by_key[f"scenarios.{name}.needs"] = scenario.required_files
        names_by_key[f"scenarios.{name}.full.needs"] = scenario.apply_profile("full").required_files
    for key, names in names_by_key.items():
        for name in names:
            paths = [assignment.public_dir / name, assignment.reference_dir / name]
            if not any(map(Path.is_file, paths)) and (_GLOB_OR_DIRECTORY.search(name) or any(map(Path.is_dir, paths))):
                raise CommandError(
                    f'{assignment.public_dir / "assignment.toml"}: `{key}` has "{name}", which matches no file because '
                    'it takes neither patterns nor directories. List each file by name, as in ["a-1.npy", "a-2.npy"].'
                )


def _build_skeleton_file(assignment: Assignment, name: str) -> bytes | None:
    """Return the students' version of the file `name`: the stripped reference, the author's starter, or None."""
    if name not in assignment.reference_files:
        raise CommandError(f"`files` lists {name}, but there is no {assignment.reference_dir / name}.")
    data = assignment.reference_files[name]
    if markers.can_strip(name):
        return markers.build_skeleton(name, data)
    starter_path = assignment.grader_dir / "starter" / name
    if starter_path.is_file():
        return starter_path.read_bytes()
    if not data.strip():
        return data
    marker_location = next(markers.find_markers(name, data), "")
    if not marker_location and assignment.public_files.get(name) != data:
        return None
    raise CommandError(
        f"{marker_location or name}: `files` lists this file, but answers can be removed from .py and .ipynb files "
        f"only. Save the version that students start from as {starter_path}."
    )


def _generate_cases(assignment: Assignment) -> None:
    course_root = assignment.public_dir.parents[1]
    try:
        with open_scratch_directory() as directory:
            run_in_subprocess(_collect_checks, str(course_root), assignment.name, directory=directory)
    except SubprocessError as error:
        raise CommandError(f"The checks of {assignment.name} cannot be loaded:\n{error}") from None


def _collect_checks(course_root: str, assignment_name: str) -> None:
    """Collect the checks of `assignment_name`, which stores their cases. It runs in a subprocess, and may exit."""
    import pytest  # These are slow to import, and only the subprocess needs them.

    from rlgrade.checks.runner import CheckRunner, configure_pytest

    sys.dont_write_bytecode = True
    assignment = Course(Path(course_root))[assignment_name]
    os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = os.getcwd()  # The scratch directory, and not the course.
    os.chdir(course_root)
    options = configure_pytest(assignment.public_dir, assignment.grader_dir)
    exit_code = pytest.main([*options, "--collect-only", "-qq"], [CheckRunner(assignment.spec)])
    if exit_code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        sys.exit(exit_code)
