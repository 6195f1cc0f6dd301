"""What one `grade` command grades, given its options and the previous results in the output directory."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from rlgrade import __version__
from rlgrade.errors import CommandError
from rlgrade.files import compute_digest
from rlgrade.grading.grader import Grader
from rlgrade.jobs.machine import hash_engine
from rlgrade.lms.cohort import Cohort
from rlgrade.model.grading import GradingOptions
from rlgrade.model.job_results import MachineInfo
from rlgrade.model.results import ClassResults
from rlgrade.model.scenario import Profile

DEMO_SECRET = "demo"


@dataclass(frozen=True)
class GradeRequest:
    """The options of the command."""

    assignment: str | None = None
    profile: Profile = "quick"
    train: bool = True
    time_limit: float | None = None
    only: Sequence[str] = ()
    roster: Path | None = None
    worker_count: int | None = None
    cluster: str | None = None
    unconfined: bool = False
    new_seeds: bool = False
    rerun: bool = False


class GradingPlan:
    """The submissions `ids` of `cohort`, to be graded for `request` with `options` (by assignment) and `secret`.

    Raises CommandError if that would be inconsistent with the `previous` results.
    """

    def __init__(
        self,
        request: GradeRequest,
        cohort: Cohort,
        ids: list[str],
        options: dict[str, GradingOptions],
        secret: str,
        previous: ClassResults | None,
    ) -> None:
        self.request, self.cohort, self.ids, self.secret, self.previous = request, cohort, ids, secret, previous
        self.options = {name: options[name] for name in sorted({cohort.get_bundle(id).name for id in ids})}
        self.class_time_limit, self.appeal_time_limit = request.time_limit, None
        self.all_ids = set(ids)  # Everyone who will be in the results.
        self.is_partial = bool(previous and request.only)  # Whether the rest of the class keeps its results.
        if previous:
            self._validate_secret(previous)
        if previous and self.is_partial:
            self._validate_options(previous)
            # For part of a class, --time-limit grants an appeal.
            self.class_time_limit, self.appeal_time_limit = previous.time_limit, request.time_limit
            for name, assignment_options in self.options.items():
                self.options[name] = dataclasses.replace(assignment_options, time_limit=previous.time_limit)
            self.all_ids |= {result.id for result in previous.submissions}

    def build_summary(self, grader: Grader) -> ClassResults:
        """Return the class-wide fields of the results that `grader` will produce."""
        versions: dict[str, str] = {}
        for options in self.options.values():
            versions |= grader.get_job_context(options.bundle).machine.versions
        previous = self.previous
        # A grading without training keeps the hash, so that the next one that trains is compared with the last.
        secret_hash = _hash_secret(self.secret) if self.secret else previous.secret_hash if previous else ""
        summary = ClassResults(
            engine=__version__,
            profile=self.request.profile,
            time_limit=self.class_time_limit,
            confinement=grader.pool.confinement,
            secret_hash=secret_hash,
            machine=MachineInfo(grader.pool.cpu_type, versions, hash_engine()),
            submissions=[],
            missing=self.cohort.missing,
            not_downloaded=self.cohort.not_downloaded,
            unattributed=self.cohort.unattributed,
        )
        return self._merge_summary(summary, previous) if previous and self.is_partial else summary

    def _merge_summary(self, summary: ClassResults, previous: ClassResults) -> ClassResults:
        """Return `summary`, changed so that it is also true of the submissions that keep their `previous` results."""
        if previous.confinement == "none":
            summary = replace(summary, confinement="none")
        if self.all_ids <= set(self.cohort.ids):
            return summary
        return replace(  # The download has only part of the class.
            summary,
            missing=previous.missing,
            not_downloaded=previous.not_downloaded,
            unattributed=previous.unattributed,
        )

    def _validate_secret(self, previous: ClassResults) -> None:
        """Reject a changed secret, which changes training scores that students may have received."""
        if not self.secret or previous.secret_hash in ("", _hash_secret(self.secret), _hash_secret(DEMO_SECRET)):
            return
        if self.secret == DEMO_SECRET:
            raise CommandError("The output directory holds a real class's results. Name another directory with -o.")
        if self.is_partial:
            raise CommandError(
                "The rest of the class was graded with another secret. Restore it, or use another directory."
            )
        shares_assignment = any(result.assignment in self.options for result in previous.submissions)
        if shares_assignment and not self.request.new_seeds:
            raise CommandError(
                "The results in the output directory were graded with another secret, so training scores could change. "
                "Restore that secret, name another directory with -o, or pass --new-seeds to replace them."
            )

    def _validate_options(self, previous: ClassResults) -> None:
        if previous.profile != self.request.profile:
            raise CommandError(
                f"The rest of the class was graded with --profile {previous.profile}. Use that, or another directory."
            )
        if self.request.time_limit and not self.request.train:
            raise CommandError("--time-limit applies to training, which --no-train leaves out. Remove one of them.")


def _hash_secret(secret: str) -> str:
    return compute_digest(secret, "fingerprint")[:8]
