import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from hypothesis import given
from hypothesis import strategies as st

from rlgrade.model.scenario import EvaluationConfig, Scenario
from rlgrade.referee.referee import Referee
from rlgrade.sandbox.host.session import ProcessExitedError, RequestRefusedError
from rlgrade.sandbox.rpc.codec import RpcError
from rlgrade.sandbox.rpc.spaces import decode_space


def make_referee(env="CartPole-v1", act=lambda observation, is_first_step: 0, count=1, variant="", **settings):
    referee = Referee(Scenario(run="a.py", env=env, **{"steps": 10_000, **settings}), 1, None, act, variant)
    referee.make(env, count)
    return referee


def play_episode(referee, action=0):
    referee.reset(0)
    while not any(referee.step(0, action)[2:4]):
        pass


def test_reset_repeats_start_state_and_counts_no_episode():
    referee = make_referee()
    assert np.array_equal(referee.reset(0)[0], referee.reset(0)[0])
    assert referee.compute_metrics().episodes == 0


def test_reset_counts_abandoned_episode():
    referee = make_referee()
    referee.reset(0), referee.step(0, 1), referee.reset(0)
    metrics = referee.compute_metrics()
    assert (metrics.returns, metrics.episodes, metrics.abandoned) == ([1], 1, 1)


def test_compute_metrics_penalizes_abandoned_episode_with_negative_rewards():
    referee = make_referee("Pendulum-v1")
    play_episode(referee, np.zeros(1))
    referee.reset(0), referee.step(0, np.zeros(1)), referee.reset(0)
    finished_return, abandoned_return = referee.compute_metrics().returns
    assert abandoned_return <= finished_return * 0.99


@pytest.mark.parametrize("budget", [{"steps": 25}, {"episodes": 2}])
def test_step_ends_run_when_budget_is_spent(budget):
    referee = make_referee(**budget)
    with pytest.raises(ProcessExitedError) as error:
        for _ in range(10):
            play_episode(referee)
    assert error.value.exit_reason == "budget"
    assert {name: getattr(referee.compute_metrics(), name) for name in budget} == budget


def test_evaluate_plays_once_per_interval_and_once_between():
    referee = make_referee(evaluation=EvaluationConfig(episodes=1, every=5))
    for _ in range(11):
        assert referee.evaluate(None) == referee.evaluate(None)
        play_episode(referee)
    assert [evaluation.episodes for evaluation in referee.compute_metrics().evaluations] == [0, 1, 5, 6, 10]


def test_evaluate_ends_run_if_policy_uses_training_env():
    referee = make_referee(evaluation=EvaluationConfig(), act=lambda observation, is_first_step: referee.reset(0))
    with pytest.raises(ProcessExitedError):
        referee.evaluate(None)
    assert referee.compute_metrics().evaluations == []


def test_evaluate_does_not_change_training_seeds():
    control, evaluated = make_referee(), make_referee(evaluation=EvaluationConfig())
    evaluated.evaluate(None)
    assert np.array_equal(control.reset(0)[0], evaluated.reset(0)[0])


def test_step_clips_continuous_actions():
    at_bound, out_of_bounds = make_referee("Pendulum-v1"), make_referee("Pendulum-v1")
    at_bound.reset(0), out_of_bounds.reset(0)
    assert at_bound.step(0, [2.0])[1] == out_of_bounds.step(0, [1e300])[1]


def test_step_batch_resets_on_step_after_episode_end():
    referee = make_referee(count=3)
    referee.reset_batch(0, 3)
    steps = [referee.step_batch(0, 3, np.zeros(3, int)) for _ in range(30)]
    assert sum(step[1].sum() for step in steps) == referee.compute_metrics().steps < 90
    assert sum(step[2].sum() for step in steps) == len(referee.compute_metrics().returns)


def test_step_hides_ablated_rewards_and_still_counts_them():
    referee = make_referee(variant="rewards")
    referee.reset(0)
    feedback = [referee.step(0, 0)[1:4]]
    while not feedback[-1][2]:
        feedback.append(referee.step(0, 0)[1:4])
    assert not any(reward or terminated for reward, terminated, _ in feedback)
    assert referee.compute_metrics().returns == [len(feedback)]


