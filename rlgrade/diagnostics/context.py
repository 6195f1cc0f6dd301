"""The input and the output of a diagnostic rule."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from rlgrade.model.grading import GradedSubmission
from rlgrade.model.item import Item
from rlgrade.model.job_results import RunId, RunResult, SourceLocation
from rlgrade.model.results import Plot
from rlgrade.model.telemetry import ActionStats, TelemetrySample
from rlgrade.source import read_code_cells

type SampleGetter = Callable[[TelemetrySample], float | None]

MAX_DISCLOSED_DISCOUNT = 0.8  # A kit does not reveal by how much the reference's discount exceeds this.
_MIN_DECISIONS = 20  # The minimum `ranked_count` or `decision_count` from which a fraction of actions is estimated.
_NUMBER_PATTERN = re.compile(r"(?<![\w.])\d*\.?\d+(?:e-?\d+)?", re.IGNORECASE)


class Diagnosis(NamedTuple):
    """What a rule tells the student: the cause in a few words, the evidence for it, and what to try."""

    title: str
    message: str
    advice: str
    location: SourceLocation | None = None
    plot: Plot | None = None


class TelemetrySeries:
    """The `samples` of one run, in order."""

    def __init__(self, samples: Iterable[TelemetrySample]) -> None:
        self.samples = list(samples)
        self.last = self.samples[-1] if self.samples else TelemetrySample()
        self.training = [sample for sample in self.samples if not sample.is_evaluation and sample.actions.action_count]
        self.evaluations = [sample for sample in self.samples if sample.is_evaluation]
        self.batches = [sample.batch for sample in self.samples if sample.batch]
        # A program that repeats each action for several steps makes few decisions in one sample, in evaluations too.
        all_stats = sum_action_stats(self.evaluations)
        self.decision_rate = all_stats.forward_count / all_stats.action_count if all_stats.action_count else 1.0
        tails = (sum_action_stats(self.evaluations[-count:]) for count in range(1, len(self.evaluations)))
        late = self.late_evaluation_stats = next(
            (tail for tail in tails if tail.ranked_count >= _MIN_DECISIONS), all_stats
        )
        self.picks_lowest = late.ranked_count >= _MIN_DECISIONS and late.argmin_count > 0.8 * late.ranked_count
        self.picks_highest = late.ranked_count >= _MIN_DECISIONS and late.argmax_count > 0.8 * late.ranked_count
        self._has_rankings = any(sample.actions.ranked_count for sample in self.samples)

    def collect(self, get_value: SampleGetter) -> list[float]:
        """Return `get_value` of each sample for which it is not None."""
        return [value for value in map(get_value, self.samples) if value is not None]

    def estimate_random_fraction(self, samples: Sequence[TelemetrySample]) -> float | None:
        """Return the fraction of the actions in `samples` that were random and not greedy, or None if unknown."""
        stats = sum_action_stats(samples)
        decision_count = stats.action_count * self.decision_rate
        if not self._has_rankings or decision_count < _MIN_DECISIONS or stats.ranked_count < stats.forward_count / 2:
            return None
        best_count = max(stats.argmin_count, stats.argmax_count)  # Unless evaluations show which the policy picks.
        if self.picks_lowest or self.picks_highest:
            best_count = stats.argmin_count if self.picks_lowest else stats.argmax_count
        # A random action can be the best one too.
        greedy_count = best_count - (stats.ranked_count - best_count) / (stats.action_space_size - 1)
        fraction = 1 - greedy_count / decision_count
        return None if fraction < -0.2 else min(1, max(0, fraction))

    def get_last_value(self) -> float | None:
        """Return the latest mean of the network's highest output."""
        values = self.collect(lambda sample: sample.actions.value_mean)
        return values[-1] if values else None


