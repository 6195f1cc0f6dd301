"""Worker processes, locks and shared memory in the sandbox: they work, and share one submission's limits."""

import os
import shutil
import signal
import subprocess
import textwrap

import pytest
from bad_work import inject_into_greedy
from processes import find_processes_under, wait_until
from tiny_course import COURSE, build_grade_command, build_solution, grade_submissions, write_class

from rlgrade.files import write_tree

IMPORTS = "import gymnasium, multiprocessing as mp, numpy as np, os, random, time\n"
RUN_EPISODE = """
def run_episode(_=None):
    env = gymnasium.make("CartPole-v1")
    env.reset()
    while not any(env.step(0)[2:4]):
        pass
    return 1
"""
# Each runs as a training script, and must complete at least two episodes.
PROGRAMS = {
    "locks_and_queues": """
        queue, lock, count, event = mp.Queue(), mp.Lock(), mp.Value("i", 0), mp.Event()
        def work(n):
            event.wait()
            for _ in range(200):
                with lock:
                    count.value += 1
            queue.put(n)
        workers = [mp.Process(target=work, args=[n]) for n in range(3)]
        [worker.start() for worker in workers]
        event.set()
        assert sorted(queue.get() for _ in workers) == [0, 1, 2] and count.value == 600
        [worker.join() for worker in workers]
        run_episode(), run_episode()
    """,
    "pool": """
        with mp.Pool() as pool:
            assert sum(pool.map(run_episode, range(40))) == 40
    """,
    "spawned_pool": """
        mp.set_start_method("spawn")
        with mp.get_context("forkserver").Pool(2) as pool:
            assert sum(pool.map(run_episode, range(2))) == 2
    """,
    "executor": """
        from concurrent.futures import ProcessPoolExecutor
        with ProcessPoolExecutor(2) as pool:
            assert sum(pool.map(run_episode, range(4))) == 4
    """,
    "shared_memory": """
        from multiprocessing.shared_memory import SharedMemory
        block = SharedMemory(create=True, size=8)
        def write():
            other = SharedMemory(block.name)
            other.buf[0] = 7
        worker = mp.Process(target=write)
        worker.start(), worker.join()
        assert block.buf[0] == 7
        block.close(), block.unlink()
        run_episode(), run_episode()
    """,
    "terminated_worker": """
        worker = mp.Process(target=time.sleep, args=[30])
        worker.start(), worker.terminate(), worker.join()
        assert worker.exitcode == -15
        run_episode(), run_episode()
    """,
    "distinct_seeds": """
        queue = mp.Queue()
        for _ in range(3):
            mp.Process(target=lambda: queue.put((random.random(), np.random.default_rng().random()))).start()
        assert len({number for _ in range(3) for number in queue.get()}) == 6
        run_episode(), run_episode()
    """,
    "data_loader": """
        import torch
        data = torch.utils.data.TensorDataset(torch.arange(8.0)[:, None].repeat(1, 4))
        for _ in range(3):
            batches = [batch for batch, in torch.utils.data.DataLoader(data, batch_size=4, num_workers=2)]
            assert torch.cat(batches).equal(data.tensors[0])
        run_episode(), run_episode()
    """,
    "shared_network": """
        import torch, torch.multiprocessing
        network = torch.nn.Linear(2, 1).share_memory()
        def fill(network, value):
            torch.nn.init.constant_(network.bias, value)
        worker = torch.multiprocessing.Process(target=fill, args=[network, 3])
        worker.start(), worker.join()
        assert network.bias.item() == 3 and network.bias.is_shared()
        with torch.multiprocessing.Pool(1) as pool:
            pool.apply(fill, [network, 5])
        assert network.bias.item() == 5
        run_episode(), run_episode()
    """,
    "compiled": """
        import torch
        network = torch.compile(torch.nn.Linear(2, 1))
        assert network(torch.ones(2)).equal(network._orig_mod(torch.ones(2)))
        assert torch.compile(lambda x: x + 1, mode="reduce-overhead")(torch.ones(1)).item() == 2
        run_episode(), run_episode()
    """,
}
RUBRIC = b"""
title = "Workers"
files = ["main.py"]
scenarios.run = { run = "main.py", env = "CartPole-v1", episodes = 99, seeds = 1, time_limit = 30, screen = false }
items = [{ id = "run", points = 1, scenario = "run", last = 2, ladder = [[1, 1]] }]
"""
SPIN = "end = time.process_time() + {}\nwhile time.process_time() < end: pass"
# A check has 0.5 nominal seconds and 256 MB here. Each process stays under both.
LIMIT_EVASIONS = {
    "time_of_workers": (
        "import os, time\nfor _ in range(500):\n    if not os.fork():\n"
        + textwrap.indent(SPIN.format(0.03), " " * 8)
        + "\n        os._exit(0)\n    os.wait()",
        "limit of 0.5 nominal seconds",
    ),
    "time_of_orphans": (
        "import os, time\nfor _ in range(14):\n    if not os.fork():\n        if not os.fork():\n"
        + textwrap.indent(SPIN.format(0.4), " " * 12)
        + "\n        os._exit(0)\n"
        + SPIN.format(0.4),
        "limit of 0.5 nominal seconds",
    ),
    "many_processes": (
        "import os, time\nfor _ in range(60):\n    if not os.fork():\n        time.sleep(20); os._exit(0)",
        "PermissionError",
    ),
    "worker_kills_parent": (
        "import os\nif not os.fork():\n    try: os.kill(os.getppid(), 9)\n    except PermissionError: os._exit(3)\n"
        "raise ValueError(f'status {os.wait()[1] >> 8}')",
        "status 3",
    ),
    "worker_outlives_parent": (
        "import os, time\nif not os.fork():\n    time.sleep(60)\nos._exit(4)",
        "exited with code 4",
    ),
}


