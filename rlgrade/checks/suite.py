"""Runs all of a submission's checks, so that nothing a student reads can quote a scored hidden case.

Student code can store its inputs and repeat them at any later time. So the public checks run first, and once a process
has received a scored hidden case, only its pass or fail status is used. Failing examples come from a second process,
which receives unscored cases only. Fault localization uses a third.
"""

import ast
import hashlib
import traceback
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import pytest
from msgspec.structs import replace

from rlgrade.checks.cases import generate_unscored_cases
from rlgrade.checks.runner import CASES_KEY, AttemptOptions, CaseSkipped, CheckAttempt, CheckRunner
from rlgrade.errors import GraderError
from rlgrade.extensions import FAULT_LOCALIZERS, load_extensions
from rlgrade.model.job_results import CheckResult, CheckSuiteResult
from rlgrade.sandbox.host.program import Program
from rlgrade.sandbox.host.remote_object import RemoteObject
from rlgrade.sandbox.host.session import StudentError
from rlgrade.sandbox.host.student_process import StudentProcess
from rlgrade.sandbox.rpc.codec import Codec

_UNSCORED_CASES_KEY = pytest.StashKey[list[bytes]]()
_codec = Codec(export=lambda remote_object: None)  # A remote object's id differs between processes.


class Localizer(Protocol):
    """The extension point for fault localization."""

    def localize(
        self, checks: list[pytest.Item], results: list[CheckResult], process: StudentProcess, /
    ) -> list[CheckResult]:
        """Return the `results` of `checks`, with the location of each fault that it finds. Close `process`."""
        ...


def create_localizers(
    runner: CheckRunner, program: Program, skeleton: dict[str, bytes], timeout_factor: int = 6
) -> list[Localizer]:
    """Return the registered localizers for `program`. Each gives up after `timeout_factor` time limits of a check."""
    return [create(runner, program, skeleton, timeout_factor) for create in load_extensions(FAULT_LOCALIZERS)]


def run_checks(
    runner: CheckRunner, checks: list[pytest.Item], process: StudentProcess, localizers: Sequence[Localizer]
) -> CheckSuiteResult:
    """Run `checks` with `runner` in `process` and its clones, then run `localizers`. Hidden cases are concealed."""
    hidden_checks = [_HiddenCheck(runner, check) for check in checks if runner.is_hidden(check)]
    with closing(process):
        results = [runner.run_check(check, process) for check in checks if not runner.is_hidden(check)]
        example_process = process.clone()
        public_output = example_process.output
        attempts = [hidden.run_scored_cases(process) for hidden in hidden_checks]
    with closing(example_process):
        for hidden, attempt in zip(hidden_checks, attempts, strict=True):
            results.append(hidden.build_concealed_result(attempt, example_process))
    localization_process = example_process.clone()
    for localizer in localizers:
        results = localizer.localize(checks, results, localization_process)
    processes = (process, example_process, localization_process)
    return replace(
        example_process.build_suite_result(results),
        output=public_output,
        cpu_seconds=round(sum(finished.cpu_seconds for finished in processes), 3),
        nominal_seconds=round(sum(finished.nominal_seconds for finished in processes), 3),
    )


