"""Lays out line charts for the `chart` macro.

Positions are percentages of the plot area, so a chart fits any width while its text keeps its size.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from rlgrade.model.calibration import CurveBand
from rlgrade.reports.rendering import format_number

Point = tuple[float, float]
MAX_POINTS = 300
_COLOR_COUNT = 8
_HEIGHT, _LABEL_HEIGHT = 220, 15  # In pixels.


@dataclass(frozen=True)
class Series:
    """One curve, in data coordinates. Within a `Chart`, it is in percentages of the plot area."""

    name: str
    line: Sequence[Point]
    dots: Sequence[Point] = ()
    scored_point: Point | None = None  # The point that the score is based on.
    is_faint: bool = False  # The line is only the background to the dots.
    color_index: int = 0  # This and `path` are set by `build_chart`.
    path: str = ""


@dataclass(frozen=True)
class AxisSpan:
    """A labelled interval of the x axis, which may be a single value."""

    start: float
    end: float
    label: str


@dataclass(frozen=True)
class Chart:
    """A chart that is ready to render. Ticks and threshold lines are (position, label)."""

    title: str
    x_label: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    series: list[Series]
    threshold_lines: list[tuple[float, str]]  # From the top down.
    band_path: str
    median_path: str
    threshold_label_positions: list[float]  # One for each threshold line.
    span: AxisSpan | None
    height: int


@dataclass(frozen=True)
class Axis:
    """A linear axis from `low` to `high`, with a tick at each multiple of `step`."""

    low: float
    high: float
    step: float

    @classmethod
    def from_values(cls, values: Sequence[float], is_count: bool = False) -> "Axis":
        """Return an axis with round ticks that covers `values`. With `is_count`, it ends at their maximum."""
        low, high = min(values), max(values)
        if high - low <= 1e-9 * max(1, abs(high)):
            high = low + max(1, abs(low) / 10)
        min_step = max((high - low) / 5, is_count)
        unit = 10.0 ** math.floor(math.log10(min_step))
        step = unit * next(factor for factor in (1, 2, 5, 10, 20) if factor * unit >= min_step)
        if is_count:
            return cls(low, high, step)
        return cls(math.floor(low / step) * step, math.ceil(high / step) * step, step)

    def to_percent(self, value: float) -> float:
        """Return the position of `value` along the axis, from 0 to 100."""
        return round(100 * (value - self.low) / (self.high - self.low), 1)

    def compute_ticks(self) -> list[tuple[float, str]]:
        """Return the position and label of each tick."""
        indices = range(math.ceil(self.low / self.step - 1e-6), math.floor(self.high / self.step + 1e-6) + 1)
        return [(self.to_percent(index * self.step), self._format_tick(index * self.step)) for index in indices]

    def _format_tick(self, value: float) -> str:
        for size, suffix in ((1e6, "M"), (1e3, "k")):
            if value and 2 * size <= self.step * 4 < 1e12:
                return format_number(value / size) + suffix
        return format_number(value)


def downsample_curve(points: Sequence[Point]) -> list[Point]:
    """Return at most MAX_POINTS of `points`, keeping the endpoints and each bucket's minimum and maximum."""
    if len(points) <= MAX_POINTS:
        return list(points)
    bucket_size = math.ceil(len(points) / (MAX_POINTS // 2 - 1))
    y_values = [y for _, y in points]
    indices = {0, len(points) - 1}
    for start in range(0, len(points), bucket_size):
        bucket = y_values[start : start + bucket_size]
        indices |= {start + bucket.index(min(bucket)), start + bucket.index(max(bucket))}
    return [points[index] for index in sorted(indices)]


def build_chart(
    title: str,
    x_label: str,
    series: Sequence[Series],
    thresholds: Sequence[tuple[float, str]] = (),
    band: CurveBand | None = None,
    span: AxisSpan | None = None,
) -> Chart | None:
    """Lay out `series` with labelled horizontal `thresholds`, a `band` behind them and a highlighted `span`.

    Return None if there is nothing to draw.
    """
    series = list(map(_prepare_series, series))
    all_points = [point for curve in series for point in (*curve.line, *curve.dots)]
    if not all_points:
        return None
    edges = (band.low, band.median, band.high) if band else ((), (), ())
    x_max = max(span.end if span else 0, *(x for x, _ in all_points))
    band_x = band.x[: bisect_left(band.x, x_max) + 1] if band else ()
    low, median, high = (_drop_undrawable(zip(band_x, edge, strict=False)) for edge in edges)
    all_points += low + high
    x_axis = Axis.from_values([0, x_max, *(x for x, _ in all_points)], is_count=True)
    y_axis = Axis.from_values([*(y for _, y in all_points), *(y for y, _ in thresholds)])

    def to_positions(points: Iterable[Point]) -> list[Point]:
        return [(x_axis.to_percent(x), round(100 - y_axis.to_percent(y), 1)) for x, y in points]

    layouts = []
    for index, curve in enumerate(series):
        line, dots = to_positions(curve.line), to_positions(curve.dots)
        point = to_positions([curve.scored_point])[0] if curve.scored_point else None
        layouts.append(Series(curve.name, line, dots, point, curve.is_faint, index % _COLOR_COUNT, _format_path(line)))
    y_ticks = [(round(100 - position, 1), label) for position, label in y_axis.compute_ticks()]
    threshold_lines = sorted((round(100 - y_axis.to_percent(y), 1), label) for y, label in thresholds)
    height = max(_HEIGHT, _LABEL_HEIGHT * len(thresholds))
    label_positions = _separate_labels([position for position, _ in threshold_lines], 100 * _LABEL_HEIGHT / height)
    return Chart(
        title=title,
        x_label=x_label,
        x_ticks=x_axis.compute_ticks(),
        y_ticks=y_ticks,
        series=layouts,
        threshold_lines=threshold_lines,
        band_path=_format_path(to_positions(low + high[::-1])),
        median_path=_format_path(to_positions(median)),
        threshold_label_positions=label_positions,
        span=span and AxisSpan(x_axis.to_percent(span.start), x_axis.to_percent(span.end), span.label),
        height=height,
    )


def _format_path(positions: list[Point]) -> str:
    """Return an SVG path through `positions`. The first is repeated so that a curve of one point still shows."""
    return "M" + " ".join(f"{x:g},{y:g}" for x, y in (positions[0], *positions)) if positions else ""


def _prepare_series(series: Series) -> Series:
    """Drop the points of `series` that cannot be drawn, and downsample the rest."""
    line, dots = (downsample_curve(_drop_undrawable(points)) for points in (series.line, series.dots))
    has_scored_point = series.scored_point and _drop_undrawable([series.scored_point])
    return replace(series, line=line, dots=dots, scored_point=series.scored_point if has_scored_point else None)


def _drop_undrawable(points: Iterable[Point]) -> list[Point]:
    return [point for point in points if abs(point[1]) < 1e100]  # NaN fails the comparison too.


def _separate_labels(positions: list[float], gap: float) -> list[float]:
    """Move the ascending `positions` just enough to be `gap` apart and inside the plot."""
    separated = list(positions)
    for index in range(1, len(separated)):
        separated[index] = max(separated[index], separated[index - 1] + gap)
    limit = 100.0
    for index in reversed(range(len(separated))):
        separated[index] = min(separated[index], limit)
        limit = separated[index] - gap
    return [round(position, 1) for position in separated]
