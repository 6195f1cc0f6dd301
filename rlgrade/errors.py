"""Errors that are not a student's fault."""

import dis


class CommandError(Exception):
    """The command cannot continue. The message gives the cause and the fix, and is printed without a traceback."""


class GraderError(Exception):
    """The grader or the machine failed during a job. The job is retried, and never scored."""


def is_raised_by_rlgrade(error: BaseException) -> bool:
    """Return whether `error` comes from a `raise` statement in rlgrade, and so has a message that rlgrade wrote."""
    entry = error.__traceback__
    while entry and entry.tb_next:
        entry = entry.tb_next
    if not entry or not str(entry.tb_frame.f_globals.get("__package__")).startswith("rlgrade"):
        return False
    return dis.opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]] == "RAISE_VARARGS"
