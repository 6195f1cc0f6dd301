"""A rubric item: one `[[items]]` table of `assignment.toml`."""

from fnmatch import fnmatchcase
from itertools import pairwise

from msgspec import field
from msgspec.structs import replace

from rlgrade.model.record import Count, Name, Points, TomlTable, validate_condition
from rlgrade.model.scenario import Profile

Thresholds = list[tuple[float, Points]]
METRICS_FILE = "checks/measures.py"


class LearningRule(TomlTable):
    """Points for improving during training. A run that shows no learning earns nothing."""

    points: Points
    """A run that shows learning earns these points or those of its threshold, whichever is more."""
    at_least: float
    """Some evaluation after training began must reach this value."""
    gain: float
    """That evaluation must also be this far above the evaluation before training, if there was one."""


class InstabilityRule(TomlTable):
    """A deduction for a run that loses its skill, crashes, exits early or times out after the scored evaluation."""

    cost: Points
    """The points that are deducted, once per run."""
    floor: Points
    """The deduction never takes a run below this many points."""
    drop: float
    """The largest allowed decrease between consecutive evaluations, from episode `at` on."""


class Item(TomlTable):
    """A rubric item. It has exactly one of `checks`, `scenario` and `manual = true`."""

    id: Name
    """The item's name in marks.csv, grades.csv, `requires` and `uses`."""
    points: Points
    """The maximum score."""
    title: str = ""
    """The item's name in reports. By default it is the `id`."""
    extra: bool = False
    """Whether the item is extra credit, which is shown apart from the total."""
    requires: list[str] = []
    """The ids of earlier items that must pass before this one is scored."""

    checks: list[str] = []
    """The names or glob patterns of the item's checks, without `test_`. Each check belongs to one item."""
    partial_credit: bool = field(default=False, name="share")
    """Give points in proportion to the checks that pass, and at most in proportion to the hidden ones that pass.
    By default all must pass."""

    scenario: str = ""
    """The scenario whose runs are scored. The item earns the median of the runs' points."""
    metric: str = field(default="returns", name="measure")
    """The metric that the thresholds apply to: "returns" (the mean return of the `last` training episodes),
    "evaluation", or "measures:FUNCTION" for a custom metric in checks/measures.py."""
    at_episode: int | None = field(default=None, name="at")
    """Score the evaluation after exactly this many training episodes, and not the last one.
    It needs `measure = "evaluation"`."""
    window: Count = field(default=20, name="last")
    """The number of final training episodes that the metric "returns" averages."""
    thresholds: Thresholds = field(default=[], name="ladder")
    """Pairs of [threshold, points], in order of increasing points and ending at the item's `points`.
    A run earns the points of the best threshold that its metric reaches."""
    full_thresholds: Thresholds = field(default=[], name="full_ladder")
    """The thresholds that replace `ladder` under `--profile full`. They are absolute, even with a `baseline`."""
    baseline: str = ""
    """A scenario in which the reference solution's median result is added to each threshold.
    The item is an error until you run `grade calibrate`."""
    learning: LearningRule | None = None
    """Points for improving, which the thresholds then also require. It needs `measure = "evaluation"`."""
    instability: InstabilityRule | None = None
    """A deduction for a later drop, crash, early exit or timeout. It needs `measure = "evaluation"`."""
    fallback: Points | None = None
    """If most runs give no metric and the student attached a report, a reviewer may give up to this many points."""
    uses: list[str] | None = None
    """The items of checks whose code training needs: if most of their checks fail, the score is pending review.
    By default they are found by tracing the reference solution, and `[]` turns this off."""

    manual: bool = False
    """Whether a reviewer scores the item."""
    answer: str = ""
    """The heading above the answer in the student's notebook or Markdown file.
    Without it, the reviewer sees all attachments."""
    max_sentences: Count | None = field(default=None, name="sentences")
    """An answer with more sentences than this raises a `length` flag."""

    metric_title: str = field(default="", name="measure_title")
    """The name of a custom metric in reports, such as "total regret". By default it is its docstring's first line."""
    lower_is_better: bool = False
    """Whether a custom metric must be at most each threshold, and not at least."""
    allow_short: bool = False
    """Also compute a custom metric for runs that use less than 95% of their budget.
    Set it only where stopping early cannot improve the metric."""
    leaderboard: bool = False
    """Rank the class by the median of the metric, under pseudonyms. Every seed then runs to its end."""

    def __post_init__(self) -> None:
        validate_condition(
            bool(self.checks) + bool(self.scenario) + self.manual == 1,
            f"Item `{self.id}` needs exactly one of `checks`, `scenario` and `manual = true`",
        )
        validate_condition(
            bool(self.thresholds) == bool(self.scenario), f"In item `{self.id}`, `scenario` and `ladder` go together"
        )
        self._validate_metric()
        for thresholds in filter(None, (self.thresholds, self.full_thresholds)):
            self._validate_thresholds(thresholds)

    @property
    def metric_function(self) -> str:
        """The name of the custom metric's function, or "" for a built-in metric."""
        return self.metric.removeprefix("measures:") if self.metric.startswith("measures:") else ""

    def orient_value(self, value: float) -> float:
        """Return the metric `value`, negated if necessary so that higher is better."""
        return -value if self.lower_is_better else value

    def is_threshold_reached(self, value: float | None, threshold: float) -> bool:
        """Return whether the metric `value` is at least as good as `threshold`."""
        return value is not None and self.orient_value(value) >= self.orient_value(threshold)

    def apply_profile(self, profile: Profile) -> "Item":
        """Return the item as `profile` scores it. `full_thresholds` are absolute, so that they need no calibration."""
        return replace(self, baseline="") if profile == "full" and self.full_thresholds else self

    def get_thresholds(self, profile: Profile) -> Thresholds:
        """Return the thresholds for `profile`, before any baseline is added."""
        return self.full_thresholds if profile == "full" and self.full_thresholds else self.thresholds

    def matches_check(self, check_name: str) -> bool:
        """Return whether the check `check_name`, which may have parameters, belongs to this item."""
        return any(fnmatchcase(check_name.partition("[")[0], pattern) for pattern in self.checks)

    def _validate_metric(self) -> None:
        validate_condition(
            self.metric in ("returns", "evaluation") or self.metric_function.isidentifier(),
            f'The `measure` of `{self.id}` must be "returns", "evaluation" or "measures:FUNCTION"',
        )
        custom_metric_keys = {
            "measure_title": self.metric_title,
            "lower_is_better": self.lower_is_better,
            "allow_short": self.allow_short,
        }
        for key, value in custom_metric_keys.items():
            if value:
                validate_condition(self.metric_function, f'`{key}` in `{self.id}` needs measure = "measures:FUNCTION"')
        if self.metric_function or self.leaderboard:
            validate_condition(self.scenario, f"Item `{self.id}` needs a `scenario` to measure")
        if self.at_episode is not None or self.learning or self.instability:
            validate_condition(self.metric == "evaluation", f'Item `{self.id}` needs measure = "evaluation"')

    def _validate_thresholds(self, thresholds: Thresholds) -> None:
        is_increasing = all(
            self.orient_value(threshold) < self.orient_value(next_threshold) and points < next_points
            for (threshold, points), (next_threshold, next_points) in pairwise(thresholds)
        )
        pair = "[at most, points]" if self.lower_is_better else "[at least, points]"
        validate_condition(
            is_increasing, f"The `ladder` of `{self.id}` must rise: write {pair} from the fewest points up"
        )
        max_points = thresholds[-1][1]
        validate_condition(
            max_points == self.points,
            f"The `ladder` of `{self.id}` ends at {max_points:g} but `points` is {self.points:g}",
        )
