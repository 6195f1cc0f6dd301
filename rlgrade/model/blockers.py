"""Blockers: causes of lost points that may not be the student's. A score that one lowered is pending review."""

from typing import Annotated, Literal

from msgspec import Meta

from rlgrade.model.record import Record

BlockerName = Annotated[str, Meta(pattern=r"\A\w{0,80}\Z")]
BlockerKind = Literal[
    "library",
    "library-version",
    "kit-mismatch",
    "python",
    "sandbox",
    "file",
    "encoding",
    "memory",
    "slow-statement",
    "skipped",
    "redefined",
    "schedule",
    "uncalibrated",
    "unreadable",
    "unused",
    "versions",
    "draft",
    "time",
    "late-days",
]

# For each kind: the explanation that the student reads, and the remedy that staff read.
_TEXTS: dict[BlockerKind, tuple[str, str]] = {
    "library": (
        "The code imports a module that the grader does not have.",
        "If it is a library, install it and grade again.",
    ),
    "library-version": (
        "The grader's version of a library refuses a name or a call that another version may accept.",
        "If the code works with a version that the kit installs, correct the line in their files and grade again.",
    ),
    "kit-mismatch": (
        "The code fails on the grader, and did not fail in that way in the kit that packed it.",
        "If the difference is not the student's fault, correct the line in their files and grade again.",
    ),
    "python": (
        "The code needs a newer Python than the grader has.",
        "Grade again under a newer Python.",
    ),
    "sandbox": (
        "The code uses the network, another program or a file outside its directory, which the grader does not allow.",
        "If that part is not needed, remove it from their files and grade again.",
    ),
    "file": (
        "The code uses a file or directory that does not exist on the grader.",
        "Add the file to their submission or correct the path, and grade again.",
    ),
    "encoding": (
        "A settings file is not saved as UTF-8, so the code may not read it as it did for its author.",
        "Save the file as UTF-8, and grade again.",
    ),
    "memory": (
        "The code asks for more memory than the grader allows.",
        "To allow more, raise `memory_mb` and grade again.",
    ),
    "slow-statement": (
        "A top-level statement was too slow on the grader.",
        "Move its slow part into a function in their files, and grade again.",
    ),
    "skipped": (
        "Part of the code was skipped in training.",
        "If training needs that part, correct it in their files and grade again.",
    ),
    "redefined": (
        "A later copy of the starter code overrides the student's own definition.",
        "Delete the later copy from their files, and grade again.",
    ),
    "schedule": (
        "Extra episodes moved the evaluations away from the episodes that are scored.",
        "Each report lists the evaluations. Score the item in `grade review`.",
    ),
    "uncalibrated": (
        "The threshold is an estimate: the reference solution has not been shown to reach it.",
        "Run `grade calibrate NAME --profile full` and grade again, or score the item in `grade review`.",
    ),
    "unreadable": (
        "Some of the files could not be read.",
        "Unpack or repair the files, and grade again.",
    ),
    "unused": (
        "Some work seems to be missing, and a file that might hold it was not used.",
        "If the file holds the work, rename or convert it and grade again.",
    ),
    "versions": (
        "There are several versions of the work.",
        "Keep only the one to be graded, and grade again.",
    ),
    "draft": (
        "The work was saved as a draft, and never submitted.",
        "Clear the flag if the draft counts. If it does not, remove it from the download and grade again.",
    ),
    "time": (
        "The late penalty depends on the exact submission time, which is not known.",
        "Enter the time under `submitted` in extensions.csv, or clear the flag to accept the current penalty.",
    ),
    "late-days": (
        "The late penalty depends on the free late days that earlier assignments have left, which are not known.",
        "Grade each earlier assignment with the same roster, or clear the flag to count the unknown days as unspent.",
    ),
}


class Blocker(Record):
    """A cause of lost points that may not be the student's, or an uncertainty about what was submitted."""

    kind: BlockerKind
    """The category of the cause."""
    detail: str = ""
    """What happened to this submission."""
    name: BlockerName = ""  # Untrusted, like `paths`: the student's process reports it.
    """What divides a kind into causes that are settled separately, such as the name of a missing library."""
    subjects: list[str] = []
    """The paths or values that it concerns. A verdict on a `held` flag lasts until these or the code change."""
    paths: list[str] = []
    """For the kind `file`, the paths that the exception names."""

    @property
    def cause(self) -> str:
        """The key that groups the submissions with this blocker, such as `library:seaborn`."""
        return f"{self.kind}:{self.name.lower()}" if self.name else self.kind

    @property
    def explanation(self) -> str:
        return _TEXTS[self.kind][0]

    @property
    def remedy(self) -> str:
        return _TEXTS[self.kind][1]

    @property
    def affects_submission(self) -> bool:
        """Whether the submitted files or their time are uncertain, so that even a full score is not final."""
        return self.kind in ("unreadable", "unused", "versions", "draft", "time", "late-days")
