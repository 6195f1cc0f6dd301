"""The connection from a student's process to the referee, and the leases that proxies hold on its environments."""

import os
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NoReturn

from gymnasium.error import Error, ResetNeeded


class ProxyError(Error):
    """The program requested something that a refereed environment does not support."""


def raise_no_referee(*request: Any) -> NoReturn:
    """Refuse `request`. This is `call_referee` outside a training run."""
    raise ProxyError(
        "This environment comes from a graded run, and this process has no referee to step it. "
        "Create a new one with `gymnasium.make`."
    )


call_referee: Callable[..., Any] = raise_no_referee
_released_envs: defaultdict[str, list[Any]] = defaultdict(list)  # By id: those whose proxies were garbage collected.
_leases: "weakref.WeakSet[EnvLease]" = weakref.WeakSet()
_printed_warnings: set[str] = set()


class EnvLease:
    """One of the referee's `env_id` environments, or `batch_size` consecutive ones. A copy of a lease holds none."""

    def __init__(self, env_id: str, batch_size: int | None = None) -> None:
        self.env_id, self.batch_size = env_id, batch_size
        self.index: int | None = None  # The referee's index of the first environment.
        self.is_reset = False
        _leases.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return EnvLease, (self.env_id, self.batch_size)

    def acquire(self) -> dict[str, Any]:
        """Acquire the environments from the referee, and return its description of them."""
        if self.batch_size is None:
            released = _released_envs[self.env_id]
            reply = released.pop() if released else call_referee("make", self.env_id, 1)
            weakref.finalize(self, released.append, reply)
        else:
            reply = call_referee("make", self.env_id, self.batch_size)
        self.index, description = reply
        return description

    def reset(self) -> Any:
        """Reset the environments, acquiring them if necessary, and return the observation and the info."""
        if self.index is None:
            self.acquire()
        if self.batch_size is None:
            reply = call_referee("reset", self.index)
        else:
            reply = call_referee("reset_batch", self.index, self.batch_size)
        self.is_reset = True
        return tuple(reply)

    def raise_step_error(self) -> NoReturn:
        """Raise the error for a step before the first reset."""
        if call_referee is raise_no_referee:
            raise_no_referee()
        if self.index is None:
            raise ProxyError(
                "This environment was copied, unpickled or passed to another process, and the referee does not copy "
                "an episode. Call `reset()` on it first, which starts a new episode."
            )
        raise ResetNeeded("Cannot call env.step() before calling env.reset()")


def connect_referee(call: Callable[..., Any]) -> None:
    """Send later requests through `call`, and revoke all leases."""
    global call_referee
    call_referee = call
    _printed_warnings.clear()
    _revoke_leases()


def warn_once(message: str) -> None:
    """Print `message`, about a rule of the referee that overrides the program, at most once in a run."""
    if message not in _printed_warnings:
        _printed_warnings.add(message)
        print(f"Note from the referee: {message}", file=sys.stderr)


def _revoke_leases() -> None:
    global _released_envs
    _released_envs = defaultdict(list)  # Replaced, because the finalizers of existing leases append to the old lists.
    for lease in _leases:
        lease.index, lease.is_reset = None, False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_revoke_leases)
