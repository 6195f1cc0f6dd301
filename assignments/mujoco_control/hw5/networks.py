"""The neural networks."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn


class MLP(nn.Module):
    """Fully connected layers of the given sizes, with tanh or ReLU between them. Several inputs are joined."""

    def __init__(self, sizes: Sequence[int], tanh: bool = False, output_scale: float = 1.0) -> None:
        super().__init__()
        self.tanh = tanh
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(sizes))
        with torch.no_grad():
            self.layers[-1].weight *= output_scale
            self.layers[-1].bias *= output_scale
        self.tensors = [(layer.weight, layer.bias) for layer in self.layers]
        # These arrays share the tensors' memory, so they follow every update.
        self.arrays = [(weight.detach().numpy().T, bias.detach().numpy()) for weight, bias in self.tensors]

    def forward(self, *inputs: Tensor) -> Tensor:
        x = torch.cat(inputs, dim=1) if len(inputs) > 1 else inputs[0]
        for weight, bias in self.tensors[:-1]:
            x = nn.functional.linear(x, weight, bias)
            x = x.tanh_() if self.tanh else x.relu_()
        return nn.functional.linear(x, *self.tensors[-1])

    def numpy(self, x: np.ndarray) -> np.ndarray:
        """The same function without gradients. On a few rows NumPy is several times as fast as torch."""
        x = x.astype(np.float32)
        for weight, bias in self.arrays[:-1]:
            x = x @ weight + bias
            x = np.tanh(x) if self.tanh else np.maximum(x, 0)
        weight, bias = self.arrays[-1]
        return x @ weight + bias


class GaussianPolicy(nn.Module):
    """PPO's policy: a network gives the mean action, and the spread is learned apart from the state."""

    def __init__(self, observation_size: int, action_size: int, hidden: Sequence[int], std: float) -> None:
        super().__init__()
        self.mean = MLP([observation_size, *hidden, action_size], tanh=True, output_scale=0.1)
        self.log_std = nn.Parameter(torch.full((action_size,), math.log(std)))

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Return the means and the log standard deviations, both of shape (N, A)."""
        means = self.mean(observations)
        return means, self.log_std.expand_as(means)

    def act(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw an action for each observation."""
        means = self.mean.numpy(observations)
        return means + np.exp(self.log_std.detach().numpy()) * rng.standard_normal(means.shape, dtype=np.float32)


class SquashedPolicy(nn.Module):
    """SAC's policy: the tanh of a Gaussian whose mean and spread both depend on the state."""

    LOG_STD_RANGE = (-20.0, 2.0)
    STANDARD = torch.distributions.Normal(0.0, 1.0, validate_args=False)

    def __init__(self, observation_size: int, action_size: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.action_size = action_size
        self.network = MLP([observation_size, *hidden, 2 * action_size])

    def forward(self, observations: Tensor, reparameterize: bool) -> tuple[Tensor, Tensor]:
        """Draw actions (N, A), with their log-likelihoods (N,). Gradients pass through reparameterized actions."""
        means, log_stds = self.network(observations).chunk(2, dim=1)
        log_stds = log_stds.clamp(*self.LOG_STD_RANGE)
        stds, noise = log_stds.exp(), torch.randn(means.shape)
        raw = torch.addcmul(means, stds, noise)
        if not reparameterize:  # The action is now the constant, and the noise that explains it has the gradient.
            raw = raw.detach()
            noise = (raw - means) / stds
        # Scaling and tanh each divide the noise's density by their slope. log(1 - tanh(raw)^2) is put in a safe form.
        log_slopes = log_stds - 2 * (nn.functional.softplus(2 * raw) - raw - math.log(2))
        return raw.tanh(), (self.STANDARD.log_prob(noise) - log_slopes).sum(dim=1)

    def act(self, observation: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw an action in [-1, 1] for one observation."""
        mean, log_std = self.network.numpy(observation).reshape(2, -1)
        return np.tanh(mean + np.exp(log_std.clip(*self.LOG_STD_RANGE)) * rng.standard_normal(len(mean), np.float32))
