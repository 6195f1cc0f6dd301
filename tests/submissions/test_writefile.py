"""Files that `%%writefile` cells create."""

import pytest
from submission_course import AGENT, SOLVED, make_code_cell, make_code_notebook, make_notebook, make_policy_cells

from rlgrade.submissions import from_files


@pytest.mark.parametrize(
    "line",
    [
        "%%writefile q_agent.py",
        "%%file ./q_agent.py",
        "\n%%writefile '/content/drive/My Drive/q_agent.py'",
    ],
)
def test_extract_written_files_supplies_required_file(script, line):
    files = {"work.ipynb": make_code_notebook(f"{line}\n{AGENT.decode()}", "!python q_agent.py")}
    for other_files in ({}, script.skeleton):
        submission = from_files("id", script, files | other_files)
        assert (
            submission.files == SOLVED and not submission.pending_reason and list(submission.hashes) == ["work.ipynb"]
        )


def test_extract_written_files_appends_and_overwrites_in_order(script):
    data = make_code_notebook(
        "%%writefile q_agent.py\nold = 1",
        "%%writefile q_agent.py\nimport nets",
        f"%%writefile q_agent.py --append\n{AGENT.decode()}",
        "%%writefile nets.py\nsize = 1",
        "%%writefile configs/a.yaml\nsize: 1",
    )
    submission = from_files("id", script, {"hw/work.ipynb": data})
    assert submission.files == {"q_agent.py": b"import nets\n" + AGENT, "nets.py": b"size = 1\n"}
    assert submission.support_files == {"configs/a.yaml": b"size: 1\n"}


def test_extract_written_files_supplies_helper_of_required_notebook(assignments):
    data = make_notebook(
        [
            make_code_cell("%%writefile nets.py\nsize = 1"),
            make_code_cell("import nets"),
            *make_policy_cells("To explore."),
        ]
    )
    submission = from_files("id", assignments["notebook"], {"policy.ipynb": data})
    assert submission.files["nets.py"] == b"size = 1\n" and not submission.pending_reason


def test_submitted_file_takes_precedence_over_written_file(script):
    stale = make_code_notebook("%%writefile q_agent.py\n" + AGENT.decode().replace("0.9 *", "0.5 *"))
    assert from_files("id", script, SOLVED | {"work.ipynb": stale}).files == SOLVED
