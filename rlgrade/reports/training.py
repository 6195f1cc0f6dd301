"""What a report shows of training: learning curves, thresholds, traces, the replay and the CPU profile."""

from dataclasses import dataclass
from statistics import fmean, median

from rlgrade.model.calibration import CurveBand
from rlgrade.model.grading import GradedSubmission
from rlgrade.model.item import Item
from rlgrade.model.job_results import HotLine, RunId, RunMetrics, RunResult, StudentFailure
from rlgrade.model.results import Plot
from rlgrade.model.scenario import Scenario
from rlgrade.referee.sprite_sheet import SpriteLayout, unpack_replay
from rlgrade.reports.charts import AxisSpan, Chart, Point, Series, build_chart
from rlgrade.reports.sections import ItemSection, ScoredRun
from rlgrade.scoring.metrics import compute_learning_curve, get_curve_window, get_metric_heading, select_median
from rlgrade.scoring.run_notes import get_slow_call_advice
from rlgrade.text import format_count

_COMPARISON_WINDOW = 20  # Episodes. Curves on one chart need the same smoothing.


@dataclass(frozen=True)
class ReplayView:
    """The animation of one episode of a run."""

    scored_run: ScoredRun
    sprite_sheet: bytes
    layout: SpriteLayout


@dataclass(frozen=True)
class TrainingView:
    """The values that training.html shows for one training item."""

    message: str  # The item's message, without the median run's remark.
    remarks: dict[str, list[ScoredRun]]  # Each distinct remark, with the runs that have it.
    metric_heading: str
    value_range: tuple[float, float, float] | None  # The minimum, median and maximum of several practice runs.
    charts: list[Chart]
    is_calibration_stale: bool
    permuted_spaces: str
    # The remaining fields describe the scenario, and are set only for its first item.
    trace: Chart | None
    replay: ReplayView | None
    slow_run: ScoredRun | None
    hotspots: list[tuple[HotLine, str]]  # The hot lines of `slow_run`, with the advice on each.
    output_run: ScoredRun | None  # The run whose output is shown.
    crash: StudentFailure | None  # The error that stopped `output_run`.


def build_training_views(graded: GradedSubmission, sections: list[ItemSection]) -> dict[str, TrainingView]:
    """Return a view, by item id, of each of the `sections` of `graded` that has a run that got past the stubs."""
    views, rendered_scenarios = {}, set()
    for section in sections:
        if any(scored.run.exit_reason != "todo" for scored in section.runs):
            views[section.item.id] = _build_view(graded, section, section.item.scenario not in rendered_scenarios)
            rendered_scenarios.add(section.item.scenario)
    return views


def build_comparison_charts(graded: GradedSubmission, sections: list[ItemSection]) -> list[Chart]:
    """Chart the median runs of each environment that has several scenarios, or one that none of `sections` shows."""
    scored_runs = {section.item.scenario: section.median_run.run for section in reversed(sections) if section.runs}
    series_by_chart: dict[tuple[str, str], dict[str, Series]] = {}
    for name, declared_scenario in graded.options.bundle.spec.scenarios.items():
        run = scored_runs.get(name) or (_select_median_run(graded, name) if declared_scenario.only else None)
        if run and run.metrics.returns:
            scenario = graded.options.scenarios[name]
            curve = _compute_return_curve(scenario, run.metrics, _COMPARISON_WINDOW)
            key = scenario.env.rpartition(":")[2], _get_x_label(scenario)
            series_by_chart.setdefault(key, {})[name] = Series(scenario.title or name, curve)
    charts = (
        build_chart(f"{env}: mean return of the last {_COMPARISON_WINDOW} episodes", x_label, list(series.values()))
        for (env, x_label), series in series_by_chart.items()
        if len(series) > 1 or series.keys() - scored_runs.keys()
    )
    return list(filter(None, charts))


def build_finding_chart(plot: Plot) -> Chart | None:
    """Chart the `plot` of a diagnostic finding."""
    reference_series = [Series("The reference", plot.reference)] if plot.reference else []
    return build_chart(plot.title, plot.x_name, [Series("Your run", plot.student), *reference_series])


def _select_median_run(graded: GradedSubmission, scenario_name: str) -> RunResult | None:
    """Return the run of `scenario_name` whose final returns are the median."""
    runs = [
        run
        for run_id, run in sorted(graded.job_results.runs.items())
        if run_id == RunId(scenario_name, run_id.seed) and isinstance(run, RunResult) and run.metrics.returns
    ]
    return select_median(runs, lambda run: fmean(run.metrics.returns[-_COMPARISON_WINDOW:])) if runs else None


def _build_view(graded: GradedSubmission, section: ItemSection, shows_scenario: bool) -> TrainingView:
    options, item = graded.options, section.item
    scenario, calibration = options.scenarios[item.scenario], options.calibration.scenarios.get(item.scenario)
    is_stale = item.scenario in options.bundle.stale_scenarios.get(options.profile, [])
    values = [scored.seed_score.value for scored in section.runs if scored.seed_score.value is not None]
    has_range = options.practice_seed_count and len(values) > 1

    runs = section.runs if shows_scenario else []
    slow_run = next((scored for scored in runs if scored.run.is_timed_out and scored.run.hot_lines), None)
    hot_lines = slow_run.run.hot_lines if slow_run else []
    replays = (ReplayView(scored, *unpack_replay(scored.run.replay)) for scored in runs if scored.run.replay)
    failed_runs = (scored for scored in (section.median_run, *runs) if scored.run.failure)
    output_run = next(failed_runs, section.median_run) if shows_scenario else None
    crash = output_run.run.failure if output_run else None
    if crash and not (crash.kind or crash.location):  # The run's remark is enough for a limit with no line to show.
        crash = None
    return TrainingView(
        message=section.result.message.replace(section.median_run.seed_score.remark, "").strip(),
        remarks=_group_remarks(section.runs, crash),
        metric_heading=get_metric_heading(item),
        value_range=(min(values), median(values), max(values)) if has_range else None,
        charts=_build_run_charts(section, scenario, calibration.band if calibration and not is_stale else None),
        is_calibration_stale=is_stale,
        permuted_spaces=_describe_permuted_spaces(scenario),
        trace=next((_build_trace_chart(scenario, scored) for scored in runs if scored.run.metrics.traces), None),
        replay=next(replays, None),
        slow_run=slow_run,
        hotspots=[(hot_line, get_slow_call_advice(options.bundle.spec, hot_line)) for hot_line in hot_lines],
        output_run=output_run,
        crash=crash,
    )


