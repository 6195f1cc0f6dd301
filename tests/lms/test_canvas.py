"""Canvas's file names, which are ambiguous if a group or a file has digits in its name."""

import zipfile

import downloads
import pytest
from downloads import SampleStudent, SampleUpload, make_canvas_download, write_download
from graded_course import CourseFixture
from hypothesis import given
from hypothesis import strategies as st
from submission_course import AGENT, SOLVED, STUDENTS, make_numbered_files
from tiny_course import COURSE, build_solution

from rlgrade.lms.canvas import CanvasName, parse_canvas_names
from rlgrade.lms.cohort import open_cohort
from rlgrade.lms.roster import Person, Roster

WORDS = st.sampled_from(["mon", "Tue", "lab2", "équipe", "x", "anon2"])
NUMBERS = st.integers(0, 30_000_000).map(str) | st.sampled_from(["1", "2", "01", "101", "2026"])


def join_parts(parts):
    return st.lists(parts, min_size=1, max_size=4).map("_".join)


@st.composite
def generate_downloads(draw, group_names):
    """Generate the correct parse of each file name of a download."""
    stems = st.lists(join_parts(WORDS | NUMBERS), min_size=1, max_size=3)
    parses = {}
    for index, name in enumerate(draw(st.lists(group_names, min_size=1, max_size=6, unique=True))):
        is_late, user = draw(st.booleans()), str(41_000 + index)
        for stem in draw(stems):
            parse = CanvasName(name, is_late, user, str(9_100_000 + len(parses)), f"{stem}.py")
            parses[f"{name}{'_LATE' * is_late}_{user}_{parse.attachment}_{parse.file}"] = parse
    return parses


SHORT_NUMBERS = st.integers(0, 99).map(str)
SIGNS_AGENT = build_solution()["agent.py"]


def test_split_download_handles_anonymous_names_text_entries_and_added_files(read_cohort):
    files = make_canvas_download(
        [SampleUpload(STUDENTS[0], {"12_34_mine.py": AGENT}, late=True), SampleUpload(STUDENTS[1], SOLVED)],
        anonymous=True,
    )
    submissions, _ = read_cohort(files | {"group_a_77_text.html": b"<p>Sorry</p>", "by_email/q_agent.py": AGENT})
    assert list(submissions) == ["anon_k0Zq9", "anon_k1Zq9", "by_email", "group_a_77"]
    assert submissions["anon_k0Zq9"].late and submissions["anon_k0Zq9"].files and not submissions["anon_k0Zq9"].keys
    assert list(submissions["group_a_77"].attachments) == ["text.html"]


def test_detect_download_ignores_dates_in_names(read_cohort):
    assert read_cohort({"a_2026_03_01.py": AGENT, "b_2026_03_01.py": AGENT})[1].ids == ["a_2026_03_01", "b_2026_03_01"]


def test_split_download_blocks_on_two_versions_of_one_student(read_cohort):
    submissions, _ = read_cohort(
        {
            "name_1_10_q_agent.py": make_numbered_files(1)["q_agent.py"],
            "name_1_11_q_agent.py": make_numbered_files(2)["q_agent.py"],
        }
    )
    assert "different versions" in submissions["name_1"].pending_reason


@pytest.mark.parametrize("student", [SampleStudent("नमूना", "विद्यार्थी", 0), SampleStudent("ตัวอย่าง", "นักเรียน", 0)])
def test_split_download_accepts_names_with_combining_marks(read_cohort, student):
    (submission,) = read_cohort(
        make_canvas_download([SampleUpload(student, SOLVED, late=True)]), roster=downloads.make_roster([student])
    )[0].values()
    assert submission.late and submission.keys[:2] == ["canvas:41000", "sid:0052000"]


