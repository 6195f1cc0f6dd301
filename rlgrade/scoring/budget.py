"""A run's use of its budget of episodes or steps."""

from msgspec.structs import replace

from rlgrade.model.job_results import BudgetUse, RunMetrics, RunResult, SourceLocation
from rlgrade.model.scenario import Scenario
from rlgrade.text import format_count, format_list

_MIN_FRACTION = 0.95  # A trainer that works in whole batches leaves part of its budget unused.
_MAX_LISTED_USES = 3


def is_budget_spent(scenario: Scenario, episodes: int, steps: int) -> bool:
    """Return whether `episodes` or `steps` is nearly the whole budget of `scenario`."""
    budgets = (episodes, scenario.episodes), (steps, scenario.steps)
    return any(budget and used >= _MIN_FRACTION * budget for used, budget in budgets)


def format_budget(scenario: Scenario) -> str:
    """Return the budget of `scenario` with its units."""
    budgets = (scenario.episodes, "episode"), (scenario.steps, "step")
    return " or ".join(format_count(budget, unit) for budget, unit in budgets if budget)


def describe_shortfall(scenario: Scenario, metrics: RunMetrics) -> str:
    """Return why the run with `metrics` did not complete the budget of `scenario`, or "" if it did."""
    count = len(metrics.returns)
    if not is_budget_spent(scenario, metrics.episodes, metrics.steps):
        return f"Training must play its whole budget of {format_budget(scenario)}."
    if count - metrics.abandoned < _MIN_FRACTION * count:
        return f"Episodes must be played to their ends, and {metrics.abandoned:,} of {count:,} were not."
    if metrics.uncounted > count:
        return f"Most episodes must have ended, and only {count:,} of {metrics.episodes:,} had."
    return ""


def pad_to_budget(scenario: Scenario, metrics: RunMetrics) -> RunMetrics:
    """Repeat the last episodes of `metrics` up to the budget of `scenario`, so that omitting a few gains nothing."""
    returns, ends = metrics.returns, metrics.ends
    starts = [0, *ends]
    repeat_count = len(returns)
    if scenario.episodes:
        repeat_count = min(repeat_count, max(0, scenario.episodes - len(returns)))
    while scenario.steps and repeat_count and 2 * ends[-1] - starts[-repeat_count - 1] > scenario.steps:
        repeat_count -= 1
    if not repeat_count:
        return metrics
    added_steps = ends[-1] - starts[-repeat_count - 1]
    return replace(
        metrics,
        steps=max(metrics.steps, ends[-1] + added_steps),
        episodes=max(metrics.episodes, len(returns) + repeat_count),
        returns=returns + returns[-repeat_count:],
        ends=ends + [end + added_steps for end in ends[-repeat_count:]],
    )


def get_budget_unit(scenario: Scenario, run: RunResult) -> str:
    """Return "step" or "episode": the unit of the budget of `scenario` that limits `run`."""
    return "step" if not scenario.episodes or run.metrics.steps == scenario.steps else "episode"


def count_played(use: BudgetUse, unit: str) -> int:
    """Return how many of `unit` were played by `use`."""
    return use.steps if unit == "step" else use.episodes


def describe_budget_use(scenario: Scenario, run: RunResult) -> str:
    """Return the line at which `run` reached the budget of `scenario`, if it did, and the other lines that played."""
    if not any(use.stack for use in run.budget_uses):
        return ""
    unit = get_budget_unit(scenario, run)
    *others, last = run.budget_uses
    others = sorted((use for use in others if count_played(use, unit)), key=lambda use: -count_played(use, unit))
    uses = [f"{format_count(count_played(use, unit), unit)} at {_format_stack(use.stack)}" for use in others]
    if run.exit_reason != "budget":
        return f"Besides its last loop, the program spent {format_list(uses, _MAX_LISTED_USES)}." if uses else ""
    budget = format_count(sum(count_played(use, unit) for use in run.budget_uses), unit)
    summary = f"The budget of {budget} ran out at {_format_stack(last.stack)}"
    if not uses:
        return f"{summary}."
    played = format_count(count_played(last, unit), unit)
    return f"{summary}, which had played {played}. The program had spent {format_list(uses, _MAX_LISTED_USES)}."


def _format_stack(stack: list[SourceLocation]) -> str:
    if not stack:
        return "a line of the provided code"
    innermost, *callers = map(str, reversed(stack))
    return f"{innermost} (called from {', from '.join(callers)})" if callers else innermost
