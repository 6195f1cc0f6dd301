"""Reading the submissions of a whole class."""

import pkgutil
from datetime import UTC, datetime

import downloads
import pytest
from downloads import SampleUpload, make_moodle_download, make_zip, prefix_paths, write_download
from submission_course import (
    AGENT,
    PACKAGE,
    PDF,
    SOLVED,
    STUDENTS,
    list_flag_kinds,
    make_code_cell,
    make_course,
    make_notebook,
    make_policy_cells,
    read_submissions,
)

from rlgrade.course import Course
from rlgrade.errors import CommandError
from rlgrade.lms import cohort as cohort_module
from rlgrade.lms.cohort import open_cohort


@pytest.mark.parametrize(
    "function", ["source.json.loads", "source.ast.parse", "submissions.recognition.extract_written_files"]
)
def test_read_submission_isolates_memory_error(script, monkeypatch, tmp_path, function):
    original = pkgutil.resolve_name(f"rlgrade.{function}")

    def fail_on_large_input(data, *arguments, **options):
        if "LARGE" in str(data):
            raise MemoryError
        return original(data, *arguments, **options)

    files = {
        "large/work.ipynb": make_notebook([make_code_cell(f"LARGE = 1\n{AGENT.decode()}")]),
        "small/q_agent.py": AGENT,
    }
    with monkeypatch.context() as patch:
        patch.setattr(f"rlgrade.{function}", fail_on_large_input)
        submissions = read_submissions(write_download(files, tmp_path / "class"), script)
    assert submissions["small"].files == SOLVED and not submissions["small"].pending_reason
    assert submissions["large"].pending_reason or submissions["large"].files["q_agent.py"].endswith(AGENT)


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"MAX_STORED_BYTES": 5000}, "the limit is"),
        ({"_MIN_PROBED_BYTES": 5000, "_COPY_COUNT": 2**46}, "little memory"),
    ],
)
def test_read_submission_blocks_over_storage_limit(script, monkeypatch, tmp_path, limits, cause):
    for name, value in limits.items():
        monkeypatch.setattr(cohort_module, name, value)
    files = prefix_paths("large", SOLVED | {"report.pdf": PDF * 1000}) | prefix_paths("small", SOLVED)
    submissions = read_submissions(write_download(files, tmp_path / "class"), script)
    assert cause in submissions["large"].pending_reason and not submissions["large"].attachments
    assert submissions["small"].files == SOLVED and not submissions["small"].pending_reason


def test_cohort_ids_are_unique_ignoring_case(read_cohort):
    assert read_cohort({"Same.zip": make_zip(SOLVED), "same/q_agent.py": AGENT})[1].ids == ["Same", "same~2"]


def test_cohort_identifies_assignments_and_flags_minority(read_cohort):
    files = {"a/mine.py": AGENT, "b/mine.ipynb": make_notebook(make_policy_cells()), "c/hw.zip": make_zip(PACKAGE)}
    submissions, _ = read_cohort(files)
    assert [(submission.assignment, list_flag_kinds(submission)) for submission in submissions.values()] == [
        ("script", []),
        ("notebook", []),
        ("package", []),
    ]
    submissions, _ = read_cohort(files | {f"more{n}/q_agent.py": AGENT for n in range(5)})
    assert [id for id, submission in submissions.items() if list_flag_kinds(submission) == ["assignment"]] == ["b", "c"]


def test_open_cohort_raises_without_recognized_work(read_cohort, assignments, tmp_path):
    with pytest.raises(CommandError, match="Found no work.*damaged.*q_agent.py"):
        read_cohort({"a/other.py": b"x = 1", "b.zip": b"?"})
    with pytest.raises(CommandError, match="Cannot read"), open_cohort(tmp_path / "absent", assignments):
        pass


def test_read_submission_blocks_on_moodle_draft(read_cohort):
    worksheet = downloads.make_moodle_worksheet(STUDENTS[:2]).replace(
        b"Submitted for grading", b"Draft (not submitted)", 1
    )
    submissions, _ = read_cohort(
        make_moodle_download([SampleUpload(student, SOLVED) for student in STUDENTS[:2]]), roster=worksheet
    )
    assert [blocker.kind for blocker in submissions["Plain_Name_7300"].blockers] == ["draft"]
    assert [id for id, submission in submissions.items() if submission.pending_reason] == ["Plain_Name_7300"]


@pytest.mark.parametrize(
    "due, submitted",
    [("2026-02-28 20:49", datetime(2026, 3, 1, 23, 30, tzinfo=UTC)), ("2026-02-28 12:00", None)],
)
def test_read_submission_uses_moodle_time_only_if_consistent_with_lateness(tmp_path, due, submitted):
    make_course(tmp_path)
    with (tmp_path / "assignments/script/assignment.toml").open("a") as file:
        file.write(f'[late]\ndue = "{due}"\nzone = "UTC"\npercent = 10\n')
    (tmp_path / "roster.csv").write_bytes(downloads.make_moodle_worksheet(STUDENTS[:1], late=STUDENTS[:1]))
    path = write_download(make_moodle_download([SampleUpload(STUDENTS[0], SOLVED)]), tmp_path / "class")
    with open_cohort(path, Course(tmp_path).load_bundles(None, print), roster=tmp_path / "roster.csv") as cohort:
        assert cohort.read_submission(cohort.ids[0]).submitted == submitted
