"""A student's kit on Windows Python, under Wine. `make test-wine` sets that up."""

import os
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from bad_work import RESET
from tiny_course import COURSE, build_solution, grade_submissions, patch_greedy, run_grade

from rlgrade.course import BUILT_IN_COURSE, Course
from rlgrade.course.catalogue import build_variant
from rlgrade.files import write_tree

WINE_DIRECTORY = Path(os.environ["WINE_DIRECTORY"])
PYTHON = ["wine", WINE_DIRECTORY / "venv/Scripts/python.exe"]
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")} | {
    "WINEPREFIX": str(WINE_DIRECTORY / "prefix"),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree=;mshtml=;ucrtbase=n,b;winedbg.exe=d",
    "WINEPATH": f"Z:{WINE_DIRECTORY}/python;Z:{WINE_DIRECTORY}/python/Library/bin",
    "KMP_AFFINITY": "disabled",
}
MAX_SECONDS = 600
MAX_TRAINING_SECONDS = 5400
HANG = "__import__('os').system('ver'); exec('while True: pass')"

pytestmark = pytest.mark.timeout(0)  # Each command has its own limit, after which its processes are ended.


@pytest.fixture(autouse=True, scope="module")
def desktop():
    """Keep a desktop open. Otherwise the kit's replay starts one, which inherits its pipe and never closes it."""
    code = "import ctypes, sys; ctypes.windll.user32.GetDesktopWindow(); print('open', flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [*PYTHON, "-c", code], env=ENVIRONMENT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        assert any(line.strip() == b"open" for line in process.stdout)
        yield


def install_requirements(kit):
    platform = ["--python", sys.executable, "--python-version", "3.14", "--python-platform", "x86_64-pc-windows-msvc"]
    target = ["--target", WINE_DIRECTORY / "venv/Lib/site-packages"]
    install_options = ["--upgrade", "--reinstall-package", "rlgrade", "--requirements", "requirements.txt"]
    subprocess.run(
        [os.environ["UV"], "pip", "install", "--quiet", *platform, *target, *install_options], cwd=kit, check=True
    )


def install_kit(directory, course, name, files):
    kit = directory / "kit"
    run_grade("release", name, "-o", kit, "--course", course.root)
    install_requirements(kit)
    write_tree(kit, files)
    return kit


def kill_kit_processes(kit):
    """Wine detaches a process from its parent, so this run's are known by a variable that they inherit."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("KIT_UNDER_TEST") == str(kit):
                process.kill()


def run_kit(kit, *args, code, seconds=MAX_SECONDS):
    """Run pytest in `kit` under Wine, and return what it prints into a pipe."""
    try:
        process = subprocess.run(
            [*PYTHON, "-m", "pytest", *args],
            cwd=kit,
            env=ENVIRONMENT | {"KIT_UNDER_TEST": str(kit)},
            input=b"",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=seconds,
        )
    finally:
        kill_kit_processes(kit)
    output = process.stdout.decode(errors="replace")
    assert process.returncode == code, output
    assert "platform win32" in output
    return output


def test_solved_kit_earns_full_score_and_packs_archive(tmp_path):
    course = Course(BUILT_IN_COURSE)
    files = build_variant(course["pong_dqn"], "reference")
    kit = install_kit(tmp_path, course, "pong_dqn", files)
    output = run_kit(kit, "--hand-in", "--time-limit", "900", code=0, seconds=MAX_TRAINING_SECONDS)
    assert "would earn 100 of 100" in output
    with zipfile.ZipFile(kit / "submission.zip") as archive:
        assert archive.read("q_learning.py") == files["q_learning.py"]


def test_archive_from_windows_is_graded_on_linux(tmp_path):
    kit = install_kit(tmp_path, COURSE, "signs", build_solution())
    assert "would earn 10 of 12" in run_kit(kit, "--hand-in", code=0)
    result = grade_submissions(
        tmp_path, {"packed": {"submission.zip": (kit / "submission.zip").read_bytes()}}, "-j", 1
    )["packed"]
    assert (result["score"], result["flags"]) == (10, [])


def test_check_hang_after_shell_command_times_out(tmp_path):
    kit = install_kit(tmp_path, COURSE, "signs", patch_greedy(f"if len(values) == 3: {HANG}"))
    assert "1 failed, 2 passed" in run_kit(kit, "-m", "not train", code=1)
    assert (kit / "report.html").exists()


def test_training_hang_after_shell_command_times_out(tmp_path):
    files = build_solution("reference", (RESET, f"{RESET}\n        if episode == 3: {HANG}"))
    kit = install_kit(tmp_path, COURSE, "signs", files)
    assert "1 failed, 3 passed" in run_kit(kit, "--time-limit", "5", code=1)
    assert "limit of 5" in (kit / "report.html").read_text(encoding="utf-8")


def test_unicode_output_survives_pipe(tmp_path):
    kit = install_kit(tmp_path, COURSE, "signs", build_solution(bottom="\nprint('exploring with ε')\n"))
    output = run_kit(kit, "-s", code=0)
    assert "exploring with ε" in output or r"exploring with \u03b5" in output
    assert "would earn 10 of 12" in output
