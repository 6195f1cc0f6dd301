"""Inputs for the checks, and helpers that decode the results."""

import numpy as np

from rlgrade.checks import numbers, require

OBSERVE = 100

# By Hoeffding's inequality, a share of DRAWS strays by TOLERANCE with a probability under 2 exp(-18) = 3.1e-8.
# Public and hidden checks compare 18 shares in all, so a correct function fails under once in a million times.
DRAWS = 2500
TOLERANCE = 0.06

# Pictures are a grid of large squares, read only in their middles, where every way of resizing agrees.
GRID_SIZE = 5
SQUARE_SIZE = 80 // GRID_SIZE
NEW_LABEL = 5  # the label of the game's new frame; those in the old state are 1 to 4


def measure_action_shares(student, readout, epsilon, t, draws=DRAWS):
    """Return the share of each of the three actions in `draws` calls of get_action_index."""
    student["probes"].override_constants(OBSERVE=OBSERVE)
    counts = np.zeros(3)
    for result, count in student["probes"].count_actions(readout_t=readout, epsilon=epsilon, t=t, calls=draws):
        require(len(result) == 1, "The result must be one action, not several numbers.", got=result)
        require(result[0] != 3, "There is no action 3: the actions are 0, 1 and 2.")
        require(result[0] in (0, 1, 2), f"The result must be 0, 1 or 2, not {result[0]!r}.")
        counts[int(result[0])] += count
    return counts / draws


def make_image(label, colour=(255, 255, 255)):
    """Return a black image in which square `label` of the diagonal has `colour`."""
    image = np.zeros((GRID_SIZE, GRID_SIZE, 3), np.uint8)
    image[label - 1, label - 1] = colour
    return image


def make_state(labels):
    """Return the state whose frames show the images with these `labels`."""
    squares = np.stack([make_image(label)[:, :, 0] for label in labels], axis=2)
    return squares.repeat(SQUARE_SIZE, axis=0).repeat(SQUARE_SIZE, axis=1)


def run_step(student, action=0, state=None, image=None, reward=0.0, terminal=False):
    """Call run_selected_action; by default on the frames 1 to 4, with the game showing frame 5."""
    student["probes"].override_constants()
    state = make_state([1, 2, 3, 4]) if state is None else state
    image = make_image(NEW_LABEL) if image is None else image
    return student["probes"].run_step(action=action, s_t=state, picture=image, reward=reward, terminal=terminal)


def unpack_step_result(step):
    result = step["result"]
    is_triple = isinstance(result, tuple | list) and len(result) == 3
    require(is_triple, "Return three things: the next state, the reward and the terminal flag.")
    return result


def get_next_state(step):
    state = numbers(unpack_step_result(step)[0])
    require(state.shape != (80, 80, 5), "The next state has five frames, not four.")
    require(state.shape == (80, 80, 4), f"The next state must have shape (80, 80, 4), not {state.shape}.")
    return state


def get_square_centres(state):
    """Return the centre pixel of each square of each frame of `state`, with shape (GRID_SIZE, GRID_SIZE, 4)."""
    return state[SQUARE_SIZE // 2 :: SQUARE_SIZE, SQUARE_SIZE // 2 :: SQUARE_SIZE]


def read_frame_labels(state):
    """Return the label of the image in each frame of `state`, or 0 where it matches none."""
    diagonals = np.diagonal(get_square_centres(state)) > 0
    return [int(lit.argmax()) + 1 if lit.sum() == 1 else 0 for lit in diagonals]


def get_new_frame(student, image):
    """Return the frame that is made from `image`, at whichever index of the state it is put."""
    return get_next_state(run_step(student, state=np.zeros((80, 80, 4), np.uint8), image=image)).max(axis=2)


def compute_targets(student, gamma, rewards, next_q, terminal):
    student["probes"].override_constants(GAMMA=gamma, BATCH=len(rewards))
    return student.compute_target_q(np.array(rewards, float), np.array(next_q, np.float32), np.array(terminal, bool))
