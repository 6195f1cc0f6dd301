"""Selecting and applying confinement. The manual's security model says what it does and does not prevent."""

import ctypes
import os
import socket
import struct
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Literal

from rlgrade.errors import CommandError
from rlgrade.sandbox.child import landlock, seccomp
from rlgrade.sandbox.child.landlock import check_errno, libc

Confinement = Literal["landlock", "user", "none"]
MAX_FILE_BYTES = 256 * 2**20
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38
_USER_ID_RANGES = (range(2**30, 2**30 + 2**22), range(60_000, 65_000))  # A rootless container has only the second.
_SHARED_DIRECTORIES = ("/tmp", "/var/tmp", "/dev/shm", "/dev/mqueue", "/run/lock", "/var/lock", "/var/crash")
_COURSE_SECRETS = ("reference", "graders", ".secret", ".git")


def select_confinement(private_paths: list[str]) -> Confinement:
    """Return the strongest confinement that hides `private_paths`. Raises CommandError if none is available."""
    if sys.platform != "linux":
        raise CommandError("Student code can be confined only on Linux.")
    try:
        seccomp.SeccompFilters()
    except (ImportError, OSError, RuntimeError):
        raise CommandError(
            "Student code cannot be confined without libseccomp. Install the system's package."
        ) from None
    if landlock.get_abi_version():
        return "landlock"
    if os.geteuid():
        raise CommandError("Student code cannot be confined: this kernel has no Landlock (Linux 5.13 or later).")
    _validate_file_modes([Path(path) for path in private_paths])
    return "user"


def set_parent_death_signal(signal_number: int = 9, parent_pid: int | None = None) -> None:
    """On Linux, receive `signal_number` when the parent dies, or exit now if `parent_pid` is already dead."""
    if libc:
        parent_pid = parent_pid or os.getppid()
        _prctl(_PR_SET_PDEATHSIG, signal_number)
        if os.getppid() != parent_pid:
            os._exit(1)


def enable_subreaper() -> None:
    """Adopt every orphaned descendant, so that its CPU time is still counted."""
    with suppress(OSError):
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)


class SandboxPolicy:
    """A `confinement` that hides `private_paths`. It is prepared once in the fork server, and applied by each child."""

    is_enforced = False  # Whether the kernel confines this process.

    def __init__(self, confinement: Confinement, private_paths: list[str]) -> None:
        import resource

        max_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # Each Landlock rule holds a descriptor.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max_files, max_files))
        self._confinement = confinement
        self._rules = landlock.LandlockRules(private_paths) if confinement == "landlock" else None
        self._user_ids = _find_unused_user_ids() if confinement == "user" else range(0)
        self._filters = None if confinement == "none" else seccomp.SeccompFilters()

    def apply(self, scratch_directory: str, memory_mb: int, server: socket.socket) -> None:
        """Confine this process to `scratch_directory` and `memory_mb`.

        Sends `server` the limits that the machine has lowered, and the listener for forks and signals.
        """
        os.setpgid(0, 0)
        enable_subreaper()
        _prctl(_PR_SET_NO_NEW_PRIVS, 1)
        if self._rules:
            self._rules.apply(scratch_directory)
        lowered_limits = _limit_resources(memory_mb * 2**20)
        if self._confinement == "user":
            _switch_user(self._user_ids[os.getpid() % len(self._user_ids)], Path(scratch_directory))
        set_parent_death_signal()
        listeners = self._filters.install_notify_filter() if self._filters else []
        with server:
            socket.send_fds(server, [" ".join(lowered_limits).encode() + b"\n"], listeners)
        for listener in listeners:
            os.close(listener)
        if self._filters:
            _drop_capabilities()
            self._filters.install_allow_list()
            SandboxPolicy.is_enforced = True


