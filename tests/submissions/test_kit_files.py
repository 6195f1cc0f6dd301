"""Distinguishing a kit's files from the student's."""

import pytest
from downloads import make_zip, write_download
from submission_course import OTHER_AGENT, PDF, README, SOLVED, is_clean

from rlgrade.submissions import from_directory, from_files


def test_is_kit_file_excludes_all_kit_files(script, tmp_path):
    kit_files = {
        "README.md": README,
        "requirements.txt": b"numpy",
        "pytest.ini": b"[pytest]",
        "checks/test_training.py": b"import rlgrade",
        "wheels/rlgrade-1-py3-none-any.whl": make_zip({"rlgrade/__init__.py": b""}),
        "report.html": b'<html><meta name="generator" content="rlgrade 1">',
        ".github/workflows/checks.yml": b"on: push",
        "__pycache__/q_agent.pyc": b"",
    }
    kit = {name: data.replace(b"\n", b"\r\n") for name, data in script.files.items()} | kit_files | SOLVED
    clean = from_files("id", script, SOLVED)
    assert from_directory("id", script, write_download(kit, tmp_path / "kit")) == clean
    stale = {"submission.zip": make_zip({"q_agent.py": OTHER_AGENT, "old.pdf": PDF, "kit.version": b"0123abcd"})}
    assert from_files("id", script, kit | stale) == clean


def test_hand_in_archive_counts_except_in_kit_run(script, tmp_path):
    packed = make_zip(SOLVED | {"kit.version": script.kit_version.encode()})
    kit = script.files | {"pytest.ini": b"", "submission.zip": packed}
    assert from_files("id", script, kit).files == SOLVED
    assert from_directory("id", script, write_download(kit, tmp_path / "kit")).files == script.skeleton
    assert from_files("id", script, {"submission.zip": packed}).notes == []


@pytest.mark.parametrize(
    "version_file", [{"kit.version": b"0123abcd"}, {"engine/kit.json": b'{"name":"x","version":"0123abcd"}'}]
)
def test_find_kit_version_gives_note_but_no_flag_for_older_kit(script, version_file):
    submission = from_files("id", script, SOLVED | version_file | {"tools.py": b"old = 1"})
    assert is_clean(submission) and "kit 0123abcd" in submission.notes[0]


@pytest.mark.parametrize(
    "name, data",
    [
        ("README.md", b"# Results\n\nI ran pytest, and the agent learns."),
        ("README.md", README + b"\nThe agent learns."),
        ("report.rst", b"The agent learns."),
        ("requirements_analysis.md", b"The agent learns."),
        ("requirements_analysis.txt", b"The agent learns."),
        ("license_plates.pdf", PDF),
    ],
)
def test_is_kit_file_excludes_reports_with_similar_names(script, name, data):
    assert from_files("id", script, SOLVED | {name: data}).attachments == {name: data}


@pytest.mark.parametrize(
    "name, data",
    [
        ("README.md", README.replace(b"Upload the archive.", b"Hand it in.")),
        ("handout.md", b"# An earlier handout"),
        ("requirements-dev.txt", b"numpy>=2\n-e .\n"),
        ("LICENSE.txt", b"Anyone may use this."),
    ],
)
def test_is_like_kit_file_lists_file_as_unused(script, name, data):
    submission = from_files("id", script, SOLVED | {name: data})
    assert (submission.attachments, submission.notes) == ({}, [f"Not used: {name}."])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_is_kit_file_accepts_files_saved_on_windows(script, encoding):
    texts = {"requirements.txt": "numpy==2.3\n", "README.md": README.decode()}
    files = {name: text.replace("\n", "\r\n").encode(encoding) for name, text in texts.items()}
    assert from_files("id", script, SOLVED | files) == from_files("id", script, SOLVED)
