"""The DQN agent: a network and a replay memory around the four functions of q_learning.py."""

import copy
import random
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np
import q_learning
import torch
from frames import HISTORY, SIDE, enlarge, first_state
from pong_game import GameState
from replay import ReplayMemory
from torch import nn


class Agent:
    """All that training changes. A step is one choice of action, K frames and, after observing, one update."""

    def __init__(self, network: Callable[[], nn.Module], learning_rate: float, target_every: int) -> None:
        self.network = network()
        self.target_network = copy.deepcopy(self.network).requires_grad_(False)
        self.target_every = target_every
        fused = torch.__version__ >= "2.4"  # the same Adam, faster
        self.optimizer = torch.optim.Adam(self.network.parameters(), learning_rate, fused=fused)
        self.memory = ReplayMemory(q_learning.REPLAY_MEMORY)
        self.epsilon = q_learning.INITIAL_EPSILON
        self.t = 0
        self.seed = random.getrandbits(31)
        self.scores: list[float] = []  # one for each game

    def play_game(self, game: GameState) -> None:
        """Play one game, learning along the way."""
        # Seeding each game makes a resumed run the same as one that never stopped.
        seed = self.seed + len(self.scores)
        random.seed(seed)
        np.random.seed(seed)
        state = first_state(game.restart(seed))
        self.memory.begin(state)
        while not game.over:
            action = self.choose(state)
            for _ in range(q_learning.K):
                state, reward, terminal = advance(action, state, game)
                self.memory.add(action, reward, state, terminal)
                if game.over:
                    break
            if self.t >= q_learning.OBSERVE:
                self.update()
            self.epsilon = q_learning.scale_down_epsilon(self.epsilon, self.t)
            self.t += 1
        self.scores.append(game.score)

    def choose(self, state: np.ndarray) -> int:
        with torch.no_grad():
            readout = self.network(torch.from_numpy(state).permute(2, 0, 1)[None])[0].numpy()
        action = q_learning.get_action_index(readout, self.epsilon, self.t)
        if np.size(action) != 1 or np.ravel(action)[0] not in range(q_learning.ACTIONS):
            raise ValueError(f"get_action_index must return 0, 1 or 2, not {action!r}")
        return int(np.ravel(action)[0])

    def update(self) -> None:
        """Take one gradient step on the squared error between Q-values and their targets."""
        if self.t % self.target_every == 0:
            self.target_network.load_state_dict(self.network.state_dict())
        states, actions, rewards, next_states, terminals = self.memory.sample(q_learning.BATCH)
        next_readouts = self.target_network(torch.from_numpy(next_states)).numpy()
        targets = np.array(q_learning.compute_target_q(rewards, next_readouts, terminals), np.float32).ravel()
        if targets.size != rewards.size or not np.isfinite(targets).all():
            raise ValueError(f"compute_target_q must return {rewards.size} finite numbers, not {targets}")
        chosen = self.network(torch.from_numpy(states)).gather(1, torch.from_numpy(actions).long()[:, None])
        loss = nn.functional.mse_loss(chosen[:, 0], torch.from_numpy(targets))
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()


def advance(action: int, state: np.ndarray, game: GameState | SimpleNamespace) -> tuple[np.ndarray, float, bool]:
    """Call run_selected_action, and return its next state as bytes."""
    next_state, reward, terminal = q_learning.run_selected_action(np.eye(q_learning.ACTIONS)[action], state, game)
    if np.shape(next_state) != (SIDE, SIDE, HISTORY):
        raise ValueError(f"run_selected_action must return a state of shape (80, 80, 4), not {np.shape(next_state)}")
    return np.array(next_state, np.uint8), reward, terminal


class Player:
    """The agent as a policy from observations to actions, for games in which it does not learn."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.reset()

    def reset(self) -> None:
        self.frames = self.action = 0

    def __call__(self, observation: np.ndarray) -> int:
        image = enlarge(observation)
        if self.frames == 0:
            self.state = first_state(image)
        else:
            # The frame has been played already. Passing it through run_selected_action stacks it as in training.
            played = SimpleNamespace(frame_step=lambda input_vect: (image, 0.0, False))
            self.state, _, _ = advance(self.action, self.state, played)
        if self.frames % q_learning.K == 0:
            self.action = self.agent.choose(self.state)
        self.frames += 1
        return self.action
