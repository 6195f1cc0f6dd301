"""Laying out charts."""

import math
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from rlgrade.model.calibration import CurveBand
from rlgrade.reports.charts import MAX_POINTS, AxisSpan, Series, build_chart, downsample_curve

deterministic = settings(derandomize=True, deadline=None, max_examples=60)


@deterministic
@given(st.integers(1, 5000), st.floats(0.001, 3))
def test_downsample_curve_keeps_endpoints_extremes_and_order(length, frequency):
    points = [(n, n * math.sin(n * frequency)) for n in range(length)]
    downsampled = downsample_curve(points)
    assert len(downsampled) <= MAX_POINTS
    assert downsampled == sorted(set(downsampled) & set(points))
    assert (downsampled[0], downsampled[-1]) == (points[0], points[-1])
    assert all(extremum(y for _, y in downsampled) == extremum(y for _, y in points) for extremum in (min, max))


@deterministic
@given(st.lists(st.floats(), max_size=8), st.floats(-1e6, 1e6))
def test_build_chart_keeps_positions_inside_plot(values, threshold):
    points = [(0, threshold), *enumerate(values, 1)]
    chart = build_chart("Title", "Steps", [Series("Run", points, points)], [(threshold, "1 point")])
    positions = [position for dot in chart.series[0].dots for position in dot]
    positions += [position for position, _ in (*chart.x_ticks, *chart.y_ticks, *chart.threshold_lines)]
    assert all(0 <= position <= 100 for position in positions)
    assert 2 <= len(chart.y_ticks) <= 8


def test_build_chart_aligns_value_with_tick_and_threshold():
    chart = build_chart(
        "Title", "Steps", [Series("Run", [(0, 0), (40_000, 200)], [(10_000, 150)])], [(150, "3 points")]
    )
    assert chart.series[0].dots == [(25, 25)]
    assert (25, "10k") in chart.x_ticks
    assert (25, "150") in chart.y_ticks
    assert chart.threshold_lines == [(25, "3 points")]


@deterministic
@given(st.lists(st.floats(0, 200), min_size=1, max_size=30))
def test_build_chart_separates_threshold_labels(thresholds):
    chart = build_chart(
        "Title", "Steps", [Series("Run", [(0, 0), (1, 200)])], [(threshold, "label") for threshold in thresholds]
    )
    assert [label for _, label in chart.threshold_lines] == ["label"] * len(thresholds)
    assert all(0 <= position <= 100 for position in chart.threshold_label_positions)
    assert all((below - above) * chart.height / 100 > 14 for above, below in pairwise(chart.threshold_label_positions))


def test_build_chart_extends_axis_to_span():
    chart = build_chart("Title", "Episodes", [Series("Run", [(0, 0), (40, 1)])], span=AxisSpan(100, 100, "Counts"))
    assert (chart.x_ticks[-1], chart.span.end) == ((100, "100"), 100)


def test_build_chart_truncates_band_after_curves():
    band = CurveBand(x=[0, 50, 100, 500], low=[0] * 4, median=[1] * 4, high=[2] * 4)
    assert build_chart("Title", "Steps", [Series("Run", [(0, 0), (70, 1)])], band=band).x_ticks[-1] == (100, "100")


def test_build_chart_returns_none_without_drawable_points():
    assert build_chart("Title", "Steps", [Series("Run", [(1, math.nan)])]) is None
