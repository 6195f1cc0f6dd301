"""The instructor's overview of a class."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean, median

from rlgrade.model.overview import SimilaritySummary, StaffNotes
from rlgrade.model.results import ClassResults, ItemResult, Result
from rlgrade.reports.action_items import find_action_items, list_unscored_manual_items
from rlgrade.reports.clusters import FailureCluster, MistakeGroup, find_failure_clusters, group_by_mistake
from rlgrade.reports.rendering import TEMPLATE_DIRECTORY, format_points, render_page
from rlgrade.text import format_count

_BIN_COUNT = 10
_FILTER_LABELS = {
    "attention": "Needs attention",
    "complete": "Complete",
    "pending": "Pending",
    "error": "Grader error",
    "flagged": "Flagged",
    "late": "Late",
    "penalty": "With a penalty",
    "files": "Problem with files",
    "missing": "Submitted nothing",
}


@dataclass(frozen=True)
class AssignmentSummary:
    """The class's results on one assignment. The score statistics exclude submissions with a grader error."""

    name: str
    submission_count: int
    max_score: float
    median: float | None
    mean: float | None
    bins: list[Counter[str]]  # A histogram of scores. Each bin counts submissions by status.
    item_statistics: list[tuple[ItemResult, Counter[str]]]  # Each item's first result, and its counts by status.
    mistakes: list[MistakeGroup]
    clusters: list[FailureCluster]

    @property
    def max_bin_count(self) -> int:
        return max(status_counts.total() for status_counts in self.bins)


@dataclass(frozen=True)
class Badge:
    """A note in a submission's row."""

    label: str
    style: str  # A status, used as a CSS class.
    text: str = ""
    filter: str = ""  # The table filter that selects rows with this badge.


@dataclass(frozen=True)
class SubmissionRow:
    """One row of the table of submissions."""

    result: Result
    badges: list[Badge]
    mistake_ids: list[str]
    filters: set[str]


def render_class_page(
    results: ClassResults, notes: Mapping[str, StaffNotes] | None = None, similarity: SimilaritySummary | None = None
) -> str:
    """Return a self-contained HTML page on `results`, with each submission's `notes` and the `similarity` groups."""
    submissions = results.submissions
    notes = defaultdict(StaffNotes, notes or {})
    items = [item for result in submissions for item in result.items]
    action_items = find_action_items(results, similarity)
    attention_ids = {result.id for action in action_items for entry in action.entries for result in entry.results}
    rows = [_build_row(result, notes[result.id], result.id in attention_ids) for result in submissions]
    filter_counts = Counter(name for row in rows for name in row.filters)
    filter_counts.update(missing=len(results.missing), attention=len(results.missing))
    compared_hashes = similarity.compared if similarity else {}
    assignment_names = sorted({result.assignment for result in submissions})
    return render_page(
        TEMPLATE_DIRECTORY / "class.html",
        script=TEMPLATE_DIRECTORY / "table.js",
        results=results,
        action_items=action_items,
        summaries=[_summarize_assignment(name, submissions, notes) for name in assignment_names],
        rows=rows,
        filter_labels=_FILTER_LABELS,
        filter_counts=filter_counts,
        training_count=sum(notes[result.id].awaits_training for result in submissions),
        is_training_skipped=any(item.is_training_skipped for item in items),
        similarity=similarity,
        uncompared_count=sum(compared_hashes.get(result.id) != result.code_hash for result in submissions),
        has_leaderboard=any(item.leaderboard for item in items),
        reviewed_flags=[(result, flag) for result in submissions for flag in result.flags if flag.verdict],
        is_unconfined=results.confinement == "none",
    )


def _summarize_assignment(name: str, submissions: list[Result], notes: Mapping[str, StaffNotes]) -> AssignmentSummary:
    results = [result for result in submissions if result.assignment == name]
    scores = []
    bins: list[Counter[str]] = [Counter() for _ in range(_BIN_COUNT)]
    item_statistics: dict[str, tuple[ItemResult, Counter[str]]] = {}
    for result in results:
        for item in result.items:
            _, status_counts = item_statistics.setdefault(item.id, (item, Counter()))
            status_counts[item.status] += 1
        if result.status != "error":
            scores.append(result.score)
            index = int(_BIN_COUNT * result.score / (result.max_score or 1) + 1e-9)
            bins[min(max(index, 0), _BIN_COUNT - 1)][result.status] += 1
    return AssignmentSummary(
        name=name,
        submission_count=len(results),
        max_score=results[0].max_score,
        median=median(scores) if scores else None,
        mean=fmean(scores) if scores else None,
        bins=bins,
        item_statistics=list(item_statistics.values()),
        mistakes=group_by_mistake(results, notes),
        clusters=find_failure_clusters(results, notes),
    )


def _build_row(result: Result, notes: StaffNotes, needs_attention: bool) -> SubmissionRow:
    badges = list(dict.fromkeys(_build_badges(result, notes)))
    filters = {result.status, *(badge.filter for badge in badges if badge.filter)}
    if needs_attention:
        filters.add("attention")
    if any(flag.verdict != "cleared" for flag in result.flags):
        filters.add("flagged")
    mistake_ids = dict.fromkeys(mistake.id for item in result.items for mistake in item.mistakes)
    return SubmissionRow(result, badges, list(mistake_ids), filters)


def _build_badges(result: Result, notes: StaffNotes) -> Iterator[Badge]:
    file_problems = list(result.problems)
    for flag in result.flags:
        if flag.blocker and flag.blocker.affects_submission and flag.blocker.kind != "time":
            file_problems.append(flag.message)
        elif flag.verdict != "cleared":
            yield Badge(flag.blocker.cause if flag.blocker else flag.kind, "partial", flag.verdict)
    if file_problems:
        yield Badge("Files", "failed", " ".join(dict.fromkeys(file_problems)), "files")
    if notes.is_late:
        yield Badge("Late", "partial", filter="late")
    for penalty in result.penalties:
        yield Badge(f"−{format_points(penalty.points)}", "failed", penalty.reason, "penalty")
    if notes.awaits_training:
        yield Badge("Training pending", "pending")
    if unscored_count := len(list_unscored_manual_items(result)):
        yield Badge(f"{format_count(unscored_count, 'item')} to review", "pending")
    if any(item.has_content_changed for item in result.items):
        yield Badge("Changed since review", "pending")
