"""A student's kit, run by a real pytest."""

import io
import json
import os
import random
import re
import shutil
import subprocess
import sys
import zipfile
from email import message_from_bytes

import pytest
from bad_work import RESET
from IPython.core.formatters import DisplayFormatter
from packaging.requirements import Requirement
from tiny_course import COURSE, build_solution, grade_submissions, patch_greedy, run_grade

from rlgrade.authoring.release import release_kit
from rlgrade.authoring.wheel import build_kit_wheel
from rlgrade.course import BUILT_IN_COURSE, Course
from rlgrade.files import write_tree
from rlgrade.kit import check


@pytest.fixture
def kit(tmp_path):
    release_kit(COURSE["signs"], tmp_path / "kit")
    return tmp_path / "kit"


def run_pytest(kit, files, *args, exit_code, **options):
    write_tree(kit, files)
    process = subprocess.run(
        [sys.executable, "-m", "pytest", *args], cwd=kit, capture_output=True, text=True, **options
    )
    assert process.returncode == exit_code, process.stdout + process.stderr
    return process.stdout


def test_skeleton_run_lists_stubs(kit):
    output = run_pytest(kit, {}, exit_code=1)
    assert "compute the target" in output and "choose the best action" in output
    assert "4 to do" in output and "FAILURES" not in output


def test_practice_score_matches_graded_archive(kit, tmp_path):
    files = build_solution() | {"report.txt": b"Exploring helps."}
    output = run_pytest(kit, files, "--seeds", "4", "--cores", "1", "--hand-in", exit_code=0)
    assert "would earn 10 of 12" in output and "median 10, range 10 to 10" in output and "instructor's run" in output
    assert "you submit" not in output
    assert "data:image/webp" in (kit / "report.html").read_text()
    assert sorted(zipfile.ZipFile(kit / "submission.zip").namelist()) == ["agent.py", "kit.version", "report.txt"]
    kit_files = {str(path.relative_to(kit)): path.read_bytes() for path in kit.rglob("*") if path.is_file()}
    results = grade_submissions(
        tmp_path, {"packed": {"submission.zip": kit_files["submission.zip"]}, "whole_kit": kit_files}
    )
    assert [(result["score"], result["flags"]) for result in results.values()] == [(10, [])] * 2


@pytest.mark.parametrize("mode", [[], ["--in-process"]])
def test_failure_shows_mistake_location_and_output(kit, mode):
    files = build_solution(
        "no_terminal_mask", ("    return reward +", "    print('looking', done)\n    return reward +")
    )
    output = run_pytest(kit, files, "-m", "not train", *mode, exit_code=1)
    for text in ("expected 0   got 0.5", "after the episode has ended", "agent.py:13", "looking True", "1 deselected"):
        assert text in output


@pytest.mark.system
def test_parallel_and_serial_runs_give_same_results(kit, tmp_path):
    barrier_code = f"""import os, time
if __name__ == "__main__":
    open(os.path.join({str(tmp_path)!r}, f"run-{{os.getpid()}}"), "w")
    while sum(name.startswith("run-") for name in os.listdir({str(tmp_path)!r})) < 2:
        time.sleep(0.01)
    print("evaluation 0%\\revaluation", __import__("random").random())
"""
    options = "-m", "train", "--seeds", "2", "--time-limit", "100", "-s"
    parallel_output = run_pytest(kit, build_solution(top=barrier_code), *options, "--cores", "2", exit_code=0)
    assert "data:image/webp" in (kit / "report.html").read_text()
    serial_output = run_pytest(kit, {}, *options, "--cores", "1", exit_code=0)
    assert re.findall("evaluation .*", parallel_output) == re.findall("evaluation .*", serial_output) != []
    assert "\\r" not in parallel_output and "0%" not in parallel_output


