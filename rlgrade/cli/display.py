"""Progress and results of a command, in the terminal."""

import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from rlgrade.grading.progress import EtaEstimator, GradingStage, ProgressListener, format_eta
from rlgrade.jobs.scheduler import JobCounts
from rlgrade.model.results import ClassResults, Result
from rlgrade.scoring.blockers import group_pending_by_cause
from rlgrade.text import format_count, format_list, sanitize_text

if TYPE_CHECKING:
    from rlgrade.authoring.validate import ValidationReport

_MAX_LINES = 50
_MIN_LINE_INTERVAL, _MAX_LINE_INTERVAL = 2, 60  # Seconds between progress lines in redirected output.
_STATUS_STYLES = {"complete": "", "pending": "yellow", "error": "red"}


class TerminalDisplay(ProgressListener):
    """Shows a progress bar while it is entered, and prints messages and results above the bar."""

    def __init__(self) -> None:
        self._console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
        self._bar = Progress(*columns, console=self._console, transient=True, refresh_per_second=4)
        self._task = self._bar.add_task("", total=None)
        self._job_counts, self._start_time = JobCounts(), time.monotonic()
        self._stage: GradingStage = "graded"
        self._eta = EtaEstimator(0, self._start_time)
        self._earlier_stage_job_count = 0
        self._repeated_lookup_count = 0  # Check jobs of the first stage, which the second finds in the cache.
        self._last_line_time = self._start_time

    def __enter__(self) -> TerminalDisplay:
        self._bar.start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._bar.stop()

    def log(self, message: str, style: str = "") -> None:
        """Print `message` in the Rich `style`, with control characters escaped."""
        self._console.print(sanitize_text(message), style=style)

    def on_stage_start(self, stage: GradingStage, submission_count: int) -> None:
        self._stage, self._eta = stage, EtaEstimator(submission_count, time.monotonic())
        self._earlier_stage_job_count = self._job_counts.finished
        self._repeated_lookup_count = self._job_counts.finished + self._job_counts.reused
        self._bar.reset(self._task, total=submission_count, description=stage)

    def on_job_counts(self, job_counts: JobCounts) -> None:
        self._job_counts = job_counts
        self._update_progress(is_line_due=False)

    def on_submission_done(self) -> None:
        eta, now = self._eta, time.monotonic()
        eta.record_completion(now, self._job_counts.finished > self._earlier_stage_job_count)
        is_decile = eta.done_count % max(1, eta.total_count // 10) == 0
        is_large_class = eta.total_count > _MAX_LINES
        self._update_progress(is_decile and (is_large_class or now > self._last_line_time + _MIN_LINE_INTERVAL))

    def on_page_ready(self, page: Path) -> None:
        self.log(f"The checks are done. {page} shows them now, and fills in as training ends.", "bold")

    def on_result(self, result: Result) -> None:
        if self._eta.total_count <= _MAX_LINES:
            score_text = f"{result.score:g} / {result.max_score:g}"
            if result.extra:
                score_text += f" + {result.extra:g}"
            flags = ", ".join(dict.fromkeys(flag.kind for flag in result.flags))
            name = result.id.replace("\n", " ")
            self.log(f"{name:<44} {score_text:>14}  {result.status:<9} {flags}".rstrip(), _STATUS_STYLES[result.status])

    def print_validation(self, report: ValidationReport) -> bool:
        """Print the `report` of `grade validate`, and return whether the assignment is valid."""
        self.log(f"{report.name}\n{report.matrix}\n")
        for note in report.notes:
            self.log(f"Note: {note}", "yellow")
        for problem in report.problems:
            self.log(f"Problem: {problem}", "red")
        self.log(f"{report.name} {'fails' if report.problems else 'is valid'}: {report.summary}.\n", "bold")
        return not report.problems

    def print_summary(self, results: ClassResults, output_directory: Path) -> int:
        """Print a summary of `results` and the class page in `output_directory`, and return the exit code."""
        job_counts = self._job_counts
        status_counts = Counter(result.status for result in results.submissions)
        for change in results.changes[:_MAX_LINES]:
            self.log(f"Changed: {change}")
        items = (item for result in results.submissions for item in result.items)
        error_counts = Counter(item.message for item in items if item.status == "error")
        for message, _ in error_counts.most_common(5):
            self.log(f"Error: {message}", "red")
        unmatched_ids = [
            result.id
            for result in results.submissions
            if any(flag.kind == "roster" and not flag.verdict for flag in result.flags)
        ]
        for names, description in (
            (results.missing, "submitted nothing"),
            (results.not_downloaded, "with an attempt in Moodle that is not in the download"),
            (unmatched_ids, "could not be matched to one person on the roster"),
            (results.unattributed, "belong to no submission"),
        ):
            if names:
                self.log(f"{len(names)} {description}: {format_list(names, 10)}", "yellow")
        for cause, pending in group_pending_by_cause(results).items():
            self.log(f"{len(pending)} pending on {cause}: see the class page, or run `grade settle {cause}`.", "yellow")
        reused_count = max(0, job_counts.reused - self._repeated_lookup_count)
        statuses = ", ".join(f"{count} {status}" for status, count in sorted(status_counts.items()))
        self.log(
            f"{len(results.submissions)} submissions: {statuses}. "
            f"{job_counts.finished} jobs run and {reused_count} reused in {time.monotonic() - self._start_time:.1f} s, "
            f"with {job_counts.cpu_seconds:.0f} CPU seconds of student code."
        )
        self.log(f"Open {output_directory / 'index.html'}", "bold")
        return 1 if status_counts["error"] else 0

    def _update_progress(self, is_line_due: bool) -> None:
        """Update the bar. Redirected output has no bar, so it gets a line if `is_line_due` or once a minute."""
        eta, now = self._eta, time.monotonic()
        remaining_seconds = eta.estimate_remaining_seconds(now)
        description = f"{self._stage}, {format_count(self._job_counts.finished, 'job')} so far"
        if remaining_seconds:
            description += f", about {format_eta(remaining_seconds)} left"
            if self._stage == "checked":
                description += " before training"
        self._bar.update(self._task, completed=eta.done_count, description=description)
        is_line_due = is_line_due or now > self._last_line_time + _MAX_LINE_INTERVAL
        if is_line_due and eta.done_count < eta.total_count and not self._console.is_terminal:
            self.log(f"{eta.done_count} of {eta.total_count} {description}")
            self._last_line_time = now
