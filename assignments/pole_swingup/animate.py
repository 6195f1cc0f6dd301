"""Turns a run of `Experiment.test` into an animation."""

import numpy as np
import swingup_physics
from PIL import Image


def save_gif(rows: np.ndarray, path: str = "swingup.gif", action_repeat: int = 3) -> str:
    """Write one picture for each row of x, its velocity, the angle and so on, at true speed. Return `path`."""
    first, *rest = (Image.fromarray(swingup_physics.draw(row[0], row[2], scale=60)) for row in rows)
    milliseconds = 1000 * action_repeat / swingup_physics.FRAMES_PER_SECOND
    first.save(path, save_all=True, append_images=rest, duration=milliseconds, loop=0)
    return path
