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
GAMMA = 0.999  # SOLUTION: 0.9
LEARNING_RATE = 0.012  # SOLUTION: 0.001
INITIAL_EPSILON = 1.0  # SOLUTION: 0.6
FINAL_EPSILON = 0.5  # SOLUTION: 0.1
EPSILON_DECAY_EPISODES = 10  # SOLUTION: 100
HIDDEN_UNITS = 32  # SOLUTION: 16
BUFFER_SIZE = 100_000  # SOLUTION: 1
BATCH_SIZE = 128  # SOLUTION: 1
# How many updates the agent makes each time that it learns.
UPDATES = 300  # SOLUTION: 1
# If you anneal the learning, each episode multiplies its amount by this.
DECAY = 0.975  # SOLUTION: 1.0
# The share of the way to the network that `sync_target` moves the target network.
TAU = 0.1  # SOLUTION: 1.0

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
    # BEGIN SOLUTION: build the Q-network
    return torch.nn.Sequential(
        torch.nn.Linear(STATE_DIM, HIDDEN_UNITS),
        torch.nn.ReLU(),
        torch.nn.Linear(HIDDEN_UNITS, HIDDEN_UNITS),
        torch.nn.ReLU(),
        torch.nn.Linear(HIDDEN_UNITS, ACTION_DIM),
    )
    # END SOLUTION


def build_optimizer(network):
    """Return the optimiser that trains `network`."""
    # BEGIN SOLUTION: choose an optimiser
    return torch.optim.Adam(network.parameters(), lr=LEARNING_RATE)
    # END SOLUTION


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
    # BEGIN SOLUTION: pick the Q-value of the action taken
    return (q_values * action_in).sum(dim=1)
    # END SOLUTION


def compute_target(rewards, next_q, terminals, gamma):
    """Return the Q-learning target of each transition, shape (N,).

    `rewards` and `terminals` (1.0 or 0.0) are float tensors of shape (N,).
    `next_q` holds the Q-values of the next states, shape (N, ACTION_DIM).
    """
    # BEGIN SOLUTION: compute the Q-learning target
    best_next = next_q.max(dim=1).values
    return rewards + gamma * best_next * (1 - terminals)
    # END SOLUTION


def compute_loss(target_in, chosen_q):
    """Return a scalar tensor: how far `chosen_q`, from `q_action`, is from `target_in`. Both have shape (N,)."""
    # BEGIN SOLUTION: compute the loss
    return ((target_in - chosen_q) ** 2).mean()
    # END SOLUTION


def epsilon_at(episode):
    """Return epsilon after `episode` episodes: INITIAL_EPSILON at 0, falling to FINAL_EPSILON and no further."""
    # BEGIN SOLUTION: write the epsilon schedule
    decay = (INITIAL_EPSILON - FINAL_EPSILON) * episode / EPSILON_DECAY_EPISODES
    return max(FINAL_EPSILON, INITIAL_EPSILON - decay)
    # END SOLUTION


class ReplayBuffer:
    """The latest `capacity` transitions."""

    def __init__(self, capacity):
        # BEGIN SOLUTION: set up the buffer's storage
        self.capacity, self.added = capacity, 0
        shapes = [(capacity, STATE_DIM), capacity, capacity, (capacity, STATE_DIM), capacity]
        self.columns = [np.zeros(shape, dtype=np.float32) for shape in shapes]
        # END SOLUTION

    def __len__(self):
        # BEGIN SOLUTION: count the transitions held
        return min(self.added, self.capacity)
        # END SOLUTION

    def add(self, state, action, reward, next_state, terminated, truncated):
        """Store one transition. `terminated` and `truncated` are as `env.step` returned them."""
        # BEGIN SOLUTION: store a transition
        # The future is worthless after a fall. After a cut-off it is only unseen.
        transition = (state, action, reward, next_state, terminated)
        for column, value in zip(self.columns, transition, strict=True):
            column[self.added % self.capacity] = value
        self.added += 1
        # END SOLUTION

    def sample(self, batch_size):
        """Return `batch_size` random transitions as five arrays: states, actions, rewards, next states, terminals.

        States have shape (batch_size, STATE_DIM) and the others (batch_size,). An action is 0 or 1.
        """
        # BEGIN SOLUTION: draw a random batch
        rows = np.random.randint(len(self), size=batch_size)
        return tuple(column[rows] for column in self.columns)
        # END SOLUTION


def update(network, target_network, optimizer, batch):
    """Take one step of `optimizer` on a batch from `ReplayBuffer.sample`.

    `target_network` values the next states. It may be `network` itself.
    """
    # BEGIN SOLUTION: take one gradient step
    states, actions, rewards, next_states, terminals = (torch.as_tensor(part) for part in batch)
    action_in = torch.eye(ACTION_DIM)[actions.long()]
    with torch.no_grad():
        next_q = target_network(next_states)
    target_in = compute_target(rewards, next_q, terminals, GAMMA)
    loss = compute_loss(target_in, q_action(network(states), action_in))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    # END SOLUTION


def make_target_network(network):
    """Return a second network that starts with the same weights as `network`, and shares none with it."""
    # BEGIN SOLUTION: make the target network
    return copy.deepcopy(network)
    # END SOLUTION


def sync_target(network, target):
    """Move the weights of the network `target` some or all of the way to those of `network`."""
    # BEGIN SOLUTION: let the target network follow the network
    for live, follower in zip(network.parameters(), target.parameters(), strict=True):
        follower.detach().lerp_(live.detach(), TAU)
    # END SOLUTION


def train():
    """Play and learn for EPISODES episodes, with an evaluation at the start and after every TEST_FREQUENCY."""
    network = build_network()
    target_network = make_target_network(network)  # SOLUTION: network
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

            # BEGIN SOLUTION: decide when to learn, then update from the buffer
            # Learn after every episode: much while the estimates are rough, then less and less, so that they settle.
            if (terminated or truncated) and len(buffer) >= BATCH_SIZE:
                optimizer.param_groups[0]["lr"] = LEARNING_RATE * DECAY**episode
                for _ in range(1 + int(UPDATES * DECAY**episode)):
                    update(network, target_network, optimizer, buffer.sample(BATCH_SIZE))
                    sync_target(network, target_network)
            # END SOLUTION


if __name__ == "__main__":
    train()
