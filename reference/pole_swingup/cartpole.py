"""Swing up and balance a pole with a Q-network. handout.md says what each part must do."""

import math

import cartpole_play
import neuralnetworksA4 as nn
import numpy as np
import rl_framework as rl

# The settings of the graded run. Those in the skeleton are only a start: better ones come from your experiments.
GRADED_PARMS = {
    "n_hiddens_each_layer": [40, 40],  # SOLUTION: [20]
    "max_or_min": "max",
    "n_batches": 400,  # SOLUTION: 100
    "n_steps_per_batch": 50,  # SOLUTION: 100
    "n_epochs": 2,  # SOLUTION: 1
    "method": "adamw",  # SOLUTION: "sgd"
    "learning_rate": 0.002,  # SOLUTION: 0.01
    "initial_epsilon": 1.0,
    "final_epsilon": 0.1,  # SOLUTION: 0.01
    "gamma": 0.95,  # SOLUTION: 0.8
    "action_repeat": 3,
}

TEST_ANGLES = [math.pi, math.pi / 2, -math.pi / 2, 0.0]


class CartPole(rl.Environment):
    """The simulator, as the agent meets it."""

    def __init__(self):
        self.cartpole = cartpole_play.CartPole()  # Keep this name: the checks and the referee use it.

    def initialize(self):
        """Start an episode from the simulator's random start."""
        # BEGIN SOLUTION: start a new episode
        self.cartpole.reset()
        # END SOLUTION

    def valid_actions(self):
        """Return the three pushes."""
        # BEGIN SOLUTION: list the actions
        return [-1, 0, 1]
        # END SOLUTION

    def observe(self):
        """Return five numbers: x, its velocity, the sine and the cosine of the angle, and the angle's velocity."""
        # BEGIN SOLUTION: turn what the simulator senses into an observation
        x, speed, angle, spin = self.cartpole.sense()
        return np.array([x, speed, math.sin(angle), math.cos(angle), spin])
        # END SOLUTION

    def act(self, action):
        """Push the cart for one frame."""
        # BEGIN SOLUTION: pass the action to the simulator
        self.cartpole.act(action)
        # END SOLUTION

    def reinforcement(self):
        """Return one number for the present state. Upright must be better than hanging."""
        # BEGIN SOLUTION: design a reinforcement
        x, _, angle, spin = self.cartpole.sense()
        # Height gives a slope to climb from anywhere. The small costs discourage the walls and whirling.
        return math.cos(angle) - 0.05 * x**2 - 0.005 * spin**2
        # END SOLUTION

    def terminal_state(self):
        """Return whether the present state ends the task."""
        # BEGIN SOLUTION: say whether this state is terminal
        return False
        # END SOLUTION


