"""Seccomp: which system calls a student's process can make. All others fail with "Operation not permitted".

Two filters apply. One is the allow list. The other suspends each fork and signal until the fork server approves it in
`handle_notification`. A student's processes form one process group, whose id is that of the first, and cannot leave it.
"""

import ctypes
import errno
import os
import signal
import struct
import tempfile
from contextlib import suppress
from typing import Any

from rlgrade.sandbox.child.landlock import invoke_syscall

_ALLOWED_SYSCALLS = """
    read write readv writev pread64 pwrite64 lseek close close_range dup dup2 dup3 pipe pipe2 eventfd2 sendfile
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat getdents getdents64
    getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr getcwd chdir fchdir umask flock fadvise64
    mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 ftruncate
    mmap munmap mremap mprotect madvise msync mincore brk membarrier get_mempolicy
    futex futex_waitv set_robust_list set_tid_address rseq sched_yield sched_getaffinity sched_getparam
    sched_getscheduler sched_get_priority_max sched_get_priority_min getpriority getcpu arch_prctl
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack restart_syscall
    alarm setitimer getitimer pause nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait sendto recvfrom getsockname
    getpid gettid getppid getuid geteuid getgid getegid getgroups getpgrp getresuid getresgid getrlimit getrusage
    uname sysinfo getrandom wait4 waitid exit exit_group kill tgkill
"""
# Copying and saving files call these, and Landlock does not cover them. They report success and do nothing.
_IGNORED_SYSCALLS = "chmod fchmod fchmodat utimensat setxattr lsetxattr fsetxattr fsync fdatasync"
_CLONE_THREAD = 0x10000
_PLAIN_FORK = 0x01200011  # The flags of the C library's `fork`, which shares nothing and makes no namespace.
_SET_FILTER, _NEW_LISTENER = 1, 8
MAX_WORKERS = 32
_IOCTL_RECEIVE, _IOCTL_SEND = 0xC0502100, 0xC0182101
_REQUEST = struct.Struct("QIIiIQ6Q")  # Linux's seccomp_notif.
_RESPONSE = struct.Struct("QqiI")  # Linux's seccomp_notif_resp.
_CONTINUE = 1


class SeccompFilters:
    """The compiled filters. Raises ImportError, OSError or RuntimeError if the system's libseccomp is missing."""

    def __init__(self) -> None:
        import pyseccomp

        self._seccomp_syscall = get_syscall_number("seccomp")
        self._allow_list = _compile_allow_list()
        self._notify_filter = _compile_notify_filter(pyseccomp.NOTIFY) if pyseccomp.get_api() >= 5 else b""
        self._refusing_filter = _compile_notify_filter(pyseccomp.ERRNO(errno.EPERM))

    def install_notify_filter(self) -> list[int]:
        """Return the descriptor that receives forks and signals, if the kernel has one. Otherwise refuse them all."""
        try:
            return [self._load_filter(self._notify_filter, _NEW_LISTENER)]
        except OSError:
            self._load_filter(self._refusing_filter, 0)
            return []

    def install_allow_list(self) -> None:
        """Refuse every system call of this process that is not on the allow list."""
        self._load_filter(self._allow_list, 0)

    def _load_filter(self, program: bytes, flags: int) -> int:
        code = ctypes.create_string_buffer(program)
        header = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
        return invoke_syscall(self._seccomp_syscall, _SET_FILTER, flags, header)


def get_syscall_number(syscall: str) -> int:
    """Return the number of `syscall` on this architecture, which is negative if it has no such call."""
    import pyseccomp

    return int(pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, syscall))


