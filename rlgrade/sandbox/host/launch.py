"""Two ways to launch a student's process: a confined fork of a fork server, or a new interpreter on any platform."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from rlgrade.errors import GraderError
from rlgrade.sandbox.child.confine import Confinement
from rlgrade.sandbox.host.clock import TimedChannel
from rlgrade.sandbox.host.process_group import ProcessGroup
from rlgrade.sandbox.host.scratch import get_cache_directory
from rlgrade.sandbox.rpc.channel import create_large_pipe
from rlgrade.sandbox.rpc.codec import MAX_MESSAGE_BYTES

# Makes libraries single-threaded, quiet, headless and deterministic.
LIBRARY_ENVIRONMENT = {
    **{f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMEXPR")},
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",  # It costs more than it saves on small networks.
    "CUDA_VISIBLE_DEVICES": "-1",
    "TORCH_COMPILE_DISABLE": "1",  # Compiling needs a C++ compiler, and would take longer than most runs.
    "JAX_PLATFORMS": "cpu",
    "PJRT_NPROC": "1",  # The size of JAX's thread pools.
    "JAX_CPU_ENABLE_ASYNC_DISPATCH": "0",
    "MPLBACKEND": "Agg",
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "MALLOC_ARENA_MAX": "2",
}
_INHERITED_VARIABLES = ("LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_MAX_SERVERS = 3


@dataclass(frozen=True)
class ChildProcess:
    """A student's process that has been launched."""

    group: ProcessGroup
    channel: TimedChannel
    wait: Callable[[], tuple[int, float | None]]  # The exit code, and the CPU seconds if the system reports them.
    lowered_limits: Sequence[str] = ()  # The `ulimit` options whose limit is below the documented value.


class SpawnLauncher:
    """Launches unconfined processes, in the same way on Linux, macOS and Windows."""

    is_warm = False  # Whether a new process is cheap, and starts with its libraries loaded.

    def start(
        self, directory: Path, libraries: list[str], memory_mb: int, stdout: IO[bytes], stderr: IO[bytes]
    ) -> ChildProcess:
        """Launch a process in `directory` that writes to `stdout` and `stderr`. It has no memory limit of its own."""
        environment = {name: value for name, value in os.environ.items() if name != "RLGRADE_SECRET"}
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "rlgrade.sandbox.child.server", stdout.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            cwd=directory,
            env=environment | LIBRARY_ENVIRONMENT,
        )
        assert process.stdout and process.stdin
        channel = TimedChannel(process.stdout, process.stdin, MAX_MESSAGE_BYTES)
        return ChildProcess(ProcessGroup(process.pid, is_posix_group=False), channel, lambda: (process.wait(), None))

    def close(self) -> None:
        """Do nothing: this launcher holds no resources."""


class ForkLauncher:
    """Launches processes under `confinement`, from one fork server for each set of libraries. Servers run in `home`."""

    is_warm = True

    def __init__(self, home: Path, confinement: Confinement, private_paths: list[str]) -> None:
        self._home, self._settings = home, {"confinement": confinement, "private": private_paths}
        self._servers: dict[tuple[str, ...], tuple[subprocess.Popen[bytes], socket.socket]] = {}

    def start(
        self, directory: Path, libraries: list[str], memory_mb: int, stdout: IO[bytes], stderr: IO[bytes]
    ) -> ChildProcess:
        """Launch a process in `directory` that has `libraries` and `memory_mb`, and writes to `stdout` and `stderr`."""
        key = tuple(libraries)
        self._servers[key] = self._servers.pop(key) if key in self._servers else self._start_server(libraries)
        if len(self._servers) > _MAX_SERVERS:
            self._stop_server(next(iter(self._servers)))
        child_reader, host_writer = create_large_pipe()
        host_reader, child_writer = create_large_pipe()
        channel = TimedChannel(open(host_reader, "rb"), open(host_writer, "wb"), MAX_MESSAGE_BYTES)  # noqa: SIM115
        request = {"directory": str(directory), "memory_mb": memory_mb, "cores": list(os.sched_getaffinity(0))}
        try:
            reply = self._send_request(key, request, [child_reader, child_writer, stdout.fileno(), stderr.fileno()])
        finally:
            os.close(child_reader)
            os.close(child_writer)
        pid, lowered_limits = json.loads(reply)
        group = ProcessGroup(pid, is_posix_group=True)
        return ChildProcess(group, channel, lambda: json.loads(self._send_request(key, 0, [])), lowered_limits)

    def close(self) -> None:
        """Stop all fork servers."""
        for key in list(self._servers):
            self._stop_server(key)

    def _start_server(self, libraries: list[str]) -> tuple["subprocess.Popen[bytes]", socket.socket]:
        control, server_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
        environment = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
        environment |= LIBRARY_ENVIRONMENT
        environment |= {"HOME": str(self._home), "TMPDIR": str(self._home), "PATH": os.defpath, "USER": "student"}
        environment |= {"MPLCONFIGDIR": str(get_cache_directory() / "matplotlib"), "MUJOCO_GL": "disable"}
        with server_socket, open(self._home / "server.log", "wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "rlgrade.sandbox.child.forkserver", str(server_socket.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[server_socket.fileno()],
                cwd=self._home,
                env=environment,
            )
        control.send(json.dumps(self._settings | {"libraries": libraries}).encode())
        return process, control

    def _send_request(self, key: tuple[str, ...], request: object, descriptors: list[int]) -> bytes:
        control = self._servers[key][1]
        with suppress(OSError):
            socket.send_fds(control, [json.dumps(request).encode()], descriptors)
            if reply := control.recv(256):
                return reply
        self._stop_server(key)
        log = (self._home / "server.log").read_text(errors="replace").strip()
        raise GraderError(f"The fork server stopped. {log[-500:]}".strip())

    def _stop_server(self, key: tuple[str, ...]) -> None:
        process, control = self._servers.pop(key)
        control.close()
        process.kill()
        process.wait()


Launcher = SpawnLauncher | ForkLauncher
