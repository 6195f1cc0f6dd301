"""One refereed training run, from its start to its result."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from rlgrade.model.job_results import BudgetUse, RunResult, SkippedCode, SourceLocation
from rlgrade.model.permutation import Permutation
from rlgrade.model.scenario import Scenario
from rlgrade.model.spec import TelemetryConfig
from rlgrade.model.telemetry import TelemetrySample
from rlgrade.referee.referee import EarlyStopping, Referee, derive_seed
from rlgrade.referee.refereed_env import Episode
from rlgrade.sandbox.child.run_reporter import MAX_STACKS
from rlgrade.sandbox.host.session import ProcessExitedError, SandboxSession, StudentError
from rlgrade.sandbox.host.student_process import StudentProcess

_MAX_SAMPLES, _MAX_SKIPPED = 200, 200


def run_training(
    process: StudentProcess,
    scenario: Scenario,
    seed: int,
    permutation: Permutation | None = None,
    render_replay: Callable[[Episode], bytes] | None = None,
    variant: str = "",
    stopping: EarlyStopping | None = None,
    telemetry: TelemetryConfig | None = None,
) -> RunResult:
    """Run `scenario` in `process`, and close that. `seed`, `permutation`, `variant` and `stopping` are as in Referee.

    `render_replay` is given the last episode. The run is sampled if there is a `telemetry` configuration.
    """

    def act(observation: Any, is_first_step: bool) -> Any:
        assert process.session
        return process.session.call("act", observation, is_first_step)

    create_referee = partial(Referee, scenario, seed, permutation, act, variant, stopping)
    referee = create_referee()
    log = RunLog(process, referee)

    def run_program(session: SandboxSession) -> None:
        nonlocal referee, log
        referee.close()
        referee = create_referee()  # A restart must not change the seeds of the episodes.
        log = RunLog(process, referee)
        session.handlers |= referee.handlers | log.handlers
        plugin_options = {"ablation": variant, "telemetry": msgspec.to_builtins(telemetry)}
        session.call("run", scenario.run, scenario.args, scenario.argv, plugin_options)

    exit_error = ProcessExitedError("finished")
    try:
        student_seed = derive_seed(seed, "student") % 2**31
        process.run_attempt(run_program, student_seed, scenario.time_limit, lambda: referee.has_started)
    except ProcessExitedError as error:
        exit_error = error
    except StudentError as error:
        exit_error = ProcessExitedError("todo" if error.failure.is_todo else "crashed", error.failure)
    finally:
        session = process.session
        process.close()
        referee.close()
    assert session
    exit_error = referee.exit_error or exit_error
    return RunResult(
        exit_reason=exit_error.exit_reason,
        metrics=referee.compute_metrics(),
        failure=exit_error.failure,
        hot_lines=session.get_hot_lines() if exit_error.exit_reason in ("timeout", "asleep") else [],
        stdout=session.final_output[0],
        stderr=session.final_output[1],
        cpu_seconds=round(session.process.clock.cpu_seconds, 2) if session.process else 0,
        nominal_seconds=round(session.process.clock.nominal_seconds, 2) if session.process else None,
        replay=render_replay(referee.replay_episode) if render_replay and referee.replay_episode else b"",
        replaced_name=log.replaced_name,
        telemetry=log.samples,
        skipped=log.skipped_code,
        budget_uses=[] if exit_error.failure else log.get_budget_uses(),
    )


class RunLog:
    """What `process` reports about its own run, which can explain a score or hold it for review, but never raise it.

    The counts of steps and episodes come from `referee`.
    """

    def __init__(self, process: StudentProcess, referee: Referee) -> None:
        self._process, self._referee = process, referee
        self.replaced_name = ""
        self.samples: list[TelemetrySample] = []
        self.skipped_code: list[SkippedCode] = []  # In order of execution.
        self._uses: dict[int, BudgetUse] = {}  # By stack index. The last one is running.
        self._charged_steps = self._charged_episodes = 0
        self.handlers: dict[str, Callable[..., None]] = {
            "replaced": self._on_replaced,
            "reading": self._on_sample,
            "skipped": self._on_skipped,
            "stack": self._on_stack,
        }

    def get_budget_uses(self) -> list[BudgetUse]:
        """Return what each stack has played, with the running one last. Empty if there were too many stacks."""
        self._charge_running_stack()
        return list(self._uses.values()) if len(self._uses) <= MAX_STACKS else []

    def _on_replaced(self, name: Any) -> None:
        self.replaced_name = self.replaced_name or self._validate_value(name, str)[:100]

    def _on_sample(self, message: Any) -> None:
        if len(self.samples) < _MAX_SAMPLES:
            with suppress(msgspec.ValidationError):
                sample = msgspec.convert(message, TelemetrySample)
                sample = replace(sample, steps=self._referee.step_count, episodes=self._referee.episode_count)
                self.samples.append(sample)

    def _on_skipped(self, message: Any) -> None:
        skipped = self._validate_value(message, SkippedCode)
        # An exception is reported as caught until its statement is skipped.
        self.skipped_code = [code for code in self.skipped_code if not (code.is_caught and code.cause == skipped.cause)]
        if len(self.skipped_code) < _MAX_SKIPPED:
            self.skipped_code.append(skipped)

    def _on_stack(self, index: Any, locations: Any) -> None:
        self._charge_running_stack()
        index = self._validate_value(index, int)
        if len(self._uses) <= MAX_STACKS:
            use = self._uses.pop(index, None)
            self._uses[index] = use or BudgetUse(self._validate_value(locations, list[SourceLocation]), 0, 0)

    def _charge_running_stack(self) -> None:
        new_steps = self._referee.step_count - self._charged_steps
        new_episodes = self._referee.episode_count - self._charged_episodes
        self._charged_steps, self._charged_episodes = self._referee.step_count, self._referee.episode_count
        if self._uses:
            index, use = self._uses.popitem()
            self._uses[index] = BudgetUse(use.stack, use.episodes + new_episodes, use.steps + new_steps)

    def _validate_value[T](self, value: Any, expected_type: type[T]) -> T:
        assert self._process.session
        return self._process.session.validate_value(value, expected_type)
