"""The replay memory."""

import random
from collections import deque
from collections.abc import Sequence

import numpy as np
from frames import HISTORY, SIDE

Frames = tuple[bytes, ...]


class ReplayMemory:
    """The latest transitions.

    A frame belongs to eight of their states. Each state refers to the one copy of it, so the 590,000 transitions
    of the original experiment take 4 GB where they would take 30.
    """

    def __init__(self, capacity: int) -> None:
        self.transitions: deque[tuple[Frames, int, float, Frames, bool]] = deque(maxlen=capacity)
        self.latest: Frames = ()

    def begin(self, state: np.ndarray) -> None:
        """Note the first state of a game."""
        self.latest = self._share(state)

    def add(self, action: int, reward: float, next_state: np.ndarray, terminal: bool) -> None:
        """Remember a transition from the latest state."""
        frames = self._share(next_state)
        self.transitions.append((self.latest, action, float(reward), frames, bool(terminal)))
        self.latest = frames

    def sample(self, size: int) -> tuple[np.ndarray, ...]:
        """Return states, actions, rewards, next states and terminal flags. States have shape (size, 4, 80, 80)."""
        states, actions, rewards, next_states, terminals = zip(*random.choices(self.transitions, k=size), strict=True)
        return _stack(states), np.array(actions), np.array(rewards), _stack(next_states), np.array(terminals)

    def _share(self, state: np.ndarray) -> Frames:
        known = {frame: frame for frame in self.latest}
        frames = (state[:, :, i].tobytes() for i in range(HISTORY))
        return tuple(known.setdefault(frame, frame) for frame in frames)


def _stack(states: Sequence[Frames]) -> np.ndarray:
    pixels = bytearray().join(frame for state in states for frame in state)
    return np.frombuffer(pixels, np.uint8).reshape(len(states), HISTORY, SIDE, SIDE)
