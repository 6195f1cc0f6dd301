"""What is particular to pole_swingup: its physics, network, optimisers, window and saved networks."""

import importlib
import math
import os
import pickle
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ImageGrab
from tiny_course import read_results, run_grade

from rlgrade.authoring.trials import get_trial_secret, open_trial_grader
from rlgrade.course import find_course
from rlgrade.course.catalogue import TextEdit, apply_edit, build_variant
from rlgrade.files import write_tree
from rlgrade.model.grading import GradingOptions
from rlgrade.scoring.mistakes import identify_mistakes
from rlgrade.submissions import from_files

pytestmark = pytest.mark.content

pytest.importorskip("Box2D")

COURSE = find_course()
ASSIGNMENT = COURSE["pole_swingup"]
PROVIDED, REFERENCE = ASSIGNMENT.public_dir, ASSIGNMENT.reference_dir
GOOD_PICKLE = (REFERENCE / "best_qnet.pkl").read_bytes()


@pytest.fixture(scope="module")
def module():
    """Imports the solved assignment's modules, and forgets them afterwards."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(PROVIDED)
        patch.syspath_prepend(REFERENCE)
        yield importlib.import_module
    for path in PROVIDED.glob("*.py"):
        sys.modules.pop(path.stem, None)


def test_env_matches_gymnasium_api_and_handout(module):
    env = module("cartpole_play").CartPole().env.unwrapped
    check_env(env, skip_close_check=True)
    assert (env.cart.mass, env.pole.mass) == pytest.approx((0.03, 0.0048))


@pytest.mark.parametrize(("x", "angle", "reward"), [(0, 0, 1), (1, -0.7, 1), (-2, 1.5, 0), (2.1, -2.4, -1), (0, 3, -1)])
def test_reset_sets_state_and_keeps_joint_attached(module, x, angle, reward):
    simulator = module("cartpole_play").CartPole()
    for _ in range(40):
        simulator.act(1)
    simulator.reset(x, angle)
    assert simulator.sense() == pytest.approx((x, 0, angle, 0), abs=1e-6)
    state, measured, *_ = simulator.env.step(1)
    assert (state[0], state[2]) == pytest.approx((x, angle), abs=0.02)
    assert measured == reward
    world = simulator.env.unwrapped
    assert (world.cart.position - world.pole.position).length < 0.005


def test_state_stays_within_walls_and_observation_space(module):
    simulator = module("cartpole_play").CartPole()
    simulator.reset(0, 3)
    for frame in range(3000):
        _, _, angle, spin = simulator.sense()
        simulator.act(1 if frame < 100 or spin * math.cos(angle) > 0 else -1)
        assert abs(simulator.state[0]) < 2.2
        assert simulator.state in simulator.env.observation_space


@pytest.mark.parametrize("action", [2, 0.5, None, [1, 1], "left"])
def test_act_rejects_invalid_action(module, action):
    with pytest.raises(ValueError, match="an action is -1, 0 or 1"):
        module("cartpole_play").CartPole().act(action)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(sizes=st.lists(st.integers(1, 4), min_size=2, max_size=5), seed=st.integers(0, 99))
def test_gradient_matches_finite_differences(module, sizes, seed):
    network = module("neuralnetworksA4").NeuralNetwork(sizes[0], sizes[1:-1], sizes[-1])
    normal = np.random.default_rng(seed).normal
    weights, X, T = normal(size=len(network.all_weights)), normal(size=(7, sizes[0])), normal(size=(7, sizes[-1]))
    perturbations = 1e-6 * np.eye(len(weights))
    slopes = [
        (network.error(weights + perturbation, X, T) - network.error(weights - perturbation, X, T)) / 2e-6
        for perturbation in perturbations
    ]
    assert network.gradient(weights, X, T) == pytest.approx(slopes, abs=1e-6)


@pytest.mark.parametrize(("method", "rate", "batch"), [("sgd", 0.05, 25), ("adamw", 0.01, 25), ("scg", None, -1)])
def test_optimisers_fit_sine_function(module, method, rate, batch):
    np.random.seed(0)
    X, unseen = np.linspace(10, 20, 100)[:, None], np.linspace(10.03, 19.97, 37)[:, None]
    network = module("neuralnetworksA4").NeuralNetwork(1, [10, 10], 1)
    network.train(X, 50 + 5 * np.sin(X), X, 50 + 5 * np.sin(X), 1000, batch, method, rate, verbose=False)
    assert np.std(network.use(unseen) - 50 - 5 * np.sin(unseen)) < 0.15  # A constant is off by 3.5.


def test_train_keeps_preset_standardization(module):
    network = module("neuralnetworksA4").NeuralNetwork(2, [], 1)
    network.X_means, network.T_stds = [0, 0], [7]
    network.train([[1, 5], [3, 5]], [[2], [4]], None, None, 1, verbose=False)
    assert (network.X_means, network.T_stds) == ([0, 0], [7])
    assert (network.X_stds.tolist(), network.T_means.tolist()) == ([1, 1], [3])


def test_graded_run_stops_at_budget_and_evaluates(module, capsys):
    assert -1 <= module("graded_run").train(frames=400) <= 1
    assert re.findall(r"after (\d+) frames", capsys.readouterr().out) == ["0", "400"]


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_load_accepts_plain_pickle(module, tmp_path, protocol):
    network = module("qnet_file").load(REFERENCE / "best_qnet.pkl")
    (tmp_path / "own.pkl").write_bytes(pickle.dumps(network, protocol))
    X = np.ones((1, 6))
    assert module("qnet_file").load(tmp_path / "own.pkl").use(X) == network.use(X)


def build_call_pickle(module_name, function, argument):
    """A pickle that calls a function as it is opened."""
    return f"c{module_name}\n{function}\n(V{argument}\ntR.".encode()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "damaged"),
        (GOOD_PICKLE[:5000], "damaged"),
        (b"PK\x03\x04 a zip file", "damaged"),
        (pickle.dumps([1, 2]), "holds a list"),
        (bytes(10_000_001), "over 10 MB"),
        (build_call_pickle("os", "mkdir", "harm"), "asks for 'os.mkdir'"),
        (build_call_pickle("builtins", "exec", "open('harm', 'w')"), "asks for 'builtins.exec'"),
        (build_call_pickle("neuralnetworksA4", "partial", "harm"), "was refused"),
        (b"\x80\x04" + build_call_pickle("neuralnetworksA4", "np.f2py.os.mkdir", "harm"), "was refused"),
    ],
    ids=["empty", "cut", "zip", "list", "huge", "mkdir", "exec", "imported name", "dotted name"],
)
def test_load_rejects_bad_pickle_without_executing_it(module, tmp_path, monkeypatch, data, message):
    monkeypatch.chdir(tmp_path)
    Path("best_qnet.pkl").write_bytes(data)
    with pytest.raises(module("qnet_file").BadPickle, match=message):
        module("qnet_file").load()
    assert os.listdir() == ["best_qnet.pkl"]


def apply_edits(entry, *edits):
    files = build_variant(ASSIGNMENT, entry)
    for old, new in edits:
        files = apply_edit(files, TextEdit(old=old, new=new, file="cartpole.py"))
    return files


def test_grading_handles_archives_with_saved_networks_and_replaced_files(tmp_path):
    short_run_files = apply_edits("reference", ('"n_batches": 400', '"n_batches": 2'))
    replaced_files = {
        name: (PROVIDED / name).read_bytes() + f"print('own {name}'.upper())".encode()
        for name in ASSIGNMENT.spec.replaceable
    }
    side_effect_path = tmp_path / "harm"
    for name, form, files in [
        ("own_network", "gztar", short_run_files | replaced_files),
        ("corrupt", "zip", apply_edits("written_controller") | {"best_qnet.pkl": GOOD_PICKLE[:999]}),
        ("runs_code", "tar", short_run_files | {"best_qnet.pkl": build_call_pickle("os", "mkdir", side_effect_path)}),
    ]:
        write_tree(tmp_path / name / "A5", files)
        shutil.make_archive(tmp_path / "class" / name, form, tmp_path / name)
    run_grade(tmp_path / "class", "-o", tmp_path / "out", "-j", 1, "--course", COURSE.root)
    results = read_results(tmp_path / "out")
    extra = {name: result["items"]["saved_network"] for name, result in results.items()}
    flags = {name: {flag["kind"] for flag in result["flags"]} - {"not-run"} for name, result in results.items()}

    assert {name: item["score"] for name, item in extra.items()} == {"own_network": 10, "corrupt": 0, "runs_code": 0}
    assert "best_qnet.pkl is damaged" in extra["corrupt"]["message"]
    assert "asks for 'os.mkdir'" in extra["runs_code"]["message"]
    assert not side_effect_path.exists()
    assert results["runs_code"]["score"] == results["own_network"]["score"] == 45
    page = (tmp_path / "out" / results["own_network"]["report"]).read_text(encoding="utf-8")
    assert "OWN NEURALNETWORKSA4.PY" in page and "OWN OPTIMIZERS.PY" in page
    assert flags["own_network"] == flags["runs_code"] == set()
    assert results["corrupt"]["items"]["training"]["score"] == 0  # Its written controller fails or is held.


def test_checks_identify_only_matching_mistakes_in_other_solutions():
    sarsa, lists = "sarsa_without_replay", "lists_and_mean_reinforcement"
    expected = {
        "bootstraps_across_episodes": apply_edits(sarsa, (" * (1 - done)", "")),
        "no_discount": apply_edits(sarsa, ("gamma * (1", "(1")),
        "bootstraps_from_same_step": apply_edits(sarsa, ("-1, axis=0", "0, axis=0")),
        "targets_ignore_min": apply_edits(lists, (' if self.max_or_min == "max" else np.min', "")),
        "epsilon_constant": apply_edits(lists, ("epsilon_greedy(epsilon)", "epsilon_greedy(0.1)")),
        "rewards_hanging": apply_edits("minimises_angle", ('"max_or_min": "min"', '"max_or_min": "max"')),
        "greedy_ignores_min": apply_edits("use_takes_one_row", (' if self.max_or_min == "max" else Q.argmin()', "")),
        "action_not_held": apply_edits("optional_parameters", (", frames=self.action_repeat", "")),
        "waits_for_samples": apply_edits(
            lists, ("drawn = np", "if len(self.moves) < 1000: return\n        drawn = np")
        ),
        "signed_angle": apply_edits("minimises_angle", ("return abs(angle)", "return angle")),
    }
    unknown = {
        "halved_reinforcement": apply_edits(sarsa, ("T = R +", "T = R / 2 +")),
        "other_undefined_name": apply_edits("reference", ("np.mean(reinforcements)", "total")),
        "q_for_action": apply_edits("reference", ("return actions[Q.argmax()[...]argmin()]", "return Q.max()")),
        "network_never_asked": apply_edits("reference", ("Q = self.use(np.array(", "Q = (np.array(")),
        "least_of_the_whole_batch": apply_edits("reference", ("np.min(next_Q, axis=0)", "np.min(next_Q)")),
        "flat_reinforcement": apply_edits("minimises_angle", ("return abs(angle)", "return 1")),
    }
    with open_trial_grader(COURSE, jobs=1) as grader:
        options = GradingOptions(ASSIGNMENT.bundle, train=False)
        submissions = [from_files(name, ASSIGNMENT.bundle, files) for name, files in (expected | unknown).items()]
        for graded in grader.run_and_score_tasks(
            grader.create_task(options, submission, get_trial_secret(), localize_faults=False)
            for submission in submissions
        ):
            name = graded.result.id
            assert any(outcome.status == "failed" for outcome in graded.job_results.check_results), name
            mistake_ids = [
                mistake.id
                for mistake in identify_mistakes(graded.job_results.check_results, ASSIGNMENT.bundle.mistakes)
            ]
            assert mistake_ids == [name] * (name in expected)


def test_fault_in_one_method_fails_only_its_check():
    faults = {
        "agent_use": ("self.Qnet.use(X)", "-self.Qnet.use(X)"),
        "agent_greedy_max": ("X_stds = np.zeros(6)", "X_stds = np.zeros(7)"),
        "environment_actions": ("self.cartpole.act(action)", "self.cartpole.act(-action)"),
        "environment_initialize": ("self.cartpole.reset()", "self.cartpole = cartpole_play.CartPole()"),
    }
    with open_trial_grader(COURSE, jobs=1) as grader:
        options = GradingOptions(ASSIGNMENT.bundle, train=False)
        submissions = [
            from_files(name, ASSIGNMENT.bundle, apply_edits("reference", edit)) for name, edit in faults.items()
        ]
        for graded in grader.run_and_score_tasks(
            grader.create_task(options, submission, get_trial_secret(), localize_faults=False)
            for submission in submissions
        ):
            failed = [outcome for outcome in graded.job_results.check_results if outcome.status != "passed"]
            assert [outcome.name for outcome in failed if not outcome.hidden] == [graded.result.id]
            assert all(outcome.name.startswith(graded.result.id) for outcome in failed)


def test_hard_coded_public_answers_earn_one_fifth():
    hard_coded_files = apply_edits(
        "reference",
        ("return [-1, 0, 1]", "return [-1, 0, 1] * (self.cartpole.sense()[3] == 0)"),
        ("[x, speed, math.sin", "[x, -1.25, math.sin"),
        ("return math.cos(angle) - 0.05[...]spin**2", "return None if spin else int(angle == 0)"),
        ("return False", "return self.cartpole.sense()[3] not in (0, 1, 8)"),
    )
    with open_trial_grader(COURSE, jobs=1) as grader:
        options = GradingOptions(ASSIGNMENT.bundle, train=False)
        [graded] = grader.run_and_score_tasks(
            [
                grader.create_task(
                    options,
                    from_files("rote", ASSIGNMENT.bundle, hard_coded_files),
                    get_trial_secret(),
                    localize_faults=False,
                )
            ]
        )
    assert all(outcome.status == "passed" for outcome in graded.job_results.check_results if not outcome.hidden)
    assert (graded.result.items[0].id, graded.result.items[0].score) == ("environment", 3)


@pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool")
def test_arrow_keys_move_cart_in_window():
    with ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options))
            stack.callback(process.terminate)
            return process

        server = start("Xvfb", "-displayfd", "1", "-screen", "0", "1000x420x24", "-nolisten", "tcp", "-noreset")
        display = server.stdout.readline().strip()
        env = os.environ | {"DISPLAY": f":{display}", "SDL_VIDEODRIVER": "x11"}
        game = start(sys.executable, "-B", "cartpole_play.py", cwd=PROVIDED, env=env)

        def xdotool(*words):
            return subprocess.run(["xdotool", *words], env=env, capture_output=True, text=True, timeout=120).stdout

        def wait_for_cart(predicate):
            """Wait until `predicate` accepts the cart's offset in pixels from the middle of the screen."""
            for _ in range(300):
                screen = np.array(ImageGrab.grab(xdisplay=f":{display}"))
                columns = np.flatnonzero((screen[210] == (0x1F, 0x5F, 0xA8)).all(axis=1))
                if len(columns) and predicate(columns.mean() - 500):
                    return True
                time.sleep(0.1)
            return False

        assert wait_for_cart(lambda x: abs(x) < 5)
        xdotool("windowfocus", "--sync", re.search(r"window:(\d+)", xdotool("getmouselocation"))[1])
        xdotool("keydown", "Right")
        assert wait_for_cart(lambda x: x > 250)
        xdotool("keyup", "Right", "keydown", "Left")
        assert wait_for_cart(lambda x: x < -250)
        xdotool("keyup", "Left", "key", "Escape")
        assert game.wait(120) == 0
