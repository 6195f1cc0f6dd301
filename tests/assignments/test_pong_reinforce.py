"""What is particular to pong_reinforce: its game, its fast forward pass, and its reading of returns."""

import gzip
import importlib
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from rlgrade.course import find_course

pytestmark = pytest.mark.content

ASSIGNMENT = find_course()["pong_reinforce"]
ASSIGNMENT_DIRECTORY = Path(__file__).parents[2] / "assignments" / "pong_reinforce"
TRACES = Path(__file__).parents[3] / "shared" / "data" / "ple_pong_traces.json.gz"


@pytest.fixture(scope="module")
def load():
    """Import the provided code, and leave no trace for other assignments' tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ASSIGNMENT_DIRECTORY)
        patch.syspath_prepend(ASSIGNMENT_DIRECTORY / "checks")
        yield importlib.import_module
    for name in ("ple", "ple.games", "ple.games.pong", "pong_env", "fitting", "judging", "baselines"):
        sys.modules.pop(name, None)
    gymnasium.registry.pop("CoursePong-v0", None)


def start_game(load, points=7, **options):
    game_session = load("ple").PLE(load("ple.games.pong").Pong(MAX_SCORE=points), **options)
    game_session.init()
    game_session.reset_game()
    return game_session


@pytest.mark.skipif(not TRACES.exists(), reason="The recording of the original game is not here.")
def test_ple_matches_recorded_trajectories(load):
    recording = json.loads(gzip.decompress(TRACES.read_bytes()))
    keys, compared = recording["state_keys"], 0
    for trace in recording["trajectories"]:
        game_session = start_game(load, rng=trace["seed"], reward_values=recording["config"]["reward_values"])
        game_session.rng.random_sample(trace["draws_before"] - 2)
        if trace["start_step"]:
            vars(game_session.game).update(zip(keys, trace["initial_state"], strict=True))
            game_session.game.player_points, game_session.game.cpu_points = trace["initial_score"]
        assert list(game_session.getGameState()) == keys
        assert list(game_session.getGameState().values()) == pytest.approx(trace["initial_state"], abs=1e-9, rel=0)
        for step in trace["steps"]:
            assert game_session.act(game_session.getActionSet()[step["action"]]) == step["reward"]
            assert list(game_session.getGameState().values()) == pytest.approx(step["state"], abs=1e-9, rel=0)
            assert game_session.game_over() == step["done"]
            compared += 1
    assert compared == 7067


def test_ple_penalizes_loss_and_freezes_state(load):
    game_session = start_game(load, points=2)
    while not game_session.game_over():
        game_session.act(119)
    state = game_session.getGameState()
    assert (game_session.score(), game_session.act(115), game_session.getGameState()) == (-7, 0, state)


@given(seed=st.integers(0, 99), skip=st.integers(1, 5), keys=st.lists(st.sampled_from([119, 115, None]), max_size=40))
def test_frame_skip_repeats_the_action(load, seed, skip, keys):
    skipping, stepping = start_game(load, rng=seed, frame_skip=skip), start_game(load, rng=seed)
    for key in keys:
        assert skipping.act(key) == sum(stepping.act(key) for _ in range(skip))
    assert skipping.getGameState() == stepping.getGameState()


def test_ple_screen_shows_paddles_and_ball(load):
    game_session = start_game(load, state_preprocessor=lambda state: np.array(list(state.values())))
    screen = game_session.getScreenRGB()
    assert (screen.shape, screen.dtype, game_session.getGameStateDims()) == ((64, 48, 3), np.uint8, (7,))
    lit = screen.any(axis=2).sum(axis=1)
    assert {x: lit[x] for x in np.flatnonzero(lit)} == {4: 7, 31: 2, 32: 2, 60: 7}


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("game", ["practice", "original"])
def test_env_passes_gymnasium_checker(load, game):
    check_env(gymnasium.make(load("pong_env").ENV_ID, game=game).unwrapped)


def test_original_env_matches_ple_after_scaling(load):
    env, game_session = load("pong_env").PongEnv("original"), start_game(load, reward_values={"win": 0, "loss": 0})
    env.reset(seed=3)
    game_session.game.uniform = np.random.default_rng(3).random
    game_session.reset_game()
    actions = np.random.default_rng(0)
    while not game_session.game_over():
        action = actions.integers(2)
        observation, reward, terminated, _, _ = env.step(action)
        assert (reward, terminated) == (game_session.act(game_session.getActionSet()[action]), game_session.game_over())
        assert observation * [48, 50, 48, 64, 48, 50, 50] == pytest.approx(game_session.game.state(), abs=1e-4)


@given(
    rest=st.lists(st.sampled_from([0.0, 1.0, -1.0]), max_size=20),
    discount=st.floats(0.5, 0.9),
    restart=st.booleans(),
    scale=st.floats(0.01, 100),
    shift=st.floats(-2, 2),
)
def test_check_returns_accepts_scaled_and_rejects_negated_returns(load, rest, discount, restart, scale, shift):
    rewards, later, returns = [0.0, 0.0, -1.0, 0.0, 1.0, *rest], 0.0, []
    for reward in reversed(rewards):
        later = reward + discount * later * (not (restart and reward))
        returns.insert(0, scale * (later + shift))
    load("judging").check_returns(returns, rewards, discount)
    with pytest.raises(AssertionError):
        load("judging").check_returns(np.negative(returns), rewards, discount)


def build_fake_student(subtract, restart, standardise):
    """The probes' view of an agent in NumPy. `subtract` gets the returns of all games so far, and the last rewards."""

    def compute_returns(rewards, discount):
        returns, later = [], 0.0
        for reward in reversed(rewards):
            if restart and reward:
                later = 0.0
            later = reward + discount * later
            returns.insert(0, later)
        return np.array(returns)

    def record_updates(baseline, discount, episodes, compiled):
        games, reports = [], []
        for episode in episodes:
            games.append(compute_returns(episode["rewards"], discount))
            weights = games[-1]
            if baseline:
                weights = weights - subtract(games, np.array(episode["rewards"]))
            if standardise:
                weights = weights / (weights.std() + 1e-8)
            slopes = np.bincount(episode["states"], -weights * np.subtract(episode["actions"], 0.5))
            reports.append({"policy": {"updates": 1, "slopes": slopes}})
        return reports

    return {"probes": SimpleNamespace(compute_returns=compute_returns, record_updates=record_updates)}


