"""The progress that `grade` prints."""

from types import SimpleNamespace

from rlgrade.cli import display
from rlgrade.grading.progress import EtaEstimator, format_eta
from rlgrade.jobs.scheduler import JobCounts


def test_eta_ignores_submissions_with_cached_results():
    estimator = EtaEstimator(total_count=100, start_time=0)
    for _ in range(60):
        estimator.record_completion(1, any_job_has_run=False)
    assert estimator.estimate_remaining_seconds(1) is None
    for now in (100, 200):
        estimator.record_completion(now, any_job_has_run=True)
    assert [estimator.estimate_remaining_seconds(now) for now in (200, 230)] == [3800, 3770]
    assert format_eta(3800) == "1 h 03 min"


def test_redirected_output_gets_progress_line_with_eta(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(display, "time", clock)
    terminal_display = display.TerminalDisplay()
    terminal_display.on_stage_start("graded", 300)
    terminal_display.on_job_counts(JobCounts(finished=4))
    clock.monotonic = lambda: 120
    terminal_display.on_submission_done()
    assert capsys.readouterr().out == "1 of 300 graded, 4 jobs so far, about 9 h 58 min left\n"
