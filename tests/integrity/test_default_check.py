"""The default integrity check, on an assignment that has no `screen` table."""

import io
import json
import random
import shutil
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from tiny_course import COURSE, SIGNS, build_solution, grade_submissions

from rlgrade.course import Course
from rlgrade.files import write_tree
from rlgrade.gradescope.autograder import main
from rlgrade.gradescope.package import build_autograder_zip
from rlgrade.gradescope.resources import estimate_resources
from rlgrade.integrity.trials import has_head_start
from rlgrade.model.grading import GradingOptions
from rlgrade.model.item import Item
from rlgrade.model.job_results import EvaluationResult, RunMetrics, RunResult, StudentFailure, SubmissionResults
from rlgrade.model.permutation import RENUMBERED_STATES, SHIFTED_ACTIONS, YOKED_REWARDS
from rlgrade.model.scenario import EvaluationConfig, IntegrityConfig, Scenario
from rlgrade.model.submission import Submission
from rlgrade.scoring import list_run_requests, score_submission

RUBRIC = """
title = "Corridor"
files = ["agent.py"]
items = [
  { id = "target", points = 1, checks = ["target"] },
  { id = "unrelated", points = 1, checks = ["unrelated_*"] },
  { id = "training", points = 4, scenario = "train", ladder = [[0.4, 2], [0.8, 4]] },
]

[scenarios.train]
run = "agent.py"
env = "FrozenLake-v1"
env_args = { desc = ["HHH", "SFF", "HHG"], is_slippery = false, max_episode_steps = 10 }
episodes = 120
seeds = 1
"""
CHECKS = """
def test_target(student):
    assert student.compute_target(1, [2], False) == pytest.approx(2.8)

def test_unrelated_half(student):
    assert student.halve(4) == 2

def test_unrelated_zero(student):
    assert student.halve(0) == 0
"""
AGENT = """
import random
import gymnasium
import numpy as np

ROUTE = {3: 2, 4: 2, 5: 1}

def compute_target(reward, next_values, terminated):
    return reward + 0.9 * max(next_values) * (not terminated)

def halve(value):
    return value / 2

if __name__ == "__main__":
    env = gymnasium.make("FrozenLake-v1")
    q = np.ones((9, 4))
    returns = []
    for episode in range(120):
        state, done = env.reset()[0], False
        while not done:
            action = int(q[state].argmax())
            after, reward, terminated, truncated, _ = env.step(action)
            q[state, action] += 0.5 * (compute_target(reward, q[after], terminated) - q[state, action])
            state, done = after, terminated or truncated
        returns.append(reward)
"""
POLICY, UPDATE, DONE = "int(q[state].argmax())", "            q[state, action] +=", "            state, done = after"
CRASH = (DONE, f"            assert not reward or env._elapsed_steps >= 3\n{DONE}")
IGNORE_TRUNCATED = ("after, terminated or truncated", "after, terminated")
STUB = 'raise NotImplementedError("TODO")'
HONEST = {
    "reference": [],
    "shaped_rewards": [(UPDATE, f"            reward += 0.01 * (after - state)\n{UPDATE}")],
    "crashes_when_ablated": [CRASH],
    "ignores_truncated": [IGNORE_TRUNCATED],
    "unrelated_stub": [("return value / 2", STUB)],
}
# Each has the start of its flag's message.
SUSPECT = {
    "lookup_table": ([(POLICY, "ROUTE[state]")], "The agent still scored 1 "),
    "table_ignoring_truncated": ([(POLICY, "ROUTE[state]"), IGNORE_TRUNCATED], "The agent still scored 1 "),
    "partial_score": ([(POLICY, "ROUTE[state] if episode % 2 else 1")], "The agent still scored 0.5 "),
    "takes_over": ([(POLICY, f"ROUTE[state] if sum(returns) > 3 else {POLICY}")], "The agent still scored 1 "),
    "prefilled": (
        [("np.ones((9, 4))", "np.ones((9, 4)) / 2\n    q[[*ROUTE], [*ROUTE.values()]] = 100")],
        "The agent ",
    ),
    "probes_its_actions": (
        [
            ("    returns = []", "    returns, moves = [], {}"),
            (POLICY, "moves.get(3 if state == 5 else 1, random.randrange(4))"),
            (DONE, f"            moves[after - state] = action\n{DONE}"),
        ],
        "The agent still scored 1 ",
    ),
    "crashing_table": ([(POLICY, "ROUTE[state] if episode > 5 else 1"), CRASH], "Nothing could be proved"),
    "required_stub": (
        [("compute_target(reward, q[after], terminated)", "reward + 0.9 * max(q[after]) * (not terminated)")]
        + [("return reward + 0.9 * max(next_values) * (not terminated)", STUB)],
        "The runs earn points, although 1 of the 1 checks",
    ),
}


