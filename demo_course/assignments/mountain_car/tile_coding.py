"""Action values that are linear in tile-coded features. This file is provided: do not change it."""

import numpy as np

TILING_COUNT = 8
TILES_PER_AXIS = 4


class LinearQ:
    """Q(s, a) = weights[a] · features(s), for a bounded `observation_space` and `action_count` actions.

    Each tiling is a grid over the observation space, shifted by its own fraction of a tile. An observation lies in
    one tile of each tiling, so nearby observations share most of their features.
    """

    def __init__(self, observation_space, action_count):
        (axis_count,) = observation_space.shape
        self._low = observation_space.low
        self._tile_size = (observation_space.high - observation_space.low) / TILES_PER_AXIS

        # Shifting each axis by another odd multiple keeps the tilings from lining up along the diagonal.
        shifts = np.outer(np.arange(TILING_COUNT), 2 * np.arange(axis_count) + 1)
        self._offsets = shifts % TILING_COUNT / TILING_COUNT

        grid_size = TILES_PER_AXIS + 1  # A shifted grid needs one more tile to cover each axis.
        self._strides = grid_size ** np.arange(axis_count)
        self._first_indices = grid_size**axis_count * np.arange(TILING_COUNT)
        self.weights = np.zeros((action_count, TILING_COUNT * grid_size**axis_count))

    def compute_features(self, observation):
        """Return a vector with 1 for each tile that contains `observation`, and 0 for every other tile."""
        coordinates = ((observation - self._low) / self._tile_size + self._offsets).astype(int)
        features = np.zeros(self.weights.shape[1])
        features[self._first_indices + coordinates @ self._strides] = 1
        return features

    def predict(self, observation):
        """Return the value of each action at `observation`."""
        return self.weights @ self.compute_features(observation)

    def update(self, traces, td_error, learning_rate):
        """Move each weight by its entry of `traces` times `td_error`. The tilings share `learning_rate` equally."""
        self.weights += learning_rate / TILING_COUNT * td_error * traces
