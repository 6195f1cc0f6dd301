"""A run's telemetry. The student's process reports it, so it can explain a score but never change one."""

from typing import Annotated, Literal

from msgspec import Meta, field

from rlgrade.model.record import Record

MAX_MAGNITUDE = 1e30
BoundedFloat = Annotated[float, Meta(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
BoundedCount = Annotated[int, Meta(ge=0, le=10**12)]
TransitionMismatch = Literal["", "swapped", "same", "next states", "actions", "rewards", "endings", "ending rewards"]


class ActionStats(Record, omit_defaults=True):
    """How the actions in one sampling window were chosen."""

    action_count: BoundedCount = field(default=0, name="played")
    action_space_size: BoundedCount = field(default=0, name="options")  # 0 unless the actions are discrete.
    # The fraction of the most frequent action, or of continuous actions at a bound.
    mode_fraction: BoundedFloat | None = field(default=None, name="commonest")
    action_std: BoundedFloat | None = field(default=None, name="scatter")  # Of continuous actions.
    forward_count: BoundedCount = field(default=0, name="asked")  # The actions that followed a forward pass.
    stale_input_count: BoundedCount = field(default=0, name="stale")  # Those whose input was an old observation.
    ranked_count: BoundedCount = field(default=0, name="ranked")  # Those with one output per action, not all equal.
    argmax_count: BoundedCount = field(default=0, name="highest")  # Those whose action had the highest output.
    argmin_count: BoundedCount = field(default=0, name="lowest")
    # Statistics of the highest output for each state.
    value_mean: BoundedFloat | None = field(default=None, name="value")
    value_std: BoundedFloat = field(default=0, name="spread")
    value_min: BoundedFloat = field(default=0, name="least")
    value_max: BoundedFloat = field(default=0, name="most")
    input_scale: BoundedFloat | None = None  # The variation of the network's input, divided by the observation's.
    # How many entries of the observation the input depends on, or 0 if that is unknown.
    input_entry_count: BoundedCount = field(default=0, name="entries_shown")


class BatchStats(Record, omit_defaults=True):
    """The batch of one update."""

    row_count: BoundedCount = field(name="rows")
    distinct_row_count: BoundedCount = field(name="distinct")
    # The ages of the rows in steps, if they are unmodified observations.
    max_age: BoundedCount | None = field(default=None, name="oldest")
    min_age: BoundedCount | None = field(default=None, name="newest")
    mismatch: TransitionMismatch = ""  # The part of the transitions that differs from those that occurred.
    is_linear: bool | None = field(default=None, name="linear")  # The outputs are linear in the observations.


class RewardStats(Record, omit_defaults=True):
    """The rewards so far. With `TelemetryConfig.reward`, they are those that the student computes."""

    minimum: BoundedFloat = field(default=0, name="least")
    maximum: BoundedFloat = field(default=0, name="most")
    correlation: BoundedFloat | None = field(default=None, name="match")  # Of the student's with the referee's.
    variation: BoundedFloat | None = None  # The standard deviation divided by the root mean square.


class InitialWeightStats(Record):
    """A network's weights when they were first observed."""

    rms: BoundedFloat = field(name="size")
    mode_fraction: BoundedFloat = field(name="alike")  # The fraction that has the most frequent value.


class TelemetrySample(Record, omit_defaults=True):
    """The telemetry of one sampling window of training, or of one evaluation."""

    steps: BoundedCount = 0  # The referee sets `steps` and `episodes`.
    episodes: BoundedCount = 0
    is_evaluation: bool = field(default=False, name="evaluation")
    actions: ActionStats = field(default=ActionStats(), name="choices")
    batch: BatchStats | None = None
    rewards: RewardStats = RewardStats()
    learning_rate: BoundedFloat | None = None
    discount: BoundedFloat | None = None
    is_plain_sgd: bool = False
    # Totals since the start of the run.
    update_count: BoundedCount = field(default=0, name="updates")
    optimizer_count: BoundedCount = field(default=0, name="optimisers")
    network_count: BoundedCount = field(default=0, name="networks")  # Those that have chosen actions.
    weight_count: BoundedCount = field(default=0, name="weights")
    is_finite: bool = field(default=True, name="finite")
    has_monitor_failed: bool = field(default=False, name="is_lost")  # It stopped at a value that it cannot read.
    # These describe the acting network, which is the one that chooses actions.
    is_trained: bool = False  # An optimizer has its weights.
    is_only_batch_network: bool = field(default=False, name="is_alone")  # It alone was recently called on batches.
    initial_weights: InitialWeightStats | None = field(default=None, name="start")
    weight_rms: BoundedFloat | None = field(default=None, name="size")
    unchanged_fraction: BoundedFloat | None = field(default=None, name="unmoved")  # Of its weights.
    # The root mean square distance of weights from their initial values.
    drift: BoundedFloat | None = None  # Of the acting network.
    trained_drift: BoundedFloat | None = None  # The largest of any network.
    target_drift: BoundedFloat | None = None  # Of a network like the acting one that is called only on batches.