def test_passing_partial_run_does_not_write_report(kit):
    output = run_pytest(kit, build_solution("no_terminal_mask"), "-k", "greedy", exit_code=0)
    assert "would earn" not in output and not (kit / "report.html").exists()


def test_check_displays_report_in_notebook(kit, monkeypatch, capsys):
    write_tree(kit, build_solution(top="from rlgrade.kit import check\ncheck()\n"))
    monkeypatch.chdir(kit / "checks")
    html = DisplayFormatter().format(check("-m 'not train'"))[0]["text/html"]
    assert html.startswith("<iframe") and "Follow the sign" in html and html.count("<") == 2
    output = capsys.readouterr().out
    assert "All 3 checks pass" in output and "Training was not run, and is worth 4 points" in output


def test_release_renders_handout_as_html(course, tmp_path):
    with open(course / "assignments/signs/handout.md", "a") as handout:
        handout.write("\n| Policy | Value |\n|---|---|\n| $\\pi(a|s)$ | $Q^*$ |\n\n![The sign](figures/sign.svg)\n")
    write_tree(course / "assignments/signs", {"figures/sign.svg": b"<svg/>"})
    release_kit(Course(course)["signs"], tmp_path / "kit")
    page = (tmp_path / "kit/handout.html").read_text()
    assert page.rpartition("<tr>")[2].count("<td>") == page.count("<math") == 2
    assert 'src="data:image/svg+xml' in page


@pytest.mark.system
def test_hang_fails_one_check_and_timeout_writes_report(kit):
    run_pytest(kit, patch_greedy("while len(values) == 3: pass"), "-m", "not train", exit_code=1)
    slow = build_solution("reference", (RESET, f"{RESET}\n        while episode == 3: pass"))
    output = run_pytest(kit, slow, "--time-limit", "1.5", exit_code=1)
    assert "1 failed, 3 passed" in output and "limit of 1.5 nominal seconds" in output and "Stack of" not in output
    assert re.search(r"Time used: 1\.\d nominal seconds \([\d.]+ CPU seconds\)\. The limit is 1\.5 ", output)
    assert "while episode == 3" in (kit / "report.html").read_text()


def test_pdb_stops_in_student_frame(kit):
    output = run_pytest(
        kit, patch_greedy("mine = 'found me'; 1 / 0"), "--pdb", "-k", "greedy", input="p mine\nc\n", exit_code=1
    )
    assert "(Pdb) 'found me'" in output


def test_kit_runs_without_fork_or_linux_modules(kit, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, signal, sys, psutil, subprocess, random\n"
        "del os.fork, os.sched_getaffinity, os.O_PATH, signal.SIGALRM\n"
        "sys.modules.update(fcntl=None, resource=None, pyseccomp=None)\n"
    )
    output = run_pytest(kit, build_solution(), exit_code=0, env={"PYTHONPATH": f"{tmp_path}:{BUILT_IN_COURSE}"})
    assert "would earn 10 of 12" in output


@pytest.fixture
def course(tmp_path):
    return shutil.copytree(COURSE.root, tmp_path / "course")


@pytest.mark.content
@pytest.mark.parametrize("is_stale", [False, True])
def test_report_shows_reference_band_unless_calibration_is_stale(course, tmp_path, is_stale):
    if is_stale:
        rubric = course / "assignments/signs/assignment.toml"
        rubric.write_text(rubric.read_text().replace("episodes = 40", "episodes = 30"))
        run_grade("build", cwd=course)
    run_grade("release", "signs", "--course", course, cwd=tmp_path)
    run_pytest(tmp_path / "kit", build_solution(), "-m", "train", exit_code=0)
    report = (tmp_path / "kit/report.html").read_text()
    assert ('class="band"' in report, "has changed" in report) == (not is_stale, is_stale)


