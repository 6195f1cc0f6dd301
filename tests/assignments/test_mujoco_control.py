"""The MuJoCo assignment against independent implementations, and its parts and commands as a student meets them."""

import csv
import dataclasses
import importlib
import json
import re
import sys

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlgrade.authoring.trials import get_trial_secret, open_trial_grader
from rlgrade.course import find_course
from rlgrade.course.catalogue import TextEdit, apply_edit, build_variant, read_catalogue
from rlgrade.files import write_tree
from rlgrade.model.grading import GradingOptions
from rlgrade.submissions import from_files

pytestmark = pytest.mark.content

torch = pytest.importorskip("torch")
pytest.importorskip("mujoco")
COURSE = find_course()
ASSIGNMENT = COURSE["mujoco_control"]
SPEC, CATALOGUE = ASSIGNMENT.spec, read_catalogue(ASSIGNMENT)
SEEDS, SIZES = st.integers(0, 2**32 - 1), st.integers(1, 8)

# For each correct solution, known mistakes in its own words, as (old, new).
REWRITTEN_MISTAKES = {
    "library_calls": {
        "log_likelihood_averaged": ("log_prob(actions).sum(1)", "log_prob(actions).mean(1)"),
        "entropy_not_summed": ("entropy().sum(1)", "entropy()"),
        "l2_is_squared": ("pairwise_distance(predictions, targets).mean()", "mse_loss(predictions, targets)"),
        "q_max_for_min": (".min(1).values", ".amax(1)"),
    },
    "halves_and_sums": {
        "squared_loss_unreduced": ("** 2).sum(1).mean()", "** 2).sum(1)"),
        "q_loss_broadcast": ("q_values.squeeze() - targets", "targets - q_values"),
        "soft_value_sign": ("q_values.squeeze(1) - alpha * log_probs", "alpha * log_probs + q_values[:, 0]"),
    },
    "reference": {
        "divides_by_discount": ("reward + discount * ahead", "(reward + ahead) / discount"),
        "q_loss_broadcast": (
            "torch.nn.functional.mse_loss(q_values.squeeze(1), targets)",
            "((q_values - targets) ** 2).sum()",
        ),
        "value_loss_broadcast": (
            "q_values.squeeze(1) - alpha[...]soft_values)",
            "q_values - alpha * log_probs).detach()\n    return ((values - soft_values) ** 2).sum()",
        ),
        "targets_broadcast": ("(1 - batch.terminated)", "(1 - batch.terminated[:, None])"),
        "no_zeros_before_fit": ("if self.weights is None:", "if not len(self.weights):"),
    },
    "closed_forms": {
        "gae_across_time_limit": ("np.flatnonzero(terminated | truncated)[:-1]", "np.flatnonzero(terminated)"),
        "clipped_max_for_min": ("torch.max(-adv", "torch.min(-adv"),
        "ridge_on_the_mean": ("design + penalty)", "design + len(returns) * penalty)"),
    },
}
# The key is the one item that should fail.
UNKNOWN_MISTAKES = {
    "entropy": ("return (log_stds + 0.5", "return (3 * log_stds + 0.5"),
    "clipped": ("1 - clip, 1 + clip", "0.8, 1.2"),
    "squared_loss": ("return (predictions - targets).square()", "return 3 * (predictions - targets).square()"),
    "scaling": ("(values - mean) /", "(mean - values) /"),
    "q_targets": ("batch.rewards + discount", "-batch.rewards + discount"),
    "members_fitted": (
        "fit(observations, actions, next_observations)",
        "fit(next_observations, actions, observations)",
    ),
}


@pytest.fixture(scope="module")
def hw5(tmp_path_factory):
    """Imports a module of the solved package."""
    directory = tmp_path_factory.mktemp("solved")
    provided = {f"hw5/{path.name}": path.read_bytes() for path in (ASSIGNMENT.public_dir / "hw5").glob("*.py")}
    write_tree(directory, provided | build_variant(ASSIGNMENT, "reference"))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(directory)
        patch.chdir(directory)
        torch.set_num_threads(1)
        yield lambda name: importlib.import_module(f"hw5.{name}")
    for name in [name for name in sys.modules if name.partition(".")[0] == "hw5"]:
        del sys.modules[name]


