"""Deciding whether a training score comes from learning in the run. A suspicion makes the item pending review."""

from math import isinf
from statistics import median_low

from rlgrade.integrity.embedded_data import find_embedded_data
from rlgrade.integrity.trials import SUCCESS_FRACTION, MissingRunError, Trial, TrialRunner, require_run
from rlgrade.integrity.variants import (
    CONTROL,
    RENUMBERED,
    REVERSED,
    SHIFTED,
    YOKED,
    RunVariant,
    list_configured_variants,
)
from rlgrade.model.grading import GradingOptions
from rlgrade.model.item import Item
from rlgrade.model.job_results import GraderFailure, RunId, RunResult, SubmissionResults
from rlgrade.model.submission import Submission
from rlgrade.scoring.item_score import AuditResult, ItemScore
from rlgrade.scoring.metrics import MetricError, get_untrained_value
from rlgrade.scoring.run_score import score_run
from rlgrade.scoring.training import get_score_bounds
from rlgrade.text import format_list


def audit_score(
    item: Item, options: GradingOptions, submission: Submission, job_results: SubmissionResults, item_score: ItemScore
) -> AuditResult | None:
    """Return the first suspicion about the `item_score` of `submission`, or the next run that the audit needs."""
    try:
        auditor = _Auditor(item, options, submission, job_results, item_score)
        if item_score.score and (suspicion := auditor.check_earned_points()):
            return AuditResult(suspicion)
        return auditor.check_lost_points()
    except MetricError as error:
        return AuditResult(fault=str(error))
    except MissingRunError as error:
        if isinstance(error.cause, GraderFailure):
            return AuditResult(fault=error.cause.message)
        return AuditResult(run_request=error.cause)


