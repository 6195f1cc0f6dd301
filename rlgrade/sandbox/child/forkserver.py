"""A process with preloaded libraries that forks one confined child at a time. It holds no course or student data."""

import ctypes
import gc
import itertools
import json
import os
import select
import signal
import socket
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from rlgrade.sandbox.child.confine import SandboxPolicy, enable_subreaper, set_parent_death_signal
from rlgrade.sandbox.child.frameworks import preload_modules
from rlgrade.sandbox.child.landlock import libc
from rlgrade.sandbox.child.plugins import load_plugin_classes
from rlgrade.sandbox.child.seccomp import handle_notification
from rlgrade.sandbox.child.server import StudentServer
from rlgrade.sandbox.child.workers import patch_multiprocessing
from rlgrade.sandbox.rpc.channel import Channel

_FORKS_BEFORE_HUGE_PAGES, _MADV_COLLAPSE = 12, 25


def main() -> None:
    """Serve fork requests on the socket whose descriptor the command line gives, until the host disconnects."""
    set_parent_death_signal(signal.SIGTERM)  # Not SIGKILL, since a child's workers must be killed first.
    enable_subreaper()
    gc.disable()
    control = socket.socket(fileno=int(sys.argv[1]))
    settings = json.loads(control.recv(2**16))
    policy = SandboxPolicy(settings["confinement"], settings["private"])
    patch_multiprocessing()
    load_plugin_classes()
    preload_modules(settings["libraries"])
    gc.freeze()  # A collection in a child would otherwise copy every page that holds an object.
    for fork_count in itertools.count():
        if fork_count == _FORKS_BEFORE_HUGE_PAGES:
            _use_huge_pages()
        message, descriptors, _, _ = socket.recv_fds(control, 2**16, 4)
        if not message:
            os._exit(0)
        request = json.loads(message)
        os.sched_setaffinity(0, request["cores"])
        server_socket, child_socket = socket.socketpair()
        pid = os.fork()
        if pid == 0:
            control.close()
            server_socket.close()
            _run_child(policy, request["directory"], request["memory_mb"], descriptors, child_socket)
        child_socket.close()
        for descriptor in descriptors:
            os.close(descriptor)
        with server_socket:
            lowered_limits, listeners, _, _ = socket.recv_fds(server_socket, 256, 1)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        try:
            control.send(json.dumps([pid, lowered_limits.decode().split()]).encode())
            _supervise_child(control, listeners, pid)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        control.send(json.dumps(_reap_group(pid)).encode())


def _supervise_child(control: socket.socket, listeners: list[int], pid: int) -> None:
    """Handle the forks and signals of the child `pid` until the host releases it. Until then, `pid` is not reused."""
    poller = select.poll()
    for descriptor in (control.fileno(), *listeners):
        poller.register(descriptor, select.POLLIN)
    while True:
        events = dict(poller.poll())
        if control.fileno() in events:
            break
        for listener, event in events.items():
            if event & select.POLLIN:
                handle_notification(listener, pid)
            else:
                poller.unregister(listener)
    control.recv(1)
    for listener in listeners:
        os.close(listener)


def _reap_group(pid: int) -> tuple[int, float]:
    """Return the exit code of the child `pid`, and the CPU seconds that it and its workers used."""
    _, status, usage = os.wait4(pid, 0)
    cpu_seconds = usage.ru_utime + usage.ru_stime
    with suppress(ChildProcessError):
        while True:
            _, _, usage = os.wait4(-pid, 0)
            cpu_seconds += usage.ru_utime + usage.ru_stime
    return os.waitstatus_to_exitcode(status), cpu_seconds


def _use_huge_pages() -> None:
    """Collapse anonymous memory into huge pages, which halves the cost of a fork and exit. Old kernels ignore it."""
    assert libc
    for address_range, permissions, _, _, inode, *_ in map(str.split, Path("/proc/self/maps").read_text().splitlines()):
        start, end = (int(address, 16) for address in address_range.split("-"))
        if (permissions, inode) == ("rw-p", "0"):
            libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _MADV_COLLAPSE)


def _run_child(
    policy: SandboxPolicy, directory: str, memory_mb: int, descriptors: list[int], server: socket.socket
) -> NoReturn:
    try:
        reader, writer, stdout, stderr = descriptors
        for descriptor, standard_descriptor in ((stdout, 1), (stderr, 2)):
            os.dup2(descriptor, standard_descriptor)
            os.close(descriptor)
        os.chdir(directory)
        os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = directory
        policy.apply(directory, memory_mb, server)
        gc.enable()
        StudentServer().serve(Channel(open(reader, "rb"), open(writer, "wb")))  # noqa: SIM115
    except BaseException:
        traceback.print_exc()
    os._exit(1)


if __name__ == "__main__":
    main()
