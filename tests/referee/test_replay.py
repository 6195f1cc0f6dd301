"""Recording a replay."""

from contextlib import closing
from pathlib import Path

import pytest

from rlgrade.referee.refereed_env import Episode
from rlgrade.referee.replay import ReplayRenderer, render_replay
from rlgrade.referee.sprite_sheet import unpack_replay

ASSIGNMENTS = Path(__file__).parents[2] / "assignments"
POINT = """
import gymnasium
import numpy as np


class Point(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode):
        self.render_mode = render_mode

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, action, False, False, {}

    def render(self):
        return np.zeros((4, 8, 3), np.uint8)


gymnasium.register("Point-v0", Point, disable_env_checker=True)
"""


@pytest.mark.parametrize(("rewards", "poster_index"), [([0, 1, 0, 1, 0, 0], 3), ([0] * 6, 5)])
def test_poster_frame_precedes_last_reward_or_is_last_frame(tmp_path, rewards, poster_index):
    (tmp_path / "point.py").write_text(POINT)
    _, layout = unpack_replay(render_replay("point:Point-v0", Episode(0, None, {}, rewards), tmp_path))
    assert (layout.frame_count, layout.seconds, layout.poster_index, layout.caption) == (6, 0.6, poster_index, "")


@pytest.mark.parametrize(
    ("assignment", "env"), [("pong_dqn", "pong_game:PixelPong-v0"), ("pong_reinforce", "pong_env:CoursePong-v0")]
)
def test_pong_caption_names_student_paddle(assignment, env):
    _, layout = unpack_replay(render_replay(env, Episode(0, None, {}, [0, 0]), ASSIGNMENTS / assignment))
    assert "left paddle" in layout.caption


def test_renderer_restarts_after_a_crash(tmp_path):
    (tmp_path / "point.py").write_text(POINT)
    (tmp_path / "crash.py").write_text("import os\nos.abort()\n")
    episode = Episode(0, None, {}, [0, 1])
    with closing(ReplayRenderer(tmp_path)) as renderer:
        first, second, crashed, restarted = (
            renderer.render(f"{module}:Point-v0", episode) for module in ("point", "point", "crash", "point")
        )
    assert unpack_replay(first)[1].frame_count == 2
    assert (second, crashed, restarted) == (first, b"", first)
