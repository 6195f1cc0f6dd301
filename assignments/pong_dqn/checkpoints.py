"""Saving a training run, so that it can go on exactly as if it had never stopped."""

import gzip
import pickle
from pathlib import Path

from agent import Agent


def save(agent: Agent, path: Path) -> None:
    """Write the agent, with its replay memory. If this is interrupted, the previous checkpoint stands."""
    partial = path.with_suffix(".partial")
    with gzip.open(partial, "wb", compresslevel=1) as file:
        pickle.dump(agent, file)
    partial.replace(path)


def load(path: Path) -> Agent:
    """Return the saved agent. Load only your own files: a pickle can run code."""
    with gzip.open(path) as file:
        return pickle.load(file)
