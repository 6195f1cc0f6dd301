"""Records the demonstrations. Run it from the course's directory."""

import gymnasium
import numpy as np

env, rng = gymnasium.make("CartPole-v1"), np.random.default_rng(0)
observation, _ = env.reset(seed=0)
observations, actions = [], []
for _ in range(600):
    observations.append(observation)
    actions.append(int(observation @ [0.1, 0.5, 6, 1] > 0))
    played = rng.integers(2) if rng.random() < 0.5 else actions[-1]  # Slips show how the expert recovers.
    observation, _, terminated, truncated, _ = env.step(played)
    if terminated or truncated:
        observation, _ = env.reset()
np.savez_compressed("assignments/cloning/demonstrations.npz", observations=observations, actions=actions)
