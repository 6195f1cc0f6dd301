"""Explains which scores differ between two gradings, and why."""

from datetime import datetime

from rlgrade.files import write_atomically
from rlgrade.model.hashing import has_version_changed
from rlgrade.model.results import ClassResults, ItemResult, Result
from rlgrade.store.directory import OutputDirectory
from rlgrade.text import sanitize_text


def describe_changes(before: ClassResults, after: ClassResults) -> list[str]:
    """Return a line for each submission that differs from `before` to `after`, if those share an assignment."""
    if not {old.assignment for old in before.submissions} & {new.assignment for new in after.submissions}:
        return []
    old_results = {result.id: result for result in before.submissions}
    training_causes = ["the profile changed"] if before.profile != after.profile else []
    if before.secret_hash and after.secret_hash and before.secret_hash != after.secret_hash:
        training_causes.append("the secret changed, and with it the seeds")
    default_cause = "its code was run or scored again, with another outcome"
    if before.machine != after.machine:
        default_cause = "the machine or its libraries changed"
    lines = []
    for new in after.submissions:
        if (old := old_results.pop(new.id, None)) is None:
            lines.append(f"{new.id}: {_format_score(new)}, new in this grading.")
        elif explanation := _explain_difference(old, new, training_causes, default_cause):
            lines.append(f"{new.id}: {_format_score(old)} → {_format_score(new)}. {explanation}")
    absence = "not in this download. Its rows of marks.csv are kept."
    return lines + [f"{old.id}: was {_format_score(old)}, and is {absence}" for old in old_results.values()]


def log_changes(directory: OutputDirectory, changes: list[str]) -> None:
    """Append `changes` to changes.log in `directory`. results.json has only those of the last regrade."""
    if changes:
        path, timestamp = directory.path / "changes.log", f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}"
        lines = "".join(f"{timestamp}  {sanitize_text(change)}\n" for change in changes)
        write_atomically(path, (path.read_bytes() if path.exists() else b"") + lines.encode())


def _explain_difference(old: Result, new: Result, training_causes: list[str], default_cause: str) -> str:
    if old.assignment != new.assignment:
        return f"The work is now on {new.assignment}, and was on {old.assignment}."
    old_items, new_items = ({item.id: item for item in result.items} for result in (old, new))
    changes_by_cause: dict[str, list[str]] = {}
    for id in old_items | new_items:
        old_item, new_item = old_items.get(id), new_items.get(id)
        old_score, new_score = _format_item_score(old_item), _format_item_score(new_item)
        if not (old_item and new_item):
            cause = "the rubric changed"
        elif (old_score, old_item.max_score) != (new_score, new_item.max_score):
            cause = " and ".join(_list_causes(old, new, old_item, new_item, training_causes)) or default_cause
        else:
            continue
        changes_by_cause.setdefault(cause, []).append(f"{id} {old_score} → {new_score}")
    sentences = [f"{', '.join(changes)}: {cause}." for cause, changes in changes_by_cause.items()]
    if sum(penalty.points for penalty in old.penalties) != sum(penalty.points for penalty in new.penalties):
        sentences += _describe_penalties("No longer", old, new) + _describe_penalties("Now", new, old)
    if not sentences and _format_score(old) != _format_score(new):
        has_new_rubric = has_version_changed(old.rubric_version, new.rubric_version)
        return "The rubric changed." if has_new_rubric else "A flag was raised or settled."
    return " ".join(sentences)


def _list_causes(
    old: Result, new: Result, old_item: ItemResult, new_item: ItemResult, training_causes: list[str]
) -> list[str]:
    """Return the changes to the inputs of one item."""
    if old_item.is_training_skipped or new_item.is_training_skipped:
        return ["training was skipped" if new_item.is_training_skipped else "training was run"]
    if "error" in (old_item.status, new_item.status):
        return ["the grader had an error" if new_item.status == "error" else "the grader's error is gone"]
    has_same_work = old_item.content_hash == new_item.content_hash
    is_manual = old_item.has_manual_score or new_item.has_manual_score
    if is_manual and has_same_work and old_item.max_score == new_item.max_score:
        return ["its row of marks.csv changed"]
    causes = [] if has_same_work else ["the work changed"]
    if has_version_changed(old.rubric_version, new.rubric_version):
        causes.append("the rubric changed")
    if new_item.max_manual_score is None and has_version_changed(old.checks_version, new.checks_version):
        causes.append("the checks, provided code or calibration changed")
    if old_item.seeds or new_item.seeds:
        if old.time_limit != new.time_limit:
            time_limit = f"{new.time_limit:g} s" if new.time_limit else "the assignment's default"
            causes.append(f"the time limit is now {time_limit}{', on appeal' if new.before_appeal else ''}")
        causes += training_causes
    if not causes and old.decisions_hash != new.decisions_hash:
        return ["marks.csv changed"]
    return causes


def _describe_penalties(prefix: str, result: Result, other: Result) -> list[str]:
    """Return a sentence that starts with `prefix` for each penalty that `result` has and `other` lacks."""
    penalties = [penalty for penalty in result.penalties if penalty not in other.penalties]
    return [f"{prefix} a penalty of {penalty.points:g}: {penalty.reason.rstrip('.')}." for penalty in penalties]


def _format_score(result: Result) -> str:
    extra = f" + {result.extra:g} extra" if result.extra else ""
    return f"{result.score:g}{extra}" + (f" ({result.status})" if result.status != "complete" else "")


def _format_item_score(item: ItemResult | None) -> str:
    if item is None:
        return "absent"
    return item.status if item.status in ("pending", "error") else f"{item.score:g}"
