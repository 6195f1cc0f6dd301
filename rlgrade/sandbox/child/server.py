"""The RPC server in a student's process. It loads their code, and runs the operations that the host requests."""

import importlib
import inspect
import os
import sys
import warnings
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from rlgrade.model.job_results import StudentFailure
from rlgrade.sandbox.child.failures import StatementAborted
from rlgrade.sandbox.child.frameworks import (
    FRAMEWORKS,
    enable_fork_seeding,
    preload_modules,
    seed_generators,
    select_loaded_frameworks,
)
from rlgrade.sandbox.child.gymnasium_patch import restore_gymnasium, use_local_envs, use_refereed_envs
from rlgrade.sandbox.child.instrumentation import Function, InstrumentationGuard
from rlgrade.sandbox.child.loader import SubmissionLoader
from rlgrade.sandbox.child.plugins import RunHooks, load_plugin_classes
from rlgrade.sandbox.child.run_reporter import RunReporter
from rlgrade.sandbox.child.sampler import StackSampler
from rlgrade.sandbox.child.values import ObjectRegistry
from rlgrade.sandbox.child.workers import ChannelLock, patch_multiprocessing
from rlgrade.sandbox.rpc.channel import RAISE, RETURN, Channel, RpcPeer
from rlgrade.sandbox.rpc.codec import MAX_MESSAGE_BYTES, RpcError

_REPORT_INTERVAL_STEPS = 500  # Between reports of the call stack, and of provided code that was replaced.


class RefereeError(Exception):
    """The referee refused a call."""


