"""Imports a student's files without the sandbox."""

from pathlib import Path

from rlgrade.sandbox.child import gymnasium_patch
from rlgrade.sandbox.child.failures import StatementAborted
from rlgrade.sandbox.child.loader import SubmissionLoader


def skip_experiments(files: list[str]) -> None:
    """Abort any top-level statement of `files` that uses an environment, as the sandbox's loader does."""
    loader = SubmissionLoader(Path.cwd(), files, files, {}, lambda *message: None)

    def abort_if_importing() -> None:
        if loader.import_depth:
            raise StatementAborted

    gymnasium_patch.use_local_envs(abort_if_importing)
