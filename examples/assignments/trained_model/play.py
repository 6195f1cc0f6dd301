"""Plays model.zip. The grader runs its own copy of this file."""

import gymnasium
from stable_baselines3 import PPO

from rlgrade import evaluate

model = PPO.load("model.zip", device="cpu")


def policy(observation):
    action, _ = model.predict(observation, deterministic=True)
    return int(action)


print("Mean return:", evaluate(gymnasium.make("CartPole-v1"), policy))
