"""Verifying, with a test process, that this machine can confine student code."""

from contextlib import closing
from pathlib import Path

from rlgrade.errors import CommandError, GraderError
from rlgrade.sandbox.child.confine import Confinement, select_confinement
from rlgrade.sandbox.host.launch import ForkLauncher
from rlgrade.sandbox.host.program import Program
from rlgrade.sandbox.host.scratch import open_scratch_directory
from rlgrade.sandbox.host.session import SandboxSession, StudentError


def verify_confinement(private_paths: list[str], private_file: Path | None = None) -> Confinement:
    """Return the strongest confinement that keeps `private_paths` from student code.

    Raises CommandError if there is none, if a confined process does not start, or if it can read `private_file`.
    By default that is a new file outside the process's directory.
    """
    confinement = select_confinement(private_paths)
    try:
        with (
            open_scratch_directory() as root,
            closing(ForkLauncher(root, confinement, private_paths)) as launcher,
            closing(SandboxSession(launcher, root, Program({}, [], [], 256))) as session,
        ):
            (root / "private").touch(0o600)
            target = private_file or root / "private"
            session.call("import", "builtins").open(str(target))
    except StudentError:
        return confinement
    except GraderError as error:
        raise CommandError(f"Student code cannot be confined with {confinement}. {error}") from None
    raise CommandError(f"Student code cannot be confined with {confinement}: a test process read {target}.")