def _group_remarks(runs: list[ScoredRun], crash: StudentFailure | None) -> dict[str, list[ScoredRun]]:
    """Group `runs` by remark. The text of `crash` is left out, because it is shown separately."""
    runs_by_remark: dict[str, list[ScoredRun]] = {}
    for scored in runs:
        if remark := scored.seed_score.remark.removesuffix(str(crash) if crash else "").strip():
            runs_by_remark.setdefault(remark, []).append(scored)
    return runs_by_remark


def _describe_permuted_spaces(scenario: Scenario) -> str:
    if not (scenario.integrity and scenario.is_permuted):
        return ""
    return "actions, and any vector of observations," if scenario.integrity.observations else "actions"


def _build_trace_chart(scenario: Scenario, scored: ScoredRun) -> Chart | None:
    name = scenario.evaluation.trace if scenario.evaluation else "value"
    series = [Series(start, list(enumerate(values))) for start, values in scored.run.metrics.traces.items()]
    return build_chart(f"The {name} from each start, in the last evaluation of {scored.name.lower()}", "Steps", series)


def _build_run_charts(section: ItemSection, scenario: Scenario, band: CurveBand | None) -> list[Chart]:
    """Chart the runs of `section` with its thresholds, over the reference's `band`."""
    if not any(scored.run.metrics.steps for scored in section.runs):
        return []
    item, x_label, window = section.item, _get_x_label(scenario), get_curve_window(section.item)
    thresholds = [] if item.metric_function else section.result.thresholds  # A custom metric has other units.
    threshold_labels = [(threshold, format_count(points, "point")) for threshold, points in thresholds]
    title = f"Training return, mean of the last {format_count(window, 'episode')}"
    span = _get_scored_span(item, scenario, section.median_run.run.metrics)
    return_series, evaluation_series, combined_series = [], [], []
    for scored in section.runs:
        metrics = scored.run.metrics
        curve, evaluations = _compute_return_curve(scenario, metrics, window), _get_evaluations(scenario, metrics)
        point = _get_scored_point(item, scenario, metrics)
        return_series.append(Series(scored.name, curve, scored_point=point if item.metric == "returns" else None))
        evaluation_series.append(Series(scored.name, evaluations, evaluations, point))
        combined_series.append(Series(scored.name, curve, evaluations, point, is_faint=bool(evaluations)))
    if item.metric == "returns":
        charts = [build_chart(title, x_label, return_series, threshold_labels, band, span)]
    elif scenario.evaluation and scenario.evaluation.per_step:  # Rewards per step cannot share an axis with returns.
        charts = [
            build_chart("Evaluation, mean reward per step", x_label, evaluation_series, threshold_labels, span=span),
            build_chart(title, x_label, return_series, band=band),
        ]
    else:
        if any(series.dots for series in combined_series):
            title = f"Evaluations (dots) and {title.lower()} (lines)"
        charts = [build_chart(title, x_label, combined_series, threshold_labels, band, span)]
    return list(filter(None, charts))


def _get_x_label(scenario: Scenario) -> str:
    return "Episodes" if scenario.episodes else "Steps"


def _compute_return_curve(scenario: Scenario, metrics: RunMetrics, window: int) -> list[Point]:
    return list(zip(*compute_learning_curve(scenario, metrics, window), strict=True))


def _get_evaluations(scenario: Scenario, metrics: RunMetrics, at_episode: int | None = None) -> list[Point]:
    return [
        (evaluation.episodes if scenario.episodes else evaluation.steps, evaluation.value)
        for evaluation in metrics.evaluations
        if at_episode in (None, evaluation.episodes)
    ]


def _get_scored_point(item: Item, scenario: Scenario, metrics: RunMetrics) -> Point | None:
    """Return the point that is compared with the thresholds of `item`, if the run reached it."""
    if item.metric_function:
        return None
    if item.metric == "returns":
        points = _compute_return_curve(scenario, metrics, item.window)[item.window - 1 :]
    else:
        points = _get_evaluations(scenario, metrics, item.at_episode)
    return points[-1] if points else None


def _get_scored_span(item: Item, scenario: Scenario, metrics: RunMetrics) -> AxisSpan | None:
    """Return the part of the x axis that `item` scores in the run with `metrics`."""
    label = "The last evaluation counts" if item.at_episode is None else f"Episode {item.at_episode:,} counts"
    if item.at_episode is not None and scenario.episodes:
        return AxisSpan(item.at_episode, item.at_episode, label)
    point = _get_scored_point(item, scenario, metrics)
    if not point:
        return None
    start = end = point[0]
    if item.metric == "returns":
        start = [0, *compute_learning_curve(scenario, metrics, item.window)[0]][-item.window - 1]
        label = "The last episode counts" if item.window == 1 else f"The last {item.window:,} episodes count"
    return AxisSpan(start, end, label)
