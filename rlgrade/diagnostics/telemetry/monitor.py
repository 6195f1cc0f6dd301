"""Deciding when to sample a run, and building the samples."""

from collections.abc import Callable, Generator, Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace

from rlgrade.diagnostics.telemetry.call_stack import CallStack
from rlgrade.diagnostics.telemetry.tensors import (
    TrackerCache,
    WeightGetter,
    WeightTracker,
    is_array,
    round_value,
    to_array,
)
from rlgrade.diagnostics.telemetry.transitions import TransitionLog
from rlgrade.diagnostics.telemetry.window import ForwardPass, SamplingWindow
from rlgrade.model.telemetry import MAX_MAGNITUDE, RewardStats, TelemetrySample
from rlgrade.sandbox.child.instrumentation import InstrumentationGuard
from rlgrade.sandbox.rpc.spaces import decode_space

_MIN_WINDOW_STEPS, _MAX_WINDOW_STEPS = 100, 400  # A window exceeds the minimum only until it has seen an update.
_WINDOW_SPACING = 1.3  # The step count grows by this factor between two windows, and two sampled evaluations.
_MAX_CUSTOM_REWARDS = 5000

_ignore_float_errors = np.errstate(all="ignore")


class TelemetryMonitor:
    """Passes a sample to `report` after each window. `is_program_file` selects the student's and the course's frames.

    Call its methods only through `guard`. Call `on_forward` and `on_custom_reward` only while there is a `window`.
    """

    def __init__(self, is_program_file: Callable[[str], bool], report: Callable[[TelemetrySample], None]) -> None:
        self._is_program_file, self._report = is_program_file, report
        self.guard = InstrumentationGuard(on_failure=lambda: report(TelemetrySample(has_monitor_failed=True)))
        self.window: SamplingWindow | None = None
        self.update_count = 0
        self.count_graph_updates: Callable[[], int] = lambda: 0  # A graph's updates can only be counted afterwards.
        self._transitions = TransitionLog()
        self._action_space: Any = None
        self._step_count = self._next_window_step = self._next_evaluation_step = 0
        self._is_evaluating = False
        self._networks, self._optimizers = TrackerCache(), TrackerCache()
        self._actor: WeightTracker | None = None  # The network that chooses actions.
        self._actor_count = 0
        self._batch_networks: list[WeightTracker] = []  # The latest to be called on batches.
        self._last_forward: tuple[WeightTracker, ForwardPass] | None = None
        self._last_batch_forward: tuple[Any, Any] | None = None  # Its inputs and outputs.
        self._hyperparameters = TelemetrySample()
        self._last_reward = self._min_reward = self._max_reward = 0.0
        self._reward_pairs: list[tuple[float, float]] = []  # The student's own reward, and the referee's.

    def on_referee_reply(self, operation: str, arguments: tuple[Any, ...], reply: Any) -> None:
        """Record the `reply` to `operation` with `arguments`. This runs at every step, so it does the minimum."""
        if operation == "step":
            if self.window or self._step_count >= self._next_window_step:
                self._sample_step(arguments[1])
            self._step_count += 1
            self._last_reward = reward = reply[1]
            if not self._min_reward <= reward <= self._max_reward:
                self._min_reward, self._max_reward = min(self._min_reward, reward), max(self._max_reward, reward)
            if self._transitions.is_recording:
                self._transitions.add_step(arguments[1], reply)
            else:
                self._transitions.last_observation = reply[0]
        elif operation == "step_batch":
            self._sample_step(arguments[2])
            self._step_count += 1
        elif operation == "reset":
            self._transitions.add_observation(reply[0])
        elif operation == "make":
            self._action_space = decode_space(reply[1]["spaces"][1])

    def observe_evaluation(self, *_: Any) -> Generator[None, Any]:
        """Give an evaluation a window of its own. This is an observer for `InstrumentationGuard.wrap`."""
        training_window = self.window
        self._is_evaluating, self.window, self._last_forward = True, None, None
        if self._step_count >= self._next_evaluation_step:
            self.window = SamplingWindow(self._action_space)
        try:
            yield
        finally:
            self._close_window()
            self._is_evaluating, self.window, self._last_forward = False, training_window, None

    @_ignore_float_errors
    def on_evaluation_action(self, observation: Any, action: Any) -> None:
        """Record that the policy chose `action` for `observation` in an evaluation."""
        if self.window:
            self._record_action(self.window, action, observation)
            if self.window.step_count >= 2 * _MIN_WINDOW_STEPS:
                self._close_window()

    @_ignore_float_errors
    def finish(self) -> None:
        """Report the last sample of the run."""
        self._report(self._build_sample(self.window or SamplingWindow(self._action_space)))

    @_ignore_float_errors
    def on_forward(self, network: Any, get_weights: WeightGetter, inputs: Any, outputs: Any) -> None:
        """Record that `network` mapped `inputs` to `outputs`, for one state or for a batch."""
        window = self.window
        if not (window and is_array(outputs)):
            return
        tracker = self._networks.get_tracker(network, get_weights)
        shape = tuple(outputs.shape)
        if not tracker.weight_count:
            return
        if shape == (window.action_space_size, 1):  # One row for each action.
            rows = to_array(inputs)
            self._last_forward = tracker, ForwardPass.from_arrays(rows, to_array(outputs).ravel()[np.lexsort(rows.T)])
        elif len(shape) <= 1 or shape[0] == 1:
            is_action = shape in ((), (1,)) and "int" in str(outputs.dtype)  # A graph has chosen the action itself.
            self._last_forward = (
                tracker,
                ForwardPass.from_arrays(to_array(inputs), to_array(outputs).flatten(), is_action),
            )
        elif not window.has_update:
            self.on_batch_forward(network, get_weights)
            self._last_batch_forward = inputs, outputs

    @_ignore_float_errors
    def on_batch_forward(self, network: Any, get_weights: WeightGetter) -> None:
        """Record that `network` was called on a batch."""
        self._batch_networks = [*self._batch_networks[-3:], self._networks.get_tracker(network, get_weights)]

    @_ignore_float_errors
    def on_custom_reward(self, reward: Any) -> None:
        """Record the `reward` that the student's own function gave for the latest step."""
        if len(self._reward_pairs) < _MAX_CUSTOM_REWARDS and not self._is_evaluating:
            self._reward_pairs.append((float(np.ravel(reward)[0]), self._last_reward))

    def count_update(self) -> bool:
        """Count an update, and return whether `on_update` should be called for it."""
        self.update_count += 1
        return self.window is not None or self.update_count <= _MIN_WINDOW_STEPS

    @_ignore_float_errors
    def on_update(
        self,
        optimizer: Any,
        get_weights: WeightGetter,
        get_settings: Callable[[], Mapping[str, Any]],
        get_inputs: Callable[[], Any],
    ) -> None:
        """Record a step of `optimizer`. `get_settings` and `get_inputs` are called only for a sampled update."""
        tracker = self._optimizers.get_tracker(optimizer, get_weights)
        tracker.update_count += 1
        window, forward = self.window, self._last_forward
        if forward and not self._transitions.is_latest(forward[1].input_hash):  # A batch of one, not a decision.
            self._last_forward = None
        if not window or window.has_update or self._is_secondary(tracker):
            return
        window.has_update = True
        stack = CallStack(self._is_program_file, get_settings())
        is_sgd = type(optimizer).__name__ == "SGD" or stack.has_string("sgd")
        self._hyperparameters = TelemetrySample(
            learning_rate=stack.find_setting("learning_rate|lr"),
            discount=stack.find_setting("gamma|discount(_factor|_rate)?"),
            is_plain_sgd=is_sgd and not stack.find_setting("momentum") and not getattr(optimizer, "momentum", 0),
        )
        inputs, outputs = get_inputs(), None
        if inputs is None and self._last_batch_forward:
            inputs, outputs = self._last_batch_forward[0], to_array(self._last_batch_forward[1])
        if is_array(inputs):
            window.batch = self._transitions.describe_batch(
                to_array(inputs), outputs, stack.find_transitions(len(inputs))
            )
        elif forward and (columns := stack.find_transitions(1)):
            window.batch = self._transitions.describe_batch(columns[0], None, columns)
        self._last_batch_forward = None

    @_ignore_float_errors
    def _sample_step(self, action: Any) -> None:
        window = self.window
        if not window:
            if self._step_count >= self._next_window_step:
                self.window = SamplingWindow(self._action_space)
            return
        self._record_action(window, action, self._transitions.last_observation)
        max_steps = _MIN_WINDOW_STEPS if window.has_update else _MAX_WINDOW_STEPS
        if window.step_count >= max_steps or self._step_count == _MIN_WINDOW_STEPS:
            self._close_window()

    def _is_secondary(self, tracker: WeightTracker) -> bool:
        """Return whether `tracker` lacks the actor's weights, which another optimizer trains or may be about to."""
        if not self._actor or tracker.has_shared_weights(self._actor):
            return False
        return tracker.update_count == 1 or self._is_actor_trained()

    def _is_actor_trained(self) -> bool:
        actor = self._actor
        return actor is not None and any(map(actor.has_shared_weights, self._optimizers.trackers.values()))

    def _record_action(self, window: SamplingWindow, action: Any, observation: Any) -> None:
        forward = None
        if self._last_forward:
            tracker, forward = self._last_forward
            # If training and evaluation use different networks, the one that is scored matters.
            if self._is_evaluating or not self._next_evaluation_step:
                self._actor = tracker
            if not tracker.has_acted:
                self._actor_count += 1
                tracker.has_acted = True
        window.add_step(to_array(action), forward, self._transitions, observation)
        self._last_forward = None

    @_ignore_float_errors
    def _close_window(self) -> None:
        window, self.window = self.window, None
        if not (window and window.step_count):
            return
        self._report(self._build_sample(window))
        if self._is_evaluating:
            self._next_evaluation_step = int(self._step_count * _WINDOW_SPACING) + 1
        else:
            self._next_window_step = int((self._step_count - window.step_count) * _WINDOW_SPACING)

    def _build_sample(self, window: SamplingWindow) -> TelemetrySample:
        actor, trackers = self._actor, [*self._networks.trackers.values(), *self._optimizers.trackers.values()]
        max_drift = max((tracker.measure_drift() for tracker in trackers), default=None)
        target_networks = [
            tracker
            for tracker in self._batch_networks
            if actor and tracker is not actor and tracker.weight_count == actor.weight_count
        ]
        return replace(
            self._hyperparameters,
            is_evaluation=self._is_evaluating,
            actions=window.summarize_actions(),
            batch=window.batch,
            rewards=self._summarize_rewards(),
            update_count=max(self.update_count, self.count_graph_updates()),
            optimizer_count=self._optimizers.total_count,
            network_count=self._actor_count,
            weight_count=max((tracker.weight_count for tracker in trackers), default=0),
            is_finite=window.is_finite and (max_drift or 0) < MAX_MAGNITUDE,
            is_trained=self._is_actor_trained(),
            is_only_batch_network=set(self._batch_networks) == {actor},
            trained_drift=max_drift,
            target_drift=max((tracker.measure_drift() for tracker in target_networks), default=None),
            **(actor.summarize_weights() if actor else {}),
        )

    def _summarize_rewards(self) -> RewardStats:
        if not self._reward_pairs:
            return RewardStats(round_value(self._min_reward), round_value(self._max_reward))
        custom, real = np.transpose(self._reward_pairs)
        correlation = round_value(np.corrcoef(custom, real)[0, 1]) if custom.std() > 0 and real.std() > 0 else None
        variation = round_value(custom.std() / np.sqrt(np.mean(custom**2))) if custom.any() else 0
        return RewardStats(round_value(custom.min()), round_value(custom.max()), correlation, variation)
