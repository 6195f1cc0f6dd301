"""Turns options into a training run, in the same way for the command line and for the grader."""

import importlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

ALGORITHMS = ("ppo", "mbppo", "sac")
FULL_PPO = {"use_baseline": True, "use_ppo_obj": True, "use_clipper": True, "use_entropy": True}
TUNABLE = {
    *("rollouts", "gradient_steps", "learning_rate", "discount", "gae_lambda"),
    *("clip", "entropy_coefficient", "hidden", "initial_std"),
}


def gae_is_done() -> bool:
    """Whether 1F gets the handout's example right. It is extra, so a wrong or missing answer must cost nothing else."""
    rewards, values, next_values = np.array([[1.0, 2, 3, 4], [2, 1, 4, 2], [1, 6, 2, 8]])
    terminated, truncated = np.array([[False, True, False, False], [False, False, False, True]])
    try:
        gae = importlib.import_module("hw5.advantages").gae
        # Twice over, so that an episode also follows the one that was truncated.
        steps = [np.tile(array, 2) for array in (rewards, values, next_values, terminated, truncated)]
        return np.allclose(np.ravel(gae(*steps, 0.5, 0.8)), [-0.1, 1.0, 2.4, 6.0] * 2, atol=1e-4)
    except Exception:
        return False


def tuned_settings(steps: int) -> dict[str, Any]:
    """Return the answer to 1G, or say what is wrong with it."""
    chosen = importlib.import_module("hw5.tuning").hyperparameters(steps)
    if not isinstance(chosen, dict):
        raise TypeError(f"`hyperparameters` must return a dict, not {type(chosen).__name__}")
    if unknown := chosen.keys() - TUNABLE:
        raise ValueError(f"1G cannot change {sorted(unknown)}. It can change {sorted(TUNABLE)}.")
    if not 1 <= chosen.get("rollouts", 1) <= 100:
        raise ValueError("In 1G, `rollouts` must be from 1 to 100.")
    return chosen


def configure(algorithm: str, quick: bool = False, full_ppo: bool = False, tuned: bool = False, **changes: Any) -> Any:
    """Return an algorithm's settings: the `full` or `quick` ones, with `changes`."""
    module = importlib.import_module(f"hw5.{algorithm}")
    settings = module.QUICK if quick else module.Settings()
    if full_ppo or tuned:
        changes = FULL_PPO | {"use_gae": gae_is_done()} | changes
    if tuned:
        changes = tuned_settings(changes.get("steps", settings.steps)) | changes
    settings = replace(settings, **changes)
    if quick and algorithm == "ppo" and not (settings.use_ppo_obj or settings.use_clipper):
        # Only the first step on a batch is on-policy. On batches this small, further steps wreck the plain gradient.
        settings = replace(settings, gradient_steps=changes.get("gradient_steps", 1))
    return settings


def train(algorithm: str, settings: Any, seed: int | None = None) -> Iterator[dict[str, float]]:
    """Train, and yield the rows of `progress.csv`."""
    if seed is not None:
        torch.manual_seed(seed)
    return importlib.import_module(f"hw5.{algorithm}").train(settings, seed)


def graded(algorithm: str, **options: Any) -> None:
    """What the grader calls. Its referee seeds the run and keeps the score."""
    for _ in train(algorithm, configure(algorithm, **options)):
        pass
