"""Writing a kit into a directory, which may hold an earlier release.

An update overwrites files, so it requires that nothing would be lost: every file must be committed to git, or be
exactly as a release wrote it. Files that git ignores are exempt unless the release would replace them.
"""

import subprocess
from collections.abc import Collection, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

import msgspec

from rlgrade.errors import CommandError
from rlgrade.files import compute_digest, write_atomically
from rlgrade.kit.contents import CONTENTS_PATH, WHEEL_GLOB
from rlgrade.model.record import Record
from rlgrade.text import format_list

type FileChange = Literal["Added", "Changed", "Removed", "Kept"]  # A kept file is in git, and not in the release.

_MANIFEST_PATH = "engine/.released.json"  # Hidden, so that it is never mistaken for a student's work.
_NEW_REPOSITORY_FILES = {".git", ".gitattributes", ".gitignore", "LICENSE", "README.md"}


class ReleaseManifest(Record):
    """What a release wrote: the name of its `assignment`, and the hash of each of its `files`."""

    assignment: str
    files: dict[str, str]


def is_kit(directory: Path) -> bool:
    """Return whether `directory` holds a released kit."""
    return (directory / CONTENTS_PATH).is_file() or (directory / _MANIFEST_PATH).is_file()


def write_kit(directory: Path, assignment_name: str, files: Mapping[str, bytes]) -> dict[str, FileChange]:
    """Write `files`, the kit of `assignment_name`, to `directory`, and return the changes by file name.

    Raises CommandError, before changing anything, if work could be lost.
    """
    if not is_kit(directory):
        _require_new_directory(directory)
    old_hashes = _read_manifest(directory, assignment_name)
    new_hashes = {name: _hash_contents(files[name]) for name in sorted(files)}
    existing = _list_files(directory)
    obsolete = {
        name
        for name in existing - files.keys()
        if name in old_hashes or fnmatchcase(name, WHEEL_GLOB) or _is_path_conflict(name, files)
    }
    committed, uncommitted = _query_git(directory) if (directory / ".git").exists() else (set(), existing)
    at_risk = (existing - committed) & (uncommitted | obsolete | files.keys())
    if unsaved := [name for name in sorted(at_risk) if not _has_hash(directory, name, old_hashes, new_hashes)]:
        raise CommandError(_describe_refusal(directory, unsaved))

    changes: dict[str, FileChange] = dict.fromkeys((existing & committed) - files.keys(), "Kept")
    for name in obsolete:
        _remove_file(directory, name)
        changes[name] = "Removed"
    for name, data in files.items():
        if name not in existing or not _has_hash(directory, name, new_hashes):
            write_atomically(directory / name, data)
            changes[name] = "Changed" if name in existing else "Added"
    manifest = msgspec.json.encode(ReleaseManifest(assignment_name, new_hashes))
    write_atomically(directory / _MANIFEST_PATH, msgspec.json.format(manifest) + b"\n")
    return dict(sorted(changes.items()))


def _require_new_directory(directory: Path) -> None:
    """Raise CommandError unless `directory` is absent, empty, or a repository as a git host creates it."""
    names = {path.name for path in directory.iterdir()} if directory.is_dir() else set()
    is_new_repository = ".git" in names and names <= _NEW_REPOSITORY_FILES
    if directory.is_file() or (names and not is_new_repository):
        raise CommandError(f"{directory} is not empty, and might hold work or a solution. Choose a new directory.")


def _read_manifest(directory: Path, assignment_name: str) -> dict[str, str]:
    """Return the file hashes of the previous release in `directory`, which must be of `assignment_name`."""
    path = directory / _MANIFEST_PATH
    if not path.exists():
        return {}
    try:
        manifest = msgspec.json.decode(path.read_bytes(), type=ReleaseManifest)
    except msgspec.DecodeError:
        raise CommandError(f"{path} is damaged. Restore it with git, or delete it.") from None
    if manifest.assignment != assignment_name:
        raise CommandError(
            f"{directory} is the kit of {manifest.assignment}, not {assignment_name}. Choose another directory with -o."
        )
    return manifest.files


def _list_files(directory: Path) -> set[str]:
    """Return the files under `directory`, except git's and the manifest. A symbolic link counts as a file."""
    names = set()
    for parent, subdirectories, file_names in directory.walk():
        subdirectories[:] = [name for name in subdirectories if parent / name != directory / ".git"]
        names |= {(parent / name).relative_to(directory).as_posix() for name in file_names}
    return names - {".git", _MANIFEST_PATH}


def _is_path_conflict(name: str, new_names: Collection[str]) -> bool:
    """Return whether the file `name` is a parent directory of one of `new_names`, or the reverse."""
    return any(name.startswith(f"{other}/") or other.startswith(f"{name}/") for other in new_names)


def _query_git(directory: Path) -> tuple[set[str], set[str]]:
    """Return the files in `directory` that are committed as they are, and those that `git status` lists."""
    status = _run_git(directory, "status", "--porcelain", "--untracked-files=all", "--no-renames")
    uncommitted = {entry[3:] for entry in status}
    # Any tag but H means that git does not look for changes in the file.
    tracked = {entry[2:] for entry in _run_git(directory, "ls-files", "-v") if entry.startswith("H ")}
    return tracked - uncommitted, uncommitted


def _run_git(directory: Path, *arguments: str) -> list[str]:
    """Return the entries that git prints for `arguments`, in the repository whose root is `directory`."""
    try:
        command = ["git", "--git-dir=.git", *arguments, "-z"]
        output = subprocess.run(command, cwd=directory, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        reason = getattr(error, "stderr", b"").decode(errors="replace").strip() or error
        raise CommandError(f"Nothing in {directory} was changed, because git failed: {reason}") from None
    return output.decode(errors="surrogateescape").split("\0")


def _describe_refusal(directory: Path, unsaved_names: list[str]) -> str:
    names = format_list(unsaved_names)
    if (directory / ".git").exists():
        return (
            f"Nothing in {directory} was changed, because these files are not committed to git: {names}. "
            "Commit, revert or move them, then release again. Do not commit a solution."
        )
    return (
        f"{directory} is not empty and not a git repository, so an update could lose these files: {names}. "
        "Choose a new directory with -o, or run `git init` there and commit them. Do not commit a solution."
    )


def _has_hash(directory: Path, name: str, *hash_tables: Mapping[str, str]) -> bool:
    """Return whether `name` in `directory` is a regular file with the hash that one of `hash_tables` has for it."""
    path = directory / name
    hashes = [table[name] for table in hash_tables if name in table]
    return bool(hashes) and not path.is_symlink() and _hash_contents(path.read_bytes()) in hashes


def _hash_contents(data: bytes) -> str:
    """Return a hash of `data` that ignores the line endings of text, which git may convert."""
    return compute_digest(data if b"\0" in data else data.replace(b"\r\n", b"\n"))


def _remove_file(directory: Path, name: str) -> None:
    """Remove `name` from `directory`, with the parent directories that this leaves empty."""
    (directory / name).unlink()
    with suppress(OSError):
        for parent in Path(name).parents[:-1]:
            (directory / parent).rmdir()
