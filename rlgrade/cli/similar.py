"""`grade similar`, the command of the similarity feature."""

from collections.abc import Callable
from itertools import chain, permutations
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from rlgrade.cli.options import DEFAULT_OUTPUT, AssignmentOption, CourseOption, OutputOption, print_line
from rlgrade.errors import CommandError
from rlgrade.text import format_count

if TYPE_CHECKING:
    from rlgrade.course import Course
    from rlgrade.store.directory import OutputDirectory

MAX_GROUPS_PRINTED = 20


def find_similar_submissions(
    path: Annotated[
        Path | None,
        Parameter(
            help="The submissions, in any form that `grade` reads, or an output directory. By default, the class "
            "that was last graded into the output directory."
        ),
    ] = None,
    /,
    *earlier: Annotated[Path, Parameter(help="The submissions or output directories of earlier terms.")],
    assignment: AssignmentOption = None,
    output: OutputOption = DEFAULT_OUTPUT,
    roster: Annotated[
        Path | None, Parameter(help="The class list as a CSV file, for names and partners. It requires PATH.")
    ] = None,
    least: Annotated[
        float,
        Parameter(
            help="The minimum similarity strength to show. A lower value, such as 0.7, adds weaker pairs.",
            validator=validators.Number(gt=0),
        ),
    ] = 1,
    course: CourseOption = None,
) -> None:
    """Find submissions that share unusual code, and show them side by side in similar.html.

    It runs no student code and changes no score. The page can show the solution, so keep it from students.
    """
    from rlgrade.course import find_course
    from rlgrade.similarity.comparison import compare_submissions
    from rlgrade.similarity.inputs import read_current_submissions, read_earlier_submissions, read_graded_submissions
    from rlgrade.similarity.page import publish_similarity
    from rlgrade.store.directory import OutputDirectory

    if roster and not path:
        raise CommandError("--roster goes with a PATH. Without one, partners are those of the last grading.")
    for inner, outer in permutations([path, *earlier] if path else [], 2):
        if inner.resolve().is_relative_to(outer.resolve()):
            raise CommandError(f"{outer} includes {inner}, whose work would match itself. Give each term once.")
    selected_course, directory = find_course(course), OutputDirectory(output)
    bundles = selected_course.load_bundles(assignment, print)
    if path:
        current_term = read_current_submissions(path, bundles, roster, output)
    else:
        current_term = read_graded_submissions(directory, bundles)
    earlier_terms = (read_earlier_submissions(term_path, bundles, output) for term_path in earlier)
    comparisons = compare_submissions(selected_course, chain(current_term, *earlier_terms), least)
    publish_similarity(directory, comparisons, print)
    for comparison in comparisons:
        print(f"{comparison.assignment.name}: {comparison.summary}.")
        for group in comparison.groups[:MAX_GROUPS_PRINTED]:
            print_line(f"{group.strength:>14}  {comparison.describe(group)}")
        if comparison.too_short:
            print(f"Too short to tell a copy from chance: {format_count(len(comparison.too_short), 'submission')}.")
    print(f"Open {directory.similarity_page_path}")


def compare_graded_submissions(
    course: Course, directory: OutputDirectory, assignment_names: list[str], log: Callable[[str], None]
) -> None:
    """Write similar.html for the submissions to `assignment_names` that were last graded into `directory`."""
    from rlgrade.similarity.comparison import compare_submissions
    from rlgrade.similarity.inputs import read_graded_submissions
    from rlgrade.similarity.page import publish_similarity

    submissions = read_graded_submissions(directory, assignment_names)
    publish_similarity(directory, compare_submissions(course, submissions), log)
