"""Updating a kit directory without losing an instructor's work."""

import shutil
import subprocess

import pytest
from tiny_course import COURSE

from rlgrade.authoring.kit_directory import write_kit
from rlgrade.authoring.release import release_kit
from rlgrade.course import Course
from rlgrade.errors import CommandError
from rlgrade.files import read_tree, write_tree

FIRST_RELEASE = {"agent.py": b"todo\n", "README.md": b"read\n", "old/data.txt": b"1\n"}
SECOND_RELEASE = {"agent.py": b"to do\n", "README.md": b"read\n", "new.txt": b"2\n"}


def run_git(directory, *commands):
    for command in commands:
        subprocess.run(["git", *command.split()], cwd=directory, check=True, capture_output=True)


def commit_all(directory):
    run_git(directory, "init", "add -A", "-c user.name=test -c user.email=test@example.org commit -m kit")


@pytest.fixture
def kit(tmp_path):
    write_kit(tmp_path / "kit", "signs", FIRST_RELEASE)
    commit_all(tmp_path / "kit")
    return tmp_path / "kit"


def test_write_kit_overwrites_committed_edits_and_keeps_other_files(kit):
    write_tree(kit, {"NOTES.md": b"notes", "README.md": b"edited", "agent.py": b"edited"})
    commit_all(kit)
    assert write_kit(kit, "signs", SECOND_RELEASE) == {
        "NOTES.md": "Kept",
        "README.md": "Changed",
        "agent.py": "Changed",
        "new.txt": "Added",
        "old/data.txt": "Removed",
    }
    assert read_tree(kit) == SECOND_RELEASE | {"NOTES.md": b"notes"} and not (kit / "old").exists()


@pytest.mark.parametrize("is_repository", [True, False])
def test_write_kit_needs_no_commit_of_unedited_release(kit, is_repository):
    if not is_repository:
        shutil.rmtree(kit / ".git")
    write_tree(kit, {"agent.py": b"todo\r\n"})
    assert write_kit(kit, "signs", SECOND_RELEASE)["agent.py"] == "Changed"
    assert write_kit(kit, "signs", SECOND_RELEASE | {"new.txt": b"3"}) == {"new.txt": "Changed"}


@pytest.mark.parametrize("state", ["unstaged", "staged", "no_repository"])
@pytest.mark.parametrize("name", ["agent.py", "README.md", "old/data.txt", "new.txt", "new.txt/inner", "notes é.md"])
def test_write_kit_refuses_uncommitted_file(kit, name, state):
    write_tree(kit, {name: b"edited"})
    if state == "staged":
        run_git(kit, "add -A")
    elif state == "no_repository":
        shutil.rmtree(kit / ".git")
    with pytest.raises(CommandError, match=name):
        write_kit(kit, "signs", SECOND_RELEASE)
    assert read_tree(kit) == FIRST_RELEASE | {name: b"edited"}


def test_write_kit_refuses_ignored_file_only_if_it_would_be_replaced(kit):
    write_tree(kit, {".git/info/exclude": b"*.txt\n", "new.txt": b"ignored", "log.txt": b"ignored"})
    with pytest.raises(CommandError, match="git: new.txt. "):
        write_kit(kit, "signs", SECOND_RELEASE)
    (kit / "new.txt").unlink()
    write_kit(kit, "signs", SECOND_RELEASE)
    assert read_tree(kit) == SECOND_RELEASE | {"log.txt": b"ignored"}


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_write_kit_refuses_edit_that_git_status_omits(kit, flag):
    run_git(kit, f"update-index {flag} agent.py")
    write_tree(kit, {"agent.py": b"edited"})
    with pytest.raises(CommandError, match="agent.py"):
        write_kit(kit, "signs", SECOND_RELEASE)


def test_write_kit_refuses_damaged_repository(kit):
    (kit / ".git/HEAD").unlink()
    with pytest.raises(CommandError, match="git failed"):
        write_kit(kit, "signs", SECOND_RELEASE)
    assert read_tree(kit) == FIRST_RELEASE


def test_write_kit_swaps_file_and_directory(kit):
    files = {"old": b"file", "agent.py/inner": b"directory"}
    write_kit(kit, "signs", files)
    assert read_tree(kit) == files


@pytest.mark.parametrize("files", [SECOND_RELEASE, {"old/data.txt": b"2\n"}], ids=["removed", "changed"])
def test_write_kit_does_not_follow_symbolic_link(kit, tmp_path, files):
    (kit / "old").rename(tmp_path / "outside")
    (kit / "old").symlink_to(tmp_path / "outside")
    commit_all(kit)
    write_kit(kit, "signs", files)
    assert read_tree(tmp_path / "outside") == {"data.txt": b"1\n"}


def test_write_kit_refuses_kit_of_other_assignment(kit):
    with pytest.raises(CommandError, match="the kit of signs"):
        write_kit(kit, "other", SECOND_RELEASE)


def test_write_kit_accepts_new_repository(tmp_path):
    write_tree(tmp_path, {"README.md": b"first"})
    commit_all(tmp_path)
    write_kit(tmp_path, "signs", FIRST_RELEASE)
    assert read_tree(tmp_path) == FIRST_RELEASE


def test_write_kit_refuses_unrelated_repository(tmp_path):
    write_tree(tmp_path, {"solution.py": b"first"})
    commit_all(tmp_path)
    with pytest.raises(CommandError, match="not empty"):
        write_kit(tmp_path, "signs", FIRST_RELEASE)


def test_release_kit_updates_kit_without_manifest_and_lists_changes(tmp_path):
    course, kit = shutil.copytree(COURSE.root, tmp_path / "course"), tmp_path / "kit"
    release_kit(Course(course)["signs"], kit)
    (kit / "engine/.released.json").unlink()
    write_tree(kit, {"extra.txt": b"from an earlier release", "engine/rlgrade-0.1.0-py3-none-any.whl": b"old"})
    commit_all(kit)
    for path in course.glob("*/signs/agent.py"):
        path.write_text("# A hint.\n" + path.read_text())
    assert release_kit(Course(course)["signs"], kit)[:4] == [
        "Changed agent.py, which students edit",
        "Changed engine/kit.json",
        "Removed engine/rlgrade-0.1.0-py3-none-any.whl",
        "Kept these files, which are not part of the release: extra.txt.",
    ]
    assert release_kit(Course(course)["signs"], kit)[-1] == f"The kit in {kit} is up to date."
