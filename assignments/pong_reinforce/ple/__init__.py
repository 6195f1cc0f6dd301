"""Pong behind the API of Norman Tasfi's PyGame Learning Environment, with no need for pygame or a display."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ple.games.pong import DOWN, UP, Pong

__all__ = ["PLE"]


class PLE:
    """Runs a game at `fps` frames a second of game time, holding each action for `frame_skip` frames.

    `reward_values` replaces any of the game's rewards: "positive", "negative", "tick", "win" and "loss".
    `rng` is a seed or a `RandomState`. No window opens, whatever `display_screen` and `force_fps` say:
    `getScreenRGB` gives the picture.
    """

    def __init__(
        self,
        game: Pong,
        fps: int = 30,
        frame_skip: int = 1,
        reward_values: Mapping[str, float] | None = None,
        display_screen: bool = False,
        state_preprocessor: Callable[[dict[str, float]], Any] | None = None,
        rng: int | np.random.RandomState = 24,
        force_fps: bool = True,
    ) -> None:
        if fps <= 0 or frame_skip < 1:
            raise ValueError(f"fps must be positive and frame_skip at least 1, not {fps} and {frame_skip}.")
        self.game, self.fps, self.frame_skip = game, fps, frame_skip
        self.display_screen, self.force_fps = display_screen, force_fps
        self.state_preprocessor = state_preprocessor
        self.rng = rng if isinstance(rng, np.random.RandomState) else np.random.RandomState(rng)
        game.uniform = self.rng.random_sample
        game.rewards.update(reward_values or {})
        self.init()

    def init(self) -> None:
        self.game.init()
        self._score = 0.0

    def reset_game(self) -> None:
        self.game.reset()
        self._score = 0.0

    def act(self, action: int | None) -> float:
        """Take an action of `getActionSet` and return its reward. Any other action does nothing, like None."""
        game, reward = self.game, 0.0
        for _ in range(self.frame_skip):
            if game.game_over():
                break
            reward += game.step(action, 1 / self.fps)
        self._score += reward
        return reward

    def game_over(self) -> bool:
        return self.game.game_over()

    def score(self) -> float:
        """The sum of this game's rewards."""
        return self._score

    def getActionSet(self) -> list[int | None]:
        """Up, down, and no key."""
        return [UP, DOWN, None]

    def getGameState(self) -> Any:
        """The game's dict of seven numbers, or what `state_preprocessor` makes of it."""
        state = self.game.getGameState()
        return state if self.state_preprocessor is None else self.state_preprocessor(state)

    def getGameStateDims(self) -> tuple[int, ...] | None:
        """The shape of the preprocessed state, or None without a preprocessor."""
        return None if self.state_preprocessor is None else np.shape(self.getGameState())

    def getScreenDims(self) -> tuple[int, int]:
        return self.game.width, self.game.height

    def getScreenRGB(self) -> np.ndarray:
        """The screen as uint8, indexed [x, y, colour]."""
        return self.game.draw()
