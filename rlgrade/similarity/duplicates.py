"""Finds submissions that are identical or nearly so, by comparing their sets of student-written statements."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from rlgrade.similarity.tokens import TokenizedCode

_MIN_TOKENS = 80  # Shorter code can be identical by chance.
_DUPLICATE_FRACTION = 0.8  # Of the tokens of two submissions.
_CLUSTER_FRACTION, _CLUSTER_TOKENS = 0.6, 400  # A smaller fraction puts them in one cluster, if it is this long.
_MASS_COPY_FRACTION, _MASS_COPY_COUNT = 0.05, 4  # So many near duplicates of one submission are not a coincidence.


def is_too_short(code: TokenizedCode) -> bool:
    """Return whether the student wrote too little of `code` to distinguish a copy from chance."""
    return sum(code.statement_lengths.values()) < _MIN_TOKENS


class InvertedIndex:
    """Computes the overlap of one set with each of `sets`, which hold small integers, without pairwise comparison."""

    def __init__(self, sets: Sequence[np.ndarray]) -> None:
        elements = np.concatenate(sets)
        set_indices = np.repeat(np.arange(len(sets)), list(map(len, sets)))
        self._postings = set_indices[np.argsort(elements, kind="stable")]
        self._counts = np.bincount(elements)
        self._ends = np.cumsum(self._counts)
        self._set_count = len(sets)

    def sum_weights(self, elements: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return, for each set, the sum of the `weights` of the `elements` that it contains."""
        counts = self._counts[elements]
        offsets = np.repeat(self._ends[elements] - np.cumsum(counts), counts) + np.arange(counts.sum())
        return np.bincount(self._postings[offsets], np.repeat(weights, counts), self._set_count)


class NearDuplicates:
    """`clusters` partitions the indices of `codes`. Each starts with a center, which the others mostly match."""

    def __init__(self, codes: Sequence[TokenizedCode]) -> None:
        self._statements = [frozenset(() if is_too_short(code) else code.statement_lengths) for code in codes]
        self._duplicates: list[list[int]] = []
        neighbors = []
        for shared_counts, fractions in _iter_overlaps(codes):
            is_duplicate = (fractions >= _DUPLICATE_FRACTION) & (shared_counts >= _MIN_TOKENS)
            is_neighbor = is_duplicate | (fractions >= _CLUSTER_FRACTION) & (shared_counts >= _CLUSTER_TOKENS)
            self._duplicates.append(np.flatnonzero(is_duplicate).tolist())
            neighbors.append(np.flatnonzero(is_neighbor).tolist())
        self.clusters: list[list[int]] = []
        assigned: set[int] = set()
        for center in sorted(range(len(codes)), key=lambda index: -len(neighbors[index])):
            if center not in assigned:
                self.clusters.append([center, *(index for index in neighbors[center] if index not in assigned)])
                assigned.update(self.clusters[-1])

    def is_identical(self, first: int, second: int) -> bool:
        """Return whether the submissions at `first` and `second` have the same statements, and enough of them."""
        return bool(self._statements[first]) and self._statements[first] == self._statements[second]

    def iter_certain_groups(self, reference_index: int | None) -> Iterator[list[int]]:
        """Yield the groups that need no further evidence, each led by the submission that the others match.

        They are identical submissions, mass copies, and near duplicates of the submission at `reference_index`.
        """
        indices_by_statements = defaultdict(list)
        for index, statements in enumerate(self._statements):
            if statements:
                indices_by_statements[statements].append(index)
        yield from indices_by_statements.values()
        min_size = max(_MASS_COPY_COUNT, _MASS_COPY_FRACTION * len(self._duplicates))
        for center, *_ in self.clusters:
            if 1 + len(self._duplicates[center]) >= min_size:
                yield [center, *self._duplicates[center]]
        if reference_index is not None:
            yield [reference_index, *self._duplicates[reference_index]]


def _iter_overlaps(codes: Sequence[TokenizedCode]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, for each of `codes`, the count and the fraction (Dice) of tokens that it shares with each other one."""
    ids: dict[int, int] = {}
    sets = [np.array([ids.setdefault(key, len(ids)) for key in code.statement_lengths], int) for code in codes]
    lengths = [np.array(list(code.statement_lengths.values()), int) for code in codes]
    totals = np.array(list(map(np.sum, lengths)))
    inverted_index = InvertedIndex(sets)
    for index in range(len(codes)):
        shared_counts = inverted_index.sum_weights(sets[index], lengths[index])
        shared_counts[index] = 0
        yield shared_counts, 2 * shared_counts / np.maximum(totals + totals[index], 1)
