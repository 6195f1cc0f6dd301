"""From each LMS's download to its gradebook."""

import shutil
import zipfile

import downloads
import pytest
from downloads import SampleUpload, make_student, package_files
from graded_course import CSV_ENCODINGS, TITLE, CourseFixture, make_submission, parse_csv

from rlgrade.errors import CommandError
from rlgrade.store.directory import OutputDirectory

STUDENTS = [make_student(n) for n in range(9)]  # The last submits nothing.
COLUMN = f"{TITLE} (3301)"
UNSCORED, LATE, EXTENDED = 7, 4, 5
# Essay scores are distinct, which reveals a score in the wrong row. Students with odd numbers have a bug.
ON_TIME_SCORES = {n: (6 if n % 2 else 10) + n / 4 for n in range(7)}


def make_gradebook(students=STUDENTS, title=COLUMN, points="12.00"):
    return downloads.make_canvas_gradebook(students[::-1], title, points)


def make_worksheet(students=STUDENTS, points="12.00", **options):
    return downloads.make_moodle_worksheet(
        students[::-1], [STUDENTS[LATE], STUDENTS[EXTENDED]], points=points, **options
    )


def grade_download(workspace, make_download, **options):
    """Grade a download with varied packaging, and give each essay the score that it states."""
    uploads = []
    for n in range(8):
        files = make_submission("no_terminal_mask" if n % 2 else "reference", f"Worth {n} quarters.")
        files = package_files({"agent.py": files["agent.py"]}, n) | {"report.ipynb": files["report.ipynb"]}
        late = n in (LATE, EXTENDED)
        uploads.append(
            SampleUpload(STUDENTS[n], files, late, "2026-03-03 09:59:00 Z" if late else "2026-03-02 07:59:00 Z")
        )
    download = downloads.write_download(make_download(uploads), workspace.root / "download.zip")
    shutil.rmtree(workspace.output)
    scores = {}
    for id in workspace.grade(download, **options):
        with OutputDirectory(workspace.output).connect() as database:
            quarters = int(database.get_submission("signs", id).answers["essay"].text.split()[1])
        if quarters != UNSCORED:
            scores |= {(id, "essay"): (quarters / 4, f"For number {quarters}."), (id, "bonus"): 0}
    workspace.edit_marks(scores)
    download.unlink()
    return workspace


def read_scores(data, id_column, title):
    cells = {row[id_column]: row[title] for row in parse_csv(data)}
    keys = {
        n: student.canvas if id_column == "ID" else f"Participant {student.moodle}"
        for n, student in enumerate(STUDENTS)
    }
    return {n: float(cells[key]) for n, key in keys.items() if cells.get(key)}


def read_reports(workspace):
    with zipfile.ZipFile(workspace.output / "export/reports.zip") as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


@pytest.fixture(scope="module")
def get_graded_workspace(first_grading, tmp_path_factory):
    workspaces = {}

    def get_workspace(make_download):
        if make_download not in workspaces:
            workspaces[make_download] = first_grading.copy(tmp_path_factory.mktemp("lms") / "workspace")
            roster = workspaces[make_download].root / "worksheet.csv"
            roster.write_bytes(make_worksheet())
            grade_download(
                workspaces[make_download],
                make_download,
                roster=roster if make_download is downloads.make_moodle_download else None,
            )
        return workspaces[make_download].copy(tmp_path_factory.mktemp("copy") / "workspace")

    return get_workspace


@pytest.fixture
def canvas(get_graded_workspace) -> CourseFixture:
    return get_graded_workspace(downloads.make_canvas_download)


@pytest.fixture
def moodle(get_graded_workspace) -> CourseFixture:
    return get_graded_workspace(downloads.make_moodle_download)


def test_export_grades_fills_canvas_gradebook(canvas):
    assert set(read_scores(canvas.export(make_gradebook()), "ID", COLUMN)) == set(ON_TIME_SCORES) - {LATE, EXTENDED}
    assert f"{STUDENTS[LATE].canvas}: pending: the submission time" in canvas.messages
    rows = ["id,days,submitted", f"{STUDENTS[EXTENDED].canvas},3,2026-03-03", f"{STUDENTS[LATE].canvas},,2026-03-02"]
    canvas.extensions_path.write_text("\n".join(rows))
    filled = canvas.export(original := make_gradebook())
    assert read_scores(filled, "ID", COLUMN) == ON_TIME_SCORES | {LATE: ON_TIME_SCORES[LATE] - 1}
    assert [row | {COLUMN: ""} for row in parse_csv(filled)] == [row | {COLUMN: ""} for row in parse_csv(original)]
    assert filled.splitlines()[:5] == original.splitlines()[:5]
    assert f"{STUDENTS[UNSCORED].canvas}: pending: essay, bonus." in canvas.messages
    assert f"No submission, so no score (1):\n  Number8, Sample ({STUDENTS[8].canvas})" in canvas.messages
    reports = read_reports(canvas)
    assert len(reports) == 7
    for name, page in reports.items():
        user, attachment = (part for part in name.split("_") if part.isdigit())
        assert f"For number {int(user) - 41000}." in page and attachment.startswith("91")


