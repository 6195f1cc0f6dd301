"""One submission's code, across all the processes that checking or training it takes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from rlgrade.model.blockers import Blocker
from rlgrade.model.job_results import CheckResult, CheckSuiteResult, SourceLocation, StudentFailure
from rlgrade.sandbox.host.launch import Launcher
from rlgrade.sandbox.host.program import Program, add_preloaded_library
from rlgrade.sandbox.host.session import ProcessExitedError, SandboxSession
from rlgrade.sandbox.host.watchdog import LimitViolation, TimeBudget
from rlgrade.text import render_terminal_output

STATEMENT_TIMEOUT_SECONDS, LOAD_TIMEOUT_SECONDS = 5, 300
_COLD_TIMEOUT_FACTOR = 3  # A cold process also pays for what libraries load on first use.
_MAX_RESTARTS, _MAX_LOAD_FAILURES = 50, 200


class StudentProcess:
    """Launches `program` on demand, and relaunches it without any top-level statement that hangs or kills it.

    Each process gets a directory under `root`. With `in_process`, the code runs in this process, for debuggers.
    """

    def __init__(self, launcher: Launcher, root: Path, program: Program, in_process: bool = False) -> None:
        self._launcher, self._root, self._program, self._in_process = launcher, root, program, in_process
        self.is_warm = launcher.is_warm
        self.session: SandboxSession | None = None
        self.last_error: BaseException | None = None
        self.output = ""
        self.cpu_seconds = self.nominal_seconds = 0.0
        self._restart_count = 0
        # Top-level statements are identified by keys that the student's process assigns.
        self._load_failures: dict[str, StudentFailure] = {}
        self._skipped_statements: dict[str, StudentFailure] = {}
        self._running_statement: tuple[str, SourceLocation] | None = None
        self._hangs: dict[SourceLocation, LimitViolation] = {}
        self._load_budget, self._attempt_budget = TimeBudget(LOAD_TIMEOUT_SECONDS), TimeBudget(0)
        self._is_training = False

    @property
    def is_running(self) -> bool:
        """Whether the next attempt would share its process with an earlier one."""
        return bool(self.session and not self.session.exit_error)

    def run_attempt[T](
        self,
        work: Callable[[SandboxSession], T],
        seed: int,
        seconds: float,
        has_training_started: Callable[[], bool] | None = None,
        tracks_hangs: bool = False,
    ) -> T:
        """Return `work(session)`, run on freshly loaded modules with `seed` and a time limit of `seconds`.

        A training run passes `has_training_started`. Its loading counts against `seconds`, and it is never restarted
        once that returns true. With `tracks_hangs`, code that hangs where it did in an earlier attempt fails early.
        """
        self._is_training = has_training_started is not None
        while True:
            session = self._prepare_session(TimeBudget(seconds, hangs=self._hangs if tracks_hangs else None))
            try:
                session.call("begin", seed, msgspec.to_builtins(self._skipped_statements))
                return work(session)
            except ProcessExitedError as error:
                if (has_training_started and has_training_started()) or not self._skip_running_statement(error):
                    raise
            finally:
                session.set_budgets()
            self._restart_count += 1
            self.close()

    def close(self) -> None:
        """Kill the current process, and add its time and output to the totals."""
        if self.session:
            session, self.session = self.session, None
            session.close()
            if session.process:
                self.cpu_seconds += session.process.clock.cpu_seconds
                self.nominal_seconds += session.process.clock.nominal_seconds
            self.last_error = session.last_error
            self.output = self.output or "".join(session.final_output)

    def clone(self) -> "StudentProcess":
        """Return a copy with processes of its own. It has the output and load failures so far, and no later ones."""
        if self.session:
            streams = self.session.final_output if self.session.exit_error else self.session.read_output()
            self.output = self.output or "".join(streams)
        clone = StudentProcess(self._launcher, self._root, self._program)
        clone._load_failures, clone._skipped_statements = dict(self._load_failures), dict(self._skipped_statements)
        clone.output = self.output
        return clone

    def build_suite_result(self, check_results: list[CheckResult]) -> CheckSuiteResult:
        """Return `check_results` with the load failures, output and time. Call it after `close`."""
        first_failures: dict[SourceLocation | None, StudentFailure] = {}
        for failure in self._load_failures.values():  # Later statements that fail for the same cause add nothing.
            first_failures.setdefault(failure.location, failure)
        return CheckSuiteResult(
            check_results,
            [failure for failure in first_failures.values() if not failure.is_todo],
            render_terminal_output(self.output),
            round(self.cpu_seconds, 3),
            nominal_seconds=round(self.nominal_seconds, 3),
        )

    def _prepare_session(self, budget: TimeBudget) -> SandboxSession:
        if not (self.session and self.is_running):
            self.close()
            self.session = SandboxSession(None if self._in_process else self._launcher, self._root, self._program)
        self.session.handlers = {
            "statement_started": self._on_statement_start,
            "statement_failed": self._on_statement_failure,
            "library_imported": self._on_library_import,
        }
        self._attempt_budget, self._running_statement = budget, None
        self.session.set_budgets(budget)
        return self.session

    def _skip_running_statement(self, error: ProcessExitedError) -> bool:
        """If a top-level statement caused `error`, skip it in later loads. Return whether to restart."""
        if not (self._running_statement and error.failure) or self._restart_count >= _MAX_RESTARTS:
            return False
        is_load_timeout = max(self._load_budget.work_seconds, self._load_budget.sleep_seconds) > LOAD_TIMEOUT_SECONDS
        # A kit loads less often than the grader, and allows more time.
        if is_load_timeout or (error.exit_reason == "timeout" and self.is_warm):
            error.failure = replace(error.failure, blocker=Blocker("slow-statement"))
        if is_load_timeout:
            return False
        key, location = self._running_statement
        self._load_failures[key] = self._skipped_statements[key] = replace(error.failure, location=location)
        return True

    def _on_statement_start(self, key: Any, location: Any, is_import: Any) -> None:
        """Select the budgets for the statement `key`, which is None at the end of a module."""
        session = self.session
        assert session
        if key is None:
            self._running_statement = None
            session.set_budgets(self._attempt_budget)
            return
        self._running_statement = session.validate_value(key, str), session.validate_value(location, SourceLocation)
        budgets = [self._load_budget, self._attempt_budget] if self._is_training else [self._load_budget]
        if is_import is not True:
            budgets.append(TimeBudget(STATEMENT_TIMEOUT_SECONDS * (1 if self.is_warm else _COLD_TIMEOUT_FACTOR)))
        session.set_budgets(*budgets)

    def _on_statement_failure(self, key: Any, failure: Any, must_run_again: Any) -> None:
        assert self.session
        if self._is_training:  # A run that restarts must report each exception again.
            return
        key, failure = self.session.validate_value(key, str), self.session.validate_value(failure, StudentFailure)
        if len(self._load_failures) < _MAX_LOAD_FAILURES:
            self._load_failures[key] = failure
            if must_run_again is not True:
                self._skipped_statements[key] = failure

    def _on_library_import(self, name: Any) -> None:
        """Preload the library `name` from now on, because each failing check needs a new process."""
        assert self.session
        if self.is_warm and not self._is_training:
            self._program = add_preloaded_library(self._program, self.session.validate_value(name, str))
