"""The sample class of `grade demo`."""

import re
import shutil
from types import SimpleNamespace

import pytest
from tiny_course import COURSE, read_results, run_grade

from rlgrade.course import BUILT_IN_COURSE, Course
from rlgrade.course.demo_class import build_demo_files, read_demo_class
from rlgrade.errors import CommandError
from rlgrade.grading.demo import DEMO_COURSE
from rlgrade.submissions import from_files

TINY_CLASS = """
absent = ["away"]
late = { due = 2027-03-12 23:59:00, zone = "UTC", points = 1 }
parts = { greedy = "    return int(np.argmax([...])))" }

[submissions.marked]
marks = { essay = 1.5 }
comments = { essay = "Say why." }
parts = { greedy = "best = max(values)\\nreturn list(values).index(best)" }

[submissions.late]
base = "marked"
hours_late = 3

[submissions.damaged]
damaged = true
"""


def make_course_with_demo(directory, text):
    course = Course(shutil.copytree(COURSE.root, directory / "course"))
    (course.root / "graders/signs/demo.toml").write_text(text)
    return course


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """One grading by a plain `grade demo`, outside any course."""
    directory = tmp_path_factory.mktemp("demo")
    stdout = run_grade("demo", cwd=directory).stdout
    output_directory = directory / "results"
    return SimpleNamespace(
        stdout=stdout,
        results=read_results(output_directory),
        read_page=lambda name: (output_directory / name).read_text(),
    )


@pytest.mark.content
def test_demo_gives_expected_scores(demo):
    assert {name: (result["status"], result["score"]) for name, result in demo.results.items()} == {
        "full_marks": ("complete", 20),
        "named_mistake": ("complete", 16),
        "faulty_line": ("complete", 17),
        "training_diagnosis": ("complete", 9),
        "held_controller": ("pending", 10),
        "copied_pair_original": ("complete", 20),
        "copied_pair_renamed": ("complete", 19),
        "late_work": ("complete", 18),
        "unmarked_answer": ("pending", 17),
    }


@pytest.mark.content
def test_demo_prints_the_extras_and_the_page_to_open(demo):
    assert dict(re.findall(r"^  (\w+) +(.+)$", demo.stdout, re.MULTILINE)) == {
        "cartpole_dqn": "torch",
        "mujoco_control": "mujoco, torch",
        "pole_swingup": "box2d",
        "pong_dqn": "torch",
        "pong_reinforce": "tensorflow",
    }
    assert demo.stdout.endswith("Open results/index.html\n")


@pytest.mark.content
def test_demo_names_one_mistake(demo):
    mistakes = [
        (name, mistake["id"])
        for name, result in demo.results.items()
        for item in result["items"].values()
        for mistake in item["mistakes"]
    ]
    assert mistakes == [("named_mistake", "no_terminal_case")]


@pytest.mark.content
def test_demo_highlights_faulty_line(demo):
    report = demo.read_page("reports/faulty_line.html")
    assert "np.random.randint(0, action_count - <mark>1</mark>)" in report


@pytest.mark.content
def test_demo_diagnoses_training(demo):
    findings = demo.results["training_diagnosis"]["items"]["training"]["findings"]
    assert [finding["kind"] for finding in findings] == ["too-random"]


@pytest.mark.content
def test_demo_flags_only_hard_coded_controller(demo):
    flags = [(name, flag["kind"]) for name, result in demo.results.items() for flag in result["flags"]]
    assert flags == [("held_controller", "prior-knowledge")]


@pytest.mark.content
def test_demo_finds_only_the_copied_pair(demo):
    page = demo.read_page("similar.html")
    assert {name for name in demo.results if name in page} == {"copied_pair_original", "copied_pair_renamed"}


@pytest.mark.content
def test_demo_report_has_a_replay(demo):
    assert "data:image/webp" in demo.read_page("reports/full_marks.html")


@pytest.mark.content
def test_demo_course_is_valid(tmp_path):
    stdout = run_grade("validate", "--course", shutil.copytree(DEMO_COURSE, tmp_path / "course")).stdout
    assert "mountain_car is valid" in stdout
    assert "calibrat" not in stdout


def test_demo_trains_scores_and_compares_custom_class(tmp_path):
    output_directory = tmp_path / "out"
    run_grade("demo", "-j", 1, "-o", output_directory, "--course", make_course_with_demo(tmp_path, TINY_CLASS).root)
    results = read_results(output_directory)
    scores = {id: (result["status"], result["score"]) for id, result in results.items()}
    assert scores == {"marked": ("complete", 11.5), "late": ("complete", 9), "damaged": ("pending", 0)}
    assert results["marked"]["items"]["essay"]["comment"] == "Say why."
    for expected_text in ("./similar.html", "Late (1)", "Submitted nothing (1)", "the archive is damaged"):
        assert expected_text in (output_directory / "index.html").read_text()


def test_demo_notebook_is_not_flagged_as_unexecuted():
    assignment = Course(BUILT_IN_COURSE)["pong_reinforce"]
    files = build_demo_files(assignment, read_demo_class(assignment))["reference"]
    assert not from_files("sample", assignment.bundle, files).flags


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("[submissions.one]\nbase = 'nothing'", "neither in the catalogue"),
        ("[submissions.one]\nmarks = { essay = 3 }", "within its points"),
        ("[submissions.one]\nparts = { rule = 'pass' }", r"not in \[parts\]"),
        ("parts = { rule = 'absent' }\n[submissions.one]\nparts = { rule = 'pass' }", "exactly once"),
    ],
)
def test_demo_class_rejects_invalid_definition(tmp_path, text, expected_error):
    course = make_course_with_demo(tmp_path, text)
    with pytest.raises(CommandError, match=expected_error):
        build_demo_files(course["signs"], read_demo_class(course["signs"]))
