"""docs/tutorial.md, followed outside the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from tiny_course import grade_submissions, read_results, run_grade

from rlgrade.files import write_tree

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
BLOCK = re.compile(r"^(?:`(?P<path>[\w/.]+)`\n```\w+|```sh)\n(?P<text>.*?)^```$", re.MULTILINE | re.DOTALL)
FILES = {block["path"]: block["text"].encode() for block in BLOCK.finditer(PAGE) if block["path"]}
PPO = b"""
from stable_baselines3 import PPO

model = PPO("MlpPolicy", "CartPole-v1", n_steps=512, learning_rate=0.002, n_epochs=5, verbose=1)
model.learn(total_timesteps=100_000)
model.save("ppo_cartpole")
"""


@pytest.mark.content
def test_tutorial_commands_succeed(tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for block in BLOCK.finditer(PAGE):
        if block["path"]:
            write_tree(tmp_path, {block["path"]: block["text"].encode()})
        else:
            subprocess.run(["sh", "-ec", block["text"]], cwd=tmp_path, env=environment, check=True)
    assert {id: result["score"] for id, result in read_results(tmp_path / "results").items()} == {
        "solved": 10,
        "untouched": 0,
    }
    assert (
        sum(text.count(b"\n") for path, text in FILES.items() if "frozen_lake" in path and "reference" not in path)
        < 100
    )


@pytest.mark.content
def test_tutorial_assignment_grades_stable_baselines_script(tmp_path):
    pytest.importorskip("stable_baselines3")
    write_tree(tmp_path / "course", {path: text for path, text in FILES.items() if "balance" in path})
    result = grade_submissions(tmp_path, {"ppo": {"train.py": PPO}}, "-j", 1, course=tmp_path / "course")["ppo"]
    assert (result["status"], result["score"]) == ("complete", 10), result
    run_grade("release", "balance", cwd=tmp_path / "course")
    assert "no reference" in run_grade("validate", cwd=tmp_path / "course").stdout
