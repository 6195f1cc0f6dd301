"""Decoding, parsing and converting scripts."""

import pytest
from submission_course import AGENT, is_clean, make_code_cell, make_markdown_cell, make_notebook

from rlgrade import source
from rlgrade.submissions import from_files


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize(
    "header", ["# é 日本語\n".encode(), b"\xef\xbb\xbf", b"# coding: latin-1\n# \xe9\n", b"# \xe9\n", b"\n\n# \x93\n"]
)
def test_code_file_decodes_source_like_python(script, header, newline):
    submission = from_files("id", script, {"q_agent.py": (header + AGENT).replace(b"\n", newline)})
    assert is_clean(submission) and source.to_calibration_outline(
        "a.py", submission.files["q_agent.py"]
    ) == source.to_calibration_outline("a.py", AGENT)


@pytest.mark.parametrize(
    "data, prefix",
    [
        (b"x = 1\ny = 2\0\n" + AGENT, "q_agent.py:2: source code"),
        (AGENT.replace(b"EPISODES = 500", b"EPISODES = 500\nx = = 1"), "q_agent.py:9: invalid syntax"),
    ],
    ids=["null", "syntax"],
)
def test_code_file_reports_syntax_error_with_location(script, data, prefix):
    submission = from_files("id", script, {"q_agent.py": data})
    assert submission.problems[0].startswith(prefix) and not (submission.flags or submission.pending_reason)


def test_code_file_converts_notebook_to_script(script):
    submission = from_files(
        "id", script, {"colab.ipynb": make_notebook([make_code_cell("!pip install x"), make_code_cell(AGENT.decode())])}
    )
    assert is_clean(submission) and source.to_calibration_outline(
        "a.py", submission.files["q_agent.py"]
    ) == source.to_calibration_outline("a.py", AGENT)


def test_notebook_for_script_is_also_a_support_file(script):
    submission = from_files(
        "id",
        script,
        {
            "colab.ipynb": make_notebook(
                [make_markdown_cell("Mine"), make_code_cell(AGENT.decode()), make_code_cell("!ls")]
            )
        },
    )
    assert list(submission.files) == ["q_agent.py"]
    assert source.read_code_cells("a.ipynb", submission.support_files["q_agent.py.ipynb"]) == {2: AGENT.decode(), 3: ""}
