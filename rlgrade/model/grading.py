"""A grading: its options, and the stored records from which a result can be computed again."""

from dataclasses import dataclass
from functools import cached_property

from msgspec import field
from msgspec.structs import replace

from rlgrade.model.blockers import Blocker
from rlgrade.model.bundle import Bundle
from rlgrade.model.calibration import Calibration
from rlgrade.model.job_results import CheckSuiteResult, GraderFailure, RunId, RunResult, SubmissionResults
from rlgrade.model.record import Record
from rlgrade.model.results import ItemStatus, Result, SeedScore
from rlgrade.model.scenario import Profile, Scenario
from rlgrade.model.submission import Flag, Submission


class FrozenItem(Record):
    """The automatic score that an earlier release gave an item, before any decision."""

    scenario: str  # Empty for an item of checks.
    message: str
    score: float = 0
    status: ItemStatus | None = None  # Without one, `score` decides it.
    seeds: list[SeedScore] = []
    median_seed: int | None = None
    is_unmeasured: bool = False
    blockers: list[Blocker] = []
    flags: list[Flag] = []  # Raised by its runs.
    suspicion: str = ""  # The message of a failed integrity check.
    control_score: float | None = None  # The score if `suspicion` is cleared, where that is not `score`.


class FrozenResult(Record):
    """What an earlier release computed. It replaces today's scoring rules, and decisions apply on top of it."""

    items: dict[str, FrozenItem] = {}  # By item id.
    flags: list[Flag] = []  # Without verdicts. The other fields name a flag by its `item`.
    penalties: dict[str, float] = {}  # The points that each flag costs if it is confirmed.
    charged_flags: list[str] = []  # These cost their penalty unless they are cleared.
    waived_flags: list[str] = []  # The release did not raise these blockers.


@dataclass(frozen=True)
class GradingOptions:
    """A bundle, and the settings with which it is graded."""

    bundle: Bundle
    profile: Profile = "quick"
    train: bool = True
    time_limit: float | None = None  # Overrides that of each scenario.
    selected_scenarios: tuple[str, ...] = ()  # If there are any, the other scenarios are skipped.
    practice_seed_count: int = 0  # Nonzero in a student's kit, where every seed counts.
    frozen: FrozenResult | None = None  # What an earlier release computed for the submission that is scored.
    is_stored: bool = False  # The bundle comes from an output directory, which is untrusted. Its code is never run.

    @cached_property
    def scenarios(self) -> dict[str, Scenario]:
        """The scenarios with `profile` and `time_limit` applied."""
        scenarios = self.bundle.spec.scenarios
        scenarios = {name: scenario.apply_profile(self.profile) for name, scenario in scenarios.items()}
        if self.time_limit:
            return {name: replace(scenario, time_limit=self.time_limit) for name, scenario in scenarios.items()}
        return scenarios

    @property
    def calibration(self) -> Calibration:
        return self.bundle.calibrations.get(self.profile, Calibration())


class TimeLimitResults(Record):
    """One submission's job results under one time limit."""

    time_limit: float | None
    check_suite: CheckSuiteResult | GraderFailure | None = field(name="checked")
    runs: list[tuple[RunId, RunResult | GraderFailure]]
    # A hash of the secret, and of whether the jobs were sandboxed. Empty if the jobs must run again.
    conditions_hash: str = field(default="", name="conditions")
    reference_hash: str = field(default="", name="reference")  # A hash of the reference solution.
    frozen: FrozenResult | None = None  # Set if an earlier release scored these results.


class GradingRecord(Record):
    """The options and job results of one submission: all that its score depends on, apart from decisions."""

    bundle_version: str = field(name="bundle")  # The bundle's key in the output directory.
    profile: Profile
    train: bool
    time_limit: float | None  # That of the class. An appeal adds an entry to `result_sets`.
    result_sets: list[TimeLimitResults] = field(name="trials")

    def get_job_results(self, time_limit: float | None) -> SubmissionResults:
        """Return the job results under `time_limit`. If no runs have that limit, it has only the checks."""
        for result_set in self.result_sets:
            if result_set.time_limit == time_limit:
                return SubmissionResults(result_set.check_suite, dict(result_set.runs))
        return SubmissionResults(self.result_sets[0].check_suite)

    def get_frozen_result(self, time_limit: float | None) -> FrozenResult | None:
        """Return the frozen result under `time_limit`. If no runs have that limit, it has no training items."""
        for result_set in self.result_sets:
            if result_set.time_limit == time_limit:
                return result_set.frozen
        if frozen := self.result_sets[0].frozen:
            return replace(frozen, items={id: item for id, item in frozen.items.items() if not item.scenario})
        return None


class GradedSubmission(Record):
    """A result, with the inputs from which it was computed."""

    options: GradingOptions
    submission: Submission
    job_results: SubmissionResults
    result: Result
