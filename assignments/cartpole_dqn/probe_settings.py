"""Finds the hyperparameters of Neural_QTrain.py for probes.py. You need not read this file."""

import argparse
import dataclasses
import types
from pathlib import Path

import numpy as np

# A number in one of these is no discount or epsilon, even if it happens to equal one.
OTHER_SETTINGS = {"LEARNING_RATE", "TAU", "UPDATES", "DECAY", "BUFFER_SIZE", "BATCH_SIZE"}
MAX_SETTINGS_DEPTH = 4


def collect_settings(script):
    """Return the numbers in the script's globals, dicts, default arguments, and its own objects and classes."""
    candidates = {name: value for name, value in vars(script).items() if name not in OTHER_SETTINGS}
    return list(iter_numbers(candidates, MAX_SETTINGS_DEPTH))


def iter_numbers(container, depth):
    if isinstance(container, float | int | np.floating):
        yield float(container)
    elif depth:
        for member in get_members(container):
            yield from iter_numbers(member, depth - 1)


def get_members(container):
    if isinstance(container, dict):
        return [value for key, value in container.items() if not str(key).startswith("__")]
    if isinstance(container, tuple):
        return container
    if isinstance(container, types.FunctionType):
        return [container.__defaults__, container.__kwdefaults__] if is_student_module(container.__module__) else []
    if isinstance(container, types.ModuleType):
        return get_members(vars(container)) if is_student_module(container.__name__) else []
    if isinstance(container, type):
        return get_members(dict(vars(container))) if is_student_module(container.__module__) else []
    if dataclasses.is_dataclass(container):
        return [getattr(container, field.name, None) for field in dataclasses.fields(container)]
    if isinstance(container, types.SimpleNamespace | argparse.Namespace) or is_student_module(
        type(container).__module__
    ):
        return get_members(getattr(container, "__dict__", {}))
    return []


def is_student_module(module):
    return (Path(__file__).parent / f"{module}.py").exists()


def find_nearest_setting(script, value):
    """Return the setting of `script` that is nearest to `value`, or None if none is within 0.001."""
    matches = [setting for setting in collect_settings(script) if abs(setting - value) < 1e-3]
    return min(matches, key=lambda setting: abs(setting - value), default=None)
