"""The autograder's results at each visibility, the contents of its zip, and its resource estimate."""

import io
import json
import re
import shutil
import zipfile

import pytest
from tiny_course import COURSE, SIGNS, build_solution, patch_greedy, run_grade

from rlgrade.course import Course
from rlgrade.errors import CommandError
from rlgrade.files import write_tree
from rlgrade.gradescope.autograder import main, verify_reference
from rlgrade.gradescope.package import build_autograder_zip
from rlgrade.gradescope.resources import estimate_resources

SECRET = "0123456789abcdef" * 2
HIDDEN = "list(values) == [-5, -4, -1]"
LATE = '\n[late]\ndue = 2030-01-09T23:59:00\nzone = "America/Los_Angeles"\npoints = 1\n'


def edit_assignment(directory, old="", new="", suffix=""):
    shutil.copytree(COURSE.root, directory / "course")
    path = directory / "course/assignments/signs/assignment.toml"
    path.write_text(path.read_text().replace(old, new) + suffix)
    return Course(directory / "course")["signs"]


def unpack_autograder(directory, assignment=SIGNS, secret=SECRET):
    data = build_autograder_zip(assignment, secret, estimate_resources(assignment.bundle, True), True)
    zipfile.ZipFile(io.BytesIO(data)).extractall(directory / "source")
    return directory


def submit(root, files, **metadata):
    shutil.rmtree(root / "submission", ignore_errors=True)
    write_tree(root / "submission", files)
    (root / "submission_metadata.json").write_text(json.dumps({"created_at": "2030-01-11T09:00:00.3-08:00"} | metadata))
    main(root)
    return json.loads((root / "results/results.json").read_text())


def get_visible_text(results, *visibilities):
    tests = [test for test in results["tests"] if test["visibility"] in visibilities]
    return json.dumps([results["output"], tests], ensure_ascii=False)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return unpack_autograder(tmp_path_factory.mktemp("autograder"))


@pytest.fixture(scope="module")
def reference_results(root):
    return submit(root, build_solution())


def test_scores_are_withheld_until_published_and_omit_manual_items(reference_results):
    scores = [
        (test["name"], test["score"], test["max_score"], test["visibility"])
        for test in reference_results["tests"]
        if "score" in test
    ]
    assert scores == [
        ("The target", 4, 4, "after_published"),
        ("The greedy action", 2, 2, "after_published"),
        ("Learns to follow the sign", 4, 4, "after_published"),
    ]
    assert (reference_results["score"], reference_results["stdout_visibility"], reference_results["extra_data"]) == (
        10,
        "hidden",
        {"status": "complete"},
    )
    assert [test.get("status") for test in reference_results["tests"] if test["visibility"] == "visible"] == [
        None,
        *["passed"] * 3,
    ]
    assert {test["output_format"] for test in reference_results["tests"]} == {"text"}


def test_hidden_check_failure_is_invisible_before_publication_and_case_is_staff_only(root, reference_results):
    results = submit(root, patch_greedy(f"if {HIDDEN}: raise ValueError(f'smuggled {{values}}')"))
    assert get_visible_text(results, "visible") == get_visible_text(reference_results, "visible")
    assert results["score"] == 8
    assert "Values may be negative. (a hidden check)" in get_visible_text(results, "after_published")
    assert "The case is hidden" in get_visible_text(results, "after_published")
    assert "smuggled [" not in get_visible_text(
        results, "visible", "after_published"
    )  # Its own source line may be shown.
    assert "smuggled [-5.0" in get_visible_text(results, "hidden")


def test_visible_results_do_not_depend_on_secret(root, tmp_path):
    reset = "state, _ = env.reset()"
    probe = build_solution(
        "reference", (reset, "raise ValueError(''.join(str(env.reset()[0]) + str(random.random())))")
    )
    first, second = submit(root, probe), submit(unpack_autograder(tmp_path, secret="f" * 32), probe)
    assert "ValueError" in get_visible_text(first, "visible") and get_visible_text(
        first, "visible"
    ) == get_visible_text(second, "visible")
    assert get_visible_text(first, "after_published") != get_visible_text(second, "after_published")


def test_suspicion_is_staff_only_and_gives_no_score(root):
    results = submit(root, build_solution("hard_coded"))
    assert (results["score"], results["extra_data"]) == (-1, {"status": "pending"})
    assert "prior-knowledge" in get_visible_text(results, "hidden") and "earn 6 points" in get_visible_text(
        results, "hidden"
    )
    assert not re.search(
        "prior|hard-coded|before any training", get_visible_text(results, "visible", "after_published")
    )
    assert not re.search("waits|staff|final", get_visible_text(results, "visible"))


def test_ambiguous_submission_gives_no_score_and_visible_reason(root):
    results = submit(
        root, {"one.py": build_solution()["agent.py"], "two.py": build_solution("worst_action")["agent.py"]}
    )
    assert results["score"] == -1
    assert "one.py" in get_visible_text(results, "visible") and "two.py" in get_visible_text(results, "visible")


