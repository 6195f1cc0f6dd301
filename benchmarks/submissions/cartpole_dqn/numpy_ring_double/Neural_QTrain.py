"""Neural Q-learning on CartPole. Run it with `python Neural_QTrain.py`; handout.md explains each part."""

import copy
import random

import gymnasium
import numpy as np
import torch
from torch import nn

from rlgrade import evaluate

# BEGIN DO NOT MODIFY
ENV_NAME = "CartPole-v1"
STEPS = 200  # an episode is cut off after this many
EPISODES = 500
TEST_EPISODES = 10
TEST_FREQUENCY = 100
# END DO NOT MODIFY

# Hyperparameters. Change them, and add your own.
GAMMA = 0.99
LEARNING_RATE = 2e-3
INITIAL_EPSILON = 0.8
FINAL_EPSILON = 0.1
EPSILON_DECAY = 0.96
HIDDEN_UNITS = 64
BUFFER_SIZE = 100_000
BATCH_SIZE = 128
WARMUP = 200
MAX_GRAD_NORM = 10.0
DECAY = 0.985
TAU = 0.03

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
    sizes = [STATE_DIM, HIDDEN_UNITS, HIDDEN_UNITS]
    layers = []
    for n_in, n_out in zip(sizes[:-1], sizes[1:], strict=False):
        layers += [nn.Linear(n_in, n_out), nn.ReLU()]
    layers.append(nn.Linear(sizes[-1], ACTION_DIM))
    return nn.Sequential(*layers)


def build_optimizer(network):
    """Return the optimiser that trains `network`."""
    return torch.optim.Adam(network.parameters(), lr=LEARNING_RATE)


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
    return torch.einsum("na,na->n", q_values, action_in)


def compute_target(rewards, next_q, terminals, gamma):
    """Return the Q-learning target of each transition, shape (N,).

    `rewards` and `terminals` (1.0 or 0.0) are float tensors of shape (N,).
    `next_q` holds the Q-values of the next states, shape (N, ACTION_DIM).
    """
    bootstrap = rewards + gamma * next_q.amax(dim=-1)
    return torch.where(terminals > 0.5, rewards, bootstrap)


def compute_loss(target_in, chosen_q):
    """Return a scalar tensor: how far `chosen_q`, from `q_action`, is from `target_in`. Both have shape (N,)."""
    return nn.functional.mse_loss(chosen_q, target_in)


def epsilon_at(episode):
    """Return epsilon after `episode` episodes: INITIAL_EPSILON at 0, falling to FINAL_EPSILON and no further."""
    return max(FINAL_EPSILON, INITIAL_EPSILON * EPSILON_DECAY**episode)


class ReplayBuffer:
    """The latest `capacity` transitions."""

    def __init__(self, capacity):
        self.capacity = capacity
        self.obs = np.zeros((capacity, STATE_DIM), dtype=np.float32)
        self.next_obs = np.zeros((capacity, STATE_DIM), dtype=np.float32)
        self.acts = np.zeros(capacity, dtype=np.int64)
        self.rews = np.zeros(capacity, dtype=np.float32)
        self.dones = np.zeros(capacity, dtype=np.float32)
        self.ptr = 0
        self.size = 0

    def __len__(self):
        return self.size

    def add(self, state, action, reward, next_state, terminated, truncated):
        """Store one transition. `terminated` and `truncated` are as `env.step` returned them."""
        self.obs[self.ptr] = state
        self.acts[self.ptr] = action
        self.rews[self.ptr] = reward
        self.next_obs[self.ptr] = next_state
        self.dones[self.ptr] = float(terminated)
        self.ptr = (self.ptr + 1) % self.capacity
        self.size = min(self.size + 1, self.capacity)

    def sample(self, batch_size):
        """Return `batch_size` random transitions as five arrays: states, actions, rewards, next states, terminals.

        States have shape (batch_size, STATE_DIM) and the others (batch_size,). An action is 0 or 1.
        """
        idx = np.random.randint(0, self.size, size=batch_size)
        return self.obs[idx], self.acts[idx], self.rews[idx], self.next_obs[idx], self.dones[idx]


def update(network, target_network, optimizer, batch):
    """Take one step of `optimizer` on a batch from `ReplayBuffer.sample`.

    `target_network` values the next states. It may be `network` itself.
    """
    obs, acts, rews, next_obs, dones = (torch.as_tensor(x, dtype=torch.float32) for x in batch)
    one_hot = nn.functional.one_hot(acts.long(), ACTION_DIM).float()

    with torch.no_grad():
        # Double DQN: the online network chooses, the target network values
        greedy = network(next_obs).argmax(dim=1, keepdim=True)
        next_q = target_network(next_obs).gather(1, greedy).expand(-1, ACTION_DIM)
        td_target = compute_target(rews, next_q, dones, GAMMA)

    loss = compute_loss(td_target, q_action(network(obs), one_hot))
    optimizer.zero_grad(set_to_none=True)
    loss.backward()
    nn.utils.clip_grad_norm_(network.parameters(), MAX_GRAD_NORM)
    optimizer.step()


def make_target_network(network):
    """Return a second network that starts with the same weights as `network`, and shares none with it."""
    target = copy.deepcopy(network)
    target.requires_grad_(False)
    return target


def sync_target(network, target):
    """Move the weights of the network `target` some or all of the way to those of `network`."""
    for p, p_targ in zip(network.parameters(), target.parameters(), strict=False):
        p_targ.data.copy_(TAU * p.data + (1.0 - TAU) * p_targ.data)


def train():
    """Play and learn for EPISODES episodes, with an evaluation at the start and after every TEST_FREQUENCY."""
    network = build_network()
    target_network = make_target_network(network)
    optimizer = build_optimizer(network)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, gamma=DECAY)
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

            if len(buffer) >= WARMUP:
                update(network, target_network, optimizer, buffer.sample(BATCH_SIZE))
                sync_target(network, target_network)

        if len(buffer) >= WARMUP:
            scheduler.step()


if __name__ == "__main__":
    train()
