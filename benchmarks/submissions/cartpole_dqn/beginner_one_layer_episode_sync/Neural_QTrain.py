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

# my hyperparameters
GAMMA = 0.98
LEARNING_RATE = 0.002
INITIAL_EPSILON = 0.5
FINAL_EPSILON = 0.01
EPSILON_DECAY_EPISODES = 80
HIDDEN_UNITS = 128
BUFFER_SIZE = 5000
BATCH_SIZE = 32
SYNC_EPISODES = 2  # copy to the target network every 2 episodes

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
    hidden_layer = torch.nn.Linear(STATE_DIM, HIDDEN_UNITS)
    output_layer = torch.nn.Linear(HIDDEN_UNITS, ACTION_DIM)
    model = torch.nn.Sequential(hidden_layer, torch.nn.ReLU(), output_layer)
    return model


def build_optimizer(network):
    """Return the optimiser that trains `network`."""
    optimizer = torch.optim.Adam(network.parameters(), lr=LEARNING_RATE)
    return optimizer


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
    # the one-hot makes the other action zero
    masked = q_values * action_in
    return masked.sum(1)


def compute_target(rewards, next_q, terminals, gamma):
    """Return the Q-learning target of each transition, shape (N,).

    `rewards` and `terminals` (1.0 or 0.0) are float tensors of shape (N,).
    `next_q` holds the Q-values of the next states, shape (N, ACTION_DIM).
    """
    max_next_q = next_q.max(1)[0]
    not_done = 1 - terminals
    return rewards + gamma * max_next_q * not_done


def compute_loss(target_in, chosen_q):
    """Return a scalar tensor: how far `chosen_q`, from `q_action`, is from `target_in`. Both have shape (N,)."""
    loss_function = torch.nn.MSELoss()
    return loss_function(chosen_q, target_in)


def epsilon_at(episode):
    """Return epsilon after `episode` episodes: INITIAL_EPSILON at 0, falling to FINAL_EPSILON and no further."""
    if episode >= EPSILON_DECAY_EPISODES:
        return FINAL_EPSILON
    fraction = episode / EPSILON_DECAY_EPISODES
    return INITIAL_EPSILON - fraction * (INITIAL_EPSILON - FINAL_EPSILON)


class ReplayBuffer:
    """The latest `capacity` transitions."""

    def __init__(self, capacity):
        self.capacity = capacity
        self.data = []

    def __len__(self):
        return len(self.data)

    def add(self, state, action, reward, next_state, terminated, truncated):
        """Store one transition. `terminated` and `truncated` are as `env.step` returned them."""
        # only falling counts as done, not running out of time
        done = 1.0 if terminated else 0.0
        self.data.append([state, action, reward, next_state, done])
        if len(self.data) > self.capacity:
            self.data.pop(0)

    def sample(self, batch_size):
        """Return `batch_size` random transitions as five arrays: states, actions, rewards, next states, terminals.

        States have shape (batch_size, STATE_DIM) and the others (batch_size,). An action is 0 or 1.
        """
        states = []
        actions = []
        rewards = []
        next_states = []
        dones = []
        for item in random.sample(self.data, batch_size):
            states.append(item[0])
            actions.append(item[1])
            rewards.append(item[2])
            next_states.append(item[3])
            dones.append(item[4])
        return np.array(states), np.array(actions), np.array(rewards), np.array(next_states), np.array(dones)


def update(network, target_network, optimizer, batch):
    """Take one step of `optimizer` on a batch from `ReplayBuffer.sample`.

    `target_network` values the next states. It may be `network` itself.
    """
    states, actions, rewards, next_states, dones = batch
    states = torch.tensor(states, dtype=torch.float32)
    actions = torch.tensor(actions, dtype=torch.long)
    rewards = torch.tensor(rewards, dtype=torch.float32)
    next_states = torch.tensor(next_states, dtype=torch.float32)
    dones = torch.tensor(dones, dtype=torch.float32)

    action_in = torch.zeros(len(actions), ACTION_DIM)
    action_in[torch.arange(len(actions)), actions] = 1.0

    chosen_q = q_action(network(states), action_in)
    next_q = target_network(next_states).detach()  # no gradient through the target
    target_in = compute_target(rewards, next_q, dones, GAMMA)
    loss = compute_loss(target_in, chosen_q)

    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def make_target_network(network):
    """Return a second network that starts with the same weights as `network`, and shares none with it."""
    target = copy.deepcopy(network)
    target.eval()
    return target


def sync_target(network, target):
    """Move the weights of the network `target` some or all of the way to those of `network`."""
    weights = network.state_dict()
    target.load_state_dict(weights)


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

            if len(buffer) > BATCH_SIZE:
                batch = buffer.sample(BATCH_SIZE)
                update(network, target_network, optimizer, batch)

        if episode % SYNC_EPISODES == 0:
            sync_target(network, target_network)


if __name__ == "__main__":
    train()