class QnetAgent(rl.Agent):
    """Learns Q with a network. It inherits `environment`, `n_hiddens_each_layer` and `max_or_min`."""

    def initialize(self):
        """Make `self.Qnet`, a network from an observation followed by an action to one Q value, and hold no samples."""
        # BEGIN SOLUTION: make self.Qnet and an empty store of samples
        self.Qnet = nn.NeuralNetwork(6, self.n_hiddens_each_layer, 1)
        # The first batch is a poor guide to the scales of later ones, so they are fixed here.
        self.Qnet.X_means, self.Qnet.X_stds = np.zeros(6), np.array([1.2, 1.5, 0.5, 0.7, 2.5, 1.0])
        self.Qnet.T_means, self.Qnet.T_stds = np.zeros(1), np.array([5.0])
        self.clear_samples()
        # END SOLUTION

    def use(self, X):
        """Return Q, of shape (n, 1), for `X` of shape (n, 6)."""
        # BEGIN SOLUTION: ask the network
        return self.Qnet.use(X)
        # END SOLUTION

    def epsilon_greedy(self, epsilon):
        """Return a random valid action with probability `epsilon`, else the best one for the present observation."""
        # BEGIN SOLUTION: choose an action
        actions = self.environment.valid_actions()
        if np.random.random() < epsilon:
            return actions[np.random.randint(len(actions))]
        obs = self.environment.observe()
        Q = self.use(np.array([[*obs, action] for action in actions]))
        return actions[Q.argmax() if self.max_or_min == "max" else Q.argmin()]
        # END SOLUTION

    def add_sample(self, obs, action, r, done):
        """Remember that `action`, taken at `obs`, led to the reinforcement `r`. `done` marks an episode's last step."""
        # BEGIN SOLUTION: store one sample
        if self.n_samples == len(self.samples):
            self.samples = np.vstack([self.samples, np.zeros_like(self.samples)])
        self.samples[self.n_samples] = [*obs, action, r, done]
        self.n_samples += 1
        # END SOLUTION

    def clear_samples(self):
        """Forget every sample, and keep the network."""
        # BEGIN SOLUTION: empty the store of samples
        self.samples, self.n_samples = np.zeros((1024, 8)), 0
        # END SOLUTION

    def train(self, n_epochs, method, learning_rate, gamma):
        """Fit `self.Qnet` to one-step SARSA or Q-learning targets, on all the samples or on a random draw of them."""
        # BEGIN SOLUTION: work out targets and train the network on them
        X, R, done = self.samples[:, :6], self.samples[:, 6], self.samples[:, 7]
        # Row i + 1 says where row i led, unless an episode ended between them.
        rows = np.flatnonzero(done[: self.n_samples - 1] == 0)
        rows = np.random.choice(rows, min(len(rows), 2048), replace=False)

        following = X[rows + 1]
        next_Q = []
        for action in self.environment.valid_actions():
            following[:, -1] = action
            next_Q.append(self.use(following)[:, 0])
        future = np.max(next_Q, axis=0) if self.max_or_min == "max" else np.min(next_Q, axis=0)
        T = (R[rows] + gamma * future).reshape(-1, 1)
        self.Qnet.train(X[rows], T, None, None, n_epochs, 256, method, learning_rate, verbose=False)
        # END SOLUTION


class Experiment:
    """Lets an agent learn in an environment, and tests it."""

    def __init__(self, environment, agent):
        self.environment = environment
        self.agent = agent
        self.action_repeat = 3

    def train(self, parms, verbose=True):
        """Play `n_batches` episodes of `n_steps_per_batch` steps each, and train the agent after each episode."""
        self.action_repeat = parms.get("action_repeat", 3)
        # BEGIN SOLUTION: collect samples and train, batch after batch
        environment, agent, n_steps = self.environment, self.agent, parms["n_steps_per_batch"]
        epsilons = np.linspace(parms["initial_epsilon"], parms["final_epsilon"], parms["n_batches"])
        for batch, epsilon in enumerate(epsilons, start=1):
            environment.initialize()
            total = 0.0
            for step in range(n_steps):
                obs = environment.observe()
                action = agent.epsilon_greedy(epsilon)
                for _ in range(self.action_repeat):
                    environment.act(action)
                r = environment.reinforcement()
                agent.add_sample(obs, action, r, step == n_steps - 1)
                total += r
            agent.train(parms["n_epochs"], parms["method"], parms["learning_rate"], parms["gamma"])
            if verbose and batch % 50 == 0:
                print(f"batch {batch}: epsilon {epsilon:.2f}, mean reinforcement {total / n_steps:.2f}")
        # END SOLUTION

    def test(self, n_steps):
        """Take `n_steps` greedy steps from rest at x = 0 and each of TEST_ANGLES, in order, without learning.

        Return the mean reinforcement, and an array of shape (4 * n_steps, 5) with a row for each step:
        the four numbers that the simulator sensed, then the action chosen there.
        """
        # BEGIN SOLUTION: make four greedy runs
        reinforcements, visited = [], []
        for angle in TEST_ANGLES:
            self.environment.cartpole.reset(0.0, angle)
            for _ in range(n_steps):
                choice = self.agent.epsilon_greedy(0.0)
                visited.append([*self.environment.cartpole.sense(), choice])
                for _ in range(self.action_repeat):
                    self.environment.act(choice)
                reinforcements.append(self.environment.reinforcement())
        return np.mean(reinforcements), np.array(visited)
        # END SOLUTION
