"""The valid forms of returns, and a linear fit that tells whether some numbers have one of them."""

from collections.abc import Iterator, Sequence

import numpy as np

TOLERANCE = 2e-3


def fit_linear(target: np.ndarray, *columns: np.ndarray) -> np.ndarray | None:
    """Return the coefficients with which `columns` sum to `target`, or None if the fit is not exact."""
    design = np.column_stack(columns)
    factors = np.linalg.lstsq(design, target, rcond=1e-9)[0]
    return factors if np.linalg.norm(design @ factors - target) <= TOLERANCE * np.linalg.norm(target) else None


def fit_slope(target: np.ndarray, column: np.ndarray) -> float:
    """Return the factor with which `target` is a scaled and shifted `column`, or 0 if it is not."""
    if np.std(target) <= 1e-4 * np.abs(target).max():
        return 0.0
    factors = fit_linear(target - target.mean(), column - column.mean())
    return 0.0 if factors is None else factors[0]


def build_discount_matrix(count: int, discount: float) -> np.ndarray:
    """Return a matrix whose row t holds the weight of each reward in the return from step t."""
    steps = np.arange(count)
    return np.triu(discount ** np.abs(steps[None] - steps[:, None]))


def compute_valid_returns(rewards: Sequence[float], discount: float) -> list[np.ndarray]:
    """Return the textbook returns, then those restarted at each point, of centred rewards, or weighted by γ^t."""
    r = np.array(rewards, float)
    discount_matrix = build_discount_matrix(len(r), discount)
    points_before = np.cumsum(r != 0) - (r != 0)
    restarted = discount_matrix * (points_before[None] == points_before[:, None])
    forms = [discount_matrix @ r, restarted @ r, discount_matrix @ (r - r.mean()), restarted @ (r - r.mean())]
    return forms + [discount_matrix[0] * form for form in forms]


def iter_matching_forms(
    weights: np.ndarray, forms: list[np.ndarray], discount: float, others: Sequence[np.ndarray] = ()
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each form G, with its factors, for which `weights` combine G, `others` and a constant, in that order.

    The steps may then have been weighted by γ^t, and the outcome centred.
    """
    ones = np.ones(len(weights))
    decay = discount ** np.arange(len(weights))
    is_centred = abs(weights.mean()) <= TOLERANCE * weights.std()
    for step_factors, shift in [(ones, []), (decay, [])] + [(decay, [ones])] * int(is_centred):
        for form in forms:
            columns = [step_factors * column for column in (form, *others, ones)]
            factors = fit_linear(weights, *columns, *shift)
            if factors is not None and np.std(factors[0] * columns[0]) > 5 * TOLERANCE * np.abs(weights).max():
                yield form, factors[: len(columns)]