def test_unconfirmed_penalty_gives_no_score(tmp_path):
    assignment = edit_assignment(tmp_path, suffix="\n[penalties]\nimport = 1\n")
    results = submit(unpack_autograder(tmp_path, assignment), build_solution("reference", top="import packaging\n"))
    assert (results["score"], results["extra_data"]) == (-1, {"status": "pending"})
    assert "costs 1 point if a reviewer confirms it" in get_visible_text(results, "visible")
    assert "earn 10 points" in get_visible_text(results, "hidden") and "Penalty" not in get_visible_text(
        results, "after_published"
    )


def test_public_failure_is_visible_immediately(root):
    text = get_visible_text(submit(root, build_solution("worst_action")), "visible")
    assert "expected" in text and "known mistake" in text and "agent.py:" in text


def test_missing_code_scores_zero_with_reason(root):
    results = submit(root, {"notes.txt": b"nothing"})
    assert results["score"] == 0 and "agent.py" in get_visible_text(results, "visible")


@pytest.mark.system
def test_grader_error_gives_no_score_and_fails_build(tmp_path):
    (unpack_autograder(tmp_path) / "source/course/assignments/signs/checks/test_agent.py").write_text(
        "import absent_library"
    )
    results = submit(tmp_path, build_solution())
    assert (results["score"], results["extra_data"]) == (-1, {"status": "error"})
    assert "not your fault" in get_visible_text(results, "visible") and "absent_library" in get_visible_text(
        results, "hidden"
    )
    with pytest.raises(SystemExit, match="absent_library"):
        verify_reference(tmp_path)


def test_late_penalty_applies_unless_gradescope_due_date_is_later(tmp_path):
    unpack_autograder(tmp_path, edit_assignment(tmp_path, suffix=LATE))
    results = submit(tmp_path, build_solution(), assignment={"due_date": "2030-01-09T23:59:00.000000-08:00"})
    assert results["score"] == 8 == sum(test.get("score", 0) for test in results["tests"])
    assert (
        submit(tmp_path, build_solution(), users=[{"assignment": {"due_date": "2030-01-12T00:00:00Z"}}])["score"] == 10
    )


def test_late_submission_gives_no_score_if_free_days_may_apply(tmp_path):
    late = '\n[late]\ndue = 2026-03-01\nzone = "UTC"\npoints = 1\nfree_days = 2\n'
    results = submit(
        unpack_autograder(tmp_path, edit_assignment(tmp_path, suffix=late)),
        build_solution(),
        created_at="2026-03-02T12:00:00Z",
    )
    assert results["score"] == -1 and "free late days" in get_visible_text(results, "hidden")


def test_zip_contains_one_assignment_and_no_urls(tmp_path):
    edit_assignment(tmp_path)
    shutil.copytree(tmp_path / "course/assignments/signs", tmp_path / "course/assignments/other")
    process = run_grade("gradescope", "signs", "-o", tmp_path / "a.zip", "--course", tmp_path / "course")
    for text in ("0.5 CPU, 0.75GB RAM", "Timeout: 40 minutes", "Autograder points: 10.", "The report (2)"):
        assert text in process.stdout
    assert not (tmp_path / "a.zip").stat().st_mode & 0o077
    archive = zipfile.ZipFile(tmp_path / "a.zip")
    paths = [name.split("/") for name in archive.namelist() if name.startswith("course/")]
    assert {path[2] for path in paths if path[1] != "student_template"} == {"signs"}
    wheel = archive.read("requirements.txt").decode().split()[0].removeprefix("./")
    assert {name.split("/")[0].split("-")[0] for name in zipfile.ZipFile(archive.open(wheel)).namelist()} == {"rlgrade"}
    for name in ("setup.sh", "run_autograder", "requirements.txt", "constraints.txt"):
        assert not re.search(rb"://|\{\{|\r|\+cpu", archive.read(name))


@pytest.mark.parametrize(
    ("old", "new", "container", "can_finish"),
    [
        ("time_limit = 2", "time_limit = 32", "0.5 CPU, 0.75GB RAM", True),
        ("time_limit = 2", "time_limit = 53", "1.0 CPU, 1.5GB RAM", True),
        ("memory_mb = 256", "memory_mb = 2048", "2.0 CPU, 3.0GB RAM", True),
        ("time_limit = 2", "time_limit = 2000", "4.0 CPU, 6.0GB RAM", False),
    ],
)
def test_container_size_follows_limits(tmp_path, old, new, container, can_finish):
    resources = estimate_resources(edit_assignment(tmp_path, old, new).bundle, True)
    assert (str(resources.container), "cannot finish" not in str(resources)) == (container, can_finish)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"old": "memory_mb = 256", "new": "memory_mb = 8000"}, "Lower `memory_mb`"),
        ({"suffix": '[packages]\nabsent_library = "absent-library>=1"'}, "pip install"),
        ({"suffix": '[[items]]\nid = "x"\npoints = 0\nchecks = ["greedy*"]\nrequires = ["essay"]'}, "manual item"),
    ],
)
def test_build_zip_rejects_unsupported_assignment(tmp_path, change, cause):
    with pytest.raises(CommandError, match=cause):
        unpack_autograder(tmp_path, edit_assignment(tmp_path, **change))
