"""After any fault, repeating the command gives the undisturbed scores, and repeats no finished job."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import msgspec
import psutil
import pytest
from processes import find_processes_under, wait_until
from tiny_course import (
    COURSE,
    build_grade_command,
    build_solution,
    grade_submissions,
    read_results,
    run_grade,
    summarize_scores,
    write_class,
)
from users import can_switch_user

from rlgrade.model.job_results import CheckSuiteResult, RunResult

ENTRIES = ("reference", "skeleton", "no_terminal_mask", "worst_action", "random_policy", "hard_coded_late")
CLASS = {f"{entry}-{index}": build_solution(entry, bottom=f"# {index}\n") for entry in ENTRIES for index in range(2)}


class GradingFixture:
    """Runs `grade` on CLASS in subprocesses, with all its files under `root`."""

    def __init__(self, root):
        self.root, self.output_directory, self.temp_directory = root, root / "out", root / "temp"
        self.temp_directory.mkdir()
        self.args = [write_class(root / "class", CLASS), "-o", self.output_directory, "--course", COURSE.root]
        self.env = os.environ | {"TMPDIR": str(self.temp_directory)}
        self.cache_stamps = {}

    def start(self, *args):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        restore_sigint = ["env", "--default-signal=INT"]  # A background job ignores SIGINT.
        return subprocess.Popen([*restore_sigint, *build_grade_command(*self.args, *args)], env=self.env, **options)

    def count_cached(self):
        """Return the number of finished jobs, and assert that none was stored twice."""
        for path in self.output_directory.glob("evidence/[!.]*"):
            stamp = path.stat().st_ino, path.stat().st_mtime_ns
            assert self.cache_stamps.setdefault(path.name, stamp) == stamp
        return len(self.cache_stamps)

    def finish(self, *args):
        run_grade(*self.args, *args, env=self.env)
        return self.read_scores()

    def read_scores(self):
        """Return the scores, and assert that no process or scratch directory is left."""
        self.count_cached()
        assert not find_processes_under(self.temp_directory)
        assert not list(self.temp_directory.glob("rlgrade-*"))
        return summarize_scores(read_results(self.output_directory))

    def read_job_results(self):
        """Return the deterministic part of each cached result."""
        decode = msgspec.msgpack.Decoder(CheckSuiteResult | RunResult).decode
        results = {path.name: decode(path.read_bytes()) for path in self.output_directory.glob("evidence/*")}
        return {
            key: result.metrics if isinstance(result, RunResult) else result.check_results
            for key, result in results.items()
        }


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    grading = GradingFixture(tmp_path_factory.mktemp("undisturbed"))
    grading.scores = grading.finish("-j", 1)
    return grading


@pytest.fixture
def grading(tmp_path):
    return GradingFixture(tmp_path)


@pytest.mark.system
def test_grade_gives_same_results_under_cpu_load(grading, undisturbed):
    busy_loop = [sys.executable, "-c", "import time\nend = time.time() + 120\nwhile time.time() < end: pass"]
    load = [subprocess.Popen(busy_loop) for _ in range(2)]
    try:
        assert grading.finish("-j", 3) == undisturbed.scores
    finally:
        for process in load:
            process.kill(), process.wait()
    assert grading.read_job_results() == undisturbed.read_job_results()


@pytest.mark.system
def test_grade_resumes_after_sigint(grading, undisturbed):
    grader = grading.start()
    wait_until(lambda: grading.count_cached() > 5)
    os.killpg(grader.pid, signal.SIGINT)
    assert "Finished jobs are kept" in grader.communicate()[0]
    assert grader.returncode == 130
    assert not find_processes_under(grading.temp_directory) and not list(grading.temp_directory.iterdir())
    assert grading.finish() == undisturbed.scores


@pytest.mark.system
def test_grade_resumes_after_sigkill_at_random_times(grading, undisturbed):
    rng = random.Random(0)
    for _ in range(20):
        grader, target_count = grading.start("-j", 1), grading.count_cached() + rng.choice([0, 1, 1, 2, 3])
        wait_until(lambda: grading.count_cached() >= target_count or grader.poll() is not None)  # noqa: B023
        time.sleep(rng.uniform(0, rng.choice([0.02, 0.02, 0.5])))
        grader.kill(), grader.communicate()
        wait_until(lambda: not find_processes_under(grading.temp_directory))
    assert grading.finish() == undisturbed.scores
    assert grading.read_job_results() == undisturbed.read_job_results()


@pytest.mark.system
@pytest.mark.parametrize("module", ["rlgrade.sandbox.child.forkserver", "rlgrade.jobs.pool"])
def test_grade_retries_job_after_helper_process_is_killed(grading, undisturbed, module):
    grader = grading.start()
    wait_until(lambda: grading.count_cached() > 5)
    killed_count = 0
    for process in psutil.Process(grader.pid).children(recursive=True):
        with suppress(psutil.Error):
            if module in process.cmdline():
                process.kill()
                killed_count += 1
    assert killed_count and grader.wait() == 0
    assert grading.read_scores() == undisturbed.scores


@pytest.mark.system
@pytest.mark.skipif(not can_switch_user(), reason="needs a mount namespace")
@pytest.mark.parametrize(("full_directory", "exit_code"), [("out", 2), ("temp", 1)])
def test_grade_resumes_after_full_disk(grading, undisturbed, full_directory, exit_code):
    script = """
        mkdir -p "$0" && mount -t tmpfs -o size=4k small "$0" || exit
        "$@"; echo "exit $?"; cp out/results.json first.json
        mount -o remount,size=100m "$0" && "$@" && cp -r out kept
    """
    command = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        script,
        full_directory,
        *build_grade_command(*grading.args, "--only", "reference-0"),
    ]
    command += ["--only", "no_terminal_mask-0", "--only", "random_policy-0"]
    process = subprocess.run(command, cwd=grading.root, env=grading.env, capture_output=True, text=True, check=True)
    assert f"exit {exit_code}" in process.stdout and "Traceback" not in process.stderr
    assert "No space left" in process.stdout + process.stderr or "is full" in process.stdout + process.stderr
    first = grading.root / "first.json"
    assert not first.exists() or '"status": "failed"' not in first.read_text()
    final = summarize_scores(read_results(grading.root / "kept"))
    assert len(final) == 3 and final.items() <= undisturbed.scores.items()


@pytest.mark.system
def test_grade_repeats_job_with_truncated_cache_file(grading, undisturbed):
    shutil.copytree(
        undisturbed.output_directory / "evidence", grading.output_directory / "evidence"
    )  # With results.db, a regrade would not read it.
    truncated_file = sorted(grading.output_directory.glob("evidence/*"))[0]
    truncated_file.write_bytes(truncated_file.read_bytes()[:40])
    grading.count_cached(), grading.cache_stamps.pop(truncated_file.name)
    assert grading.finish() == undisturbed.scores
    assert grading.read_job_results() == undisturbed.read_job_results()


@pytest.mark.system
def test_grade_serializes_commands_on_one_output_directory(grading, undisturbed):
    graders = [grading.start(), grading.start()]
    wait_until(lambda: grading.count_cached() and all(grader.poll() is not None for grader in graders))
    output = [grader.communicate()[0] for grader in graders]
    assert [grader.returncode for grader in graders] == [0, 0]
    assert sum(" 0 jobs run" in text for text in output) == 1
    assert grading.read_scores() == undisturbed.scores


@pytest.mark.system
def test_regrade_runs_no_job_for_new_points_and_only_those_of_a_resubmission(grading, undisturbed):
    shutil.copytree(undisturbed.output_directory, grading.output_directory)
    course = shutil.copytree(COURSE.root, grading.root / "course")
    rubric = course / "assignments/signs/assignment.toml"
    rubric.write_text(rubric.read_text().replace("total = 12", "").replace("points = 2\nchecks", "points = 5\nchecks"))
    grading.args[-1] = course
    assert " 0 jobs run" in run_grade(*grading.args).stdout
    assert read_results(grading.output_directory)["reference-0"]["score"] == 13
    write_class(grading.root / "class", {"worst_action-0": build_solution(bottom="# fixed\n")})
    assert " 4 jobs run" in run_grade(*grading.args).stdout  # Its checks, two of three seeds, and the integrity check.


@pytest.mark.system
@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("assignments/signs/checks/test_agent.py", "3.0, 2.0]), 1)", "3.0, 2.0]), undefined)"),
        ("assignments/signs/checks/test_agent.py", "from hypothesis", "from nowhere"),
        ("assignments/signs/sign_env.py", "reward = float(", "reward = 1 / 0 + float("),
    ],
)
def test_grade_reports_course_bug_as_error(tmp_path, file, old, new):
    course = shutil.copytree(COURSE.root, tmp_path / "course")
    original_text = (course / file).read_text()
    (course / file).write_text(original_text.replace(old, new))
    result = grade_submissions(tmp_path, {"honest": build_solution(bottom="#\n")}, course=course, code=1)["honest"]
    assert result["status"] == "error"
    assert "failed" not in [item["status"] for item in result["items"].values()]
    (course / file).write_text(original_text)
    assert grade_submissions(tmp_path, {}, course=course)["honest"]["score"] == 10


def test_grade_requires_unconfined_option_without_sandbox(tmp_path):
    root = tmp_path / "open"
    env = os.environ | {"RLGRADE_NO_LANDLOCK": "1"}
    args = (
        write_class(root, {"honest": build_solution()}),
        "-o",
        tmp_path / "out",
        "--course",
        COURSE.root,
        "--no-train",
    )
    if os.geteuid() == 0 and not all(directory.stat().st_mode & 1 for directory in (COURSE.root, *COURSE.root.parents)):
        pytest.skip("file modes alone can confine here")
    assert "--unconfined" in run_grade(*args, env=env, code=2).stderr
    run_grade(*args, "--unconfined", env=env)
    assert '"confinement": "none"' in (tmp_path / "out/results.json").read_text()


@pytest.fixture
def cluster(grading):
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=0, **local) as scheduler:
        workers = []

        def add_worker(**variables):
            command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address]
            command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
            workers.append(
                subprocess.Popen(command, env=grading.env | variables, cwd=grading.root, stderr=subprocess.DEVNULL)
            )
            wait_until(lambda: len(scheduler.scheduler.workers) == len(workers))
            return workers[-1]

        yield scheduler.scheduler_address, add_worker
        for worker in workers:
            worker.kill(), worker.wait()


@pytest.mark.system
def test_cluster_gives_same_results_when_worker_is_killed(grading, undisturbed, cluster):
    address, add_worker = cluster
    killed_worker, _ = add_worker(), add_worker()
    grader = grading.start("--cluster", address)
    wait_until(lambda: grading.count_cached() > 8 or grader.poll() is not None)
    killed_worker.kill(), killed_worker.wait()
    output = grader.communicate()[0]
    assert grader.returncode == 0, output
    assert grading.read_scores() == undisturbed.scores
    assert grading.read_job_results() == undisturbed.read_job_results()
    assert '"confinement": "landlock"' in (grading.output_directory / "results.json").read_text()


@pytest.mark.system
def test_cluster_rejects_worker_with_other_versions(grading, cluster):
    address, add_worker = cluster
    other = grading.root / "other/numpy-0.1.dist-info"
    other.mkdir(parents=True)
    (other / "METADATA").write_text("Metadata-Version: 2.1\nName: numpy\nVersion: 0.1\n")
    add_worker(PYTHONPATH=str(other.parent))
    assert "numpy 0.1, not" in run_grade(*grading.args, "--cluster", address, code=2).stderr


@pytest.mark.system
@pytest.mark.parametrize("defect", ["no Landlock", "no rlgrade"])
def test_cluster_reports_late_unusable_worker_once_and_uses_the_others(grading, undisturbed, cluster, defect):
    address, add_worker = cluster
    (grading.root / "broken").mkdir()
    (grading.root / "broken/rlgrade.py").write_text("raise ImportError('not installed')")
    variables = (
        {"RLGRADE_NO_LANDLOCK": "1"} if defect == "no Landlock" else {"PYTHONPATH": str(grading.root / "broken")}
    )
    first_worker = add_worker()
    grader = grading.start("--cluster", address)
    wait_until(lambda: grading.count_cached() or grader.poll() is not None)
    first_worker.send_signal(signal.SIGSTOP)
    add_worker(**variables)
    first_worker.send_signal(signal.SIGCONT)
    output = grader.communicate()[0]
    assert grader.returncode == 0 and output.count("cannot grade") == 1, output
    assert grading.read_scores() == undisturbed.scores


@pytest.mark.system
def test_cluster_moves_jobs_to_replacement_of_only_worker(grading, undisturbed, cluster):
    address, add_worker = cluster
    first_worker = add_worker()
    grader = grading.start("--cluster", address)
    wait_until(lambda: grading.count_cached() or grader.poll() is not None)
    first_worker.send_signal(signal.SIGSTOP)
    add_worker()
    first_worker.kill(), first_worker.wait()
    output = grader.communicate()[0]
    assert grader.returncode == 0, output
    assert grading.read_scores() == undisturbed.scores


@pytest.mark.system
def test_cluster_stops_command_cleanly_when_scheduler_disconnects(grading, undisturbed):
    file = grading.root / "scheduler.json"
    options = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", file]
    process_options = {"env": grading.env, "cwd": grading.root, "stderr": subprocess.DEVNULL}
    dask = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0"]
    scheduler = subprocess.Popen([*dask, *options], **process_options)
    dask = [sys.executable, "-m", "distributed.cli.dask_worker", "--nthreads", "1", "--no-nanny"]
    worker = subprocess.Popen([*dask, *options], **process_options)
    try:
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        grader = grading.start("--cluster", json.loads(file.read_text())["address"])
        wait_until(lambda: grading.count_cached() > 2)
        scheduler.kill()
        output = grader.communicate()[0]
    finally:
        for process in (scheduler, worker):
            process.kill(), process.wait()
    assert grader.returncode == 2 and "scheduler has disconnected" in output and "Traceback" not in output, output
    wait_until(lambda: not find_processes_under(grading.temp_directory))
    assert grading.finish() == undisturbed.scores
