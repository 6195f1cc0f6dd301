"""The results of jobs, which hold no points, and the requests for training runs."""

from typing import Annotated, Final, Literal, NamedTuple

from msgspec import Meta, field

from rlgrade.model.blockers import Blocker, BlockerName
from rlgrade.model.record import Record
from rlgrade.model.telemetry import TelemetrySample

BoundedInt = Annotated[int, Meta(ge=0, le=10**7)]  # For untrusted values, which a student's process reports.
ExitReason = Literal[
    "finished",  # The program ended by itself.
    "budget",  # The referee stopped it at the scenario's limit of episodes or steps.
    "decided",  # The referee stopped it because the rest could not change the score. See StopCondition.
    "timeout",  # It exceeded the time limit.
    "asleep",  # It exceeded the limit for sleeping or waiting.
    "crashed",  # It raised an exception, or its process died or exceeded another limit.
    "todo",  # It reached a stub. See `StudentFailure.is_todo`.
]
RunKind = Literal["marked", "spoiled", "mirrored", "plain", "probe"]  # Stored values. Use the constants below.
GRADED_RUN: Final = "marked"  # The run that is scored, with the seed's permutation.
ABLATED_RUN: Final = "spoiled"  # A repeat with the ablation or the yoked rewards that `RunId.variant` names.
ACTION_REVERSED_RUN: Final = "mirrored"  # A repeat with its actions reversed, or shifted if `RunId.variant` is set.
CONTROL_RUN: Final = "plain"  # A repeat with no permutation.
PROBE_RUN: Final = "probe"  # A run on the probe environment that `RunId.variant` names, for diagnostics.

_TODO_MESSAGE = "This part is still to do."


class SourceLocation(Record):
    """A line of the student's code."""

    file: str
    """The path of the file in the submission."""
    line: BoundedInt
    """The line number, from 1. In a notebook it counts from the start of the cell."""
    cell: BoundedInt = 0
    """The number of the notebook cell, from 1, or 0 in a script."""
    text: str = ""
    """The source text of the line."""
    span: tuple[BoundedInt, BoundedInt] | None = None
    """The start and end offsets of the part of `text` to highlight, or null."""
    role: Literal["", "raised", "hung", "faulty"] = ""
    """Why the line is shown: it `raised` an exception, it `hung` at the time limit, or it is `faulty`, which means
    that a small change to it passes the check."""

    def __str__(self) -> str:
        return f"{self.file}, cell {self.cell}, line {self.line}" if self.cell else f"{self.file}:{self.line}"


class StudentFailure(Record):
    """Why student code stopped: an exception, or an exceeded limit, which has no `kind`."""

    kind: str = ""
    message: str = ""
    location: SourceLocation | None = field(default=None, name="place")
    blocker: Blocker | None = field(default=None, name="obstacle")  # Set if the code may work on another computer.
    # Set if a library lacks this name or, if it is empty, refused a call. Another version of the library might not.
    library_interface: BlockerName | None = None
    raw_message: str | None = None  # `message` without rlgrade's additions, or None if there are none.

    @property
    def exception_message(self) -> str:
        """What Python, a library or the student's code put into the exception."""
        if self.raw_message is not None:
            return self.raw_message
        return self.message if self.kind else ""

    @property
    def is_todo(self) -> bool:
        """Whether a stub raised it. PyTorch raises the same exception type for real faults, with another message."""
        return self.kind == "NotImplementedError" and (not self.message or self.message.startswith("TODO"))

    def __str__(self) -> str:
        return ": ".join(filter(None, ("" if self.is_todo else self.kind, self.message))) or _TODO_MESSAGE


class SkippedCode(Record):
    """Student code that a training run continued without."""

    location: SourceLocation
    cause: StudentFailure  # Its `location` is where the error arose, such as an earlier import.
    is_caught: bool = False  # The student's own handler caught the error. Otherwise the grader skipped the statement.


