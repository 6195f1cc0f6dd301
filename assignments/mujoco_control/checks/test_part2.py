"""Worked examples for Part 2. The hidden checks try the same functions on other inputs."""

from judging import (
    EPSILON_TOLERANCE,
    check_function,
    check_independent,
    check_loss,
    check_pairs,
    check_prediction,
    check_training_data,
    compare_result,
    run_probe,
    with_example,
)

STEPS = {"observations": [[1.0, 4.0], [3.0, 0.0], [-1.0, 2.0]], "actions": [[1.0], [0.0], [-1.0]]}
NEXT = [[2.0, 2.0], [3.0, 6.0], [2.0, 0.0]]
STATS = {
    "input_mean": [1.0, 2.0, 0.5],
    "input_std": [2.0, 4.0, 0.5],
    "change_mean": [1.0, 2.0],
    "change_std": [0.5, 4.0],
}
ERRORS = {"predictions": [[4.0, 5.0], [-3.0, 2.0]], "targets": [[1.0, 1.0], [2.0, 14.0]]}


@with_example(values=[[3.0, 0.0], [-1.0, 10.0], [1.0, 4.0]], mean=[1.0, 2.0], std=[0.5, 4.0])
def test_scaling_example(student, values, mean, std):
    """`normalise` and `denormalise` take each column there and back."""
    scores = [[4.0, -0.5], [-4.0, 2.0], [0.0, 0.5]]
    check_function(
        student, "dynamics.normalise", {"values": values, "mean": mean, "std": std}, scores, **EPSILON_TOLERANCE
    )
    check_function(student, "dynamics.denormalise", {"values": scores, "mean": mean, "std": std}, values, atol=0.01)


@with_example(values=[[3.0], [3.0]], mean=[3.0], std=[0.0])
def test_scaling_constant_column(student, values, mean, std):
    """A column that never varies normalises to zero."""
    check_function(student, "dynamics.normalise", {"values": values, "mean": mean, "std": std}, [0, 0])


@with_example(steps=STEPS | {"next_observations": NEXT}, stats=STATS)
def test_pairs_example(student, steps, stats):
    """The network sees a normalised state and action, and learns the normalised change of state."""
    check_pairs(student, steps | stats, [[0, 0.5, 1], [1, -0.5, -1], [-1, 0, -3]], [[0, -1], [-2, 1], [4, -1]])


@with_example(steps=STEPS, stats=STATS, network=[[2.0, 0.0], [0.0, 2.0], [1.0, 0.0]])
def test_predict_next_example(student, steps, stats, network):
    """The prediction is a next state in real units. This network multiplies its input by a matrix."""
    check_prediction(student, steps | stats | {"network": network}, [[2.5, 10], [4.5, -2], [-2.5, 4]], atol=0.02)


@with_example(**ERRORS)
def test_squared_loss_example(student, predictions, targets):
    """The squared loss, and its gradient."""
    arguments = {"predictions": predictions, "targets": targets}
    check_loss(student, "dynamics.squared_loss", arguments, 97, {"predictions": [[3, 4], [-5, -12]]}, unit=2)


@with_example(**ERRORS)
def test_l1_loss_example(student, predictions, targets):
    """The L1 loss, and its gradient."""
    arguments = {"predictions": predictions, "targets": targets}
    check_loss(student, "dynamics.l1_loss", arguments, 12, {"predictions": [[0.5, 0.5], [-0.5, -0.5]]}, unit=2)


@with_example(**ERRORS)
def test_l2_loss_example(student, predictions, targets):
    """The unsquared L2 loss, and its gradient."""
    arguments = {"predictions": predictions, "targets": targets}
    gradients = {"predictions": [[0.3, 0.4], [-2.5 / 13, -6 / 13]]}
    check_loss(student, "dynamics.l2_loss", arguments, 9, gradients, unit=2**0.5)


@with_example(size=5)
def test_members_made_example(student, size):
    """Each member starts from weights of its own."""
    check_independent(student["probes"].make_members(size), size)


@with_example(size=3, steps=STEPS | {"next_observations": NEXT})
def test_members_fitted_example(student, size, steps):
    """Each member is trained once, on all the data."""
    check_training_data(student, size, **steps)


@with_example(gains=[10.0, 20.0, 40.0, 80.0], steps=STEPS, choices=[2, 0, 1])
def test_members_predict_example(student, gains, steps, choices):
    """Each row comes from its chosen member. These members add their gain times the action to the observation."""
    observed = run_probe(student, "predict_members", steps | {"gains": gains, "choices": choices})
    compare_result(observed, [[41, 44], [3, 0], [-21, -18]], {})