def test_export_grades_fills_moodle_worksheet(moodle):
    moodle.extensions_path.write_text(f"email,due\n{STUDENTS[EXTENDED].email},2026-03-02\n")
    filled = moodle.export(original := make_worksheet())
    assert read_scores(filled, "Identifier", "Grade") == ON_TIME_SCORES | {
        LATE: ON_TIME_SCORES[LATE] - 2,
        EXTENDED: ON_TIME_SCORES[EXTENDED] - 1,
    }
    assert [row | {"Grade": ""} for row in parse_csv(filled)] == parse_csv(original)
    reports = read_reports(moodle)
    assert len(reports) == 7
    for name, page in reports.items():
        _, participant, *rest = name.split("_")
        assert f"For number {int(participant) - 7300}." in page and rest == ["assignsubmission", "file", "/report.html"]


def test_export_grades_fills_either_gradebook_from_gradescope(get_graded_workspace):
    workspace = get_graded_workspace(downloads.make_gradescope_export)
    workspace.extensions_path.write_text(f"student id,days\n{int(STUDENTS[EXTENDED].sid)},2\n")
    expected = ON_TIME_SCORES | {LATE: ON_TIME_SCORES[LATE] - 2}
    assert read_scores(workspace.export(make_gradebook()), "ID", COLUMN) == expected
    assert read_scores(workspace.export(make_worksheet()), "Identifier", "Grade") == expected


@pytest.mark.parametrize("dialect", CSV_ENCODINGS)
def test_export_grades_preserves_csv_dialect(canvas, moodle, dialect):
    for workspace, original in ((canvas, make_gradebook()), (moodle, make_worksheet())):
        expected = workspace.export(original).decode("utf-8-sig")
        assert workspace.export(CSV_ENCODINGS[dialect](original.decode("utf-8-sig"))) == CSV_ENCODINGS[dialect](
            expected
        )
        assert ("expects UTF-8 with commas" in workspace.messages) == (
            dialect in ("utf-16 with tabs", "title row") or (workspace is moodle and "semicolons" in dialect)
        )


def test_export_grades_fills_translated_worksheet(moodle):
    _, rest = make_worksheet().decode("utf-8-sig").replace("Participant ", "Teilnehmer/in").split("\r\n", 1)
    header = "ID,Vollständiger Name,E-Mail-Adresse,Status,Bewertung,Bestwertung,Änderbar,Abgabe,Bewertet,Feedback"
    filled = parse_csv(moodle.export(f"{header}\r\n{rest}".replace("12.00", '"12,00"').encode()))
    assert {row["ID"]: row["Bewertung"] for row in filled}[f"Teilnehmer/in{STUDENTS[2].moodle}"] == "10,5"


def test_export_grades_rejects_column_of_another_assignment(canvas, moodle):
    other = make_gradebook(title="Homework 2 (3302)")
    with pytest.raises(CommandError, match=r"no column is called.*Homework 2 \(3302\)"):
        canvas.export(other)
    assert read_scores(canvas.export(other, column="3302"), "ID", "Homework 2 (3302)")[0] == 10
    with pytest.raises(CommandError, match="out of 100, but signs is out of 12"):
        canvas.export(make_gradebook(points="100.00"))
    with pytest.raises(CommandError, match="another assignment's worksheet"):
        moodle.export(make_worksheet().replace(b"Participant 73", b"Participant 99"))
    with pytest.raises(CommandError, match="neither a Canvas gradebook"):
        canvas.export(downloads.make_roster(STUDENTS))


