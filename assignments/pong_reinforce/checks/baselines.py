"""Checks that the simple baseline is an average of returns.

One agent wins some games and then loses some. The games are as long as real ones, so that wide windows fit. A probe
can tell only a few states apart, so the weights are measured at the `PROBED_STEPS`, and the rest share one state.
"""

from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from fitting import TOLERANCE, fit_linear
from judging import ACTIONS, check_update_direction, get_update, list_return_forms, run_training
from numpy.lib.stride_tricks import sliding_window_view

from rlgrade.checks import numbers, require

DISCOUNT = 0.9
PROBED_STEPS = [19, 22, 26, 29, 32, 35, 39, 43]
# The steps at which a point is won, and those at which one is lost. Some are probed: between points, returns grow
# by a fixed factor, and a narrow window would look like no baseline at all.
GAMES = [
    ([4, 11, 22, 30, 44, 52, 59], [17, 35]),
    ([9, 15, 21, 34, 39, 53, 59], [3, 26]),
    ([6, 19, 27, 33, 47, 54, 59], [13, 43]),
]
SHORT_GAME = ([5, 12, 18, 25, 39, 45, 51], [32, 48])
WINS, LOSSES = 12, 7
SPANS = np.arange(2, 201)
RATES = np.concatenate([np.arange(1, 100) / 100, np.arange(1, 100) / 10_000, 1 / SPANS, 2 / (SPANS + 1)])


class Game(NamedTuple):
    rewards: np.ndarray
    forms: list[np.ndarray]  # The valid returns.
    weights: np.ndarray  # Of the probed steps.


def check_simple_baseline(student: Any, sign: int = 1) -> bool:
    """Return whether the baseline is always the mean return of the episode at hand.

    With a `sign` of -1 the agent loses first. An average changes sign with the rewards, so the same check applies.
    """
    games = _train_on_games(student, sign)
    for game in games[1:]:
        weights_vary = np.ptp(game.weights) > 0.01 * np.abs(game.weights).max()
        require(weights_vary, "Every step has the same weight in the loss.")
    decay = DISCOUNT ** np.array(PROBED_STEPS)
    hypotheses = list(product(range(min(len(game.forms) for game in games)), (np.ones(len(PROBED_STEPS)), decay)))
    if not _is_explained(games, hypotheses):
        games = [game._replace(weights=-game.weights) for game in games]
        require(
            _is_explained(games, hypotheses), "The weights of the steps are not the returns less an average of returns."
        )
        check_update_direction(student)
    for form, step_factors in hypotheses:
        levels = _fit_levels(games, form, step_factors)
        if None not in levels:
            return _check_baseline_levels(np.array(levels), games, form)
    return False


def _train_on_games(student: Any, sign: int) -> list[Game]:
    @cache
    def list_valid_forms(rewards: tuple[float, ...]) -> list[np.ndarray]:
        return [sign * form for form in list_return_forms(student, _apply_sign(rewards, sign), DISCOUNT)]

    reward_sequences = [_make_rewards(*GAMES[number % len(GAMES)]) for number in range(WINS)]
    reward_sequences += [_make_rewards(*reversed(GAMES[number % len(GAMES)])) for number in range(LOSSES - 1)]
    reward_sequences.append(_make_rewards(*reversed(SHORT_GAME)))
    episodes = [_make_episode(_apply_sign(rewards, sign)) for rewards in reward_sequences]
    reports = run_training(student, "simple", DISCOUNT, *episodes, compiled=True)
    games = []
    for rewards, report in zip(reward_sequences, reports, strict=True):
        slopes = sign * numbers(get_update(report, "policy")["slopes"])[1:]
        games.append(Game(rewards, list_valid_forms(tuple(rewards.tolist())), -slopes / np.subtract(ACTIONS, 0.5)))
    return games


def _make_rewards(won: list[int], lost: list[int]) -> np.ndarray:
    rewards = np.zeros(max(won + lost) + 1)
    rewards[won], rewards[lost] = 1, -1
    return rewards


def _apply_sign(rewards: Any, sign: int) -> list[float]:
    return [float(sign * reward) or 0.0 for reward in rewards]  # Never -0.0.


def _make_episode(rewards: list[float]) -> dict[str, list]:
    states, actions = np.zeros(len(rewards), int), np.arange(len(rewards)) % 2
    states[PROBED_STEPS], actions[PROBED_STEPS] = np.arange(len(PROBED_STEPS)) + 1, ACTIONS
    return {
        "states": states.tolist(),
        "actions": actions.tolist(),
        "rewards": rewards,
        "probabilities": [0.5] * (len(PROBED_STEPS) + 1),
        "values": [0.0] * (len(PROBED_STEPS) + 1),
    }


def _is_explained(games: list[Game], hypotheses: list[tuple[int, np.ndarray]]) -> bool:
    """Return whether any of `hypotheses` explains the weights of `games`.

    A hypothesis is the index of a form of the returns, and a factor on each step's weight: 1 or γ^t.
    """
    if any(None not in _fit_levels(games, *hypothesis) for hypothesis in hypotheses):
        return True
    return any(
        _is_average_over_steps(games[0], *hypothesis) or _is_average_over_games(games[:3], *hypothesis)
        for hypothesis in hypotheses
    )


def _fit_levels(games: list[Game], form: int, step_factors: np.ndarray) -> list[float | None]:
    """The first game is left out, since there is nothing yet to average."""
    return [_fit_level(game.weights, game.forms[form], step_factors) for game in games[1:]]


def _fit_level(weights: np.ndarray, returns: np.ndarray, step_factors: np.ndarray) -> float | None:
    """Return the constant that was subtracted from `returns` to give `weights`, if there is one."""
    factors = fit_linear(weights / step_factors, returns[PROBED_STEPS], np.ones(len(PROBED_STEPS)))
    if (
        factors is None
        or factors[0] * returns[PROBED_STEPS].std() <= 5 * TOLERANCE * np.abs(weights / step_factors).max()
    ):
        return None
    return -factors[1] / factors[0]


