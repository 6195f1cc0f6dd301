"""The table of diagnostic rules.

To add a rule, write a `detect_*` function that takes a DiagnosticContext and returns a Diagnosis or None, and add a
line to RULES. The first line of its docstring starts with "Report", and `make reference` copies it into the manual.

Rules apply to the median run of a training item that lost points, tier by tier, in the order of RULES. A run with a
RunOutcome bypasses the tiers, and gets only the rules that list it in `outcomes`. A run that skipped code and took no
step gets none. At most three findings are reported, each of a different kind. Probe runs are requested only for an item
with no points, and a BUG or SETTING finding suppresses them, as does a RunOutcome.
"""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from rlgrade.diagnostics.context import Diagnosis, DiagnosticContext
from rlgrade.diagnostics.rules import exploration, hyperparameters, network, probes, step_size, symptoms, training_loop


class Tier(Enum):
    """A tier is tried only if the earlier ones find nothing, because a cause distorts all later measurements."""

    BUG = "The code is wrong. Several such findings can be reported."
    SETTING = "A setting is far from any that works. Only the first such finding is reported."
    SYMPTOM = "The cause is unknown, so the findings say how the run went wrong."


class RunOutcome(Enum):
    """An outcome that already explains the lost points, so that most rules would mislead."""

    CRASHED = "The run raised an exception, or reached a stub."
    NO_METRIC = "The run ended before the item's metric could be computed."
    TOP_THRESHOLD = "The metric reached the top threshold, so the agent learned."


class Rule(NamedTuple):
    """The diagnosis of `detect` is reported as a finding of `kind`. Kinds are stored, so they must not be renamed."""

    tier: Tier
    kind: str
    detect: Callable[[DiagnosticContext], Diagnosis | None]
    outcomes: tuple[RunOutcome, ...] = ()  # The rule also applies to runs with these, whatever its `tier`.

    @property
    def description(self) -> str:
        """The first line of the docstring of `detect`."""
        return (self.detect.__doc__ or "").partition("\n")[0]


# Within a tier, a cause comes before anything that it could lead to.
RULES = (
    Rule(Tier.BUG, "stale-observation", training_loop.detect_stale_observation),
    Rule(Tier.BUG, "diverged", training_loop.detect_overflow, (RunOutcome.CRASHED, RunOutcome.TOP_THRESHOLD)),
    Rule(Tier.BUG, "first-weights", network.detect_identical_weights),
    Rule(Tier.BUG, "no-updates", training_loop.detect_unchanged_weights),
    Rule(Tier.BUG, "wrong-policy", training_loop.detect_untrained_acting_network),
    Rule(Tier.BUG, "restarted", training_loop.detect_overwritten_weights),
    Rule(Tier.BUG, "restarted", training_loop.detect_rebuilds),
    Rule(Tier.BUG, "wrong-transitions", training_loop.detect_wrong_transitions),
    Rule(Tier.BUG, "reversed", training_loop.detect_reversed_argmax),
    Rule(Tier.BUG, "reversed", training_loop.detect_reversed_custom_reward),
    Rule(Tier.BUG, "flat-reward", training_loop.detect_flat_custom_reward),
    Rule(Tier.BUG, "discount", hyperparameters.detect_wrong_discount),
    Rule(Tier.BUG, "stale-target", training_loop.detect_missing_target_sync),
    Rule(Tier.BUG, "budget-spent", training_loop.detect_spent_budget),
    Rule(Tier.BUG, "failing-check", training_loop.detect_failed_used_item),
    Rule(Tier.SETTING, "too-greedy", exploration.detect_unsampled_actions),
    Rule(Tier.SETTING, "small-network", network.detect_small_network),
    Rule(Tier.SETTING, "first-weights", network.detect_large_initial_weights),
    Rule(Tier.SETTING, "input-scale", network.detect_wrong_input_scale),
    Rule(Tier.SETTING, "large-steps", step_size.detect_very_high_learning_rate),
    Rule(Tier.SETTING, "small-steps", step_size.detect_very_low_learning_rate),
    Rule(Tier.SETTING, "small-steps", step_size.detect_learning_rate_decay),
    Rule(Tier.SETTING, "large-steps", step_size.detect_second_network_drift),
    Rule(Tier.SETTING, "small-steps", step_size.detect_plain_sgd),
    Rule(Tier.SETTING, "shrinking", network.detect_weight_shrinkage),
    Rule(Tier.SETTING, "few-decisions", hyperparameters.detect_low_decision_rate),
    Rule(Tier.SETTING, "too-greedy", exploration.detect_constant_random_action),
    Rule(Tier.SETTING, "too-random", exploration.detect_high_final_epsilon),
    Rule(Tier.SETTING, "too-greedy", exploration.detect_low_initial_epsilon),
    Rule(Tier.SETTING, "too-greedy", exploration.detect_low_action_noise),
    Rule(Tier.SETTING, "too-random", exploration.detect_high_action_noise),
    Rule(Tier.SETTING, "small-network", network.detect_linearity),
    Rule(Tier.SETTING, "frozen", network.detect_frozen_weights),
    Rule(Tier.SETTING, "short-episodes", hyperparameters.detect_short_episodes),
    Rule(Tier.SETTING, "too-slow", symptoms.detect_timeout, (RunOutcome.NO_METRIC, RunOutcome.TOP_THRESHOLD)),
    Rule(Tier.SETTING, "few-updates", hyperparameters.detect_too_few_updates),
    Rule(Tier.SETTING, "stale-target", hyperparameters.detect_target_lag),
    Rule(Tier.SETTING, "short-memory", hyperparameters.detect_small_replay_buffer),
    Rule(Tier.SETTING, "old-experience", hyperparameters.detect_old_experience),
    Rule(Tier.SETTING, "small-batch", hyperparameters.detect_small_batches),
    Rule(Tier.SETTING, "missing-inputs", network.detect_missing_inputs),
    Rule(Tier.SETTING, "many-updates", hyperparameters.detect_too_many_updates),
    Rule(Tier.SETTING, "diverged", symptoms.detect_large_values),
    Rule(Tier.SETTING, "reversed", symptoms.detect_negative_values),
    Rule(Tier.SETTING, "small-values", symptoms.detect_small_values),
    Rule(Tier.SYMPTOM, "no-target", hyperparameters.detect_missing_target_network),
    Rule(Tier.SYMPTOM, "slow-start", symptoms.detect_slow_start),
    Rule(Tier.SYMPTOM, "large-steps", step_size.detect_high_learning_rate),
    Rule(Tier.SYMPTOM, "small-steps", step_size.detect_low_learning_rate),
    Rule(Tier.SYMPTOM, "small-steps", step_size.detect_low_weight_drift),
    Rule(Tier.SYMPTOM, "too-random", exploration.detect_uniform_policy),
    Rule(Tier.SYMPTOM, "reversed", probes.detect_reward_avoidance),
    Rule(Tier.SYMPTOM, "ignores-reward", probes.detect_failed_action_probe),
    Rule(Tier.SYMPTOM, "ignores-state", probes.detect_failed_state_probe),
    Rule(Tier.SYMPTOM, "ignores-future", probes.detect_failed_delayed_reward_probe),
    Rule(Tier.SYMPTOM, "forgetting", symptoms.detect_forgetting, (RunOutcome.TOP_THRESHOLD,)),
    Rule(Tier.SYMPTOM, "collapsed", symptoms.detect_policy_collapse),
    Rule(Tier.SYMPTOM, "learns-small-tasks", probes.detect_probe_successes),
)
