"""Exposed attributes, and the scenarios that are rejected when an assignment is built."""

import msgspec
import pytest
from tiny_course import grade_submissions, run_grade

from rlgrade.authoring.scenarios import validate_scenarios
from rlgrade.errors import CommandError
from rlgrade.files import write_tree
from rlgrade.model.spec import AssignmentSpec

GAMES = b"""
import itertools
import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

class Game(gymnasium.Env):
    observation_space = action_space = Discrete(2)
    instance_counter = itertools.count()

    def __init__(self, reward=1.0):
        self.reward, self.walls, self.visits, self.number = reward, {(0, 1)}, [0], next(self.instance_counter)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.visits[0] += 1
        return 0, self.reward, True, False, {}

class Spaces(Game):
    action_space = [Discrete(2)] * 2

class Parallel:
    possible_agents = ["first", "second"]

    def action_space(self, agent):
        return Discrete(2)

class Opposed(Game):
    possible_agents = ["first", "second"]

for env_class in (Game, Spaces, Parallel, Opposed):
    gymnasium.register(f"{env_class.__name__}-v0", env_class)
gymnasium.register("Vector-v0", Game, kwargs={"reward": np.ones(2)})
"""
REJECTED = {
    "library": ('env = "pettingzoo.classic:tictactoe_v3"', "Multi-agent"),
    "bare": ('env = "simple_spread_v3"', "Multi-agent"),
    "registered": ('env = "games:Parallel-v0"', "PettingZoo's interface"),
    "unregistered": ('env = "games:Parallel"', "PettingZoo's interface"),
    "spaces": ('env = "games:Spaces-v0"', "an action space for each agent"),
    "array": ('env = "games:Vector-v0"', "several rewards"),
    "list": ('env = "games:Game-v0"\nenv_args = { reward = [1, 2] }', "several rewards"),
    "dict": ('env = "games:Game-v0"\nfull = { env_args = { reward = { first = 1 } } }', "several rewards"),
    "absent": ('env = "FrozenLake-v1"\nexpose = ["p"]', "no such attribute. Did you mean `P`?"),
    "method": ('env = "Taxi-v4"\nexpose = ["decode"]', "is a function"),
    "object": ('env = "FrozenLake-v1"\nexpose = ["action_space"]', "not plain data"),
    "state": ('env = "FrozenLake-v1"\nexpose = ["s"]', "changes during play"),
    "in_place": ('env = "games:Game-v0"\nexpose = ["visits"]', "changes during play"),
    "random": ('env = "games:Game-v0"\nexpose = ["number"]', "differs each time"),
    "permuted": ('env = "FrozenLake-v1"\nexpose = ["P"]\nscreen = {}', "would make `P` untrue"),
}
ACCEPTED = {
    "opposed": 'env = "games:Opposed-v0"\nenv_args = { max_episode_steps = 5 }',
    "unpermuted": 'env = "FrozenLake-v1"\nexpose = ["P", "desc"]\nscreen = { disguise = false }',
    "provided": 'env = "games:Game-v0"\nexpose = ["walls"]',
}
PROGRAM = b"""
import copy
import gymnasium
from gymnasium.envs.toy_text import TaxiEnv

def play(env):
    env.reset()
    while not any(env.step(0)[2:4]):
        pass

def taxi():
    env, local_env = gymnasium.make("Taxi-v4"), TaxiEnv()
    assert env.unwrapped.P == env.get_wrapper_attr("P") == copy.deepcopy(env).unwrapped.P == local_env.P
    assert env.unwrapped.desc.dtype == local_env.desc.dtype and (env.unwrapped.desc == local_env.desc).all()
    assert gymnasium.make_vec("Taxi-v4", 2).get_attr("P") == (local_env.P, local_env.P)
    play(env)

def provided():
    env = gymnasium.make("games:Game-v0")
    assert env.unwrapped.walls == {(0, 1)}
    play(env)

def hidden():
    gymnasium.make("Taxi-v4").unwrapped.locs
"""


def render_rubric(scenarios):
    text = 'title = "Games"\nfiles = ["main.py"]\n'
    for name, keys in scenarios.items():
        text += f'[scenarios.{name}]\nrun = "main:{name}"\nsteps = 999\nseeds = 1\n{keys}\n'
        text += f'[[items]]\nid = "{name}"\npoints = 1\nscenario = "{name}"\nlast = 1\nladder = [[-1e9, 1]]\n'
    return text


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scenarios")
    write_tree(directory, {"games.py": GAMES})
    text = render_rubric({name: keys for name, (keys, _) in REJECTED.items()} | ACCEPTED)
    with pytest.raises(CommandError) as error:
        validate_scenarios(msgspec.toml.decode(text, type=AssignmentSpec), directory)
    return dict(part.split("]", 1) for part in str(error.value).split("[scenarios.")[1:])


@pytest.mark.parametrize("name", REJECTED)
def test_validate_scenarios_rejects_unsupported_scenario(errors, name):
    assert REJECTED[name][1] in errors[name]


def test_validate_scenarios_accepts_supported_scenarios(errors):
    assert not errors.keys() & ACCEPTED.keys()


@pytest.mark.parametrize("command", ["build", "validate"])
def test_command_rejects_multi_agent_environment(course, command):
    env = course / "assignments/signs/sign_env.py"
    env.write_text(env.read_text().replace("self._observe(), reward,", "self._observe(), [reward, -reward],"))
    output = run_grade(command, "signs", "--course", course, "-j1", code=2).stderr
    assert "Multi-agent environments are not supported" in " ".join(output.split())


def test_program_reads_only_exposed_attributes(tmp_path):
    taxi = 'env = "Taxi-v4"\nexpose = ["P", "desc"]'
    text = render_rubric({"taxi": taxi, "provided": ACCEPTED["provided"], "hidden": taxi})
    text = text.replace("seeds = 1", "seeds = 1\nscreen = false")
    write_tree(tmp_path / "course/assignments/games", {"assignment.toml": text.encode(), "games.py": GAMES})
    items = grade_submissions(tmp_path, {"one": {"main.py": PROGRAM}}, "-j1", course=tmp_path / "course")["one"][
        "items"
    ]
    assert [item["status"] for item in items.values()] == ["passed", "passed", "failed"], items
    assert "what this assignment exposes: `P`, `desc`" in items["hidden"]["message"]
