"""The contents of `results.json`."""

from datetime import datetime
from typing import Literal

from msgspec import field

from rlgrade.files import compute_digest
from rlgrade.model.decisions import APPEAL_ITEM
from rlgrade.model.job_results import MachineInfo, SourceLocation
from rlgrade.model.late import LateDayUsage
from rlgrade.model.record import Record
from rlgrade.model.scenario import Profile
from rlgrade.model.submission import Flag

ItemStatus = Literal["passed", "partial", "failed", "todo", "skipped", "pending", "error"]


class SeedScore(Record):
    """The score of one run that counted."""

    seed: int
    """The index of the run's seed, from 0."""
    value: float | None
    """The run's metric, less any correction for selection bias, or null if the run gave none."""
    score: float
    """The points that the run earns."""
    message: str
    """The explanation of the score."""
    remark: str = ""
    """The part of `message` that follows the metric's value."""
    max_score: float | None = field(default=None, name="most")
    """If the run was stopped because it could not change the median, the most that it could have earned.
    `score` is then the least."""

    @property
    def score_text(self) -> str:
        return f"{self.score:g}" if self.max_score is None else f"{self.score:g} to {self.max_score:g}"


class Mistake(Record):
    """A known mistake that was recognized in a submission."""

    id: str
    """The mistake's name in the catalogue, or the group that the advice was written for."""
    advice: str
    """What the student is told."""
    checks: list[str]
    """The checks that showed it."""


class Plot(Record):
    """One telemetry series of a run."""

    title: str
    """The name of the plotted quantity."""
    x_name: str
    """The label of the x axis."""
    student: list[tuple[float, float]] = field(name="own")
    """The student's series, as [x, y] points."""
    reference: list[tuple[float, float]] = []
    """The reference solution's series, if it is known."""


class Finding(Record):
    """A likely reason why a training item lost points."""

    kind: str
    """The stable name of the finding, such as `no-updates`."""
    title: str
    """The cause, in a few words."""
    message: str
    """What was observed, with its values."""
    advice: str = ""
    """What the student can try."""
    location: SourceLocation | None = field(default=None, name="place")
    """The relevant line of the student's code, or null."""
    plot: Plot | None = None
    """A plot that shows it, or null."""


class LeaderboardSpec(Record):
    """What a leaderboard ranks."""

    heading: str
    """The assignment's title."""
    metric_name: str = field(name="measure")
    """The name of the ranked metric."""
    lower_is_better: bool
    """Whether the lowest value ranks first."""
    run_count: int = field(name="runs")
    """The number of runs whose median is ranked."""
    version: str
    """A hash of the scenario and the metric. Only values with the same version are compared."""


class ItemResult(Record, kw_only=True):
    """The result of one rubric item."""

    id: str
    """The item's id in the rubric."""
    status: ItemStatus
    """The item's status. `todo` means not attempted, `skipped` that a required item did not pass, `pending` that it
    needs a reviewer or a run, and `error` that the grader failed."""
    score: float = 0
    """The points earned."""
    max_score: float
    """The item's `points` in the rubric."""
    message: str = ""
    """The explanation of the score."""
    title: str = ""
    """The item's title in the rubric."""
    extra: bool = False
    """Whether the item is extra credit."""
    mistakes: list[Mistake] = []
    """The known mistakes that were recognized."""
    findings: list[Finding] = []
    """Likely reasons why a training item lost points, the likeliest first."""
    seeds: list[SeedScore] = []
    """The runs that counted."""
    median_seed: int | None = None
    """The `seed` of the run whose score is the item's, or null."""
    thresholds: list[tuple[float, float]] = field(default=[], name="rungs")
    """The [threshold, points] pairs that applied, with any baseline added."""
    is_training_skipped: bool = field(default=False, name="left_out")
    """Whether the item's training was skipped, as with `--no-train`."""
    comment: str = ""
    """The reviewer's comment."""
    automatic_score: float | None = field(default=None, name="automatic")
    """The automatic score that a reviewer overrode, or null."""
    max_manual_score: float | None = field(default=None, name="by_hand")
    """The most that a reviewer can give, or null if the item is scored automatically."""
    content_hash: str = field(default="", name="basis")
    """A hash of the code or answer that a manual score on this item applies to."""
    has_manual_score: bool = field(default=False, name="marked")
    """Whether a reviewer gave the score."""
    has_content_changed: bool = field(default=False, name="changed")
    """Whether the code or answer has changed since the reviewer scored it."""
    leaderboard: LeaderboardSpec | None = field(default=None, name="contest")
    """What the item's leaderboard ranks, or null if it has none."""
    leaderboard_value: float | None = field(default=None, name="standing")
    """This submission's value on the leaderboard, or null if it is not ranked."""


class Penalty(Record):
    """A deduction for lateness or for a flag."""

    reason: str
    """Why the points are deducted."""
    points: float
    """The points deducted."""
    is_time_unknown: bool = field(default=False, name="untimed")
    """Whether it is for a late submission whose time is unknown."""
    flag: str = ""
    """The flag that it is for, such as `flag:import`, or "" for lateness."""


