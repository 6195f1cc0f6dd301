import gymnasium
import numpy as np

from rlgrade import evaluate


def gradient(weights, observations, actions):
    """The gradient of the loss, shaped like `weights`. Each row of `observations` has one of the `actions`, 0 or 1."""
    # BEGIN SOLUTION: the gradient of the mean loss
    right = 1 / (1 + np.exp(-observations @ weights))
    return observations.T @ (right - actions) / len(actions)
    # END SOLUTION


def fit(observations, actions):
    """The weights of a policy that acts like the expert."""
    # BEGIN SOLUTION: descend the gradient
    weights = np.zeros(observations.shape[1])
    for _ in range(1000):
        weights -= 2 * gradient(weights, observations, actions)
    return weights
    # END SOLUTION


if __name__ == "__main__":
    data = np.load("demonstrations.npz")
    learnt = fit(data["observations"], data["actions"])
    env = gymnasium.make("CartPole-v1", max_episode_steps=200)
    print("Mean return:", evaluate(env, lambda observation: int(observation @ learnt > 0)))
