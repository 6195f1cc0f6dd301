"""Properties of a whole submission."""

import subprocess
import sys

import pytest
from downloads import PACKAGINGS
from hypothesis import given, settings
from hypothesis import strategies as st
from submission_course import AGENT, LFS_POINTER, PACKAGE, PDF, SOLVED, is_clean, make_code_notebook, make_course

from rlgrade import source
from rlgrade.submissions import from_files


def read_sources(files):
    return {name: source.read_code_cells(name, data) for name, data in files.items()}


DIRECTORIES = st.sampled_from(["", "src/", "old/configs/"])
STEMS = st.sampled_from(["q_agent", "nets", "README", "requirements_2", "results", "report", "best", "handout"])
SUFFIXES = st.sampled_from(
    ["", ".py", ".ipynb", ".md", ".txt", ".pdf", ".json", ".toml", ".ini", ".lock", ".pkl", ".zip", ".png", ".html"]
)
CONTENTS = st.sampled_from(
    [
        b"",
        b"I ran pytest.",
        b"import nets\n" + AGENT,
        LFS_POINTER,
        b"\x80\0",
        make_code_notebook("%%writefile nets.py\nx = 1"),
    ]
)


@pytest.mark.parametrize("package", PACKAGINGS)
@pytest.mark.parametrize("name, files", [("script", SOLVED), ("package", PACKAGE)])
def test_from_files_reads_same_code_from_any_packaging(assignments, name, files, package):
    submission = from_files("id", assignments[name], package(files))
    assert read_sources(submission.files) == read_sources(files) and is_clean(submission)


def test_from_files_attaches_report_as_fallback_answer(script):
    reports = {"report.pdf": PDF, "README.md": b"What I tried."}
    submission = from_files("id", script, SOLVED | reports | {"copy/report.pdf": PDF, "empty.txt": b""})
    assert submission.attachments == reports == submission.answers["training"].files


def test_from_files_keeps_report_without_code(script):
    submission = from_files("id", script, {"report.pdf": PDF})
    assert (submission.files, submission.problems) == ({}, ["q_agent.py was not submitted."])
    assert submission.answers["training"].files == {"report.pdf": PDF}


def test_assemble_submission_turns_exception_into_blocker(script, monkeypatch):
    monkeypatch.setattr("rlgrade.submissions.assembly.find_static_flags", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in from_files("id", script, SOLVED).pending_reason


def test_from_directory_imports_no_heavy_library(tmp_path):
    make_course(tmp_path)
    program = """import sys, pathlib
from rlgrade.course import Course
from rlgrade.submissions import from_directory
assignment = Course(pathlib.Path(sys.argv[1]))["notebook"]
assert from_directory("id", assignment.bundle, assignment.public_dir).files
print({"yaml", "IPython", "nbformat", "numpy"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path]).strip() == b"set()"


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.sampled_from(["script", "notebook", "package"]),
    st.dictionaries(st.tuples(DIRECTORIES, STEMS, SUFFIXES).map("".join), CONTENTS, max_size=12),
)
def test_from_files_uses_or_lists_every_file(assignments, name, files):
    submission = from_files("id", assignments[name], files)
    words = " ".join(submission.notes + submission.problems).split()
    listed = {word.rstrip(".,:") for word in words}
    assert files.keys() <= submission.hashes.keys() | listed
    assert submission.hashes.keys() <= files.keys()
