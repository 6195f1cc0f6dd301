"""Batching results as they arrive, so that neither the disk nor the class page slows a grading down."""

import time
from collections.abc import Collection

from rlgrade.grading.progress import ProgressListener
from rlgrade.jobs.scheduler import JobCounts
from rlgrade.model.grading import GradingOptions, TimeLimitResults
from rlgrade.model.job_results import SubmissionResults
from rlgrade.model.results import ClassResults
from rlgrade.model.submission import Submission
from rlgrade.scoring import Decisions
from rlgrade.store.recorder import ProvisionalPage, ResultRecorder

_FLUSH_INTERVAL_SECONDS = 0.5  # Each flush waits for the disk twice.
_PAGE_INTERVAL_SECONDS = 5
_MAX_PAGE_TIME_FRACTION = 0.05  # This lengthens the interval in a large class.


class ResultBatcher:
    """Passes results to `recorder`, `page` and `listener`. `summary` and `ids` describe the whole class."""

    def __init__(
        self,
        recorder: ResultRecorder,
        page: ProvisionalPage,
        summary: ClassResults,
        ids: Collection[str],
        listener: ProgressListener,
    ) -> None:
        self._recorder, self.page, self._listener = recorder, page, listener
        self._summary, self._ids = summary, ids
        self._next_flush_time, self._next_page_time = 0.0, time.monotonic() + _PAGE_INTERVAL_SECONDS
        self._is_page_stale = False

    def add_provisional(
        self, options: GradingOptions, submission: Submission, job_results: SubmissionResults, decisions: Decisions
    ) -> None:
        """Show the score of `submission` from the `job_results` of its checks, but do not store it."""
        self.page.add_result(options, submission, job_results, decisions)
        self._on_submission_done()

    def add_final(
        self,
        options: GradingOptions,
        submission: Submission,
        result_sets: list[TimeLimitResults],
        appeal_time_limit: float | None,
    ) -> None:
        """Queue `submission` and its `result_sets`. The next flush stores and scores them, and writes the report."""
        self._recorder.add_submission(options, submission, result_sets, appeal_time_limit)
        self._on_submission_done()

    def on_job_counts(self, counts: JobCounts) -> None:
        """Pass `counts` on, and write what is due, because the next submission may not finish for a long time."""
        self._listener.on_job_counts(counts)
        self._write_if_due()

    def write_page(self) -> None:
        """Write the provisional class page now."""
        start_time = time.monotonic()
        self.page.write_page(self._summary, self._ids)
        now = time.monotonic()
        self._next_page_time = now + max(_PAGE_INTERVAL_SECONDS, (now - start_time) / _MAX_PAGE_TIME_FRACTION)
        self._is_page_stale = self._recorder.has_batch

    def finish(self) -> ClassResults:
        """Flush the queue, write the files for the whole class, and return its results."""
        self._flush()
        self.page.remove_reports()
        return self._recorder.finish(self._summary, self._ids)

    def _on_submission_done(self) -> None:
        self._is_page_stale = True
        self._listener.on_submission_done()
        self._write_if_due()

    def _write_if_due(self) -> None:
        if self._recorder.has_batch and time.monotonic() > self._next_flush_time:
            self._flush()
        if self._is_page_stale and time.monotonic() > self._next_page_time:
            self.write_page()

    def _flush(self) -> None:
        for result in self._recorder.flush():
            self.page.discard_result(result.id)
            self._listener.on_result(result)
        self._next_flush_time = time.monotonic() + _FLUSH_INTERVAL_SECONDS
