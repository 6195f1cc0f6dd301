"""Converting an exception to a `StudentFailure`, with its location, any blocker and any hint."""

import re
import traceback

from msgspec.structs import replace

from rlgrade.errors import is_raised_by_rlgrade
from rlgrade.model.job_results import StudentFailure
from rlgrade.sandbox.child.blockers import find_blocker, find_library_interface
from rlgrade.sandbox.child.compiler import StatementCompiler
from rlgrade.sandbox.child.hints import ARRAY_TO_SCALAR_HINT, find_hint

_ANSI_COLORS = re.compile(r"\x1b\[[\d;]*m")
# TensorFlow surrounds the cause of an error in a graph with the whole stack, ours included, and the names of nodes.
_GRAPH_DETAILS = re.compile(
    r"^Graph execution error:\n|^Detected at node .*\n(?:(?:  .*|<stack traces unavailable>)?\n)*"
    r"|\{\{function_node __inference_\S* |\n\t \[\[.*",
    re.MULTILINE,
)
# PyTorch's own advice would detach a loss from its gradient.
_MISLEADING_ADVICE = " Use tensor.detach().numpy() instead."
_MISSING_NAME = re.compile(r"(?:name|cannot import name|module '.*' has no attribute) '(\w+)'")


class StatementAborted(BaseException):
    """Aborts a top-level statement that starts an experiment while its module is being imported."""


class ExplainedError(Exception):
    """Carries a failure that is already explained, such as a statement that does not compile."""

    def __init__(self, failure: StudentFailure) -> None:
        self.failure = failure


def explain_error(
    error: BaseException, compiler: StatementCompiler, undefined_names: dict[str, StudentFailure]
) -> StudentFailure:
    """Return the failure to report for `error`, located in the files of `compiler`.

    `undefined_names` has the failure of each skipped statement by the names that it binds. It is reported instead of an
    error about such a name.
    """
    if isinstance(error, ExplainedError):
        return error.failure
    message = _GRAPH_DETAILS.sub("", _ANSI_COLORS.sub("", str(error))).replace(f"{compiler.directory}/", "").strip()
    missing_name = _MISSING_NAME.match(message)
    if missing_name and (cause := undefined_names.get(missing_name[1]) or undefined_names.get("*")):
        if cause.is_todo:
            return cause
        message = f"{cause.message} (so `{missing_name[1]}` was never defined)"
        return replace(cause, message=message, raw_message=cause.exception_message)
    kind = "MemoryError" if isinstance(error, MemoryError) else type(error).__name__
    locations = compiler.locate_traceback(error)
    failure = StudentFailure(
        kind="" if isinstance(error, StatementAborted) else kind,
        message=message.replace(_MISLEADING_ADVICE, "")[:1500],
        location=replace(locations[-1], role="raised") if locations else None,
        blocker=find_blocker(error),
        raw_message="" if is_raised_by_rlgrade(error) else None,
    )
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__) if compiler.is_student_code(frame.f_code)]
    if failure.is_todo and frames and (cause := undefined_names.get(frames[-1].f_code.co_qualname.partition(".")[0])):
        return cause if cause.blocker else failure  # The definition that would replace this stub was skipped.

    variables = frames[-1].f_globals | dict(frames[-1].f_locals) if frames else {}
    nodes = compiler.iter_nodes({location.file for location in locations})
    hint = find_hint(f"{kind}: {message}", locations[-1].text if locations else "", nodes, variables)
    if hint in ("", ARRAY_TO_SCALAR_HINT):  # The other hints are for code that fails with every version of a library.
        failure = replace(failure, library_interface=find_library_interface(error, compiler))
    if hint in failure.message:
        return failure
    return replace(failure, message=f"{failure.message}\n{hint}".lstrip(), raw_message=failure.exception_message)
