"""Gymnasium's checker, wrappers and vector environments on the proxy, and steps after truncation."""

import gymnasium
import pytest
from tiny_course import grade_submissions

from rlgrade.files import write_tree
from rlgrade.model.scenario import Scenario
from rlgrade.referee.referee import Referee
from rlgrade.sandbox.child import gymnasium_patch
from rlgrade.sandbox.host.session import RequestRefusedError

ENVIRONMENTS = b"""
import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

SPACES = {
    "image": Box(0, 255, (48, 64, 3), np.uint8),
    "tuple": Tuple([Discrete(3, start=1), Box(-1, 1, (2,))]),
    "dict": Dict(b=MultiBinary(2), a=Dict(inner=Discrete(2)), c=MultiDiscrete([2, 3])),
}

class Echo(gymnasium.Env):
    def __init__(self, kind):
        self.observation_space = self.action_space = SPACES[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        return action, 1.0, False, False, {"note": 1.5}

gymnasium.register("Echo-v0", Echo, max_episode_steps=5)
"""
PROGRAM = """
import sys
import gymnasium
from gymnasium import wrappers
from gymnasium.utils.env_checker import check_env

name = sys.argv[1]
check_env(gymnasium.make(name).unwrapped)

def wrapped():
    env = wrappers.FlattenObservation(wrappers.RecordEpisodeStatistics(gymnasium.make(name, render_mode="human")))
    env = wrappers.FrameStackObservation(wrappers.NormalizeObservation(wrappers.NormalizeReward(env)), 2)
    return wrappers.TimeLimit(env, 4)

vectors = [
    gymnasium.make_vec(name, 3),
    wrappers.vector.RecordEpisodeStatistics(gymnasium.make_vec(name, 2, vectorization_mode="async")),
    gymnasium.make_vec(name, 2, wrappers=[wrappers.FlattenObservation]),
    gymnasium.vector.SyncVectorEnv([wrapped] * 2),
]
for envs in vectors:
    assert envs.reset(seed=1)[0] in envs.observation_space
    for _ in range(12):
        observations, rewards, *_ = envs.step(envs.action_space.sample())
        assert observations in envs.observation_space and rewards.shape == (envs.num_envs,)
    envs.close()
env = gymnasium.make(name)
for _ in range(2):
    env.reset()
    while not any(env.step(env.action_space.sample())[2:4]):
        env.render()
"""
ENVS_BY_SPACE = {
    "box": ("Pendulum-v1", ""),
    "discrete": ("FrozenLake-v1", ""),
    "cartpole": ("CartPole-v1", ""),
    "blackjack": ("Blackjack-v1", ""),
    **{kind: ("echo:Echo-v0", f'kind = "{kind}"') for kind in ("image", "tuple", "dict")},
}


@pytest.fixture(scope="module")
def items(tmp_path_factory):
    directory = tmp_path_factory.mktemp("proxy")
    rubric = 'title = "Spaces"\nfiles = ["main.py"]\n'
    for kind, (env, args) in ENVS_BY_SPACE.items():
        rubric += f'[scenarios.{kind}]\nrun = "main.py"\nargv = ["{env}"]\nenv = "{env}"\nenv_args = {{ {args} }}\n'
        rubric += "steps = 9999\nseeds = 1\nscreen = false\n"
        rubric += f'[[items]]\nid = "{kind}"\npoints = 1\nscenario = "{kind}"\n'
        rubric += "last = 1\nladder = [[-1e9, 1]]\n"
    write_tree(directory / "course/assignments/spaces", {"assignment.toml": rubric.encode(), "echo.py": ENVIRONMENTS})
    return grade_submissions(directory, {"program": {"main.py": PROGRAM.encode()}}, course=directory / "course")[
        "program"
    ]["items"]


@pytest.mark.parametrize("kind", ENVS_BY_SPACE)
def test_gymnasium_program_runs_to_completion(items, kind):
    assert items[kind]["status"] == "passed"
    assert "stopped" not in items[kind]["message"], items[kind]["message"]


@pytest.fixture
def referee():
    referee = Referee(Scenario(run="agent.py", env="MountainCar-v0", episodes=2), 1, None, None)
    gymnasium_patch.use_refereed_envs(lambda operation, *arguments: referee.handlers[operation](*arguments))
    yield referee
    gymnasium_patch.restore_gymnasium()


def test_loop_that_ignores_truncation_ends_and_gains_nothing(referee, capsys):
    env = gymnasium.make("MountainCar-v0")
    limit = env.spec.max_episode_steps
    for _ in range(2):
        env.reset()
        terminations = [env.step(1)[2] for _ in range(limit + 1)]
        assert terminations == [False] * limit + [True]
    assert (referee.compute_metrics().steps, referee.compute_metrics().returns) == (2 * limit, [-limit] * 2)
    assert capsys.readouterr().err.count("done = terminated or truncated") == 1
    with pytest.raises(RequestRefusedError, match="terminated or truncated"):
        env.step(1)


def test_reset_after_truncation_starts_new_episode(referee):
    env = gymnasium.make("MountainCar-v0")
    env.reset()
    while not env.step(1)[3]:
        pass
    env.reset()
    assert env.step(1)[2:4] == (False, False)
    assert referee.compute_metrics().episodes == 2
