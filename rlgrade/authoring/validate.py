"""`grade validate`: testing that an assignment accepts correct work, catches mistakes and leaks nothing."""

from dataclasses import dataclass

from rlgrade.authoring import rules
from rlgrade.authoring.rules import Problem, ValidationContext, ValidationRule
from rlgrade.course import Assignment
from rlgrade.extensions import VALIDATION_RULES, load_extensions
from rlgrade.grading.grader import Grader

# These need no reference.
FILE_RULES: tuple[ValidationRule, ...] = (rules.check_derived_files, rules.check_leaks)
RULES: tuple[ValidationRule, ...] = (
    *FILE_RULES,
    rules.check_rubric_coverage,
    rules.check_solutions_pass,
    rules.check_skeleton_fails,
    rules.check_mistakes_identified,
    rules.check_stored_mistakes,
    rules.check_kit_agreement,
    rules.check_calibration_freshness,
    rules.check_reference_reliability,
    rules.check_hidden_coverage,
    rules.check_leftover_stubs,
    rules.check_training_scores,
    rules.check_time_margin,
    rules.check_training_mistakes,
    *load_extensions(VALIDATION_RULES),
)


@dataclass(frozen=True)
class ValidationReport:
    """The outcome for the assignment `name`, which is valid if there are no `problems`."""

    name: str
    problems: list[str]
    notes: list[str]
    matrix: str  # Which checks catch which mistakes.
    summary: str


def validate_assignment(
    grader: Grader, assignment: Assignment, secret: str | None, edits: bool = False
) -> ValidationReport:
    """Apply RULES to `assignment` with `grader`.

    The reference trains on the seeds of the class's `secret`, and nothing trains if that is None. If `edits`, mutants
    of the reference are checked too.
    """
    context = ValidationContext(grader, assignment, secret, run_mutants=edits)
    for rule in RULES if assignment.reference_files else FILE_RULES:
        for message in rule(context):
            (context.problems if isinstance(message, Problem) else context.notes).append(str(message))
    problems = list(dict.fromkeys(context.problems))
    if not assignment.reference_files:
        note = "There is no reference, so only the rubric and the kit's files are checked."
        return ValidationReport(assignment.name, problems, [note], matrix="", summary="nothing was run")
    summary = (
        f"{len(context.get_check_results('reference'))} checks, {len(context.catalogue.mistakes)} mistakes, "
        f"{len(context.catalogue.solutions)} other correct solutions{'' if secret else ', training skipped'}"
    )
    return ValidationReport(assignment.name, problems, context.notes, _render_matrix(context), summary)


def _render_matrix(context: ValidationContext) -> str:
    """Return a table with a row for each mistake, and an X in the column of each check that it fails."""
    if not context.catalogue.mistakes:
        return ""
    checks = context.get_check_results("reference")
    width = max(map(len, context.catalogue.mistakes))
    titles = (f"{check.name} (hidden)" if check.hidden else check.name for check in checks)
    rows = [f"{number:>3}  {title}" for number, title in enumerate(titles, 1)]
    rows += ["", " " * width + "".join(f"{number:>3}" for number in range(1, len(checks) + 1))]
    for name in context.catalogue.mistakes:
        cells = ("  X" if check.status == "failed" else "  ." for check in context.get_check_results(name))
        rows.append(f"{name:<{width}}{''.join(cells)}")
    return "\n".join(rows)
