"""Measures the referee's overhead, and the time that skipping runs saves."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from benchmarks.timing import BIN_DIRECTORY, time_command, time_grading
from rlgrade.course import Course, find_course
from rlgrade.files import write_tree
from rlgrade.grading.demo import DEMO_COURSE
from rlgrade.model.job_results import CheckSuiteResult, RunResult
from rlgrade.model.scenario import Scenario

FRAMES_ENV_SOURCE = b"""
import gymnasium, numpy as np
class Frames(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (640, 480, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(3)
    def reset(self, *, seed=None, options=None):
        return np.full((640, 480, 3), 7, np.uint8), {}
    def step(self, action):
        return self.reset()[0], 0.0, False, False, {}
gymnasium.register("Frames-v0", Frames, max_episode_steps=100)
"""
SCRIPT = """
import time, gymnasium
env = gymnasium.make({env!r}, disable_env_checker=True, **{args!r})
actions, laps = [env.action_space.sample() for _ in range({steps})], []
for lap in range(5):
    env.reset()
    start = time.perf_counter()
    for action in actions:
        if any(env.step(action)[2:4]):
            env.reset()
    laps.append(time.perf_counter() - start)
print(min(laps) / len(actions) * 1e6)
"""


def measure_referee_overhead(directory: Path) -> Iterator[str]:
    """Time one step of a local and of a refereed environment, in microseconds, as the best of five repeats."""
    frames = Scenario(run="main.py", env="frames:Frames-v0", steps=1)
    local, refereed = _time_step(directory / "frames", frames, {"frames.py": FRAMES_ENV_SOURCE}, 500)
    yield f"640x480 frame: local {local:.0f}, refereed {refereed:.0f}, {refereed - local:+.0f} us"
    for name, assignment in find_course().assignments.items():
        item = next(item for item in assignment.spec.items if item.scenario)
        scenario = assignment.spec.scenarios[item.scenario]
        local, refereed = _time_step(directory / name, scenario, assignment.bundle.provided_files, 5000)
        cpu_seconds = sorted(assignment.bundle.calibrations["quick"].items[item.id]["reference"].cpu_seconds)
        yield (
            f"{name} ({scenario.env}): local {local:.1f}, refereed {refereed:.1f}, {refereed - local:+.1f} us; "
            f"the reference's run takes {cpu_seconds[len(cpu_seconds) // 2]} CPU s"
        )


def measure_demo(directory: Path) -> Iterator[str]:
    """Time the demo, and estimate the CPU time of the skipped runs from their submission's mean."""
    seconds = time_command([BIN_DIRECTORY / "grade", "demo"], directory).seconds
    used = saved = 0.0
    for result in json.loads((directory / "results/results.json").read_text())["submissions"]:
        spec = Course(DEMO_COURSE)[result["assignment"]].spec
        used += result["cpu_seconds"]
        for item, item_result in zip(spec.items, result["items"], strict=True):
            if run_count := len(item_result["seeds"]):
                saved += result["cpu_seconds"] / run_count * (spec.scenarios[item.scenario].seeds - run_count)
    yield f"{seconds:.0f} s; runs that counted took {used:.0f} CPU s, and decided medians saved about {saved:.0f}"


def _time_step(
    directory: Path, scenario: Scenario, provided_files: dict[str, bytes], steps: int
) -> tuple[float, float]:
    script = {"main.py": SCRIPT.format(env=scenario.env, args=scenario.env_args, steps=steps).encode()}
    args = ", ".join(f"{key} = {json.dumps(value)}" for key, value in scenario.env_args.items())
    rubric = f'title = "Steps"\nfiles = ["main.py"]\n[scenarios.s]\nrun = "main.py"\nenv = "{scenario.env}"\n'
    rubric += f"env_args = {{ {args} }}\nsteps = 999999\nseeds = 1\nscreen = false\n"
    rubric += '[[items]]\nid = "s"\npoints = 1\nscenario = "s"\n'
    write_tree(
        directory / "assignments/steps", provided_files | {"assignment.toml": f"{rubric}ladder = [[0, 1]]\n".encode()}
    )
    write_tree(directory / "class/one", script)
    write_tree(directory / "local", provided_files | script)
    time_grading(directory, "-j", "1")
    (result_file,) = os.scandir(directory / "results/evidence")
    run = msgspec.msgpack.decode(Path(result_file).read_bytes(), type=CheckSuiteResult | RunResult)
    return float(time_command([sys.executable, "main.py"], directory / "local").output.split()[-1]), float(run.stdout)
