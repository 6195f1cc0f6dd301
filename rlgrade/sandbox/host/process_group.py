"""A student's process and its descendants, which are measured and killed together."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from rlgrade.sandbox.child.seccomp import list_group_members
from rlgrade.sandbox.host.scratch import is_process_alive

_BUSY_PERCENT = 90


def is_thread_runnable(stat_file: Path) -> bool:
    """Return whether the thread of the /proc file `stat_file` is running, or waits for a core or the disk."""
    try:
        return stat_file.read_bytes().rpartition(b") ")[2].startswith((b"R", b"D"))
    except OSError:
        return False


class ProcessGroup:
    """The process `pid` and its descendants. If `is_posix_group`, they are found by their process group id."""

    def __init__(self, pid: int, is_posix_group: bool) -> None:
        self._pid, self._is_posix_group = pid, is_posix_group
        self._is_killed = False
        self.members: list[psutil.Process] = []  # The oldest first.

    def refresh(self) -> None:
        """Update `members`."""
        known_members = {member.pid: member for member in self.members}
        members = []
        for pid in self._list_pids():
            with suppress(psutil.Error):
                members.append(known_members.get(pid) or psutil.Process(pid))
        self.members = sorted(members, key=lambda member: (member.create_time(), member.pid))

    def is_leader_dead(self) -> bool:
        """Return whether the first process has exited."""
        return not is_process_alive(self._pid)

    def get_cpu_seconds(self) -> float:
        """Return the total CPU time. An exited process is added to its parent, which is read first to count it once."""
        times = self._measure_members(psutil.Process.cpu_times)
        return sum(usage.user + usage.system + usage.children_user + usage.children_system for usage in times)

    def count_threads(self) -> int:
        """Return the total number of threads."""
        return sum(self._measure_members(psutil.Process.num_threads))

    def is_memory_above(self, limit_bytes: int) -> bool:
        """Return whether the total memory, with shared pages counted once, exceeds `limit_bytes`. Linux only."""
        if not psutil.LINUX or sum(self._measure_members(lambda member: member.memory_info().rss)) <= limit_bytes:
            return False
        return sum(self._measure_members(_get_proportional_memory)) > limit_bytes

    def has_runnable_thread(self) -> bool:
        """Return whether any thread is runnable. Only Linux reports that: elsewhere, whether the machine is busy."""
        if not psutil.LINUX:
            return psutil.cpu_percent() > _BUSY_PERCENT
        return any(is_thread_runnable(path) for path in self._glob_proc("task/*/stat"))

    def get_deleted_file_bytes(self) -> int:
        """Return the size of the files that are deleted but still open, and so still use disk space."""
        sizes = {}
        for descriptor in self._glob_proc("fd/*"):
            with suppress(OSError):
                status = descriptor.stat()
                if status.st_nlink == 0:
                    sizes[status.st_ino] = status.st_size
        return sum(sizes.values())

    @contextmanager
    def borrow_core(self) -> Iterator[None]:
        """On Linux, suspend the processes and move the calling thread to their core, for the length of the block."""
        if sys.platform != "linux" or self._is_killed:
            yield
            return
        original_cores = os.sched_getaffinity(0)
        try:
            with suppress(psutil.Error, OSError):
                os.sched_setaffinity(0, [psutil.Process(self._pid).cpu_num()])
            self._send_signal(signal.SIGSTOP)
            yield
        finally:
            self._send_signal(signal.SIGCONT)
            os.sched_setaffinity(0, original_cores)

    def kill(self) -> None:
        """Kill all the processes."""
        if self._is_killed:  # The process ids may have been reused.
            return
        self._is_killed = True
        if self._is_posix_group:
            self._send_signal(signal.SIGKILL)
            return
        previous_members = self.members  # An orphan is no longer found among the descendants.
        self.refresh()
        for member in {*previous_members, *self.members}:
            with suppress(psutil.Error):
                member.kill()

    def _send_signal(self, signal_number: int) -> None:
        if self._is_posix_group:
            with suppress(ProcessLookupError):
                os.killpg(self._pid, signal_number)
            return
        for member in self.members:
            with suppress(psutil.Error):
                member.send_signal(signal_number)

    def _measure_members(self, measure: Callable[[psutil.Process], Any]) -> Iterator[Any]:
        """Yield `measure(member)` for each member that still exists."""
        for member in self.members:
            with suppress(psutil.Error):
                yield measure(member)

    def _list_pids(self) -> list[int]:
        if self._is_posix_group:
            return list_group_members(self._pid)
        try:
            return [self._pid, *(child.pid for child in psutil.Process(self._pid).children(recursive=True))]
        except psutil.Error:
            return [member.pid for member in self.members]

    def _glob_proc(self, pattern: str) -> Iterator[Path]:
        for member in self.members:
            with suppress(OSError):
                yield from Path(f"/proc/{member.pid}").glob(pattern)


def _get_proportional_memory(member: psutil.Process) -> int:
    try:
        return member.memory_full_info().pss
    except psutil.Error:
        return member.memory_info().rss
