"""Typical uses of Gymnasium. test_gymnasium_patch.py runs them unpatched, under the referee and in a check.

The referee chooses the seeds, so each usage returns a value that does not depend on an episode's initial state.
"""

import copy
import pickle
import warnings
from contextlib import ExitStack
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
from gymnasium import make, wrappers
from gymnasium.envs.classic_control import CartPoleEnv, PendulumEnv
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

ENV_ID = "CartPole-v1"
cleanup = ExitStack()  # Stops the workers that a usage started.


def reset_env(env=None, **settings):
    env = env or make(ENV_ID, **settings)
    env.reset(seed=0)
    return env


def run_episode(env):
    """Return an episode's length, which is 8 or more unless it is truncated, and how it ended."""
    env.reset(seed=0)
    for count in range(1, 50):
        *_, terminated, truncated, info = env.step(0)
        if terminated or truncated:
            return min(count, 8), terminated, truncated, sorted(info)
    return None


def describe_structure(value):
    if isinstance(value, dict):
        return {key: describe_structure(element) for key, element in sorted(value.items())}
    if isinstance(value, tuple):
        return [describe_structure(element) for element in value]
    return (value.shape, str(value.dtype)) if isinstance(value, np.ndarray) else type(value).__name__


def run_rollout(envs, steps=7):
    """With a limit of 3 steps, the rewards and flags show when each environment was reset."""
    rows = [describe_structure(envs.reset(seed=0))]
    for _ in range(steps):
        result = envs.step(np.zeros(envs.num_envs, int))
        rows.append((describe_structure(result), result[1].tolist(), result[3].tolist()))
    envs.close()
    return rows


def make_vector(mode="sync", **settings):
    envs = gym.make_vec(ENV_ID, 2, vectorization_mode=mode, **settings)
    cleanup.callback(envs.close)
    return envs


def make_short_env():
    return wrappers.RecordEpisodeStatistics(make(ENV_ID, max_episode_steps=3))


def set_attribute(env, name, value):
    setattr(env, name, value)
    return env


def get_error_name(call, *args):
    try:
        call(*args)
    except Exception as error:
        return type(error).__name__
    return None


def list_wrappers(env):
    names = []
    while isinstance(env, gym.Wrapper):
        names.append(type(env).__name__)
        env = env.env
    return names


def count_steps():
    env = reset_env()
    env.step(0), env.step(1)
    return env._elapsed_steps, env._max_episode_steps, env.get_wrapper_attr("has_reset")


def step_second_env_before_reset():
    reset_env().step(0)
    return get_error_name(make(ENV_ID).step, 0), get_error_name(make(ENV_ID).unwrapped.step, 0) is not None


def recreate_from_json():
    spec = EnvSpec.from_json(make_short_env().spec.to_json())
    return list_wrappers(make(spec)), run_episode(spec.make())


def collect_frames():
    env = reset_env(render_mode="rgb_array_list")
    env.step(0), env.step(1)
    return env.render_mode, [(frame.ndim, str(frame.dtype)) for frame in env.render()]


def record_frames():
    env = reset_env(wrappers.RenderCollection(make(ENV_ID, render_mode="rgb_array")))
    env.step(0)
    return len(env.render()), env.metadata["render_fps"]


def step_copy_and_original(duplicate):
    """The cart's velocity counts the pushes that the original has had."""
    agent = SimpleNamespace(env=reset_env())
    agent.env.step(1)
    other = duplicate(agent).env
    other.reset()
    other.step(0), other.step(0)
    return round(float(agent.env.step(1)[0][1]) / 0.195), other.action_space


def step_shallow_copy():
    env = reset_env()
    copy.copy(env).step(1)
    return round(float(env.step(1)[0][1]) / 0.195)


def reset_with_mask(mode):
    envs = reset_env(make_vector(mode))
    before = envs.step(np.array([1, 1]))[0]
    after, _ = envs.reset(options={"reset_mask": np.array([True, False])})
    pushes = np.round(envs.step(np.array([1, 1]))[0][:, 1] / 0.195)
    return (before == after).all(axis=1).tolist(), pushes.tolist()


def replace_member_during_episode():
    envs = reset_env(make_vector())
    envs.step(np.array([1, 1]))
    envs.envs[0].step(1)
    envs.envs[1] = wrappers.TransformReward(envs.envs[1], lambda reward: 5 * reward)
    observations, rewards, *_ = envs.step(np.array([1, 1]))
    return envs.get_attr("_elapsed_steps"), np.round(observations[:, 1] / 0.195).tolist(), rewards.tolist()


def read_members_at_episode_end():
    envs = reset_env(gym.make_vec(ENV_ID, 1, vectorization_mode="sync"))
    while not envs.step(np.array([0]))[2][0]:
        pass
    return envs.get_attr("gravity"), [envs.step(np.array([0]))[1].tolist() for _ in range(2)]


