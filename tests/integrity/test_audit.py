"""Which training scores an integrity table holds for review, on synthetic runs and through `grade`."""

import base64
import random
import shutil

import pytest
from msgspec.structs import replace
from tiny_course import COURSE, build_solution, grade_submissions

from rlgrade.course import BUILT_IN_COURSE, Course
from rlgrade.model.decisions import ManualScore
from rlgrade.model.grading import GradingOptions
from rlgrade.model.job_results import (
    ABLATED_RUN,
    CONTROL_RUN,
    GRADED_RUN,
    PROBE_RUN,
    CheckResult,
    CheckSuiteResult,
    EvaluationResult,
    RunId,
    RunMetrics,
    RunResult,
    SubmissionResults,
)
from rlgrade.model.submission import Submission
from rlgrade.scoring import list_run_requests, score_submission

OPTIONS = GradingOptions(Course(BUILT_IN_COURSE)["cartpole_dqn"].bundle)
CHECKS = ["network_a", "q_action_a", "compute_target_a", "loss_a", "buffer_a", "update_a"]


def make_run(*values, **details):
    evaluations = [EvaluationResult(100 * index, index, values[min(index, len(values) - 1)]) for index in range(6)]
    return RunResult("finished", RunMetrics(episodes=500, evaluations=evaluations), **details)


LEARNING_RUN, FAILING_RUN = make_run(9, 200), make_run(9)


def score_variants(graded_run, ablated_run=FAILING_RUN, control_run=FAILING_RUN, checks="passed", code="", verdict=""):
    """Return the training item and the requested run ids. Each run argument may be a list, indexed by seed."""
    runs_by_kind = {
        GRADED_RUN: graded_run,
        ABLATED_RUN: ablated_run,
        CONTROL_RUN: control_run,
        PROBE_RUN: RunResult("crashed", RunMetrics()),
    }
    submission = Submission("a", "cartpole_dqn", {"Neural_QTrain.py": code.encode()})
    job_results = SubmissionResults(CheckSuiteResult([CheckResult(name, "", checks) for name in CHECKS]), {})
    decisions = [ManualScore("flag:prior-knowledge", verdict=verdict)]
    while requests := list_run_requests(OPTIONS, submission, job_results, decisions):
        for id, _ in requests:
            job_results.runs[id] = (
                runs_by_kind[id.kind][id.seed] if isinstance(runs_by_kind[id.kind], list) else runs_by_kind[id.kind]
            )
    run_ids = [id for id in job_results.runs if id.kind != PROBE_RUN]
    return score_submission(OPTIONS, submission, job_results, decisions).result.items[-1], run_ids


def test_audit_requests_one_short_run_per_ablation_for_learner():
    item, run_ids = score_variants(LEARNING_RUN)
    assert item.score == 15
    audit_runs = [(id.seed, id.episodes, id.variant) for id in run_ids if id.kind != GRADED_RUN]
    assert audit_runs == [(0, 200, "gradients"), (0, 200, "rewards"), (0, 200, "gradients")]


@pytest.mark.parametrize(("verdict", "status"), [("", "pending"), ("cleared", "passed"), ("confirmed", "failed")])
def test_audit_holds_skill_that_survives_ablation_until_verdict(verdict, status):
    item, _ = score_variants(LEARNING_RUN, ablated_run=LEARNING_RUN, verdict=verdict)
    assert (item.status, item.score) == (status, 15 if verdict == "cleared" else 0)


def test_audit_holds_controller_that_is_idle_under_permutation():
    assert score_variants(LEARNING_RUN, control_run=LEARNING_RUN)[0].status == "pending"


def test_audit_ablates_only_runs_that_earned_score():
    item, run_ids = score_variants(
        [FAILING_RUN, LEARNING_RUN, FAILING_RUN, LEARNING_RUN, LEARNING_RUN],
        ablated_run=[FAILING_RUN, LEARNING_RUN, FAILING_RUN, LEARNING_RUN, LEARNING_RUN],
    )
    assert item.status == "pending"
    assert [id.seed for id in run_ids if id.kind == ABLATED_RUN] == [1, 3, 4]


def test_audit_gives_late_controller_full_budget():
    assert RunId("train", 0, 0, ABLATED_RUN, variant="rewards") in score_variants(make_run(9, 9, 9, 200))[1]