def compute_ema(values, rate, level=0.0):
    levels = []
    for value in values:
        level += rate * (value - level)
        levels.append(level)
    return np.array(levels)


def map_rallies(statistic, returns, rewards):
    rallies = np.split(returns, np.flatnonzero(rewards)[:-1] + 1)
    return np.concatenate([np.full(len(rally), statistic(rally)) for rally in rallies])


AVERAGES = {
    "this game": lambda games, _: games[-1].mean(),
    "the game before": lambda games, _: games[-2:][0].mean(),
    "median": lambda games, _: np.median(games[-1]),
    "all steps so far": lambda games, _: np.concatenate(games).mean(),
    "first returns": lambda games, _: np.mean([game[0] for game in games[-5:]]),
    "slow over games": lambda games, _: compute_ema([game.mean() for game in games], 0.01)[-1],
    "fast over games": lambda games, _: compute_ema([game.mean() for game in games], 0.9)[-1],
    "same step of each game": lambda games, _: np.mean([game[: len(games[-1])] for game in games], axis=0),
    "over steps and games": lambda games, _: compute_ema(np.concatenate(games), 0.03)[-len(games[-1]) :],
    "slow over steps": lambda games, _: compute_ema(np.concatenate(games), 0.001)[-len(games[-1]) :],
    "backwards": lambda games, _: compute_ema(games[-1][::-1], 0.25, games[-1][-1])[::-1],
    "convolved": lambda games, _: np.convolve(games[-1], np.ones(50) / 50, "same"),
    "last five steps": lambda games, _: [games[-1][max(t - 4, 0) : t + 1].mean() for t in range(len(games[-1]))],
    "rally": lambda games, rewards: map_rallies(np.mean, games[-1], rewards),
}
NON_AVERAGES = {
    "nothing": lambda games, _: 0,
    "a fixed number": lambda games, _: 0.3,
    "first return": lambda games, _: games[-1][0],
    "first return of the game before": lambda games, _: games[-2:][0][0],
    "maximum": lambda games, _: games[-1].max(),
    "sum": lambda games, _: games[-1].sum(),
    "deviation": lambda games, _: games[-1].std(),
    "score": lambda _, rewards: rewards.sum(),
    "mean reward": lambda _, rewards: rewards.mean(),
    "rewards": lambda _, rewards: rewards,
    "half of each return": lambda games, _: games[-1] / 2,
    "undivided total": lambda games, _: sum(game.mean() for game in games),
    "added": lambda games, _: -games[-1].mean(),
    "the wrong way round": lambda games, _: 2 * games[-1] - games[-1].mean(),
    "the game before, step by step": lambda games, _: games[-2:][0][: len(games[-1])],
    "undivided window": lambda games, _: np.convolve(games[-1], np.ones(5), "same"),
    "start of the rally": lambda games, rewards: map_rallies(lambda rally: rally[0], games[-1], rewards),
}
STYLES = pytest.mark.parametrize(
    ("restart", "standardise", "sign"), [(False, False, 1), (True, True, 1), (True, False, -1)]
)


