"""The commands that grade a class and return its results."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from rlgrade.cli.options import (
    DEFAULT_OUTPUT,
    AssignmentOption,
    CourseOption,
    JobsOption,
    NoTrainOption,
    OutputOption,
    Profile,
    Switch,
    print_line,
)
from rlgrade.errors import CommandError


def grade_submissions(
    path: Annotated[
        Path,
        Parameter(help="An LMS download, or a directory with one directory, archive or file for each student."),
    ],
    /,
    *,
    assignment: AssignmentOption = None,
    output: OutputOption = DEFAULT_OUTPUT,
    jobs: JobsOption = None,
    no_train: NoTrainOption = False,
    profile: Annotated[
        Profile, Parameter(help="The training profile. `full` is the original experiment, and can take hours.")
    ] = "quick",
    only: Annotated[
        list[str] | None,
        Parameter(help="Grade only the submission with this id, and keep the roster and other results. Repeatable."),
    ] = None,
    time_limit: Annotated[
        float | None,
        Parameter(
            help="The time limit of each training run, in nominal seconds, in place of the assignment's. With "
            "--only it is recorded as an appeal, which later gradings apply while the student's code is unchanged.",
            validator=validators.Number(gt=0),
        ),
    ] = None,
    roster: Annotated[
        Path | None,
        Parameter(
            help="The class list as a CSV file, such as a Canvas gradebook or a Moodle worksheet. Submissions are "
            "matched to it, and students without one are listed."
        ),
    ] = None,
    course: CourseOption = None,
    cluster: Annotated[
        str | None, Parameter(help="Run the jobs on the Dask scheduler at this address, such as tcp://host:8786.")
    ] = None,
    unconfined: Annotated[
        Switch,
        Parameter(
            help="Run submissions without a sandbox, where none is available. They can then read and change "
            "everything that you can."
        ),
    ] = False,
    new_seeds: Annotated[
        Switch,
        Parameter(help="Replace results that were graded with another secret, and train the class on the new seeds."),
    ] = False,
    rerun: Annotated[
        Switch, Parameter(help="Run jobs again even if their results are stored. This can change scores.")
    ] = False,
) -> int:
    """Grade a class, and write the scores, the reports and the class page.

    Finished jobs are stored, so the same command resumes an interrupted grading and runs only what has changed.
    The exit code is 1 if a grader error left a submission without a score.
    """
    from rlgrade.cli.display import TerminalDisplay
    from rlgrade.course import find_course
    from rlgrade.grading.pipeline import grade_class
    from rlgrade.grading.plan import GradeRequest
    from rlgrade.store.directory import OutputDirectory

    request = GradeRequest(
        assignment, profile, not no_train, time_limit, only or (), roster, jobs, cluster, unconfined, new_seeds, rerun
    )
    with TerminalDisplay() as display:
        results = grade_class(path, find_course(course), OutputDirectory(output), request, display)
    return display.print_summary(results, output)


def run_demo(
    *names: Annotated[
        str,
        Parameter(
            help="The assignments whose sample classes are graded. By default, one from your course, or outside a "
            "course a small one that needs no extra."
        ),
    ],
    output: OutputOption = DEFAULT_OUTPUT,
    jobs: JobsOption = None,
    no_train: NoTrainOption = False,
    course: CourseOption = None,
) -> int:
    """Grade a sample class.

    The class is that of graders/NAME/demo.toml, which is also compared for similarity, or else the catalogue's
    [demo] entries. Only the course's code runs, so no sandbox is needed.
    """
    from rlgrade.cli.display import TerminalDisplay
    from rlgrade.cli.similar import compare_graded_submissions
    from rlgrade.course import BUILT_IN_COURSE, Course, find_course
    from rlgrade.course.catalogue import read_catalogue
    from rlgrade.course.demo_class import has_demo_class
    from rlgrade.grading.demo import DEMO_COURSE, describe_extras, grade_demo, select_default_assignment
    from rlgrade.grading.plan import GradeRequest
    from rlgrade.store.directory import OutputDirectory

    selected_course, demo_course = find_course(course), Course(DEMO_COURSE)
    directory = OutputDirectory(output)
    with TerminalDisplay() as display:
        if not course and selected_course.root == BUILT_IN_COURSE and set(names) <= demo_course.assignments.keys():
            display.log(describe_extras(selected_course))
            display.log(f"\nGrading the sample class in {DEMO_COURSE}, which needs no extra.")
            selected_course = demo_course
        assignments = [selected_course[name] for name in dict.fromkeys(names)]
        assignments = assignments or [select_default_assignment(selected_course, display.log)]
        names_with_class = [assignment.name for assignment in assignments if has_demo_class(assignment)]
        has_one_assignment = len(selected_course.assignments) == 1
        should_train = names or names_with_class or has_one_assignment or read_catalogue(assignments[0]).demo.train
        request = GradeRequest(train=bool(should_train) and not no_train, worker_count=jobs)
        results = grade_demo(selected_course, assignments, directory, request, display)
        if names_with_class:  # Catalogue entries are all near copies of the reference, so they are not compared.
            compare_graded_submissions(selected_course, directory, names_with_class, display.log)
    return display.print_summary(results, output)


def run_doctor(*, course: CourseOption = None) -> int:
    """Check that this machine can grade.

    It prints the course, the location of the secret, the libraries, each assignment's missing packages and the
    sandbox. The exit code is 1 if submissions cannot be confined.
    """
    from rlgrade.course import find_course
    from rlgrade.grading.doctor import check_machine

    return 0 if check_machine(find_course(course), print) else 1


def open_review(
    output: OutputOption = DEFAULT_OUTPUT,
    *,
    hide_names: Annotated[Switch, Parameter(help="Start with students' names replaced by codes.")] = False,
    port: Annotated[
        int,
        Parameter(help="The port to listen on. 0 selects a free one.", validator=validators.Number(gte=0, lte=65535)),
    ] = 0,
    no_browser: Annotated[Switch, Parameter(help="Print the page's address without opening a browser.")] = False,
) -> None:
    """Score manual items, confirm or clear flags, and override scores, in a browser.

    The page listens on 127.0.0.1 only, and needs the token in the printed address. Each decision is saved at once.
    """
    from rlgrade.review.server import run_review
    from rlgrade.store.directory import OutputDirectory

    run_review(OutputDirectory(output), print_line, port=port, hide_names=hide_names, browser=not no_browser)


def settle_pending(
    cause: Annotated[str, Parameter(help="The cause, as the class page names it, such as library:seaborn.")],
    /,
    *,
    output: OutputOption = DEFAULT_OUTPUT,
    reason: Annotated[
        str, Parameter(help="The reason that is stored with each verdict. Only staff see it.")
    ] = "The scores stand.",
) -> None:
    """Make the scores final for every submission that is pending for one cause. No score changes."""
    from rlgrade.store.bulk_decisions import settle_cause
    from rlgrade.store.directory import OutputDirectory

    settle_cause(OutputDirectory(output), cause, reason, print_line)


def advise_group(
    group: Annotated[
        str | None, Parameter(help="The group, as the class page names it. Without it, all groups are listed.")
    ] = None,
    text: Annotated[str | None, Parameter(help='The advice, in quotes. "" removes it.')] = None,
    /,
    *,
    output: OutputOption = DEFAULT_OUTPUT,
) -> None:
    """Add advice to the report of every student who fails in the same way.

    The advice changes no score. It survives a regrade, and also reaches students who later fail in that way.
    """
    from rlgrade.store.bulk_decisions import print_failure_clusters, set_advice
    from rlgrade.store.directory import OutputDirectory

    if group is None:
        print_failure_clusters(OutputDirectory(output), print_line)
    elif text is None:
        raise CommandError(f"Give the advice too, in quotes: grade advise {group} 'What to look at.'")
    else:
        set_advice(OutputDirectory(output), group, text, print_line)


def export_results(
    gradebook: Annotated[
        Path | None,
        Parameter(
            help="A freshly downloaded Canvas gradebook or Moodle worksheet. Without one, grades.csv is updated and "
            "the reports are packed."
        ),
    ] = None,
    /,
    *,
    output: OutputOption = DEFAULT_OUTPUT,
    assignment: Annotated[
        str | None,
        Parameter(name=["--assignment", "-a"], help="The assignment to export. Required if several were graded."),
    ] = None,
    column: Annotated[
        str | None,
        Parameter(help="The title or number of the Canvas column. By default, the assignment's title or name."),
    ] = None,
    extra: Annotated[
        Literal["add", "cap", "omit"],
        Parameter(help="Add extra credit to the score, cap the sum at the maximum, or omit it. Moodle always caps."),
    ] = "add",
    scale: Annotated[
        Switch,
        Parameter(help="Scale scores to the gradebook's maximum. Without it, a different maximum is an error."),
    ] = False,
) -> None:
    """Write the scores into a copy of your gradebook, and pack the reports for upload.

    Both files go into export/ in the output directory. A submission that is pending, has an error or is missing
    is listed, and its cell is left unchanged.
    """
    from rlgrade.lms.export import ExportOptions, export_grades
    from rlgrade.store.directory import OutputDirectory

    export_grades(OutputDirectory(output), gradebook, ExportOptions(assignment, column, extra, scale), print_line)
