"""Part 2: learn a model of the simulator from a few real episodes, and run PPO inside the model."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hw5 import dynamics, ensemble, ppo
from hw5.networks import MLP
from hw5.records import Statistics
from hw5.rewards import REWARDS
from hw5.rollouts import Rollouts, collect, flat, make_envs, play


@dataclass(frozen=True)
class Settings(ppo.Settings):
    """The defaults are the `full` experiment."""

    steps: int = 51_000
    rollouts: int = 5
    horizon: int = 200
    hidden: tuple[int, ...] = (64, 64)
    use_baseline: bool = True
    use_ppo_obj: bool = True
    use_clipper: bool = True
    use_entropy: bool = True
    policy_updates: int = 10  # an iteration, each on new imagined episodes
    imagined_rollouts: int = 20  # episodes an update
    model_hidden: tuple[int, ...] = (512, 512)
    model_steps: int = 200  # gradient steps an iteration
    model_batch: int = 256
    model_learning_rate: float = 1e-3
    model_loss: str = "squared"  # 2B: "l1" or "l2"
    ensemble: bool = False  # 2C
    ensemble_size: int = 5


QUICK = Settings(
    env_name="InvertedPendulum",
    steps=3_000,
    rollouts=10,
    horizon=50,
    initial_std=0.2,
    learning_rate=2e-3,
    discount=0.95,
    model_hidden=(64, 64),
    model_steps=200,
    model_batch=128,
    model_learning_rate=3e-3,
)


class Model:
    """A network that predicts the next observation."""

    stats: Statistics

    def __init__(self, observation_size: int, action_size: int, settings: Settings) -> None:
        self.settings = settings
        self.network = MLP([observation_size + action_size, *settings.model_hidden, observation_size])
        self.optimiser = torch.optim.Adam(self.network.parameters(), lr=settings.model_learning_rate, fused=True)

    def fit(self, observations: Tensor, actions: Tensor, next_observations: Tensor) -> None:
        """Train some more, on minibatches drawn from these transitions."""
        before, changes = torch.hstack([observations, actions]), next_observations.sub(observations)
        self.stats = Statistics(before.mean(0), before.std(0), changes.mean(0), changes.std(0))
        inputs, targets = dynamics.training_pairs(observations, actions, next_observations, self.stats)
        loss = getattr(dynamics, f"{self.settings.model_loss}_loss")
        for rows in torch.randint(len(inputs), (self.settings.model_steps, self.settings.model_batch)):
            self.optimiser.zero_grad()
            loss(self.network(inputs[rows]), targets[rows]).backward()
            self.optimiser.step()

    def predict(self, observations: Tensor, actions: Tensor) -> Tensor:
        return dynamics.predict_next(self.network, observations, actions, self.stats)


class Ensemble:
    """Several models. Each imagined step comes from one of them, picked at random."""

    def __init__(self, observation_size: int, action_size: int, settings: Settings) -> None:
        self.members = ensemble.make_members(
            lambda: Model(observation_size, action_size, settings), settings.ensemble_size
        )

    def fit(self, observations: Tensor, actions: Tensor, next_observations: Tensor) -> None:
        ensemble.fit_members(self.members, observations, actions, next_observations)

    def predict(self, observations: Tensor, actions: Tensor) -> Tensor:
        choices = torch.randint(len(self.members), (len(observations),))
        return ensemble.predict_members(self.members, observations, actions, choices)


def tensor(array: np.ndarray) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)


def imagine(
    learner: ppo.Learner, model: Model | Ensemble, real: Rollouts, settings: Settings, rng: np.random.Generator
) -> Rollouts:
    """Play episodes in `model`, from states where real ones began."""
    # Far from its data a model can run away to infinity, so imagined states stay near the range of the real ones.
    low, high = real.states.min(axis=(0, 1)), real.states.max(axis=(0, 1))
    low, high = low - (high - low) / 2, high + (high - low) / 2

    def step(observations: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        predicted = model.predict(tensor(observations), tensor(actions)).numpy()
        return predicted.clip(low, high), REWARDS[settings.env_name](observations, actions)

    with torch.no_grad():
        return play(
            learner.policy, rng.choice(real.states[:, 0], settings.imagined_rollouts), step, settings.horizon, rng
        )


def train(settings: Settings, seed: int | None = None) -> Iterator[dict[str, float]]:
    """Train a policy, and yield a row of progress after each iteration."""
    rng = np.random.default_rng(seed)
    batch_steps = settings.rollouts * settings.horizon
    with closing(make_envs(settings.env_name, settings.rollouts, settings.horizon, seed)) as envs:
        learner = ppo.Learner(envs, settings)
        sizes = envs.single_observation_space.shape[0], envs.single_action_space.shape[0]
        model = Ensemble(*sizes, settings) if settings.ensemble else Model(*sizes, settings)
        batches = []
        for iteration in range(settings.steps // batch_steps):
            batches.append(collect(learner.policy, envs, settings.horizon, rng))
            real = Rollouts(*map(np.concatenate, zip(*batches, strict=True)))
            transitions = real.states[:, :-1], real.actions.clip(-1, 1), real.states[:, 1:]
            model.fit(*(tensor(flat(part)) for part in transitions))
            imagined_returns = []
            for _ in range(settings.policy_updates):
                imagined = imagine(learner, model, real, settings, rng)
                learner.update(imagined)
                imagined_returns.append(imagined.average_return())
            yield {
                "Itr": iteration,
                "n_timesteps": (iteration + 1) * batch_steps,
                "train-AverageReturn": batches[-1].average_return(),
                "Data-EnvTrajs-AverageReturn": batches[-1].average_return(),
                "Policy-AverageReturn": float(np.mean(imagined_returns)),
            }
