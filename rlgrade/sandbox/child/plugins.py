"""The extension point of the student's process. `rlgrade.extensions.CHILD_PLUGINS` lists the plugins.

A plugin's module is imported in the fork server, so it must import nothing of `sandbox.host`.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from rlgrade.extensions import CHILD_PLUGINS, load_extensions
from rlgrade.sandbox.child.instrumentation import Function
from rlgrade.sandbox.child.loader import SubmissionLoader


class RunHooks(NamedTuple):
    """Callbacks that observe one training run. None of them may raise an exception."""

    on_referee_reply: Callable[[str, tuple[Any, ...], Any], None]  # The operation, its arguments and the reply.
    on_evaluation_action: Callable[[Any, Any], None]  # The observation and the policy's action.
    wrap_evaluation: Callable[[Function], Function]  # Wraps the call that lasts as long as one evaluation.
    on_finish: Callable[[], None]


class ChildPlugin:
    """Adds operations and hooks to the RPC server. One instance is created for each student process.

    `notify(operation, *arguments)` calls the host's handler for `operation`.
    `is_subprocess` is false if the student's code runs in the host's process, for a debugger.
    """

    def __init__(self, loader: SubmissionLoader, notify: Callable[..., None], is_subprocess: bool) -> None:
        self.loader, self.notify, self.is_subprocess = loader, notify, is_subprocess

    def get_operations(self) -> Mapping[str, Function]:
        """Return the functions that the host may call, by operation name. Each takes at least one argument."""
        return {}

    def start_run(self, options: Mapping[str, Any]) -> RunHooks | None:
        """Prepare a training run before its code is loaded, and return any hooks. `options` come from the host."""
        return None


def load_plugin_classes() -> tuple[type[ChildPlugin], ...]:
    """Import and return the registered plugin classes."""
    return load_extensions(CHILD_PLUGINS)