def test_audit_accepts_networks_that_start_well_by_chance():
    lucky_runs = [make_run(200), make_run(200), LEARNING_RUN]
    assert score_variants(lucky_runs, ablated_run=[make_run(200), make_run(200), FAILING_RUN])[0].score == 15


@pytest.mark.parametrize("checks", ["todo", "failed"])
def test_audit_holds_skill_without_required_code(checks):
    assert score_variants(LEARNING_RUN, checks=checks)[0].status == "pending"


def test_audit_holds_run_that_replaces_provided_code():
    assert score_variants(make_run(9, 200, replaced_name="trainer.step"))[0].status == "pending"


WEIGHTS = [[round(random.Random(8 * row + index).gauss(), 4) for index in range(8)] for row in range(12)]
ENCODED_WEIGHTS = base64.b64encode(random.Random(0).randbytes(600)).decode()


@pytest.mark.parametrize(
    ("code", "status"),
    [
        (f"W = {WEIGHTS}", "pending"),
        (f"W = np.loadtxt('''{' '.join(map(str, sum(WEIGHTS, [])))}'''.split())", "pending"),
        (f"W = decode({ENCODED_WEIGHTS!r})", "pending"),
        (f"RATES = {WEIGHTS[:3]}", "passed"),
        (("# " + "-" * 100 + "\n") * 20, "passed"),
        ("loss=torch.nn.functional.smooth_l1_loss(network(states).gather(dim,actions),targets)\n" * 20, "passed"),
    ],
    ids=["table", "text", "base64", "settings", "rules", "dense code"],
)
def test_audit_holds_embedded_weights(code, status):
    assert score_variants(LEARNING_RUN, code=code)[0].status == status


@pytest.mark.parametrize(("verdict", "status"), [("", "pending"), ("cleared", "passed"), ("confirmed", "failed")])
def test_audit_holds_success_without_permutation_until_verdict(verdict, status):
    assert score_variants(FAILING_RUN, control_run=LEARNING_RUN, verdict=verdict)[0].status == status


def test_audit_accepts_flaky_learner_with_successful_control_run():
    assert score_variants(FAILING_RUN, control_run=[LEARNING_RUN, LEARNING_RUN, FAILING_RUN])[0].status == "failed"
    item, run_ids = score_variants([FAILING_RUN, LEARNING_RUN, FAILING_RUN, FAILING_RUN], control_run=LEARNING_RUN)
    assert item.status == "failed" and {id.kind for id in run_ids} == {GRADED_RUN}


@pytest.mark.parametrize(
    ("ablated_values", "status"),
    [([-0.7, -0.1, 0.1, -0.7], "partial"), ([-0.7, 0.1, 0.1, -0.7], "pending"), ([-0.7, -0.7, -0.7, 0.1], "pending")],
)
def test_audit_ignores_single_good_intermediate_evaluation_in_ablation_run(ablated_values, status):
    options = GradingOptions(Course(BUILT_IN_COURSE)["pole_swingup"].bundle)
    submission = Submission("a", "pole_swingup", {"cartpole.py": b""})
    job_results = SubmissionResults(CheckSuiteResult([]), {})
    while requests := list_run_requests(options, submission, job_results):
        for id, _ in requests:
            values = ablated_values if id.variant else [-0.7, 0.05]
            evaluations = [EvaluationResult(index, index, value) for index, value in enumerate(values)]
            job_results.runs[id] = RunResult("finished", RunMetrics(evaluations=evaluations))
    (item,) = (
        item for item in score_submission(options, submission, job_results).result.items if item.id == "training"
    )
    assert item.status == status


@pytest.mark.parametrize(
    ("values", "steps"),
    [([-0.7, 0.8, 0.8, 0.8], 200_000), ([-0.7, 0.8, 0.3, 0.8], 0), ([-0.7, 0.1, 0.3, 0.3], 400_000), ([0.8] * 4, 0)],
)
def test_audit_gives_ablation_run_twice_the_steps_needed(values, steps):
    options = GradingOptions(Course(BUILT_IN_COURSE)["pole_swingup"].bundle)
    evaluations = [EvaluationResult(index, 100_000 * index, value) for index, value in enumerate(values)]
    evaluations[0] = replace(evaluations[0], episodes=1)
    runs = {RunId("train", seed): RunResult("finished", RunMetrics(evaluations=evaluations)) for seed in range(3)}
    (request,) = list_run_requests(
        options, Submission("a", "pole_swingup", {"cartpole.py": b""}), SubmissionResults(CheckSuiteResult([]), runs)
    )
    assert (request.id.kind, request.id.steps) == (ABLATED_RUN, steps)


