"""Neural Q-learning on CartPole. Run it with `python Neural_QTrain.py`; handout.md explains each part."""

import math
import random
from collections import deque, namedtuple

import gymnasium
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

from rlgrade import evaluate

# BEGIN DO NOT MODIFY
ENV_NAME = "CartPole-v1"
STEPS = 200  # an episode is cut off after this many
EPISODES = 500
TEST_EPISODES = 10
TEST_FREQUENCY = 100
# END DO NOT MODIFY

# Hyperparameters
GAMMA = 0.99
LEARNING_RATE = 5e-4
INITIAL_EPSILON = 0.9
FINAL_EPSILON = 0.05
EPSILON_DECAY_EPISODES = 20  # time constant of the exponential decay
HIDDEN_UNITS = 128
BUFFER_SIZE = 10000
BATCH_SIZE = 128
TAU = 0.01

Transition = namedtuple("Transition", ("state", "action", "reward", "next_state", "terminal"))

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


class DQN(nn.Module):
    def __init__(self, n_observations, n_actions):
        super().__init__()
        self.fc1 = nn.Linear(n_observations, HIDDEN_UNITS)
        self.fc2 = nn.Linear(HIDDEN_UNITS, HIDDEN_UNITS)
        self.out = nn.Linear(HIDDEN_UNITS, n_actions)

    def forward(self, x):
        x = F.relu(self.fc1(x))
        x = F.relu(self.fc2(x))
        return self.out(x)


def build_network():
    """Return a new network from states, shape (N, STATE_DIM), to Q-values, shape (N, ACTION_DIM)."""
    return DQN(STATE_DIM, ACTION_DIM)


def build_optimizer(network):
    """Return the optimiser that trains `network`."""
    return torch.optim.AdamW(network.parameters(), lr=LEARNING_RATE, amsgrad=True)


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
    return (q_values * action_in).sum(dim=1)


def compute_target(rewards, next_q, terminals, gamma):
    """Return the Q-learning target of each transition, shape (N,).

    `rewards` and `terminals` (1.0 or 0.0) are float tensors of shape (N,).
    `next_q` holds the Q-values of the next states, shape (N, ACTION_DIM).
    """
    return rewards + gamma * next_q.max(dim=1).values * (1 - terminals)


def compute_loss(target_in, chosen_q):
    """Return a scalar tensor: how far `chosen_q`, from `q_action`, is from `target_in`. Both have shape (N,)."""
    return F.smooth_l1_loss(chosen_q, target_in)


def epsilon_at(episode):
    """Return epsilon after `episode` episodes: INITIAL_EPSILON at 0, falling to FINAL_EPSILON and no further."""
    return FINAL_EPSILON + (INITIAL_EPSILON - FINAL_EPSILON) * math.exp(-episode / EPSILON_DECAY_EPISODES)


class ReplayBuffer:
    """The latest `capacity` transitions."""

    def __init__(self, capacity):
        self.memory = deque(maxlen=capacity)

    def __len__(self):
        return len(self.memory)

    def add(self, state, action, reward, next_state, terminated, truncated):
        """Store one transition. `terminated` and `truncated` are as `env.step` returned them."""
        self.memory.append(Transition(state, action, reward, next_state, float(terminated)))

    def sample(self, batch_size):
        """Return `batch_size` random transitions as five arrays: states, actions, rewards, next states, terminals.

        States have shape (batch_size, STATE_DIM) and the others (batch_size,). An action is 0 or 1.
        """
        transitions = random.sample(self.memory, batch_size)
        return tuple(np.array(column) for column in zip(*transitions, strict=False))


def update(network, target_network, optimizer, batch):
    """Take one step of `optimizer` on a batch from `ReplayBuffer.sample`.

    `target_network` values the next states. It may be `network` itself.
    """
    states, actions, rewards, next_states, terminals = (torch.as_tensor(x, dtype=torch.float32) for x in batch)
    action_in = F.one_hot(actions.long(), ACTION_DIM).float()

    chosen_q = q_action(network(states), action_in)
    with torch.no_grad():
        target_in = compute_target(rewards, target_network(next_states), terminals, GAMMA)
    loss = compute_loss(target_in, chosen_q)

    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_value_(network.parameters(), 100)
    optimizer.step()


def make_target_network(network):
    """Return a second network that starts with the same weights as `network`, and shares none with it."""
    target = build_network()
    target.load_state_dict(network.state_dict())
    return target


def sync_target(network, target):
    """Move the weights of the network `target` some or all of the way to those of `network`."""
    target_weights = target.state_dict()
    for key, weight in network.state_dict().items():
        target_weights[key] = TAU * weight + (1 - TAU) * target_weights[key]
    target.load_state_dict(target_weights)


def train():
    """Play and learn for EPISODES episodes, with an evaluation at the start and after every TEST_FREQUENCY."""
    network = build_network()
    target_network = make_target_network(network)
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

            if len(buffer) >= BATCH_SIZE:
                update(network, target_network, optimizer, buffer.sample(BATCH_SIZE))
                sync_target(network, target_network)


if __name__ == "__main__":
    train()
