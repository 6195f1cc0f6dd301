"""A value function that is linear in fixed features. N is the batch size, O the size of an observation."""

import numpy as np

from hw5.features import features

RIDGE = 1e-5


class LinearBaseline:
    """Predicts the return that follows a state."""

    def __init__(self) -> None:
        self.weights: np.ndarray | None = None

    def fit(self, observations: np.ndarray, times: np.ndarray, returns: np.ndarray) -> None:
        """Problem 1B. Set `self.weights`, of shape (2 O + 4,), by ridge regression on `returns`, of shape (N,)."""
        phi = features(observations, times)
        self.weights = np.linalg.solve(phi.T @ phi + RIDGE * np.eye(phi.shape[1]), phi.T @ returns)

    def predict(self, observations: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Problem 1B. Return the predicted returns, of shape (N,). They are zero while `self.weights` is None."""
        if self.weights is None:
            return np.zeros(len(observations))
        return features(observations, times) @ self.weights
