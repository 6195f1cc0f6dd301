"""Rendering questions and answers."""

import html
import re
import unicodedata

import pytest
from graded_course import make_png
from msgspec.structs import replace
from review.written_course import PLACEHOLDER

from rlgrade.course import BUILT_IN_COURSE, Course
from rlgrade.review.answers import render_answer, render_question_text
from rlgrade.review.attachments import SubmissionFiles
from rlgrade.submissions import from_files

COURSE = Course(BUILT_IN_COURSE)


def extract_text(page):
    """Return the characters in `page`, with a slash after each row of a formula."""
    text = html.unescape(re.sub(r'<(?:"[^"]*"|[^">])*>', "", str(page).replace("</mtr>", "/")))
    return re.sub(r"[\s\u2061-\u2064]", "", unicodedata.normalize("NFKC", text))


@pytest.mark.parametrize(
    ("name", "id", "expected"),
    [
        ("pong_reinforce", "maps_sense", "Do your maps make sense? Point to something in them."),
        ("pole_swingup", "discussion", "Why this reinforcement?"),
        ("mujoco_control", "loss_comparison", "losses"),
    ],
)
def test_render_question_text_uses_the_skeleton_or_the_handout(name, id, expected):
    bundle = COURSE[name].bundle
    question = render_question_text(bundle, next(item for item in bundle.spec.items if item.id == id)).striptags()
    assert expected in question and "Your answer" not in question and len(question) < 1000


def test_render_answer_works_without_original_files():
    bundle = COURSE["pole_swingup"].bundle
    item = next(item for item in bundle.spec.items if item.id == "discussion")
    filled = bundle.files["report.ipynb"].replace(PLACEHOLDER.encode(), b"As $x^2$ in plot.png.")
    current = from_files("earlier", bundle, bundle.skeleton | {"report.ipynb": filled, "plot.png": make_png()})
    for submission in (current, replace(current, originals={}, answer_notebooks={})):
        answer = render_answer(item, bundle, submission, SubmissionFiles(submission, str, hide_names=False))
        assert [extract_text(cell.prose) for cell in answer.cells] == ["Asx2inplot.png."]
        assert [file.name for file in answer.files] == ["plot.png"]
