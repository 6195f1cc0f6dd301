"""What an environment and an agent must be able to do. `cartpole.py` fills in both."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np


class Environment(ABC):
    """A world that an agent observes and acts on."""

    @abstractmethod
    def initialize(self) -> None:
        """Start a new episode."""

    @abstractmethod
    def valid_actions(self) -> Sequence[int]:
        """Return the actions that `act` takes."""

    @abstractmethod
    def observe(self) -> np.ndarray:
        """Return what the agent sees of the present state."""

    @abstractmethod
    def act(self, action: int) -> None:
        """Move the world on by one frame."""

    @abstractmethod
    def reinforcement(self) -> float:
        """Return how good, or for a minimising agent how bad, the present state is."""

    @abstractmethod
    def terminal_state(self) -> bool:
        """Return whether the present state ends the task."""


class Agent(ABC):
    """A learner that seeks the largest ("max") or the smallest ("min") discounted sum of reinforcements."""

    def __init__(self, environment: Environment, n_hiddens_each_layer: Sequence[int], max_or_min: str = "max") -> None:
        if max_or_min not in ("max", "min"):
            raise ValueError(f'max_or_min is "max" or "min", not {max_or_min!r}')
        self.environment = environment
        self.n_hiddens_each_layer = list(n_hiddens_each_layer)
        self.max_or_min = max_or_min
        self.initialize()

    @abstractmethod
    def initialize(self) -> None:
        """Start from nothing: a new network and no samples."""

    @abstractmethod
    def use(self, X: np.ndarray) -> np.ndarray:
        """Return Q for each row of `X`."""

    @abstractmethod
    def epsilon_greedy(self, epsilon: float) -> int:
        """Choose an action for the environment's present state."""

    @abstractmethod
    def add_sample(self, obs: np.ndarray, action: int, r: float, done: bool) -> None:
        """Remember one step."""

    @abstractmethod
    def clear_samples(self) -> None:
        """Forget every step."""

    @abstractmethod
    def train(self, n_epochs: int, method: str, learning_rate: float, gamma: float) -> None:
        """Improve Q from the remembered steps."""
