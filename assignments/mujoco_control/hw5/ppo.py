"""Part 1: from the plain policy gradient to PPO. Each `use_` setting switches on one of your problems."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import gymnasium
import numpy as np
import torch
from torch import Tensor

from hw5 import advantages, baseline, gaussian, objectives
from hw5.networks import GaussianPolicy
from hw5.rollouts import Rollouts, collect, flat, make_envs


@dataclass(frozen=True)
class Settings:
    """The defaults are the `full` experiment."""

    env_name: str = "HalfCheetah"
    steps: int = 3_000_000  # the budget of real steps
    rollouts: int = 100  # real episodes an iteration
    horizon: int = 100  # steps an episode
    hidden: tuple[int, ...] = (256, 256)  # the policy's layers
    initial_std: float = 1.0  # the spread of the first actions
    learning_rate: float = 1e-3
    gradient_steps: int = 5  # on each batch, each over the whole of it
    discount: float = 0.99
    gae_lambda: float = 0.975
    clip: float = 0.2
    entropy_coefficient: float = 1e-5
    use_baseline: bool = False  # 1B
    use_ppo_obj: bool = False  # 1C
    use_clipper: bool = False  # 1D, which uses the ratio of 1C
    use_entropy: bool = False  # 1E
    use_gae: bool = False  # 1F, which uses the baseline of 1B


QUICK = Settings(
    env_name="InvertedPendulum",
    steps=30_000,
    rollouts=10,
    horizon=50,
    hidden=(64, 64),
    initial_std=0.2,
    learning_rate=2e-3,
    discount=0.95,
)


class Learner:
    """A policy, and the update that improves it from a batch of its own episodes."""

    def __init__(self, envs: gymnasium.vector.VectorEnv, settings: Settings) -> None:
        self.settings = settings
        sizes = envs.single_observation_space.shape[0], envs.single_action_space.shape[0]
        self.policy = GaussianPolicy(*sizes, settings.hidden, settings.initial_std)
        self.optimiser = torch.optim.Adam(self.policy.parameters(), lr=settings.learning_rate, fused=True)
        self.baseline = baseline.LinearBaseline() if settings.use_baseline or settings.use_gae else None

    def estimate_advantages(self, batch: Rollouts) -> np.ndarray:
        """Return how much better than usual each action did, in the order of `flat`."""
        settings = self.settings
        returns = np.ravel([advantages.discount_cumsum(row.copy(), settings.discount) for row in batch.rewards])
        if self.baseline is None:
            return returns
        times = np.indices(batch.states.shape[:2])[1]
        self.baseline.fit(flat(batch.states[:, :-1]), flat(times[:, :-1]), returns)
        values = np.reshape(self.baseline.predict(flat(batch.states), flat(times)), times.shape)
        if not settings.use_gae:
            return returns - flat(values[:, :-1])
        truncated = flat(times[:, 1:] == settings.horizon)
        steps = flat(batch.rewards), flat(values[:, :-1]), flat(values[:, 1:]), np.zeros_like(truncated), truncated
        return np.ravel(advantages.gae(*steps, settings.discount, settings.gae_lambda))

    def loss(self, log_probs: Tensor, old_log_probs: Tensor, weights: Tensor) -> Tensor:
        """Return the loss of 1A, 1C or 1D."""
        if not (self.settings.use_ppo_obj or self.settings.use_clipper):
            return objectives.policy_gradient_loss(log_probs, weights)
        ratios = gaussian.likelihood_ratio(log_probs, old_log_probs).flatten()
        if self.settings.use_clipper:
            return objectives.clipped_loss(ratios, weights, self.settings.clip)
        return objectives.surrogate_loss(ratios, weights)

    def update(self, batch: Rollouts) -> None:
        """Take a few gradient steps on `batch`."""
        estimates = self.estimate_advantages(batch)
        weights = torch.as_tensor((estimates - estimates.mean()) / (estimates.std() + 1e-8), dtype=torch.float32)
        observations = torch.as_tensor(flat(batch.states[:, :-1]), dtype=torch.float32)
        actions = torch.as_tensor(flat(batch.actions))
        for step in range(self.settings.gradient_steps):
            means, log_stds = self.policy(observations)
            log_probs = gaussian.log_likelihood(actions, means, log_stds).flatten()
            if step == 0:  # The policy is still the one that drew the actions.
                old_log_probs = log_probs.detach()
            loss = self.loss(log_probs, old_log_probs, weights)
            if self.settings.use_entropy:
                entropies = gaussian.entropy(log_stds).flatten()
                loss = objectives.with_entropy_bonus(loss, entropies, self.settings.entropy_coefficient)
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()


def train(settings: Settings, seed: int | None = None) -> Iterator[dict[str, float]]:
    """Train a policy, and yield a row of progress after each iteration."""
    rng = np.random.default_rng(seed)
    batch_steps = settings.rollouts * settings.horizon
    with closing(make_envs(settings.env_name, settings.rollouts, settings.horizon, seed)) as envs:
        learner = Learner(envs, settings)
        for iteration in range(settings.steps // batch_steps):
            batch = collect(learner.policy, envs, settings.horizon, rng)
            learner.update(batch)
            yield {
                "Itr": iteration,
                "n_timesteps": (iteration + 1) * batch_steps,
                "train-AverageReturn": batch.average_return(),
            }
