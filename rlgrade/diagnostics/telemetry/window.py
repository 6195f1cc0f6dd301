"""A short window of steps, in which every action is compared with the network's input and output."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rlgrade.diagnostics.telemetry.tensors import MAX_VECTOR_SIZE, Array, hash_array, round_value
from rlgrade.diagnostics.telemetry.transitions import TransitionLog
from rlgrade.model.telemetry import ActionStats, BatchStats

_MIN_INPUTS = 20  # Fewer are not compared with the observations.


class ForwardPass(NamedTuple):
    """One call of a network on one state."""

    input_hash: int
    outputs: Array
    is_action: bool  # The output is an action, and not a number for each action.
    input_row: Array | None  # The first row of the input, if that is small.

    @classmethod
    def from_arrays(cls, inputs: Array, outputs: Array, is_action: bool = False) -> "ForwardPass":
        """Return the pass that mapped `inputs` to `outputs`."""
        row = np.atleast_2d(inputs)[0]
        return cls(hash_array(inputs), outputs, is_action, row.flatten() if row.size <= MAX_VECTOR_SIZE else None)


class SamplingWindow:
    """Accumulates the statistics of consecutive actions in `action_space`."""

    def __init__(self, action_space: spaces.Space[Any] | None) -> None:
        self._action_space = action_space
        self.action_space_size = int(action_space.n) if isinstance(action_space, spaces.Discrete) else 0
        self.step_count = 0
        self.batch: BatchStats | None = None
        self.has_update = False
        self.is_finite = True
        self._actions: list[Array] = []
        self._counts: Counter[str] = Counter()  # By the field of ActionStats.
        self._values: list[float] = []
        self._observations: list[Array] = []
        self._inputs: list[Array] = []
        self._last_input_hash: int | None = None
        self._last_observation_hash: int | None = None

    def add_step(self, action: Array, forward: ForwardPass | None, log: TransitionLog, observation: Any) -> None:
        """Record the `action` taken on `observation`, after `forward`. `log` has the earlier observations."""
        self.step_count += 1
        self._actions.append(action.ravel().copy())
        if not forward:
            return
        self._counts["forward_count"] += 1
        self.is_finite = self.is_finite and bool(np.isfinite(forward.outputs).all())
        if isinstance(observation, np.ndarray):
            input_hash, observation_hash = forward.input_hash, hash_array(observation)
            is_repeated = input_hash == self._last_input_hash and observation_hash != self._last_observation_hash
            self._counts["stale_input_count"] += input_hash != observation_hash and (
                is_repeated or log.is_old(input_hash)
            )
            self._last_input_hash, self._last_observation_hash = input_hash, observation_hash
            if forward.input_row is not None and observation.size <= MAX_VECTOR_SIZE:
                self._observations.append(observation.flatten())
                self._inputs.append(forward.input_row)
        if forward.is_action:
            self._counts["ranked_count"] += 1
            self._counts["argmax_count"] += bool((forward.outputs == action).all())
        else:
            self._rank_action(forward.outputs, action)

    def summarize_actions(self) -> ActionStats:
        """Return the statistics of the steps so far."""
        fields: dict[str, Any] = dict(self._counts) | _compare_inputs(self._observations, self._inputs)
        if self._actions:
            actions, space = np.concatenate(self._actions), self._action_space
            if self.action_space_size:
                fields["mode_fraction"] = round_value(np.unique(actions, return_counts=True)[1].max() / actions.size)
            else:
                fields["action_std"] = round_value(actions.std())
            if isinstance(space, spaces.Box):
                is_at_bound = (actions <= space.low.min()) | (actions >= space.high.max())
                fields["mode_fraction"] = round_value(is_at_bound.mean())
        if self._values:
            values = np.array(self._values)
            fields["value_mean"], fields["value_std"] = round_value(values.mean()), round_value(values.std())
            fields["value_min"], fields["value_max"] = round_value(values.min()), round_value(values.max())
        return ActionStats(action_count=self.step_count, action_space_size=self.action_space_size, **fields)

    def _rank_action(self, outputs: Array, action: Array) -> None:
        if outputs.size == 1 and self.action_space_size == 2 and 0 <= outputs[0] <= 1:  # The probability of action 1.
            outputs = np.array([1 - outputs[0], outputs[0]])
        if outputs.size == self.action_space_size and action.size == 1:
            self._values.append(float(outputs.max()))
            if outputs.max() > outputs.min():
                self._counts["ranked_count"] += 1
                self._counts["argmax_count"] += int(outputs.argmax()) == action.item()
                self._counts["argmin_count"] += int(outputs.argmin()) == action.item()


def _compare_inputs(observations: list[Array], inputs: list[Array]) -> dict[str, float]:
    """Return the fields of ActionStats that say how the network's `inputs` were derived from `observations`."""
    if len(inputs) < _MIN_INPUTS or len({row.size for row in inputs}) > 1:
        return {}
    observed, used = _select_varying_entries(observations), _select_varying_entries(inputs)
    if not observed.size or not used.size:
        return {}
    fields = {"input_scale": round_value(used.std(axis=1).max() / observed.std(axis=1).max())}
    candidates = np.concatenate([observed, np.sin(observed), np.cos(observed)])  # A common encoding of an angle.
    correlations = np.nan_to_num(np.abs(np.corrcoef(used, candidates)[: len(used), len(used) :]))
    if correlations.max(axis=1).min() > 0.9999:
        fields["input_entry_count"] = len(set(correlations.argmax(axis=1) % len(observed)))
    return fields


def _select_varying_entries(vectors: list[Array]) -> Array:
    """Return a row for each entry of `vectors` that is not constant."""
    entries = np.array(vectors, float).T
    return entries[np.ptp(entries, axis=1) > 0]