class _HiddenCheck:
    """Runs a hidden check on its scored cases, and then searches for a failing example that a student may see."""

    def __init__(self, runner: CheckRunner, check: pytest.Item) -> None:
        self._runner, self._check = runner, check
        self._course_directory = str(check.config.rootpath)
        self._scored_calls: set[bytes | None] = set()  # A hash of each call's arguments.
        self._scored_lines: set[tuple[str, int]] = set()  # The course's lines from which requests were made.

    def run_scored_cases(self, process: StudentProcess) -> CheckAttempt:
        return self._runner.run_scored_attempt(self._check, process, self._record_request)

    def build_concealed_result(self, attempt: CheckAttempt, example_process: StudentProcess) -> CheckResult:
        """Return the result of the scored `attempt`, with only the details that `example_process` reproduces."""
        scored = self._runner.build_result(self._check, attempt)
        advice = [text for text in scored.advice if text in _list_literals(self._check.path)]
        result = replace(scored.redact_details(), advice=advice)
        if scored.blocker and scored.blocker.affects_submission:  # A student reads the detail of these kinds.
            result = replace(result, blocker=replace(scored.blocker, kind="file"))
        if attempt.has_timed_out and scored.status == "failed":
            return replace(result, reason=f"The code ran out of time. {result.reason}")
        example = None
        if scored.status in ("failed", "todo") and not attempt.has_timed_out:
            with suppress(GraderError):  # A failure here must not discard the scored result.
                example = self._find_example(attempt, example_process)
        if not example or example.status != scored.status:
            return result
        return replace(
            result,
            reason=example.reason,
            inputs=example.inputs,
            expected=example.expected,
            actual=example.actual,
            location=example.location,
            advice=list(dict.fromkeys([*advice, *example.advice])),
        )

    def _find_example(self, scored: CheckAttempt, process: StudentProcess) -> CheckResult | None:
        """Return the first unscored case that fails. Without any, reproduce an error that needs no input values."""
        cases = self._get_unscored_cases()
        if not cases and not isinstance(scored.error, StudentError):
            return None
        guard = self._skip_hidden_values if cases else _skip_all_values
        options = AttemptOptions(cases or [scored.case], seed_prefix="spare ", on_request=guard, records_details=True)
        attempt = self._runner.run_attempt(self._check, process, options)
        if attempt.has_timed_out or not attempt.error or isinstance(attempt.error, CaseSkipped):
            return None
        example = self._runner.build_result(self._check, attempt)
        if cases:
            return example
        return replace(example, inputs={}, advice=[]) if isinstance(attempt.error, StudentError) else None

    def _get_unscored_cases(self) -> list[bytes]:
        """Generate them on first use. A parametrized check has none, since each case would use its parameters."""
        check = self._check
        if not isinstance(check, pytest.Function) or hasattr(check, "callspec"):
            return []
        if _UNSCORED_CASES_KEY not in check.stash:
            hidden_checks = filter(self._runner.is_hidden, check.session.items)
            scored_cases = [case for other in hidden_checks for case in other.stash.get(CASES_KEY, [])]
            check.stash[_UNSCORED_CASES_KEY] = []
            with suppress(Exception):  # The course's strategies have been validated on the scored seed only.
                check.stash[_UNSCORED_CASES_KEY] = generate_unscored_cases(check.function, scored_cases)
        return check.stash[_UNSCORED_CASES_KEY]

    def _record_request(self, request: tuple[Any, ...]) -> None:
        self._scored_lines |= self._list_running_lines()
        self._scored_calls |= {_hash_arguments(request)} - {None}

    def _skip_hidden_values(self, request: tuple[Any, ...]) -> None:
        """Skip a case that would repeat a scored call, or go further into the check than the scored cases did.

        Either could reveal a value that is written in the check.
        """
        if _hash_arguments(request) in self._scored_calls or not self._list_running_lines() <= self._scored_lines:
            raise CaseSkipped

    def _list_running_lines(self) -> set[tuple[str, int]]:
        stack = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None))
        return {(file, line) for file, line in stack if file.startswith(self._course_directory)}


def _skip_all_values(request: tuple[Any, ...]) -> None:
    """Skip a case before it sends any value. A failing import or a missing function still raises."""
    if request[0] in ("call", "set"):
        raise CaseSkipped


def _hash_arguments(request: tuple[Any, ...]) -> bytes | None:
    """Return a hash of the plain data in `request`, or None unless it is a call that has some."""
    if request[0] != "call":
        return None
    _, _, args, keywords = request
    values = [value for value in (*args, *keywords.values()) if not isinstance(value, RemoteObject)]
    return hashlib.sha256(_codec.encode(values)).digest() if values else None


@cache
def _list_literals(path: Path) -> set[object]:
    """Return the constants in the file at `path`. Advice that is one of them was not computed from a case."""
    return {node.value for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Constant)}
