"""The parameters that several commands share, and a print function for untrusted text."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from rlgrade.text import sanitize_text

DEFAULT_OUTPUT = Path("results")

Switch = Annotated[bool, Parameter(show_default=False)]
NameArgument = Annotated[str, Parameter(help="The name of the assignment.")]
OptionalNameArgument = Annotated[str | None, Parameter(help="The name of the assignment. By default, all of them.")]
AssignmentOption = Annotated[
    str | None,
    Parameter(
        name=["--assignment", "-a"],
        help="The assignment that the submissions are for. By default it is detected from each submission's files.",
    ),
]
CourseOption = Annotated[
    Path | None,
    Parameter(
        name="--course",
        help="The course directory. By default, the course that contains the current directory, or else the "
        "built-in course.",
    ),
]
OutputOption = Annotated[
    Path,
    Parameter(name=["--output", "-o"], help="The output directory. Use a separate one for each assignment."),
]
JobsOption = Annotated[
    int | None,
    Parameter(
        name=["--jobs", "-j"],
        help="The number of worker processes. By default, as many as the cores and memory allow.",
        validator=validators.Number(gte=1),
    ),
]
NoTrainOption = Annotated[Switch, Parameter(help="Run the checks only. Items that need training stay pending.")]
Profile = Literal["quick", "full"]


def print_line(message: str) -> None:
    """Print `message`, which may contain a student's text, on one line and with control characters escaped."""
    print(sanitize_text(message).replace("\n", " "), flush=True)
