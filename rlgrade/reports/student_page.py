"""The report that a student receives."""

from datetime import UTC

from rlgrade.model.grading import GradedSubmission
from rlgrade.model.job_results import CheckSuiteResult
from rlgrade.reports.causes import MessageDeduplicator, rank_loss_causes
from rlgrade.reports.rendering import TEMPLATE_DIRECTORY, render_page
from rlgrade.reports.sections import build_sections
from rlgrade.reports.training import build_comparison_charts, build_finding_chart, build_training_views

_EXIT_LABELS = {
    "finished": "Finished",
    "budget": "Used its budget",
    "decided": "Stopped early",
    "timeout": "Ran out of time",
    "asleep": "Stopped while idle",
    "crashed": "Crashed",
    "todo": "Reached a stub",
}


def render_student_page(graded: GradedSubmission) -> str:
    """Return the report on `graded` as a self-contained HTML page."""
    spec, sections = graded.options.bundle.spec, build_sections(graded)
    causes = rank_loss_causes(graded, sections)
    check_suite = graded.job_results.check_suite
    if not isinstance(check_suite, CheckSuiteResult):
        check_suite = CheckSuiteResult(check_results=[])
    run_machines = [scored.run.machine for section in sections for scored in section.runs]
    machines = [machine for machine in (check_suite.machine, *run_machines) if machine]
    unfinished = [section for section in sections if not section.is_final and not section.item.extra]
    return render_page(
        TEMPLATE_DIRECTORY / "student.html",
        spec=spec,
        submission=graded.submission,
        result=graded.result,
        is_practice=bool(graded.options.practice_seed_count),
        time_zone=spec.late.deadline.tzinfo if spec.late else UTC,
        profile=graded.options.profile,
        check_suite=check_suite,
        sections={section.item.id: section for section in sections},
        regular_sections=[section for section in sections if section.item.points and not section.item.extra],
        extra_sections=[section for section in sections if section.item.points and section.item.extra],
        unscored_sections=[section for section in sections if not section.item.points],
        pending_points=sum(section.points_lost for section in unfinished),
        top_cause=causes[0] if causes else None,
        is_loss_shared=any(set(other.item_ids) & set(causes[0].item_ids) for other in causes[1:]),
        stubs=[cause for cause in causes[1:] if cause.kind == "todo"],
        deduplicator=MessageDeduplicator(),
        build_finding_chart=build_finding_chart,
        flags=[flag for flag in graded.result.flags if flag.is_visible],
        training_views=build_training_views(graded, sections),
        comparison_charts=build_comparison_charts(graded, sections),
        exit_labels=_EXIT_LABELS,
        processors=sorted({machine.cpu for machine in machines}),
        versions=sorted({f"{name} {version}" for machine in machines for name, version in machine.versions.items()}),
    )
