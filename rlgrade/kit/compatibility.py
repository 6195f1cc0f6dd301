"""Finds what works in a student's directory but will not work on the grader."""

import ast
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from rlgrade.kit.contents import CONTENTS_PATH, WHEEL_GLOB
from rlgrade.kit.environment import GraderEnvironment, find_version_mismatches
from rlgrade.kit.hand_in import ARCHIVE_FILE, list_packed_files
from rlgrade.model.bundle import Bundle
from rlgrade.model.submission import Submission
from rlgrade.packages import find_distribution
from rlgrade.source import CODE_SUFFIXES, find_absolute_imports
from rlgrade.submissions.code_file import CodeFile
from rlgrade.submissions.filenames import get_basename, is_attachment, is_code, is_junk
from rlgrade.submissions.kit_files import is_check_file
from rlgrade.submissions.python_version import find_python_blockers, iter_unguarded_nodes, list_local_modules
from rlgrade.text import format_list

REPORT_FILE, HANDOUT_FILE = "report.html", "handout.html"
_COLAB_MODULE = "google.colab"  # The sandbox provides a stub of it.


@dataclass(frozen=True)
class CompatibilityReport:
    """The messages that `pytest` prints under "Before you submit"."""

    problems: list[str]  # These can cost points.
    notes: list[str]


def check_compatibility(
    bundle: Bundle, submission: Submission, kit: Path, grader: GraderEnvironment
) -> CompatibilityReport:
    """Compare `submission` to `bundle`, read from the directory `kit`, with the `grader` environment."""
    files = _parse_code_files(submission)
    problems = list(_find_missing_modules(bundle, files, grader))
    problems += (blocker.detail for blocker in find_python_blockers(bundle, files, grader.python))
    problems += find_version_mismatches(grader, find_imported_modules(submission))
    notes = list(_find_engine_mismatch(kit))
    unpacked_paths = _list_unpacked_files(bundle, submission, kit)
    mentioned_names = _list_mentioned_filenames(files)
    mentioned_paths = [path for path in unpacked_paths if get_basename(path) in mentioned_names]
    if mentioned_paths:
        problems.append(
            f"Your code names {format_list(mentioned_paths)}, which will not be packed. The grader cannot read it."
        )
    possible_answers = [
        path for path in unpacked_paths if path not in mentioned_paths and _is_possible_answer(kit / path)
    ]
    if possible_answers:
        notes.append(f"These files will not be packed, so nothing in them is graded: {format_list(possible_answers)}.")
    return CompatibilityReport(problems, notes)


def find_imported_modules(submission: Submission) -> set[str]:
    """Return the top-level modules that the code of `submission` imports anywhere."""
    nodes = (node for code in _parse_code_files(submission).values() for node in code.nodes)
    return {module.partition(".")[0] for node in nodes for module in find_absolute_imports(node)}


def _find_engine_mismatch(kit: Path) -> Iterator[str]:
    """Yield a message if the installed engine is the wheel of another kit, or of an earlier release of this one."""
    engine = find_distribution("rlgrade")
    if engine and "+" in engine.version and not any(engine.version in path.name for path in kit.glob(WHEEL_GLOB)):
        yield "The installed rlgrade is not this kit's. Run: pip install --upgrade -r requirements.txt"


def _parse_code_files(submission: Submission) -> dict[str, CodeFile]:
    """Parse the code of `submission`. A script made from a notebook is parsed as that, so locations name cells."""
    program = submission.program
    return {
        name: CodeFile(name, program.get(f"{name}.ipynb", data))
        for name, data in submission.files.items()
        if name.endswith(CODE_SUFFIXES)
    }


def _find_missing_modules(bundle: Bundle, files: Mapping[str, CodeFile], grader: GraderEnvironment) -> Iterator[str]:
    available = {*grader.modules, *list_local_modules([*files, *bundle.provided_files, *bundle.spec.files])}
    for code in files.values():
        for cell, node in iter_unguarded_nodes(code):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            modules = list(find_absolute_imports(node))
            if any(module.startswith(_COLAB_MODULE) for module in modules):
                continue
            for package in sorted({module.partition(".")[0] for module in modules} - available):
                available.add(package)
                yield (
                    f"{code.get_location(cell, node.lineno)}: the grader does not have `{package}`. "
                    "Do without it, or import it under `try` and `except ImportError`."
                )


def _list_mentioned_filenames(files: Mapping[str, CodeFile]) -> set[str]:
    """Return the last path component of every string literal in `files`."""
    nodes = (node for code in files.values() for statement in code.nodes for node in ast.walk(statement))
    texts = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return {re.split(r"[/\\]", text)[-1] for text in texts}


def _list_unpacked_files(bundle: Bundle, submission: Submission, kit: Path) -> list[str]:
    """Return the student's files in `kit` that the archive will not contain."""
    kit_paths = {*bundle.file_names, *bundle.template, CONTENTS_PATH, REPORT_FILE, HANDOUT_FILE, ARCHIVE_FILE}
    available = kit_paths.union(list_packed_files(submission, kit))
    return sorted(path for path in _walk_files(kit) if path not in available and not is_check_file(bundle, path))


def _walk_files(kit: Path) -> Iterator[str]:
    for directory, subdirectories, names in os.walk(kit):
        subdirectories[:] = [
            name for name in subdirectories if not is_junk(name) and not _is_virtual_environment(Path(directory, name))
        ]
        yield from (Path(directory, name).relative_to(kit).as_posix() for name in names)


def _is_virtual_environment(directory: Path) -> bool:
    return any(os.path.exists(directory / name) for name in ("pyvenv.cfg", "conda-meta"))


def _is_possible_answer(file: Path) -> bool:
    if is_junk(file.name) or not (is_code(file.name) or is_attachment(file.name)):
        return False
    return os.path.isfile(file) and file.stat().st_size > 0
