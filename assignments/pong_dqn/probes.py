"""Probes that the checks run in your code's process. You need not read this file."""

from collections import Counter
from typing import Any

import numpy as np
import q_learning
from constants import ORIGINAL, set_constants
from frames import action_index, enlarge


def override_constants(**constants: float) -> None:
    """Give every constant its original value, except those named."""
    set_constants(q_learning, ORIGINAL | constants)


def count_actions(readout_t: list[float], epsilon: float, t: int, calls: int) -> list[tuple[tuple, int]]:
    """Call get_action_index many times. Return each different result, as a flat tuple, with its count."""
    values = np.array(readout_t, np.float32)
    results = (np.asarray(q_learning.get_action_index(values.copy(), epsilon, t)) for _ in range(calls))
    return list(Counter(tuple(result.ravel().tolist()) for result in results).items())


def sample_actions(readout_t: list[float], epsilon: float, t: int, calls: int) -> list[Any]:
    """Return the results of a few calls of get_action_index, as they are."""
    return [q_learning.get_action_index(np.array(readout_t, np.float32), epsilon, t) for _ in range(calls)]


def get_epsilon_schedule(steps: int) -> list[Any]:
    """Return epsilon after each of the first steps of training."""
    epsilons = [q_learning.INITIAL_EPSILON]
    for t in range(steps):
        epsilons.append(q_learning.scale_down_epsilon(epsilons[-1], t))
    return epsilons[1:]


class StubGame:
    """A stub for GameState that always returns the same frame, and records the actions that it is given."""

    def __init__(self, image: np.ndarray, reward: float, terminal: bool) -> None:
        self.response = image, reward, terminal
        self.played: list[int] = []

    def frame_step(self, input_vect: np.ndarray) -> tuple[np.ndarray, float, bool]:
        self.played.append(action_index(input_vect))
        return self.response


def run_step(action: int, s_t: np.ndarray, picture: np.ndarray, reward: float, terminal: bool) -> dict[str, Any]:
    """Call run_selected_action on a game that shows `picture`, stretched to fill the screen."""
    game = StubGame(enlarge(picture), reward, terminal)
    old_state = s_t.copy()
    result = q_learning.run_selected_action(np.eye(3)[action], old_state, game)
    return {"result": result, "played": game.played, "old_state": old_state}
