"""Lists what needs the instructor's attention, with the remedy for each."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rlgrade.model.overview import SimilaritySummary
from rlgrade.model.results import ClassResults, Result
from rlgrade.model.submission import Flag
from rlgrade.scoring.blockers import group_pending_by_cause
from rlgrade.text import format_count, format_list


@dataclass(frozen=True)
class ActionEntry:
    """One occurrence of an action item, with the submissions that it concerns."""

    text: str
    results: Sequence[Result] = ()
    anchor: str = ""  # Its anchor in similar.html.


@dataclass(frozen=True)
class ActionItem:
    """One kind of problem, and its occurrences."""

    id: str
    style: str  # A status, used as a CSS class.
    title: str
    remedy: str
    entries: list[ActionEntry]


def find_action_items(results: ClassResults, similarity: SimilaritySummary | None) -> list[ActionItem]:
    """Return the action items for `results` and `similarity`. Those that block a final score come first."""
    submissions, conflicts = results.submissions, list(map(ActionEntry, results.conflicts))
    action_items = [
        _report_grader_errors(submissions),
        *_report_blockers(results),
        *_report_flags(submissions),
        _report_outdated_scores(submissions),
        ActionItem("conflicts", "partial", "Conflicting manual scores", "Agree on one, and save it.", conflicts),
        _report_file_problems(submissions),
        _report_unknown_times(submissions),
        _report_similar_code(submissions, similarity),
        *_report_missing_work(results),
        _report_unscored_answers(submissions),
    ]
    return [action_item for action_item in action_items if action_item.entries]


def list_unscored_manual_items(result: Result) -> list[str]:
    """Return the titles of the items of `result` that are pending their first manual score."""
    return [
        item.title or item.id
        for item in result.items
        if item.status == "pending" and item.max_manual_score is not None and not item.has_manual_score
    ]


def _report_grader_errors(results: list[Result]) -> ActionItem:
    entries = []
    for result in results:
        if messages := [item.message for item in result.items if item.status == "error"]:
            entries.append(ActionEntry(messages[0], [result]))
    title = f"An error of the grader or the machine left {format_count(len(entries), 'submission')} without a score"
    return ActionItem("errors", "error", title, "Run the same command again: finished jobs are kept.", entries)


def _report_blockers(results: ClassResults) -> Iterator[ActionItem]:
    for cause, flagged in group_pending_by_cause(results).items():
        blocker = flagged[0][1].blocker
        assert blocker
        title = blocker.explanation.removesuffix(".") + (f": `{blocker.name}`" if blocker.name else "")
        remedy = f"{blocker.remedy} To make the current scores final, run `grade settle {cause}`."
        entries = [ActionEntry(flag.message, [result]) for result, flag in flagged]
        yield ActionItem(f"pending-{cause}", "pending", title, remedy, entries)


def _report_flags(results: list[Result]) -> Iterator[ActionItem]:
    """Yield an item for each kind of unreviewed flag. Suspicions and pending penalties come first."""
    flagged_by_kind: dict[str, list[tuple[Result, Flag]]] = defaultdict(list)
    serious_kinds = set()
    for result in results:
        for flag in result.flags:
            if not (flag.verdict or flag.blocker):
                flagged_by_kind[flag.kind].append((result, flag))
                if flag.is_suspicion or flag.pending_penalty:
                    serious_kinds.add(flag.kind)
    for kind in sorted(flagged_by_kind, key=lambda kind: (kind not in serious_kinds, kind)):
        remedy = "Confirm or clear it in `grade review`."
        if any(flag.is_suspicion for _, flag in flagged_by_kind[kind]):
            remedy += " The student sees it only if you confirm it."
        entries = [ActionEntry(flag.message, [result]) for result, flag in flagged_by_kind[kind]]
        yield ActionItem(f"flag-{kind}", "partial", f"Flag: {kind}", remedy, entries)


def _report_outdated_scores(results: list[Result]) -> ActionItem:
    entries = [
        ActionEntry(f"“{item.title or item.id}” {item.message}", [result])
        for result in results
        for item in result.items
        if item.has_manual_score and item.status == "pending"
    ]
    title = "Manual scores that need another review"
    return ActionItem("changed", "pending", title, "Save them again in `grade review`.", entries)


def _report_file_problems(results: list[Result]) -> ActionItem:
    entries = []
    for result in results:
        is_blocked = any(flag.blocker and flag.blocker.affects_submission and not flag.verdict for flag in result.flags)
        if result.problems and not is_blocked:  # A blocker has its own action item.
            entries.append(ActionEntry(" ".join(result.problems), [result]))
    remedy = "The submission was graded as it is. If you accept another copy, grade again."
    return ActionItem("problems", "failed", "Missing or invalid files", remedy, entries)


def _report_unknown_times(results: list[Result]) -> ActionItem:
    entries = [
        ActionEntry(penalty.reason, [result])
        for result in results
        for penalty in result.penalties
        if penalty.is_time_unknown and not result.needs_submission_time  # The others have a blocker.
    ]
    return ActionItem("untimed", "partial", "Late, with no time known", "Enter the time in `extensions.csv`.", entries)


def _report_similar_code(results: list[Result], similarity: SimilaritySummary | None) -> ActionItem:
    results_by_id = {(result.assignment, result.id): result for result in results}
    entries = []
    for group in similarity.groups if similarity else []:
        members = {member_id: results_by_id.get((group.assignment, member_id)) for member_id in group.ids}
        text = "Identical code." if group.identical else "Shared code."
        if external_ids := [member_id for member_id, result in members.items() if not result]:
            text += f" Also in the group: {format_list(external_ids)}."
        if class_members := list(filter(None, members.values())):
            entries.append(ActionEntry(text, class_members, group.anchor))
    return ActionItem("similar", "partial", "Similar code", "This is a reason to look, not proof of copying.", entries)


def _report_missing_work(results: ClassResults) -> Iterator[ActionItem]:
    title = "An attempt in Moodle is not in the download"
    remedy = "Moodle downloads only the latest attempt. Add the files that count to the download, and grade again."
    yield ActionItem("not-downloaded", "todo", title, remedy, list(map(ActionEntry, results.not_downloaded)))
    remedy = "The export leaves their scores unchanged."
    yield ActionItem("missing", "todo", "Submitted nothing", remedy, list(map(ActionEntry, results.missing)))
    title = "Files that belong to no submission"
    remedy = "If one is a student's work, put it with their files and grade again."
    yield ActionItem("unattributed", "todo", title, remedy, list(map(ActionEntry, results.unattributed)))


def _report_unscored_answers(results: list[Result]) -> ActionItem:
    counts = Counter(title for result in results for title in list_unscored_manual_items(result))
    entries = [ActionEntry(f"{format_count(count, 'answer')} to “{title}”") for title, count in counts.items()]
    return ActionItem("to-review", "pending", "Pending manual review", "Run `grade review`.", entries)
