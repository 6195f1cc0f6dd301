"""Finds the pairs of submissions that share more code than chance explains, and joins them into groups.

A fingerprint is the hash of an n-gram of tokens. A shared token is evidence in proportion to the rarity of the rarest
shared fingerprint that covers it. Code that differs is counter-evidence, and provided or common code counts for
nothing. A pair's strength is that of the whole submission or of its best segment, so that short solutions that partly
agree stay below the threshold, and long ones cannot reach it by accumulating scattered idioms.

Rarity is counted over clusters of near duplicates, so that code does not become common by being copied.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from rlgrade.similarity.duplicates import InvertedIndex, NearDuplicates
from rlgrade.similarity.tokens import TokenizedCode

_NGRAM_LENGTH = 16
_COMMON_FRACTION, _COMMON_COUNT = 0.25, 4  # A fingerprint is common if more clusters than both of these have it.
_TOKENS_PER_CHOICE = 24  # About two lines. The tokens within them are not chosen independently.
_TOTAL_MISMATCH_COST, _SEGMENT_MISMATCH_COST = 0.16, 0.05  # For each fingerprint that the other submission lacks.
_SEGMENT_WEIGHT = 0.75  # A submission has many segments that could agree by chance.
_PRIOR_COUNT = 8  # Pseudo-submissions, so that code that two share can be rare even in a very small class.
_MAX_CANDIDATES = 16  # For each submission.


@dataclass(frozen=True)
class PairMember:
    index: int
    is_shared: np.ndarray  # For each token, whether it is evidence.
    student_token_count: int

    @property
    def shared_fraction(self) -> float:
        return float(self.is_shared.sum() / self.student_token_count)


@dataclass(frozen=True)
class SimilarPair:
    first: PairMember
    second: PairMember
    strength: float  # 1 is the default threshold.
    is_identical: bool = False


@dataclass(frozen=True)
class ConnectedGroup:
    members: list[int]
    pairs: list[SimilarPair]  # A maximum spanning tree of the members, strongest first.

    @property
    def is_identical(self) -> bool:
        return all(pair.is_identical for pair in self.pairs)

    @property
    def strength(self) -> str:
        """The label of its strongest pair."""
        if self.pairs[0].is_identical:
            return "identical" if self.is_identical else "some identical"
        return f"{self.pairs[0].strength:.1f}"


def find_pairs(
    codes: Sequence[TokenizedCode],
    is_exempt: Callable[[int, int], bool],
    min_strength: float = 1,
    reference_index: int | None = None,
) -> list[SimilarPair]:
    """Return the pairs of `codes` that reach `min_strength`, identical ones first and then the strongest.

    `is_exempt` says which two indices may be similar. Near duplicates of `reference_index` are always returned.
    """
    duplicates = NearDuplicates(codes)
    fingerprints = _FingerprintIndex(codes, duplicates.clusters)

    def select_pairs(index: int, others: list[int], count: int) -> set[tuple[int, int]]:
        eligible = (other for other in others if other != index and not is_exempt(index, other))
        return {(min(index, other), max(index, other)) for other in islice(eligible, count)}

    groups = duplicates.iter_certain_groups(reference_index)
    certain = {pair for group in groups for index in group for pair in select_pairs(index, group, 1)}
    candidates = set(certain)
    for index in range(len(codes)):
        candidates |= select_pairs(index, fingerprints.list_neighbors(index), _MAX_CANDIDATES)
    threshold = 5 + 1.75 * math.log(len(codes) + _PRIOR_COUNT)  # More pairs contain more coincidences.
    pairs = []
    for first, second in sorted(candidates):
        first_member, first_evidence = fingerprints.measure_evidence(first, second)
        second_member, second_evidence = fingerprints.measure_evidence(second, first)
        strength = min(first_evidence, second_evidence) / threshold
        is_identical = duplicates.is_identical(first, second)
        if is_identical or (first, second) in certain:
            members = _match_statements(codes, first, second), _match_statements(codes, second, first)
            pairs.append(SimilarPair(*members, max(strength, 1), is_identical))
        elif strength >= min_strength:
            pairs.append(SimilarPair(first_member, second_member, strength))
    return sorted(pairs, key=lambda pair: (not pair.is_identical, -pair.strength))


def group_pairs(pairs: Sequence[SimilarPair]) -> list[ConnectedGroup]:
    """Return the connected components of `pairs`, largest first. `pairs` must have the strongest first."""
    components: dict[int, set[int]] = {}
    tree_pairs = []
    for pair in pairs:
        first, second = (components.setdefault(member.index, {member.index}) for member in (pair.first, pair.second))
        if first is not second:
            first |= second
            components |= dict.fromkeys(second, first)
            tree_pairs.append(pair)
    groups: dict[int, ConnectedGroup] = {}
    for pair in tree_pairs:
        members = sorted(components[pair.first.index])
        groups.setdefault(members[0], ConnectedGroup(members, [])).pairs.append(pair)
    return sorted(groups.values(), key=lambda group: -len(group.members))


def _match_statements(codes: Sequence[TokenizedCode], index: int, other: int) -> PairMember:
    """Return the member at `index`, with every statement that it shares with `other` as evidence."""
    is_student_token = ~codes[index].is_provided
    is_shared = is_student_token & np.isin(codes[index].statement_hashes, list(codes[other].statement_lengths))
    return PairMember(index, is_shared, int(is_student_token.sum()))


class _FingerprintIndex:
    """The fingerprints of `codes` as consecutive ids, with the rarity of each among `clusters`."""

    def __init__(self, codes: Sequence[TokenizedCode], clusters: list[list[int]]) -> None:
        self._codes = codes
        hashes = [_hash_ngrams(code.token_ids) for code in codes]
        all_hashes = np.unique(np.concatenate(hashes))
        self._sequences = [np.searchsorted(all_hashes, code_hashes) for code_hashes in hashes]
        self._sets, self._is_first_occurrence, self._is_student_ngram = [], [], []
        for code, sequence in zip(codes, self._sequences, strict=True):
            distinct, first_positions = np.unique(sequence, return_index=True)
            provided_counts = np.cumsum(np.append(0, code.is_provided))
            self._sets.append(distinct)
            self._is_first_occurrence.append(np.isin(np.arange(len(sequence)), first_positions))
            self._is_student_ngram.append(provided_counts[_NGRAM_LENGTH:] == provided_counts[:-_NGRAM_LENGTH])
        self._inverted_index = InvertedIndex(self._sets)
        self._cluster_ids = {index: cluster_id for cluster_id, cluster in enumerate(clusters) for index in cluster}
        cluster_sets = [np.unique(np.concatenate([self._sets[index] for index in cluster])) for cluster in clusters]
        counts = np.bincount(np.concatenate(cluster_sets))
        self._rarity = _compute_rarity(counts, len(clusters))
        self._rarity_within_cluster = _compute_rarity(counts + 1, len(clusters) + 1)  # Both of the pair count.

    def list_neighbors(self, index: int) -> list[int]:
        """Return the submissions that share a rare fingerprint with the one at `index`, largest overlap first."""
        rare = self._sets[index][self._rarity[self._sets[index]] > 0]
        overlaps = self._inverted_index.sum_weights(rare, self._rarity[rare])
        overlaps[index] = 0
        return np.argsort(-overlaps, kind="stable")[: np.count_nonzero(overlaps)].tolist()

    def measure_evidence(self, index: int, other: int) -> tuple[PairMember, float]:
        """Return the member at `index`, and the evidence that it shares code with `other`."""
        sequence, other_set = self._sequences[index], self._sets[other]
        is_student_token = ~self._codes[index].is_provided
        is_shared = other_set[np.searchsorted(other_set, sequence).clip(max=len(other_set) - 1)] == sequence
        rarity = self._rarity_within_cluster if self._cluster_ids[index] == self._cluster_ids[other] else self._rarity
        ngram_rarity = rarity[sequence] * (is_shared & self._is_first_occurrence[index])
        evidence = _spread_to_tokens(ngram_rarity) * is_student_token / _TOKENS_PER_CHOICE
        is_mismatch = np.zeros(len(is_student_token), bool)
        is_mismatch[: len(is_shared)] = ~is_shared & self._is_student_ngram[index]
        total = evidence.sum() - _TOTAL_MISMATCH_COST * is_mismatch.sum()
        cumulative = np.cumsum(np.append(0, evidence - _SEGMENT_MISMATCH_COST * is_mismatch))
        best_segment = (cumulative - np.minimum.accumulate(cumulative)).max()
        member = PairMember(index, evidence > 0, int(is_student_token.sum()))
        return member, float(max(total, best_segment * _SEGMENT_WEIGHT))


def _compute_rarity(counts: np.ndarray, cluster_count: int) -> np.ndarray:
    is_rare = counts <= max(_COMMON_COUNT, _COMMON_FRACTION * cluster_count)
    return np.log((cluster_count + _PRIOR_COUNT) / counts) * is_rare


def _hash_ngrams(token_ids: tuple[int, ...]) -> np.ndarray:
    starts = range(len(token_ids) - _NGRAM_LENGTH + 1)
    return np.array([hash(token_ids[start : start + _NGRAM_LENGTH]) for start in starts], np.int64)


def _spread_to_tokens(values: np.ndarray) -> np.ndarray:
    """Return, for each token, the maximum of the `values` of the n-grams that cover it."""
    maxima = np.zeros(len(values) + _NGRAM_LENGTH - 1, values.dtype)
    for shift in range(_NGRAM_LENGTH):
        window = maxima[shift : shift + len(values)]
        np.maximum(window, values, out=window)
    return maxima
