"""What a permutation hides, and what it must preserve for a learner."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from rlgrade.integrity.wrappers import ActionPermutation, ObservationPermutation, permute_discrete_actions, shift_action
from rlgrade.model.permutation import Permutation
from rlgrade.model.scenario import EvaluationConfig, Scenario
from rlgrade.referee.referee import Referee
from rlgrade.referee.refereed_env import RefereedEnv

RANDOM_KEYS = st.integers(0, 2**128).map("{:x}".format)
KEYS = [f"{index:x}" for index in range(40)]


@pytest.mark.parametrize("env", ["CartPole-v1", "MountainCar-v0", "Pendulum-v1"])
def test_permutation_leaves_env_description_unchanged(env):
    assert len({repr(RefereedEnv(env, {}, Permutation(key)).describe()) for key in KEYS}) == 1


@given(RANDOM_KEYS, st.sampled_from([([-1, 0, 3], [1, 9, 4]), ([-2] * 3, [2] * 3), ([-np.inf, 0, 0], [np.inf, 1, 2])]))
def test_observation_permutation_is_injective_within_space(key, bounds):
    space = spaces.Box(*np.float32(bounds), seed=0)
    permutation = ObservationPermutation(space, Permutation(key))
    first, second = (permutation.apply(space.sample()) for _ in range(2))
    assert first in permutation.space and (first != second).all()


@given(RANDOM_KEYS)
def test_observation_permutation_hides_sign_of_zero(key):
    permutation = ObservationPermutation(spaces.Box(-1, 1, (6,)), Permutation(key))
    assert not np.signbit(permutation.apply(np.zeros(6, np.float32))).any()


@given(RANDOM_KEYS, st.booleans())
def test_permute_discrete_actions_is_bijective_and_reversible(key, observations):
    space = spaces.Discrete(4, start=-1)
    regular, reflected = (
        permute_discrete_actions(space, Permutation(key, observations, is_reversed)) for is_reversed in (False, True)
    )
    assert sorted(regular) == sorted(regular.values()) == [-1, 0, 1, 2]
    assert all(regular[choice] != reflected[choice] for choice in regular)


@given(RANDOM_KEYS)
def test_action_permutation_keeps_bounds(key):
    space = spaces.Box(np.float32([-1, 0, 0, -np.inf]), np.float32([1, 5, np.inf, np.inf]), seed=0)
    action = space.sample()
    regular, reflected = (
        ActionPermutation(space, Permutation(key, reverses_actions=is_reversed)).apply(action)
        for is_reversed in (False, True)
    )
    assert regular in space and reflected in space
    assert np.allclose((regular + reflected)[[0, 1, 3]], [0, 5, 0], atol=1e-5)


@pytest.mark.parametrize("gains", [(0, 0, 1, 1), (0.1, 0.5, 10, 2), (-1, 1, 1, 1)])
def test_permutation_rarely_suits_fixed_controller(gains):
    evaluation = EvaluationConfig(episodes=1, env_args={"max_episode_steps": 200})
    scenario = Scenario(run="a.py", env="CartPole-v1", steps=1, evaluation=evaluation)

    def evaluate_controller(permutation):
        return Referee(scenario, 1, permutation, lambda state, first: int(state @ gains > 0)).evaluate(None)

    assert evaluate_controller(None) > 140
    assert sum(evaluate_controller(Permutation(key)) > 140 for key in KEYS) < len(KEYS) / 3


SPACES = [
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([2, 3], np.uint8),
    spaces.MultiBinary(2),
    spaces.Box(0, 4, (2,)),
    spaces.Box(-np.inf, np.inf, (2,)),
]


@pytest.mark.parametrize("space", [*SPACES, spaces.Tuple(SPACES), spaces.Dict(first=SPACES[0], second=SPACES[3])])
def test_shift_action_changes_every_action_and_is_invertible(space):
    space.seed(0)
    for _ in range(20):
        action = space.sample()
        shifted = shift_action(space, action, 1)
        assert space.contains(shifted)
        assert not np.allclose(spaces.flatten(space, shifted), spaces.flatten(space, action))
        restored = shift_action(space, shifted, -1)
        assert spaces.flatten(space, restored) == pytest.approx(spaces.flatten(space, action), abs=1e-6)
