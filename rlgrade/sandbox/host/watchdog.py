"""The thread that enforces the limits of a student's processes."""

import os
import shutil
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import msgspec
from msgspec.structs import replace

from rlgrade.model.blockers import Blocker
from rlgrade.model.job_results import ExitReason, SourceLocation
from rlgrade.sandbox.child.sampler import PROFILE_FILE_NAME, StackProfile
from rlgrade.sandbox.child.seccomp import MAX_WORKERS
from rlgrade.sandbox.host.clock import NominalClock, measure_slowdown
from rlgrade.sandbox.host.launch import ChildProcess
from rlgrade.sandbox.host.process_group import is_thread_runnable
from rlgrade.text import sanitize_text

MAX_OUTPUT_MB, MAX_DISK_MB, MAX_FILES, MAX_THREADS = 64, 256, 2000, 128
_LIBRARY_MEMORY_MB = 1024  # What a process and its workers may hold together, beyond `memory_mb`.
_POLL_INTERVAL_SECONDS = 0.05
_POLLS_PER_RESOURCE_CHECK = 4
_MAX_SLEEPING_CPU_FRACTION = 0.1
# The fraction of a time limit for which code must stay in one location to hang there: at first, and once it has.
_FIRST_HANG_FRACTION, _REPEATED_HANG_FRACTION = 0.5, 0.1


class LimitViolation(NamedTuple):
    """Why a process was stopped."""

    exit_reason: ExitReason
    message: str
    blocker: Blocker | None = None
    location: SourceLocation | None = None  # Where the code hung.


@dataclass
class TimeBudget:
    """Allows `limit_seconds` of nominal time, and as many wall seconds asleep. Waiting for a core counts as neither.

    If `hangs` is set, the watchdog records in it where the code hangs, and stops a repeated hang early.
    """

    limit_seconds: float
    work_seconds: float = 0
    sleep_seconds: float = 0
    hangs: dict[SourceLocation, LimitViolation] | None = None
    stall_seconds: float = 0  # How long the code has stayed at the profile's `stall_location`.


def read_profile(directory: Path) -> StackProfile:
    """Return the sampler's profile in `directory`, or an empty one. The student's process can forge it."""
    try:
        with open(directory / PROFILE_FILE_NAME, "rb") as file:
            return msgspec.json.decode(file.read(2**14), type=StackProfile)
    except (OSError, ValueError, RecursionError, msgspec.DecodeError):
        return StackProfile()