@pytest.fixture(scope="module")
def run_results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("workers")
    submissions = {
        name: {"main.py": (IMPORTS + RUN_EPISODE + textwrap.dedent(code)).encode()} for name, code in PROGRAMS.items()
    }
    allocation = "held = np.ones(2**25); time.sleep(20)"
    allocating_workers = f"def allocate():\n    {allocation}\n"
    allocating_workers += "for _ in range(8):\n    mp.Process(target=allocate).start()\ntime.sleep(20)\n"
    submissions["memory_of_workers"] = {"main.py": (IMPORTS + RUN_EPISODE + allocating_workers).encode()}
    write_tree(directory / "course/assignments/workers", {"assignment.toml": b"memory_mb = 400\n" + RUBRIC})
    return grade_submissions(directory, submissions, course=directory / "course")


@pytest.fixture(scope="module")
def evasion_results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("greedy")
    (directory / "temp").mkdir()
    submissions = {name: inject_into_greedy(code) for name, (code, _) in LIMIT_EVASIONS.items()}
    course = shutil.copytree(COURSE.root, directory / "course")
    rubric = course / "assignments/signs/assignment.toml"
    rubric.write_text(rubric.read_text().replace("check_seconds = 1", "check_seconds = 0.5"))
    results = grade_submissions(
        directory, submissions, "--no-train", course=course, env=os.environ | {"TMPDIR": str(directory / "temp")}
    )
    assert not find_processes_under(directory / "temp")
    return results


@pytest.mark.parametrize("name", PROGRAMS)
def test_multiprocessing_program_runs_to_completion(run_results, name):
    item = run_results[name]["items"]["run"]
    assert item["status"] == "passed" and "stopped" not in item["message"], item["message"]


def test_workers_share_the_memory_limit(run_results):
    assert "together exceeded the memory limit" in run_results["memory_of_workers"]["items"]["run"]["message"]


@pytest.mark.parametrize("name", LIMIT_EVASIONS)
def test_workers_cannot_evade_limits(evasion_results, name):
    item = evasion_results[name]["items"]["greedy"]
    assert item["score"] == 0 and LIMIT_EVASIONS[name][1] in item["message"], item["message"]
    assert evasion_results[name]["items"]["target"]["status"] == "passed"


def test_workers_exit_when_grader_is_killed(tmp_path):
    (temp := tmp_path / "temp").mkdir()
    fork = "import os, time\n    if not os.fork():\n        open('forked', 'w'); time.sleep(60); os._exit(0)\n"
    submissions = {"forks": build_solution("reference", ("    train()", f"    {fork}    time.sleep(60)"))}
    command = build_grade_command(
        write_class(tmp_path / "class", submissions), "-o", tmp_path / "out", "--course", COURSE.root
    )
    grader = subprocess.Popen([*command, "--time-limit", "60"], env=os.environ | {"TMPDIR": str(temp)})
    wait_until(lambda: list(temp.glob("*/*/forked")))
    grader.send_signal(signal.SIGKILL)
    grader.wait()
    assert wait_until(lambda: not find_processes_under(temp), timeout_seconds=30)
