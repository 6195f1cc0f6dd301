"""Real runs of a tabular learner that has no telemetry, so that only probes can diagnose it."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from tiny_course import grade_submissions, run_grade

from rlgrade.diagnostics.probe_env import ProbeEnv
from rlgrade.model.probes import ACTION_PROBE, PROBES

RUBRIC = """
title = "Walk along the cliff"
files = ["agent.py"]

[scenarios.train]
run = "agent.py"
env = "CliffWalking-v1"
env_args = { max_episode_steps = 30 }
episodes = 80
seeds = 1
evaluation = { episodes = 3, every = 10 }

[[items]]
id = "training"
points = 1
scenario = "train"
measure = "evaluation"
ladder = [[0, 1]]
"""
AGENT = """
import gymnasium
import numpy as np
from rlgrade import evaluate

env = gymnasium.make("CliffWalking-v1")
q = np.zeros((48, 4))

def get_values(state):
    # BEGIN SOLUTION: the values of a state
    return q[state]
    # END SOLUTION

def choose_action(state):
    return int(get_values(state).argmax())

if __name__ == "__main__":
    for episode in range(81):
        if episode % 10 == 0:
            evaluate(env, choose_action)
        state, is_done = env.reset()[0], False
        while not is_done:
            action = np.random.randint(4) if np.random.random() < 0.5 else choose_action(state)
            next_state, reward, terminated, truncated, _ = env.step(action)
            get_values(state)[action] += 0.2 * (reward + 0.5 * get_values(next_state).max() - get_values(state)[action])
            state, is_done = next_state, terminated or truncated
"""
FAULTS = {
    "reversed": ("(reward +", "(-reward +"),
    "ignores-reward": ("(reward +", "(0 +"),
    "ignores-state": ("q[state]", "q[0]"),
    "ignores-future": ("0.5 * get_values(next_state).max()", "0"),
    "learns-small-tasks": ("0.2", "0.3"),
}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    course = tmp_path_factory.mktemp("course")
    files = {
        "assignments/cliff/assignment.toml": RUBRIC,
        "assignments/cliff/handout.md": "# Cliff\n",
        "reference/cliff/agent.py": AGENT,
    }
    for name, text in files.items():
        (course / name).parent.mkdir(parents=True, exist_ok=True)
        (course / name).write_text(text)
    run_grade("build", "cliff", "--course", course)
    run_grade("calibrate", "cliff", "--seeds", 1, "--entry", "reference", "--course", course)
    return course


def test_probes_identify_what_a_program_cannot_learn(course, tmp_path):
    """No run can reach the threshold, so correct code is probed too."""
    submissions = {kind: {"agent.py": AGENT.replace(*fault).encode()} for kind, fault in FAULTS.items()}
    results = grade_submissions(tmp_path, submissions, "-j", 1, course=course)
    kinds = {
        id: [finding["kind"] for finding in result["items"]["training"]["findings"]] for id, result in results.items()
    }
    assert kinds == {kind: [kind] for kind in FAULTS}
    assert {result["status"] for result in results.values()} == {"complete"}


def test_kit_runs_probes(course, tmp_path):
    run_grade("release", "cliff", "-o", tmp_path / "kit", "--course", course)
    (tmp_path / "kit/agent.py").write_text(AGENT.replace(*FAULTS["ignores-state"]))
    process = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path / "kit", capture_output=True, text=True)
    assert "The agent does not tell states apart" in process.stdout, process.stdout + process.stderr


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1", "FrozenLake-v1"])
@pytest.mark.parametrize("probe", PROBES)
def test_probe_env_keeps_spaces_and_rewards_constant_action_only_in_action_probe(env_id, probe):
    env = ProbeEnv(gymnasium.make(env_id), probe)
    action = env.action_space.high if env_id == "Pendulum-v1" else env.action_space.n - 1
    env.reset(seed=1)
    rewards = []
    for _ in range(600):
        observation, reward, terminated, truncated, _ = env.step(action)
        assert observation in env.observation_space
        rewards.append(reward)
        if terminated or truncated:
            env.reset()
    assert np.mean(rewards) == pytest.approx(1 if probe == ACTION_PROBE else 0, abs=0.15)
