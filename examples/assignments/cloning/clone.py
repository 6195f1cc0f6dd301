import gymnasium
import numpy as np

from rlgrade import evaluate


def gradient(weights, observations, actions):
    """The gradient of the loss, shaped like `weights`. Each row of `observations` has one of the `actions`, 0 or 1."""
    raise NotImplementedError("TODO: the gradient of the mean loss")


def fit(observations, actions):
    """The weights of a policy that acts like the expert."""
    raise NotImplementedError("TODO: descend the gradient")


if __name__ == "__main__":
    data = np.load("demonstrations.npz")
    learnt = fit(data["observations"], data["actions"])
    env = gymnasium.make("CartPole-v1", max_episode_steps=200)
    print("Mean return:", evaluate(env, lambda observation: int(observation @ learnt > 0)))
