"""The files through which the output directories of one course share free late days.

Each directory has a lateness.json with the lateness of its submissions, and the course lists the directories. Spent
days are never stored, so they cannot depend on the order of grading.
"""

import os
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import msgspec

from rlgrade.course import Course
from rlgrade.errors import CommandError
from rlgrade.files import compute_digest, write_atomically
from rlgrade.late_days.balance import EarlierAssignment, compute_balances, merge_lateness_records
from rlgrade.model.late import Author, FreeDayBalance, LatePolicy, SubmissionLateness
from rlgrade.model.record import Record
from rlgrade.store.directory import read_json
from rlgrade.text import format_list

_INDEX_DIRECTORY = ".gradings"  # In the course. Each output directory has its own file there, so writes never race.
_LATENESS_FILE = "lateness.json"


class ClassLateness(Record):
    """The lateness of a class on one assignment, measured against `deadline`."""

    deadline: datetime
    grace_minutes: int
    submissions: list[SubmissionLateness] = msgspec.field(name="hand_ins")

    @classmethod
    def from_policy(cls, policy: LatePolicy, submissions: Iterable[SubmissionLateness]) -> Self:
        """Return the record for `submissions` that were graded under `policy`."""
        return cls(policy.deadline.astimezone(UTC), policy.grace_minutes, list(submissions))


class CourseLink(Record):
    """An output directory's reference to its course."""

    absolute_path: str = msgspec.field(name="course")
    relative_path: str = msgspec.field(name="relative")  # It stays valid if both directories are moved together.
    has_all_submissions: bool = msgspec.field(name="is_whole_class")  # If not, the other assignments ignore it.


class LateDayRegistry:
    """The lateness records of the course in `link`, as seen from `output_path`. Raises CommandError without one."""

    def __init__(self, link: CourseLink, output_path: Path) -> None:
        self._output_path = output_path
        relative_root = (output_path / link.relative_path).resolve()
        self._root = relative_root if (relative_root / _INDEX_DIRECTORY).is_dir() else Path(link.absolute_path)
        self._policies = load_shared_policies(Course(self._root))
        if not self._policies:
            raise CommandError(f"{self._root} no longer holds a course with free late days.")

    def list_other_directories(self) -> list[Path]:
        """Return the course's other output directories that still have a lateness record."""
        entries = self._root.glob(f"{_INDEX_DIRECTORY}/h*")
        paths = {(self._root / os.fsdecode(entry.read_bytes())).resolve() for entry in entries}
        return [path for path in sorted(paths - {self._output_path.resolve()}) if (path / _LATENESS_FILE).exists()]

    def compute_balances(
        self, assignment: str, policy: LatePolicy, authors: Mapping[str, list[Author]]
    ) -> dict[str, FreeDayBalance]:
        """Return the free days that each submission id in `authors` can spend on `assignment`, which has `policy`."""
        order = sorted((other.deadline.timestamp(), name) for name, other in self._policies.items())
        position = policy.deadline.timestamp(), assignment
        names = [name for deadline, name in order if name != assignment and (deadline, name) < position]
        records = {path: _read_lateness(path) for path in (self._output_path, *self.list_other_directories())}
        return compute_balances(policy.free_days, [self._load_assignment(name, records) for name in names], authors)

    def publish_lateness(self, lateness: dict[str, ClassLateness]) -> None:
        """Add `lateness`, by assignment, to this directory's record, and list the directory in the course."""
        records = _read_lateness(self._output_path) | lateness
        _write_if_changed(self._output_path / _LATENESS_FILE, msgspec.json.encode(records))
        path, index = os.path.relpath(self._output_path.resolve(), self._root), self._root / _INDEX_DIRECTORY
        _write_if_changed(index / ".gitignore", b"*\n")
        _write_if_changed(index / f"h{compute_digest(path)[:12]}", os.fsencode(path))

    def _load_assignment(self, name: str, records: Mapping[Path, Mapping[str, ClassLateness]]) -> EarlierAssignment:
        policy = self._policies[name]
        gradings = {path: by_assignment[name] for path, by_assignment in records.items() if name in by_assignment}
        if not gradings:
            return EarlierAssignment(name, policy, [], f"The results of {name} are not available.")
        current_gradings = {
            path: lateness.submissions
            for path, lateness in gradings.items()
            if lateness == ClassLateness.from_policy(policy, lateness.submissions)
        }
        if not current_gradings:
            return EarlierAssignment(name, policy, [], f"The deadline of {name} has changed since it was graded.")
        submissions = merge_lateness_records(list(current_gradings.values()))
        if submissions is None:
            names = format_list(sorted(path.resolve().name for path in current_gradings))
            return EarlierAssignment(name, policy, [], f"{name} was graded into directories that disagree: {names}.")
        return EarlierAssignment(name, policy, submissions)


def load_shared_policies(course: Course) -> dict[str, LatePolicy]:
    """Return the policies in `course` that have free days, by assignment. Raise CommandError if their totals differ."""
    policies = {}
    for name, assignment in course.assignments.items():
        # An assignment without the key may be unfinished, so it is not parsed.
        text = (assignment.public_dir / "assignment.toml").read_text(errors="replace").replace("\0", "")
        policy = assignment.spec.late if "free_days" in text else None
        if policy and policy.free_days:
            policies[name] = policy
    if len({policy.free_days for policy in policies.values()}) > 1:
        counts = ", ".join(f"{policy.free_days} in {name}" for name, policy in policies.items())
        raise CommandError(f"`free_days` is the number for the whole course, but it is {counts}. Make them the same.")
    return policies


def _read_lateness(output_path: Path) -> dict[str, ClassLateness]:
    return read_json(output_path / _LATENESS_FILE, dict[str, ClassLateness]) or {}


def _write_if_changed(path: Path, data: bytes) -> None:
    if not path.exists() or path.read_bytes() != data:
        write_atomically(path, data)
