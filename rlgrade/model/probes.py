"""Probe environments: minimal tasks with a scenario's spaces, which show what a program can learn at all."""

from msgspec.structs import replace

from rlgrade.model.scenario import Scenario

# The stored name of a probe says what its reward depends on. A random policy earns 0 per step, and the best one 1.
ACTION_PROBE, STATE_PROBE, DELAYED_REWARD_PROBE = PROBES = "the action", "the state", "an earlier step"
_BUDGET_DIVISOR = 4


def make_probe_scenario(scenario: Scenario) -> Scenario:
    """Return `scenario` with the reduced budget and time limit of a probe run, and evaluations per step."""
    return replace(
        scenario,
        episodes=scenario.episodes and max(1, scenario.episodes // _BUDGET_DIVISOR),
        steps=scenario.steps and max(1, scenario.steps // _BUDGET_DIVISOR),
        time_limit=scenario.time_limit / _BUDGET_DIVISOR,
        evaluation=scenario.evaluation and replace(scenario.evaluation, per_step=True),
    )
