"""Calling a function of the engine in a new Python process.

These processes are trusted and unconfined, so they never load student code. Values cross as MessagePack, and are
decoded by their type annotations: nothing is unpickled.
"""

import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, get_type_hints

import psutil
from msgspec import msgpack

from rlgrade.errors import GraderError
from rlgrade.sandbox.child.confine import set_parent_death_signal
from rlgrade.sandbox.rpc.channel import Channel

_MAX_OUTPUT_BYTES = 4000
_open_parent_channel = cache(Channel.from_standard_streams)


class SubprocessError(GraderError):
    """A subprocess exited before it replied. The message is the tail of its output."""


class Subprocess[Result]:
    """A new Python process that calls `function(*args)`. `function` must be annotated, and defined at module level.

    The process starts in `directory`, with `environment` added to `os.environ`. `process_group` is as in `Popen`.
    On Linux, it is killed when the thread that started it ends.
    """

    def __init__[*Args](
        self,
        function: Callable[[*Args], Result],
        *args: *Args,
        directory: Path | None = None,
        environment: Mapping[str, str] | None = None,
        process_group: int | None = None,
    ) -> None:
        self._result_type = get_type_hints(function)["return"]
        self._unsent_arguments = msgpack.encode(args)  # Sending would block until the process has started.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        code = f"from {__name__} import main; main()"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", code, function.__module__, function.__name__, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            cwd=directory,
            env={**os.environ, **(environment or {})},
            process_group=process_group,
        )
        assert self._process.stdout and self._process.stdin
        self._channel = Channel(self._process.stdout, self._process.stdin)

    def wait_for_result(self) -> Result:
        """Return the function's return value. Raises SubprocessError if it raises an exception or the process dies."""
        return self._exchange(b"", self._result_type)

    def send_request(self, request: object, response_type: Any) -> Any:
        """Return the `response_type` with which the function's `serve_requests` answers `request`."""
        return self._exchange(msgpack.encode(request), response_type)

    def kill(self) -> None:
        """Kill the process and its descendants. This is the only method that other threads may call."""
        descendants = []
        if self._process.poll() is None:
            with suppress(psutil.Error):
                descendants = psutil.Process(self._process.pid).children(recursive=True)
        self._process.kill()
        for process in descendants:
            with suppress(psutil.Error, OSError):
                if psutil.POSIX and os.getpgid(process.pid) == process.pid:  # A student's group, which may be forking.
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()

    def close(self) -> None:
        """Kill the process, and release its pipes and its log."""
        self.kill()
        self._process.wait()
        self._channel.close()
        self._log.close()

    def _exchange(self, request: bytes, response_type: Any) -> Any:
        arguments, self._unsent_arguments = self._unsent_arguments, b""
        try:
            for message in filter(None, (arguments, request)):
                self._channel.send(message)
            return msgpack.decode(self._channel.receive(), type=response_type)
        except EOFError:
            self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _MAX_OUTPUT_BYTES))
            raise SubprocessError(self._log.read().decode(errors="replace").strip()) from None


def run_in_subprocess[*Args, Result](
    function: Callable[[*Args], Result], *args: *Args, directory: Path | None = None
) -> Result:
    """Return `function(*args)`, computed by a `Subprocess` in `directory`. Raises SubprocessError if that fails."""
    with closing(Subprocess(function, *args, directory=directory)) as process:
        return process.wait_for_result()


def serve_requests(handler: Callable[[Any], object], request_type: Any) -> None:
    """In a `Subprocess`, answer each request of `request_type` with `handler`, until the parent disconnects."""
    channel = _open_parent_channel()
    while True:
        try:
            request = msgpack.decode(channel.receive(), type=request_type)
        except EOFError:
            return
        channel.send(msgpack.encode(handler(request)))


def main() -> NoReturn:
    """Call the function that the command line names, with the arguments that the parent sends."""
    module_name, function_name, parent_pid = sys.argv[1:]
    set_parent_death_signal(parent_pid=int(parent_pid))
    channel = _open_parent_channel()
    try:
        function = pkgutil.resolve_name(f"{module_name}:{function_name}")
        parameter_types = tuple(hint for name, hint in get_type_hints(function).items() if name != "return")
        arguments: Any = msgpack.decode(channel.receive(), type=tuple[parameter_types])  # type: ignore[valid-type]
        channel.send(msgpack.encode(function(*arguments)))
    except Exception:
        traceback.print_exc()
    finally:
        try:
            sys.stdout.flush()
        finally:
            os._exit(0)  # Some renderers crash while the interpreter shuts down.