def test_export_grades_omits_work_on_another_assignment(canvas):
    for part in ("assignments", "reference", "graders"):
        shutil.copytree(canvas.course / part / "signs", canvas.course / part / "second")
    path = canvas.course / "assignments/second/assignment.toml"
    path.write_text(path.read_text().replace(TITLE, "The second"))
    download = downloads.write_download(
        downloads.make_canvas_download([SampleUpload(STUDENTS[0], make_submission())]), canvas.root / "one"
    )
    canvas.grade(download, assignment="second", only=[f"nameplain_{STUDENTS[0].canvas}"], train=False)
    assert set(read_scores(canvas.export(make_gradebook()), "ID", COLUMN)) == set(ON_TIME_SCORES) - {0, LATE, EXTENDED}
    assert "this is work on second" in canvas.messages
    with pytest.raises(CommandError, match="is the column of signs, not of second"):
        canvas.export(make_gradebook(), assignment="second", column=TITLE)


def test_export_grades_applies_extra_credit_policy_and_scale(canvas, moodle):
    for workspace in (canvas, moodle):
        workspace.edit_marks({(id, "bonus"): 1 for id in workspace.results if id.endswith("06")})
    assert read_scores(canvas.export(make_gradebook()), "ID", COLUMN)[6] == 12.5
    assert "Extra credit is added, and can take a score over the maximum" in canvas.messages
    assert read_scores(canvas.export(make_gradebook(), extra="cap"), "ID", COLUMN)[6] == 12
    assert read_scores(canvas.export(make_gradebook(), extra="omit"), "ID", COLUMN)[6] == 11.5
    scaled = read_scores(moodle.export(make_worksheet(points="100.00"), scale=True), "Identifier", "Grade")
    assert (scaled[0], scaled[6]) == (83.33, 100)
    assert "Moodle ignores a higher grade" in moodle.messages and "Capped at the maximum (1)" in moodle.messages


def test_export_grades_reports_existing_values(canvas):
    original = make_gradebook(STUDENTS[:3] + STUDENTS[4:])
    for n, cell in ((0, b"EX"), (1, b"3.00"), (2, b"10.50"), (UNSCORED, b"5")):
        original = original.replace(f"user{n},Section 1,".encode(), f"user{n},Section 1,".encode() + cell)
    cells = {row["SIS Login ID"]: row[COLUMN] for row in parse_csv(canvas.export(original))}
    assert [cells[f"user{n}"] for n in (0, 1, 2, UNSCORED)] == ["EX", "6.25", "10.5", "5"]
    for line in ("Excused, so not changed (1)", "Replaced (1)", "The gradebook's 5 stays.", "Matching no row"):
        assert line in canvas.messages


def test_export_grades_omits_result_with_grader_error(canvas):
    check = canvas.course / "assignments/signs/checks/test_agent.py"
    check.write_text(check.read_text().replace("2.0]), 1)", "2.0]), 2)"))
    canvas.grade(
        downloads.write_download(
            downloads.make_canvas_download([SampleUpload(STUDENTS[0], make_submission())]), canvas.root / "one"
        ),
        train=False,
    )
    assert read_scores(canvas.export(make_gradebook()), "ID", COLUMN) == {}
    assert "error in greedy" in canvas.messages and not read_reports(canvas)


def test_export_grades_distinguishes_group_id_from_participant_id(workspace):
    team = downloads.SampleStudent("Team", "Blue", 0)
    workspace.grade(
        downloads.write_download(
            downloads.make_moodle_download([SampleUpload(team, make_submission())]), workspace.root / "teams"
        )
    )
    workspace.edit_marks({("Team_Blue_7300", "essay"): 2, ("Team_Blue_7300", "bonus"): 0})
    groups = {student: "Team Blue" if n in (1, 2) else "Team Red" for n, student in enumerate(STUDENTS)}
    assert read_scores(workspace.export(make_worksheet(groups=groups)), "Identifier", "Grade") == {1: 12, 2: 12}
    with pytest.raises(CommandError, match="grade again with --roster"):
        workspace.export(make_worksheet())


def test_export_grades_matches_directories_by_identifier_only(workspace):
    workspace.submit(
        **{
            "user1": make_submission(),
            STUDENTS[0].name: make_submission(),
            "user2": make_submission(),
            STUDENTS[2].sid: make_submission(),
        }
    )
    workspace.edit_marks({(id, item): 0 for id in workspace.grade() for item in ("essay", "bonus")})
    assert read_scores(workspace.export(make_gradebook()), "ID", COLUMN) == {1: 10}
    assert f"matches {STUDENTS[2].sid} and user2" in workspace.messages and "Plain Name, with 10" in workspace.messages