def test_step_ablates_actions_except_at_start_and_in_evaluations():
    referee = make_referee(variant="actions", evaluation=EvaluationConfig())
    for _ in range(40):
        play_episode(referee)
    returns = referee.compute_metrics().returns
    assert max(returns[:8]) < 12 < np.mean(returns[15:]) and referee.evaluate(None) < 12


def test_compute_metrics_orders_episodes_by_reset():
    referee = make_referee(count=2)
    referee.reset_batch(0, 2)
    referee.step(0, 0), referee.step(0, 1), referee.step(1, 0)
    referee.reset(1), referee.reset(0)
    assert referee.compute_metrics().returns == [2, 1]


def test_compute_metrics_excludes_episodes_after_an_open_one():
    referee = make_referee(count=3)
    referee.reset_batch(0, 3)
    referee.step(0, 0), referee.step(1, 0)
    for index in (0, 2):
        while not any(referee.step(index, 0)[2:4]):
            pass
    assert (len(referee.compute_metrics().returns), referee.compute_metrics().uncounted) == (1, 2)


def test_compute_metrics_counts_neglected_episode_as_abandoned():
    referee = make_referee(count=2)
    referee.reset(1), referee.step(1, 0)
    play_episode(referee), play_episode(referee)
    metrics = referee.compute_metrics()
    assert (metrics.returns[0], metrics.abandoned, len(metrics.returns)) == (1, 1, 3)


@pytest.mark.parametrize(("unplayed_count", "expected_abandoned"), [(2, 0), (30, 30)])
def test_compute_metrics_counts_many_unplayed_resets_as_abandoned(unplayed_count, expected_abandoned):
    referee = make_referee(count=unplayed_count + 1)
    referee.reset_batch(1, unplayed_count)
    play_episode(referee)
    metrics = referee.compute_metrics()
    assert (metrics.abandoned, len(metrics.returns)) == (expected_abandoned, expected_abandoned + 1)


ANY_VALUE = st.recursive(
    st.none()
    | st.integers(-1, 3)
    | st.floats()
    | st.text(max_size=3)
    | st.just(np.zeros(()))
    | st.just(np.zeros((2, 1))),
    lambda children: st.lists(children, max_size=2) | st.dictionaries(st.text(max_size=1), children, max_size=2),
    max_leaves=3,
)


@given(st.sampled_from(["CartPole-v1", "Pendulum-v1"]), st.data())
def test_handlers_reject_arbitrary_arguments_cleanly(env, data):
    referee = make_referee(env, count=2)
    referee.reset_batch(0, 2)
    for _ in range(5):
        name, handler = data.draw(st.sampled_from(sorted(referee.handlers.items())))
        arguments = [data.draw(st.sampled_from([0, 2]) | ANY_VALUE) for _ in range(handler.__code__.co_argcount - 1)]
        step_count = referee.compute_metrics().steps
        try:
            handler(*arguments)
        except RequestRefusedError, RpcError:
            assert name == "step_batch" or referee.compute_metrics().steps == step_count
    assert np.isfinite(referee.compute_metrics().returns).all()


class CounterEnv(gymnasium.Env):
    observation_space = gymnasium.spaces.MultiDiscrete([9], dtype=np.int8)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self):
        self.count, self.size = 0, 9

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.int8), {}

    def step(self, action):
        self._advance()
        info = {"parts": {"count": self.count}, "path": [1, "a"], "engine": object()} if action else {}
        return np.zeros(1, np.int8), 0.0, False, False, info

    def _advance(self):
        self.count += 1


@pytest.fixture
def counter_referee(monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Counter-v0", EnvSpec("Counter-v0", CounterEnv))
    return make_referee("Counter-v0", count=2)


def test_make_excludes_state_attributes_from_constants(counter_referee):
    description = counter_referee.make("Counter-v0", 1)[1]
    assert description["constants"] == {"size": 9}
    assert "count" in description["attributes"]
    assert decode_space(description["spaces"][0]).dtype == np.int8


def test_step_keeps_encodable_info(counter_referee):
    counter_referee.reset_batch(0, 2)
    assert counter_referee.step(0, 1)[4] == {"parts": {"count": 1}, "path": [1, "a"]}
    infos = counter_referee.step_batch(0, 2, [1, 0])[4]
    assert infos["path"] == [[1, "a"], None]
    assert (infos["parts"]["count"].tolist(), infos["_parts"].tolist()) == ([2, 0], [True, False])