@pytest.mark.system
def test_large_file_is_stored_once_and_readable(course, tmp_path):
    table = random.Random(0).randbytes(2**21)
    write_tree(course / "assignments/signs", {"data/table.bin": table})
    kit = tmp_path / "kit"
    run_grade("release", "signs", "-o", kit, "--course", course)
    assert (kit / "data/table.bin").read_bytes() == table
    assert get_directory_size(kit) - len(table) < len(table) / 2  # Random bytes do not compress, so a copy would show.

    files = patch_greedy(f"assert open('data/table.bin', 'rb').read()[-8:] == {table[-8:]!r}")
    output = run_pytest(kit, files, "-m", "not train", "--hand-in", exit_code=0)
    assert "would earn 6 of 12" in output and "table.bin" not in output
    assert grade_submissions(tmp_path, {"reader": files}, "--no-train", "-j", 1, course=course)["reader"]["score"] == 6
    assert (tmp_path / "out/results.db").exists() and get_directory_size(tmp_path / "out") < len(table) / 2

    write_tree(kit, {"data/table.bin": b"changed"})
    run_pytest(kit, files, exit_code=pytest.ExitCode.USAGE_ERROR)


def get_directory_size(directory):
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def list_kit_requirements(course, python=f"3.{sys.version_info.minor}"):
    wheel = zipfile.ZipFile(io.BytesIO(build_kit_wheel(Course(course)["signs"]).data))
    assert not any(name.startswith("rlgrade/lms") for name in wheel.namelist())
    [metadata] = (wheel.read(name) for name in wheel.namelist() if name.endswith("METADATA"))
    requirements = map(Requirement, message_from_bytes(metadata).get_all("Requires-Dist"))
    return {
        requirement.name
        for requirement in requirements
        if not requirement.marker or requirement.marker.evaluate({"python_version": python})
    }


NOTEBOOK = json.dumps({"cells": [{"cell_type": "code", "source": "%matplotlib inline\nimport IPython.display"}]})


@pytest.mark.content
@pytest.mark.parametrize(
    ("file", "text", "added"),
    [
        ("plot.py", "def plot():\n    import matplotlib.pyplot", {"matplotlib"}),
        ("plot.py", "import pylab, pyparsing, scipy, absent_library", {"matplotlib", "pyparsing"}),
        ("checks/helper.py", "from tqdm import trange", {"tqdm"}),
        ("explore.ipynb", NOTEBOOK, {"ipython"}),
        ("lake.py", "from gymnasium.envs.toy_text import FrozenLakeEnv", {"pygame-ce"}),
        ("assignment.toml", '[scenarios.pole]\nrun = "agent.py"\nenv = "CartPole-v1"\nsteps = 9', {"pygame-ce"}),
        ("assignment.toml", '[scenarios.pole]\nrun = "agent.py"\nenv = "InvertedPendulum-v5"\nsteps = 9', set()),
        ("assignment.toml", '[late]\ndue = 2030-01-09\nzone = "UTC"\npoints = 1', {"python-dateutil", "tzdata"}),
    ],
)
def test_wheel_requires_engine_library_only_if_assignment_uses_it(course, file, text, added):
    base_requirements = list_kit_requirements(course)
    with open(course / "assignments/signs" / file, "a") as changed:
        changed.write(text)
    assert list_kit_requirements(course) - base_requirements == added


def test_wheel_requires_ruff_only_on_newer_python():
    assert list_kit_requirements(COURSE.root, "3.99") - list_kit_requirements(COURSE.root) == {"ruff"}


def test_release_refuses_to_overwrite_work(tmp_path):
    kit = tmp_path / "kit"
    run_grade("release", "signs", "-o", kit, "--course", COURSE.root)
    assert "up to date" in run_grade("release", "signs", "-o", kit, "--course", COURSE.root).stdout
    (kit / "agent.py").write_text("# Work\n")
    assert "not empty" in run_grade("release", "signs", "-o", kit, "--course", COURSE.root, code=2).stderr