@pytest.fixture(scope="module")
def grade():
    with open_trial_grader(COURSE, jobs=1) as grader:

        def run(base, *edits, without="", trained=()):
            files = build_variant(ASSIGNMENT, base, CATALOGUE)
            for old, new in edits:
                files = apply_edit(files, TextEdit(old=old, new=new))
            submission = from_files("edited", ASSIGNMENT.bundle, {n: data for n, data in files.items() if n != without})
            options = GradingOptions(ASSIGNMENT.bundle, train=bool(trained), selected_scenarios=trained)
            [graded] = grader.run_and_score_tasks(
                [
                    grader.create_task(
                        options, submission, get_trial_secret(), run_reference_jobs=False, localize_faults=False
                    )
                ]
            )
            return {item.id: item for item in graded.result.items}

        yield run


def get_failed_statuses(items):
    return {item.id: items[item.id].status for item in SPEC.items if item.checks and items[item.id].status != "passed"}


def get_mistake_ids(items):
    return {mistake.id for item in items.values() for mistake in item.mistakes}


@settings(max_examples=25, deadline=None)
@given(seed=SEEDS, rows=SIZES, columns=SIZES)
def test_densities_and_entropy_agree_with_torch_distributions(hw5, seed, rows, columns):
    gaussian = hw5("gaussian")
    actions, means, log_stds = torch.tensor(np.random.default_rng(seed).normal(size=(3, rows, columns)))
    variables = means.requires_grad_(), log_stds.requires_grad_()
    normal = torch.distributions.MultivariateNormal(means, scale_tril=torch.diag_embed(log_stds.exp()))
    pairs = [
        (gaussian.log_likelihood(actions, means, log_stds), normal.log_prob(actions)),
        (gaussian.entropy(log_stds), normal.entropy()),
    ]
    for pair in pairs:
        torch.testing.assert_close(*pair)
        slopes = (torch.autograd.grad(y.sum(), variables, retain_graph=True, materialize_grads=True) for y in pair)
        torch.testing.assert_close(*slopes)


@settings(max_examples=25, deadline=None)
@given(seed=SEEDS, length=st.integers(1, 40), discount=st.floats(0, 1), gae_lambda=st.floats(0, 1))
def test_advantages_and_returns_agree_with_stable_baselines(hw5, seed, length, discount, gae_lambda):
    buffers = pytest.importorskip("stable_baselines3.common.buffers")
    rng, space = np.random.default_rng(seed), gymnasium.spaces.Discrete(1)
    rewards, values, last_values = rng.normal(size=(3, length))
    terminated, truncated = rng.random((2, length)) < 0.15
    truncated[-1] = True
    ends = terminated | truncated

    def compute_sb3_advantages(rewards, values, ends, gae_lambda):
        buffer = buffers.RolloutBuffer(length, space, space, "cpu", gae_lambda, discount)
        buffer.rewards[:, 0], buffer.values[:, 0], buffer.episode_starts[1:, 0] = rewards, values, ends[:-1]
        buffer.compute_returns_and_advantage(torch.zeros(1), np.ones(1))
        return pytest.approx(buffer.advantages[:, 0], abs=1e-4)

    next_values = np.where(ends, last_values, np.roll(values, -1))
    advantages = hw5("advantages").gae(rewards, values, next_values, terminated, truncated, discount, gae_lambda)
    # That library bootstraps through a time limit by adding to the last reward.
    assert advantages == compute_sb3_advantages(
        rewards + discount * last_values * (truncated & ~terminated), values, ends, gae_lambda
    )
    assert hw5("advantages").discount_cumsum(rewards, discount) == compute_sb3_advantages(
        rewards, 0, np.zeros(length), 1
    )


