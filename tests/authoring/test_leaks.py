"""Refusing to release a kit that would reveal a solution."""

import shutil

import pytest
from course.marked_notebooks import NBGRADER, OTTER
from tiny_course import COURSE, run_grade

from rlgrade.authoring.build import build_derived_files
from rlgrade.authoring.release import release_kit
from rlgrade.course import Course, markers
from rlgrade.errors import CommandError
from rlgrade.files import write_tree


@pytest.mark.parametrize(
    ("file", "data", "location"),
    [
        ("assignments/signs/helper.py", b"\nx = 42 # SOLUTION\n", "helper.py, line 2"),
        ("assignments/signs/notes.md", b"=== BEGIN MARK SCHEME ===\n", "notes.md, line 1"),
        ("assignments/signs/notes.txt", "a\n**SOLUTION** 42".encode("utf-16"), "notes.txt, line 2"),
        ("assignments/signs/checks/more.py", b"### BEGIN HIDDEN TESTS\n### END HIDDEN TESTS", "more.py, line 1"),
        ("assignments/signs/demo.ipynb", NBGRADER, "demo.ipynb, cell 1, line 1"),
        ("assignments/signs/demo.ipynb", OTTER, "demo.ipynb, metadata"),
        ("student_template/plot.R", b"x <- 42 # SOLUTION", "plot.R, line 1"),
    ],
    ids=["provided", "markdown", "utf-16", "check", "solution-cell", "metadata", "template"],
)
def test_release_rejects_marker_outside_reference(course, file, data, location):
    write_tree(course, {file: data})
    with pytest.raises(CommandError, match=location):
        release_kit(Course(course)["signs"], course / "kit")
    assert not (course / "kit").exists()


def test_validate_rejects_marker_without_reference(course):
    shutil.copy(course / "reference/signs/agent.py", course / "assignments/signs")
    shutil.rmtree(course / "reference")
    assert "agent.py, line" in run_grade("validate", "--no-train", cwd=course, code=1).stdout


def test_release_rejects_reference_without_markers(course):
    solution = markers.build_solution("agent.py", COURSE["signs"].reference_files["agent.py"])
    write_tree(course, {"reference/signs/agent.py": solution, "assignments/signs/agent.py": solution})
    with pytest.raises(CommandError, match="the whole solution"):
        release_kit(Course(course)["signs"], course / "kit")


def test_release_requires_starter_for_file_that_cannot_be_stripped(course):
    rubric = course / "assignments/signs/assignment.toml"
    rubric.write_text(rubric.read_text().replace('files = ["agent.py"', 'files = ["agent.py", "settings.yaml"'))
    solution = b"size: 1\nrate: 42  # SOLUTION\n"
    write_tree(course, {"reference/signs/settings.yaml": solution, "assignments/signs/settings.yaml": solution})
    with pytest.raises(CommandError, match=r"settings\.yaml, line 2.*starter"):
        release_kit(Course(course)["signs"], course / "kit")
    write_tree(course, {"graders/signs/starter/settings.yaml": b"rate: 0\r\n"})
    for path, data in build_derived_files(Course(course)["signs"]).items():
        path.write_bytes(data)
    release_kit(Course(course)["signs"], course / "kit")
    assert (course / "kit/settings.yaml").read_bytes() == b"rate: 0\r\n"
