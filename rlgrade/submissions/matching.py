"""Matching submitted files to a required file name. `match_file` is the only ranking, and it never breaks a tie."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from posixpath import splitext
from typing import NamedTuple

from rlgrade.model.bundle import Bundle
from rlgrade.source import to_module_name
from rlgrade.submissions.code_file import MIN_SIMILARITY, CodeFile, get_skeleton
from rlgrade.submissions.filenames import (
    canonicalize_filename,
    get_basename,
    get_directory_prefix,
    get_suffix,
    has_path_suffix,
    is_settings_file,
    to_working_path,
)
from rlgrade.submissions.kit_files import is_check_file, is_edited, is_version_file, normalize_content

MAX_COMPARED_FILES = 8  # For one name. Comparing code parses it, which is slow.
_COMMENT = re.compile(rb"#.*")
_SETTINGS_KEY = re.compile(rb"\b(\w++)[\"']?+[ \t]*+[:=]")


class DataFile(NamedTuple):
    """A submitted file that is compared as bytes, not as code."""

    path: str
    data: bytes


@dataclass(frozen=True)
class RequiredFile:
    """A `name` in the sandbox that a submitted file can fill: a required, replaceable, data or imported file."""

    bundle: Bundle
    name: str
    directories: Collection[str] = ()  # The directory prefixes in which the code would look for it.

    @cached_property
    def is_program(self) -> bool:
        """Whether this is a script or notebook that the student has to write."""
        return self.name in self.bundle.spec.code_files

    @cached_property
    def _names_by_spelling(self) -> dict[str, list[str]]:
        """The names that compete for a file, by canonical form. A helper module has no competitors."""
        course_names = {*self.bundle.file_names, *self.bundle.template, *self.bundle.spec.student_file_names}
        names: dict[str, list[str]] = {}
        for name in sorted(course_names) if self.name in course_names else [self.name]:
            names.setdefault(canonicalize_filename(name), []).append(name)
        return names

    def list_closest_names(self, path: str) -> list[str]:
        """Return the names that `path` spells most closely. In a tie, student files come before provided files."""
        names = self._names_by_spelling.get(canonicalize_filename(path), [])
        student_names = self.bundle.spec.student_file_names if names else set()
        return select_best(names, lambda name: (*_rank_spelling(path, name), name in student_names))

    def has_same_type(self, path: str) -> bool:
        """Return whether `path` has this file's suffix, and a name that the course does not use."""
        if get_suffix(path) != get_suffix(self.name) or self.list_closest_names(path):
            return False
        return not (is_check_file(self.bundle, path) or is_version_file(path))

    def is_candidate(self, file: CodeFile | DataFile) -> bool:
        """Return whether `file` has this name, or has no other known name and similar contents."""
        if names := self.list_closest_names(file.path):
            return names == [self.name]
        if not self.is_program:  # Any name will do for the only required file of its type.
            same_type = [name for name in self.bundle.spec.files if get_suffix(name) == get_suffix(self.name)]
            if same_type != [self.name] or not self.has_same_type(file.path):
                return False
        similarity = self.measure_similarity(file)
        return similarity is None or similarity >= MIN_SIMILARITY

    def measure_similarity(self, file: CodeFile | DataFile) -> float | None:
        """Return the fraction of the starter's definitions or keys that `file` has, or None if that says nothing."""
        if isinstance(file, CodeFile):
            return file.measure_similarity(get_skeleton(self.bundle, self.name))
        starter_keys = self._parse_keys(self.bundle.files.get(self.name, b"")) if is_settings_file(self.name) else None
        return len(starter_keys & self._parse_keys(file.data)) / len(starter_keys) if starter_keys else None

    def is_same_version(self, first: CodeFile | DataFile, second: CodeFile | DataFile) -> bool:
        """Return whether `first` and `second` differ only in formatting, or for code also in comments."""
        if isinstance(first, CodeFile) and isinstance(second, CodeFile):
            return first.has_same_content(second)
        return normalize_content(self.name, first.data) == normalize_content(self.name, second.data)

    def _parse_keys(self, data: bytes) -> set[bytes]:
        return set(_SETTINGS_KEY.findall(_COMMENT.sub(b"", normalize_content(self.name, data))))


def match_file[File: CodeFile | DataFile](required: RequiredFile, candidates: Iterable[File]) -> list[File]:
    """Return the best of `candidates` for `required`. Several results are a tie, which staff must resolve."""
    matches = list(filter(required.is_candidate, candidates))
    matches = sorted(matches, key=lambda file: _rank_path(required, file.path), reverse=True)[:MAX_COMPARED_FILES]

    def rank_file(file: File) -> tuple[int, ...]:
        rank = (
            *_rank_path(required, file.path),  # Before edits, since training runs save copies of their settings.
            is_edited(required.bundle, required.name, file.data),
            has_path_suffix(file.path, required.name),
        )
        if not (required.is_program and isinstance(file, CodeFile)):
            return rank
        skeleton = get_skeleton(required.bundle, required.name)
        imported = {module for other in matches if isinstance(other, CodeFile) for module, _ in other.imports}
        return (
            file.measure_progress(skeleton),  # A solved program beats the skeleton, whatever their names.
            *rank,
            has_path_suffix(file.path, required.name) or bool(file.measure_similarity(skeleton)),
            to_module_name(get_basename(file.path)) not in imported,  # It is an entry point.
            file.is_notebook == skeleton.is_notebook,
        )

    return select_best(matches, rank_file)


def select_best[T](candidates: Collection[T], key: Callable[[T], tuple[float, ...] | float]) -> list[T]:
    """Return all of `candidates` that have the highest `key`, in their original order."""
    if len(candidates) < 2:
        return list(candidates)
    keys = list(map(key, candidates))
    highest = max(keys)
    return [candidate for candidate, value in zip(candidates, keys, strict=True) if value == highest]


def _rank_path(required: RequiredFile, path: str) -> tuple[bool, bool, int]:
    """Return whether `path` has the required name, whether it is in an expected directory, and its negative depth."""
    if required.is_program:  # Students keep drafts anywhere and under similar names, so only the exact one counts.
        return (True, True, -path.count("/")) if has_path_suffix(path, required.name) else (False, False, 0)
    directory = get_directory_prefix(to_working_path(path))
    return bool(required.list_closest_names(path)), directory in required.directories, -directory.count("/")


def _rank_spelling(path: str, name: str) -> tuple[int, ...]:
    """Higher is closer. `agent-1 (2).npy` is closest to `agent-1.npy`, then to `agent.npy`, and then `agent-2.npy`."""
    *path_directories, file_name = path.split("/")
    *name_directories, _ = name.split("/")
    stem, suffix = splitext(get_basename(name).lower())
    stem_length = len(stem) if re.search(rf"{re.escape(stem)}(?!\d)", file_name.lower()) else 0
    are_equal = map(str.__eq__, reversed(path_directories), reversed(name_directories))
    directory_count = sum(takewhile(bool, are_equal))
    return (
        stem_length,
        suffix == splitext(file_name.lower())[1],
        directory_count,
        directory_count == len(name_directories),
        file_name == get_basename(name),
    )
