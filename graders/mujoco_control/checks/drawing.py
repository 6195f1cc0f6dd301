"""Strategies for arrays whose sizes agree, and whose entries are short, exact as floats and never zero."""

import zlib

import numpy as np
from hypothesis import strategies as st

QUARTERS = [k / 4 for k in range(-10, 11) if k]
STANDARD_DEVIATIONS = [0.5, 1.5, 2.0, 4.0]
_SIZES = {"N": st.integers(1, 5), "T": st.integers(1, 12), "O": st.integers(1, 3), "A": st.integers(1, 3)}
_CASE = st.shared(st.fixed_dictionaries(_SIZES | {"seed": st.integers(0, 10**6)}), key="case")


def array_strategies(entries=QUARTERS, /, **shapes):
    """Return a strategy for each of `shapes`, such as "N O+A" or "N 1". A letter has one size throughout a case.

    The entries come from a generator that the case seeds: Hypothesis's own first draws repeat one value, and would
    hide a mix-up of two arguments.
    """

    def build_strategy(name, shape):
        def fill(case):
            sizes = [sum(case.get(term) or int(term) for term in axis.split("+")) for axis in shape.split()]
            return np.random.default_rng([case["seed"], zlib.crc32(name.encode())]).choice(entries, sizes)

        return _CASE.map(fill)

    return {name: build_strategy(name, shape) for name, shape in shapes.items()}


def merge_strategies(*groups):
    """Return one strategy for a dict with the keys of all `groups`."""
    return st.fixed_dictionaries({name: strategy for group in groups for name, strategy in group.items()})