def _check_baseline_levels(levels: np.ndarray, games: list[Game], form: int) -> bool:
    """`levels` are the baselines of all games but the first. A game's score counts as a return."""
    returns = [game.forms[form] for game in games]
    if np.allclose(levels, [values.mean() for values in returns[1:]], atol=1e-3):
        return True
    if np.allclose(levels, [np.median(values) for values in returns[1:]], atol=1e-3):
        return False
    won = levels[WINS - 2]
    details = {"got": won, "expected": returns[WINS - 1].mean()}
    require(np.abs(levels).max() > 3e-4, "The simple baseline subtracts nothing from the returns.", **details)

    observed_returns = [np.append(values, game.rewards.sum()) for values, game in zip(returns, games, strict=True)]
    # The last round of games won, and its mirror image.
    falls = levels[-1 - len(GAMES) : -1].mean() < levels[WINS - 1 - len(GAMES) : WINS - 1].mean() - 1e-4
    follows = falls and 0 < won <= np.concatenate(observed_returns).max() + 1e-3
    require(follows, "What the simple baseline subtracts is no average of returns.", **details)
    for source in (observed_returns[1:], observed_returns[:-1]):  # The game at hand, or the one before it.
        single = all(np.abs(values - level).min() < 2e-4 for values, level in zip(source, levels, strict=True))
        require(not single, "The simple baseline is one return, not an average of several.", **details)
    of_rewards = np.isclose(won, games[WINS - 1].rewards.mean(), atol=2e-4)
    require(not of_rewards, "The simple baseline is an average of rewards, not of returns.", **details)
    return False


def _is_average_over_steps(game: Game, form: int, step_factors: np.ndarray) -> bool:
    """Return whether each step's baseline is an average over steps of `game`. The weights may be centred."""
    returns = game.forms[form]
    averages = np.vstack(
        [
            _compute_window_means(returns),
            _compute_exponential_means(returns),
            _compute_rally_means(returns, game.rewards),
        ]
    )
    candidates = (returns - averages)[:, PROBED_STEPS]
    # Take out what a shift before or after `step_factors` explains, and compare the residuals' directions.
    shifts = np.column_stack([np.ones(len(step_factors)), 1 / step_factors])
    projection = np.eye(len(step_factors)) - shifts @ np.linalg.pinv(shifts, 1e-9)
    target, candidates = projection @ (game.weights / step_factors), candidates @ projection
    factors = candidates @ target / np.maximum(np.square(candidates).sum(axis=1), 1e-12)
    errors = np.linalg.norm(np.maximum(factors, 0)[:, None] * candidates - target, axis=1)
    unchanged = _fit_level(game.weights, returns, step_factors) is not None
    return not unchanged and bool((errors < TOLERANCE * np.linalg.norm(target)).any())


def _is_average_over_games(games: list[Game], form: int, step_factors: np.ndarray) -> bool:
    """Return whether each step's baseline in the last of `games` averages that step's returns over `games`."""
    columns = [game.forms[form][PROBED_STEPS] for game in games]
    factors = fit_linear(games[-1].weights / step_factors, *columns, np.ones(len(PROBED_STEPS)))
    if factors is None or factors[-2] <= 0:
        return False
    shares = -factors[:-2] / factors[-2]
    return bool(shares.min() > 5e-4 and shares.sum() < 1.01)


def _compute_window_means(returns: np.ndarray) -> np.ndarray:
    """A row of means for each window before, after or around the step, and each way to treat the game's ends."""
    count = len(returns)
    offsets = np.arange(-count, count + 1)
    spans = []
    for k in range(1, count):
        spans += [(0, k), (-k, 0), (-k, k), (-k, k - 1), (1 - k, k), (-k - 1, -1), (1, k + 1)]
    masks = np.array([(first <= offsets) & (offsets <= last) for first, last in spans], float)

    def sum_windows(values: np.ndarray, padding: Any = "constant") -> np.ndarray:
        return masks @ sliding_window_view(np.pad(values, count, padding), len(offsets)).T

    widths = masks.sum(axis=1, keepdims=True)
    padded = [sum_windows(returns, padding) / widths for padding in ("constant", "edge", "symmetric", "reflect")]
    return np.vstack([sum_windows(returns) / np.maximum(sum_windows(np.ones(count)), 1), *padded])


def _compute_exponential_means(returns: np.ndarray) -> np.ndarray:
    """Rows of exponential averages, forwards and backwards: from 0, from the first return, and corrected for bias."""
    rows = []
    for order in (slice(None), slice(None, None, -1)):
        level, levels = np.zeros(len(RATES)), []
        for value in returns[order]:
            level = level + RATES * (value - level)
            levels.append(level)
        plain = np.column_stack(levels)
        start = (1 - RATES[:, None]) ** np.arange(1, len(returns) + 1)  # The weight that is left on the first level.
        rows += [values[:, order] for values in (plain, plain + start * returns[order][0], plain / (1 - start))]
    return np.vstack(rows)


def _compute_rally_means(returns: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """Rows of means over the step's rally: all of it, and the parts up to and from the step, with and without it."""
    rally = np.cumsum(rewards != 0) - (rewards != 0)
    same = rally[None] == rally[:, None]
    masks = [
        same,
        np.tril(same),
        np.triu(same),
        np.tril(same, -1),
        np.triu(same, 1),
        same & ~np.eye(len(same), dtype=bool),
    ]
    return np.array([mask @ returns / np.maximum(mask.sum(axis=1), 1) for mask in masks])