class FailureSignature(Record, array_like=True):
    """What a check observed on one failing case, in a form that can be compared between submissions."""

    case: int
    symptom: str
    # The norm of a numeric result, two projections of it and, optionally, its cosine with the expected result.
    projection: tuple[float, ...] = ()


class CheckResult(Record):
    """The result of one check, with the details of its smallest failing case.

    The details of a hidden check come from an unscored case, if there is one, so a student may read them.
    """

    name: str
    title: str
    status: Literal["passed", "failed", "todo", "skipped", "error"]
    hidden: bool = False
    reason: str = ""
    inputs: dict[str, str] = {}
    expected: str = ""
    actual: str = field(default="", name="got")
    location: SourceLocation | None = field(default=None, name="place")
    advice: list[str] = []
    signatures: list[FailureSignature] = field(default=[], name="behaviour")
    blocker: Blocker | None = field(default=None, name="obstacle")  # Staff only: its detail can quote a hidden case.
    scored_result: "CheckResult | None" = field(default=None, name="marked")  # Staff only: on the scored hidden cases.
    error_location: SourceLocation | None = None  # The line that raised. `location` may be a faulty line instead.
    library_interface: BlockerName | None = None  # As in StudentFailure.

    def redact_details(self) -> "CheckResult":
        """Return the status of this hidden check, with all its details moved into `scored_result`."""
        reasons = {"passed": "", "todo": _TODO_MESSAGE, "skipped": "This check was skipped."}
        return CheckResult(
            name=self.name,
            title=self.title,
            status=self.status,
            hidden=True,
            reason=reasons.get(self.status, "The case is hidden, because it is scored."),
            signatures=self.signatures,
            blocker=self.blocker,
            scored_result=self,
        )


class MachineInfo(Record):
    """The machine and software that ran a job."""

    cpu: str
    """The type of CPU."""
    versions: dict[str, str]
    """The versions of rlgrade, Python and the libraries, by name."""
    engine: str = ""
    """A hash of the part of rlgrade that runs jobs."""


class SurvivingMutant(Record):
    """A mutant of a correct solution that passes every check."""

    location: SourceLocation = field(name="place")
    replacement: str = field(name="changed")  # The mutated statement.


class CheckSuiteResult(Record, tag="Checked"):
    """The results of all checks on one submission."""

    check_results: list[CheckResult] = field(name="outcomes")
    load_failures: list[StudentFailure] = field(default=[], name="abandoned")  # Of skipped top-level statements.
    output: str = ""  # What was printed before the first hidden check.
    cpu_seconds: float = 0
    machine: MachineInfo | None = None
    surviving_mutants: list[SurvivingMutant] = field(default=[], name="unnoticed")  # Only for `grade validate`.
    nominal_seconds: float | None = None  # What the time limits count, or None if it was not measured.

    @property
    def blockers(self) -> list[Blocker]:
        return [result.blocker for result in self.check_results if result.blocker]


class EvaluationResult(Record):
    """One evaluation in a run. Custom metrics read its attributes, so their names are public."""

    episodes: int  # The training episodes that began before it.
    steps: int
    value: float
    standard_error: float = field(default=0, name="error")  # Of `value`. It is 0 if the start states are fixed.
    returns: list[float] = []


class RunMetrics(Record):
    """The referee's record of a run. Custom metrics read its attributes, so their names are public."""

    steps: int = 0
    episodes: int = 0  # Those that began.
    # Of the episodes that count, in the order in which they were reset. The return of an abandoned episode is
    # penalized for its remaining steps, by `compute_penalized_returns` in referee/episodes.py.
    returns: list[float] = []
    ends: list[int] = []  # The step counts at which those ended, in increasing order.
    abandoned: int = 0  # How many of `returns` were not played to their end.
    uncounted: int = 0  # The first episode that was unfinished at the end, and those that began after it.
    evaluations: list[EvaluationResult] = []
    traces: dict[str, list[float]] = {}  # The traced value in each episode of the last evaluation, by its start.
    # Only in an output directory. By item id: the value of its custom metric, or the message of its failure.
    custom_metrics: dict[str, float | str | None] = field(default={}, name="measured")


