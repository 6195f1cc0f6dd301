"""The `grade` command.

Each subcommand imports the engine only when it runs, so that `--help` starts quickly. The manual's command reference
is generated from the docstrings and `Parameter` declarations of the subcommands.
"""

import inspect
import io
import sys
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from rlgrade import __version__
from rlgrade.cli import author, instructor, similar
from rlgrade.errors import CommandError
from rlgrade.text import sanitize_text

app = App(
    name="grade",
    help=f"{inspect.getdoc(instructor.grade_submissions)}\n\n"
    "Every command exits with 2 if its input is invalid or it cannot run, and with 130 if it is interrupted.",
    help_format="plaintext",
    version=__version__,
    suppress_keyboard_interrupt=False,
    default_parameter=Parameter(negative=""),  # No --no-scale beside --scale.
)
app.default(instructor.grade_submissions)
app.command(instructor.run_demo, name="demo")
app.command(instructor.run_doctor, name="doctor")
app.command(instructor.open_review, name="review")
app.command(instructor.settle_pending, name="settle")
app.command(instructor.advise_group, name="advise")
app.command(instructor.export_results, name="export")
app.command(similar.find_similar_submissions, name="similar")
app.command(author.list_assignments, name="list")
app.command(author.start_assignment, name="new")
app.command(author.build_assignments, name="build")
app.command(author.validate_assignments, name="validate")
app.command(author.calibrate_thresholds, name="calibrate")
app.command(author.release_assignment, name="release")
app.command(author.write_autograder, name="gradescope")


class _BrokenPipeTolerantFile(io.FileIO):
    """Discards output once the reader has exited, as `head` does, so that the command still finishes its work."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def run_command(arguments: list[str]) -> int:
    """Run `grade` with the command-line `arguments`, and return its exit code."""
    try:
        return app(arguments or ["--help"], print_error=False, exit_on_error=False, result_action="return_value") or 0
    except (CommandError, CycloptsError) as error:
        print(f"grade: {sanitize_text(str(error))}", file=sys.stderr)
        return 2


def main() -> None:
    """Run `grade` with `sys.argv`, and exit."""
    if not sys.stdout.isatty():
        output = io.BufferedWriter(_BrokenPipeTolerantFile(sys.stdout.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(output, sys.stdout.encoding, "backslashreplace", line_buffering=True)
    try:
        sys.exit(run_command(sys.argv[1:]))
    except KeyboardInterrupt:
        print("\nStopped. Finished jobs are kept: run the same command to resume.", file=sys.stderr)
        sys.exit(130)
