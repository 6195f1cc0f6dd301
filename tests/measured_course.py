"""The tiny course, scored by the custom metric of docs/metrics.md and by four others."""

import re
import shutil
from pathlib import Path

from tiny_course import COURSE

from rlgrade.course import Course

_PAGE = (Path(__file__).parents[1] / "docs/metrics.md").read_text(encoding="utf-8")
_OTHER_METRICS = '''from statistics import fmean, pstdev


def steady_return(run):
    """Mean less deviation of the last 20 returns."""
    last = run.returns[-20:]
    return fmean(last) - pstdev(last)


def steady_evaluation(run):
    """Mean less deviation of the last evaluation."""
    returns = run.evaluations[-1].returns
    return fmean(returns) - pstdev(returns)


def area(run):
    """Area under the learning curve."""
    return sum(run.returns)


def steps_to_learn(run):
    """Number of steps to a mean return of 9."""
    for count in range(5, len(run.returns) + 1):
        if fmean(run.returns[count - 5 : count]) >= 9:
            return run.ends[count - 1]
    return None
'''
EXAMPLE_METRICS = "\n\n".join([*re.findall(r"```python\n(.*?)```", _PAGE, re.DOTALL), _OTHER_METRICS])
RUBRIC = """title = "Follow the sign"
files = ["agent.py"]
memory_mb = 256

[scenarios.train]
run = "agent.py"
env = "sign_env:Signs-v0"
episodes = 40
seeds = 3
time_limit = 5
evaluation = { episodes = 10, every = 20 }
screen = { spoil = ["rewards"] }

[[items]]
id = "code"
points = 1
checks = ["*"]

[[items]]
id = "regret"
title = "Learns at little cost"
points = 4
scenario = "train"
measure = "measures:regret"
lower_is_better = true
ladder = [[120, 2], [60, 4]]
leaderboard = true

[[items]]
id = "steady"
title = "Plays steadily"
points = 2
scenario = "train"
measure = "measures:steady_evaluation"
ladder = [[9, 2]]
"""


def make_measured_assignment(directory, rubric=RUBRIC, measures=EXAMPLE_METRICS):
    """Write the course to `directory`, and return its assignment. The reference trains greedily, for low regret."""
    shutil.copytree(COURSE.root, directory, dirs_exist_ok=True)
    (directory / "assignments/signs/assignment.toml").write_text(rubric)
    (directory / "assignments/signs/checks/measures.py").write_text(measures)
    (directory / "graders/signs/guide.toml").unlink()
    (directory / "graders/signs/calibration.json").unlink()
    reference = directory / "reference/signs/agent.py"
    reference.write_text(reference.read_text().replace("action = random.randrange(2)", "action = policy(state)"))
    return Course(directory)["signs"]
