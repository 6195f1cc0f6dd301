"""Reporting the progress of a grading, and estimating its remaining time."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rlgrade.jobs.scheduler import JobCounts
from rlgrade.model.results import Result

GradingStage = Literal["checked", "graded"]  # If there is training, all checks run in a stage before it.


class ProgressListener:
    """Receives the events of a grading. This base class ignores them."""

    def log(self, message: str) -> None:
        """Show `message` to the user."""

    def on_stage_start(self, stage: GradingStage, submission_count: int) -> None:
        """Handle the start of `stage`, which has `submission_count` submissions."""

    def on_job_counts(self, counts: JobCounts) -> None:
        """Handle a change in the scheduler's `counts`."""

    def on_submission_done(self) -> None:
        """Handle the end of the current stage for one submission."""

    def on_page_ready(self, page: Path) -> None:
        """Handle the first provisional class page, which is at `page`."""

    def on_result(self, result: Result) -> None:
        """Handle the final `result` of one submission."""


@dataclass
class EtaEstimator:
    """Estimates when a stage of `total_count` submissions, which began at `start_time`, will end."""

    total_count: int
    start_time: float
    done_count: int = 0
    _timed_count: int = 0
    _last_completion_time: float = 0

    def record_completion(self, now: float, any_job_has_run: bool) -> None:
        """Count a submission that finished at `now`. Unless `any_job_has_run`, it was cached and shows no speed."""
        self.done_count += 1
        self._timed_count += any_job_has_run
        self._last_completion_time = now

    def estimate_remaining_seconds(self, now: float) -> float | None:
        """Return the time from `now` to the end of the stage, or None before any submission has been timed."""
        if not self._timed_count:
            return None
        mean_seconds = (self._last_completion_time - self.start_time) / self._timed_count
        remaining_count = self.total_count - self.done_count
        elapsed_seconds = min(now - self._last_completion_time, mean_seconds / 2)
        return max(remaining_count * mean_seconds - elapsed_seconds, 0)


def format_eta(seconds: float) -> str:
    """Return `seconds` rounded to 5 seconds, or to a minute if there are enough."""
    if seconds < 57.5:
        return f"{max(5, 5 * round(seconds / 5))} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02} min" if hours else f"{minutes} min"
