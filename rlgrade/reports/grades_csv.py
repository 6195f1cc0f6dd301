"""Writes the scores as grades.csv."""

from rlgrade.model.results import ClassResults, Result
from rlgrade.sheets import render_sheet

_HEADER = ("id", "names", "keys", "assignment", "status", "score", "max_score", "extra", "penalties", "so_far", "flags")


def format_grades_csv(results: ClassResults) -> bytes:
    """Return `results` with a row for each submission and a column for each item. Only final scores are filled in."""
    submissions = results.submissions
    item_keys = list(dict.fromkeys((result.assignment, item.id) for result in submissions for item in result.items))
    is_mixed = len({assignment for assignment, _ in item_keys}) > 1
    headings = [f"{assignment}/{item}" if is_mixed or item in _HEADER else item for assignment, item in item_keys]
    rows = [_build_row(result, item_keys) for result in submissions]
    return render_sheet([[*_HEADER, *headings], *rows])


def _build_row(result: Result, item_keys: list[tuple[str, str]]) -> list[str | float]:
    is_final = result.status == "complete"
    final_items = (item for item in result.items if item.status not in ("pending", "error"))
    item_scores = {(result.assignment, item.id): item.score for item in final_items}
    return [
        result.id,
        "; ".join(result.names),
        "; ".join(result.keys),
        result.assignment,
        result.status,
        result.score if is_final else "",
        result.max_score,
        result.extra if is_final else "",
        sum(penalty.points for penalty in result.penalties),
        "" if is_final else result.score,
        "; ".join(dict.fromkeys(flag.kind for flag in result.flags if flag.verdict != "cleared")),
        *(item_scores.get(key, "") for key in item_keys),
    ]
