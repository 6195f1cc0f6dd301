"""Q-learning from pixels. Fill in the four functions; handout.md explains them and train.py calls them."""

import random

import numpy as np
from frames import preprocess

# Use these by name: checks and training runs give them values of their own.
ACTIONS = 3  # stay, up, down
GAMMA = 0.99  # discount on future rewards
OBSERVE = 5000  # steps of random play before learning begins
EXPLORE = 5000  # steps over which epsilon falls
INITIAL_EPSILON = 1.0
FINAL_EPSILON = 0.05
REPLAY_MEMORY = 590000  # transitions remembered
BATCH = 32  # transitions in one update
K = 2  # frames for which an action is held


def get_action_index(readout_t, epsilon, t):
    """Choose an action: at random while observing, and epsilon-greedily afterwards.

    Args:
        readout_t: array of shape (ACTIONS,), the Q-value of each action in the current state.
        epsilon: the probability of a uniformly random action, once observing is over.
        t: the number of steps so far. The agent is observing while t is below OBSERVE.

    Returns:
        One integer from 0 to ACTIONS - 1.
    """
    if t < OBSERVE or random.random() < epsilon:
        return random.randrange(ACTIONS)
    return int(np.argmax(readout_t))


def scale_down_epsilon(epsilon, t):
    """Take one step along the exploration schedule.

    Epsilon stays as it is while observing. Then it falls in equal steps, which take it from INITIAL_EPSILON to
    FINAL_EPSILON in EXPLORE calls, and there it stays.

    Args:
        epsilon: the current probability of a random action.
        t: the number of steps so far.

    Returns:
        The epsilon for the next step, as a float.
    """
    if t < OBSERVE:
        return epsilon
    step = (INITIAL_EPSILON - FINAL_EPSILON) / EXPLORE
    return max(FINAL_EPSILON, epsilon - step)


def run_selected_action(a_t, s_t, game_state):
    """Play one frame, and build the state that follows.

    Args:
        a_t: array of shape (ACTIONS,), the action as a one-hot vector.
        s_t: array of shape (80, 80, 4), the last four frames, with the newest last. Leave it unchanged.
        game_state: the game. Its frame_step method takes a one-hot action, plays one frame and returns a
            (640, 480, 3) image, the reward and whether the game is over. `preprocess` makes an (80, 80) frame
            of such an image.

    Returns:
        The next state, of shape (80, 80, 4); the reward; and the terminal flag.
    """
    image, reward, terminal = game_state.frame_step(a_t)
    return np.dstack([s_t[:, :, 1:], preprocess(image)]), reward, terminal


def compute_target_q(r_batch, readout_j1_batch, terminal_batch):
    """Compute the Q-learning target of each transition in a batch.

    Args:
        r_batch: float array of shape (n,), the reward of each transition.
        readout_j1_batch: float array of shape (n, ACTIONS), the Q-values of the state after each transition.
        terminal_batch: bool array of shape (n,), true where the transition ended the game.

    Returns:
        The n targets, as an array or a list.
    """
    future = np.where(terminal_batch, 0.0, np.max(readout_j1_batch, axis=1))
    return np.asarray(r_batch) + GAMMA * future
