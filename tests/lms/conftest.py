import pytest
from downloads import write_download
from submission_course import assignments, script  # noqa: F401

from rlgrade.lms.cohort import open_cohort

collect_ignore = ["moodle"]


@pytest.fixture
def read_cohort(assignments, tmp_path):  # noqa: F811
    """A function that writes a class, and returns its submissions by id and its `Cohort`."""

    def read_cohort(files, name="class", roster=None, subpath=""):
        path = write_download(files, tmp_path / name) / subpath
        if roster:
            (tmp_path / "roster.csv").write_bytes(roster)
        with open_cohort(path, assignments, roster=roster and tmp_path / "roster.csv", ignore=[path / "out"]) as cohort:
            return {id: cohort.read_submission(id) for id in cohort.ids}, cohort

    return read_cohort
