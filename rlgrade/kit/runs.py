"""Executes practice runs, in this process or in parallel with one referee process each."""

import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import msgspec
import psutil

from rlgrade.errors import GraderError
from rlgrade.model.job_results import PROBE_RUN, RunId, RunResult
from rlgrade.model.permutation import make_permutation
from rlgrade.model.record import Record
from rlgrade.model.scenario import Scenario
from rlgrade.model.spec import TelemetryConfig
from rlgrade.referee.referee import derive_seed
from rlgrade.referee.refereed_env import Episode
from rlgrade.referee.replay import render_replay
from rlgrade.referee.training import run_training
from rlgrade.sandbox.host.launch import SpawnLauncher
from rlgrade.sandbox.host.program import Program
from rlgrade.sandbox.host.student_process import StudentProcess
from rlgrade.sandbox.host.subprocesses import Subprocess, SubprocessError
from rlgrade.text import render_terminal_output

_RUN_MEMORY_MB = 1000  # A framework, a referee and a modest buffer.


class PracticeRunRequest(Record):
    """Everything that a referee process needs for one practice run."""

    id: RunId
    scenario: Scenario
    telemetry: TelemetryConfig | None
    program: Program
    provided_directory: str  # It holds the course's code.


def execute_practice_run(
    request: PracticeRunRequest, process: StudentProcess, on_end: Callable[[], object] = lambda: None
) -> RunResult:
    """Run `request` in the student's `process`, and close it. `on_end` is called before the replay is rendered."""
    run_id, scenario = request.id, request.scenario

    def record_replay(episode: Episode) -> bytes:
        on_end()
        is_first_run = run_id == RunId(run_id.scenario, 0)
        return render_replay(scenario.env, episode, Path(request.provided_directory)) if is_first_run else b""

    seed = derive_seed("practice", run_id.scenario, run_id.seed, 0)
    permutation = None if run_id.kind == PROBE_RUN else make_permutation(scenario, f"{seed:x}")
    with closing(process):
        run = run_training(
            process, scenario, seed, permutation, record_replay, run_id.variant, telemetry=request.telemetry
        )
    return msgspec.structs.replace(
        run, stdout=render_terminal_output(run.stdout), stderr=render_terminal_output(run.stderr)
    )


def count_usable_cores() -> int:
    """Return how many runs fit on the physical cores and free memory. Two hyperthreads would gain little."""
    core_count = psutil.cpu_count(logical=False) or 1
    if hasattr(psutil.Process, "cpu_affinity"):  # macOS has none.
        core_count = min(core_count, len(psutil.Process().cpu_affinity()))
    return max(1, min(core_count, psutil.virtual_memory().available // (_RUN_MEMORY_MB << 20)))


class ParallelRuns:
    """Executes `requests` in order, `core_count` at a time."""

    def __init__(self, requests: list[PracticeRunRequest], scratch_directory: Path, core_count: int) -> None:
        self._scratch_directory = scratch_directory
        self._lock = threading.Lock()
        self._referees: dict[RunId, Subprocess[RunResult]] = {}
        self._stopped_ids: set[RunId] = set()
        self._executor = ThreadPoolExecutor(core_count)
        self._futures = {request.id: self._executor.submit(self._execute, request) for request in requests}

    def wait_for_run(self, run_id: RunId) -> RunResult:
        """Wait for the run `run_id`, and return its result."""
        return self._futures[run_id].result()

    def stop_run(self, run_id: RunId) -> None:
        """Kill the run `run_id`, or keep it from starting."""
        with self._lock:
            self._stopped_ids.add(run_id)
            if referee := self._referees.get(run_id):
                referee.kill()

    def close(self) -> None:
        """Stop every run."""
        for run_id in reversed(self._futures):
            self.stop_run(run_id)
        self._executor.shutdown(cancel_futures=True)

    def _execute(self, request: PracticeRunRequest) -> RunResult:
        with self._lock:
            if request.id in self._stopped_ids:
                raise GraderError("The run was stopped.")
            directory = tempfile.mkdtemp(dir=self._scratch_directory)
            referee = self._referees[request.id] = Subprocess(_run_referee, request, directory)
        with closing(referee):
            try:
                return referee.wait_for_result()
            except SubprocessError as error:
                raise GraderError(f"The referee stopped. {str(error)[-1000:]}") from None


def _run_referee(request: PracticeRunRequest, scratch_directory: str) -> RunResult:
    sys.path.insert(0, request.provided_directory)
    return execute_practice_run(request, StudentProcess(SpawnLauncher(), Path(scratch_directory), request.program))
