"""Applying the diagnostic rules to a scored submission."""

from collections.abc import Iterable

from msgspec.structs import replace

from rlgrade.diagnostics.context import DiagnosticContext
from rlgrade.diagnostics.rules import RULES, Rule, RunOutcome, Tier
from rlgrade.diagnostics.rules.probes import select_next_probe
from rlgrade.diagnostics.rules.symptoms import list_thresholds
from rlgrade.model.grading import GradedSubmission
from rlgrade.model.job_results import RunId
from rlgrade.model.results import Finding, ItemResult
from rlgrade.scoring.metrics import compute_metric, describe_incomplete_run

_MAX_FINDINGS = 3


def add_findings(graded: GradedSubmission, result: ItemResult) -> ItemResult:
    """Return `result`, an item of `graded`, with the findings on the run that determined its score."""
    context = _build_context(graded, result)
    if not context:
        return result
    findings = _find_causes(context)
    if findings is None:
        findings = _apply_tier(Tier.SYMPTOM, context)
    return replace(result, findings=findings[:_MAX_FINDINGS])


def get_probe_requests(graded: GradedSubmission) -> list[RunId]:
    """Return the next probe run for each item of `graded` that earned no points, for a cause that is still unknown."""
    contexts = (_build_context(graded, result) for result in graded.result.items if not result.score)
    run_ids = (select_next_probe(context) for context in contexts if context and _find_causes(context) is None)
    return [run_id for run_id in dict.fromkeys(run_ids) if run_id]


def _build_context(graded: GradedSubmission, result: ItemResult) -> DiagnosticContext | None:
    """Return None unless `result` is a training item that lost points by its automatic score."""
    if result.median_seed is None or result.status not in ("partial", "failed") or result.has_manual_score:
        return None
    return DiagnosticContext(graded, graded.options.bundle.spec.get_item(result.id), result.median_seed)


def _find_causes(context: DiagnosticContext) -> list[Finding] | None:
    """Return the findings that explain the run of `context`, or None if its cause is unknown."""
    run, item = context.run, context.item
    if run.skipped and not run.metrics.steps:  # The error in the skipped code is the explanation.
        return []
    if run.exit_reason in ("crashed", "todo"):  # So is this error, unless an overflow caused it.
        outcome = RunOutcome.CRASHED
    elif describe_incomplete_run(item, context.scenario, run.metrics):
        outcome = RunOutcome.NO_METRIC
    elif item.is_threshold_reached(compute_metric(item, context.options, run.metrics), list_thresholds(context)[-1]):
        outcome = RunOutcome.TOP_THRESHOLD
    else:
        return _apply_tier(Tier.BUG, context) or _apply_tier(Tier.SETTING, context)[:1] or None
    return _apply_rules((rule for rule in RULES if outcome in rule.outcomes), context)


def _apply_tier(tier: Tier, context: DiagnosticContext) -> list[Finding]:
    return _apply_rules((rule for rule in RULES if rule.tier is tier), context)


def _apply_rules(rules: Iterable[Rule], context: DiagnosticContext) -> list[Finding]:
    """Return the first finding of each kind that `rules` give."""
    findings: dict[str, Finding] = {}
    for rule in rules:
        if rule.kind not in findings and (diagnosis := rule.detect(context)):
            findings[rule.kind] = Finding(rule.kind, *diagnosis)
    return list(findings.values())
