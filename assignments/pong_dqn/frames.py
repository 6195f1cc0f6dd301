"""The images, frames, states and actions that pass between the game and the agent."""

import numpy as np

SCREEN = (640, 480)
SIDE = 80  # of a frame
HISTORY = 4  # frames in a state
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def preprocess(image: np.ndarray) -> np.ndarray:
    """Turn a colour image into an (80, 80) frame of bytes: 255 where its grey level is above 1, and 0 elsewhere."""
    image = np.asarray(image)
    for axis in 0, 1:
        centres = (2 * np.arange(SIDE) + 1) * image.shape[axis] // (2 * SIDE)
        image = image.take(centres, axis)
    grey = image.reshape(SIDE * SIDE, 3) @ LUMA
    return (grey.reshape(SIDE, SIDE) > 1.0001) * np.uint8(255)  # the excess keeps rounding from lifting a level of 1


def first_state(image: np.ndarray) -> np.ndarray:
    """Return the (80, 80, 4) state at the start of a game: its first frame, four times."""
    return np.stack([preprocess(image)] * HISTORY, axis=2)


def enlarge(observation: np.ndarray) -> np.ndarray:
    """Stretch the picture of any court to fill the screen."""
    if observation.shape[:2] == SCREEN:
        return observation
    width, height, _ = observation.shape
    return observation.repeat(SCREEN[1] // height, axis=1).repeat(SCREEN[0] // width, axis=0)


def action_index(one_hot: np.ndarray) -> int:
    """Return the position of the 1 in a one-hot action."""
    values = np.asarray(one_hot).tolist()
    if values not in ([1, 0, 0], [0, 1, 0], [0, 0, 1]):
        raise ValueError(f"frame_step takes a one-hot vector such as [0, 1, 0], not {values}")
    return values.index(1)
