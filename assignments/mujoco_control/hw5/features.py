"""What the linear baseline knows about a state."""

import numpy as np


def features(observations: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Turn observations (N, O) and their steps within the episode (N,) into features (N, 2 O + 4)."""
    clipped = np.clip(observations, -10, 10)
    t = times / 100
    return np.column_stack([clipped, clipped * clipped, t, t * t, t * t * t, np.ones(len(t))])
