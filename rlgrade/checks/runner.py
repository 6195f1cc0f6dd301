"""The pytest plugin that runs a check against a submission and converts what happens into a CheckResult."""

import inspect
import os
import random
import sys
import zlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from _pytest.runner import runtestprotocol
from msgspec.structs import replace

from rlgrade.checks.cases import decode_case, load_cases
from rlgrade.checks.comparison import Mismatch, current_advice
from rlgrade.checks.signatures import compute_failure_signature
from rlgrade.errors import GraderError
from rlgrade.model.job_results import CheckResult, FailureSignature
from rlgrade.model.spec import AssignmentSpec
from rlgrade.sandbox.host.session import ProcessExitedError, SandboxSession, StudentError
from rlgrade.sandbox.host.student_process import StudentProcess
from rlgrade.sandbox.rpc.channel import RpcPeer
from rlgrade.sandbox.rpc.formatting import format_inputs, format_value
from rlgrade.source import to_module_name
from rlgrade.text import sanitize_text

CASES_KEY = pytest.StashKey[list[bytes]]()
_DISABLED_PLUGINS = "cacheprovider stepwise faulthandler logging warnings unraisableexception threadexception"
_DEFAULT_REASON = "The result is not the expected one."


class CaseSkipped(BaseException):
    """Ends one case without a result. It passes through a check's own `except Exception`."""


class StudentModules:
    """The `student` fixture: the submission's main module. Indexing returns any other module."""

    rlgrade_peer: RpcPeer
    rlgrade_main: str
    rlgrade_modules: dict[str, Any]

    def __init__(self, peer: RpcPeer, main_module: str) -> None:
        vars(self).update(rlgrade_peer=peer, rlgrade_main=main_module, rlgrade_modules={})

    def __getitem__(self, module: str) -> Any:
        if module not in self.rlgrade_modules:
            self.rlgrade_modules[module] = self.rlgrade_peer.call("import", module)
        return self.rlgrade_modules[module]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self[self.rlgrade_main], name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self[self.rlgrade_main], name, value)

    def __delattr__(self, name: str) -> None:
        self["builtins"].delattr(self[self.rlgrade_main], name)


@dataclass(frozen=True)
class AttemptOptions:
    """How to run a check. By default, the attempt decides no score and ends at the first failing case."""

    cases: list[bytes] | None = None  # By default, the check's stored cases.
    timeout: float | None = None  # By default, `check_seconds`.
    seed_prefix: str = ""
    # Entered around the check, before any student code is loaded.
    context: Callable[[SandboxSession], AbstractContextManager[object]] = nullcontext
    on_request: Callable[[tuple[Any, ...]], None] | None = None  # Called before each request to the process.
    is_scored: bool = False
    records_details: bool = False  # A scored attempt with details runs every case, to collect the signatures.


@dataclass
class CheckAttempt:
    """One run of one check."""

    session: SandboxSession
    options: AttemptOptions
    case: bytes = b""  # The running case, or else the first that failed.
    error: BaseException | None = None
    arguments: dict[str, Any] = field(default_factory=dict)  # Of the last call before the failure.
    signatures: list[FailureSignature] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)

    @property
    def has_timed_out(self) -> bool:
        return bool(self.session.exit_error and self.session.exit_error.exit_reason in ("timeout", "asleep"))

    def record_failure(self, case_index: int, error: BaseException) -> bool:
        """Record `error` on the case at `case_index`, and return whether to run the remaining cases."""
        if self.error is None:
            self.error = error
            self.arguments = self.session.get_last_arguments() if self.options.records_details else {}
        if not (self.options.is_scored and self.options.records_details):
            return False
        if isinstance(error, ProcessExitedError) or (isinstance(error, StudentError) and error.failure.is_todo):
            self.signatures.clear()
            return False
        self.signatures.append(compute_failure_signature(case_index, error))
        return True


