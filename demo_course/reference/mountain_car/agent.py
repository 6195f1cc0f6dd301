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
    # BEGIN SOLUTION: choose an ε-greedy action
    if np.random.random() < epsilon:
        return np.random.randint(len(values))
    return int(np.argmax(values))
    # END SOLUTION


def compute_td_error(value, reward, next_value, terminated, gamma):
    """Return the one-step target minus `value`. `next_value` belongs to the next state and the next action."""
    # BEGIN SOLUTION: compute the TD error
    target = reward if terminated else reward + gamma * next_value
    return target - value
    # END SOLUTION


def update_traces(traces, features, action, decay):
    """Return `traces` multiplied by `decay`, and then set to 1 in the row of `action` wherever `features` is 1."""
    # BEGIN SOLUTION: update the replacing traces
    traces = decay * traces
    traces[action, features == 1] = 1
    return traces
    # END SOLUTION


def train(env, q):
    """Play EPISODE_COUNT episodes in `env`, and update the LinearQ `q` after every step."""
    # BEGIN SOLUTION: write the SARSA(λ) loop
    for _ in range(EPISODE_COUNT):
        traces = np.zeros_like(q.weights)
        observation, _ = env.reset()
        action = choose_action(q.predict(observation), EPSILON)
        terminated = truncated = False
        while not (terminated or truncated):
            next_observation, reward, terminated, truncated, _ = env.step(action)
            value = q.predict(observation)[action]

            # SARSA is on-policy: the target uses the action that the agent will really take next.
            next_values = q.predict(next_observation)
            next_action = choose_action(next_values, EPSILON)
            td_error = compute_td_error(value, reward, next_values[next_action], terminated, GAMMA)

            # The traces pass this step's error back to the states and actions that led to it.
            traces = update_traces(traces, q.compute_features(observation), action, GAMMA * LAMBDA)
            q.update(traces, td_error, LEARNING_RATE)
            observation, action = next_observation, next_action
    # END SOLUTION


if __name__ == "__main__":
    env = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("MountainCar-v0", max_episode_steps=300))
    train(env, LinearQ(env.observation_space, env.action_space.n))
    print("Steps in each episode:", *env.length_queue)