def sample_after_reading_members():
    envs = make_vector()
    envs.action_space.seed(3)
    return len(envs.envs), [envs.action_space.sample().tolist() for _ in range(9)]


def set_and_call(mode):
    envs = make_vector(mode)
    envs.set_attr("_max_episode_steps", [2, 3])
    envs.set_attr("label", ["a", "b"])
    return envs.call("label"), envs.call("class_name"), run_rollout(envs)


def step_without_autoreset(mode):
    envs = reset_env(make_vector(mode, max_episode_steps=1, vector_kwargs={"autoreset_mode": AutoresetMode.DISABLED}))
    truncated = envs.step(np.array([0, 1]))[3]
    envs.reset(options={"reset_mask": truncated})
    return envs.metadata["autoreset_mode"], envs.step(np.array([0, 1]))[1].tolist()


def call_async_methods(envs):
    envs.reset_async(seed=1)
    results = [describe_structure(envs.reset_wait()), get_error_name(envs.step_wait)]
    envs.step_async(np.array([0, 1]))
    results += [get_error_name(envs.step_async, np.array([0, 1])), describe_structure(envs.step_wait(timeout=60))]
    envs.call_async("tau")
    results += [envs.call_wait(), isinstance(envs, AsyncVectorEnv)]
    envs.close(terminate=True)
    return results, envs.closed, get_error_name(envs.reset)


def share_env_between_workers():
    env = reset_env()
    envs = reset_env(AsyncVectorEnv([lambda: env] * 2))
    velocities = [*envs.step(np.array([1, 0]))[0][:, 1], env.step(1)[0][1]]
    envs.close()
    return [round(float(velocity) / 0.195) for velocity in velocities]


def step_copied_vector():
    envs = reset_env(gym.make_vec(ENV_ID, 2))
    envs.step(np.array([1, 1]))
    reset_env(copy.deepcopy(envs)).step(np.array([0, 0]))
    return np.round(envs.step(np.array([1, 1]))[0][:, 1] / 0.195).tolist()


def run_cleanrl_wrappers():
    def make_env():
        env = wrappers.NormalizeObservation(wrappers.FlattenObservation(make_short_env()))
        env.action_space.seed(1)
        return wrappers.TransformReward(wrappers.NormalizeReward(env), np.sign)

    envs = SyncVectorEnv([make_env] * 2, autoreset_mode=AutoresetMode.SAME_STEP)
    return isinstance(envs.single_action_space, gym.spaces.Discrete), run_rollout(envs)


def make_vector_from_spec():
    envs = gym.make_vec(make_vector(max_episode_steps=3).spec)
    return envs.spec.id, envs.num_envs, run_rollout(envs)


