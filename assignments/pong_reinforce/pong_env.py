"""The course's two games of Pong as a Gymnasium environment, `CoursePong-v0`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from ple.games.pong import DOWN, UP, Pong

ENV_ID = "CoursePong-v0"
BALL_X, BALL_Y, BALL_VELOCITY_X = 3, 4, 5


@dataclass(frozen=True)
class Game:
    """An opponent, the frames for which an action is held, and the units of the observation."""

    cpu_speed_ratio: float
    hold: int
    centre: np.ndarray
    scale: np.ndarray

    def observation(self, state: Sequence[float]) -> np.ndarray:
        """What the agent sees of a state in pixels: 7 numbers in the order of `ple.games.pong.STATE_KEYS`."""
        return ((state - self.centre) / self.scale).astype(np.float32)

    def ball_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The ball's x at each of the screen's 64 columns, and its y at each of the 48 rows, as the agent sees them."""
        return (
            (np.arange(64) + 0.5 - self.centre[BALL_X]) / self.scale[BALL_X],
            (np.arange(48) + 0.5 - self.centre[BALL_Y]) / self.scale[BALL_Y],
        )


GAMES = {
    "original": Game(0.6, 1, np.zeros(7), np.array([48.0, 50, 48, 64, 48, 50, 50])),
    "practice": Game(0.2, 3, np.array([24.0, 0, 24, 32, 24, 0, 0]), np.array([12.0, 2, 12, 16, 12, 36, 15])),
}


class PongEnv(gymnasium.Env):
    """Pong to 7 points.

    Observation: player_y, player_velocity, cpu_y, ball_x, ball_y, ball_velocity_x, ball_velocity_y, scaled.
    Action: 0 pushes the paddle up and 1 down.
    Reward: +1 for a point won and -1 for a point lost.
    Ending: either side has 7 points. `gymnasium.make` also cuts an episode off after 20,000 steps.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30, "replay_caption": "Yours is the left paddle."}

    def __init__(self, game: str = "original", render_mode: str | None = None) -> None:
        if game not in GAMES:
            raise ValueError(f"There is no game {game!r}. Choose from {', '.join(GAMES)}.")
        self.game, self.render_mode = GAMES[game], render_mode
        self.metadata = {**self.metadata, "render_fps": 30 / self.game.hold}
        self.pong = Pong(cpu_speed_ratio=self.game.cpu_speed_ratio, MAX_SCORE=7)
        self.pong.rewards.update(win=0.0, loss=0.0)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (7,), np.float32)
        self.action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.pong.uniform = self.np_random.random
        self.pong.reset()
        return self.game.observation(self.pong.state()), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        if action not in (0, 1):
            raise ValueError(f"An action is 0 or 1, not {action!r}.")
        pong, key, reward = self.pong, DOWN if action else UP, 0.0
        for _ in range(self.game.hold):
            reward = pong.step(key, 1 / 30)
            if reward:
                break
        return self.game.observation(pong.state()), reward, pong.game_over(), False, {}

    def render(self) -> np.ndarray:
        """The screen, enlarged four times."""
        return self.pong.draw().swapaxes(0, 1).repeat(4, axis=0).repeat(4, axis=1)


if ENV_ID not in gymnasium.registry:
    gymnasium.register(ENV_ID, "pong_env:PongEnv", max_episode_steps=20_000, disable_env_checker=True)
