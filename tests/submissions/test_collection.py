"""Duplicate archive entries, and the limit on the number of entries."""

import io
import tarfile
import zipfile

import pytest
from downloads import make_tar, make_zip, prefix_paths, write_download
from submission_course import AGENT, OTHER_AGENT, SOLVED, list_blocker_kinds, read_submissions

from rlgrade.lms import layout
from rlgrade.submissions import collection as gather
from rlgrade.submissions import from_files

pytestmark = pytest.mark.filterwarnings("ignore:Duplicate name")


def make_zip_from_entries(entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in entries:
            archive.writestr(name, data)
    return buffer.getvalue()


def make_tar_from_entries(entries):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in entries:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


@pytest.mark.parametrize("pack", [make_zip_from_entries, make_tar_from_entries])
@pytest.mark.parametrize(
    "names",
    [
        ("q_agent.py", "q_agent.py"),
        ("./hw/q_agent.py", "hw//q_agent.py"),
        ("hw\\q_agent.py", "hw/q_agent.py"),
        ("\u00e9/q_agent.py", "e\u0301/q_agent.py"),
    ],
)
def test_collect_files_blocks_on_different_entries_of_one_name(script, pack, names):
    for contents in ([AGENT, script.skeleton["q_agent.py"]], [OTHER_AGENT, AGENT]):
        submission = from_files("id", script, {"work.zip": pack(zip(names, contents, strict=True))})
        assert submission.files == SOLVED and list_blocker_kinds(submission) == ["versions"]
        assert any("There are different files named" in note for note in submission.notes)
    submission = from_files("id", script, {"work.zip": pack((name, AGENT) for name in names)})
    assert submission.files == SOLVED and not (submission.pending_reason or submission.notes)


@pytest.mark.parametrize(("name", "is_held"), [("best.pkl", True), ("report.pdf", True), ("scratch.py", False)])
def test_collect_files_blocks_only_on_used_duplicates(script, name, is_held):
    archive = make_zip_from_entries([("q_agent.py", AGENT), (name, b"1"), (name, b"2")])
    assert bool(from_files("id", script, {"work.zip": archive}).pending_reason) == is_held


@pytest.mark.parametrize(
    "name", ["one/q_agent.py", "one_1_assignsubmission_file/q_agent.py", "one_501_9001_q_agent.py"]
)
def test_collect_files_blocks_only_owner_of_duplicates_in_class_archive(script, tmp_path, name):
    entries = [(name, AGENT), (name, script.skeleton["q_agent.py"]), (name.replace("one", "two"), AGENT)]
    (tmp_path / "class.zip").write_bytes(make_zip_from_entries(entries))
    submissions = read_submissions(tmp_path / "class.zip", script).values()
    assert [list_blocker_kinds(submission) for submission in submissions] == [["versions"], []]


@pytest.mark.parametrize("pack", [make_zip, make_tar])
@pytest.mark.parametrize("directory", [".", "logs", ".git"])
def test_collect_files_rejects_archive_over_entry_limit(script, monkeypatch, pack, directory):
    monkeypatch.setattr(gather, "MAX_ENTRIES", 10)
    logs = prefix_paths(directory, {f"{number}.log": b"" for number in range(10)})
    assert "the limit of 10 entries" in from_files("id", script, {"work.zip": pack(SOLVED | logs)}).pending_reason


def test_collect_files_rejects_directory_over_entry_limit(script, monkeypatch, tmp_path):
    for module in (gather, layout):
        monkeypatch.setattr(module, "MAX_ENTRIES", 10)
    files = SOLVED | {f"{number}.py": b"" for number in range(10)}
    (submission,) = read_submissions(write_download(files, tmp_path / "work"), script).values()
    assert "the limit of 10 files" in submission.pending_reason
