import random

import gymnasium
import numpy as np

GAMMA = 1.0
LEARNING_RATE = 0.3
EPSILON = 0.03


def compute_target(reward, next_value, terminated):
    """Return the SARSA target for a transition with `reward`, whose next state and action have `next_value`."""
    # BEGIN SOLUTION: compute the SARSA target
    return reward if terminated else reward + GAMMA * next_value
    # END SOLUTION


def select_action(action_values):
    """Return an epsilon-greedy action for `action_values`."""
    return random.randrange(len(action_values)) if random.random() < EPSILON else int(np.argmax(action_values))


if __name__ == "__main__":
    env = gymnasium.make("CliffWalking-v1", max_episode_steps=100)
    q = np.zeros((env.observation_space.n, env.action_space.n))
    for _ in range(300):
        state, _ = env.reset()
        action, done = select_action(q[state]), False
        while not done:
            next_state, reward, terminated, truncated, _ = env.step(action)
            next_action = select_action(q[next_state])
            target = compute_target(reward, q[next_state, next_action], terminated)
            q[state, action] += LEARNING_RATE * (target - q[state, action])
            state, action, done = next_state, next_action, terminated or truncated
