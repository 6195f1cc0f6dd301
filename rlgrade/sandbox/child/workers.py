"""Making `multiprocessing` and PyTorch's shared tensors work in a process that is confined to its own directory.

Both keep locks and shared memory in /dev/shm, which the whole machine shares, and can start workers by executing
another interpreter. Here they use the process's own memory and directory, and always fork. Nothing in this module
enforces confinement: if a program undoes a patch, the sandbox refuses its system calls.
"""

import ctypes
import mmap
import os
import signal
import sys
import tempfile
import threading
from typing import IO, Any

# Programs size their pools by the CPU count. It is fixed, so that a kit and its grader start equally many workers.
_CPU_COUNT = 4
_SEMAPHORE_BYTES = 32
_original_signal = signal.signal


class _SemaphoreFactory:
    """Replaces `_multiprocessing.SemLock` with unnamed semaphores, in memory that forked processes share."""

    def __init__(self, semlock_class: Any) -> None:
        self._semlock_class = semlock_class
        self.SEM_VALUE_MAX = semlock_class.SEM_VALUE_MAX
        self._pages: list[mmap.mmap] = []
        self._free_addresses: list[int] = []
        os.register_at_fork(after_in_child=self._free_addresses.clear)  # The parent will allocate those addresses.

    def __call__(self, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> Any:
        if not self._free_addresses:
            page = mmap.mmap(-1, mmap.PAGESIZE)
            self._pages.append(page)
            start = ctypes.addressof(ctypes.c_char.from_buffer(page))
            self._free_addresses.extend(range(start, start + mmap.PAGESIZE, _SEMAPHORE_BYTES))
        address = self._free_addresses.pop()
        ctypes.CDLL(None).sem_init(ctypes.c_void_p(address), 1, value)
        return self._semlock_class._rebuild(address, kind, maxvalue, None)


def patch_multiprocessing() -> None:
    """Patch `os` and `multiprocessing`. Call it once, before any library is imported."""
    os.cpu_count = lambda: _CPU_COUNT
    if hasattr(os, "process_cpu_count"):
        os.process_cpu_count = os.cpu_count
    if sys.platform != "linux":
        return
    import _multiprocessing
    import _posixshmem
    from multiprocessing import context, heap, resource_tracker

    vars(_multiprocessing)["SemLock"] = _SemaphoreFactory(_multiprocessing.SemLock)
    vars(_posixshmem).update(shm_open=_open_shared_memory, shm_unlink=lambda name: os.unlink(_get_shared_path(name)))
    # The tracker would execute another interpreter.
    vars(resource_tracker).update(register=lambda *_: None, unregister=lambda *_: None)
    heap.Arena._dir_candidates = []  # type: ignore[attr-defined]
    contexts = vars(context)["_concrete_contexts"]
    contexts["spawn"] = contexts["forkserver"] = contexts["fork"]
    context._default_context._default_context = contexts["fork"]  # type: ignore[attr-defined]
    signal.signal = _set_handler_except_sigchld


def patch_shared_tensors(torch: Any) -> None:
    """Patch `torch`, so that a shared tensor is a mapped file, and any other tensor is copied to a worker."""
    if sys.platform != "linux":
        return
    from multiprocessing.reduction import ForkingPickler

    torch.Tensor.share_memory_ = _share_tensor
    torch.UntypedStorage._new_shared = classmethod(lambda cls, size, device="cpu": cls(size))  # For DataLoader batches.
    ForkingPickler.register(torch.UntypedStorage, _reduce_storage)


def _share_tensor(tensor: Any) -> Any:
    storage = tensor.untyped_storage()
    if storage.filename or not storage.nbytes():
        return tensor
    descriptor, path = tempfile.mkstemp(prefix=".shared-", dir=os.getcwd())
    os.close(descriptor)
    shared = _map_storage(path, storage.nbytes()).copy_(storage)
    tensor.data = tensor.new_empty(0).set_(shared, tensor.storage_offset(), tensor.size(), tensor.stride())
    return tensor


def _reduce_storage(storage: Any) -> tuple[Any, ...]:
    if storage.filename:
        return _map_storage, (storage.filename, storage.nbytes())
    return _copy_storage, (ctypes.string_at(storage.data_ptr(), storage.nbytes()),)


def _map_storage(path: str, size: int) -> Any:
    return sys.modules["torch"].UntypedStorage.from_file(path, shared=True, nbytes=size)


def _copy_storage(data: bytes) -> Any:
    storage = sys.modules["torch"].UntypedStorage(len(data))
    ctypes.memmove(storage.data_ptr(), data, len(data))
    return storage


def _get_shared_path(name: str) -> str:
    return ".shared-" + name.lstrip("/")


def _open_shared_memory(name: str, flags: int, mode: int = 0o600) -> int:
    return os.open(_get_shared_path(name), flags, mode)


def _set_handler_except_sigchld(signalnum: Any, handler: Any) -> Any:
    """Ignore a SIGCHLD handler, which the sandbox refuses. A DataLoader sets one only to detect dead workers sooner."""
    if signalnum == signal.SIGCHLD:
        return signal.SIG_DFL
    return _original_signal(signalnum, handler)


class ChannelLock:
    """A reentrant lock on the RPC channel, which a student's threads and worker processes share."""

    def __init__(self) -> None:
        self._thread_lock = threading.RLock()
        self._lock_file: IO[bytes] | None = None
        self._depth = 0

    def share_with_forks(self) -> None:
        """Extend the lock to forked processes. That costs more, so it takes effect only at the first fork."""
        os.register_at_fork(before=self._create_lock_file, after_in_child=self._reset_in_child)

    def __enter__(self) -> None:
        self._thread_lock.acquire()
        self._depth += 1
        if self._lock_file and self._depth == 1:
            os.lockf(self._lock_file.fileno(), os.F_LOCK, 0)

    def __exit__(self, *exception_info: object) -> None:
        self._depth -= 1
        if self._lock_file and self._depth == 0:
            os.lockf(self._lock_file.fileno(), os.F_ULOCK, 0)
        self._thread_lock.release()

    def _create_lock_file(self) -> None:
        if self._lock_file is None:
            self._lock_file = tempfile.TemporaryFile()  # noqa: SIM115
            if self._depth:
                os.lockf(self._lock_file.fileno(), os.F_LOCK, 0)

    def _reset_in_child(self) -> None:
        self._thread_lock = threading.RLock()
        self._depth = 0
