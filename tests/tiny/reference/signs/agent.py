import random

import gymnasium
import numpy as np

from rlgrade import evaluate

GAMMA = 0.0


def target(reward, next_values, done):
    # BEGIN SOLUTION: compute the target
    return reward + GAMMA * max(next_values) * (1 - done)
    # END SOLUTION


def greedy(values):
    # BEGIN SOLUTION: choose the best action
    return int(np.argmax(np.asarray(values)))
    # END SOLUTION


def train():
    env = gymnasium.make("sign_env:Signs-v0")
    weights = np.zeros((2, 2))

    def policy(state):
        return greedy(weights @ state)

    for episode in range(41):
        # BEGIN DO NOT MODIFY
        if episode % 20 == 0:
            print("evaluation", evaluate(env, policy))
        if episode == 40:
            break
        # END DO NOT MODIFY
        state, _ = env.reset()
        for _ in range(10):
            action = random.randrange(2)
            after, reward, done, _, _ = env.step(action)
            weights[action] += 0.02 * (target(reward - 0.5, weights @ after, done) - weights[action] @ state) * state
            state = after


if __name__ == "__main__":
    train()
