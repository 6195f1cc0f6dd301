"""Damaged and malicious archives and directories."""

import gzip
import io
import os
import stat
import struct
import tarfile
import zipfile

import msgspec
import pytest
from downloads import make_tar, make_zip, prefix_paths, write_download
from hypothesis import given, settings
from hypothesis import strategies as st
from submission_course import PDF, SOLVED

from rlgrade.submissions import collection as gather
from rlgrade.submissions import from_directory, from_files


def read_problems(script, files):
    submission = from_files("id", script, SOLVED | files)
    assert submission.files == SOLVED and not submission.pending_reason
    return " ".join(submission.problems)


def make_zip_with_declared_size(size, name):
    """A zip whose one member says that it is this large."""
    data = make_zip({name: b"x"})
    offset = data.index(b"PK\x01\x02") + 24
    return data[:offset] + struct.pack("<I", size) + data[offset + 4 :]


ARCHIVED_FILES = prefix_paths("work", SOLVED | {"report.pdf": PDF})
ARCHIVES = [
    make_zip(ARCHIVED_FILES),
    make_tar(ARCHIVED_FILES, "w")[:3584],
    make_tar(ARCHIVED_FILES, "w:xz"),
    make_zip({"a.tar": make_tar(ARCHIVED_FILES, "w")}),
]


@pytest.mark.parametrize("pack", [make_zip, make_tar])
@pytest.mark.parametrize(
    "name", ["../q_agent.py", "/etc/q_agent.py", "a/../../q_agent.py", "C:\\q_agent.py", "..\\q_agent.py"]
)
def test_open_archive_rejects_path_traversal(script, pack, name):
    submission = from_files("id", script, {"a.zip": pack({name: SOLVED["q_agent.py"], "report.pdf": PDF})})
    assert (
        not submission.files
        and "leads out" in submission.problems[0]
        and list(submission.attachments) == ["report.pdf"]
    )


def test_open_archive_rejects_links(script):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        link = zipfile.ZipInfo("notes.txt")
        link.external_attr = (stat.S_IFLNK | 0o777) << 16
        archive.writestr(link, "../secret")
    assert "it is a link" in read_problems(script, {"a.zip": buffer.getvalue()})
    for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE):
        info = tarfile.TarInfo("notes.txt")
        info.type, info.linkname = kind, "../secret"
        assert "it is a link" in read_problems(script, {"a.tar": info.tobuf()})


@pytest.mark.skipif(os.name == "nt", reason="needs links and pipes")
def test_open_path_rejects_links_and_pipes(script, tmp_path):
    secret, directory = write_download(SOLVED, tmp_path / "secret"), write_download({}, tmp_path / "own")
    (directory / "q_agent.py").symlink_to(secret / "q_agent.py")
    (directory / "folder").symlink_to(secret)
    os.mkfifo(directory / "notes.txt")
    submission = from_directory("id", script, directory)
    assert not (submission.files or submission.hashes)
    assert (
        "folder, q_agent.py: it is a link" in submission.problems[0] and "not a regular file" in submission.problems[1]
    )


def test_open_archive_rejects_oversized_member_without_reading(script):
    assert "limit for one file is 100 MB" in read_problems(
        script, {"a.zip": make_zip_with_declared_size(2**30, "report.pdf")}
    )
    assert "limit of 2,048 MB" in read_problems(script, {"a.zip": make_zip_with_declared_size(2**32 - 2, "inner.zip")})
    info = tarfile.TarInfo("zeros")
    info.size = 2**32
    assert "limit of 2,048 MB" in read_problems(script, {"a.tgz": gzip.compress(info.tobuf())})
    assert "list of files" in read_problems(script, {"a.tgz": make_tar({"1" * 300_000: b""})})


def test_open_archive_limits_count_and_nesting(script):
    data = make_zip({"a.txt": b"deep"})
    assert "50 archives" in read_problems(script, {f"{n}.zip": data for n in range(51)})
    for _ in range(4):
        data = make_zip({"a.zip": data})
    assert "4 deep" in read_problems(script, {"a.zip": data})


def test_limits_exclude_junk_and_prefer_code(script, monkeypatch):
    monkeypatch.setattr(gather, "MAX_FILES", 2)
    scripts = {f"{n}.py": b"" for n in range(5)}
    junk = (
        prefix_paths("env/bin", scripts)
        | {"env/pyvenv.cfg": b""}
        | prefix_paths(".git", scripts)
        | prefix_paths("x/site-packages", scripts)
    )
    model = make_zip({"_stable_baselines3_version": b"2", "system_info.txt": b"Linux"})
    assert (
        read_problems(script, junk | {"a.zip": make_zip_with_declared_size(2**31, "model.pt"), "model.zip": model})
        == ""
    )
    assert "b.txt, c.txt: the limit" in read_problems(script, dict.fromkeys(["a.txt", "b.txt", "c.txt"], b"text"))


@pytest.mark.parametrize("data", [b"", b"not an archive", make_zip(SOLVED)[:-30], make_tar(SOLVED)[:100]], ids=len)
def test_open_archive_blocks_on_corrupt_archive(script, data):
    submission = from_files("id", script, {"work.zip": data})
    assert (
        submission.problems[0]
        == submission.pending_reason
        == "Could not use work.zip: the archive is damaged or incomplete."
    )
    assert "damaged" in read_problems(script, {"work.zip": data})


@pytest.mark.parametrize(
    "name",
    ["hw.tar-1.gz", "hw.tar (1).gz", "hw.tar(2).gz", "hw.tar 2.gz", "hw.tar.1.gz", "hw_tar.gz", "hw.tgz.1", "hw.gz"],
)
def test_is_archive_accepts_names_from_lms_and_browser(script, name):
    assert from_files("id", script, {name: make_tar(SOLVED)}).files == SOLVED


def test_is_archive_excludes_checkpoint_and_compressed_log(script):
    assert read_problems(script, {"best.pth.tar": b"\x80\2", "log.csv.gz": gzip.compress(b"1,2")}) == ""


@pytest.mark.parametrize("data", [b"Rar!\x1a\x07\0", make_zip(SOLVED, zipfile.ZIP_BZIP2)], ids=["rar", "bzip2"])
def test_open_archive_blocks_on_unsupported_format(script, data):
    assert "work.zip" in from_files("id", script, {"work.zip": data}).pending_reason


def test_sanitize_name_escapes_control_characters(script):
    submission = from_files("id", script, SOLVED | {"\x1b[2J\udcff.pdf": PDF})
    assert list(submission.attachments) == ["\\x1b[2J\\udcff.pdf"]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.sampled_from(ARCHIVES), st.lists(st.tuples(st.integers(0, 4000), st.binary(max_size=4)), min_size=1, max_size=3)
)
def test_open_archive_gives_code_or_problem_for_any_corruption(script, data, edits):
    for offset, replacement in edits:
        offset %= len(data)
        data = data[:offset] + replacement + data[offset + (len(replacement) or 9) :]
    submission = from_files("id", script, {"work.zip": data})
    assert (submission.files or submission.problems) and "rlgrade failed" not in submission.pending_reason
    msgspec.json.encode(submission)
