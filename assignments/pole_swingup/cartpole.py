"""Swing up and balance a pole with a Q-network. handout.md says what each part must do."""

import math

import cartpole_play
import neuralnetworksA4 as nn
import numpy as np
import rl_framework as rl

# The settings of the graded run. Those in the skeleton are only a start: better ones come from your experiments.
GRADED_PARMS = {
    "n_hiddens_each_layer": [20],
    "max_or_min": "max",
    "n_batches": 100,
    "n_steps_per_batch": 100,
    "n_epochs": 1,
    "method": "sgd",
    "learning_rate": 0.01,
    "initial_epsilon": 1.0,
    "final_epsilon": 0.01,
    "gamma": 0.8,
    "action_repeat": 3,
}

TEST_ANGLES = [math.pi, math.pi / 2, -math.pi / 2, 0.0]


class CartPole(rl.Environment):
    """The simulator, as the agent meets it."""

    def __init__(self):
        self.cartpole = cartpole_play.CartPole()  # Keep this name: the checks and the referee use it.

    def initialize(self):
        """Start an episode from the simulator's random start."""
        raise NotImplementedError("TODO: start a new episode")

    def valid_actions(self):
        """Return the three pushes."""
        raise NotImplementedError("TODO: list the actions")

    def observe(self):
        """Return five numbers: x, its velocity, the sine and the cosine of the angle, and the angle's velocity."""
        raise NotImplementedError("TODO: turn what the simulator senses into an observation")

    def act(self, action):
        """Push the cart for one frame."""
        raise NotImplementedError("TODO: pass the action to the simulator")

    def reinforcement(self):
        """Return one number for the present state. Upright must be better than hanging."""
        raise NotImplementedError("TODO: design a reinforcement")

    def terminal_state(self):
        """Return whether the present state ends the task."""
        raise NotImplementedError("TODO: say whether this state is terminal")


class QnetAgent(rl.Agent):
    """Learns Q with a network. It inherits `environment`, `n_hiddens_each_layer` and `max_or_min`."""

    def initialize(self):
        """Make `self.Qnet`, a network from an observation followed by an action to one Q value, and hold no samples."""
        raise NotImplementedError("TODO: make self.Qnet and an empty store of samples")

    def use(self, X):
        """Return Q, of shape (n, 1), for `X` of shape (n, 6)."""
        raise NotImplementedError("TODO: ask the network")

    def epsilon_greedy(self, epsilon):
        """Return a random valid action with probability `epsilon`, else the best one for the present observation."""
        raise NotImplementedError("TODO: choose an action")

    def add_sample(self, obs, action, r, done):
        """Remember that `action`, taken at `obs`, led to the reinforcement `r`. `done` marks an episode's last step."""
        raise NotImplementedError("TODO: store one sample")

    def clear_samples(self):
        """Forget every sample, and keep the network."""
        raise NotImplementedError("TODO: empty the store of samples")

    def train(self, n_epochs, method, learning_rate, gamma):
        """Fit `self.Qnet` to one-step SARSA or Q-learning targets, on all the samples or on a random draw of them."""
        raise NotImplementedError("TODO: work out targets and train the network on them")


class Experiment:
    """Lets an agent learn in an environment, and tests it."""

    def __init__(self, environment, agent):
        self.environment = environment
        self.agent = agent
        self.action_repeat = 3

    def train(self, parms, verbose=True):
        """Play `n_batches` episodes of `n_steps_per_batch` steps each, and train the agent after each episode."""
        self.action_repeat = parms.get("action_repeat", 3)
        raise NotImplementedError("TODO: collect samples and train, batch after batch")

    def test(self, n_steps):
        """Take `n_steps` greedy steps from rest at x = 0 and each of TEST_ANGLES, in order, without learning.

        Return the mean reinforcement, and an array of shape (4 * n_steps, 5) with a row for each step:
        the four numbers that the simulator sensed, then the action chosen there.
        """
        raise NotImplementedError("TODO: make four greedy runs")
