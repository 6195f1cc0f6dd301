"""The CartPole checks on code that the catalogue does not hold, and the script as a student runs it."""

import re
import subprocess
import sys

import pytest

from rlgrade.authoring.trials import get_trial_secret, open_trial_grader
from rlgrade.course import find_course
from rlgrade.course.catalogue import TextEdit, apply_edit, build_variant
from rlgrade.model.grading import GradingOptions
from rlgrade.submissions import from_files

pytestmark = pytest.mark.content

pytest.importorskip("torch")
COURSE = find_course()
ASSIGNMENT = COURSE["cartpole_dqn"]
SCRIPT = "Neural_QTrain.py"

# Each edit is (old, new). The key is the mistake that feedback should name.
TENSORFLOW_MISTAKES = {
    "relu_on_outputs": ("Dense(ACTION_DIM)", "Dense(ACTION_DIM, activation='relu')"),
    "mean_over_actions": ("reduce_sum", "reduce_mean"),
    "max_over_batch": ("next_q, axis=1", "next_q"),
    "loss_broadcast": ("target_in - chosen_q", "target_in - tf.expand_dims(chosen_q, 1)"),
    "gradient_through_target": (
        "compute_loss(target_in, q_action(",
        "compute_loss(compute_target(rewards, target_network(next_states), terminals, GAMMA), q_action(",
    ),
    "target_is_live_network": ("tf.keras.models.clone_model(network)", "network"),
}
OTHER_IDIOM_MISTAKES = {
    "no_terminal_mask": ("torch.where(terminals.bool(), rewards, ", "("),
    "q_action_column": (".squeeze(1)", ""),
    "loss_broadcast": ("mse_loss(chosen_q, target_in)", "smooth_l1_loss(chosen_q[:, None], target_in)"),
    "final_epsilon_ignored": ("FINAL_EPSILON + (INITIAL_EPSILON - FINAL_EPSILON)", "INITIAL_EPSILON"),
    "cutoff_as_failure": ("next_state, terminated)", "next_state, float(terminated | truncated))"),
    "unbounded_buffer": ("collections.deque(maxlen=capacity)", "[]"),
    "no_zero_grad": ("    optimizer.zero_grad()\n", ""),
    "gradient_through_target": (".detach()\n", "\n"),
    "one_call_per_sample": ("network(states)", "torch.stack([network(state) for state in states])"),
}
# Each is a solution of the catalogue, a mistake made in it, and the edit that makes the mistake.
OTHER_SOLUTION_MISTAKES = [
    ("double_precision", "no_zero_grad", ("    optimizer.zero_grad()\n", "")),
    ("own_network_methods", "next_state_ignored", ("batch[3]", "batch[0]")),
    ("scheduler", "no_optimizer_step", ("    optimizer.step()\n", "")),
    ("copied_constants", "no_discount", ('settings["agent"]["gamma"] * ', "")),
    ("copied_constants", "final_epsilon_ignored", ("max(end, start - episode / 50)", "1 - episode / 50")),
]
CORRECT_EDITS = {
    "huber": [("((target_in - chosen_q) ** 2).mean()", "torch.nn.functional.huber_loss(chosen_q, target_in)")],
    "summed_absolute_error": [("((target_in - chosen_q) ** 2).mean()", "(target_in - chosen_q).abs().sum()")],
    "clipped_gradients": [
        ("loss.backward()", "loss.backward(); torch.nn.utils.clip_grad_norm_(network.parameters(), 1)")
    ],
    "full_copy_in_update": [
        ("optimizer.step()", "optimizer.step(); sync_target(network, target_network)"),
        ("for live, follower in [...]TAU)", "target.load_state_dict(network.state_dict())"),
    ],
    "cut_off_left_out": [("        transition = ", "        if truncated:\n            return\n        transition = ")],
    "scaled_rewards": [("action, reward, next_state, terminated)", "action, reward / 10, next_state, terminated)")],
    "normalised_and_tanh": [
        ("ReLU(),[...]ReLU(),", "BatchNorm1d(HIDDEN_UNITS), torch.nn.Dropout(0.1), torch.nn.Tanh(),"),
    ],
    "only_the_rewards_of_cartpole": [("        transition = ", "        assert reward == 1\n        transition = ")],
    "constant_epsilon": [("INITIAL_EPSILON = 1.0", "INITIAL_EPSILON = 0.5")],
    "target_row_by_row": [
        ("return rewards + [...]terminals)", "return torch.tensor([r if t else r + gamma * b for r, b, t in rows])"),
        ("best_next = next_q.max(dim=1).values", "rows = zip(rewards, next_q.amax(1), terminals)"),
    ],
}
# The key is the one item that should fail.
UNKNOWN_MISTAKES = {
    "q_action": ("q_values * action_in", "q_values * (1 - action_in)"),
    "compute_target": ("rewards + gamma * best_next * (1 - terminals)", "rewards"),
    "compute_loss": ("((target_in - chosen_q) ** 2).mean()", "-((target_in - chosen_q) ** 2).mean()"),
    "replay_buffer": ("next_state, terminated)", "next_state, not terminated)"),
    "update": ("loss.backward()", "(-loss).backward()"),
}


def apply_edits(base, edits):
    files = build_variant(ASSIGNMENT, base)
    for old, new in edits:
        files = apply_edit(files, TextEdit(old=old, new=new))
    return files