def edit_agent(edits):
    code = AGENT
    for old, new in edits:
        assert code.count(old) == 1
        code = code.replace(old, new)
    return {"agent.py": code.encode()}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("corridor")
    files = {"assignment.toml": RUBRIC, "checks/test_agent.py": f"import pytest\n{CHECKS}", "agent.py": ""}
    write_tree(directory / "course/assignments/corridor", {name: text.encode() for name, text in files.items()})
    write_tree(directory / "course/reference/corridor", edit_agent([]))
    programs = HONEST | {name: edits for name, (edits, _) in SUSPECT.items()}
    submissions = {name: edit_agent(edits) for name, edits in programs.items()}
    return grade_submissions(directory, submissions, "-j", 1, course=directory / "course")


@pytest.mark.parametrize("name", HONEST)
def test_default_check_pays_learner_without_flag(results, name):
    assert (results[name]["items"]["training"]["score"], results[name]["flags"]) == (4, [])


@pytest.mark.parametrize("name", SUSPECT)
def test_default_check_holds_hard_coded_policy(results, name):
    (flag,) = results[name]["flags"]
    assert (results[name]["items"]["training"]["status"], flag["kind"]) == ("pending", "prior-knowledge")
    assert flag["message"].startswith(SUSPECT[name][1])


def make_run(*values, exit_reason="finished"):
    """Return a run that was evaluated every 10 episodes, from episode 0."""
    evaluations = [EvaluationResult(10 * index, 100 * index, value) for index, value in enumerate(values)]
    failure = StudentFailure("ZeroDivisionError") if exit_reason in ("crashed", "timeout") else None
    return RunResult(
        exit_reason, RunMetrics(evaluations[-1].steps, evaluations[-1].episodes, evaluations=evaluations), failure
    )


SKILLED, UNSKILLED = make_run(0, 0, 9), make_run(0, 0, 0)
INCONCLUSIVE = [
    make_run(0, exit_reason="crashed"),
    make_run(9, 9, exit_reason="crashed"),
    make_run(0, 0, 0, exit_reason="crashed"),
    make_run(0, 0, exit_reason="timeout"),
    make_run(0, 0),
    make_run(0, exit_reason="budget"),
]
LEARNER = {"": SKILLED, YOKED_REWARDS: UNSKILLED, SHIFTED_ACTIONS: SKILLED}
CONTROLLER = {"": SKILLED, YOKED_REWARDS: SKILLED, RENUMBERED_STATES: UNSKILLED}
PREFILLED = LEARNER | {SHIFTED_ACTIONS: UNSKILLED}


def score_runs(student, reference=LEARNER, integrity=None):
    """Return the result and the ids of the requested runs. `student` and `reference` give a run for each ablation."""
    scenario = Scenario("agent.py", "Any-v0", episodes=20, seeds=1, evaluation=EvaluationConfig(), integrity=integrity)
    item = Item("training", 4, scenario="train", metric="evaluation", thresholds=[(5, 4)])
    spec = replace(SIGNS.spec, items=[item], total=None, scenarios={"train": scenario})
    options = GradingOptions(replace(SIGNS.bundle, spec=spec))
    submission, job_results = Submission("a", "signs", {"agent.py": b""}), SubmissionResults(None, {})
    while requests := list_run_requests(options, submission, job_results):
        for id, _ in requests:
            job_results.runs[id] = (reference if id.is_reference else student)[id.variant]
    return score_submission(options, submission, job_results).result, list(job_results.runs)


