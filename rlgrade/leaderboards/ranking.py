"""The value by which each submission is ranked on an item's leaderboard, and the ranking of a class."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

from msgspec.structs import replace

from rlgrade.model.grading import GradedSubmission, GradingOptions
from rlgrade.model.hashing import VERSION_LENGTH, hash_records
from rlgrade.model.item import METRICS_FILE, Item
from rlgrade.model.results import ItemResult, LeaderboardSpec, Result
from rlgrade.model.submission import Flag
from rlgrade.scoring.metrics import get_metric_name, select_median


@dataclass(frozen=True)
class LeaderboardEntry:
    """One row of a leaderboard."""

    rank: int
    pseudonym: str
    value: float


@dataclass(frozen=True)
class Leaderboard:
    """The ranking in one item. It is published, so it holds nothing that identifies a student."""

    title: str
    spec: LeaderboardSpec
    entries: list[LeaderboardEntry]


def add_leaderboard_value(graded: GradedSubmission, result: ItemResult) -> ItemResult:
    """Return `result`, an item of `graded`, with its leaderboard and, if its runs are accepted, its value there."""
    item = graded.options.bundle.spec.get_item(result.id)
    if not item.leaderboard or graded.options.practice_seed_count:
        return result
    is_automatic = result.status in ("passed", "partial", "failed") and result.seeds and not result.has_manual_score
    is_ranked = is_automatic and not any(map(_is_disqualifying, graded.result.flags))
    value = _compute_median_value(item, result) if is_ranked else None
    return replace(result, leaderboard=_make_spec(item, graded.options), leaderboard_value=value)


def build_leaderboards(results: Iterable[Result]) -> list[Leaderboard]:
    """Return a leaderboard for each ranked item in `results`. Each `LeaderboardSpec.version` gets its own."""
    headers: dict[tuple[str, str, str], tuple[str, LeaderboardSpec]] = {}
    values: dict[tuple[str, str, str], dict[str, float]] = {}
    for result in sorted(results, key=lambda result: (result.assignment, result.pseudonym)):
        for item in result.items:
            if item.leaderboard:
                key = result.assignment, item.id, item.leaderboard.version
                headers[key] = item.title, item.leaderboard
                values.setdefault(key, {})
                if result.pseudonym and item.leaderboard_value is not None:
                    values[key][result.pseudonym] = item.leaderboard_value
    return [Leaderboard(title, spec, _rank_values(spec, values[key])) for key, (title, spec) in headers.items()]


def _is_disqualifying(flag: Flag) -> bool:
    if flag.kind == "prior-knowledge":
        return flag.verdict != "cleared"
    return not flag.verdict and (flag.kind == "held" or flag.pending_penalty > 0)


def _compute_median_value(item: Item, result: ItemResult) -> float | None:
    """Round the median as the page displays it, so that values which look equal share a rank."""
    median = select_median(result.seeds, lambda seed: -inf if seed.value is None else item.orient_value(seed.value))
    return None if median.value is None else float(f"{round(median.value, 9):.6g}")


def _make_spec(item: Item, options: GradingOptions) -> LeaderboardSpec:
    spec = options.bundle.spec
    metric = item.metric, item.at_episode, item.window, item.allow_short, item.lower_is_better
    code = options.bundle.files[METRICS_FILE] if item.metric_function else b""
    return LeaderboardSpec(
        heading=spec.title,
        metric_name=get_metric_name(item),
        lower_is_better=item.lower_is_better,
        run_count=options.scenarios[item.scenario].seeds,
        version=hash_records((*metric, spec.scenarios[item.scenario]), code)[:VERSION_LENGTH],
    )


def _rank_values(spec: LeaderboardSpec, values: dict[str, float]) -> list[LeaderboardEntry]:
    """Equal `values` share a rank, and stay in the order of their pseudonyms."""
    entries: list[LeaderboardEntry] = []
    for pseudonym, value in sorted(values.items(), key=lambda entry: entry[1], reverse=not spec.lower_is_better):
        is_tied = entries and entries[-1].value == value
        entries.append(LeaderboardEntry(entries[-1].rank if is_tied else len(entries) + 1, pseudonym, value))
    return entries
