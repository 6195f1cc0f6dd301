"""Temporary directories, which the next command removes if their owner crashed."""

import os
import platform
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_PREFIX = "rlgrade-scratch-"


def get_cache_directory() -> Path:
    """Return the user's cache directory for rlgrade."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rlgrade"


def create_scratch_directory() -> Path:
    """Create and return a temporary directory, whose name identifies this machine and process."""
    return Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{_get_machine_id()}-{os.getpid()}-")).resolve()


@contextmanager
def open_scratch_directory() -> Iterator[Path]:
    """Yield a new scratch directory, and remove it afterwards."""
    directory = create_scratch_directory()
    try:
        yield directory
    finally:
        remove_directory(directory)


def remove_stale_scratch_directories() -> None:
    """Remove this machine's scratch directories whose process has exited."""
    for directory in Path(tempfile.gettempdir()).glob(f"{_PREFIX}{_get_machine_id()}-*"):
        with suppress(OSError, ValueError):
            if not is_process_alive(int(directory.name.split("-")[3])):
                remove_directory(directory)


def remove_directory(directory: Path) -> None:
    """Remove `directory` and its contents, ignoring errors."""
    with suppress(RecursionError):
        shutil.rmtree(directory, ignore_errors=True)
    # Student code can create directories that are unreadable or very deep.
    if os.name == "posix" and directory.exists():
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*command, "--", directory], stderr=subprocess.DEVNULL, check=False)


def _get_machine_id() -> int:
    """Return a number that distinguishes the machines and containers that share a temporary directory."""
    return zlib.crc32(platform.node().encode())


def is_process_alive(pid: int) -> bool:
    """Return whether the process `pid` exists and is not a zombie."""
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)