class PreAppealResult(Record):
    """The result under the class's time limit, where an appeal granted another."""

    status: str
    """The submission's status without the appeal."""
    score: float
    """Its regular points without the appeal."""
    extra: float
    """Its extra credit without the appeal."""
    time_limit: float | None
    """The class's time limit in nominal seconds, or null if it was the assignment's own."""
    report: str
    """The path of the report without the appeal, relative to the output directory."""


class Result(Record, kw_only=True):
    """The result of one submission."""

    id: str
    """The submission's id, which is unique in the class."""
    assignment: str
    """The assignment's name."""
    status: Literal["complete", "pending", "error"]
    """`complete` if the score is final, `pending` if it needs a reviewer or a run, or `error` if the grader failed."""
    score: float
    """The regular points so far, less penalties."""
    max_score: float
    """The total points of the regular items."""
    extra: float = 0
    """The extra credit earned, which `score` excludes."""
    max_extra: float = 0
    """The total points of the extra-credit items."""
    report: str = ""
    """The path of the student's report, relative to the output directory."""
    items: list[ItemResult]
    """The result of each item, in the rubric's order."""
    flags: list[Flag] = []
    """The flags that were raised, with their verdicts."""
    penalties: list[Penalty] = []
    """The deductions that were applied."""
    names: list[str] = []
    """The authors' names."""
    keys: list[str] = []
    """The identifiers of everyone who gets the score, such as `canvas:ID`, `sid:NUMBER` or `email:ADDRESS`."""
    problems: list[str] = []
    """Missing or unreadable files and syntax errors."""
    code_hash: str = field(default="", name="files")
    """A hash of the student's code and settings files."""
    rubric_version: str = field(default="", name="rubric")
    """A hash of the items, penalties, deadline and rules, and of the scenarios' seed counts, budgets and limits."""
    checks_version: str = field(default="", name="checks")
    """A hash of the course's checks, provided code and calibration."""
    decisions_hash: str = field(default="", name="decisions")
    """A hash of the manual scores, verdicts, appeal and extension on this submission."""
    submitted: datetime | None = None
    """The submission time, or null if it is unknown."""
    late_days: LateDayUsage | None = None
    """The free late days that it uses, or null if the course has none."""
    time_limit: float | None = None
    """The time limit of a run in nominal seconds, or null if it was the assignment's own."""
    before_appeal: PreAppealResult | None = None
    """The result without the appeal, or null if there is no appeal."""
    cpu_seconds: float = 0
    """The CPU seconds used by the checks and by the runs that counted."""
    nominal_seconds: float | None = None
    """The same work in nominal seconds, which time limits count, or null if any of it was not measured in those."""
    pseudonym: str = ""
    """The submission's name on leaderboards."""

    @property
    def needs_submission_time(self) -> bool:
        return any(flag.blocker and flag.blocker.kind == "time" and not flag.verdict for flag in self.flags)

    def get_content_hashes(self) -> dict[str, str]:
        """Return the content hash for each `ManualScore.item` that a decision on this result could have."""
        hashes = {item.id: item.content_hash for item in self.items} | {APPEAL_ITEM: self.code_hash}
        for flag in self.flags:
            hashes.setdefault(f"flag:{flag.kind}", self.code_hash)
            hashes[flag.item] = flag.content_hash or self.code_hash
        return hashes


class ClassResults(Record, kw_only=True):
    """The top-level object of `results.json`. Later releases may add keys."""

    format: int = 1
    """The version of this layout. It rises if a key changes its meaning, and earlier releases then refuse the file."""
    engine: str
    """The version of rlgrade that graded the class."""
    profile: Profile = "quick"
    """The profile in which the class was graded."""
    time_limit: float | None = None
    """The value of `--time-limit` in nominal seconds, or null if it was not given."""
    confinement: str
    """How student code was sandboxed, or `none`."""
    secret_hash: str = field(default="", name="seeds")
    """A hash of the course's secret, which shows whether two gradings used the same seeds."""
    machine: MachineInfo | None = None
    """The machine that graded the class."""
    submissions: list[Result]
    """The results, sorted by id."""
    missing: list[str] = []
    """The students on the roster who submitted nothing."""
    not_downloaded: list[str] = []
    """The students whose attempt is in the Moodle worksheet but not in the download, such as a reopened one."""
    unattributed: list[str] = []
    """The files that belong to no submission."""
    changes: list[str] = []
    """A line for each submission whose scores differ from the previous grading, with the cause."""
    conflicts: list[str] = []
    """A line for each manual score that is in effect although another reviewer gave a different one."""

    @property
    def conditions_hash(self) -> str:
        """A hash of the secret, and of whether the class was graded in a sandbox."""
        return compute_digest(self.secret_hash, "unconfined" if self.confinement == "none" else "confined")
