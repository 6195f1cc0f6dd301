"""The transitions that the referee returned, with which a program's inputs and batches are compared."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlgrade.diagnostics.telemetry.tensors import MAX_VECTOR_SIZE, Array, hash_array
from rlgrade.model.telemetry import BatchStats, TransitionMismatch

_MAX_OBSERVATIONS, _MAX_ROWS = 100_000, 512
_MAX_TRANSITION_STEPS = 20  # For n-step transitions.
_MAJORITY = 0.8


class TransitionLog:
    """Gives each observation that is a small vector an index, under which it records the step that followed."""

    def __init__(self) -> None:
        self.last_observation: Any = None
        self.is_recording = False
        self._indices: dict[int, int | None] = {}  # By hash. None for an observation that occurred more than once.
        self._steps: list[tuple[Any, float, bool, bool] | None] = []

    def add_observation(self, observation: Any) -> None:
        """Record `observation` as the latest one."""
        self.last_observation = observation
        is_small = type(observation) is np.ndarray and observation.size <= MAX_VECTOR_SIZE
        self.is_recording = is_small and len(self._steps) < _MAX_OBSERVATIONS
        if self.is_recording:
            key = hash_array(observation)
            self._indices[key] = None if key in self._indices else len(self._steps)
            self._steps.append(None)

    def add_step(self, action: Any, step_result: Any) -> None:
        """Record that `action` gave `step_result`. Call it only while `is_recording`."""
        self._steps[-1] = action, step_result[1], step_result[2], step_result[3]
        self.add_observation(step_result[0])

    def is_latest(self, key: int) -> bool:
        """Return whether `key` is the hash of the latest observation."""
        return isinstance(self.last_observation, np.ndarray) and key == hash_array(self.last_observation)

    def is_old(self, key: int) -> bool:
        """Return whether `key` is the hash of exactly one observation, which is not the latest."""
        return self._indices.get(key) is not None and not self.is_latest(key)

    def describe_batch(self, inputs: Array, outputs: Array | None, columns: list[Array]) -> BatchStats:
        """Return the statistics of a network's `inputs` and `outputs`. `columns` are the transitions, if found."""
        rows = inputs.reshape(len(inputs), -1)
        indices = self._find_indices(rows)
        is_small = rows.shape[1] <= MAX_VECTOR_SIZE and len(rows) <= _MAX_ROWS
        distinct_count = len(set(map(hash_array, rows))) if is_small else len(rows)
        if indices is None:
            return BatchStats(len(rows), distinct_count)
        return BatchStats(
            row_count=len(rows),
            distinct_row_count=distinct_count,
            max_age=int(len(self._steps) - indices.min()),
            min_age=int(len(self._steps) - indices.max()),
            mismatch=self._find_mismatch(columns),
            is_linear=None if outputs is None or distinct_count < 4 * rows.shape[1] else _is_linear(rows, outputs),
        )

    def _find_indices(self, rows: Array) -> Array | None:
        """Return the index of each of `rows`, or None unless all are recorded observations."""
        if rows.ndim != 2 or rows.shape[1] > MAX_VECTOR_SIZE or len(self._steps) >= _MAX_OBSERVATIONS:
            return None
        indices = [self._indices.get(hash_array(row)) for row in rows[:_MAX_ROWS]]
        return None if None in indices else np.array(indices)

    def _find_mismatch(self, columns: list[Array]) -> TransitionMismatch:
        """Return how `columns` differ from the log. States come before next states, as in every textbook."""
        column_indices = [self._find_indices(column) for column in columns]
        state_indices = [indices for indices in column_indices if indices is not None]
        if len(state_indices) != 2:
            return ""
        gaps = state_indices[1] - state_indices[0]
        if np.mean(gaps == -1) > _MAJORITY:
            return "swapped"
        if np.mean(gaps == 0) > _MAJORITY:
            return "same"
        if np.mean((gaps > 0) & (gaps <= _MAX_TRANSITION_STEPS)) < _MAJORITY:
            return "next states"
        steps = [self._steps[index] for index in state_indices[0]]
        if (gaps != 1).any() or None in steps:
            return ""
        actions, rewards, terminated, truncated = (np.array(part, np.float32) for part in zip(*steps, strict=True))
        pairs = zip(columns, column_indices, strict=True)
        vectors = [_to_vector(column[:_MAX_ROWS]) for column, indices in pairs if indices is None]
        if actions.ndim == 1 and _pop_match(vectors, lambda vector: (vector == actions).all()) is None:
            return "actions"
        ended = np.maximum(terminated, truncated)
        valid_flags = [terminated, ended, 1 - terminated, 1 - ended]
        if _pop_match(vectors, lambda vector: any((vector == flags).all() for flags in valid_flags)) is None:
            return "endings"
        return _find_reward_mismatch(vectors, rewards, terminated == 1, ended == 1)


def _find_reward_mismatch(vectors: list[Array], rewards: Array, terminated: Array, ended: Array) -> TransitionMismatch:
    """Compare `vectors` with the real `rewards`. A program may scale them, and change the last one of an episode."""
    mask = (rewards != 0) & ~ended
    if not mask.any():
        return ""
    stored = _pop_match(vectors, lambda vector: _is_positive_multiple(vector[mask], rewards[mask]))
    if stored is None:
        return "rewards"
    # Where every reward is positive, termination is a loss, so a bonus for it is not valid reward shaping.
    is_survival_task = terminated.any() and (rewards > 0).all()
    if is_survival_task and (stored[terminated] / rewards[terminated]).min() > 2 * (stored[mask] / rewards[mask]).max():
        return "ending rewards"
    return ""


def _to_vector(column: Array) -> Array:
    """Return one number for each row of `column`. A row with several entries is treated as one-hot."""
    rows = column.reshape(len(column), -1)
    return rows[:, 0] if rows.shape[1] == 1 else rows.argmax(axis=1)


def _pop_match(vectors: list[Array], is_match: Callable[[Array], Any]) -> Array | None:
    """Remove and return the last of `vectors` for which `is_match` is true, so that each has only one meaning."""
    for index in reversed(range(len(vectors))):
        if is_match(vectors[index]):
            return vectors.pop(index)
    return None


def _is_positive_multiple(stored: Array, rewards: Array) -> bool:
    ratios = stored / rewards
    return bool(ratios[0] > 0 and np.allclose(ratios, ratios[0], rtol=1e-3))


def _is_linear(rows: Array, outputs: Array) -> bool | None:
    """Return whether `outputs` are an affine function of `rows`, or None if they are constant or not finite."""
    outputs = outputs.reshape(len(rows), -1).astype(float)
    if not np.isfinite(outputs).all() or outputs.std(axis=0).max() < 1e-3 * np.abs(outputs).max():
        return None
    terms = np.column_stack([rows.astype(float), np.ones(len(rows))])
    residuals = outputs - terms @ np.linalg.lstsq(terms, outputs, rcond=None)[0]
    return bool(np.abs(residuals).max() <= 1e-5 * np.abs(outputs).max())
