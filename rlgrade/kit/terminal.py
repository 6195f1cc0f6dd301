"""Formats results as plain text, for the terminal and for Gradescope."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from statistics import median
from unicodedata import combining, east_asian_width

from rlgrade.model.grading import GradedSubmission
from rlgrade.model.item import Item
from rlgrade.model.job_results import CheckResult, CheckSuiteResult, RunResult, SourceLocation
from rlgrade.model.results import Finding, Mistake, Result
from rlgrade.reports.sections import ItemSection, build_sections
from rlgrade.scoring.metrics import get_metric_heading
from rlgrade.scoring.run_notes import format_time_use
from rlgrade.source import STUB_PATTERN, read_code_cells
from rlgrade.text import format_count

_LOCATION_CAPTIONS = {
    "raised": "The error was raised at",
    "hung": "The time ran out at",
    "faulty": "A small change makes the checks pass, at",
    "": "See",
}
_MAX_FINDINGS = 3
_MAX_HOT_LINES = 3
_MAX_LOAD_FAILURES = 10
_MAX_OUTPUT_LINES = 6


def describe_failure(check: CheckResult, mistakes: list[Mistake]) -> str:
    """Return the failing case of `check`, the advice for the `mistakes` that it matches, and its source line."""
    compared_values = {"expected": check.expected, "got": check.actual}
    lines = [
        "   ".join(f"{name} {value}" for name, value in check.inputs.items()),
        "   ".join(f"{name} {value}" for name, value in compared_values.items() if value),
        check.reason,
        *(f"Your result matches a known mistake. {mistake.advice}" for mistake in mistakes),
        *format_source_location(check.location),
    ]
    return "\n  ".join([check.title, *filter(None, lines)])


def format_source_location(location: SourceLocation | None) -> Iterator[str]:
    """Yield a caption for `location`, its source line, and carets under its span."""
    if not location:
        return
    yield f"{_LOCATION_CAPTIONS[location.role]} {location}"
    text = location.text.replace("\t", " ")
    if text:
        yield f"  {text}"
    if text and location.span:
        start, end = location.span
        yield "  " + " " * _count_columns(text[:start]) + "^" * _count_columns(text[start:end])


def format_load_failures(graded: GradedSubmission) -> Iterator[str]:
    """Yield a line for each of the first top-level statements that the checks of `graded` skipped."""
    if isinstance(check_suite := graded.job_results.check_suite, CheckSuiteResult):
        for failure in check_suite.load_failures[:_MAX_LOAD_FAILURES]:
            yield f"Skipped while loading: {failure.location}: {failure}"


def format_hot_lines(run: RunResult) -> Iterator[str]:
    """Yield the source lines on which `run` spent the most CPU time."""
    for hot_line in run.hot_lines[:_MAX_HOT_LINES]:
        yield f"{hot_line.seconds:.1f} CPU seconds went into {hot_line.location}   {hot_line.location.text}"


def list_advice(checks: Iterable[CheckResult]) -> list[str]:
    """Return the distinct advice that `checks` gave."""
    return list(dict.fromkeys(advice for check in checks for advice in check.advice))


def format_summary(graded: GradedSubmission, is_partial: bool = False) -> Iterator[str]:
    """Yield the summary of the practice run `graded`. It has no total if `is_partial`: some checks were deselected."""
    checks = graded.job_results.check_results
    yield from format_load_failures(graded)
    if stubs := list(_format_stubs(graded)):
        yield from ("To do:", *stubs, "")
    sections = build_sections(graded)
    for section in sections:
        yield from _format_section(graded, section)
    yield ""
    yield from (f"Advice: {advice}" for advice in list_advice(checks))
    yield from (f"Flag: {flag.message}" for flag in graded.result.flags if flag.is_visible)
    if is_partial:
        yield "Only some of the checks ran, so there is no total."
        return
    unrun_items = [
        section.item for section in sections if section.result.status == "pending" and not section.item.manual
    ]
    if unrun_items and {check.status for check in checks} == {"passed"}:
        yield f"All {len(checks)} checks pass." if len(checks) > 1 else "The check passes."
    yield from _format_total(graded.result, unrun_items)
    yield "Only the instructor's run includes the hidden checks, the class's own seeds and manually scored items."


def _format_section(graded: GradedSubmission, section: ItemSection) -> Iterator[str]:
    item, result = section.item, section.result
    status = {"todo": "to do", "pending": "manual" if item.manual else "not run"}.get(result.status, result.status)
    score = f"{result.score:g}" if section.is_final else "-"
    extra_label = ", extra credit" if item.extra else ""
    yield f"{result.title[:58]:<58} {f'{score} / {result.max_score:g}':>10}  {status}{extra_label}"
    if section.runs and result.status != "todo":
        yield from (f"    {line}" for line in _format_training(graded, section))
    if item.scenario and result.status == "error":
        yield f"    {result.message} This is not your fault: tell the course's staff."


def _format_total(result: Result, unrun_items: list[Item]) -> Iterator[str]:
    """Yield the total of `result`, without presenting `unrun_items` as lost points."""
    if result.status == "error":
        yield "Part of this run could not be scored, so there is no total."
        return
    earned = f"would earn {result.score:g} of {result.max_score:g}"
    if result.max_extra:
        earned += f", and {result.extra:g} of {result.max_extra:g} in extra credit"
    if not any(item.points for item in unrun_items):
        yield f"This run {earned}."
        return
    if any(item.max_score for item in result.items if item.status != "pending" and item.max_manual_score is None):
        yield f"The parts that ran {earned}."
    unrun_points = format_count(sum(item.points for item in unrun_items if not item.extra), "point")
    if extra_points := sum(item.points for item in unrun_items if item.extra):
        unrun_points += f" and {extra_points:g} in extra credit"
    if all(item.scenario for item in unrun_items):
        yield f"Training was not run, and is worth {unrun_points}. Run `pytest` alone to try it."
    else:
        yield f"What was not run is worth {unrun_points}. Run `pytest` alone to try it all."


def _format_training(graded: GradedSubmission, section: ItemSection) -> Iterator[str]:
    item, result, run = section.item, section.result, section.median_run.run
    for index, finding in enumerate(result.findings[:_MAX_FINDINGS]):
        yield from _format_finding(finding, "Also seen" if index else "Likeliest cause")
    values = [seed.value for seed in result.seeds if seed.value is not None]
    if len(result.seeds) > 1 and values:
        yield f"{get_metric_heading(item)}: median {median(values):.4g}, range {min(values):.4g} to {max(values):.4g}."
    yield result.message
    if run.nominal_seconds is not None:
        time_limit = graded.options.scenarios[item.scenario].time_limit
        yield f"Time used: {format_time_use(run)}. The limit is {time_limit:g} nominal seconds."
    yield from format_hot_lines(run)
    yield from (f"| {line}" for line in run.stdout.splitlines()[-_MAX_OUTPUT_LINES:])


def _format_finding(finding: Finding, label: str) -> Iterator[str]:
    yield f"{label}: {finding.title}"
    advice = finding.advice and f"Try: {finding.advice}"
    yield from (f"  {line}" for line in (finding.message, *format_source_location(finding.location), advice) if line)


def _format_stubs(graded: GradedSubmission) -> Iterator[str]:
    """Yield every remaining stub in the source, including those that no check can reach yet."""
    files = graded.options.bundle.skeleton | graded.submission.files
    for name in graded.options.bundle.spec.code_files:
        with suppress(SyntaxError, KeyError):
            for cell, text in read_code_cells(name, files[name]).items():
                for line_number, line in enumerate(text.split("\n"), 1):
                    if stub := STUB_PATTERN.fullmatch(line):
                        yield f"  {SourceLocation(file=name, cell=cell, line=line_number)}  {stub[1]}"


def _count_columns(text: str) -> int:
    """Return the width of `text` in a terminal."""
    return sum(1 + (east_asian_width(character) in ("W", "F")) for character in text if not combining(character))
