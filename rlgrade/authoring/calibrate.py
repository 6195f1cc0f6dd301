"""`grade calibrate`: measuring how reliably training thresholds separate learners from negative controls."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

import msgspec
import numpy as np
from msgspec.structs import replace

from rlgrade.authoring.calibration_summary import describe_item
from rlgrade.authoring.trials import JobBatch, build_submissions, get_trial_secret
from rlgrade.course import Assignment
from rlgrade.course.catalogue import read_catalogue
from rlgrade.errors import CommandError
from rlgrade.extensions import CALIBRATION_CANDIDATES, SCENARIO_CALIBRATORS, load_extensions
from rlgrade.files import write_atomically
from rlgrade.grading.grader import Grader
from rlgrade.grading.task import build_run_job
from rlgrade.jobs.jobs import Job, RunJob
from rlgrade.model.calibration import Calibration, CalibrationSample, CurveBand, ScenarioCalibration
from rlgrade.model.grading import GradingOptions
from rlgrade.model.item import Item
from rlgrade.model.job_results import GraderFailure, RunId, RunResult
from rlgrade.model.scenario import Profile, Scenario
from rlgrade.scoring.metrics import compute_learning_curve, compute_metric, estimate_selection_bias, get_curve_window
from rlgrade.scoring.run_score import score_run

_CURVE_POINT_COUNT = 40


@dataclass(frozen=True)
class CalibrationPlan:
    """The options of `grade calibrate`. Empty `entries` or `scenarios` mean all."""

    seed_count: int = 12
    seed_set: int = 0
    profile: Profile = "quick"
    entries: Sequence[str] = ()
    scenarios: Sequence[str] = ()


@dataclass(frozen=True)
class Candidate:
    """A `program` that is run in `scenarios`. A learner should earn every training point, and any other none."""

    name: str
    program: dict[str, bytes]
    scenarios: Sequence[str]
    is_learner: bool

    def adjust_options(self, options: GradingOptions) -> GradingOptions:
        """Return the variant of `options` under which this candidate is run and scored."""
        return options

    def build_job(self, options: GradingOptions, run_id: RunId, secret: str) -> RunJob:
        """Return the job for the run `run_id` under `options`, seeded from `secret`."""
        return build_run_job(self.adjust_options(options), self.program, run_id, secret)


def calibrate_assignment(grader: Grader, assignment: Assignment, plan: CalibrationPlan) -> tuple[str, list[str]]:
    """Run `plan` for `assignment` with `grader`, and update the stored calibration.

    Returns a summary, and a message for each entry whose runs crashed. Those runs are not stored.
    """
    if not assignment.reference_files:
        raise CommandError(f"Calibration needs a solution in {assignment.reference_dir}.")
    calibrator = Calibrator(grader, assignment, plan)
    crash_messages = calibrator.run_candidates()
    calibrator.update_scenarios()
    calibrator.update_samples()  # After the scenarios, whose medians are the baselines that runs are scored against.
    flaky_names = [name for name, entry in calibrator.catalogue.solutions.items() if entry.is_flaky]
    lines = [line for item in calibrator.items for line in describe_item(item, calibrator.options, flaky_names)]
    return "\n".join(lines), sorted(crash_messages)


class Calibrator:
    """The state of one calibration. Stored results that are current and not measured again are kept."""

    def __init__(self, grader: Grader, assignment: Assignment, plan: CalibrationPlan) -> None:
        self.grader, self.assignment, self.plan = grader, assignment, plan
        self.catalogue = read_catalogue(assignment)
        self.options = GradingOptions(assignment.bundle, plan.profile)  # Has the calibration as last stored.
        self.items = [item.apply_profile(plan.profile) for item in assignment.spec.items if item.scenario]
        self.runs: dict[tuple[str, str], list[RunResult]] = {}  # By candidate and scenario.
        self._candidates = {candidate.name: candidate for candidate in self._select_candidates()}

    def run_candidates(self) -> list[str]:
        """Fill `runs`, except for a candidate that crashes in a scenario. Return a message for each of those."""
        crash_messages = []
        for state in self.grader.scheduler.run(self._create_batches()):
            for result in state.results.values():
                if isinstance(result, GraderFailure):
                    raise CommandError(result.message)
            runs = [run for _, run in sorted(state.results.items()) if isinstance(run, RunResult)]
            if message := _describe_crashes(state.task, runs):
                crash_messages.append(message)
            else:
                self.runs[state.task.entry_name, state.task.scenario] = runs
        return crash_messages

    def update_scenarios(self) -> None:
        """Store the reference's results in each scenario that it ran, and drop the samples that this makes obsolete."""
        stored = self.options.calibration
        scenarios = {name: value for name, value in stored.scenarios.items() if name in self.options.scenarios}
        measured_names = [name for name in self.options.scenarios if ("reference", name) in self.runs]
        scenarios |= {name: self._summarize_reference(name) for name in measured_names}
        obsolete_names = set(measured_names) & set(self.assignment.find_stale_scenarios(stored, self.plan.profile))
        kept_names = stored.scenarios.keys() - obsolete_names
        samples = {item.id: stored.items.get(item.id, {}) if item.scenario in kept_names else {} for item in self.items}
        self._store(Calibration(scenarios, samples))

    def update_samples(self) -> None:
        """Store the values and scores of each candidate's runs, for each item."""
        calibration = self.options.calibration
        for item in self.items:
            for (name, scenario), runs in sorted(self.runs.items()):
                if scenario == item.scenario:
                    calibration.items[item.id][name] = self._score_runs(item, self._candidates[name], runs)
        self._store(calibration)

    def _select_candidates(self) -> Iterator[Candidate]:
        plan, catalogue = self.plan, self.catalogue
        used_scenarios = list(
            dict.fromkeys(name for item in self.items for name in (item.baseline, item.scenario) if name)
        )
        _validate_choices(plan.entries, ["reference", *catalogue.entries])
        _validate_choices(plan.scenarios, used_scenarios)
        scenarios = plan.scenarios or used_scenarios
        trainable = [name for name, entry in (catalogue.solutions | catalogue.negative_controls).items() if entry.train]
        names = plan.entries or ["reference", *trainable]
        for submission in build_submissions(self.assignment, names):
            entry = catalogue.entries.get(submission.id)
            selected = [name for name in scenarios if not (entry and entry.scenarios) or name in entry.scenarios]
            yield Candidate(
                submission.id, submission.program, selected, submission.id not in catalogue.negative_controls
            )
        if "reference" in names:
            scored_scenarios = [name for name in scenarios if any(item.scenario == name for item in self.items)]
            for list_candidates in load_extensions(CALIBRATION_CANDIDATES):
                yield from list_candidates(scored_scenarios)

    def _create_batches(self) -> Iterator[JobBatch]:
        secret = get_trial_secret(self.plan.seed_set)
        for candidate in self._candidates.values():
            for scenario in candidate.scenarios:
                run_ids = (RunId(scenario, seed_index) for seed_index in range(self.plan.seed_count))
                jobs: dict[Hashable, Job] = {id: candidate.build_job(self.options, id, secret) for id in run_ids}
                yield JobBatch(self.grader.get_job_context(self.options.bundle), candidate.name, scenario, jobs)

    def _summarize_reference(self, scenario: str) -> ScenarioCalibration:
        runs = self.runs["reference", scenario]
        medians = {}
        for item in self.items:
            if scenario not in (item.scenario, item.baseline):
                continue
            if values := list(self._compute_unbiased_values(replace(item, scenario=scenario), runs)):
                medians[item.id] = round(median(values), 3)
        first_item = next((item for item in self.items if item.scenario == scenario), None)
        calibration = ScenarioCalibration(
            version=self.assignment.compute_scenario_version(scenario, self.plan.profile),
            reference_hash=self.assignment.reference_hash,
            band=_compute_band(self.options.scenarios[scenario], runs, first_item),
            medians=medians,
        )
        for extend_calibration in load_extensions(SCENARIO_CALIBRATORS):
            calibration = extend_calibration(self, scenario, calibration)
        return calibration

    def _compute_unbiased_values(self, item: Item, runs: list[RunResult]) -> Iterator[float]:
        for run in runs:
            if (value := compute_metric(item, self.options, run.metrics)) is not None:
                yield value - estimate_selection_bias(item, self.options.scenarios[item.scenario], run.metrics)

    def _score_runs(self, item: Item, candidate: Candidate, runs: list[RunResult]) -> CalibrationSample:
        options = candidate.adjust_options(self.options)
        results = [score_run(item, options, run, seed_index) for seed_index, run in enumerate(runs)]
        return CalibrationSample(
            is_learner=candidate.is_learner,
            values=[None if result.value is None else round(result.value, 3) for result in results],
            scores=[float(result.score) for result in results],
            cpu_seconds=[round(run.cpu_seconds, 1) for run in runs],
        )

    def _store(self, calibration: Calibration) -> None:
        assignment, profile = self.assignment, self.plan.profile
        write_atomically(assignment.get_calibration_path(profile), msgspec.json.encode(calibration) + b"\n")
        stale_scenarios = {profile: assignment.find_stale_scenarios(calibration, profile)}
        bundle = replace(assignment.bundle, calibrations={profile: calibration}, stale_scenarios=stale_scenarios)
        self.options = GradingOptions(bundle, profile)


