"""Swing up and balance a pole with a Q-network. handout.md says what each part must do."""

import math

import cartpole_play
import neuralnetworksA4 as nn
import numpy as np
import rl_framework as rl

GRADED_PARMS = {
    "n_hiddens_each_layer": [48, 48],
    "max_or_min": "max",
    "n_batches": 700,
    "n_steps_per_batch": 100,
    "n_epochs": 2,
    "method": "adamw",
    "learning_rate": 0.002,
    "initial_epsilon": 0.7,
    "final_epsilon": 0.05,
    "gamma": 0.95,
    "action_repeat": 3,
}
REPLAY_DRAW = 4000
MINIBATCH = 128

TEST_ANGLES = [math.pi, math.pi / 2, -math.pi / 2, 0.0]


class CartPole(rl.Environment):
    """The simulator, as the agent meets it."""

    def __init__(self):
        self.cartpole = cartpole_play.CartPole()  # Keep this name: the checks and the referee use it.

    def initialize(self):
        """Start an episode from the simulator's random start."""
        self.cartpole.reset()

    def valid_actions(self):
        """Return the three pushes."""
        return [-1, 0, 1]

    def observe(self):
        """Return five numbers: x, its velocity, the sine and the cosine of the angle, and the angle's velocity."""
        x, x_dot, angle, angle_dot = self.cartpole.sense()
        return np.array([x, x_dot, math.sin(angle), math.cos(angle), angle_dot])

    def act(self, action):
        """Push the cart for one frame."""
        self.cartpole.act(action)

    def reinforcement(self):
        """Return one number for the present state. Upright must be better than hanging."""
        x, _, angle, _ = self.cartpole.sense()
        return math.cos(angle) - 0.05 * x * x

    def terminal_state(self):
        """Return whether the present state ends the task."""
        return False


class QnetAgent(rl.Agent):
    """Learns Q with a network. It inherits `environment`, `n_hiddens_each_layer` and `max_or_min`."""

    def initialize(self):
        """Make `self.Qnet`, a network from an observation followed by an action to one Q value, and hold no samples."""
        self.Qnet = nn.NeuralNetwork(6, self.n_hiddens_each_layer, 1)
        self.Qnet.X_means = np.zeros(6)
        self.Qnet.X_stds = np.array([1.3, 1.5, 0.7, 0.7, 3.5, 0.8])
        self.Qnet.T_means = np.zeros(1)
        self.Qnet.T_stds = np.array([8.0])
        self.clear_samples()

    def use(self, X):
        """Return Q, of shape (n, 1), for `X` of shape (n, 6)."""
        return self.Qnet.use(X)

    def _all_q(self, observations):
        """Return Q for every action at each observation, of shape (n, 3)."""
        actions = self.environment.valid_actions()
        X = np.column_stack([np.repeat(observations, len(actions), axis=0), np.tile(actions, len(observations))])
        return self.use(X).reshape(-1, len(actions))

    def epsilon_greedy(self, epsilon):
        """Return a random valid action with probability `epsilon`, else the best one for the present observation."""
        actions = self.environment.valid_actions()
        if np.random.random() < epsilon:
            return actions[np.random.randint(len(actions))]
        q = self._all_q(np.reshape(self.environment.observe(), (1, -1)))[0]
        return actions[int(q.argmax() if self.max_or_min == "max" else q.argmin())]

    def add_sample(self, obs, action, r, done):
        """Remember that `action`, taken at `obs`, led to the reinforcement `r`. `done` marks an episode's last step."""
        if self.n_samples == len(self.samples):
            self.samples = np.vstack([self.samples, np.zeros_like(self.samples)])
        self.samples[self.n_samples] = np.hstack([np.ravel(obs), action, r, done])
        self.n_samples += 1

    def clear_samples(self):
        """Forget every sample, and keep the network."""
        self.samples = np.zeros((1024, 8))  # observation (5), action, reinforcement, done
        self.n_samples = 0

    def train(self, n_epochs, method, learning_rate, gamma):
        """Fit `self.Qnet` to one-step SARSA or Q-learning targets, on all the samples or on a random draw of them."""
        # A sample is usable if the next row is its successor.
        usable = np.flatnonzero(self.samples[: max(self.n_samples - 1, 0), 7] == 0)
        if len(usable) == 0:
            return
        for _ in range(n_epochs):
            rows = usable if len(usable) <= REPLAY_DRAW else np.random.choice(usable, REPLAY_DRAW)
            next_q = self._all_q(self.samples[rows + 1, :5])
            best = next_q.max(axis=1) if self.max_or_min == "max" else next_q.min(axis=1)
            X, T = self.samples[rows, :6], (self.samples[rows, 6] + gamma * best).reshape(-1, 1)
            self.Qnet.train(
                X, T, None, None, 1, batch_size=MINIBATCH, method=method, learning_rate=learning_rate, verbose=False
            )


class Experiment:
    """Lets an agent learn in an environment, and tests it."""

    def __init__(self, environment, agent):
        self.environment = environment
        self.agent = agent
        self.action_repeat = 3

    def _hold(self, action):
        """Play one step, and return the reinforcement after it."""
        for _ in range(self.action_repeat):
            self.environment.act(action)
        return self.environment.reinforcement()

    def train(self, parms, verbose=True):
        """Play `n_batches` episodes of `n_steps_per_batch` steps each, and train the agent after each episode."""
        self.action_repeat = parms.get("action_repeat", 3)
        n_steps = parms["n_steps_per_batch"]
        epsilons = np.linspace(parms["initial_epsilon"], parms["final_epsilon"], parms["n_batches"])
        history = []
        for batch, epsilon in enumerate(epsilons, start=1):
            self.environment.initialize()
            total = 0.0
            for step in range(n_steps):
                obs = self.environment.observe()
                action = self.agent.epsilon_greedy(epsilon)
                r = self._hold(action)
                self.agent.add_sample(obs, action, r, step == n_steps - 1)
                total += r
            self.agent.train(parms["n_epochs"], parms["method"], parms["learning_rate"], parms["gamma"])
            history.append(total / n_steps)
            if verbose and batch % 50 == 0:
                print(f"batch {batch}: epsilon {epsilon:.2f}, mean reinforcement {np.mean(history[-50:]):.2f}")
        return history

    def test(self, n_steps):
        """Take `n_steps` greedy steps from rest at x = 0 and each of TEST_ANGLES, in order, without learning.

        Return the mean reinforcement, and an array of shape (4 * n_steps, 5) with a row for each step:
        the four numbers that the simulator sensed, then the action chosen there.
        """
        simulator = self.environment.cartpole
        rows, reinforcements = [], []
        for angle in TEST_ANGLES:
            simulator.reset(0.0, angle)
            for _ in range(n_steps):
                sensed = simulator.sense()
                action = self.agent.epsilon_greedy(0.0)
                rows.append([*sensed, action])
                reinforcements.append(self._hold(action))
        return float(np.mean(reinforcements)), np.array(rows, dtype=float)
