"""A submission, as `rlgrade.submissions` assembles it from a student's files."""

from datetime import datetime, timedelta
from typing import Annotated

from msgspec import Meta, field

from rlgrade.model.blockers import Blocker
from rlgrade.model.decisions import Verdict
from rlgrade.model.hashing import hash_content
from rlgrade.model.job_results import SkippedCode
from rlgrade.model.late import FreeDayBalance
from rlgrade.model.record import Record
from rlgrade.model.scenario import Scenario

MAX_RECORD_BYTES = 200_000  # Of an encoded KitRecord.

LibraryName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9._-]{1,80}\Z")]
LibraryVersion = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9.!+_-]{1,80}\Z")]


class Flag(Record):
    """Something in a submission for a reviewer to confirm or clear."""

    kind: str
    """The kind of flag, such as `import` or `timeout`."""
    message: str
    """What was found."""
    is_suspicion: bool = field(default=False, name="suspicion")
    """Whether the student sees the flag only after it is confirmed."""
    verdict: Verdict = ""
    """The reviewer's verdict, or "" if there is none."""
    notice: str = ""
    """What the student reads instead of `message`, if that is for staff only."""
    blocker: Blocker | None = field(default=None, name="obstacle")
    """The cause that keeps the score pending, or null."""
    content_hash: str = field(default="", name="basis")
    """A hash of what a verdict on this flag applies to, by default the code. The verdict lapses if it changes."""
    pending_penalty: float = field(default=0, name="at_stake")
    """The points that confirming the flag would deduct, or 0. The submission is pending until there is a verdict."""
    subjects: list[str] = []
    """The paths, locations, names or ids that `message` quotes."""

    @property
    def item(self) -> str:
        """The name under which a verdict on it is recorded."""
        return f"flag:{self.kind}:{self.blocker.cause}" if self.blocker else f"flag:{self.kind}"

    @property
    def can_cost_points(self) -> bool:
        """Whether `[penalties]` applies. Of all blockers, only an access that the sandbox refuses breaks a rule."""
        return not self.blocker or self.blocker.kind == self.kind

    @property
    def student_message(self) -> str:
        return self.notice or self.message

    @property
    def is_visible(self) -> bool:
        """Whether the student's report shows it."""
        return self.verdict == "confirmed" or not (self.is_suspicion or self.verdict)


class Answer(Record):
    """The answer to a manual item. Manual scores store its hash, so the way that it is extracted must never change."""

    text: str = ""  # Markdown, not sanitized.
    files: dict[str, bytes] = {}  # Figures and attachments. The suffix gives the type.


class MoodleSource(Record):
    """The directory of a Moodle download that held a submission. Moodle delivers feedback files by its `id`."""

    name: str  # Of the student or the group.
    id: str  # A participant id or a group id. "Default group" has none.
    is_group: bool = False  # The roster has a group called `name`.


class KitRecord(Record):
    """What `pytest --hand-in` observed on the student's computer.

    It is untrusted, so it may make a score pending and never raise one. Only `versions` is ever displayed.
    """

    code_hash: str  # The digest of `Submission.program`.
    versions: Annotated[dict[LibraryName, LibraryVersion], Meta(max_length=100)] = {}
    passed_checks: list[str] = []
    completed_scenarios: list[str] = []  # Those that were trained with no exception in any run.
    error_locations: list[str] = []  # The lines of the student's code that raised an exception.


class Submission(Record):
    """One student's or team's work on one assignment."""

    id: str  # Unique in the class.
    assignment: str
    # The student's files, helper modules and data, under the assignment's file names. Empty if no file is usable.
    # Notebooks hold only plain Python, in cells that keep their numbers.
    files: dict[str, bytes]
    # The sandbox also gets small settings files and, if a notebook replaces NAME.py, its cells as NAME.py.ipynb.
    support_files: dict[str, bytes] = field(default={}, name="support")
    missing_files: list[str] = field(default=[], name="absent")  # Files other than code that every run needs.
    names: list[str] = []  # The authors, if the LMS, the roster or the files name them.
    # The gradebook identifiers of the authors: "canvas:ID", "moodle:PARTICIPANT", "sid:...", "email:...", "login:...".
    keys: list[str] = []
    hashes: dict[str, str] = {}  # The SHA-256 of each file as it was submitted.
    attachments: dict[str, bytes] = {}  # Reports and figures.
    answers: dict[str, Answer] = {}  # By item id. An unanswered item has no entry.
    originals: dict[str, bytes] = {}  # By path: the unmodified code, notebooks and settings, for reviewers.
    # The notebooks in `originals` that were searched for answers, each with the name of its skeleton.
    answer_notebooks: dict[str, str] = field(default={}, name="answered_in")
    notes: list[str] = []  # Adjustments that were made, such as using a renamed file.
    problems: list[str] = []  # Missing or unreadable files and syntax errors, with the cause.
    blockers: list[Blocker] = field(default=[], name="obstacles")  # Those that are found without running code.
    skipped: list[SkippedCode] = []  # Notebook magics that would have run code, and were removed.
    flags: list[Flag] = []
    canvas_file_id: str = field(default="", name="receipt")  # "USER_ATTACHMENT", by which Canvas accepts feedback.
    moodle: MoodleSource | None = None
    due: datetime | None = None  # The authors' deadline in the LMS, from which `late_by` counts.
    submitted: datetime | None = None  # Always with a time zone.
    late: bool = False  # The LMS labels it late.
    late_by: timedelta | None = None  # Set if the LMS gives a duration and no time.
    free_days: FreeDayBalance | None = None  # Set if the course has free days, and the whole class is being graded.
    kit_record: KitRecord | None = None  # Set if a kit packed exactly this code.

    @property
    def program(self) -> dict[str, bytes]:
        """All of the student's files that reach the sandbox."""
        return self.files | self.support_files

    @property
    def content_hashes(self) -> tuple[str, str]:
        """The hashes that an override or appeal may hold: of the code with its settings files, and (older) without."""
        code = self.files or repr(sorted(self.hashes.values()))
        settings = {name: data for name, data in self.support_files.items() if not name.endswith(".ipynb")}
        code_hash = hash_content(code)
        return hash_content(code, settings) if settings else code_hash, code_hash

    @property
    def pending_reason(self) -> str:
        """Why staff must inspect the files before the score is final, or ""."""
        return " ".join(blocker.detail for blocker in self.blockers if blocker.affects_submission)

    def list_missing_files(self, scenario: Scenario) -> list[str]:
        """Return the files that `scenario` needs and that were not submitted."""
        return self.missing_files + [name for name in scenario.required_files if name not in self.files]
