"""`grade new --from notebook.ipynb`: importing an nbgrader or otter source notebook."""

from collections.abc import Iterator
from pathlib import Path

from rlgrade.authoring.leaks import find_leaks
from rlgrade.authoring.new import add_assignment, validate_name
from rlgrade.course import Assignment
from rlgrade.course.courses import ASSIGNMENT_TREES
from rlgrade.files import write_tree
from rlgrade.importers.draft import Draft, generate_checks, render_checks_file
from rlgrade.importers.rubric import WRONG_VALUE, group_tests
from rlgrade.sandbox.host.scratch import open_scratch_directory
from rlgrade.text import format_count, format_list

NOTES_FILE, UNFINISHED_FILE = "import-notes.txt", "unfinished_checks.py"


def import_notebook(root: Path, name: str, path: Path) -> list[str]:
    """Add the notebook at `path` to the course at `root` as the assignment `name`, and return notes for its author.

    The course is not touched until all else has worked.
    """
    validate_name(root, name)
    draft = Draft(name, path)
    generate_checks(draft)
    group_tests(draft.tests)
    with open_scratch_directory() as directory:
        assignment = draft.write_course(directory, draft.tests)
        lines = [_summarize_points(assignment, path), *_list_errors(draft), *_list_notes(draft, assignment)]
        files = {NOTES_FILE: "\n".join([*lines, ""]).encode()}
        if unfinished := {name: check for test in draft.tests if test.error for name, check in test.checks.items()}:
            files[UNFINISHED_FILE] = render_checks_file(unfinished)
            lines.append(f"The checks that did not work are in graders/{name}/{UNFINISHED_FILE}, for you to fix.")
        write_tree(assignment.grader_dir, files)
        add_assignment(root, name, {tree: directory / tree / name for tree in ASSIGNMENT_TREES})
    return [*lines, f"This is also in graders/{name}/{NOTES_FILE}."]


def _summarize_points(assignment: Assignment, path: Path) -> str:
    items = assignment.spec.items
    checked_points = sum(item.points for item in items if item.checks)
    checks = format_count(sum(len(item.checks) for item in items), "check")
    total = assignment.spec.sum_points()
    return (
        f"Imported {path.name}: {format_count(total, 'point')}. {checked_points:g} are scored by {checks}, "
        f"which the reference passes, and {total - checked_points:g} by a reviewer."
    )


def _list_errors(draft: Draft) -> Iterator[str]:
    failed_tests = [test for test in draft.tests if test.error]
    if failed_tests:
        yield "Not imported as checks. A reviewer scores their points, with the test as the guide:"
    for test in failed_tests:
        yield f"  {test.location}: {test.error}"


def _list_notes(draft: Draft, assignment: Assignment) -> Iterator[str]:
    notes = list(draft.source.notes)
    for test in draft.tests:
        if test.error:
            continue
        warnings = [warning for check in test.checks.values() for warning in check.warnings]
        if test.grouped_with and test.passes_skeleton:
            warnings.append(f"The untouched skeleton passes it, so it counts together with {test.grouped_with.name}.")
        elif test.passes_wrong_solution:
            warnings.append(f"A solution whose every answer is {WRONG_VALUE} passes it.")
        notes += (f"{test.location}: {warning}" for warning in dict.fromkeys(warnings))
    if draft.provided_files:
        names = format_list(sorted(draft.provided_files), 50)
        notes.append(f"Students get these files from the notebook's directory: {names}.")
    for name in draft.missing_packages:
        notes.append(f"`{name}` is not installed. If the answers need it, install it and import the notebook again.")
    notes += find_leaks(assignment, assignment.public_files)
    if notes:
        yield "To review:"
    yield from (f"  {note}" for note in notes)
