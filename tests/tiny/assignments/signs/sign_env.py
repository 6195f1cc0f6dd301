"""Ten guesses at the sign of the first of two numbers."""

import gymnasium
import numpy as np


class Signs(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}
    observation_space = gymnasium.spaces.Box(-2, 2, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action):
        reward = float(action == (self._state[0] > 0))
        return self._observe(), reward, False, False, {}

    def render(self):
        return np.full((8, 8, 3), 255 * (self._state[0] > 0), np.uint8)

    def _observe(self):
        self._state = (self.np_random.choice([-1, 1], 2) * self.np_random.uniform(1, 2, 2)).astype(np.float32)
        return self._state


gymnasium.register("Signs-v0", Signs, max_episode_steps=10)
