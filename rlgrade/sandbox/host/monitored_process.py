"""One student process, from its launch to the reason for its exit."""

import os
import shutil
import signal
import tempfile
import time
from pathlib import Path

from rlgrade.errors import GraderError
from rlgrade.sandbox.child.sampler import StackProfile
from rlgrade.sandbox.host.launch import Launcher
from rlgrade.sandbox.host.scratch import remove_directory
from rlgrade.sandbox.host.watchdog import MAX_DISK_MB, MAX_FILES, LimitViolation, Watchdog, read_profile
from rlgrade.text import TRUNCATION_MARKER

_KEPT_OUTPUT_BYTES = 4000  # At each end of the output.
_MIN_FREE_DISK_BYTES = 4 << 20
_EXTERNAL_KILL_CODES = (-9, -15, -24)  # SIGKILL, SIGTERM and SIGXCPU, which the sandbox lets no student send.


class MonitoredProcess:
    """A process that `launcher` starts in `directory`, with `libraries` and `memory_mb`, under a watchdog."""

    def __init__(self, launcher: Launcher, directory: Path, libraries: list[str], memory_mb: int) -> None:
        self._directory, self._is_grader = directory, launcher.is_warm
        self.final_output, self.profile = ["", ""], StackProfile()
        self._output_files = [open(directory.parent / name, "a+b", buffering=0) for name in ("output", "errors")]  # noqa: SIM115
        self._read_offsets = {file: file.truncate(0) for file in self._output_files}
        self.child = launcher.start(directory, libraries, memory_mb, *self._output_files)
        self.watchdog = Watchdog(self.child, directory, self._output_files, memory_mb)
        self.clock = self.watchdog.clock
        self.watchdog.start()

    def read_output(self) -> list[str]:
        """Return the head and tail of what was written to stdout and stderr since the previous call."""
        texts = []
        for file, start in self._read_offsets.items():
            end = self._read_offsets[file] = os.fstat(file.fileno()).st_size
            file.seek(start)
            if end - start > 2 * _KEPT_OUTPUT_BYTES:
                head = file.read(_KEPT_OUTPUT_BYTES)
                file.seek(end - _KEPT_OUTPUT_BYTES)
                data = head + TRUNCATION_MARKER.encode() + file.read(_KEPT_OUTPUT_BYTES)
            else:
                data = file.read(max(0, end - start))
            texts.append(data.decode(errors="replace").replace("\r\n", "\n").replace(f"{self._directory}{os.sep}", ""))
        return texts

    def terminate(self, violation: LimitViolation | None, may_lack_resources: bool) -> LimitViolation:
        """Kill the process, remove its directory, set `final_output` and `profile`, and return why it exited.

        `violation` is None if the process disconnected by itself. `may_lack_resources` says that it raised an exception
        that low memory or disk space can cause. Raises GraderError if the machine is the cause.
        """
        try:
            self.watchdog.stop()
            violation = self.watchdog.violation or violation
            if not violation and not self._wait_for_exit():
                violation = LimitViolation("crashed", "The process closed its RPC channel.")
            self.child.group.kill()
            min_free_bytes = min(self.watchdog.min_free_disk_bytes, shutil.disk_usage(self._directory.parent).free)
            exit_code, cpu_seconds = self.child.wait()
            self.watchdog.advance_clock(cpu_seconds or 0)
            self.final_output = self.read_output()
            self.profile = read_profile(self._directory)
        finally:
            self.child.channel.close()
            for file in self._output_files:
                file.close()
            remove_directory(self._directory)
        if not violation and exit_code in _EXTERNAL_KILL_CODES:
            raise GraderError("The machine killed the student's process, perhaps for lack of memory.")
        if self._is_grader and (may_lack_resources or not violation):
            self._validate_machine_resources(min_free_bytes)
        if violation:
            return violation
        if exit_code < 0:
            return LimitViolation("crashed", f"The process crashed ({signal.strsignal(-exit_code)}).")
        return LimitViolation("crashed", f"The process exited with code {exit_code}.")

    def _validate_machine_resources(self, min_free_bytes: float) -> None:
        """Raise GraderError if the machine provided less memory or disk space than the documented limits."""
        if self.child.lowered_limits:
            options = ", ".join(f"`ulimit {option}`" for option in self.child.lowered_limits)
            raise GraderError(f"The grader's own {options} is below the limit for students. Raise it, and grade again.")
        disk = os.statvfs(self._directory.parent)
        lacks_inodes = disk.f_files > 0 and disk.f_favail < MAX_FILES
        if min_free_bytes < _MIN_FREE_DISK_BYTES or lacks_inodes or disk.f_bavail * disk.f_frsize < MAX_DISK_MB << 20:
            raise GraderError(
                f"The disk that holds {tempfile.gettempdir()} is full, or has less than the {MAX_DISK_MB} MB that each "
                "run may write. Free some space or set TMPDIR, and grade again."
            )

    def _wait_for_exit(self) -> bool:
        """Return whether the process exits within about two seconds. Its channel closes just before it does."""
        for _ in range(2000):
            if self.child.group.is_leader_dead():
                return True
            time.sleep(0.001)
        return False
