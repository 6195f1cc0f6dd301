"""CartPole in other states. Each public check has one here, so that a fault costs the same share of either."""

import math

import numpy as np
from hypothesis import strategies as st
from swingup_cases import ACTIONS, check_reinforcement_preference

from rlgrade.checks import cases, expect, numbers, require


def sample_tenths(max_count):
    return st.integers(-max_count, max_count).map(lambda count: count / 10)


states = st.tuples(sample_tenths(21), sample_tenths(30), sample_tenths(31), sample_tenths(90)).map(list)
pushes = st.lists(st.sampled_from(ACTIONS), min_size=4, max_size=9)


@cases(n=3, frames=st.lists(st.integers(1, 9), min_size=2, max_size=3))
def test_environment_initialize_again(student, frames):
    """initialize starts a new episode every time. The episodes before it lasted this many frames."""
    world = student["probes"].CountingSimulator()
    environment = student["probes"].build_environment(world)
    simulator = environment.cartpole
    for count in frames:
        for _ in range(count):
            simulator.act(1)
        resets = len(world.starts)
        environment.initialize()
        require(len(world.starts) > resets, "initialize must reset the simulator that self.cartpole already holds.")


@cases(n=4, state=states, pushes=pushes)
def test_environment_actions_anywhere(student, state, pushes):
    """The actions are the same in any state, and act passes on any sequence of them."""
    (valid,) = student["probes"].call_in_states("valid_actions", [state])
    expect(np.sort(numbers(valid).ravel()), ACTIONS, "These are the valid actions.")
    expect(student["probes"].record_pushes(pushes), pushes, "These are the pushes that reached the simulator.")


@cases(n=8, state=states)
def test_environment_observe_anywhere(student, state):
    """observe is right in any state of x, its velocity, the angle and its velocity."""
    x, speed, angle, angular_velocity = state
    expect(student["probes"].observe_state(state), [x, speed, math.sin(angle), math.cos(angle), angular_velocity])


@cases(n=8, state=states)
def test_environment_reinforcement_anywhere(student, state):
    """The reinforcement is one number in any state, and prefers upright to hanging."""
    (value,) = student["probes"].call_in_states("reinforcement", [state])
    require(numbers(value).size == 1, "The reinforcement must be one number.", got=value)
    check_reinforcement_preference(student)


@cases(n=12, state=states)
def test_environment_never_ends_anywhere(student, state):
    """No state is terminal, wherever the cart and the pole are and however fast they move."""
    (ended,) = student["probes"].call_in_states("terminal_state", [state])
    require(not ended, "terminal_state ended the task.", got=ended)
