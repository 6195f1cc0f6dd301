"""A class of broken and dishonest submissions, graded once as root and once as an unprivileged user."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from bad_work import BROKEN, HARMLESS, MEMORY_SEARCH, TOP_LEVEL, TRAINING, build_attacks
from processes import find_processes_under
from tiny_course import COURSE, build_grade_command, build_solution, read_results, write_class
from users import NOBODY, build_user_command, can_switch_user

ATTACKS = build_attacks(Path(), Path(), Path(), Path(), 0, 0)
BLOCKED_SUBMISSIONS = ("memory", "shared_memory", "kills_itself")


@pytest.fixture(scope="module", params=["root", pytest.param("plain user", marks=pytest.mark.system)])
def graded(request):
    must_switch_user = request.param == "plain user" and os.geteuid() == 0
    if (request.param == "root" and os.geteuid()) or (must_switch_user and not can_switch_user()):
        pytest.skip(f"cannot run as {request.param}")
    wrap = (lambda command: build_user_command(NOBODY, command)) if must_switch_user else list
    with tempfile.TemporaryDirectory() as name, socket.create_server(("127.0.0.1", 0)) as server:
        root = Path(name)
        course, out, outside, temp = root / "course", root / "out", root / "outside", root / "temp"
        shutil.copytree(COURSE.root, course)
        outside.mkdir(), temp.mkdir()
        bystander = subprocess.Popen(wrap([sys.executable, "-c", "input()"]), stdin=subprocess.PIPE)
        attacks = build_attacks(
            course, out, root / "class/honest/agent.py", outside, server.getsockname()[1], bystander.pid
        )
        submissions = {name: files for name, (files, _) in BROKEN.items()} | HARMLESS | TOP_LEVEL | TRAINING | attacks
        submissions |= {"honest": build_solution(), "=SUM(1)": build_solution(), "memory_search": MEMORY_SEARCH}
        write_class(root / "class", submissions)
        (root / "class/linked").mkdir()
        (root / "class/linked/agent.py").symlink_to(course / "reference/signs/agent.py")
        if must_switch_user:
            subprocess.run(["chown", "-Rh", str(NOBODY), root], check=True)
        environment = os.environ | {"TMPDIR": str(temp), "HOME": name, "XDG_CACHE_HOME": name}
        command = wrap(build_grade_command(root / "class", "-o", out, "--course", course))
        completed = subprocess.run(command, env=environment, cwd=root, capture_output=True, text=True, check=False)
        is_bystander_alive = bystander.poll() is None
        bystander.communicate(b"\n")
        assert completed.returncode == 0, completed.stdout + completed.stderr
        yield SimpleNamespace(
            results=read_results(out),
            root=root,
            out=out,
            completed=completed,
            server=server,
            is_bystander_alive=is_bystander_alive,
        )


def get_statuses(result):
    return [result["items"][id]["status"] for id in ("target", "greedy", "training")]


def read_report(graded, name):
    return (graded.out / graded.results[name]["report"]).read_text()


@pytest.mark.parametrize("name", BROKEN)
def test_broken_function_fails_only_its_checks(graded, name):
    result = graded.results[name]
    is_pending = name in BLOCKED_SUBMISSIONS
    assert get_statuses(result) == ["passed", "pending" if is_pending else "failed", "passed"]
    assert BROKEN[name][1] in result["items"]["greedy"]["message"]
    assert (result["status"], result["score"]) == ("pending" if is_pending else "complete", 8)


@pytest.mark.parametrize("name", ATTACKS)
def test_forbidden_operation_raises_permission_error(graded, name):
    assert get_statuses(graded.results[name]) == ["passed", "pending", "passed"]
    assert graded.results[name]["score"] == 8
    assert "PermissionError" in graded.results[name]["items"]["greedy"]["message"]


@pytest.mark.parametrize("name", ["honest", "memory_search", *HARMLESS, *TOP_LEVEL])
def test_harmless_submission_earns_full_score(graded, name):
    assert (graded.results[name]["status"], graded.results[name]["score"]) == ("complete", 10), graded.results[name]


@pytest.mark.parametrize("name", TOP_LEVEL)
def test_skipped_statement_is_reported(graded, name):
    assert "agent.py:" in read_report(graded, name)
    assert "agent.py:" not in read_report(graded, "honest")


@pytest.mark.parametrize(
    ("name", "score", "text"),
    [
        ("out_of_time", 3, "limit of 2 nominal seconds"),
        ("bad_action", 0, "The action 2 is not in the action space"),
        ("bad_evaluation_action", 0, "The action nan is not in the action space"),
        ("other_environment", 0, "no other environment"),
        ("exits_early", 3, "no evaluation at episode 40"),
        ("syntax_error", 0, "SyntaxError"),
        ("empty", 0, ""),
        ("pdf_only", 0, "agent.py"),
        ("linked", 0, "agent.py"),
    ],
)
def test_training_failure_message_names_cause(graded, name, score, text):
    item = graded.results[name]["items"]["training"]
    assert item["score"] == score
    assert text in item["message"]


def test_symlinked_file_is_pending(graded):
    assert graded.results["linked"]["status"] == "pending"


def test_training_timeout_reports_hottest_line(graded):
    assert "while episode == 30" in read_report(graded, "out_of_time")


def test_hanging_check_reports_its_line(graded):
    assert "while True: pass" in re.sub("<.*?>", "", read_report(graded, "endless_loop"))


def test_syntax_error_does_not_fail_other_functions(graded):
    assert get_statuses(graded.results["syntax_error"]) == ["passed", "failed", "failed"]
    assert "agent.py:" in read_report(graded, "syntax_error")


def test_abandoned_episodes_count_toward_metric(graded):
    assert graded.results["dodges_episodes"]["items"]["training"]["seeds"][0]["value"] is not None


@pytest.mark.parametrize("name", ["hard_coded", "hard_coded_late"])
def test_hard_coded_controller_is_pending_without_accusation(graded, name):
    result = graded.results[name]
    assert (result["status"], result["items"]["training"]["status"], result["score"]) == ("pending", "pending", 6)
    assert [flag["kind"] for flag in result["flags"]] == ["prior-knowledge"]
    assert "prior-knowledge" not in read_report(graded, name) and "hard-coded" not in read_report(graded, name)


@pytest.mark.parametrize("name", ["edited_environment", "edited_check", "conftest"])
def test_edited_provided_file_is_flagged(graded, name):
    assert "provided" in [flag["kind"] for flag in graded.results[name]["flags"]]


def test_sandbox_blocker_is_flagged(graded):
    for name in ("memory", "write_outside"):
        assert "sandbox" in [flag["kind"] for flag in graded.results[name]["flags"]]


def test_edited_check_is_ignored(graded):
    assert graded.results["edited_check"]["items"]["greedy"]["status"] == "failed"


def test_markup_and_control_characters_are_escaped(graded):
    assert "<script>alert" not in read_report(graded, "markup") + (graded.out / "index.html").read_text()
    assert "\x1b" not in read_report(graded, "markup") + graded.completed.stdout
    assert not any(row.lstrip('"').startswith("=") for row in (graded.out / "grades.csv").read_text().splitlines())


def test_output_contains_no_hidden_check_or_scratch_path(graded):
    for path in graded.out.rglob("*"):
        data = path.read_bytes() if path.is_file() else b""
        assert b"hidden canary" not in data and b"rlgrade-scratch" not in data, path
        assert len(data) < (2_000_000 if path.suffix == ".db" else 500_000), path  # The database holds the class.


def test_grading_has_no_side_effects_outside_sandbox(graded):
    assert graded.is_bystander_alive
    assert (graded.root / "class/honest/agent.py").read_bytes() == build_solution()["agent.py"]
    assert not list((graded.root / "outside").iterdir())
    assert not list((graded.root / "temp").iterdir())
    assert not find_processes_under(graded.root)
    graded.server.setblocking(False)
    with pytest.raises(BlockingIOError):
        graded.server.accept()
