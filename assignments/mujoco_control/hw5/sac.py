"""Part 3: soft actor-critic, in its first form, with a value network and a slowly moving copy of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import gymnasium
import numpy as np
import torch
from torch import Tensor

from hw5 import critics
from hw5.networks import MLP, SquashedPolicy
from hw5.records import Batch


@dataclass(frozen=True)
class Settings:
    """The defaults are the `full` experiment."""

    env_name: str = "HalfCheetah"  # Gymnasium's own v5 environment, with its own reward and terminal states
    steps: int = 500_000  # the budget of real steps; each after the warm-up is followed by one update
    warm_up: int = 10_000  # steps of uniformly random actions
    horizon: int = 1_000  # the time limit of an episode
    report_every: int = 1_000  # steps for each row of progress
    hidden: tuple[int, ...] = (128, 128)  # the layers of every network
    batch_size: int = 256
    learning_rate: float = 1e-3
    discount: float = 0.99
    alpha: float | None = None  # the weight of entropy; by default 0.2, and 0.1 on Ant
    tau: float = 0.01  # how far the target moves to the value network in each update
    reparameterize: bool = False  # differentiate through the action, instead of using its log-likelihood
    two_qf: bool = False  # 3A.3


QUICK = Settings(
    env_name="InvertedPendulum",
    steps=5_000,
    warm_up=500,
    horizon=100,
    report_every=500,
    hidden=(64, 64),
    batch_size=128,
    learning_rate=3e-3,
    tau=0.05,
    reparameterize=True,
)


class ReplayBuffer:
    """Every transition so far, one to a row, so that drawing a batch takes a single look-up."""

    def __init__(self, capacity: int, observation_size: int, action_size: int) -> None:
        self.widths = [observation_size, action_size, 1, observation_size, 1]
        self.rows = np.empty((capacity, sum(self.widths)), dtype=np.float32)
        self.size = 0

    def add(self, observation: np.ndarray, action: np.ndarray, reward: float, reached: np.ndarray, end: bool) -> None:
        self.rows[self.size] = np.concatenate([observation, action, [reward], reached, [end]])
        self.size += 1

    def sample(self, count: int, rng: np.random.Generator) -> Batch:
        rows = torch.from_numpy(self.rows[rng.integers(self.size, size=count)])
        observations, actions, rewards, reached, ends = rows.split(self.widths, dim=1)
        return Batch(observations, actions, rewards[:, 0], reached, ends[:, 0])


class Learner:
    """The networks, and the update that improves them all from one batch."""

    def __init__(self, observation_size: int, action_size: int, settings: Settings) -> None:
        self.settings = settings
        self.alpha = (0.1 if settings.env_name == "Ant" else 0.2) if settings.alpha is None else settings.alpha
        self.policy = SquashedPolicy(observation_size, action_size, settings.hidden)
        self.value_function = MLP([observation_size, *settings.hidden, 1])
        self.target = MLP([observation_size, *settings.hidden, 1]).requires_grad_(False)
        self.target.load_state_dict(self.value_function.state_dict())

        def make_q_function() -> MLP:
            return MLP([observation_size + action_size, *settings.hidden, 1])

        self.q_functions = critics.make_q_functions(make_q_function) if settings.two_qf else [make_q_function()]
        self.q_weights = [weight for network in self.q_functions for weight in network.parameters()]
        self.followers = list(zip(self.target.parameters(), self.value_function.parameters(), strict=True))
        weights = [*self.policy.parameters(), *self.value_function.parameters(), *self.q_weights]
        self.optimiser = torch.optim.Adam(weights, lr=settings.learning_rate, fused=True)

    def judge(self, observations: Tensor, actions: Tensor) -> Tensor:
        """Return Q-values (N, 1) whose gradient reaches the actions but not the Q-functions' weights."""
        for weight in self.q_weights:
            weight.requires_grad = False
        if self.settings.two_qf:
            q_values = critics.min_q(*self.q_functions, observations, actions)
        else:
            q_values = self.q_functions[0](observations, actions)
        for weight in self.q_weights:
            weight.requires_grad = True
        return q_values.reshape(-1, 1)

    def update(self, batch: Batch) -> None:
        """Take one gradient step. Each loss reaches only its own network, so their sum trains them all at once."""
        settings = self.settings
        actions, log_probs = self.policy(batch.observations, settings.reparameterize)
        q_values = self.judge(batch.observations, actions)
        values = self.value_function(batch.observations)
        costs = self.alpha * log_probs - q_values[:, 0]
        # Without reparameterizing this is the policy gradient of Part 1, with V as the baseline.
        loss = (costs if settings.reparameterize else log_probs * (costs + values[:, 0]).detach()).mean()
        loss = loss + critics.value_loss(values, q_values, log_probs, self.alpha)
        targets = critics.q_targets(self.target, batch, settings.discount).flatten()
        for q_function in self.q_functions:
            loss = loss + critics.q_loss(q_function(batch.observations, batch.actions), targets)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        with torch.no_grad():
            for follower, leader in self.followers:
                follower.lerp_(leader, settings.tau)


def train(settings: Settings, seed: int | None = None) -> Iterator[dict[str, float]]:
    """Train a policy, and yield a row of progress every `report_every` steps."""
    rng = np.random.default_rng(seed)
    with gymnasium.make(f"{settings.env_name}-v5", max_episode_steps=settings.horizon) as env:
        observation_size, action_size = env.observation_space.shape[0], env.action_space.shape[0]
        learner = Learner(observation_size, action_size, settings)
        buffer = ReplayBuffer(settings.steps, observation_size, action_size)
        observation, _ = env.reset(seed=seed)
        returns, total, average = [], 0.0, math.nan
        for step in range(1, settings.steps + 1):
            learning = step > settings.warm_up
            action = learner.policy.act(observation, rng) if learning else rng.uniform(-1, 1, action_size)
            reached, reward, terminated, truncated, _ = env.step(action.astype(np.float32) * env.action_space.high)
            # A time limit ends the episode, but the state that it stops in still has a value.
            buffer.add(observation, action, reward, reached, terminated)
            observation, total = reached, total + reward
            if terminated or truncated:
                returns.append(total)
                observation, total = env.reset()[0], 0.0
            if learning:
                learner.update(buffer.sample(settings.batch_size, rng))
            if step % settings.report_every == 0:
                average, returns = float(np.mean(returns)) if returns else average, []
                yield {"Itr": step // settings.report_every - 1, "n_timesteps": step, "train-AverageReturn": average}