@pytest.fixture(scope="module")
def grade_edited():
    with open_trial_grader(COURSE, jobs=1) as grader:

        def run(base, *edits):
            submission = from_files("edited", ASSIGNMENT.bundle, apply_edits(base, edits))
            options = GradingOptions(ASSIGNMENT.bundle, train=False)
            [graded] = grader.run_and_score_tasks(
                [
                    grader.create_task(
                        options, submission, get_trial_secret(), run_reference_jobs=False, localize_faults=False
                    )
                ]
            )
            return graded

        yield run


def get_mistake_ids(graded):
    return {mistake.id for item in graded.result.items for mistake in item.mistakes}


def get_failed_item_ids(graded):
    return {item.id for item in graded.result.items if item.id != "training" and item.status != "passed"}


def test_checks_identify_several_mistakes_in_tensorflow(grade_edited):
    pytest.importorskip("tensorflow")
    assert get_mistake_ids(grade_edited("tensorflow", *TENSORFLOW_MISTAKES.values())) == set(TENSORFLOW_MISTAKES)


@pytest.mark.parametrize("mistake", OTHER_IDIOM_MISTAKES)
def test_checks_identify_mistake_in_other_idioms_and_fail_one_item(grade_edited, mistake):
    graded = grade_edited("other_idioms", OTHER_IDIOM_MISTAKES[mistake])
    assert get_mistake_ids(graded) == {mistake}
    assert len(get_failed_item_ids(graded)) == 1


@pytest.mark.parametrize(("solution", "mistake", "edit"), OTHER_SOLUTION_MISTAKES)
def test_checks_identify_mistake_with_other_precision_settings_and_classes(grade_edited, solution, mistake, edit):
    assert get_mistake_ids(grade_edited(solution, edit)) == {mistake}


def test_checks_identify_dropped_transition_and_cleared_gradient_only(grade_edited):
    graded = grade_edited(
        "other_idioms",
        ("collections.deque(maxlen=capacity)", "[]; self.capacity = capacity"),
        ("append(transition)", "append(transition); del self.memory[self.capacity :]"),
        ("loss.backward()", "loss.backward(); network.zero_grad()"),
    )
    assert get_mistake_ids(graded) == {"newest_dropped", "gradient_cleared_before_use"}
    failed = [outcome.name for outcome in graded.job_results.check_results if outcome.status == "failed"]
    assert [name for name in failed if name.startswith("buffer")] == ["buffer_forgets_oldest"]


def test_checks_do_not_identify_faults_that_only_resemble_known_mistakes(grade_edited):
    graded = grade_edited(
        "reference",
        ("(target_in - chosen_q)", "(target_in + chosen_q)"),
        ("min(self.added, self.capacity)", "self.added"),
        ("randint(len(self),", "randint(min(self.added, self.capacity),"),
        ("network(states)", "target_network(states)"),
        ("follower.detach().lerp_(live.detach(), TAU)", "live.detach().add_(-1)"),
    )
    assert (get_failed_item_ids(graded), get_mistake_ids(graded)) == (
        {"compute_loss", "replay_buffer", "update", "target_network"},
        set(),
    )


def test_update_checks_fail_when_network_rejects_batch_dtype(grade_edited):
    assert get_failed_item_ids(grade_edited("reference", ("dtype=np.float32", "dtype=np.float64"))) == {"update"}


def test_target_checks_fail_for_hard_coded_discount(grade_edited):
    assert get_failed_item_ids(grade_edited("reference", ("gamma * best_next", "0.7 * best_next"))) == {
        "compute_target"
    }


@pytest.mark.parametrize("name", CORRECT_EDITS)
def test_checks_pass_correct_variation(grade_edited, name):
    graded = grade_edited("reference", *CORRECT_EDITS[name])
    assert {check.status for check in graded.job_results.check_results} == {"passed"}


@pytest.mark.parametrize("item", UNKNOWN_MISTAKES)
def test_checks_fail_only_affected_item_for_unknown_mistake(grade_edited, item):
    graded = grade_edited("reference", UNKNOWN_MISTAKES[item])
    assert (get_failed_item_ids(graded), get_mistake_ids(graded)) == ({item}, set())


def test_update_checks_pass_while_dependencies_are_unimplemented(grade_edited):
    bodies = "return (q_values *[...]dim=1)", "return rewards + [...]terminals)", "return ((target_in[...].mean()"
    graded = grade_edited("reference", *((body, "raise NotImplementedError('TODO')") for body in bodies))
    assert get_failed_item_ids(graded) == {"q_action", "compute_target", "compute_loss"}


def test_stage_one_script_prints_only_evaluations(tmp_path):
    stage_one = [
        ("\nEPISODES = 500", "\nEPISODES = 4"),
        ("TEST_FREQUENCY = 100", "TEST_FREQUENCY = 2"),
        ("BUFFER_SIZE = 100_000\nBATCH_SIZE = 128", "BUFFER_SIZE = BATCH_SIZE = 1"),
        ("UPDATES = 300", "UPDATES = 0"),
        ("= make_target_network(network)", "= network"),
        ("if (terminated or truncated) and ", "if "),
    ]
    (tmp_path / SCRIPT).write_bytes(apply_edits("reference", stage_one)[SCRIPT])
    output = subprocess.run([sys.executable, SCRIPT], cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    lines = output.splitlines()
    assert [line.split()[1] for line in lines] == ["0", "2", "4"]
    assert all(re.match(ASSIGNMENT.spec.rules.output, line) for line in lines)
