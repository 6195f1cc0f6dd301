"""A stack sampler that finds slow lines and hangs. It reports through a file, which survives a killed process."""

import ast
import dis
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FrameType

import msgspec

from rlgrade.model.job_results import HotLine, SourceLocation
from rlgrade.model.record import Record
from rlgrade.sandbox.child.compiler import StatementCompiler
from rlgrade.sandbox.rpc.channel import Channel

PROFILE_FILE_NAME = ".rlgrade-profile"
_INTERVAL_SECONDS = 0.02
_MAX_HOT_LINES = 5


class StackProfile(Record):
    """What the sampler has seen in its first `sample_count` samples."""

    hot_lines: list[HotLine] = []
    sample_count: int = 0
    stall_location: SourceLocation | None = None  # The line or loop that one call has not left since `stall_start`.
    stall_start: int = 0


class _FirstSamples(dict[int, int]):
    """For a frame's line and each loop around it, the index of the sample since which the frame has been there."""

    def __call__(self, *event: object) -> None:
        """Ignore trace events. An instance is stored as `f_trace`, because a reference to the frame would leak it."""


class StackSampler(threading.Thread):
    """Samples the thread that creates it. `compiler` identifies the student's frames."""

    def __init__(self, compiler: StatementCompiler) -> None:
        super().__init__(daemon=True)
        self._compiler, self._sampled_thread = compiler, threading.get_ident()
        self._hits: Counter[tuple[SourceLocation, str]] = Counter()
        self._sample_count = 0
        self.samples_per_write = 3  # The host notices a hang only when the profile is written.

    def run(self) -> None:
        sys.setswitchinterval(0.0002)  # Otherwise samples land only where the code releases the GIL.
        with suppress(Exception):  # A traceback would appear in the student's output.
            while True:
                stalls: list[tuple[SourceLocation, int]] = []
                for _ in range(self.samples_per_write):
                    time.sleep(_INTERVAL_SECONDS)
                    stalls = self._take_sample() or stalls
                if stalls:
                    self._write_profile(stalls)

    def _take_sample(self) -> list[tuple[SourceLocation, int]]:
        """Count a hit, and return each location on the stack with its first sample, the likeliest hang first."""
        self._sample_count += 1
        frame = sys._current_frames().get(self._sampled_thread)
        stalls, library_call, is_counted = [], "", False
        while frame:
            code = frame.f_code
            if self._compiler.is_student_code(code):
                line, candidate_lines = _locate_sample(self._compiler, frame)
                if not is_counted:
                    self._hits[self._compiler.locate_line(code, line), library_call] += 1
                    is_counted = True
                if isinstance(frame.f_trace, _FirstSamples | None):
                    previous = frame.f_trace or _FirstSamples()
                    current = _FirstSamples({line: previous.get(line, self._sample_count) for line in candidate_lines})
                    frame.f_trace = current
                    stalls += [(self._compiler.locate_line(code, line), start) for line, start in current.items()]
            elif code is Channel.exchange.__code__:  # Waiting for the referee costs the student nothing.
                is_counted = True
            elif self._is_public_library_code(code):
                library_call = code.co_qualname
            frame = frame.f_back
        return stalls

    def _is_public_library_code(self, code: CodeType) -> bool:
        is_public = "<" not in code.co_qualname and not code.co_name.startswith("_")
        return is_public and code.co_filename not in self._compiler.origins

    def _write_profile(self, stalls: list[tuple[SourceLocation, int]]) -> None:
        seconds_per_hit = time.process_time() / max(1, self._hits.total())
        hottest = self._hits.most_common(_MAX_HOT_LINES)
        hot_lines = [HotLine(location, call, hit_count * seconds_per_hit) for (location, call), hit_count in hottest]
        # The first candidate that has lasted at least half as long as the oldest one.
        latest_start = (min(start for _, start in stalls) + self._sample_count) / 2
        stall = next((location, start) for location, start in stalls if start <= latest_start)
        path = self._compiler.directory / f"{PROFILE_FILE_NAME}.new"
        with suppress(OSError):
            path.write_bytes(msgspec.json.encode(StackProfile(hot_lines, self._sample_count, *stall)))
            path.replace(path.with_name(PROFILE_FILE_NAME))


def _locate_sample(compiler: StatementCompiler, frame: FrameType) -> tuple[int, list[int]]:
    """Return the line to charge for `frame`, and the lines at which it might hang, the likeliest first.

    Another thread sees a frame only at a call or at a loop's backward jump. The time before a jump may have been spent
    on any line of the loop, so it is charged to the loop's first line.
    """
    code, offset = frame.f_code, frame.f_lasti
    # A jump may have no line of its own. It then belongs to the loop of the instructions before it.
    line = frame.f_lineno or max((line for start, _, line in code.co_lines() if line and start <= offset), default=1)
    loops = [loop for loop in _list_loops(compiler, code) if loop.lineno <= line <= (loop.end_lineno or 0)]
    if loops and dis.opname[code.co_code[offset]] == "JUMP_BACKWARD":
        line = loops[0].lineno
    while_lines = [loop.lineno for loop in loops if isinstance(loop, ast.While)]
    return line, [*while_lines, line, *(loop.lineno for loop in loops)]


@lru_cache(256)
def _list_loops(compiler: StatementCompiler, code: CodeType) -> list[ast.For | ast.While]:
    """Return the loops that may belong to `code`, inner loops first."""
    file, cell = compiler.origins[code.co_filename]
    roots = [statement.node for statement in compiler.get_statements(file) if statement.location.cell == cell]
    nodes = [node for root in roots if isinstance(root, ast.stmt) for node in ast.walk(root)]
    first_line = 0 if code.co_name == "<module>" else code.co_firstlineno
    return [node for node in reversed(nodes) if isinstance(node, ast.For | ast.While) and node.lineno > first_line]
