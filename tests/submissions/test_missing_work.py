"""Work that appears to be missing is pending review if an unused file might contain it."""

import pytest
from downloads import make_zip, prefix_paths
from submission_course import (
    AGENT,
    LFS_POINTER,
    PACKAGE,
    PDF,
    PNG,
    README,
    SOLVED,
    list_blocker_kinds,
    make_code_notebook,
    make_notebook,
    make_policy_cells,
)

from rlgrade.submissions import from_files

CONFLICT = b"<<<<<<< HEAD\nx = 1\n=======\nx = 2\n>>>>>>> other\n"
UNREADABLE_FILES = {
    "q_agent.py:1 has the markers of a merge conflict": CONFLICT + AGENT,
    "merge conflict (line 2)": b'{"cells": [\n' + CONFLICT,
    "not valid JSON": make_code_notebook(AGENT.decode())[:-40],
    "Git LFS": LFS_POINTER,
    "a link": b'{"url": "https://drive.example/open?id=1", "doc_id": "1"}',
    "UTF-16": AGENT.decode().encode("utf-16"),
    "saved as UTF-16": AGENT.decode().encode("utf-16-be"),
    "a document": b"{\\rtf1\\ansi " + AGENT,
    "not plain text": make_zip({"word/document.xml": AGENT}),
    "a web page": b"\n<!DOCTYPE html><pre>" + AGENT,
    "cannot decode": b"# coding: none\n" + AGENT,
    "the limit for the code": AGENT + b"#" * 500_000,
}
POSSIBLE_WORK = {
    "attempt.py": b"def my_target(r):\n    return r\n",
    "q_agent": AGENT,
    "q_agent.docx": b"PK",
    "q_agent.py.rtf": b"{\\rtf1",
    "q_agent.ipynb.url": b"[InternetShortcut]",
    "q_agent.pdf": PDF,
    "solution.txt": AGENT,
    "link.html": b'<a href="https://colab.example/1">',
    "work.json": make_notebook(make_policy_cells()),
}


@pytest.mark.parametrize("cause", UNREADABLE_FILES)
def test_unreadable_required_file_blocks_with_cause(script, cause):
    submission = from_files("id", script, {"q_agent.py": UNREADABLE_FILES[cause]})
    assert list_blocker_kinds(submission) == ["unreadable"] and cause in submission.pending_reason


@pytest.mark.parametrize("cause", ["merge conflict (line 2)", "not valid JSON", "Git LFS", "a link"])
def test_unreadable_notebook_blocks_if_script_is_missing(script, cause):
    submission = from_files("id", script, {"work.ipynb": UNREADABLE_FILES[cause]})
    assert list_blocker_kinds(submission) == ["unreadable"] and cause in submission.pending_reason


def test_unreadable_helper_data_file_or_named_copy_blocks(script):
    for files in (
        {"q_agent.py": b"import nets\n" + AGENT, "nets.py": LFS_POINTER},
        {"q_agent.py": LFS_POINTER, "old/first_try.py": AGENT},
        SOLVED | {"best.pkl": LFS_POINTER},
    ):
        assert list_blocker_kinds(from_files("id", script, files)) == ["unreadable"]


@pytest.mark.parametrize("name", POSSIBLE_WORK)
def test_find_blockers_reports_skeleton_beside_possible_work(script, name):
    for edit in (b"", b'student1 = "Named"\n'):
        submission = from_files(
            "id", script, {"q_agent.py": edit + script.skeleton["q_agent.py"], name: POSSIBLE_WORK[name]}
        )
        assert list_blocker_kinds(submission) == ["unused"] and name in submission.pending_reason
    assert not from_files("id", script, SOLVED | {name: POSSIBLE_WORK[name]}).pending_reason


def test_find_blockers_accepts_solution_that_keeps_stubs(script):
    solved = script.skeleton["q_agent.py"].replace(b"    raise Not", b"    return 1\n    raise Not")
    assert not from_files("id", script, {"q_agent.py": solved, "scratch.py": b"x = 1"}).pending_reason


def test_find_blockers_accepts_submission_with_only_artifacts(script):
    artifacts = {"model.pt": b"\x80", "runs/events.out.tfevents.1": b"1", "log.csv": b"1", "curve.png": PNG}
    artifacts |= {"README.md": README, "empty.py": b"", "copy.py": script.skeleton["q_agent.py"]}
    artifacts |= prefix_paths(".ipynb_checkpoints", SOLVED) | {
        "model.zip": make_zip({"_stable_baselines3_version": b"2"})
    }
    for files in ({}, script.skeleton, script.files | artifacts):
        assert not from_files("id", script, files).blockers


def test_find_blockers_reports_pdf_only_without_reviewer(assignments):
    assert list_blocker_kinds(from_files("id", assignments["package"], {"report.pdf": PDF})) == ["unused"]
    assert not from_files("id", assignments["script"], {"report.pdf": PDF}).blockers


def test_find_blockers_reports_one_missing_file_beside_unused_file(assignments):
    files = {"hw/losses.py": PACKAGE["hw/losses.py"], "network.py": b"class Net:\n    pass\n"}
    assert "hw/model.py seems to be missing" in from_files("id", assignments["package"], files).pending_reason


def test_find_blockers_reports_unanswered_item_beside_unused_file(assignments):
    submission = from_files(
        "id", assignments["notebook"], {"policy.ipynb": make_notebook(make_policy_cells()), "answers.key": b"PK"}
    )
    assert list_blocker_kinds(submission) == ["unused"] and "answers.key" in submission.pending_reason