@STYLES
@pytest.mark.parametrize("name", AVERAGES)
def test_check_simple_baseline_accepts_averages_of_returns(load, name, restart, standardise, sign):
    is_episode_mean = load("baselines").check_simple_baseline(
        build_fake_student(AVERAGES[name], restart, standardise), sign
    )
    assert is_episode_mean == (name == "this game")


@STYLES
@pytest.mark.parametrize("name", NON_AVERAGES)
def test_check_simple_baseline_rejects_other_statistics(load, name, restart, standardise, sign):
    with pytest.raises(AssertionError):
        load("baselines").check_simple_baseline(build_fake_student(NON_AVERAGES[name], restart, standardise), sign)


def test_check_simple_baseline_rejects_hard_coded_values_when_sign_is_reversed(load):
    hard_coded_student = build_fake_student(lambda games, _: 0.3 if len(games) <= 12 else -0.3, False, False)
    load("baselines").check_simple_baseline(hard_coded_student)
    with pytest.raises(AssertionError, match="no average"):
        load("baselines").check_simple_baseline(hard_coded_student, -1)


WITH_KERAS = """
import keras, numpy as np
from keras.layers import Activation, Dense, LayerNormalization, ReLU
from experiment import animate, run_experiment
from fast_network import fixed_weights, run_one
from results import Results

keras.utils.set_random_seed(0)
inputs, shared = keras.Input((7,)), Dense(7, activation="tanh")
networks = [
    keras.Sequential([keras.Input((7,)), *layers])
    for layers in (
        [Dense(8, activation="relu"), Dense(1, activation="sigmoid")],
        [Dense(8, use_bias=False), ReLU(), Dense(2), Activation("softmax")],
        [Dense(8), ReLU(negative_slope=0.3), Dense(1)],
        [Dense(8), LayerNormalization(), Dense(1)],
    )
] + [keras.Model(inputs, shared(shared(inputs)))]
for network in networks:
    for state in np.random.normal(size=(2, 7)):
        with fixed_weights():
            np.testing.assert_allclose(run_one(network, state), network(state[None])[0], atol=1e-5)
        network.set_weights([weights + 0.1 for weights in network.get_weights()])
        np.testing.assert_allclose(run_one(network, state), network(state[None])[0], atol=1e-5)

import json
for cell in json.load(open("pong_reinforce.ipynb", encoding="utf-8"))["cells"]:
    if "".join(cell["source"]).startswith("class RLAgent"):
        exec("".join(cell["source"]))
results = run_experiment(RLAgent, baseline="adaptive", episodes=2, shaping=True, discount={"adaptive": 0.5})
assert results.agent.discount == 0.5 and all(score == int(score) for score in results.scores)
results.save("saved")
assert vars(Results.load("saved")) == vars(results) | {"agent": None}
again = RLAgent(7, baseline="adaptive", fileNamePolicy="saved/policy_net.keras", fileNameValue="saved/value_net.keras")
for name in ("policy_net", "value_net"):
    np.testing.assert_equal(getattr(again, name).get_weights(), getattr(results.agent, name).get_weights())
assert animate(again, seconds=1).data.startswith(b"GIF") and not again.episode_rewards
"""


def test_run_one_matches_keras_and_agent_round_trips_through_save(tmp_path):
    """In a process of its own, since the grader's must never import TensorFlow."""
    (tmp_path / "pong_reinforce.ipynb").write_bytes(ASSIGNMENT.reference_files["pong_reinforce.ipynb"])
    env = os.environ | {"PYTHONPATH": str(ASSIGNMENT_DIRECTORY), "OMP_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, "-c", WITH_KERAS], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
