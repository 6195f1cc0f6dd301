"""The pytest plugin for a student's practice run: public checks and practice seeds, on the grader's own engine."""

import sys
from functools import cached_property, partial
from typing import Any

import pytest
from msgspec.structs import replace

from rlgrade.checks.runner import CheckRunner
from rlgrade.checks.suite import create_localizers
from rlgrade.errors import CommandError, GraderError
from rlgrade.files import write_tree
from rlgrade.kit.compatibility import REPORT_FILE, check_compatibility, find_imported_modules
from rlgrade.kit.contents import read_contents
from rlgrade.kit.environment import describe_environment, explain_unsupported_platform, get_library_versions
from rlgrade.kit.hand_in import pack_submission
from rlgrade.kit.terminal import describe_failure, format_summary
from rlgrade.kit.training import TODO_PROPERTY, TrainingPlugin, get_run_id, is_in_process
from rlgrade.model.grading import GradedSubmission, GradingOptions
from rlgrade.model.job_results import CheckResult, SubmissionResults
from rlgrade.model.scenario import Scenario
from rlgrade.reports.student_page import render_student_page
from rlgrade.sandbox.host.launch import SpawnLauncher
from rlgrade.sandbox.host.program import Program, build_program
from rlgrade.sandbox.host.scratch import create_scratch_directory, remove_directory, remove_stale_scratch_directories
from rlgrade.sandbox.host.student_process import LOAD_TIMEOUT_SECONDS, StudentProcess
from rlgrade.scoring import list_explanatory_runs, score_submission
from rlgrade.scoring.mistakes import identify_mistakes
from rlgrade.submissions import from_directory
from rlgrade.text import render_terminal_output, sanitize_text

# Wall seconds for each nominal second: a core 10 times too slow, shared 20 ways, with the referee using 80% of a share.
_MAX_SLOWDOWN = 1000
_MAX_TIMEOUT_SECONDS = 30 * 24 * 3600  # Longer timers overflow on Windows.