class StudentServer(RpcPeer):
    """Serves one host. The first request must be `open`, and each attempt starts with `begin`."""

    _loader: SubmissionLoader

    def __init__(self) -> None:
        self._objects = ObjectRegistry(self._call_check)
        self.codec = self._objects.codec
        self.last_error: BaseException | None = None  # Kept only in the host's process, for a debugger.
        self._is_subprocess = False
        self._channel_lock = ChannelLock()
        self._pid = os.getpid()
        self._step_count = 0
        self._is_episode_start = False
        self._run_hooks: list[RunHooks] = []
        self._operations: dict[str, Function] = {
            "open": self._open_program,
            "begin": self._begin_attempt,
            "set_notebook_mode": self._set_notebook_mode,
            "import": importlib.import_module,
            "get": getattr,
            "set": setattr,
            "call": self._call_function,
            "parameters": _list_positional_parameters,
            "run": self._run_scenario,
            "act": self._select_action,
        }

    def serve(self, channel: Channel) -> NoReturn:
        """Answer the requests on `channel`, and exit the process when the host disconnects."""
        self.transport, self._is_subprocess = channel, True
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(encoding="utf-8", errors="replace", line_buffering=True)  # type: ignore[union-attr]
        if hasattr(os, "fork"):
            enable_fork_seeding()
            self._channel_lock.share_with_forks()
        try:
            request = channel.receive()
            while True:
                reply = self.exchange(request)
                if os.getpid() != self._pid:  # After a bare `os.fork`, both processes return here.
                    os._exit(0)
                with self._channel_lock:  # The host's next request must not reach a worker.
                    request = channel.exchange(reply)
        finally:
            os._exit(1)

    def handle_request(self, operation: str, arguments: list[Any]) -> bytes:
        """Run `operation` with `arguments`, and return its encoded result or failure."""
        try:
            message = self.codec.encode([RETURN, self._operations[operation](*arguments)])
            if len(message) > MAX_MESSAGE_BYTES:
                raise RpcError(f"The result exceeds the limit of {MAX_MESSAGE_BYTES >> 20} MB.")
            return message
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            failure = self._loader.explain_error(error)
            self.last_error = None if self._is_subprocess else error
            return self.codec.encode([RAISE, msgspec.to_builtins(failure)])

    def create_exception(self, details: Any) -> BaseException:
        """Return the exception for a refusal whose message is `details`."""
        return RefereeError(details)

    def close(self) -> None:
        """Undo the changes to the import system and to Gymnasium, if the server runs in the host's process."""
        self._loader.close()
        restore_gymnasium()

    def _open_program(
        self,
        directory: str,
        files: list[str],
        student_files: list[str],
        compiled_modules: dict[str, bytes],
        libraries: list[str],
    ) -> None:
        self._loader = SubmissionLoader(Path(directory), files, student_files, compiled_modules, self._notify_host)
        self._plugins = [cls(self._loader, self._notify_host, self._is_subprocess) for cls in load_plugin_classes()]
        for plugin in self._plugins:
            self._operations |= plugin.get_operations()
        preload_modules(libraries)
        self._sampler = StackSampler(self._loader.compiler)
        if self._is_subprocess:
            for framework, adapter in select_loaded_frameworks(FRAMEWORKS):
                InstrumentationGuard().run(adapter.patch_process, framework)
            InstrumentationGuard().run(self._sampler.start)
        warnings.filterwarnings("ignore", ".*Overriding environment")

    def _begin_attempt(self, seed: int, skipped_statements: dict[str, Any]) -> None:
        self._objects.reset()
        self._loader.unload_modules(msgspec.convert(skipped_statements, dict[str, StudentFailure]))
        use_local_envs(self._abort_if_importing)
        seed_generators(seed)

    def _set_notebook_mode(self, is_notebook_check: bool) -> None:
        self._objects.is_notebook_check = is_notebook_check

    def _call_function(self, function: Any, args: list[Any], keywords: dict[str, Any]) -> list[Any]:
        """Return the result of `function`, and the arguments if the call mutated them."""
        original_arguments = self.codec.encode([args, keywords])
        result = function(*args, **keywords)
        return [result, None if self.codec.encode([args, keywords]) == original_arguments else [args, keywords]]

    def _run_scenario(self, entry: str, args: dict[str, Any], argv: list[str], plugin_options: dict[str, Any]) -> None:
        """Run `entry`, which is a script that gets `argv`, or a "module:function" that gets `args`."""
        use_refereed_envs(self._call_referee)
        self._objects.copies_arrays = True  # The referee needs only the numbers of an action.
        self._run_hooks = [hooks for plugin in self._plugins if (hooks := plugin.start_run(plugin_options))]
        self._reporter = RunReporter(self._loader, entry, self._notify_host)
        self._sampler.samples_per_write = 20  # The host reads a run's profile only at its end.
        if self._is_subprocess:
            self._reporter.monitor_exceptions()
            for framework, adapter in select_loaded_frameworks(FRAMEWORKS):
                InstrumentationGuard().run(adapter.patch_run, framework)
        module_name, _, function_name = entry.partition(":")
        try:
            if function_name:
                getattr(importlib.import_module(module_name), function_name)(**args)
            else:
                self._loader.run_script(entry, argv)
        except SystemExit as error:
            if error.code:
                raise
        finally:
            for hooks in self._run_hooks:
                hooks.on_finish()

    def _select_action(self, observation: Any, is_episode_start: bool) -> Any:
        if is_episode_start and hasattr(self._policy, "reset"):
            self._policy.reset()
        action = self._policy(observation)
        for hooks in self._run_hooks:
            hooks.on_evaluation_action(observation, action)
        return action

    def _call_referee(self, operation: str, *arguments: Any) -> Any:
        """Return the referee's reply to `operation`. This is on the path of every environment step."""
        if operation.startswith("step"):
            self._abort_if_importing()
            self._loader.has_stepped = True
            is_report_due = self._step_count % _REPORT_INTERVAL_STEPS == 0
            if is_report_due:
                self._reporter.report_replaced_code()
            if is_report_due or self._is_episode_start:
                self._is_episode_start = False
                self._reporter.report_stack()
            self._step_count += 1
        elif operation.startswith("reset"):
            self._is_episode_start = True
        elif operation == "evaluate":
            return self._evaluate_policy(arguments[0])
        with self._channel_lock:
            reply = self.call(operation, *arguments)
        for hooks in self._run_hooks:
            hooks.on_referee_reply(operation, arguments, reply)
        return reply

    def _evaluate_policy(self, policy: Any) -> Any:
        self._abort_if_importing()
        self._loader.has_stepped = True
        self._reporter.report_replaced_code()
        call: Function = self.call
        for hooks in self._run_hooks:
            call = hooks.wrap_evaluation(call)
        with self._channel_lock:
            self._policy = policy
            return call("evaluate", None)

    def _notify_host(self, *message: Any) -> None:
        """Send `message`, except from a forked worker: the host times the loading of the first process only."""
        if os.getpid() == self._pid:
            with self._channel_lock:
                self.call(*message)

    def _call_check(self, *request: Any) -> Any:
        with self._channel_lock:
            return self.call("callback", *request)

    def _abort_if_importing(self) -> None:
        if self._loader.import_depth:
            raise StatementAborted("It steps an environment.")


def _list_positional_parameters(function: Any) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]


def main() -> NoReturn:
    """Serve the host over the standard streams, with stdout redirected to the file that the command line names."""
    channel = Channel.from_standard_streams()
    with open(sys.argv[1], "ab") as stdout_file:
        os.dup2(stdout_file.fileno(), 1)
    patch_multiprocessing()
    StudentServer().serve(channel)


if __name__ == "__main__":
    main()
