"""Neural Q-learning on CartPole. Run it with `python Neural_QTrain.py`; handout.md explains each part."""

import random
from collections import deque

import gymnasium
import numpy as np
import tensorflow as tf
from tensorflow import keras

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
LEARNING_RATE = 0.001
INITIAL_EPSILON = 1.0
FINAL_EPSILON = 0.1
EPSILON_DECAY_EPISODES = 50
HIDDEN_UNITS = 64
BUFFER_SIZE = 50000
BATCH_SIZE = 64
DECAY = 0.99
SYNC_STEPS = 50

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
    inputs = keras.Input(shape=(STATE_DIM,))
    x = keras.layers.Dense(HIDDEN_UNITS, activation="relu")(inputs)
    x = keras.layers.Dense(HIDDEN_UNITS, activation="relu")(x)
    outputs = keras.layers.Dense(ACTION_DIM, activation="linear")(x)
    return keras.Model(inputs, outputs)


def build_optimizer(network):
    """Return the optimiser that trains `network`."""
    optimizer = keras.optimizers.Adam(learning_rate=LEARNING_RATE)
    optimizer.build(network.trainable_variables)
    return optimizer


def make_policy(network):
    """Return the greedy policy of `network`: a function from one state to an action."""

    @tf.function
    def best_action(states):
        return tf.argmax(network(states)[0])

    def policy(state):
        return int(best_action(state[None]))

    return policy


def q_action(q_values, action_in):
    """Return the Q-value of the action taken in each row, shape (N,).

    Both arguments are float tensors of shape (N, ACTION_DIM), and each row of `action_in` is one-hot.
    """
    return tf.reduce_sum(tf.multiply(q_values, action_in), axis=1)


def compute_target(rewards, next_q, terminals, gamma):
    """Return the Q-learning target of each transition, shape (N,).

    `rewards` and `terminals` (1.0 or 0.0) are float tensors of shape (N,).
    `next_q` holds the Q-values of the next states, shape (N, ACTION_DIM).
    """
    future = tf.reduce_max(next_q, axis=1)
    return rewards + (1.0 - terminals) * gamma * future


def compute_loss(target_in, chosen_q):
    """Return a scalar tensor: how far `chosen_q`, from `q_action`, is from `target_in`. Both have shape (N,)."""
    squared = tf.square(target_in - chosen_q)
    return tf.reduce_mean(squared)


def epsilon_at(episode):
    """Return epsilon after `episode` episodes: INITIAL_EPSILON at 0, falling to FINAL_EPSILON and no further."""
    fraction = min(episode / EPSILON_DECAY_EPISODES, 1.0)
    return INITIAL_EPSILON + fraction * (FINAL_EPSILON - INITIAL_EPSILON)


class ReplayBuffer:
    """The latest `capacity` transitions."""

    def __init__(self, capacity):
        self.buffer = deque(maxlen=capacity)

    def __len__(self):
        return len(self.buffer)

    def add(self, state, action, reward, next_state, terminated, truncated):
        """Store one transition. `terminated` and `truncated` are as `env.step` returned them."""
        self.buffer.append((state, action, reward, next_state, float(terminated)))

    def sample(self, batch_size):
        """Return `batch_size` random transitions as five arrays: states, actions, rewards, next states, terminals.

        States have shape (batch_size, STATE_DIM) and the others (batch_size,). An action is 0 or 1.
        """
        minibatch = random.sample(self.buffer, batch_size)
        states, actions, rewards, next_states, terminals = map(np.array, zip(*minibatch, strict=False))
        return states, actions, rewards, next_states, terminals


def update(network, target_network, optimizer, batch):
    """Take one step of `optimizer` on a batch from `ReplayBuffer.sample`.

    `target_network` values the next states. It may be `network` itself.
    """
    states, actions, rewards, next_states, terminals = batch
    next_q = target_network(tf.cast(next_states, tf.float32))
    targets = compute_target(tf.cast(rewards, tf.float32), next_q, tf.cast(terminals, tf.float32), GAMMA)
    masks = tf.one_hot(tf.cast(actions, tf.int32), ACTION_DIM)
    with tf.GradientTape() as tape:
        q_values = network(tf.cast(states, tf.float32))
        loss = compute_loss(targets, q_action(q_values, masks))
    grads = tape.gradient(loss, network.trainable_variables)
    optimizer.apply_gradients(zip(grads, network.trainable_variables, strict=False))


def make_target_network(network):
    """Return a second network that starts with the same weights as `network`, and shares none with it."""
    target = keras.models.clone_model(network)
    target.set_weights(network.get_weights())
    return target


def sync_target(network, target):
    """Move the weights of the network `target` some or all of the way to those of `network`."""
    target.set_weights(network.get_weights())


def train():
    """Play and learn for EPISODES episodes, with an evaluation at the start and after every TEST_FREQUENCY."""
    network = build_network()
    target_network = make_target_network(network)
    optimizer = build_optimizer(network)
    policy = make_policy(network)
    buffer = ReplayBuffer(BUFFER_SIZE)
    step_count = 0

    @tf.function
    def train_step(batch):
        update(network, target_network, optimizer, batch)

    for episode in range(EPISODES + 1):
        epsilon = epsilon_at(episode)

        # BEGIN DO NOT MODIFY
        if episode % TEST_FREQUENCY == 0:
            average = evaluate(env, policy, TEST_EPISODES)
            print(f"episode: {episode} epsilon: {round(float(epsilon), 3)} Evaluation Average Reward: {average}")
        if episode == EPISODES:
            break
        # END DO NOT MODIFY

        optimizer.learning_rate.assign(LEARNING_RATE * DECAY**episode)
        state, _ = env.reset()
        terminated = truncated = False
        while not (terminated or truncated):
            action = explore(policy, state, epsilon)
            next_state, reward, terminated, truncated, _ = env.step(action)
            buffer.add(state, action, reward, next_state, terminated, truncated)
            state = next_state

            step_count += 1
            if len(buffer) >= BATCH_SIZE:
                train_step(buffer.sample(BATCH_SIZE))
            if step_count % SYNC_STEPS == 0:
                sync_target(network, target_network)


if __name__ == "__main__":
    train()