def _validate_choices(names: Sequence[str], choices: list[str]) -> None:
    if unknown_names := set(names) - set(choices):
        raise CommandError(f"There is no `{min(unknown_names)}` to calibrate. Choose from: {', '.join(choices)}.")


def _describe_crashes(batch: JobBatch, runs: list[RunResult]) -> str:
    """Return the number of `runs` that crashed and the first error, or "" if none did."""
    failures = [run.failure for run in runs if run.failure and run.exit_reason in ("crashed", "todo")]
    if not failures:
        return ""
    location = f", at {failures[0].location}" if failures[0].location else ""
    count = f"{len(failures)} of {len(runs)} runs"
    return f"`{batch.entry_name}` crashed in {count} of `{batch.scenario}`{location}. {failures[0]}"


def _compute_band(scenario: Scenario, runs: list[RunResult], item: Item | None) -> CurveBand:
    """Return the 10th, 50th and 90th percentiles of the learning curves of `runs`, over the range that all cover."""
    curves = [compute_learning_curve(scenario, run.metrics, get_curve_window(item)) for run in runs]
    curves = [(x, y) for x, y in curves if x]
    if not curves:
        return CurveBand(x=[], low=[], median=[], high=[])
    grid = np.linspace(max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves), _CURVE_POINT_COUNT).round()
    resampled_curves = [np.interp(grid, x, y) for x, y in curves]
    low, middle, high = np.percentile(resampled_curves, [10, 50, 90], axis=0).round(2).tolist()
    return CurveBand(x=grid.tolist(), low=low, median=middle, high=high)