class PracticePlugin:
    """Runs the checks in a student process, scores them with the practice runs, and writes the report."""

    def __init__(self, config: pytest.Config) -> None:
        remove_stale_scratch_directories()
        self._config, self._kit = config, config.rootpath
        self._scratch_directory = create_scratch_directory()
        config.add_cleanup(lambda: remove_directory(self._scratch_directory))
        try:
            self._bundle, self._grader = read_contents(self._kit)
        except CommandError as error:
            raise pytest.UsageError(str(error)) from None
        if reason := explain_unsupported_platform(self._grader):
            raise pytest.UsageError(reason)
        self._provided_directory = self._scratch_directory / "course"
        write_tree(self._provided_directory, self._bundle.files)
        sys.path[:0] = str(self._kit / "checks"), str(self._provided_directory)
        self._options = GradingOptions(
            self._bundle, time_limit=config.option.time_limit, practice_seed_count=config.option.seeds
        )
        submission = from_directory("Your practice run", self._bundle, self._kit)
        self._compatibility = check_compatibility(self._bundle, submission, self._kit, self._grader)
        self._submission = replace(
            submission,
            problems=submission.problems + self._compatibility.problems,
            notes=submission.notes + self._compatibility.notes,
        )
        self._runner = CheckRunner(self._bundle.spec)
        self._runner.debugging = config.option.usepdb
        config.pluginmanager.register(self._runner)
        self._training = TrainingPlugin(
            self._options, self._submission, self._build_program, self._scratch_directory, self._provided_directory
        )
        config.pluginmanager.register(self._training)
        self._check_results: list[CheckResult] = []
        self._reports: dict[pytest.Item, pytest.TestReport] = {}  # In the order of `_check_results`.
        self._has_deselected_checks = False
        self._summary_lines: list[str] = []

    def pytest_report_header(self) -> str:
        return f"grader: {describe_environment(self._grader)}"

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self._has_deselected_checks |= any(map(_is_check, items))

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items.sort(key=lambda item: bool(item.get_closest_marker("train")))
        for item in items:
            item.add_marker(pytest.mark.timeout(self._get_fallback_timeout(item)), append=False)

    def _get_fallback_timeout(self, item: pytest.Item) -> float:
        """Return pytest-timeout's wall seconds for `item`. It expires only if the sandbox's watchdog fails."""
        if self._config.option.timeout is not None:
            return self._config.option.timeout
        if is_in_process(self._config):
            return 0
        seconds = self._bundle.spec.check_seconds
        if run := get_run_id(item):
            seconds = self._options.scenarios[run.scenario].time_limit
        return min(_MAX_SLOWDOWN * (seconds + LOAD_TIMEOUT_SECONDS), _MAX_TIMEOUT_SECONDS)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        if get_run_id(item):
            self._check_process.close()
        if not _is_check(item):
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        try:
            check_result = self._runner.run_check(item, self._check_process)
        except GraderError as error:
            pytest.exit(str(error), pytest.ExitCode.INTERNAL_ERROR)
        self._report_check(item, check_result)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _report_check(self, item: pytest.Item, check_result: CheckResult) -> None:
        """Report `check_result` to pytest as if pytest had run `item` itself."""
        sections = [(f"Captured {stream} {when}", text) for when, stream, text in item._report_sections]
        session, output = self._check_process.session, ""
        if session:
            streams = session.final_output if session.exit_error else session.read_output()
            output = sanitize_text("".join(map(render_terminal_output, streams)))
        if output:
            sections.append(("Captured stdout call", output))
        if self._config.option.capture == "no":
            print(output, end="")
        text = self._describe_failure(check_result)
        build_report = partial(pytest.TestReport, item.nodeid, item.location, {})
        if check_result.status == "passed":
            call_report = build_report("passed", None, "call", sections)
        elif check_result.status == "skipped":
            call_report = build_report("skipped", (str(item.path), 0, text), "call", sections)
        elif check_result.status == "todo":
            call_report = build_report("failed", "To do", "call", sections, user_properties=[TODO_PROPERTY])
        else:
            call_report = build_report("failed", text, "call", sections)
        self._check_results.append(check_result)
        self._reports[item] = call_report
        for phase_report in (
            build_report("passed", None, "setup"),
            call_report,
            build_report("passed", None, "teardown"),
        ):
            item.ihook.pytest_runtest_logreport(report=phase_report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        return ("to do", "t", "TO DO") if report.failed and TODO_PROPERTY in report.user_properties else None

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        self._training.close()
        self._check_process.close()
        has_failed = exitstatus == pytest.ExitCode.TESTS_FAILED
        if not (self._check_results or self._training.runs or has_failed or self._config.option.hand_in):
            return
        if has_failed and not self._config.option.usepdb:
            self._localize_faults()
            self._run_probes()
        graded = self._compute_score()
        self._summary_lines = [*format_summary(graded, self._is_partial), "", self._write_report(graded, exitstatus)]
        if self._config.option.hand_in:
            versions = get_library_versions(self._grader, find_imported_modules(self._submission))
            self._summary_lines += pack_submission(graded, self._kit, versions)

    def _compute_score(self) -> GradedSubmission:
        job_results = SubmissionResults(
            self._check_process.build_suite_result(self._check_results), dict(self._training.runs)
        )
        return score_submission(self._options, self._submission, job_results)

    def _run_probes(self) -> None:
        while probes := list_explanatory_runs(self._compute_score()):
            self._training.run_probe(probes[0])

    @property
    def _is_partial(self) -> bool:
        """Whether checks were selected by name. `-m train` counts as a complete run."""
        option = self._config.option
        if any("::" in argument or argument.endswith(".py") for argument in self._config.args):
            return True
        has_selection = option.keyword or option.deselect or self._check_results
        return bool(getattr(option, "lf", False) or (self._has_deselected_checks and has_selection))

    def _write_report(self, graded: GradedSubmission, exitstatus: int) -> str:
        """Write the report on `graded`, unless a partial run passed: it would claim that there is nothing to fix."""
        if self._is_partial and exitstatus != pytest.ExitCode.TESTS_FAILED:
            return f"{REPORT_FILE} was not updated, because only some of the checks ran."
        (self._kit / REPORT_FILE).write_text(render_student_page(graded), encoding="utf-8", errors="replace")
        return f"Open {self._kit / REPORT_FILE}"

    def _localize_faults(self) -> None:
        """Add the faulty lines to the failure reports, which pytest has not printed yet."""
        for localizer in create_localizers(
            self._runner, self._build_program(None), self._bundle.skeleton, timeout_factor=1
        ):
            self._check_results = localizer.localize(
                list(self._reports), self._check_results, self._check_process.clone()
            )
        for report, check_result in zip(self._reports.values(), self._check_results, strict=True):
            if check_result.status == "failed":
                report.longrepr = self._describe_failure(check_result)

    def _describe_failure(self, check_result: CheckResult) -> str:
        return describe_failure(check_result, identify_mistakes([check_result], self._bundle.mistakes))

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._summary_lines:
            terminalreporter.section(self._bundle.spec.title)
            terminalreporter.line(sanitize_text("\n".join(self._summary_lines)))
        problems, notes = self._submission.problems, self._compatibility.notes
        if problems or notes:
            title = "Read this before you submit" if self._config.option.hand_in else "Before you submit"
            terminalreporter.section(title, sep="!", red=bool(problems), yellow=not problems, bold=True)
            for problem in problems:
                terminalreporter.line(f"Problem: {sanitize_text(problem)}", red=True)
            for note in notes:
                terminalreporter.line(f"Note: {sanitize_text(note)}", yellow=True)
            if problems and self._config.option.hand_in:
                terminalreporter.line("A problem can cost points. Fix it, and run `pytest --hand-in` again.", bold=True)

    @cached_property
    def _check_process(self) -> StudentProcess:
        return StudentProcess(
            SpawnLauncher(), self._scratch_directory, self._build_program(None), is_in_process(self._config)
        )

    def _build_program(self, scenario: Scenario | None) -> Program:
        try:
            return build_program(self._bundle, self._submission.program, scenario, is_warm=False)
        except GraderError as error:
            pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)


def _is_check(item: pytest.Item) -> bool:
    return "student" in getattr(item, "fixturenames", ())
