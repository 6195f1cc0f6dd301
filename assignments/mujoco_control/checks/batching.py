"""Detects a loss that reduces its batch wrongly, by comparing it with its own values on single rows."""

import math
from contextlib import contextmanager, suppress

import numpy as np

from rlgrade.checks import StudentError, require


@contextmanager
def explain_batch_reduction(student, function, arguments):
    """If an assertion in the block fails and the batch reduction of `function` is the cause, report that."""
    try:
        yield
    except AssertionError:
        with suppress(StudentError):
            _check_batch_reduction(student, function, arguments)
        raise


def _check_batch_reduction(student, function, arguments):
    batches = {name: np.array(argument, float) for name, argument in arguments.items() if np.ndim(argument)}
    if len({len(batch) for batch in batches.values()}) != 1 or len(next(iter(batches.values()))) < 2:
        return

    def compute_loss(rows, **other_rows):
        selected = {name: batch[other_rows.get(name, rows)] for name, batch in batches.items()}
        value = np.ravel(student["probes"].differentiate(function, [], arguments | selected)["value"])
        return float(value[0]) if value.size == 1 and value.dtype.kind == "f" else math.nan

    def matches_batch_loss(total):
        return math.isclose(batch_loss, total, rel_tol=1e-4)

    batch_loss = compute_loss([0, -1])
    if not math.isfinite(batch_loss):
        return
    row_loss_sum = compute_loss([0]) + compute_loss([-1])
    if matches_batch_loss(row_loss_sum / 2):
        return
    require(not matches_batch_loss(row_loss_sum), "The rows of the batch are summed, and not averaged.")
    for name in batches:
        cross_loss_sum = row_loss_sum + compute_loss([0], **{name: [-1]}) + compute_loss([-1], **{name: [0]})
        is_broadcast = any(matches_batch_loss(cross_loss_sum / count) for count in (1, 2, 4))
        require(
            not is_broadcast, f"Each row of `{name}` is combined with every row of another argument, not just its own."
        )
