"""The simulator. Run `python cartpole_play.py` and push the cart with the arrow keys."""

import math
from collections.abc import Callable

import gymnasium
import numpy as np
import swingup_physics


class CartPole:
    """A pole on a cart. Under grading, the referee runs the physics behind this class."""

    watchers: list[Callable[[], None]] = []  # Called before each frame: this is how `graded_run` counts them.

    def __init__(self) -> None:
        self.env = gymnasium.make(f"swingup_physics:{swingup_physics.ENV_ID}")
        self.state = np.zeros(4)
        self.reset()

    def reset(self, x: float | None = None, angle: float | None = None) -> None:
        """Start an episode at rest at `x` and `angle`, or at a random start if neither is given.

        In the graded training run every start is random.
        """
        options = {name: float(value) for name, value in [("x", x), ("angle", angle)] if value is not None}
        self.state, _ = self.env.reset(options=options or None)

    def sense(self) -> tuple[float, ...]:
        """Return x, its velocity, the angle (in [-π, π], 0 upright) and its velocity."""
        return tuple(self.state.tolist())

    def act(self, action: int) -> None:
        """Push left (-1), not at all (0) or right (1) for one frame of 1/30 s."""
        for watcher in self.watchers:
            watcher()
        self.state = self.env.step(to_gymnasium(action))[0]

    def draw(self, scale: int = 80) -> np.ndarray:
        """Return a picture of the present state, for `plt.imshow`."""
        return swingup_physics.draw(self.state[0], self.state[2], scale)


def to_gymnasium(action: int | np.ndarray) -> int:
    """Turn -1, 0 or 1, bare or alone in an array, into the environment's 0, 1 or 2."""
    push = np.ravel(action).tolist()
    if push not in ([-1], [0], [1]):
        raise ValueError(f"an action is -1, 0 or 1, not {action!r}")
    return int(push[0]) + 1


def play() -> None:
    """Open a window. The arrow keys push, R lets the pole hang again, and Escape quits."""
    import pygame

    cartpole = CartPole()
    cartpole.reset(0.0, math.pi)
    pygame.display.init()
    window = pygame.display.set_mode(cartpole.draw(140).shape[1::-1])
    clock = pygame.time.Clock()
    while True:
        for event in pygame.event.get():
            key = event.key if event.type == pygame.KEYDOWN else None
            if event.type == pygame.QUIT or key == pygame.K_ESCAPE:
                pygame.quit()
                return
            if key == pygame.K_r:
                cartpole.reset(0.0, math.pi)
        held = pygame.key.get_pressed()
        cartpole.act(held[pygame.K_RIGHT] - held[pygame.K_LEFT])
        x, _, angle, _ = cartpole.sense()
        pygame.display.set_caption(f"Swing up with the arrow keys (R restarts)   x = {x:+.2f}   angle = {angle:+.2f}")
        pygame.surfarray.blit_array(window, cartpole.draw(140).swapaxes(0, 1))
        pygame.display.flip()
        clock.tick(swingup_physics.FRAMES_PER_SECOND)


if __name__ == "__main__":
    play()
