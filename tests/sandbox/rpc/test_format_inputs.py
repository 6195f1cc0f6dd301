"""Formatting the inputs of a failing case."""

import numpy as np

from rlgrade.sandbox.rpc.formatting import format_inputs


def test_format_inputs_labels_dict_fields_in_order():
    formatted = format_inputs({"batch": {"rewards": np.array([1.0]), "ended": [True]}, "table": {1: 2}, "gamma": 0.5})
    assert list(formatted.items()) == [
        ("batch.rewards", "[1.0]"),
        ("batch.ended", "[True]"),
        ("table", "{1: 2}"),
        ("gamma", "0.5"),
    ]


def test_format_inputs_truncates_between_numbers_and_gives_size():
    formatted = format_inputs({"states": np.random.default_rng(0).normal(size=(16, 4)), "steps": list(range(500))})
    assert formatted["states"].endswith("], ...] (shape (16, 4))") and len(formatted["states"]) < 180
    assert formatted["steps"].endswith("11, ...] (500 in all)")
