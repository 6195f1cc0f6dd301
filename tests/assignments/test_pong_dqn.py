"""What is particular to pong_dqn: its game, replay memory, constants and checkpoints."""

import importlib
import os
import subprocess
import sys
from itertools import pairwise

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rlgrade.course import find_course
from rlgrade.packages import list_missing_packages

pytestmark = pytest.mark.content

ASSIGNMENT = find_course()["pong_dqn"]


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Import from a solved copy of the assignment, and leave no trace for other assignments' tests."""
    for name, data in (ASSIGNMENT.bundle.provided_files | ASSIGNMENT.reference_files).items():
        (tmp_path / name).write_bytes(data)
    monkeypatch.syspath_prepend(tmp_path)
    names = [path.stem for path in tmp_path.glob("*.py")]
    for name in names:
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.delitem(gymnasium.registry, "PixelPong-v0", raising=False)
    yield importlib.import_module
    for name in names:
        sys.modules.pop(name, None)
    gymnasium.registry.pop("PixelPong-v0", None)


def run_python(directory, *arguments):
    env = os.environ | {"OMP_NUM_THREADS": "1", "SDL_VIDEODRIVER": "dummy"}
    process = subprocess.run([sys.executable, *arguments], cwd=directory, env=env, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def get_bounding_box(image, colour):
    """The left, top, width and height of the piece of this colour."""
    xs, ys = np.nonzero((image == colour).all(axis=2))
    return xs.min(), ys.min(), np.ptp(xs) + 1, np.ptp(ys) + 1


@pytest.mark.parametrize("court", ["small", "original"])
def test_env_passes_gymnasium_checker(load, court):
    check_env(gymnasium.make(load("pong_game").ENV_ID, court=court).unwrapped)


def test_original_court_has_original_sizes_and_speeds(load):
    pong = load("pong_game")
    game = pong.GameState()
    images = [game.restart(seed=0), *(game.frame_step(action)[0] for action in np.eye(3)[[0, 1, 2, 2]])]
    assert images[0].shape == (640, 480, 3)
    assert [get_bounding_box(image, pong.BLUE) for image in images] == [
        (10, top, 10, 50) for top in (215, 215, 200, 215, 230)
    ]
    assert {get_bounding_box(image, pong.RED) for image in images[1:]} == {
        get_bounding_box(images[-1], pong.RED)
    }  # The ball is not in its half.
    assert get_bounding_box(images[0], pong.RED) == (620, 215, 10, 50)
    for before, after in pairwise(np.array(get_bounding_box(image, pong.GREEN)) for image in images):
        assert abs(after - before).tolist() == [7, 7, 0, 0]
        assert after[2:].tolist() == [15, 15]


@pytest.mark.parametrize(("court", "points"), [("small", 5), ("original", 20)])
def test_game_is_won_by_ball_tracking_and_lost_by_no_op(load, court, points):
    env = load("pong_game").Pong(court)

    def follow_ball():
        gap = env.y + env.court.ball_size / 2 - env.agent - env.court.paddle_height / 2
        return 0 if abs(gap) < env.court.paddle_speed / 2 else 1 if gap < 0 else 2

    for policy, winner in (follow_ball, 1), (lambda: 0, -1):
        env.reset(seed=1)
        rewards, terminated = [], False
        while not terminated:
            _, reward, terminated, _, _ = env.step(policy())
            rewards.append(reward)
        assert rewards.count(winner) == points > rewards.count(-winner)


@pytest.mark.parametrize("action", [1, [0, 0, 0], [1, 1, 0], [0.5, 0.5, 0], [2, -1, 0], [0, 1], None])
def test_frame_step_rejects_action_that_is_not_one_hot(load, action):
    with pytest.raises(ValueError, match="one-hot"):
        load("pong_game").GameState().frame_step(action)


def test_preprocess_thresholds_above_grey_level_one(load):
    frames = [load("frames").preprocess(np.full((640, 480, 3), level, np.uint8)) for level in (1, 2)]
    assert [(frame.shape, frame.dtype, frame.min(), frame.max()) for frame in frames] == [
        ((80, 80), np.uint8, 0, 0),
        ((80, 80), np.uint8, 255, 255),
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_replay_memory_stores_frames_once_in_either_order(load, order):
    frames = np.random.default_rng(0).integers(256, size=(80, 80, 34), dtype=np.uint8)
    states = [frames[:, :, n : n + 4][:, :, ::order] for n in range(31)]
    memory = load("replay").ReplayMemory(20)
    memory.begin(states[0])
    for n in range(30):
        memory.add(n % 3, n, states[n + 1], n == 29)
    assert len({id(frame) for before, _, _, after, _ in memory.transitions for frame in before + after}) == 24
    for before, action, n, after, terminal in zip(*memory.sample(50), strict=True):
        assert (n >= 10, action, terminal) == (True, n % 3, n == 29)
        assert np.array_equal(np.moveaxis([before, after], 1, 3), states[int(n) : int(n) + 2])


# In each, compute_target_q() gives ten times the discount.
CONSTANT_DEFINITIONS = {
    "worked out in steps": "GAMMA = 0.99\nx = GAMMA\nx *= 10\ndef compute_target_q(y=x): return y",
    "defined twice": "def compute_target_q(y=1): return y\ndef compute_target_q(): return 10 * GAMMA",
    "in __init__": "class C:\n def __init__(self): self.gamma = 0.9\nc = C()\ncompute_target_q = lambda: 10 * c.gamma",
    "in a block": "GAMMA = 0.99\ntry:\n x = 10 * GAMMA\nfinally:\n pass\ncompute_target_q = lambda: x",
    "another module": "import settings\ncompute_target_q = lambda: 10 * settings.GAMMA",
    "imported by name": "from settings import TENFOLD\ncompute_target_q = lambda: TENFOLD",
    "imported with a star": "from settings import *\ncompute_target_q = lambda: TENFOLD",
    "an imported object": "from settings import cfg\nGAMMA = cfg.rate\ncompute_target_q = lambda: 10 * cfg.rate",
}
SETTINGS = """
import collections
GAMMA = 0.99
TENFOLD = 10 * GAMMA
cfg = collections.namedtuple("Config", "rate")(rate=0.99)
"""


@pytest.mark.parametrize("definition", CONSTANT_DEFINITIONS)
def test_set_constants_updates_derived_values(load, tmp_path, monkeypatch, definition):
    (tmp_path / "q_learning.py").write_text(CONSTANT_DEFINITIONS[definition])
    (tmp_path / "settings.py").write_text(SETTINGS)
    monkeypatch.setitem(sys.modules, "settings", None)  # It is then forgotten after the test.
    del sys.modules["settings"]
    for gamma in 0.5, 0.25:
        load("probes").override_constants(GAMMA=gamma)
        assert load("q_learning").compute_target_q() == 10 * gamma


def test_set_constants_does_not_rerun_top_level_statements(load, tmp_path, capsys):
    (tmp_path / "q_learning.py").write_text(
        "GAMMA = 0.99\n"
        "def compute_target_q(r): return GAMMA * r\n"
        "r = print(compute_target_q(1))\n"
        "for GAMMA in 0.1, 0.2: print(compute_target_q(1))\n"
    )
    load("probes").override_constants(GAMMA=0.5)
    assert capsys.readouterr().out.split() == ["0.99", "0.1", "0.2"]
    assert load("q_learning").compute_target_q(1) == 0.5


def test_probes_import_only_numpy(load, tmp_path):
    loaded = run_python(tmp_path, "-c", "import sys, probes; print(*sys.modules)").split()
    assert "numpy" in loaded
    assert not {"torch", "gymnasium", "pygame", "matplotlib"} & set(loaded)


# The command line of `full`, with games of one point and little observing, so that a few steps include updates.
RESUME = """
import dataclasses, sys, torch, checkpoints, pong_game, train

pong_game.COURTS["original"] = dataclasses.replace(pong_game.COURTS["original"], points=1)
pong_game.Pong.metadata["render_fps"] = 10_000
full = train.PROFILES["full"]
train.PROFILES["full"] = dataclasses.replace(full, constants=full.constants | {"OBSERVE": 10, "BATCH": 4})

def run(*options):
    sys.argv[1:] = ["--full", *options]
    train.main()
    agent = checkpoints.load(train.CHECKPOINT)
    return agent, torch.nn.utils.parameters_to_vector(agent.network.parameters())

early, early_weights = run("--seed=3", "--steps=1")
resumed, resumed_weights = run(f"--steps={early.t + 1}", "--watch")
train.CHECKPOINT.unlink()
whole, whole_weights = run("--seed=3", f"--steps={early.t + 1}")
assert not torch.equal(early_weights, resumed_weights)
assert torch.equal(resumed_weights, whole_weights)
assert (resumed.t, resumed.epsilon, resumed.scores) == (whole.t, whole.epsilon, whole.scores)
assert resumed.memory.transitions == whole.memory.transitions
"""


@pytest.mark.skipif(bool(list_missing_packages(ASSIGNMENT.spec.packages)), reason="needs torch")
def test_full_training_resumes_exactly_from_checkpoint(load, tmp_path):
    assert run_python(tmp_path, "-c", RESUME).count("resuming from pong_full.ckpt") == 1
    assert (tmp_path / "rewards_full.png").read_bytes().startswith(b"\x89PNG")
