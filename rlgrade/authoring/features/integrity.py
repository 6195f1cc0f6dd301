"""Baseline policies, which learn nothing, as a validation rule and as candidates for calibration."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from rlgrade.authoring.calibrate import Candidate
from rlgrade.authoring.rules import Note, Problem, ValidationContext
from rlgrade.authoring.trials import build_submissions, get_trial_secret
from rlgrade.course import Assignment
from rlgrade.grading.grader import Grader, load_reference_program
from rlgrade.grading.task import GradingTask
from rlgrade.jobs.jobs import Job, RunJob
from rlgrade.jobs.scheduler import JobResults
from rlgrade.model.calibration import TRIVIAL_POLICIES, BaselinePolicy
from rlgrade.model.grading import GradedSubmission, GradingOptions
from rlgrade.model.item import Item
from rlgrade.model.job_results import RunId, RunResult
from rlgrade.model.scenario import Scenario
from rlgrade.scoring.metrics import get_metric_name
from rlgrade.text import format_count


@dataclass(frozen=True)
class _BaselineTask(GradingTask):
    """Grades the skeleton, except that the referee plays `policy` in each of its runs."""

    policy: BaselinePolicy = "fixed controller"

    def get_required_jobs(self, results: JobResults) -> dict[Hashable, Job]:
        jobs = super().get_required_jobs(results)
        for key, job in jobs.items():
            if isinstance(job, RunJob) and not (isinstance(key, RunId) and key.is_reference):
                jobs[key] = replace(job, baseline_policy=self.policy)
        return jobs


@dataclass(frozen=True)
class _BaselineCandidate(Candidate):
    policy: BaselinePolicy = "constant action"

    def adjust_options(self, options: GradingOptions) -> GradingOptions:
        return _make_baseline_options(options, self.policy)

    def build_job(self, options: GradingOptions, run_id: RunId, secret: str) -> RunJob:
        return replace(super().build_job(options, run_id, secret), baseline_policy=self.policy)


def list_baseline_candidates(scenarios: Sequence[str]) -> list[Candidate]:
    """Return a calibration candidate for each trivial policy in `scenarios`."""
    return [_BaselineCandidate(policy, {}, scenarios, is_learner=False, policy=policy) for policy in TRIVIAL_POLICIES]


def check_baseline_policies(context: ValidationContext) -> Iterator[Problem | Note]:
    """No baseline policy may earn training points, unless the author allows it."""
    if context.should_train:
        tasks = _create_baseline_tasks(context.grader, context.assignment)
        for graded in sorted(context.grader.run_and_score_tasks(tasks), key=lambda graded: graded.result.id):
            yield from _describe_earned_points(graded)


def _create_baseline_tasks(grader: Grader, assignment: Assignment) -> Iterator[GradingTask]:
    spec, job_context = assignment.spec, grader.get_job_context(assignment.bundle)
    (skeleton,) = build_submissions(assignment, ["skeleton"])
    secret, reference = get_trial_secret(), load_reference_program(assignment)
    for policy in (*TRIVIAL_POLICIES, "fixed controller"):
        submission = replace(skeleton, id=policy)
        if policy in TRIVIAL_POLICIES:  # Any model or config file could encode one, so none may count as missing.
            files = dict.fromkeys(spec.other_files, b"") | skeleton.files
            submission = replace(submission, files=files, missing_files=[])
        elif not spec.code_files:  # Students cannot write a controller, and a trained model is meant to be fixed.
            continue
        options = _make_baseline_options(GradingOptions(assignment.bundle), policy)
        yield _BaselineTask(
            options, job_context, submission, secret, reference, run_reference_jobs=False, policy=policy
        )


def _make_baseline_options(options: GradingOptions, policy: BaselinePolicy) -> GradingOptions:
    """Return `options` for the runs of `policy`, which never changes and so plays only the scored episodes.

    Trivial policies get no integrity check, since a program could find the best one under any permutation. Items lose
    their prerequisites, since a student could pass the checks that the skeleton fails.
    """
    spec = options.bundle.spec
    scenarios = {}
    for name, scenario in options.scenarios.items():
        if scenario.is_interactive:
            counts = (_count_scored_episodes(item, scenario) for item in spec.items if item.scenario == name)
            episodes = max(counts, default=1)
            scenario = replace(scenario, episodes=min(episodes, scenario.episodes or episodes))
        if policy in TRIVIAL_POLICIES:
            scenario = replace(scenario, integrity=False, required_files=[])
        scenarios[name] = replace(scenario, only=None)
    spec = replace(spec, scenarios=scenarios, items=[replace(item, requires=[], uses=[]) for item in spec.items])
    return GradingOptions(replace(options.bundle, spec=spec), options.profile)


def _count_scored_episodes(item: Item, scenario: Scenario) -> int:
    if item.metric_function:
        return scenario.episodes or scenario.steps or 1
    if item.metric == "returns":
        return item.window
    assert scenario.evaluation
    if scenario.episodes and (item.learning or item.instability):
        return scenario.episodes
    return item.at_episode or scenario.evaluation.every or 1


def _describe_earned_points(graded: GradedSubmission) -> Iterator[Problem | Note]:
    """Yield a message for each training item in which the baseline policy `graded` earns points."""
    policy, spec = graded.result.id, graded.options.bundle.spec
    for item, result in zip(spec.items, graded.result.items, strict=True):
        if item.scenario and result.status == "error":
            yield Problem(f"The best {policy} could not be played for `{item.id}`. {result.message}")
        if not item.scenario or not result.score:
            continue
        if policy == "repeating actions" and result.status == "passed" and _is_deterministic(graded, item.scenario):
            continue  # The sequence solves the task, so only an integrity check can tell how it was found.
        value = next(run.value for run in result.seeds if run.seed == result.median_seed)
        message = (
            f"`{item.id}` awards {format_count(result.score, 'point')} to the best {policy}, "
            f"whose {get_metric_name(item)} was {value:.4g}."
        )
        if policy in TRIVIAL_POLICIES:
            verb = "Lower" if item.lower_is_better else "Raise"
            yield Problem(f"{message} {verb} the threshold, or choose a task that needs learning.")
        elif spec.scenarios[item.scenario].integrity is False:
            yield Note(f"{message} It will not be flagged, because `{item.scenario}` has `screen = false`.")
        elif any(run_id.is_reference and run_id.scenario == item.scenario for run_id in graded.job_results.runs):
            yield Note(f"{message} It will not be flagged, because the reference needs no experience either.")
        else:
            table = f"[scenarios.{item.scenario}.screen]"
            yield Problem(f"{message} Name an ablation under `spoil` in {table}, or set `screen = false`.")


def _is_deterministic(graded: GradedSubmission, scenario: str) -> bool:
    """Return whether all episodes of `graded` in `scenario` had one return, and no evaluation had any variance."""
    runs = [
        run
        for run_id, run in graded.job_results.runs.items()
        if run_id.scenario == scenario and isinstance(run, RunResult)
    ]
    returns = {episode_return for run in runs for episode_return in run.metrics.returns}
    has_variance = any(evaluation.standard_error for run in runs for evaluation in run.metrics.evaluations)
    return len(returns) == 1 and not has_variance
