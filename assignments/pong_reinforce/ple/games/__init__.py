"""The games that `ple.PLE` can run."""

from ple.games.pong import Pong

__all__ = ["Pong"]
