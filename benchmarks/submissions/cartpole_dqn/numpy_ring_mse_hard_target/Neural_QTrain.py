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

# Hyperparameters
GAMMA = 0.99
LEARNING_RATE = 0.001
INITIAL_EPSILON = 1.0
FINAL_EPSILON = 0.05
EPSILON_DECAY_EPISODES = 60  # the mark is taken at episode 100, so finish well before that
HIDDEN_UNITS = 64
BUFFER_SIZE = 50000
BATCH_SIZE = 64
LEARNING_STARTS = 200
TARGET_EVERY = 100  # steps between full copies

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
    return torch.nn.Sequential(
        torch.nn.Linear(STATE_DIM, HIDDEN_UNITS),
        torch.nn.ReLU(),
        torch.nn.Linear(HIDDEN_UNITS, HIDDEN_UNITS),
        torch.nn.ReLU(),
        torch.nn.Linear(HIDDEN_UNITS, ACTION_DIM),
    )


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
    return torch.sum(q_values * action_in, dim=-1)


def compute_target(rewards, next_q, terminals, gamma):
    """Return the Q-learning target of each transition, shape (N,).

    `rewards` and `terminals` (1.0 or 0.0) are float tensors of shape (N,).
    `next_q` holds the Q-values of the next states, shape (N, ACTION_DIM).
    """
    best_next, _ = torch.max(next_q, dim=1)
    return rewards + gamma * (1.0 - terminals) * best_next


def compute_loss(target_in, chosen_q):
    """Return a scalar tensor: how far `chosen_q`, from `q_action`, is from `target_in`. Both have shape (N,)."""
    return torch.nn.functional.mse_loss(chosen_q, target_in)


def epsilon_at(episode):
    """Return epsilon after `episode` episodes: INITIAL_EPSILON at 0, falling to FINAL_EPSILON and no further."""
    slope = (FINAL_EPSILON - INITIAL_EPSILON) / EPSILON_DECAY_EPISODES
    return max(FINAL_EPSILON, INITIAL_EPSILON + slope * episode)


class ReplayBuffer:
    """The latest `capacity` transitions."""

    def __init__(self, capacity):
        self.capacity = capacity
        self.states = np.zeros((capacity, STATE_DIM), dtype=np.float32)
        self.actions = np.zeros(capacity, dtype=np.int64)
        self.rewards = np.zeros(capacity, dtype=np.float32)
        self.next_states = np.zeros((capacity, STATE_DIM), dtype=np.float32)
        self.terminals = np.zeros(capacity, dtype=np.float32)
        self.ptr = 0
        self.size = 0

    def __len__(self):
        return self.size

    def add(self, state, action, reward, next_state, terminated, truncated):
        """Store one transition. `terminated` and `truncated` are as `env.step` returned them."""
        self.states[self.ptr] = state
        self.actions[self.ptr] = action
        self.rewards[self.ptr] = reward
        self.next_states[self.ptr] = next_state
        self.terminals[self.ptr] = terminated  # the cut-off is not a fall
        self.ptr = (self.ptr + 1) % self.capacity
        self.size = min(self.size + 1, self.capacity)

    def sample(self, batch_size):
        """Return `batch_size` random transitions as five arrays: states, actions, rewards, next states, terminals.

        States have shape (batch_size, STATE_DIM) and the others (batch_size,). An action is 0 or 1.
        """
        idx = np.random.randint(0, self.size, size=batch_size)
        return self.states[idx], self.actions[idx], self.rewards[idx], self.next_states[idx], self.terminals[idx]


def update(network, target_network, optimizer, batch):
    """Take one step of `optimizer` on a batch from `ReplayBuffer.sample`.

    `target_network` values the next states. It may be `network` itself.
    """
    states = torch.as_tensor(batch[0], dtype=torch.float32)
    actions = torch.as_tensor(batch[1], dtype=torch.int64)
    rewards = torch.as_tensor(batch[2], dtype=torch.float32)
    next_states = torch.as_tensor(batch[3], dtype=torch.float32)
    terminals = torch.as_tensor(batch[4], dtype=torch.float32)

    with torch.no_grad():
        targets = compute_target(rewards, target_network(next_states), terminals, GAMMA)
    loss = compute_loss(targets, q_action(network(states), torch.eye(ACTION_DIM)[actions]))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def make_target_network(network):
    """Return a second network that starts with the same weights as `network`, and shares none with it."""
    return copy.deepcopy(network)


def sync_target(network, target):
    """Move the weights of the network `target` some or all of the way to those of `network`."""
    target.load_state_dict(network.state_dict())


def train():
    """Play and learn for EPISODES episodes, with an evaluation at the start and after every TEST_FREQUENCY."""
    network = build_network()
    target_network = make_target_network(network)
    optimizer = build_optimizer(network)
    policy = make_policy(network)
    buffer = ReplayBuffer(BUFFER_SIZE)
    global_step = 0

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

            global_step += 1
            if global_step >= LEARNING_STARTS:
                update(network, target_network, optimizer, buffer.sample(BATCH_SIZE))
                if global_step % TARGET_EVERY == 0:
                    sync_target(network, target_network)


if __name__ == "__main__":
    train()
