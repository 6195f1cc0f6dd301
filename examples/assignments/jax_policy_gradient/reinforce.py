from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import yaml

from rlgrade import evaluate

EPISODES, MAX_STEPS = 120, 100


def loss(weights, observations, actions, advantages):
    """A scalar. The logits are `observations @ weights`, with a row for each step and a column for each action."""
    raise NotImplementedError("TODO: the policy-gradient loss")


@jax.jit
def update(weights, squares, episode, learning_rate):
    """One step of Adagrad. `squares` is the sum of the squares of all earlier gradients."""
    gradient = jax.grad(loss)(weights, *episode)
    squares += gradient**2
    return weights - learning_rate * gradient / (jnp.sqrt(squares) + 1e-8), squares


def play(env, weights, discount, rng):
    """One episode. It is padded with advantages of 0, because `jit` compiles again for each new shape."""
    observations, actions = np.zeros((MAX_STEPS, 4)), np.zeros(MAX_STEPS, int)
    observation, _ = env.reset()
    rewards, terminated, truncated = [], False, False
    while not (terminated or truncated):
        step = len(rewards)
        observations[step] = observation
        actions[step] = np.argmax(observation @ weights + rng.gumbel(size=2))  # A draw from the softmax.
        observation, reward, terminated, truncated, _ = env.step(actions[step])
        rewards.append(reward)
    returns = np.zeros(len(rewards))
    later = 0 if terminated else 1 / (1 - discount)  # A pole that is still up would have gone on paying.
    for step in reversed(range(len(rewards))):
        returns[step] = later = rewards[step] + discount * later
    return observations, actions, np.pad(returns - returns.mean(), (0, MAX_STEPS - len(returns)))


def train():
    config = yaml.safe_load(Path("config.yaml").read_text())
    env, rng = gymnasium.make("CartPole-v1", max_episode_steps=MAX_STEPS), np.random.default_rng()
    weights = squares = np.zeros((4, 2), np.float32)
    for _ in range(EPISODES):
        episode = play(env, np.asarray(weights), float(config["discount"]), rng)
        weights, squares = update(weights, squares, episode, float(config["learning_rate"]))
    policy = jax.jit(lambda observation: jnp.argmax(observation @ weights))
    print("Mean return:", evaluate(env, policy))


if __name__ == "__main__":
    train()
