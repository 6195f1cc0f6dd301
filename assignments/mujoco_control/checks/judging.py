"""Helpers that call a student's function and compare its result and gradients with the expected ones."""

import math
from contextlib import suppress

import numpy as np
from batching import explain_batch_reduction
from hypothesis import strategies as st

from rlgrade.checks import StudentError, cases, expect, numbers, require

EPSILON_TOLERANCE = {"rtol": 3e-3, "atol": 3e-3}


def with_example(**values):
    """Run a check on one worked example."""
    return cases(n=1, **{name: st.just(value) for name, value in values.items()})


def run_probe(student, name, *arguments):
    """Run a probe of a function that must return tensors and leave its arguments alone."""
    observed = getattr(student["probes"], name)(*arguments)
    require(observed["value"] is not None, "The result is None. Is a `return` missing?")
    require(observed["tensor"], "The result must be a torch tensor, not a Python number or a NumPy array.")
    require_unchanged(observed["changed"])
    return observed


def require_unchanged(changed):
    require(not changed, f"The function overwrote `{', '.join(changed)}`, which the caller still needs.")


def compare_result(observed, value, gradients, factor=1.0, note="", **tolerance):
    """Compare the `observed` result, divided by `factor`, with `value` and then with `gradients`."""
    expect(observed["value"] / factor, value, f"The value is wrong{note}.", **tolerance)
    for name, gradient in gradients.items():
        require(observed["gradients"], "The value is right, but no gradient flows through it.")
        reason = f"The value is right, but its gradient with respect to {name} is wrong{note}."
        expect(observed["gradients"][name] / factor, gradient, reason, **tolerance)


def check_function(student, function, arguments, value, gradients=None, **tolerance):
    """Check that `function` returns `value` for `arguments`, and that the sum of its result has `gradients`."""
    gradients = gradients or {}
    observed = run_probe(student, "differentiate", function, list(gradients), arguments)
    with explain_batch_reduction(student, function, arguments):
        compare_result(observed, value, gradients, **tolerance)


def check_loss(student, function, arguments, value, gradients, unit):
    """Like `check_function`, but allow the constant factors that a regression loss may have.

    Expected values are for a sum over columns, without a half. `unit` is that loss on one row whose errors are all 1.
    """
    first = next(iter(arguments))
    ones = {
        name: np.full_like(np.array(argument, float)[:1], name == first) if np.ndim(argument) else argument
        for name, argument in arguments.items()
    }
    factor = np.abs(numbers(run_probe(student, "differentiate", function, [], ones)["value"])).sum() / unit or 1.0
    observed = run_probe(student, "differentiate", function, list(gradients), arguments)
    with explain_batch_reduction(student, function, arguments):
        compare_result(observed, value, gradients, factor, " (shown without any constant factor of yours)", rtol=1e-3)
    allowed = [half / scale for half in (1, 0.5) for scale in (1, unit, np.shape(arguments[first])[1])]
    reason = "The loss is out by a constant factor, which is neither a half nor a mean over a row."
    require(any(math.isclose(factor, option, rel_tol=1e-3) for option in allowed), reason, got=factor, expected=1)


def check_arrays(function, arguments, value):
    """Check that the NumPy `function` returns `value` for `arguments`, and does not modify them."""
    arrays = {name: np.array(part) if np.ndim(part) else part for name, part in arguments.items()}
    result = function(*arrays.values())
    require_unchanged([name for name, part in arguments.items() if not np.array_equal(arrays[name], part)])
    expect(result, value)


def check_with_either_scaling(run_check):
    """Require `run_check` to pass with the student's scaling functions, or else with stubs for them."""
    with suppress(AssertionError, StudentError):
        return run_check(True)
    return run_check(False)


def check_pairs(student, arguments, inputs, targets):
    def run_check(uses_student_scaling):
        observed = run_probe(student, "probe_training_pairs", arguments, uses_student_scaling)
        result = observed["value"]
        require(isinstance(result, tuple | list) and len(result) == 2, "Return two tensors: inputs and targets.")
        expect(result[0], inputs, "The inputs are wrong.", **EPSILON_TOLERANCE)
        expect(result[1], targets, "The targets are wrong.", **EPSILON_TOLERANCE)
        require(
            observed["types"][0] == "torch.float32", "The network takes only float32 inputs.", got=observed["types"][0]
        )

    check_with_either_scaling(run_check)


def check_prediction(student, arguments, expected, atol):
    def run_check(uses_student_scaling):
        compare_result(
            run_probe(student, "probe_predict_next", arguments, uses_student_scaling), expected, {}, atol=atol
        )

    check_with_either_scaling(run_check)


def check_independent(networks, count):
    require(networks is not None, "Return a list or tuple of what the given function makes.")
    require(len(networks) == count, "The number of networks is wrong.", got=len(networks), expected=count)
    addresses, weights = zip(*networks, strict=True)
    require(len(set(addresses)) == count, "Some of the networks share their weights.")
    require(len(set(weights)) == count, "Some of the networks start as exact copies of each other.")


def check_training_data(student, size, **data):
    rows = sorted(np.hstack(list(data.values())).tolist())
    for index, batches in enumerate(student["probes"].fit_members(size, data)):
        require(batches, f"Member {index} was never trained.")
        require(len(batches) == 1, f"Member {index} was trained more than once.")
        received_rows = sorted(batches[0].tolist())
        require(
            received_rows == rows,
            f"Member {index} did not get each transition exactly once.",
            got=received_rows,
            expected=rows,
        )


def fit_baseline_weights(student, *batches):
    """Return the baseline's weights after fitting each batch of (observations, times, returns) in turn."""
    weights = student["probes"].fit_baseline([tuple(map(np.array, batch)) for batch in batches])
    require(weights is not None, "`fit` must store its result in `self.weights`.")
    shape = (2 * np.shape(batches[-1][0])[1] + 4,)
    weights = numbers(weights).squeeze()
    require(weights.shape == shape, "There must be one weight for each feature.", got=weights.shape, expected=shape)
    return weights