def edit_grader_record(kit, **changes):
    path = kit / "engine/kit.json"
    contents = json.loads(path.read_bytes())
    contents["grader"] |= changes
    path.write_text(json.dumps(contents))


def test_compatibility_problems_appear_last_and_in_report(kit):
    edit_grader_record(kit, python=[3, 11], modules=["numpy", "gymnasium", "random", "itertools"])
    bottom = """
try:
    import wandb
except ImportError:
    import tensorboardX
def unused():
    import seaborn.objects, helper
    from google.colab import drive
    from itertools import batched
    return np.load("saved/table.npy")
"""
    other_files = {"helper.py": b"import yaml", "saved/table.npy": b"\x93NUMPY", "draft.py": b"x = 1", "log.bin": b"1"}
    environment = {"env/pyvenv.cfg": b"", "env/bin/tool.py": b"x = 1"}
    output = run_pytest(
        kit, build_solution(bottom=bottom) | other_files | environment, "--hand-in", "-m", "not train", exit_code=0
    )
    warnings = output.partition("Read this before you submit")[2]
    report = (kit / "report.html").read_text()
    for text in ("seaborn", "helper.py:1", "itertools.batched", "names saved/table.npy", "graded: draft.py."):
        assert text in warnings and text in report
    for text in ("wandb", "tensorboardX", "google", "`helper`", "log.bin", "tool.py", "README"):
        assert text not in warnings
    assert "seaborn" in run_pytest(kit, {}, "-k", "no_such_check", exit_code=5)


def test_hand_in_packs_archive_that_holds_work(kit, tmp_path):
    with zipfile.ZipFile(kit / "writing.zip", "w") as archive:
        archive.writestr("essay.txt", "Exploring helps.")
    run_pytest(kit, build_solution(), "--hand-in", "-m", "not train", exit_code=0)
    assert "writing.zip" in zipfile.ZipFile(kit / "submission.zip").namelist()


def test_unsupported_platform_gives_one_line_error(kit, tmp_path):
    edit_grader_record(kit, libraries=[{"name": "tensorflow", "allowed": ">=99"}])
    write_tree(kit, {"newer.py": b"import platform\nplatform.python_version_tuple = lambda: ('3', '15', '0')"})
    command = [sys.executable, "-c", "import newer, pytest, sys; sys.exit(pytest.main([]))"]
    process = subprocess.run(command, cwd=kit, capture_output=True, text=True)
    remedy = "make the virtual environment again with Python 3.14"
    sentence = f"This assignment needs tensorflow>=99, which is not made for Python 3.15 or later, so {remedy}."
    assert (process.returncode, (process.stdout + process.stderr).strip()) == (4, f"ERROR: {sentence}")


def test_timeout_in_pytest_ini_is_overridden(kit):
    settings = {"pytest.ini": (kit / "pytest.ini").read_bytes() + b"timeout = 0.01\n"}
    assert "would earn 10 of 12" in run_pytest(kit, build_solution() | settings, exit_code=0)


@pytest.mark.system
def test_pytest_timeout_stops_run_and_writes_report(kit):
    sleeping_files = build_solution("reference", (RESET, f"{RESET}\n        __import__('time').sleep(60)"))
    output = run_pytest(kit, sleeping_files, "-m", "train", "--time-limit", "100", "--timeout", "2", exit_code=1)
    assert "stopped by pytest-timeout" in output and (kit / "report.html").exists()
    assert "so there is no total" in output and "would earn" not in output


@pytest.mark.system
@pytest.mark.parametrize("mode", [[], ["-s", "--in-process"]])
def test_unicode_output_survives_pipe_with_code_page(kit, mode):
    files = build_solution("no_terminal_mask", top="print('ε → 0')\n") | {"черновик.py": b"x = 1"}
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    output = run_pytest(kit, files, *mode, exit_code=1, env=environment, encoding="utf-8")
    assert "ε → 0" in output and "черновик.py" in output and "UnicodeEncodeError" not in output
