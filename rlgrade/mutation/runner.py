"""Runs checks on mutants. These runs decide no score, and nothing that the process reports in them is shown."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import msgspec
import pytest

from rlgrade.checks.runner import CASES_KEY, AttemptOptions, CheckAttempt, CheckRunner
from rlgrade.mutation.child import MAX_CALL_COUNT, ExecutionTrace, Patch, TraceLevel
from rlgrade.mutation.operators import Mutant
from rlgrade.mutation.program import MutableStatement, ParsedProgram
from rlgrade.sandbox.host.session import SandboxSession, StudentError
from rlgrade.sandbox.host.student_process import StudentProcess

_MAX_ITERATIONS = 1_000_000  # Of all loops, in a run of the original code.
_EXTRA_ITERATIONS = 10_000  # For a mutant, beyond ten times those of the original code.
_MAX_ITERATIONS_AFTER_HANG = 500  # If the original code hangs, so will most of its mutants.
_TIMEOUT_PER_CALL = 1e-5  # In seconds. It is many times the duration of a typical call.
_MAX_PROCESS_EXITS = 3


class MutationBudgetError(Exception):
    """The mutants have terminated too many processes, or have used up the timeout."""


@dataclass(frozen=True, eq=False)
class BaselineRun:
    """A run of `check` on the original code."""

    check: pytest.Item
    passed: bool
    case: bytes  # The smallest failing case.
    coverage: frozenset[MutableStatement]
    call_count: int
    max_iterations: int  # For a mutant.

    @cached_property
    def functions(self) -> set[str]:
        return {statement.function for statement in self.coverage} - {""}

    @property
    def size(self) -> tuple[int, int]:
        """A sort key that puts the most specific and the cheapest checks first."""
        return len(self.functions), self.call_count.bit_length()

    def depends_on(self, statement: MutableStatement) -> bool:
        """Return whether the check calls the function of `statement`, or loads it if it is at the top level."""
        return statement.function in self.functions if statement.function else statement in self.coverage


class MutantRunner:
    """Runs checks in `process`. The total `timeout` limits code that spends time without calls, such as in sleep."""

    def __init__(self, runner: CheckRunner, process: StudentProcess, program: ParsedProgram, timeout: float) -> None:
        self._runner, self._process, self.program = runner, process, program
        self._check_timeout = runner.spec.check_seconds
        self._remaining_seconds, self._exit_count = timeout, 0
        self._coverage_patches = [top_level.instrument_source(False) for top_level in program.top_levels]

    def run_baseline(self, check: pytest.Item, level: TraceLevel, hangs: bool = False) -> BaselineRun:
        """Run `check` on the original code, tracing at `level`. If it is known that it `hangs`, stop it early."""
        max_iterations = _MAX_ITERATIONS_AFTER_HANG if hangs else _MAX_ITERATIONS
        timeout = self._check_timeout / (5 if hangs else 1)
        attempt, trace = self._run_check(check, None, self._coverage_patches, max_iterations, timeout, level)
        statements = self.program.statements
        coverage = frozenset(statements[node_id] for node_id in trace.variable_types if node_id in statements)
        if not hangs:
            max_iterations = 10 * trace.iteration_count + _EXTRA_ITERATIONS
        return BaselineRun(check, not attempt.error, attempt.case, coverage, trace.call_count, max_iterations)

    def trace_values(self, baseline: BaselineRun) -> ExecutionTrace:
        """Repeat `baseline` from its failing case, and record the types of its values."""
        patches = [top_level.instrument_source(True) for top_level in {item.top_level for item in baseline.coverage}]
        limits = baseline.max_iterations, self._check_timeout
        return self._run_check(baseline.check, baseline.case, patches, *limits, TraceLevel.VALUES)[1]

    def is_passing(self, mutant: Mutant, baseline: BaselineRun) -> bool:
        """Return whether `mutant` passes the check of `baseline`."""
        timeout = self._check_timeout
        if 0 < baseline.call_count < MAX_CALL_COUNT:
            timeout = min(timeout, 1 + baseline.call_count * _TIMEOUT_PER_CALL)
        limits = baseline.max_iterations, timeout
        return not self._run_check(baseline.check, baseline.case, [mutant.patch], *limits, TraceLevel.NONE)[0].error

    def _run_check(
        self,
        check: pytest.Item,
        first_case: bytes | None,
        patches: list[Patch],
        max_iterations: int,
        timeout: float,
        level: TraceLevel,
    ) -> tuple[CheckAttempt, ExecutionTrace]:
        if self._exit_count >= _MAX_PROCESS_EXITS or self._remaining_seconds < 0:
            raise MutationBudgetError
        trace = ExecutionTrace()

        @contextmanager
        def apply_patches(session: SandboxSession) -> Iterator[None]:
            nonlocal trace
            # A mutant's load failure must not affect the next one.
            session.handlers["statement_failed"] = lambda key, failure, must_run_again: None
            start = session.elapsed_seconds + time.thread_time()  # Decoding a huge result takes the host's time.
            try:
                session.call("apply_patches", patches, max_iterations, int(level))
                yield
                if level:
                    trace = msgspec.convert(session.call("finish_trace", None), ExecutionTrace)
            finally:
                self._remaining_seconds -= session.elapsed_seconds + time.thread_time() - start

        cases = sorted(check.stash.get(CASES_KEY, []), key=lambda case: case != first_case)
        attempt = self._runner.run_attempt(check, self._process, AttemptOptions(cases, timeout, context=apply_patches))
        self._exit_count += bool(attempt.session.exit_error)
        if isinstance(attempt.error, StudentError) and attempt.error.kind == "MemoryError":
            self._process.close()  # What the mutant allocated may outlive its modules, and fail every later mutant.
        return attempt, trace
