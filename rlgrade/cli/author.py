"""The commands that create, validate and release an assignment."""

import pkgutil
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from rlgrade.cli.options import (
    CourseOption,
    JobsOption,
    NameArgument,
    OptionalNameArgument,
    Profile,
    Switch,
    print_line,
)
from rlgrade.extensions import ASSIGNMENT_IMPORTERS


def list_assignments(*, course: CourseOption = None) -> None:
    """List each assignment of the course with its points, extra credit and title."""
    from rlgrade.course import find_course

    for name, spec in find_course(course).load_specs(print).items():
        points = f"{spec.sum_points():g}"
        if extra_points := spec.sum_points(extra=True):
            points += f" + {extra_points:g}"
        print(f"{name:<16} {points + ' points':<17} {spec.title}")


def start_assignment(
    name: Annotated[str, Parameter(help="The name of the new assignment.")],
    /,
    *,
    source: Annotated[
        str | None,
        Parameter(
            name="--from",
            help="A built-in assignment to copy, or an nbgrader or otter source notebook to import. By default, a "
            "small working example is created.",
        ),
    ] = None,
    course: Annotated[
        Path | None,
        Parameter(
            help="The course directory. By default, the course that contains the current directory, or else the "
            "current directory."
        ),
    ] = None,
) -> None:
    """Create an assignment, and a course if there is none."""
    from rlgrade.authoring.new import copy_built_in, create_assignment
    from rlgrade.course.courses import find_enclosing_course

    root = (course or find_enclosing_course(Path.cwd()) or Path.cwd()).resolve()
    if source is None:
        create_assignment(root, name)
        build_assignments(name, jobs=1, course=root)
    elif importer := ASSIGNMENT_IMPORTERS.get(Path(source).suffix.lower()):
        for line in pkgutil.resolve_name(importer)(root, name, Path(source).expanduser()):
            print_line(line)
        build_assignments(name, jobs=1, course=root)
    else:
        assignments = copy_built_in(root, name, source).assignments
        print(f"Copied {source} as {name}.")
        print("Its solution and hidden checks come with rlgrade, so they are public until you change the task.")
        if source != name and source in assignments:
            print(f"While {source} has the same skeleton, grade with `-a {name}`.")
    print(f"Edit assignments/{name}, reference/{name} and graders/{name} in {root}, then run `grade build {name}`.")


def build_assignments(
    name: OptionalNameArgument = None, /, *, jobs: JobsOption = None, course: CourseOption = None
) -> None:
    """Generate an assignment's derived files from its sources.

    These are the skeleton, the rubric table in the handout, the cases of the checks, and mistakes.json.
    """
    from rlgrade.authoring.build import build_assignment
    from rlgrade.authoring.trials import open_trial_grader
    from rlgrade.course import Assignment, find_course
    from rlgrade.extensions import BUILD_VALIDATORS, load_extensions

    selected_course = find_course(course)
    with open_trial_grader(selected_course, jobs) as grader:

        def build_one(assignment: Assignment) -> None:
            for validate in load_extensions(BUILD_VALIDATORS):
                validate(selected_course, assignment)
            build_assignment(grader, assignment)
            print(f"Built {assignment.name}.")

        selected_course.map_assignments(name, build_one)


def validate_assignments(
    name: OptionalNameArgument = None,
    /,
    *,
    no_train: Annotated[
        Switch, Parameter(help="Skip training, and the mutation test of the checks unless --edits is given.")
    ] = False,
    edits: Annotated[
        Switch, Parameter(help="List the mutants of the reference that pass every check, even with --no-train.")
    ] = False,
    jobs: JobsOption = None,
    course: CourseOption = None,
) -> int:
    """Test that an assignment accepts correct solutions and rejects wrong ones.

    It grades the reference, the skeleton, the catalogue and the baseline policies, prints which mistakes fail which
    checks, and tests that the kit agrees with the grader and leaks no solution. The exit code is 1 on any problem.
    """
    from rlgrade.authoring.scenarios import validate_scenarios
    from rlgrade.authoring.trials import open_trial_grader
    from rlgrade.authoring.validate import validate_assignment
    from rlgrade.cli.display import TerminalDisplay
    from rlgrade.course import Assignment, find_course

    selected_course = find_course(course)
    with TerminalDisplay() as display, open_trial_grader(selected_course, jobs, display.on_job_counts) as grader:
        secret = None if no_train else selected_course.load_secret()

        def validate_one(assignment: Assignment) -> bool:
            validate_scenarios(assignment.spec, assignment.public_dir)
            return display.print_validation(validate_assignment(grader, assignment, secret, edits or not no_train))

        return 0 if all(selected_course.map_assignments(name, validate_one)) else 1


