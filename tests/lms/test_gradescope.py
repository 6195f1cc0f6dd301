"""Gradescope's export and its metadata."""

from datetime import UTC, datetime

import pytest
from downloads import SampleUpload, make_gradescope_export, prefix_paths
from submission_course import SOLVED, STUDENTS

from rlgrade.errors import CommandError


@pytest.mark.parametrize(
    "time", ["2026-03-01 23:30:00.000000000 -08:00", "2026-03-02 07:30:00.000000000 Z", "2026-03-02 07:30:00"]
)
def test_split_download_reads_times_and_teams(read_cohort, time):
    (submission,) = read_cohort(
        make_gradescope_export([SampleUpload(STUDENTS[0], SOLVED, time=time, partners=(STUDENTS[1],))])
    )[0].values()
    assert submission.submitted == datetime(2026, 3, 2, 7, 30, tzinfo=UTC) and submission.names == [
        student.name for student in STUDENTS[:2]
    ]
    assert submission.keys == ["sid:0052000", "email:user0@example.edu", "sid:0052001", "email:user1@example.edu"]


@pytest.mark.parametrize("tag", ["!binary", "!!binary"])
def test_read_metadata_decodes_base64_and_aliases(read_cohort, tag):
    metadata = f"""---
submission_1:
  :history:
  - :submitters: &1
    - :name: {tag} |-
        w4lsw6h2ZQ==
      :sid: 007
  :submitters: *1
"""
    (submission,) = read_cohort(prefix_paths("submission_1", SOLVED) | {"submission_metadata.yml": metadata.encode()})[
        0
    ].values()
    assert (submission.names, submission.keys) == (["Élève"], ["sid:007"])


def test_split_download_reports_missing_directory_and_damaged_metadata(read_cohort):
    files = make_gradescope_export([SampleUpload(STUDENTS[0], SOLVED), SampleUpload(STUDENTS[1], {})])
    assert ["does not contain" in submission.pending_reason for submission in read_cohort(files)[0].values()] == [
        False,
        True,
    ]
    with pytest.raises(CommandError, match="submission_metadata.yml is damaged at line"):
        read_cohort({name: b"a:\n - [" if name.endswith(".yml") else data for name, data in files.items()})
