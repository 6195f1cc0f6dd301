"""The table in the handout that states how each item is scored."""

from rlgrade.model.item import Item
from rlgrade.model.spec import AssignmentSpec
from rlgrade.scoring.budget import format_budget
from rlgrade.scoring.metrics import get_metric_name, needs_complete_runs
from rlgrade.text import format_count

_BUDGET_RULE = (
    "A run ends when its budget is spent. Every episode and step that your program plays counts, including those of a "
    "demonstration, a warm-up or a test. Those of `rlgrade.evaluate` do not."
)
_TIME_RULE = (
    "Nominal seconds are your program's CPU time, scaled to one core of a fast desktop computer. A slower or busier "
    "computer allows more real time, and none allows less. `pytest` shows how many a run uses."
)


def render_rubric_table(spec: AssignmentSpec) -> str:
    """Return the items of `spec` as a Markdown table, followed by its time, budget, penalty and late rules."""
    rows = ["| Item | Points | How it is scored |", "|---|---|---|"]
    for item in spec.items:
        points = f"{item.points:g} extra" if item.extra else f"{item.points:g}"
        titles = [other.title or other.id for other in spec.items if other.id in item.requires]
        prerequisites = f" Requires: {'; '.join(titles)}." if titles else ""
        rows.append(f"| {item.title or item.id} | {points} | {_describe_scoring(spec, item)}{prerequisites} |")
    extra = f" + {spec.sum_points(extra=True):g} extra" if spec.sum_points(extra=True) else ""
    rows.append(f"| **Total** | **{spec.sum_points():g}**{extra} | |")
    if any(item.scenario for item in spec.items):
        rows.append(f"\n{_TIME_RULE}")
    if any(spec.scenarios[item.scenario].is_interactive for item in spec.items if item.scenario):
        rows.append(f"\n{_BUDGET_RULE}")
    rows += (f"\nA `{kind}` flag costs {format_count(points, 'point')}." for kind, points in spec.penalties.items())
    late = f"\n\n{spec.late}" if spec.late else ""
    return "\n".join(rows) + late


def _describe_scoring(spec: AssignmentSpec, item: Item) -> str:
    if item.manual:
        return "Scored by a reviewer." + (f" At most {item.max_sentences} sentences." if item.max_sentences else "")
    if item.checks and not item.points:
        return "Checks, for feedback only."
    if item.checks:
        return "Checks, with partial credit." if item.partial_credit else "Checks, all must pass."
    scenario = spec.scenarios[item.scenario]
    or_less = " or less" if item.lower_is_better else ""
    thresholds = ", ".join(f"{threshold:g}{or_less} earns {points:g}" for threshold, points in item.thresholds)
    runs = f"The median of {scenario.seeds} runs" if scenario.seeds > 1 else "One run"
    metric = get_metric_name(item) + (" above the reference's baseline" if item.baseline else "")
    sentences = [f"{runs} of at most {scenario.time_limit:g} nominal seconds, scored by the {metric}: {thresholds}."]
    sentences.append(f"Budget: {format_budget(scenario) if scenario.is_interactive else 'no steps, only evaluations'}.")
    if needs_complete_runs(item, scenario):
        sentences.append("A run must play its whole budget, and each episode to its end.")
    if learning := item.learning:
        sentences.append(
            f"Learning earns {format_count(learning.points, 'point')} and is required for a higher score: some "
            f"evaluation must reach {learning.at_least:g}, and be {learning.gain:g} above the one before training."
        )
    if instability := item.instability:
        sentences.append(
            f"A later drop of more than {instability.drop:g} between evaluations, a crash or an early exit costs "
            f"{format_count(instability.cost, 'point')}, down to a minimum score of {instability.floor:g}."
        )
    if item.fallback is not None:
        max_score = format_count(item.fallback, "point")
        sentences.append(f"If most runs do not get that far, a reviewer scores your report, for up to {max_score}.")
    if item.leaderboard:
        sentences.append("It has a leaderboard, under pseudonyms.")
    return " ".join(sentences).replace("|", "\\|")
