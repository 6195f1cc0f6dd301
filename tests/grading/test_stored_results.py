"""A regrade keeps the results in results.db, unless their inputs have changed or staff ask for new ones."""

import shutil

import pytest
from graded_course import CourseFixture
from msgspec.structs import replace

from rlgrade.files import write_tree
from rlgrade.model.job_results import MachineInfo

RUBRIC = b"""title = "Clock"
files = ["agent.py"]
data = ["agent.npy"]
items = [{ id = "training", points = 1, scenario = "train", ladder = [[0, 1]], last = 1 }]

[scenarios.train]
run = "agent.py"
env = "clock_env:Clock-v0"
episodes = 1
seeds = 1
screen = false
"""
ENVIRONMENT = b'''import gymnasium


class Clock(gymnasium.Env):
    """An episode is one step, whose reward is its action."""

    observation_space = gymnasium.spaces.Discrete(1)
    action_space = gymnasium.spaces.Box(0, 1, (1,), float)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, action[0], True, False, {}


gymnasium.register("Clock-v0", Clock)
'''
AGENT = b"""import time

import gymnasium

env = gymnasium.make("clock_env:Clock-v0")
env.reset()
env.step([time.time() % 1])
"""


@pytest.fixture(scope="module")
def graded_term(tmp_path_factory):
    workspace = CourseFixture(tmp_path_factory.mktemp("stored_results"))
    write_tree(workspace.course / "assignments/clock", {"assignment.toml": RUBRIC, "clock_env.py": ENVIRONMENT})
    workspace.submit(clock={"agent.py": AGENT, "agent.npy": b"weights"})
    workspace.grade()
    return workspace


@pytest.fixture
def workspace(graded_term, tmp_path):
    return graded_term.copy(tmp_path / "workspace")


def get_return(results):
    """Return the reward of the one run, which differs whenever that is played again."""
    return results["clock"]["items"]["training"]["seeds"][0]["value"]


def edit_rubric(workspace, old, new):
    assert old in RUBRIC
    write_tree(workspace.course / "assignments/clock", {"assignment.toml": RUBRIC.replace(old, new)})


def upgrade_machine(monkeypatch, **changes):
    monkeypatch.setattr("rlgrade.jobs.cache.MachineInfo", lambda *fields: replace(MachineInfo(*fields), **changes))


@pytest.mark.parametrize("changes", [{"engine": "other"}, {"versions": {"numpy": "9.0"}}, {"cpu": "other"}])
def test_regrade_keeps_results_after_upgrade_and_logs_it(workspace, monkeypatch, changes):
    previous_return = get_return(workspace.results)
    upgrade_machine(monkeypatch, **changes)
    assert (get_return(workspace.grade()), workspace.job_count) == (previous_return, 0)
    assert "1 unchanged submission" in workspace.messages and "--rerun" in workspace.messages


def test_regrade_keeps_results_without_cache_and_after_threshold_change(workspace):
    previous_return = get_return(workspace.results)
    shutil.rmtree(workspace.output / "evidence")
    edit_rubric(workspace, b"[[0, 1]]", b"[[2, 1]]")
    results = workspace.grade()
    assert (get_return(results), results["clock"]["score"], workspace.job_count, workspace.messages) == (
        previous_return,
        0,
        0,
        "",
    )


def test_regrade_with_rerun_repeats_unchanged_run(workspace):
    previous_return = get_return(workspace.results)
    assert get_return(workspace.grade(rerun=True)) != previous_return


def test_regrade_repeats_run_when_another_scenario_requires_its_file(workspace):
    previous_return = get_return(workspace.results)
    saved = b'\n[scenarios.saved]\nrun = "agent.py"\nenv = "clock_env:Clock-v0"\nepisodes = 1\nneeds = ["agent.npy"]\n'
    edit_rubric(workspace, b"screen = false\n", b"screen = false\n" + saved)
    assert get_return(workspace.grade()) != previous_return


def test_regrade_repeats_run_with_another_secret(workspace, monkeypatch):
    previous_return = get_return(workspace.results)
    monkeypatch.setenv("RLGRADE_SECRET", "fedcba9876543210" * 2)
    assert get_return(workspace.grade(new_seeds=True)) != previous_return


def test_regrade_retries_blocked_submission_after_upgrade(workspace, monkeypatch):
    workspace.submit(clock={"agent.py": b"import absent_library\n\nabsent_library.train()\n"})
    assert workspace.grade()["clock"]["status"] == "pending"
    upgrade_machine(monkeypatch, engine="other")
    workspace.grade()
    assert workspace.job_count > 0
