"""Splitting a directory or archive into submissions."""

import os

import pytest
from downloads import make_zip, prefix_paths, write_download
from submission_course import AGENT, PACKAGE, PDF, SOLVED, make_notebook

from rlgrade.lms.cohort import open_cohort

UNRECOGNIZED_PROGRAM = b"import nets\n\ndef something_else():\n    return 1\n"


@pytest.mark.parametrize("name, wrapper", [("class", "."), ("class.zip", "."), ("class.tar.gz", "a/b"), ("class", "a")])
def test_split_uploads_uses_or_lists_every_entry(read_cohort, name, wrapper):
    files = (
        prefix_paths("folder", SOLVED) | prefix_paths("clone", SOLVED | {".git/HEAD": b""}) | {"empty/.DS_Store": b""}
    )
    files |= {
        "packed.zip": make_zip(SOLVED),
        "loose.py": AGENT,
        "loose.pdf": PDF,
        "pdf_only.pdf": PDF,
        "corrupt.zip": b"?",
    }
    submissions, cohort = read_cohort(prefix_paths(wrapper, files | {"notes.txt": b"mine", ".DS_Store": b""}), name)
    assert cohort.ids == ["clone", "corrupt", "empty", "folder", "loose", "packed", "pdf_only"]
    assert cohort.unattributed == ["notes.txt"]
    assert [id for id, submission in submissions.items() if submission.files != SOLVED] == [
        "corrupt",
        "empty",
        "pdf_only",
    ]
    assert {submission.assignment for submission in submissions.values()} == {"script"}
    assert submissions["empty"].problems[0] == "No files were submitted." and list(
        submissions["loose"].attachments
    ) == ["loose.pdf"]


def test_split_uploads_tolerates_output_directory_and_skeleton(read_cohort, script):
    files = prefix_paths("a", SOLVED) | prefix_paths("b", SOLVED) | prefix_paths("out", SOLVED) | script.skeleton
    _, cohort = read_cohort(files | prefix_paths("earlier", {"results.json": b"{}", "index.html": b""}))
    assert (cohort.ids, cohort.unattributed) == (["a", "b", "q_agent"], ["earlier"])


@pytest.mark.parametrize(
    "files, name, subpath, id",
    [
        (SOLVED | {"report.pdf": PDF, "old/q_agent.py": AGENT}, "one", "", "one"),
        (prefix_paths("wrapper", SOLVED) | {"report.pdf": PDF}, "one.zip", "", "one"),
        (prefix_paths("one/wrapper", SOLVED), "class", "", "one"),
        ({"one.py": AGENT, "two.py": AGENT}, "class", "one.py", "one"),
        (PACKAGE, "one", "", "one"),
        (SOLVED | {"checks/test_agent.py": b"", "pytest.ini": b"", "a.py": AGENT, "b.py": AGENT}, "kit", "", "kit"),
    ],
)
def test_split_uploads_detects_single_submission(read_cohort, files, name, subpath, id):
    submissions, _ = read_cohort(files, name, subpath=subpath)
    assert list(submissions) == [id] and submissions[id].files and not submissions[id].problems


def test_split_uploads_detects_class_in_directory_named_like_package(read_cohort):
    assert read_cohort(prefix_paths("hw/a", PACKAGE) | prefix_paths("hw/b", PACKAGE), "class.zip")[1].ids == ["a", "b"]


@pytest.mark.skipif(os.name == "nt", reason="needs links")
def test_split_uploads_lists_symlink_without_following(read_cohort, tmp_path):
    write_download({}, tmp_path / "class").joinpath("linked").symlink_to(write_download(SOLVED, tmp_path / "elsewhere"))
    submissions, _ = read_cohort(prefix_paths("a", SOLVED))
    assert not submissions["linked"].files and "link" in submissions["linked"].pending_reason


@pytest.mark.parametrize(
    "files",
    [
        {"mine.py": UNRECOGNIZED_PROGRAM},
        {"mine.ipynb": make_notebook([{"cell_type": "code", "source": UNRECOGNIZED_PROGRAM.decode()}])},
        {
            "mine.py": UNRECOGNIZED_PROGRAM,
            "nets.py": b"x = 1",
            "report.pdf": PDF,
            "plots/curve.png": b"png",
            "config.yaml": b"a: 1",
        },
        prefix_paths("mine", {"main.py": UNRECOGNIZED_PROGRAM}),
    ],
)
def test_split_uploads_uses_only_entry_point_of_known_assignment(script, tmp_path, files):
    with open_cohort(write_download(files, tmp_path / "folder"), {"script": script}) as cohort:
        assert (cohort.ids, cohort.unattributed) == (["mine"], [])
        submission = cohort.read_submission("mine")
    assert submission.files["q_agent.py"] == UNRECOGNIZED_PROGRAM and not submission.pending_reason
    assert ("nets.py" in submission.files) == ("nets.py" in files)
