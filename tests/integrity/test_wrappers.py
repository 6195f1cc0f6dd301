"""What the wrappers of the default integrity check change in an environment."""

from gymnasium.spaces import Discrete
from hypothesis import given
from hypothesis import strategies as st

from rlgrade.integrity.wrappers import make_state_permutation
from rlgrade.model.permutation import Permutation
from rlgrade.model.scenario import Scenario
from rlgrade.referee.referee import Referee
from rlgrade.referee.refereed_env import RefereedEnv


@given(st.integers(1, 600), st.integers(-3, 3))
def test_make_state_permutation_returns_bijection(size, start):
    states = range(start, start + size)
    assert sorted(map(make_state_permutation(Discrete(size, start=start)), states)) == list(states)


@given(st.integers(0, 100), st.integers(0, 5), st.sampled_from([-1, 1]))
def test_permute_env_shifts_action_mask_with_actions(seed, action, shift):
    env = RefereedEnv("Taxi-v4", {}, Permutation(action_shift=shift))
    state, info = env.reset(seed)
    next_state, *_ = env.step(action)
    assert (next_state != state) == info["action_mask"][action]


def test_ablate_step_pays_yoked_returns_at_episode_end_and_counts_true_returns():
    scenario = Scenario(run="agent.py", env="CartPole-v1", env_args={"max_episode_steps": 3}, episodes=3)
    referee = Referee(scenario, 0, Permutation(yoked_returns=[5.0, 7.0]), print)
    referee.make("CartPole-v1", 1)
    for expected_return in (5, 7, 5):
        referee.reset(0)
        assert [referee.step(0, 0)[1] for _ in range(3)] == [0, 0, expected_return]
    assert referee.compute_metrics().returns == [3, 3, 3]
