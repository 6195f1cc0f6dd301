"""Properties of every download format."""

from datetime import UTC, datetime
from functools import partial

import downloads
import pytest
from downloads import SampleUpload, make_canvas_download, make_gradescope_export, make_moodle_download, package_files
from submission_course import AGENT, PDF, SOLVED, STUDENTS, make_course, make_numbered_files

from rlgrade import source
from rlgrade.course import Course
from rlgrade.lms import layout
from rlgrade.lms.cohort import open_cohort
from rlgrade.lms.roster import make_keys
from rlgrade.lms.upload import LmsFormat, Upload, list_contents


def get_student_number(submission):
    return source.parse_statements("a.py", submission.files["q_agent.py"])[0].node.value.value


@pytest.mark.parametrize("name", ["download", "download.zip"])
@pytest.mark.parametrize(
    "build, roster, kind",
    [
        (make_canvas_download, downloads.make_canvas_gradebook, "canvas"),
        (make_moodle_download, downloads.make_moodle_worksheet, "moodle"),
        (partial(make_moodle_download, flat=True), downloads.make_moodle_worksheet, "moodle"),
        (make_gradescope_export, downloads.make_roster, "sid"),
    ],
)
def test_split_download_assigns_all_files_to_their_student(read_cohort, build, roster, kind, name):
    files = build(
        [
            SampleUpload(
                student,
                package_files(make_numbered_files(student.number), student.number) | {"report.pdf": PDF},
                late=student.number == 1,
            )
            for student in STUDENTS[:8]
        ]
    )
    for roster_data in (None, roster(STUDENTS)):
        submissions, cohort = read_cohort(files | {"stray.csv": b""}, name, roster_data)
        assert sorted(map(get_student_number, submissions.values())) == list(range(8)) and cohort.unattributed == [
            "stray.csv"
        ]
        for submission in submissions.values():
            assert [key for key in submission.keys if key.startswith(kind)] == [
                f"{kind}:{getattr(STUDENTS[get_student_number(submission)], kind)}"
            ]
            assert not (submission.problems or submission.flags or submission.pending_reason) and list(
                submission.attachments
            ) == ["report.pdf"]
            assert submission.late == (build is make_canvas_download and get_student_number(submission) == 1)
    (absent,) = cohort.not_downloaded if kind == "moodle" else cohort.missing  # The worksheet says that all submitted.
    assert absent.startswith("Sample Number8" if kind != "canvas" else "Number8")


def test_split_download_gives_stable_ids(read_cohort):
    first, later = (
        [SampleUpload(STUDENTS[0], SOLVED)],
        [SampleUpload(STUDENTS[1], SOLVED), SampleUpload(STUDENTS[0], package_files(SOLVED, 1), late=True)],
    )
    for n, (build, id) in enumerate(
        [
            (make_canvas_download, "nameplain_41000"),
            (make_moodle_download, "Plain_Name_7300"),
            (make_gradescope_export, "Plain_Name_0052000"),
        ]
    ):
        assert (
            read_cohort(build(first), f"first{n}")[1].ids == [id]
            and id in read_cohort(build(later), f"later{n}")[1].ids
        )


def test_lms_formats_accepts_new_format(read_cohort, monkeypatch):
    def detect_download(nodes, roster):
        return all(node.name.startswith("attempt by ") for node in nodes)

    def split_download(nodes, roster):
        logins = {node.name.removeprefix("attempt by "): node for node in nodes}
        return [Upload(id, list_contents(node), keys=make_keys({"login": id})) for id, node in logins.items()], []

    monkeypatch.setattr(layout, "LMS_FORMATS", (*layout.LMS_FORMATS, LmsFormat(detect_download, split_download)))
    submissions, _ = read_cohort({"attempt by user1/q_agent.py": AGENT}, roster=downloads.make_roster(STUDENTS))
    assert submissions["user1"].files == SOLVED and "sid:0052001" in submissions["user1"].keys


@pytest.mark.parametrize(
    "zone, submitted, expected",
    [
        ("America/New_York", datetime(2026, 12, 10, 12), datetime(2026, 12, 10, 17, tzinfo=UTC)),
        ("America/New_York", datetime(2026, 11, 1, 1, 30), datetime(2026, 11, 1, 6, 30, tzinfo=UTC)),  # Ambiguous.
        ("America/New_York", datetime(2026, 12, 10, 12, tzinfo=UTC), datetime(2026, 12, 10, 12, tzinfo=UTC)),
        (None, datetime(2026, 12, 10, 12), None),
    ],
)
def test_read_submission_interprets_naive_time_in_late_zone(tmp_path, monkeypatch, zone, submitted, expected):
    make_course(tmp_path)
    if zone:
        with (tmp_path / "assignments/script/assignment.toml").open("a") as file:
            file.write(f'[late]\ndue = "2026-12-10 23:59"\nzone = "{zone}"\npercent = 10\n')
    lms = LmsFormat(lambda *_: True, lambda nodes, _: ([Upload("user1", nodes, submitted=submitted)], []))
    monkeypatch.setattr(layout, "LMS_FORMATS", (lms,))
    path = downloads.write_download(SOLVED, tmp_path / "class")
    with open_cohort(path, {"script": Course(tmp_path)["script"].bundle}) as cohort:
        assert cohort.read_submission("user1").submitted == expected
