"""Pong's physics and picture. A frame allocates nothing and draws nothing."""

from collections.abc import Callable

import numpy as np

UP = 119
DOWN = 115
STATE_KEYS = ("player_y", "player_velocity", "cpu_y", "ball_x", "ball_y", "ball_velocity_x", "ball_velocity_y")


class Pong:
    """The agent's paddle is on the left and the computer's on the right. y grows downward.

    Each speed is its ratio times the height, in pixels a second. The first side to reach `MAX_SCORE` wins.
    """

    def __init__(
        self,
        width: int = 64,
        height: int = 48,
        cpu_speed_ratio: float = 0.6,
        players_speed_ratio: float = 0.4,
        ball_speed_ratio: float = 0.75,
        MAX_SCORE: int = 11,
    ) -> None:
        self.width, self.height, self.MAX_SCORE = width, height, MAX_SCORE
        self.cpu_speed = cpu_speed_ratio * height
        self.player_speed = players_speed_ratio * height
        self.ball_speed = ball_speed_ratio * height
        self.radius = max(1, round(0.03 * height))
        self.half_width = max(1, round(0.023 * width)) / 2
        self.half_height = round(0.15 * height) / 2
        self.player_x = round(0.0625 * width)
        self.cpu_x = width - self.player_x
        self.rewards = {"positive": 1.0, "negative": -1.0, "tick": 0.0, "win": 5.0, "loss": -5.0}
        self.uniform: Callable[[], float] = np.random.RandomState(24).random_sample
        self.init()

    def init(self) -> None:
        """Put everything in the middle, without using a random number."""
        self.player_y = self.cpu_y = self.ball_y = self.height / 2
        self.player_velocity = 0.0
        self.ball_x = self.width / 2
        self.ball_velocity_x, self.ball_velocity_y = self.ball_speed, -self.ball_speed
        self.player_points = self.cpu_points = 0

    def reset(self) -> None:
        """Start a game, serving to a random side."""
        self.init()
        self._serve(1 if self.uniform() > 0.5 else -1)

    def game_over(self) -> bool:
        return self.player_points >= self.MAX_SCORE or self.cpu_points >= self.MAX_SCORE

    def state(self) -> tuple[float, ...]:
        """The values of `STATE_KEYS`."""
        return (
            self.player_y,
            self.player_velocity,
            self.cpu_y,
            self.ball_x,
            self.ball_y,
            self.ball_velocity_x,
            self.ball_velocity_y,
        )

    def getGameState(self) -> dict[str, float]:
        return dict(zip(STATE_KEYS, self.state(), strict=True))

    def step(self, key: int | None, dt: float) -> float:
        """Play one frame of `dt` seconds with `key` held down, and return its reward."""
        old_x, old_y = self.ball_x, self.ball_y
        x = self.ball_x = old_x + self.ball_velocity_x * dt
        self.ball_y = old_y + self.ball_velocity_y * dt

        if x <= self.player_x + 2 * self.half_width:
            if self._crosses(old_x, old_y, self.player_x + self.half_width, self.player_y):
                self._bounce(max(x, 0.0) + 1, 2 * self.player_velocity)
        elif x >= self.cpu_x - 2 * self.half_width and self._crosses(
            old_x, old_y, self.cpu_x - self.half_width, self.cpu_y
        ):
            self._bounce(min(x, self.width) - 1, 0.0)

        if self.ball_y <= self.radius:
            self.ball_velocity_y *= -0.99
            self.ball_y += 1
        elif self.ball_y >= self.height - self.radius:
            self.ball_velocity_y *= -0.99
            self.ball_y -= 1

        if not 0 < self.ball_x < self.width:
            return self.rewards["tick"] + self._score_point()
        self._move_player(key, dt)
        self._move_cpu(dt)
        return self.rewards["tick"]

    def draw(self) -> np.ndarray:
        """The screen as uint8, indexed [x, y, colour]."""
        screen = np.zeros((self.width, self.height, 3), np.uint8)
        for x, y, half_width, half_height in (
            (self.player_x, self.player_y, self.half_width, self.half_height),
            (self.cpu_x, self.cpu_y, self.half_width, self.half_height),
            (self.ball_x, self.ball_y, self.radius, self.radius),
        ):
            screen[_pixels(x, half_width), _pixels(y, half_height)] = 255
        return screen

    def _serve(self, direction: int) -> None:
        self.ball_x = self.width / 2
        self.ball_velocity_x = direction * self.ball_speed
        self.ball_velocity_y = (self.uniform() - 0.5) * self.ball_speed

    def _crosses(self, old_x: float, old_y: float, face_x: float, paddle_y: float) -> bool:
        """Whether the ball's path in this frame meets a paddle's face."""
        if self.ball_x == old_x:
            return False
        along = (face_x - old_x) / (self.ball_x - old_x)
        return 0 <= along <= 1 and abs(old_y + along * (self.ball_y - old_y) - paddle_y) <= self.half_height

    def _bounce(self, x: float, spin: float) -> None:
        self.ball_x = x
        self.ball_velocity_x = -(self.ball_velocity_x + 0.05 * self.ball_speed)
        self.ball_velocity_y += spin + (0.001 * self.uniform() - 0.0005)

    def _score_point(self) -> float:
        if self.ball_x <= 0:
            self.cpu_points += 1
            self._serve(-1)
            return self.rewards["negative"] + (self.rewards["loss"] if self.game_over() else 0.0)
        self.player_points += 1
        self._serve(1)
        return self.rewards["positive"] + (self.rewards["win"] if self.game_over() else 0.0)

    def _move_player(self, key: int | None, dt: float) -> None:
        push = -self.player_speed if key == UP else self.player_speed if key == DOWN else 0.0
        velocity = 0.9 * (self.player_velocity + push * dt)
        y = self.player_y + velocity
        if y <= self.half_height:
            y, velocity = self.half_height, 0.0
        elif y >= self.height - self.half_height:
            y, velocity = self.height - self.half_height, 0.0
        self.player_y, self.player_velocity = y, velocity

    def _move_cpu(self, dt: float) -> None:
        if self.ball_velocity_x >= 0 and self.ball_x >= self.width / 2:
            target, speed = self.ball_y, self.cpu_speed
        else:
            target, speed = self.height / 2, self.cpu_speed / 4
        y = self.cpu_y
        if y > target:
            speed = -speed
        if y < self.half_height:
            y = self.half_height
        elif y > self.height - self.half_height:
            y = self.height - self.half_height
        self.cpu_y = y + speed * dt


def _pixels(centre: float, half: float) -> slice:
    first = int(centre - half + 0.5)
    return slice(max(first, 0), max(first + round(2 * half), 0))
