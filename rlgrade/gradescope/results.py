"""Builds Gradescope's `results.json`, whose entries have three levels of visibility.

- `visible`: the practice grading, which uses no hidden check and none of the class's seeds. Nothing at this level
  depends on the real grading.
- `after_published`: the scores. Gradescope withholds the total while any entry has this level, but not for a `hidden`
  entry, so points are always attached here.
- `hidden`: suspicions and the scored cases of hidden checks, for staff.

Gradescope cannot withhold a leaderboard, so one is sent only by an autograder built for after submissions close.
"""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from rlgrade.kit.terminal import describe_failure, format_hot_lines, format_load_failures, list_advice
from rlgrade.model.grading import GradedSubmission
from rlgrade.reports.sections import ItemSection, build_sections
from rlgrade.text import sanitize_text

NO_SCORE = -1  # Gradescope has no blank score, and this sorts before every real one.
_MAX_OUTPUT_LENGTH = 20_000
_INTRODUCTION = (
    "The practice results below use the public checks and a practice seed, and earn no points. "
    "Your score also uses hidden checks and the class's own seeds. It appears when scores are published."
)
_GRADER_ERROR_MESSAGE = "The grader could not finish this. That is not your fault, and it costs no points."

Visibility = Literal["visible", "after_published", "hidden"]


class GradescopeTest(Struct, frozen=True, omit_defaults=True):
    """One entry on Gradescope's results page."""

    name: str
    output: str
    output_format: str
    visibility: Visibility
    status: str | None = None
    score: float | None = None
    max_score: float | None = None


def build_practice_entries(graded: GradedSubmission) -> list[GradescopeTest]:
    """Return the entries that a student sees at once, from the practice grading `graded`."""
    submission = graded.submission
    lines = [
        f"Found: {', '.join(submission.files) or 'no code'}.",
        submission.pending_reason,
        *submission.problems,
        *submission.notes,
        *(flag.student_message for flag in graded.result.flags if flag.is_visible and flag.kind != "held"),
        *format_load_failures(graded),
    ]
    entries = [_build_entry("What you submitted", lines, "visible")]
    for section in build_sections(graded):
        name = f"Practice: {section.title}"
        if section.is_final and not section.item.manual:
            entries.append(_build_entry(name, _format_feedback(section), "visible", not section.is_unsuccessful))
        elif section.result.status == "error":
            entries.append(_build_entry(name, [_GRADER_ERROR_MESSAGE], "visible"))
    return entries


def build_unfinished_results(practice_entries: list[GradescopeTest]) -> dict[str, object]:
    """Return the results, with `practice_entries`, that stand if the real grading does not finish."""
    note = "Grading stopped before it was done. The autograder's output says why. Fix that, and rerun the autograder."
    entries = [*practice_entries, _build_no_score_entry(), _build_entry("For staff", [note], "hidden", False)]
    return _build_results(NO_SCORE, entries, "error")


def build_final_results(
    practice_entries: list[GradescopeTest], graded: GradedSubmission, leaderboard: bool = False
) -> dict[str, object]:
    """Return `practice_entries` with the scores of `graded`, and its leaderboard values if `leaderboard`."""
    result = graded.result
    sections = [section for section in build_sections(graded) if not section.item.manual]
    total = round(result.score + result.extra, 4)
    entries = [_build_score_entry(section) for section in sections]
    for penalty in result.penalties:
        entries.append(_build_entry("Penalty", [penalty.reason], "after_published", False, -penalty.points, 0))
    staff_notes = list(_format_staff_notes(graded, sections))
    needs_verdict = any(flag.pending_penalty or flag.kind == "held" for flag in result.flags)
    is_final = all(section.is_final for section in sections) and not needs_verdict
    status = "complete"
    if not is_final:
        status = "error" if result.status == "error" else "pending"
        staff_notes.insert(0, f"A score of {NO_SCORE} means no final score. The final items earn {total:g} points.")
        entries.insert(0, _build_no_score_entry())
    if staff_notes:
        entries.append(_build_entry("For staff", staff_notes, "hidden", is_final and not result.flags))
    results = _build_results(total if is_final else NO_SCORE, practice_entries + entries, status)
    if leaderboard:
        results["leaderboard"] = list(_build_leaderboard_entries(sections))
    return results


def _build_leaderboard_entries(sections: list[ItemSection]) -> Iterator[dict[str, object]]:
    for section in sections:
        leaderboard, value = section.result.leaderboard, section.result.leaderboard_value
        if leaderboard and value is not None:
            order = "asc" if leaderboard.lower_is_better else "desc"
            yield {"name": f"{section.title}: {leaderboard.metric_name}", "value": value, "order": order}


def _build_results(score: float, entries: list[GradescopeTest], status: str) -> dict[str, object]:
    return {
        "score": score,
        "output": _INTRODUCTION,
        "output_format": "text",
        "visibility": "visible",
        "stdout_visibility": "hidden",
        "extra_data": {"status": status},
        "tests": entries,
    }


def _build_entry(
    name: str,
    paragraphs: list[str],
    visibility: Visibility,
    has_passed: bool | None = None,
    score: float | None = None,
    max_score: float | None = None,
) -> GradescopeTest:
    output = sanitize_text("\n\n".join(filter(None, paragraphs)), _MAX_OUTPUT_LENGTH)
    status = {True: "passed", False: "failed", None: None}[has_passed]
    return GradescopeTest(name, output, "text", visibility, status, score, max_score)


def _build_no_score_entry() -> GradescopeTest:
    text = f"A score of {NO_SCORE} means that the autograder has given no score. The course's staff must review it."
    return _build_entry("No final score yet", [text], "after_published", False, 0, 0)


def _build_score_entry(section: ItemSection) -> GradescopeTest:
    item, result = section.item, section.result
    name, max_score = (f"{section.title} (extra credit)", 0) if item.extra else (section.title, item.points)
    paragraphs = _format_feedback(section) if section.is_final else ["This is pending review by the course's staff."]
    return _build_entry(name, paragraphs, "after_published", result.status == "passed", result.score, max_score)


def _format_feedback(section: ItemSection) -> list[str]:
    paragraphs = []
    for check in (*section.filter_checks("failed"), *section.filter_checks("todo")):
        mistakes = [mistake for mistake in section.result.mistakes if check.name in mistake.checks]
        title = check.title
        if check.hidden:
            title += " (a hidden check)"
        if check.hidden and check.inputs:
            title += " This example carries no points, and fails too:"
        paragraphs.append(describe_failure(replace(check, title=title), mistakes))
    paragraphs = paragraphs or [section.result.message]
    if section.runs and section.median_run.run.is_timed_out:
        paragraphs += format_hot_lines(section.median_run.run)
    return list(dict.fromkeys([*paragraphs, *list_advice(section.check_results)]))


def _format_staff_notes(graded: GradedSubmission, sections: list[ItemSection]) -> Iterator[str]:
    yield from (f"Flag, {flag.kind}: {flag.message}" for flag in graded.result.flags)
    yield from (f"{section.title}: {section.result.message}" for section in sections if not section.is_final)
    failed_checks = (check for section in sections for check in section.filter_checks("failed"))
    yield from (describe_failure(check.scored_result, []) for check in failed_checks if check.scored_result)
