"""CartPole, on a simulator that is held in a known state."""

import cmath
import math

import numpy as np
from hypothesis import strategies as st
from swingup_cases import check_reinforcement_preference

from rlgrade.checks import cases, expect, numbers, require


def test_environment_initialize(student):
    """initialize starts a new episode."""
    _, speed, _, angular_velocity = student["probes"].get_state_after_initialize()
    require(speed == angular_velocity == 0, "initialize must reset the simulator that self.cartpole already holds.")


def test_environment_actions(student):
    """The actions are -1, 0 and 1, and act passes each to the simulator for one frame."""
    (valid,) = student["probes"].call_in_states("valid_actions", [[0, 0, 0, 0]])
    expect(np.sort(numbers(valid).ravel()), [-1, 0, 1], "These are the valid actions.")
    expect(student["probes"].record_pushes([1, -1, 0]), [1, -1, 0], "These are the pushes that reached the simulator.")


@cases(n=6, x=st.sampled_from([0.5, -2.0]), angle=st.sampled_from([1.0, -0.5, 3.0, -2.5]), spin=st.integers(2, 6))
def test_environment_observe(student, x, angle, spin):
    """observe gives x, its velocity, the sine and cosine of the angle, and its velocity."""
    pole = cmath.rect(1, angle)
    expect(student["probes"].observe_state([x, -1.25, angle, spin]), [x, -1.25, pole.imag, pole.real, spin])


def test_environment_reinforcement(student):
    """The reinforcement prefers upright to hanging."""
    check_reinforcement_preference(student)


def test_environment_never_ends(student):
    """No state is terminal."""
    states = [[0, 0, 0, 0], [0, 0, math.pi, 0], [0, 1, 1.0, 8], [2.15, 0, 0, 0], [-2.15, -2, -2.0, 1]]
    ended = student["probes"].call_in_states("terminal_state", states)
    require(not any(ended), "terminal_state ended the task.", got=ended)
