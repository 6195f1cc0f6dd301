"""Writes similar.html, which shows each group's pairs side by side, and links it from the class page."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from rlgrade.files import write_atomically
from rlgrade.model.overview import SimilarGroup, SimilaritySummary
from rlgrade.reports.rendering import render_page
from rlgrade.similarity.comparison import AssignmentComparison
from rlgrade.similarity.pairs import PairMember, SimilarPair
from rlgrade.similarity.tokens import SourceLine, TokenizedCode
from rlgrade.store.directory import LogFunction, OutputDirectory
from rlgrade.store.history import DecisionHistory
from rlgrade.store.publish import load_class_results, write_class_page
from rlgrade.store.sync import open_database

_MAX_DISPLAYED_PAIRS, _MAX_SHARED_LINES = 50, 400
_CONTEXT_LINES = 2
_DEFINITION = re.compile(r"\s*((?:def|class)\s+\w+)")


class DisplayedLine(NamedTuple):
    source: SourceLine
    token_ids: tuple[int, ...]
    css_class: str  # "shared", "provided" or "".


class CodeExcerpt(NamedTuple):
    """Consecutive lines within one definition."""

    location: str
    lines: list[DisplayedLine]


def publish_similarity(directory: OutputDirectory, comparisons: list[AssignmentComparison], log: LogFunction) -> None:
    """Write the page and the summary of `comparisons` into `directory`, and update its class page."""
    with directory.lock_for_grading(log):
        write_atomically(directory.similarity_page_path, render_similarity_page(comparisons).encode(errors="replace"))
        write_atomically(directory.similarity_path, msgspec.json.encode(_summarize_comparisons(comparisons)))
        if directory.database_path.exists():
            with open_database(directory, log) as database, database.transaction():
                if results := load_class_results(database, DecisionHistory(database.list_decisions())):
                    write_class_page(directory, database, results)


def render_similarity_page(comparisons: list[AssignmentComparison]) -> str:
    """Return the HTML page for `comparisons`."""
    return render_page(
        Path(__file__).with_name("similar.html"),
        comparisons=comparisons,
        format_anchor=_format_anchor,
        align_excerpts=_align_excerpts,
        count_displayed_pairs=_count_displayed_pairs,
        max_displayed_pairs=_MAX_DISPLAYED_PAIRS,
        max_shared_lines=_MAX_SHARED_LINES,
    )


def _summarize_comparisons(comparisons: list[AssignmentComparison]) -> SimilaritySummary:
    groups, content_hashes = [], {}
    for comparison in comparisons:
        for submission in comparison.current_submissions + comparison.without_code:
            content_hashes[submission.id] = submission.content_hash
        for number, group in enumerate(comparison.groups, 1):
            ids = [comparison.submissions[member].id for member in group.members]
            anchor = _format_anchor(comparison, number)
            groups.append(SimilarGroup(anchor, comparison.assignment.name, ids, group.is_identical))
    return SimilaritySummary(groups, content_hashes)


def _format_anchor(comparison: AssignmentComparison, group_number: int) -> str:
    return f"{comparison.assignment.name}-{group_number}"


def _count_displayed_pairs(comparison: AssignmentComparison) -> int:
    """Return how many pairs of each group show their code, so that a large group does not displace the others."""
    sizes = [len(group.pairs) for group in comparison.groups]
    limits = range(_MAX_DISPLAYED_PAIRS, 0, -1)
    return next((limit for limit in limits if sum(min(limit, size) for size in sizes) <= _MAX_DISPLAYED_PAIRS), 1)


def _align_excerpts(comparison: AssignmentComparison, pair: SimilarPair) -> Iterator[tuple[str, str, list]]:
    """Match each excerpt of `pair` with the most similar one opposite. Yield both locations, and the aligned lines."""
    lefts, rights = (
        _extract_excerpts(comparison.submissions[member.index].code, member) for member in (pair.first, pair.second)
    )
    left_ngrams, right_ngrams = list(map(_list_ngrams, lefts)), list(map(_list_ngrams, rights))
    overlaps = {(i, j): len(left_ngrams[i] & right_ngrams[j]) for i in range(len(lefts)) for j in range(len(rights))}
    matches: dict[int, int] = {}
    for i, j in sorted(filter(overlaps.get, overlaps), key=lambda key: -overlaps[key]):
        if i not in matches and j not in matches.values():
            matches[i] = j
    empty = CodeExcerpt("", [])
    aligned = [(left, rights[matches[i]] if i in matches else empty) for i, left in enumerate(lefts)]
    aligned += ((empty, right) for j, right in enumerate(rights) if j not in matches.values())
    for left, right in aligned:
        left_ids, right_ids = ([line.token_ids for line in excerpt.lines] for excerpt in (left, right))
        opcodes = SequenceMatcher(None, left_ids, right_ids, autojunk=False).get_opcodes()
        rows = [row for _, i1, i2, j1, j2 in opcodes for row in zip_longest(left.lines[i1:i2], right.lines[j1:j2])]
        yield left.location, right.location, rows


def _list_ngrams(excerpt: CodeExcerpt) -> set[tuple[int, ...]]:
    """Return the 6-grams of the tokens of `excerpt`, ignoring line breaks."""
    token_ids = [token_id for line in excerpt.lines for token_id in line.token_ids]
    return {tuple(token_ids[start : start + 6]) for start in range(len(token_ids))}


def _extract_excerpts(code: TokenizedCode, member: PairMember) -> list[CodeExcerpt]:
    """Return the lines of `code` that `member` shares, with their context."""
    shared_lines = set(np.unique(code.line_indices[member.is_shared])[:_MAX_SHARED_LINES])
    provided_lines = set(code.line_indices) - set(code.line_indices[~code.is_provided])
    css_classes = dict.fromkeys(provided_lines, "provided") | dict.fromkeys(shared_lines, "shared")
    displayed = {index + offset for index in shared_lines for offset in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
    excerpts: list[CodeExcerpt] = []
    scope = ""
    for index, line in enumerate(code.lines):
        if definition := _DEFINITION.match(line.text):
            scope = definition[1]
        elif line.number == 1 or line.text[:1].isalpha():
            scope = ""
        if index in displayed:
            if definition or index - 1 not in displayed or line.number == 1:
                parts = [line.file, f"cell {line.cell}" if line.cell else "", scope]
                excerpts.append(CodeExcerpt(", ".join(filter(None, parts)), []))
            start, end = np.searchsorted(code.line_indices, [index, index + 1])
            excerpts[-1].lines.append(DisplayedLine(line, code.token_ids[start:end], css_classes.get(index, "")))
    return [excerpt for excerpt in excerpts if any(line.css_class == "shared" for line in excerpt.lines)]