class DiagnosticContext:
    """The run of `item` with index `seed` in `graded`, beside the calibrated run of the reference.

    `run` is the student's RunResult: the training returns are in `run.metrics.returns`, and the evaluations in
    `run.metrics.evaluations`. `student` and `reference` are the telemetry of the two runs, up to the episode that is
    scored or to an overflow. `full_telemetry` has all the samples of `run`.
    """

    def __init__(self, graded: GradedSubmission, item: Item, seed: int) -> None:
        self.item, self.options, self.job_results = item, graded.options, graded.job_results
        self._files, self.spec = graded.submission.files, graded.options.bundle.spec
        run = self.job_results.runs[RunId(item.scenario, seed)]
        assert isinstance(run, RunResult)
        self.run, self.scenario = run, self.options.scenarios[item.scenario]
        self.outputs, self.has_custom_reward = self.spec.telemetry.outputs, bool(self.spec.telemetry.reward)
        is_stale = item.scenario in self.options.bundle.stale_scenarios.get(self.options.profile, [])
        calibration = None if is_stale else self.options.calibration.scenarios.get(item.scenario)
        self.reference_probe_rewards = calibration.probe_rewards if calibration else {}
        self.full_telemetry = TelemetrySeries(_discard_if_incomplete(run.telemetry))
        self.student = TelemetrySeries(filter(self._is_scored, self.full_telemetry.samples))
        reference_samples = _discard_if_incomplete(calibration.telemetry) if calibration else []
        if run.failure:  # A run that ended early is compared with the reference at the same point.
            reference_samples = self.select_until(reference_samples, self.get_progress(self.student.last))
        self.reference = TelemetrySeries(filter(self._is_scored, reference_samples))
        # `reference` can end long before `student`, so rules compare `reference.last` with `aligned_sample`: the last
        # sample of `student` whose progress is at most 1.3 times that of `reference.last`.
        earlier_samples = self.select_until(self.student.samples, 1.3 * self.get_progress(self.reference.last))
        self.aligned_sample = earlier_samples[-1] if earlier_samples else TelemetrySample()

    def get_progress(self, sample: TelemetrySample) -> int:
        """Return the episode or step count of `sample`, whichever the scenario's budget limits."""
        return sample.episodes if self.scenario.episodes else sample.steps

    def format_progress(self, sample: TelemetrySample) -> str:
        """Return when `sample` was taken, such as "episode 1,200"."""
        return f"{'episode' if self.scenario.episodes else 'step'} {self.get_progress(sample):,}"

    def select_until(self, samples: Iterable[TelemetrySample], max_progress: float) -> list[TelemetrySample]:
        """Return the `samples` whose `get_progress` is at most `max_progress`."""
        return [sample for sample in samples if self.get_progress(sample) <= max_progress]

    def build_plot(self, title: str, get_value: SampleGetter, get_reference: SampleGetter | None = None) -> Plot | None:
        """Return a plot of `get_value` in both runs, or None without two points. `get_reference` overrides it there."""
        points = self._list_points(self.student, get_value)
        reference_points = self._list_points(self.reference, get_reference or get_value)
        x_label = "Episodes" if self.scenario.episodes else "Steps"
        return Plot(title, x_label, points, reference_points) if len(points) >= 2 else None

    def locate_setting(self, name_pattern: str, value: float) -> SourceLocation | None:
        """Return the student's literal that equals `value` on a line that matches `name_pattern`, if it is unique."""
        locations = []
        for file in self.spec.files:
            with suppress(SyntaxError, KeyError):
                for cell, source in read_code_cells(file, self._files[file]).items():
                    for line, text in enumerate(map(str.strip, source.split("\n")), 1):
                        code = text.partition("#")[0][:200]
                        if re.search(name_pattern, code, re.IGNORECASE):
                            spans = [
                                match.span() for match in _NUMBER_PATTERN.finditer(code) if float(match[0]) == value
                            ]
                            locations += [SourceLocation(file, line, cell, text[:200], span) for span in spans]
        return locations[0] if len(locations) == 1 else None

    def _list_points(self, series: TelemetrySeries, get_value: SampleGetter) -> list[tuple[float, float]]:
        points = ((self.get_progress(sample), get_value(sample)) for sample in series.samples)
        return list({x: y for x, y in points if y is not None}.items())

    def _is_scored(self, sample: TelemetrySample) -> bool:
        return sample.is_finite and (self.item.at_episode is None or sample.episodes <= self.item.at_episode)


def redact_sample(sample: TelemetrySample) -> TelemetrySample:
    """Return the reference's `sample` without its exact hyperparameters, which students must find themselves."""
    rate, discount = sample.learning_rate, sample.discount
    return replace(
        sample,
        learning_rate=float(f"{10 ** (round(2 * math.log10(rate)) / 2):.0e}") if rate and rate > 0 else None,
        discount=None if discount is None else min(discount, MAX_DISCLOSED_DISCOUNT),
    )


def sum_action_stats(samples: Sequence[TelemetrySample]) -> ActionStats:
    """Return the action counts of `samples`, added up."""
    all_stats = [sample.actions for sample in samples]
    return ActionStats(
        action_space_size=max((stats.action_space_size for stats in all_stats), default=0),
        action_count=sum(stats.action_count for stats in all_stats),
        forward_count=sum(stats.forward_count for stats in all_stats),
        stale_input_count=sum(stats.stale_input_count for stats in all_stats),
        ranked_count=sum(stats.ranked_count for stats in all_stats),
        argmax_count=sum(stats.argmax_count for stats in all_stats),
        argmin_count=sum(stats.argmin_count for stats in all_stats),
    )


def _discard_if_incomplete(samples: list[TelemetrySample]) -> list[TelemetrySample]:
    """Return no `samples` if the monitor failed, because the last one would be mistaken for the end of the run."""
    return [] if any(sample.has_monitor_failed for sample in samples) else samples
