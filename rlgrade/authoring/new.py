"""`grade new`: adding the starter assignment, or a copy of a built-in one, to a course."""

import re
import shutil
from pathlib import Path

from rlgrade.course import BUILT_IN_COURSE, Course
from rlgrade.course.courses import ASSIGNMENT_TREES
from rlgrade.errors import CommandError
from rlgrade.files import read_tree, write_tree

_STARTER_DIRECTORY = Path(__file__).with_name("starter")


def create_assignment(root: Path, name: str) -> Course:
    """Add the starter assignment to the course at `root` as `name`. It still has to be built."""
    validate_name(root, name)
    if name in Course(BUILT_IN_COURSE).assignments:
        raise CommandError(
            f"{name} is a built-in assignment. For a copy of it, run `grade new {name} --from {name}`. "
            "For a small new one, choose another name."
        )
    return add_assignment(root, name, {tree: _STARTER_DIRECTORY / tree for tree in ASSIGNMENT_TREES})


def copy_built_in(root: Path, name: str, original_name: str) -> Course:
    """Add a copy of the built-in assignment `original_name` to the course at `root` as `name`.

    No derived file depends on an assignment's name, so the copy is already built and calibrated.
    """
    built_in_names = Course(BUILT_IN_COURSE).assignments.keys()
    if original_name not in built_in_names:
        raise CommandError(
            f"--from takes a notebook, NAME.ipynb, or a built-in assignment: {', '.join(built_in_names)}. "
            f"`{original_name}` is neither."
        )
    return add_assignment(root, name, {tree: BUILT_IN_COURSE / tree / original_name for tree in ASSIGNMENT_TREES})


def validate_name(root: Path, name: str) -> None:
    """Raise CommandError unless `name` is valid for a new assignment in the course at `root`."""
    if not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
        raise CommandError("An assignment's name must start with a letter, and contain only letters, digits, - and _.")
    for tree in ASSIGNMENT_TREES:
        if (root / tree / name).exists():
            raise CommandError(f"{root / tree / name} already exists.")


def add_assignment(root: Path, name: str, sources: dict[str, Path]) -> Course:
    """Copy `sources`, a directory for each of ASSIGNMENT_TREES, as `name` into a new or existing course at `root`."""
    validate_name(root, name)
    try:
        _update_gitignore(root)
        for tree, source in sources.items():
            write_tree(root / tree / name, read_tree(source))
        if not (root / "student_template").exists():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(BUILT_IN_COURSE / "student_template", root / "student_template", ignore=ignore)
    except OSError as error:
        raise CommandError(f"Cannot write to {root}: {error.strerror}.") from None
    return Course(root.resolve())


def _update_gitignore(root: Path) -> None:
    """Append to the .gitignore in `root` any missing patterns for the secret, scores, kits and LMS downloads."""
    path = root / ".gitignore"
    contents = path.read_bytes() if path.exists() else b""
    required_lines = (_STARTER_DIRECTORY / "gitignore").read_bytes().splitlines()
    missing_lines = [line for line in required_lines if line not in contents.splitlines()]
    if any(not line.startswith(b"#") for line in missing_lines):
        prefix = contents.removesuffix(b"\n") + b"\n\n" if contents else b""
        write_tree(root, {".gitignore": prefix + b"\n".join(missing_lines) + b"\n"})
