"""Pong, as a Gymnasium environment and as the `GameState` that `run_selected_action` plays."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from frames import action_index, enlarge

ENV_ID = "PixelPong-v0"
MOVES = (0, -1, 1)  # stay, up, down
BLUE, RED, GREEN = (60, 130, 255), (255, 80, 70), (90, 255, 120)


@dataclass(frozen=True)
class Court:
    """Lengths in pixels, and speeds in pixels a frame."""

    width: int
    height: int
    margin: int  # behind each paddle
    paddle_width: int
    paddle_height: int
    paddle_speed: int
    ball_size: int
    ball_speed: int  # along each axis
    aim_error: int  # the most by which the opponent misjudges a ball
    points: int  # the score that wins a game


COURTS = {
    "original": Court(
        width=640, height=480, margin=10, paddle_width=10, paddle_height=50, paddle_speed=15,
        ball_size=15, ball_speed=7, aim_error=45, points=20,
    ),
    "small": Court(
        width=16, height=16, margin=0, paddle_width=1, paddle_height=5, paddle_speed=2,
        ball_size=2, ball_speed=1, aim_error=9, points=5,
    ),
}  # fmt: skip


class Pong(gymnasium.Env):
    """The agent has the left paddle. The opponent follows the ball, inexactly, while it is in the right half.

    Observation: the court in colour, of shape (width, height, 3).
    Actions: 0 stay, 1 up, 2 down.
    Reward: +1 when the opponent misses the ball and -1 when the agent does. The next ball is served to the agent.
    Ending: one side reaches `court.points`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30, "replay_caption": "Yours is the blue, left paddle."}

    def __init__(self, court: str = "original", render_mode: str | None = None) -> None:
        self.court = c = COURTS[court]
        self.render_mode = render_mode
        self.observation_space = gymnasium.spaces.Box(0, 255, (c.width, c.height, 3), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(len(MOVES))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.agent = self.opponent = (self.court.height - self.court.paddle_height) // 2
        self.won = self.lost = 0
        self._serve()
        return self._draw(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        c = self.court
        self.agent = self._slide(self.agent, MOVES[action] * c.paddle_speed)
        if 2 * self.x + c.ball_size >= c.width:
            target = self.y + (c.ball_size - c.paddle_height) // 2 + self.misjudged
            self.opponent = self._slide(self.opponent, target - self.opponent)
        reward = self._move_ball()
        if reward:
            self.won += reward > 0
            self.lost += reward < 0
            self._serve()
        return self._draw(), float(reward), max(self.won, self.lost) >= c.points, False, {}

    def render(self) -> np.ndarray:
        return enlarge(self._draw()).swapaxes(0, 1)

    def _serve(self) -> None:
        c = self.court
        self.x = (c.width - c.ball_size) // 2
        self.y = int(self.np_random.integers(c.height - c.ball_size + 1))
        self.dx = -c.ball_speed
        self.dy = c.ball_speed if self.np_random.random() < 0.5 else -c.ball_speed
        self.misjudged = 0

    def _slide(self, top: int, distance: int) -> int:
        c = self.court
        top += max(-c.paddle_speed, min(distance, c.paddle_speed))
        return max(0, min(top, c.height - c.paddle_height))

    def _move_ball(self) -> int:
        """Advance the ball by one frame, and return the agent's reward."""
        c = self.court
        if not 0 <= self.y + self.dy <= c.height - c.ball_size:
            self.dy = -self.dy
        left = c.margin + c.paddle_width
        right = c.width - left - c.ball_size
        self.x = max(left, min(self.x + self.dx, right))
        self.y += self.dy
        if left < self.x < right:
            return 0
        paddle, reward = (self.agent, -1) if self.x == left else (self.opponent, 1)
        if not paddle - c.ball_size < self.y < paddle + c.paddle_height:
            return reward
        self.dx = -self.dx
        self.misjudged = int(self.np_random.integers(-c.aim_error, c.aim_error + 1))
        return 0

    def _draw(self) -> np.ndarray:
        c = self.court
        image = np.zeros((c.width, c.height, 3), np.uint8)
        far = c.width - c.margin - c.paddle_width
        for x, y, colour in (c.margin, self.agent, BLUE), (far, self.opponent, RED):
            image[x : x + c.paddle_width, y : y + c.paddle_height] = colour
        image[self.x : self.x + c.ball_size, self.y : self.y + c.ball_size] = GREEN
        return image


class GameState:
    """A game that is played one frame at a time. After a game's last frame, the next call begins another."""

    def __init__(self, env: gymnasium.Env | None = None) -> None:
        self.env = gymnasium.make(ENV_ID) if env is None else env
        self.over = True
        self.score = 0.0  # points won less points lost, in this game

    def restart(self, seed: int | None = None) -> np.ndarray:
        """Begin a game, and return its first image."""
        observation, _ = self.env.reset(seed=seed)
        self.over, self.score = False, 0.0
        return enlarge(observation)

    def frame_step(self, input_vect: np.ndarray) -> tuple[np.ndarray, float, bool]:
        """Play a one-hot action for one frame. Return the (640, 480, 3) image, the reward and the terminal flag."""
        action = action_index(input_vect)
        if self.over:
            self.restart()
        observation, reward, terminated, truncated, _ = self.env.step(action)
        self.over = terminated or truncated
        self.score += float(reward)
        return enlarge(observation), float(reward), self.over


gymnasium.register(ENV_ID, entry_point=f"{__name__}:Pong")