@pytest.mark.parametrize(
    "name, user",
    [
        ("sample_41000_9100000_hw_2026_03_01.py", "41000"),
        ("sample_41000_9100000_20260301_1230_hw.py", "41000"),
        ("sample_20230115_123456_q_agent.py", "20230115"),
        ("sample_LATE_20230115_1230_q_agent.py", "20230115"),
        ("sample_2023_9100000_q_agent.py", "2023"),
    ],
)
def test_split_download_accepts_ids_and_file_names_like_dates(read_cohort, name, user):
    submission = read_cohort({name: AGENT, "other_41001_9100001_q_agent.py": AGENT})[0][f"sample_{user}"]
    assert (submission.keys, submission.late, submission.files) == ([f"canvas:{user}"], "LATE" in name, SOLVED)


def test_detect_download_ignores_names_that_all_have_timestamps(read_cohort):
    names = ["a_20260301_1230_final", "b_20260301_174501_final"]
    assert read_cohort({f"{name}.py": AGENT for name in names})[1].ids == names


@given(generate_downloads(join_parts(WORDS | NUMBERS)))
def test_parse_canvas_names_parses_any_name_with_roster(expected):
    keys = {f"canvas:{parse.user}" for parse in expected.values()}
    roster = Roster([Person("", (key,), 0, "", "", "", "", False) for key in keys])
    assert parse_canvas_names(expected, roster) == expected


@given(generate_downloads(join_parts(WORDS | SHORT_NUMBERS)))
def test_parse_canvas_names_parses_short_numbers_without_roster(expected):
    assert parse_canvas_names(expected, None) == expected


@pytest.mark.parametrize(
    "groups", [("Mon_1", "Tue_1"), ("group_101", "group_102"), ("mon_2026", "tue_2026"), ("1", "2"), ("a_1_2", "a_1_3")]
)
@pytest.mark.parametrize("file", ["agent.py", "12_34_agent.py", "20260301_1230_agent.py"])
def test_split_download_keeps_numbered_groups_separate(tmp_path, groups, file):
    files = {f"{group}_{501 + index}_{9001 + index}_{file}": SIGNS_AGENT for index, group in enumerate(groups)}
    with open_cohort(write_download(files, tmp_path / "download.zip"), {"signs": COURSE["signs"].bundle}) as cohort:
        submissions = [cohort.read_submission(id) for id in cohort.ids]
    assert [
        (submission.id, submission.keys, submission.canvas_file_id, list(submission.hashes))
        for submission in submissions
    ] == [
        (f"{groups[0]}_501", ["canvas:501"], "501_9001", [file]),
        (f"{groups[1]}_502", ["canvas:502"], "502_9002", [file]),
    ]


def test_uploader_id_selects_among_similar_group_names(tmp_path):
    roster = b"Name,Canvas ID,Group\nA,501,Lab 1 1\nB,502,Lab 1 1\nC,503,Lab 11\nD,504,Lab 11\n"
    write_download({"roster.csv": roster, "download/lab11_502_9001_agent.py": SIGNS_AGENT}, tmp_path)
    with open_cohort(
        tmp_path / "download", {"signs": COURSE["signs"].bundle}, roster=tmp_path / "roster.csv"
    ) as cohort:
        assert sorted(cohort.read_submission("lab11_502").keys) == ["canvas:501", "canvas:502"]


def test_name_anonymous_report_preserves_letter_case(tmp_path):
    workspace = CourseFixture(tmp_path)
    workspace.course = write_download({}, tmp_path / "course")
    assignment = b'title = "One"\nfiles = ["agent.py"]\n[[items]]\nid = "essay"\npoints = 1\nmanual = true\n'
    write_download({"assignments/one/assignment.toml": assignment, "assignments/one/agent.py": b""}, workspace.course)
    files = {"anon_aB3xZ_9001_agent.py": b"x = 1", "anon_Ab3Xz_9002_agent.py": b"x = 2"}
    workspace.grade(write_download(files, tmp_path / "download.zip"))
    workspace.export()
    with zipfile.ZipFile(workspace.output / "export/reports.zip") as archive:
        reports = {name: archive.read(name).decode() for name in archive.namelist()}
    assert reports.keys() == {"anon_aB3xZ_9001_report.html", "anon_Ab3Xz_9002_report.html"}
    assert all(name[:10] in report for name, report in reports.items())
