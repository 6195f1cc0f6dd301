"""Joins each rubric item with its score and the job results behind it."""

from dataclasses import dataclass

from rlgrade.model.grading import GradedSubmission
from rlgrade.model.item import Item
from rlgrade.model.job_results import CheckResult, RunId, RunResult
from rlgrade.model.results import Finding, ItemResult, SeedScore


@dataclass(frozen=True)
class ScoredRun:
    """A training run that counts towards an item."""

    seed_score: SeedScore
    run: RunResult

    @property
    def name(self) -> str:
        return f"Seed {self.seed_score.seed + 1}"


@dataclass(frozen=True)
class ItemSection:
    """What a report shows of one rubric item."""

    item: Item
    result: ItemResult
    check_results: list[CheckResult]  # Failures first.
    runs: list[ScoredRun]
    has_answer: bool  # The submission has something for a reviewer to read.

    @property
    def title(self) -> str:
        return self.item.title or self.item.id

    @property
    def is_final(self) -> bool:
        return self.result.status not in ("pending", "error")

    @property
    def is_unsuccessful(self) -> bool:
        """Whether the item is final and did not pass, even if it carries no points."""
        return self.is_final and self.result.status != "passed"

    @property
    def points_lost(self) -> float:
        return max(0, self.result.max_score - self.result.score)

    @property
    def findings(self) -> list[Finding]:
        """The diagnostic findings, unless the item passed and so needs no explanation."""
        return [] if self.result.status == "passed" else self.result.findings

    @property
    def is_expanded(self) -> bool:
        """Whether the section has more to show than its heading."""
        result = self.result
        has_review = bool(result.comment) or result.automatic_score is not None or result.has_content_changed
        is_routine = result.status in ("passed", "todo") or (result.status == "pending" and self.has_answer)
        return has_review or not is_routine or any(check.advice for check in self.check_results)

    @property
    def median_run(self) -> ScoredRun:
        return next(scored for scored in self.runs if scored.seed_score.seed == self.result.median_seed)

    def filter_checks(self, status: str) -> list[CheckResult]:
        """Return the item's check results that have `status`."""
        return [check for check in self.check_results if check.status == status]


def build_sections(graded: GradedSubmission) -> list[ItemSection]:
    """Return a section for each item of `graded`, in the rubric's order."""
    sections = []
    for result in graded.result.items:
        item = graded.options.bundle.spec.get_item(result.id)
        runs = [
            ScoredRun(seed_score, run)
            for seed_score in result.seeds
            if isinstance(run := graded.job_results.runs.get(RunId(item.scenario, seed_score.seed)), RunResult)
        ]
        checks = [check for check in graded.job_results.check_results if item.checks and item.matches_check(check.name)]
        checks.sort(key=lambda check: (check.status != "failed", check.hidden and not check.inputs))
        sections.append(ItemSection(item, result, checks, runs, item.id in graded.submission.answers))
    return sections
