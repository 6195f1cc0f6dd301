"""The pytest plugin that turns a kit's practice runs into tests."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NoReturn

import pytest

from rlgrade.kit.runs import ParallelRuns, PracticeRunRequest, count_usable_cores, execute_practice_run
from rlgrade.model.grading import GradingOptions
from rlgrade.model.job_results import PROBE_RUN, GraderFailure, RunId, RunResult
from rlgrade.model.probes import make_probe_scenario
from rlgrade.model.scenario import Scenario
from rlgrade.model.submission import Submission
from rlgrade.sandbox.host.launch import SpawnLauncher
from rlgrade.sandbox.host.program import Program
from rlgrade.sandbox.host.student_process import StudentProcess
from rlgrade.scoring.metrics import MetricError
from rlgrade.scoring.run_score import score_run
from rlgrade.text import sanitize_text

TODO_PROPERTY = ("to_do", True)  # Among a test's `user_properties`, when it has reached a stub.
_TIMEOUT_EXCEPTION = pytest.fail.Exception  # What pytest-timeout raises.


def get_run_id(item: pytest.Item) -> RunId | None:
    """Return the practice run that the test `item` executes, if it is a training test."""
    run_id = item.callspec.params.get("practice_run") if hasattr(item, "callspec") else None
    return run_id if isinstance(run_id, RunId) else None


def is_in_process(config: pytest.Config) -> bool:
    """Return whether `config` asks for the student's code to run inside pytest, as a debugger needs."""
    return bool(config.option.in_process or config.option.usepdb)


def _fail_as_todo(item: pytest.Item) -> NoReturn:
    item.user_properties.append(TODO_PROPERTY)
    pytest.fail("To do", pytrace=False)


class TrainingPlugin:
    """Provides the `practice_run` fixture, and collects the results in `runs`."""

    def __init__(
        self,
        options: GradingOptions,
        submission: Submission,
        build_program: Callable[[Scenario], Program],
        scratch_directory: Path,
        provided_directory: Path,
    ) -> None:
        self._options, self._submission, self._build_program = options, submission, build_program
        self._scratch_directory, self._provided_directory = scratch_directory, provided_directory
        self._parallel_runs: ParallelRuns | None = None
        self.runs: dict[RunId, RunResult | GraderFailure] = {}

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "practice_run" in metafunc.fixturenames:
            names = dict.fromkeys(item.scenario for item in self._options.bundle.spec.items if item.scenario)
            runs = [RunId(name, seed) for name in names for seed in range(self._options.practice_seed_count)]
            ids = [f"{run.scenario}-{run.seed + 1}" for run in runs]
            metafunc.parametrize("practice_run", runs, ids=ids, indirect=True)

    @pytest.fixture
    def practice_run(self, request: pytest.FixtureRequest) -> Callable[[], None]:
        return partial(self._run_test, request.node, request.param)

    def run_probe(self, run_id: RunId) -> None:
        """Execute the diagnostic run `run_id`, which is not a test."""
        request = self._build_request(run_id)
        self.runs[run_id] = execute_practice_run(
            request, StudentProcess(SpawnLauncher(), self._scratch_directory, request.program)
        )

    def close(self) -> None:
        """Stop any runs that are still in progress."""
        if self._parallel_runs:
            self._parallel_runs.close()

    def _run_test(self, item: pytest.Item, run_id: RunId) -> None:
        __tracebackhide__ = True
        if missing_files := self._list_missing_files(run_id):
            self._report_missing_file(item, missing_files[0])
        self._parallel_runs = self._parallel_runs or self._start_parallel_runs(item)
        try:
            if self._parallel_runs:
                run, error = self._parallel_runs.wait_for_run(run_id), None
            else:
                run, error = self._execute_locally(item, run_id)
        except _TIMEOUT_EXCEPTION:
            if self._parallel_runs:
                self._parallel_runs.stop_run(run_id)
            message = "The run was stopped by pytest-timeout before its time limit, so it has no score."
            self.runs[run_id] = GraderFailure(message)
            raise pytest.fail.Exception(message, pytrace=False) from None
        self.runs[run_id] = run
        print(sanitize_text(run.stdout + run.stderr), end="")
        if item.config.option.usepdb and error and run.exit_reason == "crashed":
            raise error
        for rubric_item in self._options.bundle.spec.items:
            if rubric_item.scenario == run_id.scenario:
                try:
                    seed_score = score_run(rubric_item, self._options, run, run_id.seed)
                except MetricError as metric_error:
                    pytest.skip(str(metric_error))
                if seed_score.score < rubric_item.points and not (rubric_item.extra and seed_score.value is not None):
                    if run.exit_reason == "todo":
                        _fail_as_todo(item)
                    message = (
                        f"This run would earn {seed_score.score:g} of {rubric_item.points:g}. {seed_score.message}"
                    )
                    pytest.fail(message, pytrace=False)

    def _list_missing_files(self, run_id: RunId) -> list[str]:
        return self._submission.list_missing_files(self._options.scenarios[run_id.scenario])

    def _report_missing_file(self, item: pytest.Item, name: str) -> None:
        """Skip the test `item` if the file `name` is optional data, or else report it as to do."""
        if name not in self._options.bundle.spec.files:
            pytest.skip(f"There is no {name}.")
        _fail_as_todo(item)

    def _build_request(self, run_id: RunId) -> PracticeRunRequest:
        scenario = self._options.scenarios[run_id.scenario]
        if run_id.kind == PROBE_RUN:
            scenario = make_probe_scenario(scenario)
        telemetry = self._options.bundle.spec.telemetry if scenario.is_interactive else None
        program = self._build_program(scenario)
        return PracticeRunRequest(run_id, scenario, telemetry, program, str(self._provided_directory))

    def _start_parallel_runs(self, item: pytest.Item) -> ParallelRuns | None:
        """Start the remaining selected runs, or return None if they cannot run in parallel."""
        selected = dict.fromkeys(filter(None, map(get_run_id, item.session.items)))
        ids = [run_id for run_id in selected if run_id not in self.runs and not self._list_missing_files(run_id)]
        core_count = min(len(ids), item.config.option.cores or count_usable_cores())
        if core_count < 2 or is_in_process(item.config):
            return None
        return ParallelRuns([self._build_request(run_id) for run_id in ids], self._scratch_directory, core_count)

    def _execute_locally(self, item: pytest.Item, run_id: RunId) -> tuple[RunResult, BaseException | None]:
        """Return the result of `run_id`, and the student's exception if their code ran in this process."""
        request = self._build_request(run_id)
        process = StudentProcess(SpawnLauncher(), self._scratch_directory, request.program, is_in_process(item.config))
        cancel_timeout = partial(item.config.hook.pytest_timeout_cancel_timer, item=item)
        return execute_practice_run(request, process, cancel_timeout), process.last_error