class Watchdog(threading.Thread):
    """Charges the time of `child` to `budgets`, and kills its process group when that exceeds any limit.

    `directory` is the child's working directory, and `output_files` hold its stdout and stderr.
    """

    def __init__(self, child: ChildProcess, directory: Path, output_files: Sequence[IO[bytes]], memory_mb: int) -> None:
        super().__init__(daemon=True)
        self._group, self._channel = child.group, child.channel
        self._directory, self._output_files, self._memory_mb = directory, output_files, memory_mb
        self._referee_stat = Path(f"/proc/self/task/{threading.get_native_id()}/stat")
        self._stop_requested = threading.Event()
        self._profile = StackProfile()
        self._stall_start_seconds = self._sleep_seconds = 0.0
        self.budgets: Sequence[TimeBudget] = ()
        self.violation: LimitViolation | None = None
        self.clock = NominalClock(lambda: measure_slowdown(child.group))
        self.min_free_disk_bytes = float("inf")

    @property
    def elapsed_seconds(self) -> float:
        """Nominal seconds of work, plus wall seconds asleep."""
        return self.clock.nominal_seconds + self._sleep_seconds

    def advance_clock(self, cpu_seconds: float) -> float:
        """Advance `clock` to the processes' total `cpu_seconds`, and return the nominal seconds that this adds."""
        return self.clock.advance_to(cpu_seconds, self._channel.switch_seconds, self._channel.exchange_count)

    def stop(self) -> None:
        """Stop the thread, and wait for it."""
        self._stop_requested.set()
        self.join()

    def run(self) -> None:
        poll_count, previous_time = 0, time.monotonic()
        while not self._stop_requested.wait(_POLL_INTERVAL_SECONDS):
            now = time.monotonic()
            checks_resources = poll_count % _POLLS_PER_RESOURCE_CHECK == 0
            if checks_resources or len(self._group.members) > 1:
                self._group.refresh()
            wall_seconds = min(now - previous_time, 2 * _POLL_INTERVAL_SECONDS)
            self.violation = self._charge_budgets(wall_seconds) or self._check_output_size()
            if checks_resources and not self.violation:
                self.violation = self._check_resources()
            # Workers that outlive the first process would keep the channel open.
            if self.violation or self._group.is_leader_dead():
                self._group.kill()
                return
            poll_count, previous_time = poll_count + 1, now

    def _charge_budgets(self, wall_seconds: float) -> LimitViolation | None:
        cpu_seconds = self._group.get_cpu_seconds()
        added_cpu_seconds = max(0.0, cpu_seconds - self.clock.cpu_seconds)
        # Only Linux reports thread states. Elsewhere, CPU use is the evidence that the processes are awake.
        is_working = sys.platform != "linux" and added_cpu_seconds > _MAX_SLEEPING_CPU_FRACTION * wall_seconds
        sleep_seconds = max(0.0, wall_seconds - added_cpu_seconds) if not is_working and self._is_asleep() else 0.0
        work_seconds = self.advance_clock(cpu_seconds)
        self._sleep_seconds += sleep_seconds
        for budget in self.budgets:
            budget.work_seconds += work_seconds
            budget.sleep_seconds += sleep_seconds
            if violation := self._check_hang(budget) or self._check_time(budget):
                return violation
        return None

    def _check_time(self, budget: TimeBudget, is_hang: bool = False) -> LimitViolation | None:
        limit = budget.limit_seconds
        summary = "The code hangs, and exceeds" if is_hang else "The process exceeded"
        if budget.work_seconds > limit:
            return LimitViolation("timeout", f"{summary} the time limit of {limit:g} nominal seconds.")
        if budget.sleep_seconds > limit:
            # The process may be waiting for a worker whose system call the sandbox refused.
            blocker = Blocker("sandbox") if len(self._group.members) > 1 else None
            message = f"{summary} the limit of {limit:g} seconds for sleeping or waiting."
            return LimitViolation("asleep", message, blocker)
        return None

    def _check_hang(self, budget: TimeBudget) -> LimitViolation | None:
        """Return the violation of a new or repeated hang. A forged profile can only end the process sooner."""
        if budget.hangs is None:
            return None
        previous, profile = self._profile, read_profile(self._directory)
        if profile.stall_location and profile != previous:  # A sampler that is blocked proves nothing.
            if (profile.stall_location, profile.stall_start) != (previous.stall_location, previous.stall_start):
                self._stall_start_seconds = self.elapsed_seconds
            self._profile, charged_seconds = profile, budget.work_seconds + budget.sleep_seconds
            budget.stall_seconds = min(self.elapsed_seconds - self._stall_start_seconds, charged_seconds)
        if not (stall := self._profile.stall_location):
            return None
        file, text = sanitize_text(stall.file, 200), sanitize_text(stall.text, 200)
        location = replace(stall, file=file, text=text, span=None, role="hung")
        violation = self._check_time(budget, is_hang=True)
        if violation and budget.stall_seconds >= _FIRST_HANG_FRACTION * budget.limit_seconds:
            budget.hangs[location] = violation._replace(location=location)
        if budget.stall_seconds >= _REPEATED_HANG_FRACTION * budget.limit_seconds:
            return budget.hangs.get(location)
        return None

    def _is_asleep(self) -> bool:
        """Return whether the processes sleep. Waiting for the referee does not count, however long it takes.

        In one exchange, control passes from the referee to the student and back, so they are sampled in that order.
        """
        exchange_count = self._channel.exchange_count
        if not self._channel.is_waiting or is_thread_runnable(self._referee_stat):
            return False
        if self._group.has_runnable_thread() or is_thread_runnable(self._referee_stat):
            return False
        return self._channel.is_waiting and self._channel.exchange_count == exchange_count

    def _check_output_size(self) -> LimitViolation | None:
        if sum(os.fstat(file.fileno()).st_size for file in self._output_files) > MAX_OUTPUT_MB << 20:
            return LimitViolation("crashed", f"The process exceeded the output limit of {MAX_OUTPUT_MB} MB.")
        return None

    def _check_resources(self) -> LimitViolation | None:
        group = self._group
        self.min_free_disk_bytes = min(self.min_free_disk_bytes, shutil.disk_usage(self._directory.parent).free)
        if len(group.members) > MAX_WORKERS + 2:  # On Windows, Python itself is two processes.
            return LimitViolation("crashed", f"The process exceeded the limit of {MAX_WORKERS} worker processes.")
        if group.count_threads() > MAX_THREADS:
            return LimitViolation("crashed", f"The process exceeded the limit of {MAX_THREADS} threads.")
        if len(group.members) > 1 and group.is_memory_above((self._memory_mb + _LIBRARY_MEMORY_MB) << 20):
            message = "The process and its workers together exceeded the memory limit."
            return LimitViolation("crashed", message, Blocker("memory"))
        if not _is_within_disk_quota(self._directory, group.get_deleted_file_bytes()):
            message = f"The process exceeded the disk limit of {MAX_DISK_MB} MB or {MAX_FILES} files."
            return LimitViolation("crashed", message)
        return None


def _is_within_disk_quota(directory: Path, used_bytes: int) -> bool:
    """Return whether `directory` has at most MAX_FILES entries, and at most MAX_DISK_MB including `used_bytes`."""
    entry_count = 0
    unvisited = [str(directory)]
    while unvisited and entry_count <= MAX_FILES:
        try:
            with os.scandir(unvisited.pop()) as entries:
                for entry in entries:
                    entry_count += 1
                    with suppress(FileNotFoundError):
                        used_bytes += entry.stat(follow_symlinks=False).st_size
                    if entry.is_dir(follow_symlinks=False):
                        unvisited.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:  # An unreadable directory could have any size.
            return False
    return entry_count <= MAX_FILES and used_bytes <= MAX_DISK_MB << 20
