"""Finding a course, its assignments and its secret."""

import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rlgrade.course.assignment import Assignment
from rlgrade.errors import CommandError
from rlgrade.model.bundle import Bundle
from rlgrade.model.spec import AssignmentSpec
from rlgrade.text import read_text

_ENGINE_PARENT = Path(__file__).resolve().parents[2]
PACKAGED_COURSE = _ENGINE_PARENT / "rlgrade_course"
BUILT_IN_COURSE = _ENGINE_PARENT if (_ENGINE_PARENT / "student_template").is_dir() else PACKAGED_COURSE
ASSIGNMENT_TREES = ("assignments", "reference", "graders")  # Each has one subdirectory for each assignment.
_SPEC_GLOB = "assignments/*/assignment.toml"


@dataclass(frozen=True)
class Course:
    """The course in the directory `root`. `course[name]` is one of its assignments."""

    root: Path

    @cached_property
    def assignments(self) -> dict[str, Assignment]:
        names = sorted(path.parent.name for path in self.root.glob(_SPEC_GLOB))
        template = self.root / "student_template"
        if not template.is_dir():
            template = BUILT_IN_COURSE / "student_template"
        public, reference, graders = (self.root / tree for tree in ASSIGNMENT_TREES)
        return {name: Assignment(name, public / name, reference / name, graders / name, template) for name in names}

    def __getitem__(self, name: str) -> Assignment:
        if name not in self.assignments:
            raise CommandError(
                f"There is no assignment `{name}` in {self.root}. It has: {', '.join(self.assignments)}."
            )
        return self.assignments[name]

    def map_assignments[T](self, name: str | None, function: Callable[[Assignment], T]) -> list[T]:
        """Return the results of `function` for the assignment `name`, or for all if `name` is None.

        A CommandError for one assignment is raised only after the others have been processed.
        """
        if name:
            return [function(self[name])]
        results, errors = self._try_all(function)
        if errors:
            raise CommandError("\n".join(f"Left out {name}. {error}" for name, error in errors.items()))
        return list(results.values())

    def load_bundles(self, name: str | None, log: Callable[[str], None]) -> dict[str, Bundle]:
        """Return the bundle of the assignment `name`, or else of each valid one. `log` reports the invalid ones."""
        if name:
            return {name: self[name].bundle}
        return self._load_valid(lambda assignment: assignment.bundle, log)

    def load_specs(self, log: Callable[[str], None]) -> dict[str, AssignmentSpec]:
        """Return the spec of each valid assignment. `log` reports the invalid ones."""
        return self._load_valid(lambda assignment: assignment.spec, log)

    def _load_valid[T](self, load: Callable[[Assignment], T], log: Callable[[str], None]) -> dict[str, T]:
        """Return the results of `load` by assignment. An error is raised only if no assignment loads."""
        results, errors = self._try_all(load)
        for name, error in errors.items():
            if not results:
                raise error
            log(f"Leaving out {name}. {error}")
        return results

    def _try_all[T](self, function: Callable[[Assignment], T]) -> tuple[dict[str, T], dict[str, CommandError]]:
        results, errors = {}, {}
        for name, assignment in self.assignments.items():
            try:
                results[name] = function(assignment)
            except CommandError as error:
                errors[name] = error
        return results, errors

    @property
    def secret_path(self) -> Path:
        """The secret's file. For the installed course it is in the user's configuration, so that upgrades keep it."""
        config_directory = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        return config_directory / "rlgrade" / "secret" if self.root == PACKAGED_COURSE else self.root / ".secret"

    def load_secret(self) -> str:
        """Return the secret from which all seeds derive: RLGRADE_SECRET, or 128 bits that are stored on first use."""
        path = self.secret_path
        if override := os.environ.get("RLGRADE_SECRET"):
            if override.isspace():
                raise CommandError(f"RLGRADE_SECRET is blank. Set it to a secret, or unset it to use {path}.")
            return override.strip()
        try:
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                    file.write(secrets.token_hex(16) + "\n")
        except OSError as error:
            raise CommandError(f"Cannot write the secret to {path}: {error.strerror}. Set RLGRADE_SECRET.") from None
        secret = read_text(path).strip()
        if len(secret) < 32:
            raise CommandError(
                f"{path} does not hold a secret of 32 characters. Restore it, or delete it for new seeds."
            )
        return secret


def find_enclosing_course(directory: Path) -> Path | None:
    """Return the root of the course that contains `directory`, or None."""
    directory = directory.resolve()
    return next((path for path in (directory, *directory.parents) if any(path.glob(_SPEC_GLOB))), None)


def find_course(root: Path | None = None) -> Course:
    """Return the course at `root`, else the one that contains the working directory, else the built-in one."""
    if root and not (root / "assignments").is_dir():
        raise CommandError(f"{root} is not a course: it has no assignments/ directory. `grade new NAME` creates one.")
    return Course(root.resolve() if root else find_enclosing_course(Path.cwd()) or BUILT_IN_COURSE)
