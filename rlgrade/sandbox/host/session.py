"""The host's end of the RPC connection to one student process."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import MethodType
from typing import Any

import msgspec

from rlgrade.errors import GraderError
from rlgrade.files import write_tree
from rlgrade.model.job_results import ExitReason, HotLine, StudentFailure
from rlgrade.sandbox.child.server import StudentServer
from rlgrade.sandbox.host.launch import Launcher
from rlgrade.sandbox.host.monitored_process import MonitoredProcess
from rlgrade.sandbox.host.program import Program
from rlgrade.sandbox.host.remote_object import RemoteObject, create_remote_object
from rlgrade.sandbox.host.scratch import remove_directory
from rlgrade.sandbox.host.watchdog import LimitViolation, TimeBudget
from rlgrade.sandbox.rpc.channel import RAISE, RETURN, RpcPeer
from rlgrade.sandbox.rpc.codec import Codec, RpcError
from rlgrade.sandbox.rpc.extension_types import ExtensionValue
from rlgrade.text import sanitize_text

# Exceptions that a lack of memory or disk space never causes.
_PROGRAMMING_ERRORS = {
    *("AssertionError", "AttributeError", "IndexError", "KeyError", "NameError", "TypeError", "ValueError"),
    *("IndentationError", "SyntaxError", "ModuleNotFoundError", "NotImplementedError", "RecursionError"),
    *("RefereeError", "UnboundLocalError", "ZeroDivisionError"),
}


class StudentError(Exception):
    """The student's code raised an exception."""

    def __init__(self, failure: StudentFailure) -> None:
        super().__init__(str(failure))
        self.failure, self.kind = failure, failure.kind


class ProcessExitedError(Exception):
    """The student's process has exited or was killed."""

    def __init__(self, exit_reason: ExitReason, failure: StudentFailure | None = None) -> None:
        self.exit_reason, self.failure = exit_reason, failure


class RequestRefusedError(Exception):
    """A handler refuses a request of the student's process. The message is raised there as a RefereeError."""


