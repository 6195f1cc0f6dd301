"""`grade new`."""

import subprocess

import pytest
from tiny_course import run_grade

from rlgrade.authoring.build import find_stale_files
from rlgrade.authoring.new import copy_built_in, create_assignment
from rlgrade.course import BUILT_IN_COURSE, Course
from rlgrade.errors import CommandError
from rlgrade.files import read_tree, write_tree


@pytest.mark.content
def test_new_creates_valid_assignment_and_never_replaces_one(tmp_path):
    run_grade("new", "cliff", cwd=tmp_path)
    assert "cliff is valid" in run_grade("validate", cwd=tmp_path).stdout
    assert "already exists" in run_grade("new", "cliff", cwd=tmp_path, code=2).stderr


@pytest.mark.parametrize("existing", [None, b"notes.txt", b"notes.txt\r\n# .secret\r\n/kit/\r\n"])
def test_new_gitignore_keeps_sources_and_excludes_private_files(tmp_path, existing):
    if existing:
        write_tree(tmp_path, {".gitignore": existing, "notes.txt": b"notes"})
    create_assignment(tmp_path, "cliff").load_secret()
    gitignore = (tmp_path / ".gitignore").read_bytes()
    create_assignment(tmp_path, "lake")
    assert (tmp_path / ".gitignore").read_bytes() == gitignore and gitignore.startswith(existing or b"")
    write_tree(tmp_path, {"assignments/lake/map.csv": b"1", "assignments/lake/maps.zip": b"1"})
    sources = {".gitignore"}
    for tree in ("assignments", "reference", "graders", "student_template"):
        sources |= {path.relative_to(tmp_path).as_posix() for path in (tmp_path / tree).rglob("*") if path.is_file()}
    private = [".secret", "results/marks.csv", "demo/index.html", "kit/agent.py", "submissions/one/agent.py"]
    private += ["submissions (1).zip", "export.tar.gz", "gradebook.csv", "upload/cliff-autograder.zip"]
    write_tree(tmp_path, dict.fromkeys(private, b"private"))
    tracked = subprocess.check_output("git init -q && git add -A && git ls-files", shell=True, cwd=tmp_path, text=True)
    assert set(tracked.splitlines()) == sources


@pytest.mark.parametrize("original", Course(BUILT_IN_COURSE).assignments)
def test_copy_built_in_is_built_and_calibrated_under_any_name(tmp_path, original):
    copy = copy_built_in(tmp_path, "week-3", original)["week-3"]
    assert (
        not find_stale_files(copy)
        and copy.bundle.calibrations["quick"].scenarios
        and not copy.bundle.stale_scenarios["quick"]
    )
    assert copy.bundle.hidden_checks == read_tree(BUILT_IN_COURSE / "graders" / original / "checks")


def test_new_accepts_built_in_name_only_for_copy(tmp_path):
    with pytest.raises(CommandError, match="grade new pong_dqn --from pong_dqn"):
        create_assignment(tmp_path, "pong_dqn")
    with pytest.raises(CommandError, match="cartpole_dqn, "):
        copy_built_in(tmp_path, "mine", "pong")
    assert not list(tmp_path.iterdir())
    assert "public until" in run_grade("new", "pong_dqn", "--from", "pong_dqn", cwd=tmp_path).stdout
    assert list(Course(tmp_path).assignments) == ["pong_dqn"]
