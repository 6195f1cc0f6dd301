"""Written answers and authors' names in a notebook."""

import base64

import pytest
from submission_course import (
    FIGURE,
    PDF,
    PNG,
    QUESTION,
    make_code_cell,
    make_markdown_cell,
    make_policy_cells,
    make_stdout_output,
)

from rlgrade.model.submission import Answer
from rlgrade.submissions.answers import count_sentences


def test_collect_answers_finds_nothing_in_skeleton(read_policy_notebook, assignments):
    submission = read_policy_notebook(assignments["notebook"].skeleton["policy.ipynb"])
    assert (submission.answers, submission.names, [flag.kind for flag in submission.flags]) == ({}, [], ["not-run"])


def test_collect_answers_returns_additions_per_heading(read_policy_notebook):
    submission = read_policy_notebook(
        make_policy_cells("To explore.\n\n# My own heading\n\n$$\nx\n$$", plot=[FIGURE, make_stdout_output("mean 3\n")])
    )
    assert submission.answers["why"] == Answer(text="To explore.\n\n# My own heading\n\n$$\nx\n$$")
    assert submission.answers["plot"] == Answer(text="```\nmean 3\n```", files={"figure-1.png": PNG})
    assert "baseline" not in submission.answers
    all_text = submission.answers["whole"]
    assert (
        "To explore." in all_text.text and "Why does" not in all_text.text and all_text.files == {"figure-1.png": PNG}
    )


@pytest.mark.parametrize(
    "replacement",
    [
        [make_markdown_cell(QUESTION + "*Your answer here.* To explore.")],
        [make_markdown_cell(QUESTION.rstrip() + " To explore.")],
        [make_markdown_cell(QUESTION), make_markdown_cell("To explore.")],
        [make_markdown_cell("## question 1\nTo explore.")],
        [make_markdown_cell(QUESTION), make_code_cell("To explore.")],
        [make_markdown_cell(QUESTION), make_code_cell("# To explore.")],
        [make_markdown_cell("To explore.")],
    ],
)
def test_collect_answers_finds_answer_in_any_cell(read_policy_notebook, replacement):
    edited = make_policy_cells()
    edited[3:4] = replacement
    text = read_policy_notebook(edited).answers["why"].text
    assert "To explore." in text and "Why does" not in text and "Your answer" not in text


def test_collect_answers_includes_figures_and_separate_report(read_policy_notebook):
    pasted = f"![](data:image/png;base64,{base64.b64encode(PNG).decode()}) and ![](curve.jpg)"
    assert read_policy_notebook(make_policy_cells(pasted), **{"curve.jpg": b"jpeg"}).answers["why"].files == {
        "curve.jpg": b"jpeg",
        "figure-1.png": PNG,
    }
    assert read_policy_notebook(make_policy_cells(), **{"answers.pdf": PDF}).answers["why"].files == {
        "answers.pdf": PDF
    }


def test_collect_answers_flags_too_many_sentences(read_policy_notebook):
    assert not read_policy_notebook(
        make_policy_cells("It explores, e.g. Up at 0.5. See Fig. 2 for $a. B$ and `x. Y`.")
    ).flags
    (flag,) = read_policy_notebook(make_policy_cells("It explores. It learns! It wins.")).flags
    assert flag.kind == "length" and "Question 1 has 3" in flag.message
    assert count_sentences("探索する。学習する。") == 2


def test_find_author_names_reads_string_constants(read_policy_notebook):
    assert read_policy_notebook(make_policy_cells(names=("Plain Name", " Second  Name "))).names == [
        "Plain Name",
        "Second Name",
    ]
    assert read_policy_notebook(
        [*make_policy_cells(), make_code_cell("student1, student2 = 'Last Word', input()")]
    ).names == ["Last Word"]
