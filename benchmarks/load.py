"""Measures whether other processes affect the charged time and the score of a run."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.classes import SUBMISSIONS
from benchmarks.timing import CORE_COUNT, time_grading
from rlgrade.files import write_tree

_PROCESSES_PER_CORE = 6
_LIMIT_FRACTION = 0.75  # The share of its time limit that each program uses on an idle machine.
# The statement that each kind of busy process repeats. They overwrite more and more of the caches.
_LOADS = {
    "spin": "pass",
    "compile": "compile(ast.unparse(ast.parse(source)), 'source', 'exec')",
    "copy": "target[:] = data",
}
_BUSY_SCRIPT = """
import argparse, ast, inspect, os, time
os.sched_setaffinity(0, [{core}])
source, data, target = inspect.getsource(argparse), bytearray(24 << 20), bytearray(24 << 20)
deadline = time.monotonic() + 600
while time.monotonic() < deadline:
    {statement}
"""
_TABULAR_SCRIPT = """
import random, gymnasium, numpy as np
from rlgrade import evaluate
env, q_table = gymnasium.make("FrozenLake-v1"), np.ones((16, 4))
for episode in range(1500):
    (state, _), terminated, truncated = env.reset(), False, False
    while not (terminated or truncated):
        action = random.randrange(4) if random.random() < 0.05 else int(q_table[state].argmax())
        next_state, reward, terminated, truncated, _ = env.step(action)
        target = reward + 0.99 * q_table[next_state].max() * (not terminated)
        q_table[state, action] += 0.05 * (target - q_table[state, action])
        state = next_state
evaluate(env, lambda state: int(q_table[state].argmax()), 10)
"""
# The only scored evaluation is at the last episode, so a timeout costs the point.
_RUBRIC = """
title = "{name}"
files = ["{name}.py"]
[scenarios.train]
run = "{name}.py"
env = "{env}"
episodes = {episodes}
seeds = 1
time_limit = {time_limit}
screen = false
evaluation = {{ episodes = 10, every = {episodes} }}
[[items]]
id = "train"
points = 1
scenario = "train"
measure = "evaluation"
at = {episodes}
ladder = [[0, 1]]
"""
_SCENARIOS = {"dqn": {"env": "CartPole-v1", "episodes": 35}, "tabular": {"env": "FrozenLake-v1", "episodes": 1500}}


def measure_load(directory: Path) -> Iterator[str]:
    """Grade a DQN and a tabular agent near their limits, with six busy processes per core. LOADS selects them."""
    unlimited = _grade_programs(directory / "unlimited", dict.fromkeys(_SCENARIOS, 120))
    time_limits = {name: round(result["nominal_seconds"] / _LIMIT_FRACTION, 2) for name, result in unlimited.items()}
    yield f"time limits in nominal seconds: {time_limits}"
    idle = _grade_programs(directory / "idle", time_limits)
    yield from _format_results("idle", idle, idle)
    for load in os.environ.get("LOADS", "").split() or _LOADS:
        with _run_busy_processes(_LOADS[load]):
            results = _grade_programs(directory / load, time_limits)
        yield from _format_results(f"{_PROCESSES_PER_CORE * CORE_COUNT} x {load}", results, idle)


def _grade_programs(directory: Path, time_limits: dict[str, float]) -> dict[str, Any]:
    """Return the entry of results.json for each program, graded under its entry of `time_limits`."""
    dqn_script = (SUBMISSIONS / "cartpole_dqn/module_class_huber_soft_target/Neural_QTrain.py").read_text()
    for constant in ("EPISODES = 500", "TEST_FREQUENCY = 100"):
        dqn_script = dqn_script.replace(constant, f"{constant.split()[0]} = {_SCENARIOS['dqn']['episodes']}")
    for name, script in (("dqn", dqn_script), ("tabular", _TABULAR_SCRIPT)):
        rubric = _RUBRIC.format(name=name, time_limit=time_limits[name], **_SCENARIOS[name])
        files = {f"assignments/{name}/assignment.toml": rubric.encode(), f"class/{name}/{name}.py": script.encode()}
        write_tree(directory, files)
    time_grading(directory)
    return {entry["id"]: entry for entry in json.loads((directory / "results/results.json").read_text())["submissions"]}


@contextmanager
def _run_busy_processes(statement: str) -> Iterator[None]:
    with ExitStack() as stack:
        for core in [*os.sched_getaffinity(0)] * _PROCESSES_PER_CORE:
            script = _BUSY_SCRIPT.format(core=core, statement=statement)
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", script]))
            stack.callback(process.kill)
        yield


def _format_results(label: str, results: dict[str, Any], idle: dict[str, Any]) -> Iterator[str]:
    for name, result in results.items():
        durations = (
            f"{unit} {result[unit]:.2f} ({result[unit] / idle[name][unit] - 1:+.0%})"
            for unit in ("cpu_seconds", "nominal_seconds")
        )
        yield f"{label}, {name}: score {result['score']:g}, {result['status']}, {', '.join(durations)}"
