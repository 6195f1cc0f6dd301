"""Reading, writing and hashing sets of files."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from rlgrade.errors import CommandError


def read_tree(directory: Path) -> dict[str, bytes]:
    """Return the files under the trusted `directory` by relative path, except caches and hidden files."""
    names = sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())
    visible = (name for name in names if not any(part.startswith((".", "__pycache__")) for part in name.split("/")))
    return {name: (directory / name).read_bytes() for name in visible}


def write_tree(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write `files`, which are keyed by relative path, under `directory`."""
    for parent in {os.path.dirname(name) for name in files} | {""}:
        (directory / parent).mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        with open(os.path.join(directory, name), "wb") as file:
            file.write(data)


def write_atomically(path: Path, data: bytes) -> None:
    """Replace the file at `path` with `data`, so that no reader sees a partial file."""
    temporary_path = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.write_bytes(data)
        os.replace(temporary_path, path)
    except OSError as error:
        with suppress(OSError):
            temporary_path.unlink()
        advice = "Finished jobs are kept: fix the cause and run the command again."
        raise CommandError(f"Cannot write {path}: {error.strerror}. {advice}") from None


def compute_digest(*parts: bytes | str | dict[str, bytes]) -> str:
    """Return a 32-digit hash of `parts`. Seeds and stored decisions depend on it, so it must never change."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, dict):
            part = compute_digest(*(piece for name in sorted(part) for piece in (name, part[name])))
        if isinstance(part, str):
            part = part.encode(errors="backslashreplace")
        hasher.update(hashlib.sha256(part).digest())
    return hasher.hexdigest()[:32]
