"""Neural Q-learning on CartPole. Run it with `python Neural_QTrain.py`; handout.md explains each part."""

import copy
import random

import gymnasium
import numpy as np
import torch
from torch import nn, optim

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
LEARNING_RATE = 1e-3
INITIAL_EPSILON = 1.0
FINAL_EPSILON = 0.02
EPSILON_FACTOR = 0.95  # per episode
HIDDEN_SIZES = (128, 64)
BUFFER_SIZE = 20_000
BATCH_SIZE = 64
DECAY = 0.99  # of the learning rate, per episode
TAU = 0.02
MAX_GRAD_NORM = 10.0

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
    layers, width = [], STATE_DIM
    for size in HIDDEN_SIZES:
        layers += [nn.Linear(width, size), nn.ReLU()]
        width = size
    return nn.Sequential(*layers, nn.Linear(width, ACTION_DIM))


def build_optimizer(network):
    """Return the optimiser that trains `network`."""
    return optim.Adam(network.parameters(), lr=LEARNING_RATE)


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
    return q_values.gather(1, action_in.argmax(dim=1, keepdim=True)).squeeze(1)


def compute_target(rewards, next_q, terminals, gamma):
    """Return the Q-learning target of each transition, shape (N,).

    `rewards` and `terminals` (1.0 or 0.0) are float tensors of shape (N,).
    `next_q` holds the Q-values of the next states, shape (N, ACTION_DIM).
    """
    return torch.where(terminals > 0.5, rewards, rewards + gamma * next_q.amax(dim=1))


def compute_loss(target_in, chosen_q):
    """Return a scalar tensor: how far `chosen_q`, from `q_action`, is from `target_in`. Both have shape (N,)."""
    return (target_in - chosen_q).pow(2).mean()


def epsilon_at(episode):
    """Return epsilon after `episode` episodes: INITIAL_EPSILON at 0, falling to FINAL_EPSILON and no further."""
    return max(FINAL_EPSILON, INITIAL_EPSILON * EPSILON_FACTOR**episode)


class ReplayBuffer:
    """The latest `capacity` transitions."""

    def __init__(self, capacity):
        self._capacity = capacity
        self._items = []
        self._oldest = 0

    def __len__(self):
        return len(self._items)

    def add(self, state, action, reward, next_state, terminated, truncated):
        """Store one transition. `terminated` and `truncated` are as `env.step` returned them."""
        item = (state, action, reward, next_state, terminated)
        if len(self._items) < self._capacity:
            self._items.append(item)
        else:
            self._items[self._oldest] = item
            self._oldest = (self._oldest + 1) % self._capacity

    def sample(self, batch_size):
        """Return `batch_size` random transitions as five arrays: states, actions, rewards, next states, terminals.

        States have shape (batch_size, STATE_DIM) and the others (batch_size,). An action is 0 or 1.
        """
        columns = zip(*random.choices(self._items, k=batch_size), strict=False)
        dtypes = (np.float32, np.int64, np.float32, np.float32, np.float32)
        return tuple(np.array(column, dtype=dtype) for column, dtype in zip(columns, dtypes, strict=False))


def update(network, target_network, optimizer, batch):
    """Take one step of `optimizer` on a batch from `ReplayBuffer.sample`.

    `target_network` values the next states. It may be `network` itself.
    """
    s, a, r, s_next, done = (torch.as_tensor(part).float() for part in batch)

    with torch.no_grad():
        # Double DQN: the live network chooses and the target network values. Every column
        # holds that one value, so the max in compute_target returns it.
        best = network(s_next).argmax(dim=1, keepdim=True)
        next_q = target_network(s_next).gather(1, best).expand(-1, ACTION_DIM)
        y = compute_target(r, next_q, done, GAMMA)

    one_hot = nn.functional.one_hot(a.long(), ACTION_DIM).float()
    loss = compute_loss(y, q_action(network(s), one_hot))
    optimizer.zero_grad(set_to_none=True)
    loss.backward()
    nn.utils.clip_grad_norm_(network.parameters(), MAX_GRAD_NORM)
    optimizer.step()


def make_target_network(network):
    """Return a second network that starts with the same weights as `network`, and shares none with it."""
    return copy.deepcopy(network).requires_grad_(False)


def sync_target(network, target):
    """Move the weights of the network `target` some or all of the way to those of `network`."""
    with torch.no_grad():
        for slow, live in zip(target.parameters(), network.parameters(), strict=False):
            slow.lerp_(live, TAU)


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

        for group in optimizer.param_groups:
            group["lr"] = LEARNING_RATE * DECAY**episode

        state, _ = env.reset()
        terminated = truncated = False
        while not (terminated or truncated):
            action = explore(policy, state, epsilon)
            next_state, reward, terminated, truncated, _ = env.step(action)
            buffer.add(state, action, reward, next_state, terminated, truncated)
            state = next_state

            if len(buffer) < BATCH_SIZE:
                continue
            update(network, target_network, optimizer, buffer.sample(BATCH_SIZE))
            sync_target(network, target_network)


if __name__ == "__main__":
    train()