def _compile_allow_list() -> bytes:
    import fcntl
    import socket
    import termios

    import pyseccomp as sc

    rules = sc.SyscallFilter(sc.ERRNO(errno.EPERM))

    def add_rules(names: str, *conditions: sc.Arg, action: int = sc.ALLOW) -> None:
        for name in names.split():
            if get_syscall_number(name) >= 0:
                rules.add_rule(action, name, *conditions)

    add_rules(_ALLOWED_SYSCALLS)
    add_rules(_IGNORED_SYSCALLS, action=sc.ERRNO(0))
    # The flags of clone3 cannot be read here, and libc then falls back to clone.
    add_rules("clone3", action=sc.ERRNO(errno.ENOSYS))
    add_rules("clone", sc.Arg(0, sc.MASKED_EQ, _CLONE_THREAD, _CLONE_THREAD))
    add_rules("clone", sc.Arg(0, sc.EQ, _PLAIN_FORK))
    add_rules("socketpair", sc.Arg(0, sc.EQ, socket.AF_UNIX), sc.Arg(1, sc.MASKED_EQ, 0xF, socket.SOCK_STREAM))
    add_rules("prlimit64", sc.Arg(0, sc.EQ, 0), sc.Arg(2, sc.EQ, 0))
    for name, flags in (("open", 1), ("openat", 2)):  # Early Landlock lets a read-only open truncate the file.
        for mask, value in ((os.O_TRUNC, 0), (os.O_ACCMODE, os.O_WRONLY), (os.O_ACCMODE, os.O_RDWR)):
            add_rules(name, sc.Arg(flags, sc.MASKED_EQ, mask, value))
    for option in (15, 16):  # Set and get a thread's name.
        add_rules("prctl", sc.Arg(0, sc.EQ, option))
    for request in ("TCGETS", "TIOCGWINSZ", "FIONBIO", "FIONREAD", "FIOCLEX", "FIONCLEX"):
        add_rules("ioctl", sc.Arg(1, sc.EQ, getattr(termios, request)))
    for command in ("DUPFD", "DUPFD_CLOEXEC", "GETFD", "SETFD", "GETFL", "SETFL", "GETLK", "SETLK", "SETLKW"):
        add_rules("fcntl", sc.Arg(1, sc.EQ, getattr(fcntl, f"F_{command}")))
    return _export_bpf(rules)


def _compile_notify_filter(action: int) -> bytes:
    import pyseccomp as sc

    rules = sc.SyscallFilter(sc.ALLOW)
    rules.add_rule(action, "clone", sc.Arg(0, sc.MASKED_EQ, _CLONE_THREAD, 0))
    rules.add_rule(action, "kill")
    rules.add_rule(action, "tgkill")
    # A process that ignored SIGCHLD would have its children vanish, and their CPU time with them.
    changes_sigchld = sc.Arg(0, sc.MASKED_EQ, 0xFFFFFFFF, signal.SIGCHLD), sc.Arg(1, sc.NE, 0)
    rules.add_rule(sc.ERRNO(errno.EPERM), "rt_sigaction", *changes_sigchld)
    return _export_bpf(rules)


def _export_bpf(rules: Any) -> bytes:
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()


def list_group_members(group_id: int) -> list[int]:
    """Return the ids of the processes in the process group `group_id`."""
    members = []
    for name in os.listdir("/proc"):
        if name.isdigit():
            with suppress(OSError):
                if os.getpgid(int(name)) == group_id:
                    members.append(int(name))
    return members


def handle_notification(listener: int, group_id: int) -> None:
    """Approve or refuse the next fork or signal that `listener` reports from the process group `group_id`."""
    import fcntl

    with suppress(OSError):  # The caller was interrupted or killed while it waited.
        request = fcntl.ioctl(listener, _IOCTL_RECEIVE, bytes(_REQUEST.size))
        request_id, _, _, syscall, _, _, *raw_arguments = _REQUEST.unpack(request)
        arguments = [argument & 0xFFFFFFFF for argument in raw_arguments]  # The kernel reads only these bits.
        if syscall == get_syscall_number("clone"):
            error_number = errno.EPERM if len(list_group_members(group_id)) > MAX_WORKERS else 0
        elif syscall == get_syscall_number("kill"):
            error_number = _get_signal_errno(group_id, target_pid=arguments[0], signal_number=arguments[1])
        else:
            error_number = _get_signal_errno(group_id, target_pid=arguments[0], signal_number=arguments[2])
        response = _RESPONSE.pack(request_id, 0, -error_number, 0 if error_number else _CONTINUE)
        fcntl.ioctl(listener, _IOCTL_SEND, response)


def _get_signal_errno(group_id: int, target_pid: int, signal_number: int) -> int:
    """Return the errno with which to refuse a signal, or 0 if it may be sent."""
    if not 0 < target_pid < 2**31:  # These mean a whole group, or every process.
        return errno.EPERM
    try:
        if os.getpgid(target_pid) != group_id:
            return errno.EPERM
    except OSError:
        return errno.ESRCH
    # When the first process dies of one of these, it must be certain that the machine did it.
    is_reserved = signal_number in (signal.SIGKILL, signal.SIGTERM, signal.SIGXCPU)
    if is_reserved and os.path.exists(f"/proc/{group_id}/task/{target_pid}"):
        return errno.EPERM
    return 0
