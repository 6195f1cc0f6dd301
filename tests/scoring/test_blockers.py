"""Lost points are final only when their cause is the student's."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from bad_work import RESET, inject_into_greedy
from tiny_course import (
    COURSE,
    build_grade_command,
    build_solution,
    grade_submissions,
    read_results,
    run_grade,
    write_class,
)
from users import can_switch_user

from rlgrade.model.submission import Submission
from rlgrade.sandbox.child.blockers import find_blocker
from rlgrade.scoring.blockers import is_caused_by_missing_file

LOOP = "    for episode in range(41):"
WARM_UP = "    for _ in range(5):\n        env.reset()\n        for _ in range(10): env.step(0)\n"


def inject_into_training(code):
    return build_solution("reference", (RESET, f"{code}; {RESET}"))


PENDING = {
    "library_in_training": (inject_into_training("import absent_plots"), "library:absent_plots"),
    "library_used_later": (
        build_solution("reference", (RESET, f"log(); {RESET}"), top="from absent_plots import log\n"),
        "library:absent_plots",
    ),
    "library_in_check": (inject_into_greedy("import absent_maths.fast"), "library:absent_maths"),
    "library_wrapped": (
        inject_into_greedy("try: import absent_maths\nexcept ImportError: raise RuntimeError('install it')"),
        "library:absent_maths",
    ),
    "removed_function": (inject_into_greedy("np.in1d([1], [1])"), "library-version:in1d"),
    "removed_import": (inject_into_training("from numpy import in1d"), "library-version:in1d"),
    "other_program": (inject_into_training("import subprocess; subprocess.run(['true'])"), "sandbox"),
    "manager": (inject_into_training("import multiprocessing; multiprocessing.Manager()"), "sandbox"),
    "drive": (inject_into_training("np.save('/content/drive/weights', weights)"), "file"),
    "large_buffer": (inject_into_training("np.zeros(2**28)"), "memory"),
    "warm_up": (build_solution("reference", (LOOP, WARM_UP + LOOP)), "schedule"),
    "slow_constant": (
        build_solution(
            "reference",
            ("max(next_values)", "SCALE * max(next_values)"),
            top="SCALE = 1 if __name__ == '__main__' else sum(0 for _ in range(10**10))\n",
        ),
        "slow-statement",
    ),
}
FULL_SCORE = {
    "unused_library": build_solution(top="import absent_plots as sns\nsns.set()\n"),
    "colab": build_solution(top="from google.colab import drive\ndrive.mount('/content/drive')\n"),
    "exported": build_solution(top="get_ipython().run_line_magic('matplotlib', 'inline')\ndisplay(1)\n"),
    "plots_afterwards": build_solution(bottom="    import absent_plots\n"),
    "notebook_bar": build_solution("reference", ("range(41)", "trange(41)"), top="from tqdm.notebook import trange\n"),
}
FINAL = {
    "own_bug": inject_into_training("1 / 0"),
    "no_such_part": inject_into_training("import numpy.nothing"),
    "own_missing_function": inject_into_training("import sign_env; sign_env.absent()"),
    "old_gym": {"agent.py": b"import gym\nenv = gym.make('CartPole-v0')\ndef target(): pass\ndef greedy(): pass\n"},
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    directory = tmp_path_factory.mktemp("obstacles")
    submissions = {name: files for name, (files, _) in PENDING.items()} | FULL_SCORE | FINAL
    return SimpleNamespace(
        results=grade_submissions(directory, submissions), directory=directory, out=directory / "out"
    )


@pytest.mark.parametrize("name", PENDING)
def test_blocker_makes_lost_points_pending_with_cause(graded, name):
    result = graded.results[name]
    causes = [
        ":".join(filter(None, (flag["obstacle"]["kind"], flag["obstacle"]["name"])))
        for flag in result["flags"]
        if flag["obstacle"]
    ]
    assert (result["status"], causes) == ("pending", [PENDING[name][1]])
    assert f"grade settle {causes[0]}" in (graded.out / "index.html").read_text()


@pytest.mark.parametrize("name", FULL_SCORE)
def test_notebook_setup_code_costs_no_points(graded, name):
    assert (graded.results[name]["status"], graded.results[name]["score"]) == ("complete", 10)


@pytest.mark.parametrize("name", FINAL)
def test_student_error_is_final(graded, name):
    result = graded.results[name]
    assert (result["status"], result["items"]["training"]["status"]) == ("complete", "failed")


def test_script_that_never_starts_names_missing_import(graded):
    assert "import gymnasium as gym" in graded.results["old_gym"]["items"]["training"]["message"]


def test_settle_finalizes_all_submissions_with_cause(graded):
    assert "No submission is pending on `nothing`" in run_grade("settle", "nothing", "-o", graded.out, code=2).stderr
    run_grade("settle", "library:absent_plots", "-o", graded.out)
    for _ in range(2):
        results = read_results(graded.out)
        settled = {name for name in PENDING if results[name]["status"] == "complete"}
        assert settled == {"library_in_training", "library_used_later"}
        assert {results[name]["score"] for name in settled} == {6}
        run_grade(graded.directory / "class", "-o", graded.out, "--course", COURSE.root)


@pytest.mark.system
def test_installing_library_resolves_blocker(tmp_path):
    environment = os.environ | {"PYTHONPATH": f"{os.environ.get('PYTHONPATH', '')}:{tmp_path}/site-packages"}
    submissions = {"one": inject_into_training("import absent_plots")}
    assert grade_submissions(tmp_path, submissions, env=environment)["one"]["status"] == "pending"
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/absent_plots.py").touch()
    result = grade_submissions(tmp_path, submissions, env=environment)["one"]
    assert (result["status"], result["score"]) == ("complete", 10)


def grade_with_limits(directory, submissions, script, *wrapper):
    command = build_grade_command(
        write_class(directory / "class", submissions), "-o", directory / "out", "--course", COURSE.root
    )
    process = subprocess.run([*wrapper, "bash", "-c", f'{script} && exec "$@"', "bash", *command], capture_output=True)
    assert process.returncode == 1, process
    return read_results(directory / "out")


@pytest.mark.system
@pytest.mark.skipif(not can_switch_user(), reason="it needs a mount namespace")
def test_full_disk_is_uncached_grader_error(tmp_path):
    submissions = {
        "saves": inject_into_training("episode or np.save('checkpoint', np.ones(3 * 2**20))"),
        "plain": build_solution(),
    }
    (temp := tmp_path / "temp").mkdir()
    script = f"mount -t tmpfs -o size=16m small {temp} && export TMPDIR={temp}"
    results = grade_with_limits(tmp_path, submissions, script, "unshare", "--mount")
    assert (results["saves"]["status"], results["plain"]["status"]) == ("error", "complete")
    assert grade_submissions(tmp_path, submissions)["saves"]["score"] == 10


@pytest.mark.system
def test_low_ulimit_is_uncached_grader_error(tmp_path):
    submissions = {"buffer": inject_into_training("np.zeros(220 * 2**20, np.uint8)")}
    results = grade_with_limits(tmp_path, submissions, "export OPENBLAS_NUM_THREADS=1; ulimit -d 250000")
    assert results["buffer"]["status"] == "error" and "ulimit -d" in results["buffer"]["items"]["training"]["message"]
    assert grade_submissions(tmp_path, submissions)["buffer"]["score"] == 10


def test_export_survives_closed_stdout(graded):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "rlgrade", "export", "-o", graded.out]
    process = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (process.returncode, process.stderr) == (0, b"")
    assert (graded.out / "export/reports.zip").exists()


def test_output_directory_is_ignored_by_git(graded):
    subprocess.run(["git", "init", "-q", graded.directory], check=True)
    untracked = subprocess.run(["git", "status", "--porcelain"], cwd=graded.directory, capture_output=True, text=True)
    assert untracked.stdout.split() == ["??", "class/"]


@pytest.mark.parametrize("load", [open, np.loadtxt])
@pytest.mark.parametrize(
    ("missing_files", "expected"), [(["data/table.csv"], True), (["model.zip"], False), ([], False)]
)
def test_is_caused_by_missing_file_compares_paths(tmp_path, load, missing_files, expected):
    with pytest.raises(FileNotFoundError) as raised:
        load(tmp_path / "data/table.csv")
    submission = Submission("a", "signs", {}, missing_files=missing_files)
    assert is_caused_by_missing_file(find_blocker(raised.value), submission) == expected
