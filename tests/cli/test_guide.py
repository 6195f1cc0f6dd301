"""docs/instructors.md, followed with the real command. The tiny assignment replaces CartPole."""

import json
import re
import shlex
import signal
import subprocess
import zipfile
from pathlib import Path

import downloads
from downloads import SampleUpload, make_student
from graded_course import grade_sample_class, make_course, parse_csv, post_score
from tiny_course import build_grade_command, build_solution, read_results, run_grade

DOCS = Path(__file__).parents[2] / "docs"
STUDENTS = [make_student(n) for n in range(5)]


def review_submissions(course):
    with subprocess.Popen(
        build_grade_command("review", "--no-browser"), cwd=course, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = next(line for line in server.stdout if line.startswith("Open")).split()[1]
            assert {post_score(url, id, 2) for id in read_results(course / "results")} == {200}
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.wait() == 0


def test_instructor_guide_commands_lead_from_kit_to_gradebook(tmp_path):
    course = make_course(tmp_path / "course", extra_rubric="")
    uploads = [
        SampleUpload(student, build_solution() | {"essay.txt": b"Because."}, late=student.number > 0)
        for student in STUDENTS
    ]
    downloads.write_download(downloads.make_canvas_download(uploads), course / "submissions.zip")
    (course / "gradebook.csv").write_bytes(downloads.make_canvas_gradebook(STUDENTS, points="12.00"))

    guide = (DOCS / "instructors.md").read_text().replace("cartpole_dqn", "signs")
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", guide, re.DOTALL | re.MULTILINE):
        if language == "toml":
            with (course / "assignments/signs/assignment.toml").open("a") as file:
                file.write(block)
        elif language == "csv":
            sheet_path = course / "results/extensions.csv"
            assert sheet_path.read_text("utf-8-sig").startswith(block.split("\n")[0])
            sheet_path.write_text(block)
        else:
            for program, *arguments in map(shlex.split, block.splitlines()):
                assert program == "grade"
                review_submissions(course) if arguments == ["review"] else run_grade(*arguments, cwd=course)

    assert "Due 2027-03-12 23:59 EST. Late work loses 10%" in (course / "kit/handout.md").read_text()
    scores = {
        row["ID"]: row["Homework 1 (3301)"] for row in parse_csv((course / "results/export/gradebook.csv").read_bytes())
    }
    assert [scores[student.canvas] for student in STUDENTS] == ["12", "12", "12", "9.6", "10.8"]
    with zipfile.ZipFile(course / "results/export/reports.zip") as reports:
        assert len(reports.namelist()) == len(STUDENTS)
    appealed = read_results(course / "results")["nameplain_41000"]
    assert (appealed["time_limit"], appealed["before_appeal"]["score"]) == (300, 12)
    assert "sid:0052000" in appealed["keys"]


def test_results_page_documents_every_key(tmp_path):
    page = (DOCS / "reference/results.md").read_text()
    results = json.loads((grade_sample_class(tmp_path).output / "results.json").read_text())
    submission = results["submissions"][-1]
    keys = {*results, *submission, *submission["items"][0], *submission["flags"][0]}
    assert {key for key in keys if f"`{key}`" not in page} == set()
