"""Selecting the libraries to preload."""

from rlgrade.sandbox.host.program import Program, add_preloaded_library


def test_add_preloaded_library_accepts_only_slow_libraries():
    program = Program({"agent.py": b"x = 1"}, ["agent.py"], ["pygame"], 2048)
    assert add_preloaded_library(program, "matplotlib").libraries == ["matplotlib.pyplot", "pygame"]
    assert add_preloaded_library(program, "antigravity").libraries == ["pygame"]
