"""Registers CourseHalfCheetah-v0, CourseHopper-v0, CourseSwimmer-v0 and CourseInvertedPendulum-v0."""

from collections.abc import Callable
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv, half_cheetah_v5, hopper_v5, inverted_pendulum_v5, swimmer_v5

from hw5 import rewards


class CourseTask(MujocoEnv):
    """A Gymnasium v5 robot, with its observations and its actions in [-1, 1], under the course's rules.

    The reward is that of `hw5.rewards`. No state is terminal: only the time limit ends an episode.
    """

    reward: Callable

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward = float(self.reward(self._get_obs(), np.asarray(action)))
        self.do_simulation(action, self.frame_skip)
        return self._get_obs(), reward, False, False, {}


class HalfCheetah(CourseTask, half_cheetah_v5.HalfCheetahEnv):
    reward = staticmethod(rewards.half_cheetah)

    def __init__(self, **kwargs: Any) -> None:
        # MuJoCo warns of a deprecated attribute in Gymnasium's model, once for each of up to a hundred copies.
        handler = mujoco.get_mju_user_warning()
        mujoco.set_mju_user_warning(lambda message: None)
        try:
            super().__init__(**kwargs)
        finally:
            mujoco.set_mju_user_warning(handler)


class Hopper(CourseTask, hopper_v5.HopperEnv):
    reward = staticmethod(rewards.hopper)


class Swimmer(CourseTask, swimmer_v5.SwimmerEnv):
    reward = staticmethod(rewards.swimmer)


class InvertedPendulum(CourseTask, inverted_pendulum_v5.InvertedPendulumEnv):
    """The pole starts off balance, so that only a policy that watches it can keep it up."""

    reward = staticmethod(rewards.inverted_pendulum)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"reset_noise_scale": 0.15, **kwargs})
        self.action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def do_simulation(self, ctrl: np.ndarray, n_frames: int) -> None:
        super().do_simulation(3 * np.asarray(ctrl), n_frames)  # The motor's own range is [-3, 3].


for name in rewards.REWARDS:
    gymnasium.register(
        f"Course{name}-v0", entry_point=f"{__name__}:{name}", max_episode_steps=100, disable_env_checker=True
    )