def configure_pytest(public_directory: Path, hidden_directory: Path) -> list[str]:
    """Return the pytest arguments that collect the checks of both directories, and ignore all other configuration.

    This also makes the checks' helpers and the provided code importable. The working directory must contain both
    directories. Paths are relative to it, because pytest parses `[` and `::` in an argument as parts of a node id, and
    expands `$NAME` in `--rootdir`.
    """
    check_directories = [public_directory / "checks", hidden_directory / "checks"]
    sys.path[:0] = map(str, (*check_directories, public_directory))
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(name, None)
    root = os.path.relpath(os.path.commonpath([public_directory, hidden_directory]))
    return [
        *("-c", os.devnull, f"--rootdir={root}", f"--confcutdir={root}", "--import-mode=importlib", "--capture=no"),
        "--assert=plain",  # A rewritten assertion would quote a hidden check.
        *(f"-pno:{plugin}" for plugin in _DISABLED_PLUGINS.split()),
        *(os.path.relpath(directory) for directory in check_directories if directory.is_dir()),
    ]


def get_check_name(check: pytest.Item) -> str:
    """Return the name under which a rubric refers to `check`."""
    return check.name.removeprefix("test_")


class CheckRunner:
    """Runs the checks of the assignment `spec`. Those under `hidden_directory` are hidden."""

    def __init__(self, spec: AssignmentSpec, hidden_directory: Path | None = None) -> None:
        self.spec, self._hidden_directory = spec, hidden_directory
        self._attempt: CheckAttempt | None = None
        self.debugging = False  # If true, failures propagate to pytest's debugger.

    @pytest.fixture
    def student(self) -> StudentModules:
        """The submission's main module."""
        assert self._attempt
        return StudentModules(self._attempt.session, to_module_name([*self.spec.code_files, "probes.py"][0]))

    def is_hidden(self, check: pytest.Item) -> bool:
        """Return whether `check` is hidden from students."""
        return self._hidden_directory in check.path.parents

    def run_check(self, check: pytest.Item, process: StudentProcess) -> CheckResult:
        """Return the scored result of `check` in `process`."""
        return self.build_result(check, self.run_scored_attempt(check, process))

    def run_scored_attempt(
        self, check: pytest.Item, process: StudentProcess, on_request: Callable[[tuple[Any, ...]], None] | None = None
    ) -> CheckAttempt:
        """Return the attempt that decides the score of `check`. If it can fail, `on_request` sees its requests.

        Checks share `process` while they pass. A failure counts only once it has been reproduced in a new process.
        """
        if process.is_running and process.is_warm:
            attempt = self.run_attempt(check, process, AttemptOptions(is_scored=True))
            if not attempt.error or _explain_error(attempt.error).get("status"):
                return attempt
            process.close()
        options = AttemptOptions(on_request=on_request, is_scored=True, records_details=True)
        return self.run_attempt(check, process, options)

    def run_attempt(self, check: pytest.Item, process: StudentProcess, options: AttemptOptions) -> CheckAttempt:
        """Run `check` in `process` under `options`."""
        seed = zlib.crc32(f"{options.seed_prefix}{check.name}".encode())
        attempt = None

        def run_in_session(session: SandboxSession) -> None:
            nonlocal attempt
            self._attempt = attempt = CheckAttempt(session, options)
            session.on_request = options.on_request
            current_advice.clear()
            random.seed(seed)
            np.random.seed(seed)
            try:
                with options.context(session):
                    runtestprotocol(check, log=False)
            finally:
                self._attempt = session.on_request = None
                attempt.advice = list(dict.fromkeys(current_advice))
            if isinstance(attempt.error, GraderError):
                raise attempt.error
            if session.exit_error:
                raise session.exit_error

        try:
            timeout = options.timeout or self.spec.check_seconds
            process.run_attempt(run_in_session, seed, timeout, tracks_hangs=options.is_scored)
        except (ProcessExitedError, StudentError) as error:
            assert process.session
            attempt = attempt or CheckAttempt(process.session, options)
            attempt.error = attempt.error or error
        assert attempt
        return attempt

    def build_result(self, check: pytest.Item, attempt: CheckAttempt) -> CheckResult:
        """Return the result of `attempt` at `check`, with all its details."""
        name, is_hidden = get_check_name(check), self.is_hidden(check)
        docstring = check.function.__doc__ if isinstance(check, pytest.Function) else None
        label = name.partition("[")[0] if is_hidden else name  # The bracketed part reveals the parameters.
        title = (docstring or "").strip().partition("\n")[0] or label.replace("_", " ")
        result = CheckResult(name, title, "passed", is_hidden, advice=attempt.advice)
        if not attempt.error:
            return result
        inputs = getattr(getattr(check, "callspec", None), "params", {}) | decode_case(attempt.case)
        formatted_inputs = format_inputs(inputs or attempt.arguments)
        result = replace(result, status="failed", signatures=attempt.signatures, inputs=formatted_inputs)
        return replace(result, **_explain_error(attempt.error))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Attach its stored cases to each check of `session`."""
        checks_by_module = defaultdict(list)
        for check in session.items:
            if isinstance(check, pytest.Function):
                checks_by_module[check.module].append(check)
        for module, checks in checks_by_module.items():
            functions = {name: value for name, value in vars(module).items() if inspect.isfunction(value)}
            cases = load_cases(checks[0].path, functions | {check.originalname: check.function for check in checks})
            for check in checks:
                check.stash[CASES_KEY] = cases.get(check.originalname, [b""])

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        """Call the check `pyfuncitem` on each case of the current attempt."""
        attempt = self._attempt
        if not attempt:
            return None
        parameters = inspect.signature(pyfuncitem.obj).parameters
        fixtures = {name: value for name, value in pyfuncitem.funcargs.items() if name in parameters}
        for case_index, case in enumerate(attempt.options.cases or pyfuncitem.stash[CASES_KEY]):
            if not attempt.error:
                attempt.case = case
            try:
                pyfuncitem.obj(**fixtures, **decode_case(case))
            except GraderError:
                raise
            except CaseSkipped:
                continue
            except (Exception, pytest.fail.Exception) as error:
                if self.debugging:
                    attempt.error = error
                    original = attempt.session.last_error if isinstance(error, StudentError) else None
                    raise original or error from None
                if not attempt.record_failure(case_index, error):
                    break
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> pytest.TestReport | None:
        """Record a fixture's exception, and skip pytest's own report, which is slow since it quotes the source."""
        attempt = self._attempt
        if not attempt:
            return None
        if call.excinfo and (not attempt.error or isinstance(call.excinfo.value, GraderError)):
            attempt.error = call.excinfo.value
        message = str(call.excinfo.value) if call.excinfo else None
        phase: Any = call.when
        outcome: Any = "failed" if call.excinfo else "passed"
        return pytest.TestReport(item.nodeid, (item.nodeid, None, item.name), {}, outcome, message, phase)


def _explain_error(error: BaseException) -> dict[str, Any]:
    """Return the fields of CheckResult that describe `error`. They include `status` only if it is not "failed"."""
    if isinstance(error, StudentError | ProcessExitedError) and (failure := error.failure):
        return {
            "reason": str(failure),
            "location": failure.location,
            "blocker": failure.blocker and replace(failure.blocker, detail=str(failure)),
            "error_location": failure.location if failure.kind else None,
            "library_interface": failure.library_interface,
            **({"status": "todo", "inputs": {}} if failure.is_todo else {}),
        }
    if isinstance(error, Mismatch):
        return {
            "reason": sanitize_text(f"{error.reason} {error.detail}".strip() or _DEFAULT_REASON, 2000),
            "actual": format_value(error.actual, error.actual_array is None),
            "expected": format_value(error.expected, True),
        }
    if isinstance(error, pytest.skip.Exception):
        return {"status": "skipped", "reason": str(error), "inputs": {}}
    if isinstance(error, AssertionError | pytest.fail.Exception):
        return {"reason": sanitize_text(str(error), 2000) or _DEFAULT_REASON}
    reason = f"The result does not have the expected form ({type(error).__name__}: {error})."
    return {"reason": sanitize_text(reason, 500)}
