"""Smoke tests of the commands, and of the libraries that otherwise only the browser tests import."""

import pytest
from tiny_course import COURSE, build_solution, grade_submissions, run_grade

from rlgrade.review.markup import MarkupRenderer


@pytest.mark.parametrize(("command", "option"), [([], "--no-train"), (["export"], "--scale"), (["review"], "--port")])
def test_help_lists_the_options(command, option):
    assert option in run_grade(*command, "--help").stdout


def test_invalid_option_gives_error_without_traceback():
    process = run_grade("review", "--port", "70000", code=2)
    assert "65535" in process.stderr and "Traceback" not in process.stderr


def test_grade_and_similar_process_class(tmp_path):
    submissions = {"right": build_solution(), "mistaken": build_solution("no_terminal_mask")}
    results = grade_submissions(tmp_path, submissions, "-j", 1)
    assert {id: result["score"] for id, result in results.items()} == {"right": 10, "mistaken": 6}
    process = run_grade("similar", tmp_path / "class", "-o", tmp_path / "out", "--course", COURSE.root)
    assert "2 submissions" in process.stdout


def test_validate_accepts_assignment():
    assert "signs is valid" in run_grade("validate", "--no-train", "-j", 1, "--course", COURSE.root).stdout


def test_markup_renders_maths_and_styles_without_scripts():
    html = MarkupRenderer().render_markdown("**Sure** $x^2$ <script>1</script>")
    assert ">Sure</" in html and "<math" in html and "<script" not in html
    html = MarkupRenderer().render_html("<style>b { color: red }</style><b>Sure</b><script>1</script>")
    assert "color:red" in html.replace(" ", "") and "<script" not in html
