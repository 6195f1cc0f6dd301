"""The class page exists before any training, and no provisional result is kept or exported."""

import pytest
from tiny_course import COURSE, build_solution, read_results, run_grade, write_class

from rlgrade.grading import result_batcher
from rlgrade.grading.pipeline import grade_class
from rlgrade.grading.plan import GradeRequest
from rlgrade.grading.progress import ProgressListener
from rlgrade.store.directory import OutputDirectory


class InterruptingListener(ProgressListener):
    def on_page_ready(self, page):
        raise KeyboardInterrupt


class PageRecorder(ProgressListener):
    def __init__(self, out):
        self.out, self.pages = out, []

    def on_job_counts(self, counts):
        self.pages.append((self.out / "index.html").read_text())


def test_provisional_page_precedes_training_and_replaces_no_score(tmp_path, monkeypatch):
    monkeypatch.setattr(result_batcher, "_PAGE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(result_batcher, "_FLUSH_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(result_batcher, "_MAX_PAGE_TIME_FRACTION", 1e9)
    out, page = tmp_path / "out", tmp_path / "out/index.html"

    def grade_files(listener, **submissions):
        download = write_class(tmp_path / "class", submissions)
        return grade_class(download, COURSE, OutputDirectory(out), GradeRequest(worker_count=1), listener)

    with pytest.raises(KeyboardInterrupt):
        grade_files(InterruptingListener(), first=build_solution(), second=build_solution("worst_action"))
    assert "not finished for 2 submissions" in page.read_text() and "provisional/first.html" in page.read_text()
    assert "Follow the sign" in (out / "provisional/first.html").read_text()
    assert len(list(out.glob("evidence/*"))) == 2  # The checks of each, and no run.
    assert not {"results.json", "grades.csv", "reports"} & {path.name for path in out.iterdir()}
    assert "holds no results" in run_grade("export", "-o", out, code=2).stderr

    recorder = PageRecorder(out)
    assert grade_files(recorder).changes == []
    assert any("not finished for 1 submission" in text for text in recorder.pages)
    assert "not finished" not in page.read_text() and not (out / "provisional").exists()

    final = read_results(out)
    with pytest.raises(KeyboardInterrupt):
        grade_files(InterruptingListener(), first=build_solution("worst_action"), third=build_solution())
    assert "not finished for 1 submission" in page.read_text() and "reports/first.html" in page.read_text()
    assert read_results(out) == final and not (out / "changes.log").exists()
    assert [line.partition(":")[0] for line in grade_files(ProgressListener()).changes] == ["first", "third"]