def calibrate_thresholds(
    name: NameArgument,
    /,
    *,
    seeds: Annotated[
        int,
        Parameter(help="The number of training runs of each entry.", validator=validators.Number(gte=1, lte=1000)),
    ] = 12,
    seed_set: Annotated[
        int, Parameter(help="The set of seeds. After tuning the thresholds, measure on a set that you have not used.")
    ] = 0,
    entry: Annotated[
        list[str] | None,
        Parameter(help="Run only `reference` or this catalogue entry, and keep the other results. Repeatable."),
    ] = None,
    scenario: Annotated[
        list[str] | None, Parameter(help="Run only this scenario, and keep the other results. Repeatable.")
    ] = None,
    profile: Annotated[
        Profile, Parameter(help="The training profile. `full` is stored in its own file, and can take hours.")
    ] = "quick",
    jobs: JobsOption = None,
    course: CourseOption = None,
) -> int:
    """Measure how often the training thresholds fail correct solutions and pass programs that do not learn.

    It trains on seeds that no class uses, stores the results, and prints their spread and suggested thresholds.
    If the runs of an entry crash, nothing is stored for it and the exit code is 1.
    """
    from rlgrade.authoring.calibrate import CalibrationPlan, calibrate_assignment
    from rlgrade.authoring.trials import open_trial_grader
    from rlgrade.cli.display import TerminalDisplay
    from rlgrade.course import find_course

    selected_course = find_course(course)
    plan = CalibrationPlan(seeds, seed_set, profile, entry or (), scenario or ())
    with TerminalDisplay() as display, open_trial_grader(selected_course, jobs, display.on_job_counts) as grader:
        summary, crashes = calibrate_assignment(grader, selected_course[name], plan)
        if summary or not crashes:
            display.log(summary or f"{name} has no training to calibrate.")
        for crash in crashes:
            display.log(f"Problem: {crash}", "red")
    return 1 if crashes else 0


def release_assignment(
    name: NameArgument,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"], help="The directory of the kit.")] = Path("kit"),
    course: CourseOption = None,
) -> None:
    """Write the students' kit, or update one that is a git repository.

    The kit has no solution, hidden check or secret. It records this machine's Python and library versions, so
    release it on the machine that will grade.
    """
    from rlgrade.authoring.release import release_kit
    from rlgrade.course import find_course

    for line in release_kit(find_course(course)[name], output):
        print_line(line)


def write_autograder(
    name: NameArgument,
    /,
    *,
    output: Annotated[
        Path | None,
        Parameter(
            name=["--output", "-o"],
            help="The path of the zip, or a directory for NAME-autograder.zip. By default, the current directory.",
        ),
    ] = None,
    library: Annotated[
        list[str] | None, Parameter(help="Also install this library, at the version installed here. Repeatable.")
    ] = None,
    no_practice_run: Annotated[
        Switch, Parameter(help="Show students their public checks only, which saves one run for each scenario.")
    ] = False,
    leaderboard: Annotated[
        Switch,
        Parameter(
            help="Fill Gradescope's leaderboard. It shows results on the class's seeds, so use it only after "
            "submissions have closed."
        ),
    ] = False,
    course: CourseOption = None,
) -> None:
    """Write an autograder zip for Gradescope, and print the container size and timeout that it needs.

    The zip holds the solution and the course's secret, and always uses the `quick` profile. Write a new one
    whenever the assignment or the secret changes.
    """
    from rlgrade.course import find_course
    from rlgrade.gradescope.package import build_autograder_zip, format_setup_notes, write_private_file
    from rlgrade.gradescope.resources import estimate_resources

    selected_course = find_course(course)
    assignment = selected_course[name]
    resources = estimate_resources(assignment.bundle, not no_practice_run)
    secret = selected_course.load_secret()
    archive = build_autograder_zip(assignment, secret, resources, not no_practice_run, library or (), leaderboard)
    path = output or Path()
    if path.suffix.lower() != ".zip":
        path /= f"{name}-autograder.zip"
    write_private_file(path, archive)
    print(f"Wrote {path}. It holds the solution and the course's secret, so keep it from students.")
    print(resources, *format_setup_notes(assignment.spec, leaderboard), sep="\n")
