"""The code that runs in a student's kit: a pytest plugin, and `check` for notebooks."""

import shlex
import sys

from rlgrade.sandbox.child.loader import SubmissionLoader


def check(options: str = "") -> object:
    """In a notebook, run the kit's `pytest` with the command-line `options`, and show the report under the cell.

    It checks the files as they were last saved, and not what the notebook has in memory.
    """
    if any(
        isinstance(finder, SubmissionLoader) for finder in sys.meta_path
    ):  # This cell is part of the work being checked.
        return None

    from rlgrade.kit.jupyter import run_pytest

    return run_pytest(shlex.split(options))
