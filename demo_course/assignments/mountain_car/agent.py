"""SARSA(λ) with tile coding on Mountain Car."""

import gymnasium
import numpy as np
from tile_coding import LinearQ

EPISODE_COUNT = 20
GAMMA = 1.0
LAMBDA = 0.9
EPSILON = 0.01
LEARNING_RATE = 0.5


def choose_action(values, epsilon):
    """Return a uniformly random action with probability `epsilon`, and otherwise the index of the largest value."""
    raise NotImplementedError("TODO: choose an ε-greedy action")


def compute_td_error(value, reward, next_value, terminated, gamma):
    """Return the one-step target minus `value`. `next_value` belongs to the next state and the next action."""
    raise NotImplementedError("TODO: compute the TD error")


def update_traces(traces, features, action, decay):
    """Return `traces` multiplied by `decay`, and then set to 1 in the row of `action` wherever `features` is 1."""
    raise NotImplementedError("TODO: update the replacing traces")


def train(env, q):
    """Play EPISODE_COUNT episodes in `env`, and update the LinearQ `q` after every step."""
    raise NotImplementedError("TODO: write the SARSA(λ) loop")


if __name__ == "__main__":
    env = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("MountainCar-v0", max_episode_steps=300))
    train(env, LinearQ(env.observation_space, env.action_space.n))
    print("Steps in each episode:", *env.length_queue)
