"""Neural Q-learning on CartPole. Run it with `python Neural_QTrain.py`; handout.md explains each part."""

import copy
import random

import gymnasium
import numpy as np
import torch

from rlgrade import evaluate

# BEGIN DO NOT MODIFY
ENV_NAME = "CartPole-v1"
STEPS = 200  # an episode is cut off after this many
EPISODES = 500
TEST_EPISODES = 10
TEST_FREQUENCY = 100
# END DO NOT MODIFY

# Hyperparameters. Change them, and add your own.
GAMMA = 0.9
LEARNING_RATE = 0.001
INITIAL_EPSILON = 0.6
FINAL_EPSILON = 0.1
EPSILON_DECAY_EPISODES = 100
HIDDEN_UNITS = 16
BUFFER_SIZE = 1
BATCH_SIZE = 1
# How many updates the agent makes each time that it learns.
UPDATES = 1
# If you anneal the learning, each episode multiplies its amount by this.
DECAY = 1.0
# The share of the way to the network that `sync_target` moves the target network.
TAU = 1.0

# BEGIN DO NOT MODIFY
env = gymnasium.make(ENV_NAME, max_episode_steps=STEPS)
STATE_DIM = env.observation_space.shape[0]
ACTION_DIM = int(env.action_space.n)


def explore(policy, state, epsilon):
    """Return a random action with probability `epsilon`, and otherwise the policy's."""
    if random.random() < epsilon:
        return random.randrange(ACTION_DIM)
    return policy(state)


# END DO NOT MODIFY


def build_network():
    """Return a new network from states, shape (N, STATE_DIM), to Q-values, shape (N, ACTION_DIM)."""
    raise NotImplementedError("TODO: build the Q-network")


def build_optimizer(network):
    """Return the optimiser that trains `network`."""
    raise NotImplementedError("TODO: choose an optimiser")


def make_policy(network):
    """Return the greedy policy of `network`: a function from one state to an action."""

    def policy(state):
        with torch.inference_mode():
            return int(network(torch.from_numpy(state[None])).argmax())

    return policy


def q_action(q_values, action_in):
    """Return the Q-value of the action taken in each row, shape (N,).

    Both arguments are float tensors of shape (N, ACTION_DIM), and each row of `action_in` is one-hot.
    """
    raise NotImplementedError("TODO: pick the Q-value of the action taken")


def compute_target(rewards, next_q, terminals, gamma):
    """Return the Q-learning target of each transition, shape (N,).

    `rewards` and `terminals` (1.0 or 0.0) are float tensors of shape (N,).
    `next_q` holds the Q-values of the next states, shape (N, ACTION_DIM).
    """
    raise NotImplementedError("TODO: compute the Q-learning target")


def compute_loss(target_in, chosen_q):
    """Return a scalar tensor: how far `chosen_q`, from `q_action`, is from `target_in`. Both have shape (N,)."""
    raise NotImplementedError("TODO: compute the loss")


def epsilon_at(episode):
    """Return epsilon after `episode` episodes: INITIAL_EPSILON at 0, falling to FINAL_EPSILON and no further."""
    raise NotImplementedError("TODO: write the epsilon schedule")


class ReplayBuffer:
    """The latest `capacity` transitions."""

    def __init__(self, capacity):
        raise NotImplementedError("TODO: set up the buffer's storage")

    def __len__(self):
        raise NotImplementedError("TODO: count the transitions held")

    def add(self, state, action, reward, next_state, terminated, truncated):
        """Store one transition. `terminated` and `truncated` are as `env.step` returned them."""
        raise NotImplementedError("TODO: store a transition")

    def sample(self, batch_size):
        """Return `batch_size` random transitions as five arrays: states, actions, rewards, next states, terminals.

        States have shape (batch_size, STATE_DIM) and the others (batch_size,). An action is 0 or 1.
        """
        raise NotImplementedError("TODO: draw a random batch")


def update(network, target_network, optimizer, batch):
    """Take one step of `optimizer` on a batch from `ReplayBuffer.sample`.

    `target_network` values the next states. It may be `network` itself.
    """
    raise NotImplementedError("TODO: take one gradient step")


def make_target_network(network):
    """Return a second network that starts with the same weights as `network`, and shares none with it."""
    raise NotImplementedError("TODO: make the target network")


def sync_target(network, target):
    """Move the weights of the network `target` some or all of the way to those of `network`."""
    raise NotImplementedError("TODO: let the target network follow the network")


def train():
    """Play and learn for EPISODES episodes, with an evaluation at the start and after every TEST_FREQUENCY."""
    network = build_network()
    target_network = network
    optimizer = build_optimizer(network)
    policy = make_policy(network)
    buffer = ReplayBuffer(BUFFER_SIZE)

    for episode in range(EPISODES + 1):
        epsilon = epsilon_at(episode)

        # BEGIN DO NOT MODIFY
        if episode % TEST_FREQUENCY == 0:
            average = evaluate(env, policy, TEST_EPISODES)
            print(f"episode: {episode} epsilon: {round(float(epsilon), 3)} Evaluation Average Reward: {average}")
        if episode == EPISODES:
            break
        # END DO NOT MODIFY

        state, _ = env.reset()
        terminated = truncated = False
        while not (terminated or truncated):
            action = explore(policy, state, epsilon)
            next_state, reward, terminated, truncated, _ = env.step(action)
            buffer.add(state, action, reward, next_state, terminated, truncated)
            state = next_state

            raise NotImplementedError("TODO: decide when to learn, then update from the buffer")


if __name__ == "__main__":
    train()