def _prctl(option: int, value: int) -> None:
    assert libc
    check_errno(libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def _drop_capabilities() -> None:
    """Drop all capabilities but root's access to other users' libraries, of which Docker grants only a part."""
    assert libc
    header, capabilities = struct.pack("Ii", 0x20080522, 0), ctypes.create_string_buffer(24)
    check_errno(libc.capget(header, capabilities))
    kept_mask = struct.unpack("6I", capabilities)[1] & 0b110 if os.geteuid() == 0 else 0
    check_errno(libc.capset(header, struct.pack("6I", kept_mask, kept_mask, 0, 0, 0, 0)))


def _limit_resources(memory_bytes: int) -> list[str]:
    """Set the resource limits, and return the `ulimit` options whose hard limit is below the documented value."""
    import resource

    virtual_bytes, *_, data_bytes, _ = (
        int(pages) * resource.getpagesize() for pages in Path("/proc/self/statm").read_bytes().split()
    )
    limits = {
        "-d": (resource.RLIMIT_DATA, data_bytes + memory_bytes),  # Causes a MemoryError, but excludes shared mappings.
        "-v": (resource.RLIMIT_AS, virtual_bytes + memory_bytes + 2**30),
        "-f": (resource.RLIMIT_FSIZE, MAX_FILE_BYTES),
        "-n": (resource.RLIMIT_NOFILE, 256),
        "-c": (resource.RLIMIT_CORE, 0),
    }
    lowered_limits = []
    for option, (resource_id, limit) in limits.items():
        hard_limit = resource.getrlimit(resource_id)[1]
        if hard_limit != resource.RLIM_INFINITY and hard_limit < limit:
            lowered_limits.append(option)
            limit = hard_limit
        resource.setrlimit(resource_id, (limit, limit))
    return lowered_limits


def _validate_file_modes(private_paths: list[Path]) -> None:
    """Raise CommandError unless other users can read Python, but cannot read `private_paths` or share files."""
    _find_unused_user_ids()
    temp_directory = Path(tempfile.gettempdir()).resolve()
    engine_paths = (sys.base_prefix, sys.prefix, Path(__file__).parent, temp_directory)
    required_paths = [Path(path).resolve() for path in engine_paths]
    for path in required_paths:
        if unsearchable := _find_unsearchable([path, *path.parents]):
            raise CommandError(
                f"Without Landlock, students run as other users, who need {path}. {unsearchable} denies them access."
            )
    for path in private_paths:
        contains_engine = any(required.is_relative_to(path) for required in required_paths)  # As a checkout does.
        secrets = [path / name for name in _COURSE_SECRETS] if contains_engine else [path]
        for secret in secrets:
            if _has_other_permissions(secret, 0o7) and not _find_unsearchable(list(secret.parents)):
                raise CommandError(f"Without Landlock, students could read {secret}. Run `chmod o-rwx` on it.")
    shared_directories = sorted({*_SHARED_DIRECTORIES, str(temp_directory)})
    writable_directories = [path for path in shared_directories if _has_other_permissions(Path(path), 0o2)]
    if writable_directories:
        raise CommandError(
            f"Without Landlock, one run could leave files for the next in {', '.join(writable_directories)}. "
            "Grade in a container of its own, and run `chmod o-w` on them there."
        )


def _has_other_permissions(path: Path, mode_mask: int) -> bool:
    return path.exists() and bool(path.stat().st_mode & mode_mask)


def _find_unsearchable(directories: list[Path]) -> Path | None:
    return next((directory for directory in directories if not _has_other_permissions(directory, 0o1)), None)


def _find_unused_user_ids() -> range:
    """Return unassigned user ids. Two children may share one: neither can find the other's directory."""
    maps = [Path("/proc/self", name) for name in ("uid_map", "gid_map")]
    tables = [[map(int, line.split()) for line in path.read_text().splitlines()] for path in maps if path.exists()]
    mapped_ids = [[range(start, start + length) for start, _, length in table] for table in tables]
    for user_ids in _USER_ID_RANGES:
        if all(any(user_ids[0] in ids and user_ids[-1] in ids for ids in table) for table in mapped_ids):
            return user_ids
    raise CommandError(
        "Student code cannot be confined: there is no Landlock, and this container has no spare user ids."
    )


def _switch_user(user_id: int, scratch_directory: Path) -> None:
    """Switch to `user_id`, who may traverse the worker's directory, but not read the hidden checks in it."""
    for sibling in scratch_directory.parent.iterdir():
        sibling.chmod(0o700 if sibling.is_dir() else 0o600)
    scratch_directory.parent.chmod(0o711)
    for path in (scratch_directory, *scratch_directory.rglob("*")):
        os.chown(path, user_id, user_id)
    os.setgroups([])
    os.setgid(user_id)
    os.setuid(user_id)
