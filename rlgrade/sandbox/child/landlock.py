"""Landlock: which files a student's process can open."""

import ctypes
import os
import site
import struct
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

_CREATE, _ADD_RULE, _RESTRICT = 444, 445, 446
_WRITE_FILE, _READ_FILE, _READ_DIR, _REFER, _TRUNCATE = 1 << 1, 1 << 2, 1 << 3, 1 << 13, 1 << 14
_MAKE_AND_REMOVE = 1 << 4 | 1 << 5 | 1 << 7 | 1 << 8  # Directories and regular files only: no links, pipes or devices.
_SYSTEM_PATHS = (
    *("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/share/zoneinfo", "/usr/share/fonts"),
    *("/etc/ld.so.cache", "/etc/localtime", "/etc/mime.types", "/dev/urandom", "/dev/zero"),
    *("/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/sys/devices/system/cpu", "/sys/devices/system/node"),
)
libc = ctypes.CDLL(None, use_errno=True) if sys.platform == "linux" else None


def check_errno(result: int) -> int:
    """Return the `result` of a libc call, or raise OSError if it is negative."""
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def invoke_syscall(*arguments: int | bytes | None) -> int:
    """Invoke the system call whose number is the first of `arguments`, and return its result."""
    assert libc
    c_arguments = [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments]
    return check_errno(libc.syscall(*c_arguments))


def get_abi_version() -> int:
    """Return the kernel's Landlock ABI version, or 0 if it has none."""
    try:
        return invoke_syscall(_CREATE, None, 0, 1) if libc and not os.environ.get("RLGRADE_NO_LANDLOCK") else 0
    except OSError:
        return 0


def iter_readable_paths(private_paths: list[str]) -> Iterator[tuple[Path, int]]:
    """Yield the paths of Python, its libraries and the engine with their access rights, except `private_paths`."""
    packages = [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    python_paths = [sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"), f"{sys.base_prefix}/lib", *packages]
    library_paths = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    site_paths = [*packages, *site.getsitepackages([sys.base_prefix, "/usr", "/usr/local"])]
    course_paths = [Path(site_path, "rlgrade_course") for site_path in site_paths]
    hidden_paths = [path.resolve() for path in (*map(Path, private_paths), *course_paths) if path.exists()]

    def iter_allowed(path: Path) -> Iterator[tuple[Path, int]]:
        if path in hidden_paths or not path.exists():
            return
        if not any(path in hidden_path.parents for hidden_path in hidden_paths):
            yield path, _READ_FILE | (_READ_DIR if path.is_dir() else 0)
            return
        yield path, _READ_DIR  # Landlock has no deny rules, so the entries of this directory are allowed one by one.
        for child in path.iterdir():
            if not child.is_symlink():
                yield from iter_allowed(child)

    roots = (*_SYSTEM_PATHS, *python_paths, *library_paths, str(Path(__file__).parents[2]))
    for root in {Path(path).resolve() for path in roots}:
        yield from iter_allowed(root)


class LandlockRules:
    """Rules that hide `private_paths`. They are prepared once in the fork server, and applied by each child."""

    def __init__(self, private_paths: list[str]) -> None:
        version = get_abi_version()
        self._supported_rights = (1 << {1: 13, 2: 14, 3: 15, 4: 15}.get(version, 16)) - 1
        tcp = 3 if version >= 4 else 0
        signals_and_sockets = 3 if version >= 6 else 0
        self._ruleset_attributes = struct.pack("QQQ", self._supported_rights, tcp, signals_and_sockets)
        self._rules = [(os.open(path, os.O_PATH), rights) for path, rights in iter_readable_paths(private_paths)]

    def apply(self, scratch_directory: str) -> None:
        """Restrict this process to reading the allowed paths, and to writing in `scratch_directory`."""
        all_rights = _WRITE_FILE | _READ_FILE | _READ_DIR | _MAKE_AND_REMOVE | _REFER | _TRUNCATE
        process_paths = {
            scratch_directory: all_rights,
            "/proc/self": _READ_FILE | _READ_DIR,
            os.devnull: _READ_FILE | _WRITE_FILE,
        }
        ruleset = invoke_syscall(_CREATE, self._ruleset_attributes, len(self._ruleset_attributes), 0)
        process_rules = [(os.open(path, os.O_PATH), rights) for path, rights in process_paths.items()]
        for descriptor, rights in self._rules + process_rules:
            invoke_syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights & self._supported_rights, descriptor), 0)
            os.close(descriptor)
        invoke_syscall(_RESTRICT, ruleset, 0)
        os.close(ruleset)
