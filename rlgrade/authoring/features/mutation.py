"""The validation rules of the mutation feature: surviving mutants, and mislocated faults."""

import ast
from collections.abc import Iterator

from rlgrade.authoring.rules import Note, ValidationContext
from rlgrade.authoring.trials import build_submissions, get_trial_secret
from rlgrade.errors import CommandError
from rlgrade.grading.grader import load_reference_program
from rlgrade.jobs.jobs import CheckJob
from rlgrade.model.grading import GradingOptions
from rlgrade.model.job_results import CheckSuiteResult, GraderFailure, SourceLocation
from rlgrade.source import parse_statements

_MAX_LISTED_MUTANTS = 60


def check_mutants(context: ValidationContext) -> Iterator[Note]:
    """The checks should fail each mutant of the reference, and let fault localization find each mistake."""
    if context.run_mutants and context.get_check_results("reference"):
        yield from _find_surviving_mutants(context)
        yield from sorted(set(_find_mislocated_faults(context)))


def _find_surviving_mutants(context: ValidationContext) -> Iterator[Note]:
    grader, assignment = context.grader, context.assignment
    job = CheckJob(load_reference_program(assignment), find_surviving_mutants=True)
    result = grader.pool.submit(grader.get_job_context(assignment.bundle).setup, job).result()
    if isinstance(result, GraderFailure):
        raise CommandError(f"{assignment.name}: {result.message}")
    assert isinstance(result, CheckSuiteResult)
    mutants = list(result.surviving_mutants[:_MAX_LISTED_MUTANTS])
    mutants.sort(key=lambda mutant: (mutant.location.file, mutant.location.cell, mutant.location.line))
    for mutant in mutants:
        # Line numbers do not count the reference's markers, so the line is quoted instead.
        location = mutant.location
        yield Note(f"No check notices if `{location.text}` in {location.file} becomes `{mutant.replacement}`.")
    if omitted_count := len(result.surviving_mutants) - len(mutants):
        yield Note(f"{omitted_count} less likely mutants of the reference also pass every check.")


def _find_mislocated_faults(context: ValidationContext) -> Iterator[Note]:
    """Yield a note for each mistake whose report would blame a line of a function that the mistake leaves correct."""
    grader, assignment, mistakes = context.grader, context.assignment, context.catalogue.mistakes
    options = GradingOptions(assignment.bundle, train=False)
    submissions = build_submissions(assignment, mistakes)
    tasks = [
        grader.create_task(options, submission, get_trial_secret(), run_reference_jobs=False)
        for submission in submissions
    ]
    for task, results in grader.run_tasks(tasks):
        base_name = task.submission.id
        while base_name in mistakes:
            base_name = mistakes[base_name].base
        (base,) = build_submissions(assignment, [base_name])
        for location in (check.location for check in results.check_results if check.location):
            if location.role == "faulty" and is_in_unchanged_function(location, task.submission.program, base.program):
                yield Note(
                    f"Mistake `{task.submission.id}` would be shown `{location.text}` in {location.file}. It does not "
                    "change that function, so add a check that tests the function on its own."
                )


def is_in_unchanged_function(location: SourceLocation, files: dict[str, bytes], base_files: dict[str, bytes]) -> bool:
    """Return whether `location` in `files` is inside a function that is identical in `base_files`."""
    base_functions = {ast.dump(function) for _, function in _iter_functions(location.file, base_files)}
    for cell, function in _iter_functions(location.file, files):
        if cell == location.cell and function.lineno <= location.line <= (function.end_lineno or 0):
            return ast.dump(function) in base_functions
    return False


def _iter_functions(name: str, files: dict[str, bytes]) -> Iterator[tuple[int, ast.FunctionDef]]:
    """Yield each function of the file `name` in `files` with its cell number, outer functions first."""
    for statement in parse_statements(name, files[name]) if name in files else ():
        if isinstance(statement.node, ast.stmt):
            nodes = ast.walk(statement.node)
            yield from ((statement.cell, node) for node in nodes if isinstance(node, ast.FunctionDef))