@pytest.mark.parametrize("reparameterize", [True, False])
def test_squashed_policy_agrees_with_torch_distributions(hw5, reparameterize):
    torch.manual_seed(0)
    policy, observations = hw5("networks").SquashedPolicy(4, 3, (8,)), torch.randn(16, 4)
    actions, log_probs = policy(observations, reparameterize)
    means, log_stds = policy.network(observations).chunk(2, dim=1)
    normal = torch.distributions.Normal(means, log_stds.exp())
    squashed = torch.distributions.TransformedDistribution(normal, torch.distributions.TanhTransform())
    pair = log_probs, squashed.log_prob(actions).sum(1)
    assert actions.requires_grad == reparameterize
    torch.testing.assert_close(*pair, atol=1e-2, rtol=1e-3)
    slopes = (torch.autograd.grad(y.sum(), list(policy.parameters()), retain_graph=True) for y in pair)
    torch.testing.assert_close(*slopes, atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize(("name", "effort"), [("HalfCheetah", 0.1), ("Hopper", 0.1), ("Swimmer", 0.0001)])
def test_reward_uses_simulator_state_before_step(hw5, name, effort):
    with gymnasium.make(f"hw5.envs:Course{name}-v0") as env:
        env.reset(seed=0)
        env.action_space.seed(0)
        for step in range(1, 101):
            action, data = env.action_space.sample(), env.unwrapped.data
            upright = 1 - 3 * (data.joint("rootz").qpos[0] - 1.3) ** 2 if name == "Hopper" else 0
            expected = data.qvel[0] - effort * action @ action + upright
            assert env.step(action)[1:4] == (pytest.approx(expected, abs=1e-6), False, step == 100)


@pytest.mark.parametrize("profile", ["quick", "full"])
def test_trainers_and_referee_agree_on_every_scenario(hw5, profile):
    for scenario in GradingOptions(ASSIGNMENT.bundle, profile).scenarios.values():
        config = hw5("experiments").configure(**scenario.args)
        horizon = scenario.env_args.get("max_episode_steps", 100 if "Course" in scenario.env else 1000)
        assert (config.steps, config.horizon) == (scenario.steps, horizon)
        assert re.search(rf"(^|Course){config.env_name}-v", scenario.env)


def test_full_scenarios_train_at_small_scale(hw5):
    small = {"hidden": (4,), "horizon": 5, "rollouts": 2, "steps": 10, "warm_up": 8, "report_every": 10}
    small |= {"batch_size": 4, "model_hidden": (4,), "model_steps": 1, "policy_updates": 1, "gradient_steps": 1}
    for scenario in GradingOptions(ASSIGNMENT.bundle, "full").scenarios.values():
        config = hw5("experiments").configure(**scenario.args)
        config = dataclasses.replace(config, **{key: value for key, value in small.items() if hasattr(config, key)})
        [row] = hw5("experiments").train(scenario.args["algorithm"], config, 0)
        assert np.isfinite(list(row.values())).all()


def test_handout_gives_the_commands_of_the_graded_runs(hw5):
    handout, handout_configs = (ASSIGNMENT.public_dir / "handout.md").read_text(encoding="utf-8"), []
    for command in re.findall(r"\| `(\w+ --quick[^`]*)`", handout):
        options = vars(hw5("run").make_parser().parse_args(command.split()))
        config = {key: value for key, value in options.items() if key not in ("exp_name", "exp_num", "data_dir")}
        handout_configs.append(hw5("experiments").configure(**config))
    graded = [SPEC.scenarios[item.scenario].args for item in SPEC.items if item.scenario]
    assert handout_configs == [hw5("experiments").configure(**args) for args in graded]


def test_experiments_repeat_by_seed_and_plot_by_name(hw5, tmp_path):
    def run(command):
        hw5("run").main([*command.split(), "--quick", "--steps", "1000", "--data_dir", str(tmp_path)])

    def read_progress(name, seed):
        return list(
            csv.DictReader((tmp_path / name / "InvertedPendulum" / seed / "progress.csv").read_text().splitlines())
        )

    run("ppo --exp_name 1B --exp_num 0 --use_baseline --use_gae 0 --discount 0.9")
    run("ppo --exp_name 1B --exp_num 1 --use_baseline --use_gae 0 --discount 0.9")
    run("ppo --exp_name again --exp_num 1 --use_baseline 1 --discount 0.9")
    run("mbppo --exp_name 2B --model_loss l1")
    assert read_progress("1B", "0") != read_progress("1B", "1") == read_progress("again", "1")
    assert {"Itr", "n_timesteps", "Policy-AverageReturn", "Data-EnvTrajs-AverageReturn"} < set(
        read_progress("2B", "0")[0]
    )
    params = json.loads((tmp_path / "1B/InvertedPendulum/0/params.json").read_text())
    assert [params[key] for key in ("exp_name", "discount", "use_baseline", "use_gae")] == ["1B", 0.9, True, False]
    plot, column = hw5("plot"), "train-AverageReturn"
    [axes] = plot.draw(plot.read([tmp_path], column), column).axes
    curves = dict(zip((text.get_text() for text in axes.get_legend().texts), axes.lines, strict=True))
    assert set(curves) == {"1B (n = 2)", "2B (n = 1)", "again (n = 1)"}
    seeds = [[float(row[column]) for row in read_progress("1B", seed)] for seed in "01"]
    assert curves["1B (n = 2)"].get_ydata() == pytest.approx(np.mean(seeds, axis=0))
    plot.main([str(tmp_path), "--output", str(tmp_path / "curves.png")])
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("answer", [None, {"steps": 10**9}, {"env_name": "Hopper"}, {"rollouts": 500}])
def test_tuning_cannot_change_the_experiment(hw5, monkeypatch, answer):
    monkeypatch.setattr(hw5("tuning"), "hyperparameters", lambda steps: answer)
    with pytest.raises((TypeError, ValueError), match="dict|1G"):
        hw5("experiments").configure("ppo", tuned=True)


def test_full_ppo_uses_gae_only_if_correct(hw5, monkeypatch):
    assert hw5("experiments").configure("ppo", full_ppo=True).use_gae
    monkeypatch.setattr(hw5("advantages"), "gae", lambda rewards, *others: -rewards)
    assert not hw5("experiments").configure("ppo", full_ppo=True).use_gae


def test_known_mistakes_affect_one_item():
    for name, mistake in ASSIGNMENT.bundle.mistakes.items():
        assert sum(any(map(item.matches_check, mistake.signatures)) for item in SPEC.items) == 1, name


@pytest.mark.parametrize("base", REWRITTEN_MISTAKES)
def test_checks_identify_mistakes_in_other_solutions(grade, base):
    items = grade(base, *REWRITTEN_MISTAKES[base].values())
    assert get_mistake_ids(items) == set(REWRITTEN_MISTAKES[base])
    assert len(get_failed_statuses(items)) == len(REWRITTEN_MISTAKES[base])


def test_checks_fail_only_affected_items_for_unknown_mistakes(grade):
    items = grade("reference", *UNKNOWN_MISTAKES.values())
    assert (set(get_failed_statuses(items)), get_mistake_ids(items)) == (set(UNKNOWN_MISTAKES), set())


def test_missing_file_affects_only_its_items(grade):
    assert get_failed_statuses(grade("reference", without="hw5/baseline.py")) == {
        "baseline_fit": "todo",
        "baseline_predict": "todo",
    }


def test_regular_items_do_not_depend_on_extra_credit(grade):
    items = grade("regular_parts_only", trained=("model_based", "ensemble"))
    assert set(get_failed_statuses(items)) == {item.id for item in SPEC.items if item.checks and item.extra}
    assert (items["model_based_training"].status, items["ensemble_training"].score) == ("passed", 0)


def test_syntax_error_in_gae_affects_only_gae_item(grade):
    items = grade("syntax_error_in_gae", trained=("ppo",))
    assert (get_failed_statuses(items), items["ppo_training"].status) == ({"gae": "failed"}, "passed")
