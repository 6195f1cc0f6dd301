"""A program gives the same results with plain Gymnasium as under the referee, or else an error with advice."""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from sandbox.child.gymnasium_usages import REFUSED_USAGES, SUPPORTED_USAGES

from rlgrade.model.scenario import EvaluationConfig, Scenario
from rlgrade.referee.training import run_training
from rlgrade.sandbox.host.launch import SpawnLauncher
from rlgrade.sandbox.host.program import Program
from rlgrade.sandbox.host.student_process import StudentProcess

TEST_DIRECTORY = Path(__file__).parent
MAIN = """
import json, sys
import gymnasium_usages

def main(path):
    with open(path, "w") as file:
        json.dump(gymnasium_usages.run_all_usages(), file)
"""
FILES = {"main.py": MAIN.encode(), "gymnasium_usages.py": (TEST_DIRECTORY / "gymnasium_usages.py").read_bytes()}


def create_process(directory, files):
    return StudentProcess(SpawnLauncher(), directory, Program(files, ["main.py"], [], 2048))


def run_refereed(directory, code, env="CartPole-v1", **settings):
    scenario = Scenario(run="main.py", env=env, steps=9999, **settings)
    run = run_training(create_process(directory, {"main.py": code.encode()}), scenario, 1)
    assert run.exit_reason == "finished", run.failure
    return run


@pytest.fixture(scope="module")
def plain_results():
    code = "import json, gymnasium_usages; print(json.dumps(gymnasium_usages.run_all_usages()))"
    environment = os.environ | {"SDL_VIDEODRIVER": "dummy"}
    completed = subprocess.run(
        [sys.executable, "-c", code], cwd=TEST_DIRECTORY, env=environment, capture_output=True, check=True
    )
    return json.loads(completed.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def refereed_results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("refereed")
    scenario = Scenario(run="main:main", args={"path": str(directory / "seen.json")}, env="CartPole-v1", steps=9999)
    run = run_training(create_process(directory, FILES), scenario, 1)
    assert run.exit_reason == "finished", run.failure
    return json.loads((directory / "seen.json").read_text())


@pytest.fixture(scope="module")
def check_results(tmp_path_factory):
    def work(session):
        run_all_usages = session.call("get", session.call("import", "gymnasium_usages"), "run_all_usages")
        return session.call("call", run_all_usages, [], {})[0]

    with closing(create_process(tmp_path_factory.mktemp("checked"), FILES)) as process:
        return process.run_attempt(work, 1, 120)


@pytest.mark.parametrize("usage", SUPPORTED_USAGES)
def test_supported_usage_matches_plain_gymnasium(plain_results, refereed_results, check_results, usage):
    assert plain_results[usage][0] == "returned", plain_results[usage]
    assert refereed_results[usage] == plain_results[usage]
    assert check_results[usage] == plain_results[usage]


@pytest.mark.parametrize("usage", REFUSED_USAGES)
def test_refused_usage_raises_error_with_advice(plain_results, refereed_results, check_results, usage):
    assert plain_results[usage][0] == check_results[usage][0] == "returned"
    assert refereed_results[usage][0] == "raised"
    assert REFUSED_USAGES[usage][1] in refereed_results[usage][1]


def test_overridden_setting_warns_once(tmp_path):
    code = """
import gymnasium
for _ in range(2):
    env = gymnasium.make("FrozenLake", is_slippery=True, max_episode_steps=50, render_mode="rgb_array")
    env._max_episode_steps = 60
    env.reset(options={"start": 3})
    env.render()
    while not env.step(0)[3]:
        pass
print(env.spec.id, env.spec.max_episode_steps, env.spec.kwargs["is_slippery"], env._elapsed_steps)
"""
    run = run_refereed(tmp_path, code, "FrozenLake-v1", env_args={"is_slippery": False, "max_episode_steps": 4})
    assert run.stdout == "FrozenLake-v1 4 False 4\n"
    for note in (
        "uses FrozenLake-v1, not FrozenLake",
        "is_slippery=False",
        "after 4 steps",
        "`options`",
        "blank frames",
    ):
        assert run.stderr.count(note) == 1


def test_evaluate_of_vector_env_is_run_by_referee(tmp_path):
    code = """
import gymnasium, rlgrade
rlgrade.evaluate(gymnasium.vector.AsyncVectorEnv([lambda: gymnasium.make("CartPole-v1")]), lambda state: 0)
"""
    metrics = run_refereed(tmp_path, code, evaluation=EvaluationConfig(episodes=1)).metrics
    assert (len(metrics.evaluations), metrics.steps) == (1, 0)


def test_stable_baselines_vec_env_steps_refereed_envs(tmp_path):
    code = """
import numpy as np
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
envs = make_vec_env("CartPole-v1", 2, seed=0, env_kwargs={"max_episode_steps": 3})
envs.reset()
infos = [envs.step(np.array([0, 1]))[3] for _ in range(6)][-1]
print(envs.env_is_wrapped(Monitor), envs.get_attr("tau"), infos[0]["episode"]["l"], infos[0]["TimeLimit.truncated"])
"""
    run = run_refereed(tmp_path, code)
    assert run.stdout == "[True, True] [0.02, 0.02] 3 True\n"
    assert run.metrics.returns == [3, 3, 3, 3]


FORKING_PROGRAM = """
import os, pickle, sys
import gymnasium
from rlgrade.model.scenario import Scenario
from rlgrade.referee.referee import Referee
from rlgrade.sandbox.child import gymnasium_patch

referee, calls = Referee(Scenario(run="a.py", env="CartPole-v1", steps=99), 1, None, print), []

def call_referee(operation, *arguments):
    calls.append((operation, arguments[0]))
    return referee.handlers[operation](*arguments)

def get_error_message(call, *arguments):
    try:
        call(*arguments)
    except gymnasium.error.Error as error:
        return str(error)

gymnasium_patch.use_refereed_envs(call_referee)
env, envs, dropped = gymnasium.make("CartPole-v1"), gymnasium.make_vec("CartPole-v1", 2), gymnasium.make("CartPole-v1")
env.reset(), envs.reset(), gymnasium.make("CartPole-v1")
if not os.fork():
    del dropped
    assert "Call `reset()` on it" in get_error_message(env.step, 0)
    assert "Call `reset()` on it" in get_error_message(envs.step, [0, 0])
    calls.clear()
    env.reset(), envs.reset(), env.step(0)
    assert [call for call in calls if call[0] != "make"] == [("reset", 5), ("reset_batch", 6), ("step", 5)], calls
    os._exit(0)
assert os.wait()[1] == 0
env.step(0)
assert calls[-1] == ("step", 0)
sys.stdout.buffer.write(pickle.dumps(env))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_other_process_cannot_step_leased_env():
    forked = subprocess.run([sys.executable, "-c", FORKING_PROGRAM], capture_output=True, check=False)
    assert forked.returncode == 0, forked.stderr.decode()
    code = "import pickle, sys; env = pickle.load(sys.stdin.buffer); print(env.action_space); env.reset()"
    unpickled = subprocess.run([sys.executable, "-c", code], input=forked.stdout, capture_output=True, check=False)
    assert unpickled.stdout.strip() == b"Discrete(2)"
    assert b"this process has no referee" in unpickled.stderr