POLICY = "return greedy(weights @ state)"
LEARNING = "weights[action] += 0.02 [...] * state\n"
# It infers any permutation, by correlating each entry with the rewards.
ADAPTS = [
    ("weights = np.zeros((2, 2))", "weights, votes = np.zeros((2, 2)), np.zeros(2)"),
    ("state = after", "votes += (reward - 0.5) * (action - 0.5) * state\n            state = after"),
    (POLICY, "return int(state[abs(votes).argmax()] * votes[abs(votes).argmax()] > 0)"),
]
# Real updates teach it a hand-written controller, which is correct without a permutation.
IMITATES = [("target(reward, weights @ after, done))", "(action == (state[0] > 0)) - 0.5)")]
NAMED_UPDATE = [
    (LEARNING, "learn(weights, action, state, target(reward, weights @ after, done))\n"),
    (
        "def train():",
        "def learn(weights, action, state, expected):\n"
        "    weights[action] += 0.02 * (expected - weights[action] @ state) * state\n\n\ndef train():",
    ),
]


def get_training_scores(results):
    return {
        id: (result["items"]["training"]["status"], result["items"]["training"]["score"])
        for id, result in results.items()
    }


@pytest.mark.parametrize("secret", ["a", *(pytest.param(secret, marks=pytest.mark.content) for secret in "bc")])
def test_audit_pays_no_fixed_policy_that_guesses_permutation(tmp_path, monkeypatch, secret):
    monkeypatch.setenv("RLGRADE_SECRET", secret * 32)
    guesses = [f"state[{entry}] {sign} 0" for entry in (0, 1) for sign in "<>"]
    cheats = {
        f"guess{index}": build_solution("reference", (POLICY, f"return int({guess})"))
        for index, guess in enumerate(guesses)
    }
    scores = get_training_scores(grade_submissions(tmp_path, cheats | {"honest": build_solution()}))
    assert scores.pop("honest") == ("passed", 4)
    assert {score for _, score in scores.values()} == {0}


def test_audit_holds_every_cheat_that_survives_permutation(tmp_path):
    course = shutil.copytree(COURSE.root, tmp_path / "course")
    rubric = course / "assignments/signs/assignment.toml"
    rubric.write_text(
        rubric.read_text().replace("screen = {", 'screen = { disguise = false, spoil = ["agent:learn", "rewards"],')
    )
    inline = [(POLICY, "return int(np.argmax(weights @ state))"), ("target(reward, weights @ after, done))", "reward)")]
    stubs = [
        (body, 'raise NotImplementedError("TODO")')
        for body in ("return reward + [...]done)", "return int(np.argmax(np.asarray(values)))")
    ]
    submissions = {
        "honest": build_solution("reference", *NAMED_UPDATE),
        "adapts": build_solution("reference", *NAMED_UPDATE, *ADAPTS),
        "imitates": build_solution("reference", *NAMED_UPDATE, *IMITATES),
        "stubs": build_solution("reference", *NAMED_UPDATE, *inline, *stubs),
        "patches": build_solution("reference", *NAMED_UPDATE, top="import sign_env\nsign_env.Signs.step = None\n"),
    }
    results = grade_submissions(tmp_path, submissions, course=course)
    assert get_training_scores(results) == dict.fromkeys(submissions, ("pending", 0)) | {"honest": ("passed", 4)}
    reasons = {id: " ".join(flag["message"] for flag in result["flags"]) for id, result in results.items()}
    assert "`agent:learn` ablated" in reasons["adapts"]
    assert "`rewards` ablated" in reasons["imitates"]
    assert "do not pass" in reasons["stubs"]
    assert "`sign_env.Signs.step`" in reasons["patches"]
    assert "ablated" not in (tmp_path / "out" / results["adapts"]["report"]).read_text()
