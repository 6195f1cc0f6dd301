import gymnasium


class Arms(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(1)
    action_space = gymnasium.spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._chances = self.np_random.permutation([0.1, 0.2, 0.3, 0.4, 0.8])
        return 0, {}

    def step(self, action):
        return 0, float(self.np_random.random() < self._chances[action]), False, False, {}


gymnasium.register("Arms-v0", Arms, max_episode_steps=200)