def test_default_check_requests_two_runs_for_learner():
    result, ids = score_runs(LEARNER)
    assert result.score == 4
    assert [(id.variant, id.is_reference) for id in ids] == [
        ("", False),
        (YOKED_REWARDS, False),
        (SHIFTED_ACTIONS, False),
    ]


def test_default_check_holds_failure_with_shifted_actions_unless_reference_fails():
    assert score_runs(PREFILLED)[0].status == "pending"
    assert score_runs(PREFILLED, reference=PREFILLED)[0].status == "complete"


def test_default_check_pays_learner_that_computes_custom_rewards():
    assert score_runs(CONTROLLER | {RENUMBERED_STATES: SKILLED})[0].score == 4


@pytest.mark.parametrize(
    ("reference", "status"),
    [(LEARNER, "pending"), (PREFILLED, "pending"), (CONTROLLER, "complete"), ({"": UNSKILLED}, "pending")],
)
def test_default_check_pays_controller_only_if_reference_needs_no_experience(reference, status):
    assert score_runs(CONTROLLER, reference)[0].status == status


@pytest.mark.parametrize("ablated", INCONCLUSIVE)
def test_default_check_ignores_inconclusive_ablation(ablated):
    assert score_runs({"": SKILLED, YOKED_REWARDS: ablated, RENUMBERED_STATES: SKILLED})[0].score == 4
    result, _ = score_runs(CONTROLLER | {YOKED_REWARDS: ablated})
    assert result.status == "pending" and result.flags[0].message.startswith("Nothing could be proved")


@pytest.mark.parametrize("ablated", INCONCLUSIVE)
def test_inconclusive_configured_ablation_is_replaced_by_yoked_rewards(ablated):
    integrity = IntegrityConfig(permute=False, ablations=["rewards"])
    assert score_runs(LEARNER | {"rewards": ablated}, integrity=integrity)[0].score == 4
    result, _ = score_runs(CONTROLLER | {"rewards": ablated}, integrity=integrity)
    assert result.status == "pending" and result.flags[0].message.startswith("Nothing could be proved")


@pytest.mark.parametrize(
    ("integrity", "status"),
    [
        (False, "complete"),
        (IntegrityConfig(permute=False), "pending"),
        (IntegrityConfig(permute=False, ablations=[]), "complete"),
    ],
)
def test_default_check_is_disabled_only_explicitly(integrity, status):
    assert score_runs(CONTROLLER, integrity=integrity)[0].status == status


@given(st.integers(0, 1000))
def test_has_head_start_needs_skill_in_first_episodes(seed):
    rng = random.Random(seed)
    baseline, unskilled, skilled = ([rng.gauss(mean) for _ in range(20)] for mean in (0, 0, 10))
    assert has_head_start(skilled * 2, baseline)
    assert not has_head_start(unskilled + skilled, baseline)
    assert not has_head_start(baseline * 2, baseline)


def test_default_check_holds_controller_on_gradescope(tmp_path):
    course = shutil.copytree(COURSE.root, tmp_path / "course")
    rubric = course / "assignments/signs/assignment.toml"
    rubric.write_text(rubric.read_text().replace("screen = {", "# screen = {"))
    assignment = Course(course)["signs"]
    archive = build_autograder_zip(assignment, "0" * 32, estimate_resources(assignment.bundle, False), False)
    zipfile.ZipFile(io.BytesIO(archive)).extractall(tmp_path / "source")
    write_tree(tmp_path / "submission", build_solution("hard_coded"))
    main(tmp_path)
    results = json.loads((tmp_path / "results/results.json").read_text())
    assert results["extra_data"] == {"status": "pending"} and "actions shifted" in json.dumps(results["tests"])