class HotLine(Record):
    """A line of student code in which a run spent much of its time."""

    location: SourceLocation = field(name="place")
    call: str  # The library function that the line called, if any.
    seconds: Annotated[float, Meta(gt=0, le=1e7)]


class BudgetUse(Record):
    """The episodes and steps that a run played from one call site of `step`."""

    stack: list[SourceLocation]  # The student's frames, outermost first.
    episodes: int
    steps: int


class RunResult(Record, tag="Run"):
    """The result of one training run."""

    exit_reason: ExitReason = field(name="ending")
    metrics: RunMetrics = field(name="ledger")
    failure: StudentFailure | None = None
    hot_lines: list[HotLine] = field(default=[], name="hot")
    stdout: str = field(default="", name="output")
    stderr: str = field(default="", name="errors")
    cpu_seconds: float = 0
    replay: bytes = b""  # A WebP image of the frames of one episode.
    replaced_name: str = field(default="", name="replaced")  # Provided code that the program replaced. Self-reported.
    machine: MachineInfo | None = None
    telemetry: list[TelemetrySample] = field(default=[], name="vitals")
    called_checks: list[str] = []  # Only in the reference's runs: the checks on code that the run called.
    skipped: list[SkippedCode] = []
    budget_uses: list[BudgetUse] = []  # Empty after a failure. The last one was running at the end.
    nominal_seconds: float | None = None  # What the time limits count, or None if it was not measured.

    @property
    def is_timed_out(self) -> bool:
        return self.exit_reason in ("timeout", "asleep")

    @property
    def blockers(self) -> list[Blocker]:
        failures = [self.failure, *(code.cause for code in self.skipped)]
        return [failure.blocker for failure in failures if failure and failure.blocker]


class GraderFailure(Record, tag="GraderFailure"):
    """A job that the grader or the machine could not do. It is never cached, so the next grading tries again."""

    message: str


JobResult = CheckSuiteResult | RunResult | GraderFailure


class RunId(NamedTuple):
    """Identifies a run of one submission. It is stored as an array, so the order of its fields must never change.

    A graded run has only `scenario` and `seed`. The other fields describe a repeat with something changed.
    """

    scenario: str
    seed: int  # An index into the class's list of seeds.
    episodes: int = 0  # If nonzero, it overrides the scenario's budget.
    kind: RunKind = GRADED_RUN
    attempt: int = 0  # Later attempts keep the permutation, and have other random seeds.
    variant: str = ""  # The ablation, the change of actions, or the probe environment.
    steps: int = 0  # If nonzero, it overrides the scenario's budget.
    is_reference: bool = False  # The reference solution runs in place of the submission.


class StopCondition(Record):
    """A run continues only while its score in `item` is undecided, and could lie strictly between the bounds."""

    item: str
    lower_bound: float
    upper_bound: float


class RunRequest(NamedTuple):
    """A run that scoring needs."""

    id: RunId
    stop_condition: StopCondition | None = None  # Without one, the complete run is needed.


class SubmissionResults(Record):
    """The job results of one submission so far."""

    check_suite: CheckSuiteResult | GraderFailure | None = None
    runs: dict[RunId, RunResult | GraderFailure] = {}

    @property
    def check_results(self) -> list[CheckResult]:
        return self.check_suite.check_results if isinstance(self.check_suite, CheckSuiteResult) else []

    def list_results(self) -> list[CheckSuiteResult | RunResult]:
        """Return the results of the checks and of all runs, without the grader's failures."""
        results = self.check_suite, *self.runs.values()
        return [result for result in results if isinstance(result, CheckSuiteResult | RunResult)]

    def has_complete_run(self, run_id: RunId) -> bool:
        """Return whether the job of `run_id` has a result, and was not ended by a stop condition."""
        run = self.runs.get(run_id)
        return run is not None and not (isinstance(run, RunResult) and run.exit_reason == "decided")