class SandboxSession(RpcPeer):
    """Runs `program` in a new directory under `root`. Without a `launcher` it runs in this process, for debuggers."""

    def __init__(self, launcher: Launcher | None, root: Path, program: Program) -> None:
        # A check that asks for an `int` must accept the `np.int64` of a correct solution.
        decoders = {"handle": partial(create_remote_object, self)}
        self.codec = Codec(_export_value, decoders, is_restricted=True, unwraps_scalars=True)
        self.handlers: dict[str, Callable[..., Any]] = {}  # The operations that the student's process may call.
        self.on_request: Callable[[tuple[Any, ...]], None] | None = None  # Gets each request, and may raise.
        self.exit_error: ProcessExitedError | None = None
        self.process: MonitoredProcess | None = None
        self._server: StudentServer | None = None
        self._last_call: tuple[Any, ...] = ()
        self._may_lack_resources = False
        self._directory = Path(tempfile.mkdtemp(dir=root))
        try:
            write_tree(self._directory, program.files)
            if launcher:
                self.process = MonitoredProcess(launcher, self._directory, program.libraries, program.memory_mb)
                self.transport = self.process.child.channel
            else:
                self._server = StudentServer()
                self.transport, self._server.transport = self._server, self
        except BaseException:
            remove_directory(self._directory)
            raise
        try:
            files = list(program.files), program.student_files, program.compiled_modules
            self.call("open", str(self._directory), *files, program.libraries)
        except (ProcessExitedError, StudentError) as error:  # No student code has run yet.
            self.close()
            raise GraderError(f"The sandbox did not start. {error.failure} {self.final_output[1][-500:]}") from None

    @property
    def final_output(self) -> list[str]:
        """The stdout and stderr that were still unread when the process exited."""
        return self.process.final_output if self.process else ["", ""]

    @property
    def last_error(self) -> BaseException | None:
        """The student's original exception, if their code runs in this process."""
        return self._server.last_error if self._server else None

    @property
    def elapsed_seconds(self) -> float:
        """Nominal seconds of work so far, plus wall seconds asleep."""
        return self.process.watchdog.elapsed_seconds if self.process else 0

    def read_output(self) -> list[str]:
        """Return what was written to stdout and stderr since the previous call."""
        return self.process.read_output() if self.process else ["", ""]

    def get_hot_lines(self) -> list[HotLine]:
        """Return the lines that used the most CPU time, once the process has exited."""
        hot_lines = self.process.profile.hot_lines if self.process else []
        return self.validate_value(msgspec.to_builtins(hot_lines), list[HotLine])

    def set_budgets(self, *budgets: TimeBudget) -> None:
        """Charge the process's time to `budgets` from now on."""
        if self.process:
            self.process.watchdog.budgets = budgets

    def call(self, *request: Any) -> Any:
        """Return the result of `request`, an operation and its arguments. Raises StudentError or ProcessExitedError."""
        if self.on_request:
            self.on_request(request)
        if self.exit_error:
            raise self.exit_error
        if request[0] in ("call", "begin"):
            self._last_call = request[1:] if request[0] == "call" else ()
        try:
            return super().call(*request)
        except EOFError:
            raise self._terminate(None) from None
        except RpcError as error:
            violation = LimitViolation("crashed", f"The process violated the RPC protocol. {error}")
            raise self._terminate(violation) from None

    def handle_request(self, operation: str, arguments: list[Any]) -> bytes:
        """Call the handler of `operation` with the untrusted `arguments`, and return the encoded reply."""
        handler = self.handlers.get(operation)
        if handler is None or len(arguments) != handler.__code__.co_argcount - isinstance(handler, MethodType):
            raise RpcError("The operation is unknown, or has the wrong number of arguments.")
        try:
            return self.codec.encode([RETURN, handler(*arguments)])
        except RequestRefusedError as error:
            return self.codec.encode([RAISE, str(error)])

    def create_exception(self, details: Any) -> BaseException:
        """Return the StudentError for the serialized failure `details`."""
        return StudentError(self.validate_value(details, StudentFailure))

    def validate_value[T](self, value: Any, expected_type: type[T]) -> T:
        """Return the untrusted `value` as `expected_type`, with its text and lists truncated. Raises RpcError."""
        try:
            result = msgspec.convert(_truncate_value(value), expected_type)
        except (msgspec.ValidationError, RecursionError):
            raise RpcError("A message has the wrong type.") from None
        if isinstance(result, StudentFailure) and result.kind and result.kind not in _PROGRAMMING_ERRORS:
            self._may_lack_resources = True
        return result

    def get_last_arguments(self) -> dict[str, Any]:
        """Return the plain-data arguments of the latest function call, by parameter name."""
        function, args, keywords = self._last_call or (None, [], {})
        names = [f"argument {index + 1}" for index in range(len(args))]
        with suppress(StudentError, ProcessExitedError, RpcError):
            parameter_names = self.validate_value(self.call("parameters", function), list[str]) if args else []
            names[: len(parameter_names)] = parameter_names
        arguments = dict(zip(names, args, strict=False)) | keywords
        return {name: value for name, value in arguments.items() if not isinstance(value, RemoteObject)}

    def close(self) -> None:
        """Kill the process, and remove its directory."""
        if not self.exit_error:
            self._terminate(LimitViolation("finished", ""))

    def _terminate(self, violation: LimitViolation | None) -> ProcessExitedError:
        self.exit_error = ProcessExitedError("crashed")
        if self.process:
            violation = self.process.terminate(violation, self._may_lack_resources)
        if self._server:
            self._server.close()
            remove_directory(self._directory)
        if violation:
            failure = StudentFailure(message=violation.message, location=violation.location, blocker=violation.blocker)
            self.exit_error = ProcessExitedError(violation.exit_reason, failure)
        return self.exit_error


def _export_value(value: Any) -> ExtensionValue:
    if not isinstance(value, RemoteObject):
        raise GraderError(
            f"A {type(value).__name__} cannot be sent to student code. "
            "Send plain data, or use a probe or `@notebook_check`."
        )
    return ExtensionValue("handle", [value.rlgrade_handle[0]])


def _truncate_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _truncate_value(element) for key, element in value.items()}
    if isinstance(value, list):
        return [_truncate_value(element) for element in value[:10]]
    return sanitize_text(value, 2000) if isinstance(value, str) else value