SUPPORTED_USAGES = {
    "layers": lambda: (list_wrappers(make(ENV_ID)), list_wrappers(make(ENV_ID, disable_env_checker=True))),
    "inner_layer": lambda: run_episode(make(ENV_ID, max_episode_steps=3).env),
    "isinstance": lambda: [
        [isinstance(env, kind) for kind in (gym.Env, gym.Wrapper, wrappers.TimeLimit, CartPoleEnv, PendulumEnv)]
        for env in (make(ENV_ID), make(ENV_ID).unwrapped)
    ],
    "counted_steps": count_steps,
    "constants": lambda: (make(ENV_ID).unwrapped.x_threshold, make(ENV_ID).get_wrapper_attr("gravity")),
    "no_such_attribute": lambda: (
        hasattr(make(ENV_ID), "gravity"),
        get_error_name(make(ENV_ID).get_wrapper_attr, "colour"),
    ),
    "own_attribute": lambda: set_attribute(make(ENV_ID).unwrapped, "visits", 3).visits,
    "same_constant": lambda: set_attribute(make(ENV_ID).unwrapped, "gravity", 9.8).gravity,
    "metadata": lambda: make(ENV_ID).metadata,
    "spaces": lambda: (make(ENV_ID).observation_space, make(ENV_ID).action_space, make_vector().observation_space),
    "spec": lambda: [getattr(make(ENV_ID).spec, name) for name in ("id", "max_episode_steps", "reward_threshold")],
    "recreated_from_json": recreate_from_json,
    "shorter_limit": lambda: (run_episode(make(ENV_ID, max_episode_steps=3)), make(ENV_ID, 3).spec.max_episode_steps),
    "assigned_limit": lambda: run_episode(set_attribute(make(ENV_ID), "_max_episode_steps", 3)),
    "usual_setting": lambda: run_episode(make(id=ENV_ID, sutton_barto_reward=False, render_mode=None)),
    "statistics": lambda: run_episode(make_short_env()),
    "time_aware": lambda: wrappers.TimeAwareObservation(make(ENV_ID)).observation_space,
    "autoreset": lambda: [
        env.step(0)[1] for env in [reset_env(wrappers.Autoreset(make_short_env()))] for _ in range(6)
    ],
    "results": lambda: (describe_structure(make(ENV_ID).reset(options={})), describe_structure(reset_env().step(0))),
    "actions": lambda: [reset_env().step(action)[1] for action in (np.int64(1), np.int32(0), np.array(1), True)],
    "step_before_reset": step_second_env_before_reset,
    "collected_frames": collect_frames,
    "recorded_frames": record_frames,
    "deepcopy": lambda: step_copy_and_original(copy.deepcopy),
    "pickle": lambda: step_copy_and_original(lambda agent: pickle.loads(pickle.dumps(agent))),
    "shallow_copy": step_shallow_copy,
    "copied_vector": step_copied_vector,
    "cleanrl": run_cleanrl_wrappers,
    "batch": lambda: (run_rollout(make_vector()), isinstance(make_vector(), SyncVectorEnv), make_vector().metadata),
    "batch_with_limit": lambda: run_rollout(make_vector(max_episode_steps=3)),
    "batch_before_reset": lambda: get_error_name(make_vector().step, np.array([0, 0])),
    "batch_render": lambda: len(reset_env(make_vector(render_mode="rgb_array")).render()),
    "batch_statistics": lambda: run_rollout(wrappers.vector.RecordEpisodeStatistics(make_vector(max_episode_steps=3))),
    "spec_of_a_vector": make_vector_from_spec,
    "members_join_in_midway": replace_member_during_episode,
    "members_are_read_at_an_episodes_end": read_members_at_episode_end,
    "seeded_actions": sample_after_reading_members,
    "sync_reset_mask": lambda: reset_with_mask("sync"),
    "async_reset_mask": lambda: reset_with_mask("async"),
    "sync_set_and_call": lambda: set_and_call("sync"),
    "async_set_and_call": lambda: set_and_call("async"),
    "sync_autoreset_disabled": lambda: step_without_autoreset("sync"),
    "async_autoreset_disabled": lambda: step_without_autoreset("async"),
    "async_same_step": lambda: run_rollout(AsyncVectorEnv([make_short_env] * 2, autoreset_mode="SameStep")),
    "async_wrappers": lambda: run_rollout(make_vector("async", wrappers=[wrappers.TimeAwareObservation])),
    "async_waiting": lambda: call_async_methods(
        AsyncVectorEnv([make_short_env] * 2, shared_memory=False, daemon=False)
    ),
    "make_vec_waiting": lambda: call_async_methods(make_vector("async", vector_kwargs={"context": "spawn"})),
    "workers_have_their_own_copies": share_env_between_workers,
}


def step_after_termination():
    env = make(ENV_ID)
    run_episode(env)
    env.step(0)


# Each of these works with plain Gymnasium. Under the referee it raises an error with this advice.
REFUSED_USAGES = {
    "state": (lambda: reset_env().unwrapped.state, "Use what `step` returns"),
    "state_through_wrappers": (lambda: reset_env().get_wrapper_attr("state"), "Use what `step` returns"),
    "states_of_a_vector": (lambda: reset_env(make_vector()).get_attr("state"), "Use what `step` returns"),
    "set_state": (lambda: set_attribute(reset_env().unwrapped, "state", np.zeros(4)), "Remove the assignment"),
    "set_state_through_wrappers": (lambda: reset_env().set_wrapper_attr("state", np.zeros(4)), "Remove the assignment"),
    "set_gravity": (lambda: set_attribute(make(ENV_ID).unwrapped, "gravity", 1.0), "Remove the assignment"),
    "set_gravity_of_a_vector": (lambda: make_vector("async").set_attr("gravity", 1.0), "Remove the assignment"),
    "other_rewards": (lambda: make(ENV_ID, sutton_barto_reward=True), "Leave `sutton_barto_reward` out"),
    "other_rewards_in_a_vector": (lambda: make_vector(sutton_barto_reward=True), "Leave `sutton_barto_reward` out"),
    "step_a_copy": (lambda: copy.deepcopy(reset_env()).step(0), "Call `reset()` on it"),
    "step_a_shallow_copy": (lambda: copy.copy(reset_env().unwrapped).step(0), "Call `reset()` on it"),
    "step_unpickled": (lambda: pickle.loads(pickle.dumps(reset_env())).step(0), "Call `reset()` on it"),
    "step_a_copied_vector": (
        lambda: copy.deepcopy(reset_env(gym.make_vec(ENV_ID, 2))).step(np.zeros(2, int)),
        "Call `reset()` on it",
    ),
    "step_after_the_end": (step_after_termination, "Call `env.reset()`"),
}


def run_all_usages():
    warnings.simplefilter("ignore")
    outcomes = {}
    for name, usage in (SUPPORTED_USAGES | {name: usage for name, (usage, _) in REFUSED_USAGES.items()}).items():
        try:
            with cleanup:
                outcomes[name] = ["returned", repr(usage())]
        except Exception as error:
            outcomes[name] = ["raised", f"{type(error).__name__}: {error}"]
    return outcomes