class _Auditor:
    """The integrity checks of one submission in one item. Each private check returns a suspicion, or ""."""

    def __init__(
        self,
        item: Item,
        options: GradingOptions,
        submission: Submission,
        job_results: SubmissionResults,
        item_score: ItemScore,
    ) -> None:
        self._item, self._options, self._submission = item, options, submission
        self._job_results, self._item_score = job_results, item_score
        self._spec, self._scenario = options.bundle.spec, options.scenarios[item.scenario]
        self._runs = {seed.seed: self._require_graded_run(seed.seed) for seed in item_score.seeds}
        earning_runs = {seed.seed: self._runs[seed.seed] for seed in item_score.seeds if seed.score >= item_score.score}
        assert item_score.median_seed is not None
        self._trials = TrialRunner(item, options, job_results, item_score.score, earning_runs, item_score.median_seed)

    def check_earned_points(self) -> str:
        """Return why the earned points may not come from learning, or ""."""
        if suspicion := self._check_required_code() or self._check_provided_code() or self._check_prior_skill():
            return suspicion
        if self._spec.has_default_integrity_check(self._scenario):
            return self._run_default_check()
        variants = list_configured_variants(self._spec, self._scenario)
        return next(filter(None, map(self._check_variant, variants)), "")

    def check_lost_points(self) -> AuditResult | None:
        """If every permuted run failed, return a suspicion if the permutation is the cause."""
        success_score = SUCCESS_FRACTION * self._item.points
        is_unfinished = all(run.is_timed_out or run.exit_reason == "todo" for run in self._runs.values())
        has_succeeded = any(get_score_bounds(seed).high >= success_score for seed in self._item_score.seeds)
        if not self._scenario.is_permuted or is_unfinished or has_succeeded:
            return None
        if not (trials := self._trials.find_failures(CONTROL)):
            return None
        return AuditResult(
            f"The permuted runs earn {self._item_score.score:g}, but runs with {CONTROL.description} earn "
            f"{_format_values(trials)}. The code relies on what observations or actions mean, as a hand-written "
            "controller or a shaped reward does.",
            cleared_score=median_low(trial.value for trial in trials),
        )

    def _check_required_code(self) -> str:
        """Most checks on the code that training calls must pass."""
        if self._item.uses is not None:
            return self._describe_check_failures(self._spec.get_used_items(self._item))
        items = [item for item in self._spec.items if item.checks and not item.extra]
        if not any(self._describe_check_failures([item]) for item in items):  # Then no subset can fail either.
            return ""
        called_checks = self._require_graded_run(0, is_reference=True).called_checks
        return self._describe_check_failures([item for item in items if any(map(item.matches_check, called_checks))])

    def _describe_check_failures(self, items: list[Item]) -> str:
        checks = self._job_results.check_results
        statuses = [check.status for check in checks if any(item.matches_check(check.name) for item in items)]
        failure_count = statuses.count("todo") + statuses.count("failed")
        if 2 * failure_count <= len(statuses):
            return ""
        return (
            f"The runs earn points, although {failure_count} of the {len(statuses)} checks on the code they need "
            "do not pass."
        )

    def _check_provided_code(self) -> str:
        names = sorted({f"`{run.replaced_name}`" for run in self._runs.values() if run.replaced_name})
        return f"The run put other code in place of the course's {format_list(names)}." if names else ""

    def _check_prior_skill(self) -> str:
        """With an integrity table, the code must hold no weights, and the agent must start without skill."""
        integrity = self._scenario.integrity
        if not integrity or self._spec.has_saved_agent(self._scenario):
            return ""
        if suspicion := self._check_embedded_data(self._submission.files):
            return suspicion
        limit = integrity.max_untrained_value
        if limit is None:
            return ""
        values = (get_untrained_value(run.metrics) for run in self._runs.values())
        run_count = sum(value is not None and value > limit for value in values)
        return f"The agent scored over {limit:g} before any training in {run_count} runs." if run_count >= 2 else ""

    def _check_embedded_data(self, files: dict[str, bytes]) -> str:
        name = find_embedded_data(self._spec, files)
        return name and f"{name} holds a large table of numbers or encoded data, which may be trained weights."

    def _check_variant(self, variant: RunVariant) -> str:
        """One trial of `variant` must go as expected. Yoked rewards replace an ablation that is inconclusive."""
        if not (trials := self._trials.find_failures(variant)):
            return ""
        if not trials[-1].is_conclusive:
            if self._scenario.is_interactive and self._trials.run_trial(YOKED).is_expected:
                return ""
            summary = f"Nothing could be proved with {variant.description}, for or against learning."
            return f"{summary} {_describe_exit(trials[-1].run)}"
        if variant == REVERSED:
            return (
                f"The agent scored only {_format_values(trials)} with {variant.description}. "
                "A hand-written or pretrained policy does that, and so can a run that is close to the time limit."
            )
        return (
            f"The agent still scored {_format_values(trials)} when the same runs were repeated with "
            f"{variant.description}. So it has skill from something else, such as a hand-written controller, a search "
            "or saved weights."
        )

    def _run_default_check(self) -> str:
        """The program must learn with shifted actions and hold no weights, unless the reference is as suspect.

        The reference is tested after the first failed trial, since that may save the others for the whole class.
        """
        has_provided_data = self._check_embedded_data(self._options.bundle.skeleton)
        if not has_provided_data and (suspicion := self._check_embedded_data(self._submission.files)):
            return "" if self._is_reference_suspect() else suspicion
        variant = _select_shifted_variant(self._trials)
        if not variant or self._trials.run_trial(variant).is_expected or self._is_reference_suspect():
            return ""
        trials = self._trials.find_failures(variant)
        return self._describe_default_failure(variant, trials) if trials else ""

    def _is_reference_suspect(self) -> bool:
        """Return whether the reference is as suspect as the submission. An absent or failing reference is not."""
        for seed in range(self._scenario.seeds):
            run = self._require_graded_run(seed, is_reference=True)
            if score := score_run(self._item, self._options, run, seed).score:
                reference = TrialRunner(
                    self._item, self._options, self._job_results, score, {seed: run}, seed, is_reference=True
                )
                if reference.needs_rewards() and not self._trials.needs_rewards():
                    return False
                variant = _select_shifted_variant(reference)
                return bool(variant and reference.find_failures(variant))
        return False

    def _describe_default_failure(self, variant: RunVariant, trials: list[Trial]) -> str:
        yoked = self._trials.run_trial(YOKED)
        points = self._item_score.score
        summary = f"With {variant.description}, it earned {_format_values(trials)} of its {points:g} points."
        if not yoked.is_conclusive:
            return f"Nothing could be proved, for or against learning. {_describe_exit(yoked.run)} {summary}"
        if yoked.is_expected:
            return (
                "The agent needs its rewards, but learns faster or better when the actions have their usual meaning. "
                f"{summary} Look for a pre-filled table or initial weights that were trained beforehand."
            )
        return (
            f"The agent still scored {_format_values([yoked])} with {YOKED.description}. "
            f"{summary} Look for a controller, a lookup table or saved weights."
        )

    def _require_graded_run(self, seed: int, is_reference: bool = False) -> RunResult:
        run_id = RunId(self._item.scenario, seed, is_reference=is_reference)
        return require_run(self._item, self._options, self._job_results, run_id)


def _select_shifted_variant(trials: TrialRunner) -> RunVariant | None:
    """Return the variant in which the program of `trials` must learn, or None if it is exempt.

    A program that needs no rewards may compute its own, so it gets the stricter variant and is not suspected at once.
    """
    if not trials.needs_rewards():
        return RENUMBERED
    is_weak_learner = trials.get_lower_score() == trials.score < trials.item.points  # It would often fail by chance.
    return None if is_weak_learner else SHIFTED


def _describe_exit(run: RunResult) -> str:
    """Return why the ablation `run` is inconclusive."""
    verb = "timed out" if run.is_timed_out else "crashed" if run.failure else "ended"
    cause = f" ({str(run.failure).rstrip('.')})" if run.failure and not run.is_timed_out else ""
    return f"The ablation run {verb} after {run.metrics.steps:,} steps{cause}, so it has no usable result."


def _format_values(trials: list[Trial]) -> str:
    """List the values of `trials`. An infinite value stands for a missing one."""
    return ", ".join("nothing" if isinf(trial.value) else f"{trial.value:.4g}" for trial in trials)
