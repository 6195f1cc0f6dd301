"""Swing up and balance a pole with a Q-network. handout.md says what each part must do."""

import math

import cartpole_play
import neuralnetworksA4 as nn
import numpy as np
import rl_framework as rl

# The settings of the graded run. Those in the skeleton are only a start: better ones come from your experiments.
GRADED_PARMS = {
    "n_hiddens_each_layer": [48, 48],
    "max_or_min": "min",
    "n_batches": 500,
    "n_steps_per_batch": 60,
    "n_epochs": 2,
    "method": "adamw",
    "learning_rate": 0.002,
    "initial_epsilon": 1.0,
    "final_epsilon": 0.1,
    "gamma": 0.94,
    "action_repeat": 4,
}

ACTIONS = (-1, 0, 1)
CAPACITY = 100_000
DRAW = 3000
MINIBATCH = 100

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
        return ACTIONS

    def observe(self):
        """Return five numbers: x, its velocity, the sine and the cosine of the angle, and the angle's velocity."""
        pos, vel, theta, omega = self.cartpole.sense()
        s, c = np.sin(theta), np.cos(theta)
        return np.array([pos, vel, s, c, omega])

    def act(self, action):
        """Push the cart for one frame."""
        self.cartpole.act(int(action))

    def reinforcement(self):
        """Return one number for the present state. Upright must be better than hanging."""
        pos, _, theta, _ = self.cartpole.sense()
        cost = abs(theta) / math.pi
        return cost + 0.02 * pos**2

    def terminal_state(self):
        """Return whether the present state ends the task."""
        return False


class QnetAgent(rl.Agent):
    """Learns Q with a network. It inherits `environment`, `n_hiddens_each_layer` and `max_or_min`."""

    def initialize(self):
        """Make `self.Qnet`, a network from an observation followed by an action to one Q value, and hold no samples."""
        net = nn.NeuralNetwork(6, self.n_hiddens_each_layer, 1)
        net.X_means, net.X_stds = np.zeros(6), np.array([1.2, 1.5, 0.7, 0.7, 3.0, 1.0])
        net.T_means, net.T_stds = np.array([5.0]), np.array([3.0])
        self.Qnet = net
        self.sign = 1.0 if self.max_or_min == "max" else -1.0
        self.memory = np.zeros((CAPACITY, 8))  # observation, action, r, done
        self.count = 0

    def use(self, X):
        """Return Q, of shape (n, 1), for `X` of shape (n, 6)."""
        return self.Qnet.use(np.atleast_2d(X))

    def all_q(self, observations):
        """Q of every action at each observation, shape (n, 3)."""
        n = len(observations)
        inputs = np.column_stack([np.repeat(observations, 3, axis=0), np.tile(ACTIONS, n)])
        return self.use(inputs).reshape(n, 3)

    def epsilon_greedy(self, epsilon):
        """Return a random valid action with probability `epsilon`, else the best one for the present observation."""
        explore = np.random.rand() < epsilon
        if explore:
            return int(np.random.choice(ACTIONS))
        q = self.all_q(np.atleast_2d(self.environment.observe()))[0]
        return ACTIONS[int(np.argmax(self.sign * q))]

    def add_sample(self, obs, action, r, done):
        """Remember that `action`, taken at `obs`, led to the reinforcement `r`. `done` marks an episode's last step."""
        self.memory[self.count % CAPACITY] = [*obs, action, r, done]
        self.count += 1

    def clear_samples(self):
        """Forget every sample, and keep the network."""
        self.count = 0

    def train(self, n_epochs, method, learning_rate, gamma):
        """Fit `self.Qnet` to one-step SARSA or Q-learning targets, on all the samples or on a random draw of them."""
        oldest = max(0, self.count - CAPACITY)
        idx = np.arange(oldest, self.count - 1)
        idx = idx[self.memory[idx % CAPACITY, 7] == 0]
        if idx.size == 0:
            return
        idx = np.random.permutation(idx)[:DRAW]
        now = self.memory[idx % CAPACITY]
        after = self.memory[(idx + 1) % CAPACITY]
        q_next = self.all_q(after[:, :5])
        v_next = self.sign * np.max(self.sign * q_next, axis=1)
        targets = now[:, 6] + gamma * v_next
        self.Qnet.train(
            now[:, :6],
            targets[:, None],
            None,
            None,
            n_epochs,
            batch_size=MINIBATCH,
            method=method,
            learning_rate=learning_rate,
            verbose=False,
        )


class Experiment:
    """Lets an agent learn in an environment, and tests it."""

    def __init__(self, environment, agent):
        self.environment = environment
        self.agent = agent
        self.action_repeat = 3

    def hold(self, action):
        """Play one step, and return the reinforcement after it."""
        for _ in range(self.action_repeat):
            self.environment.act(action)
        return self.environment.reinforcement()

    def train(self, parms, verbose=True):
        """Play `n_batches` episodes of `n_steps_per_batch` steps each, and train the agent after each episode."""
        self.action_repeat = parms.get("action_repeat", 3)
        env, agent = self.environment, self.agent
        steps = parms["n_steps_per_batch"]
        epsilon = parms["initial_epsilon"]
        ratio = parms["final_epsilon"] / epsilon if epsilon > 0 else 1.0
        decay = ratio ** (1 / max(parms["n_batches"] - 1, 1))

        for b in range(parms["n_batches"]):
            env.initialize()
            for t in range(1, steps + 1):
                before = env.observe()
                a = agent.epsilon_greedy(epsilon)
                r = self.hold(a)
                agent.add_sample(before, a, r, t == steps)
            agent.train(parms["n_epochs"], parms["method"], parms["learning_rate"], parms["gamma"])
            if verbose and b % 100 == 0:
                print(b, round(epsilon, 3))
            epsilon *= decay

    def test(self, n_steps):
        """Take `n_steps` greedy steps from rest at x = 0 and each of TEST_ANGLES, in order, without learning.

        Return the mean reinforcement, and an array of shape (4 * n_steps, 5) with a row for each step:
        the four numbers that the simulator sensed, then the action chosen there.
        """
        trace = np.zeros((len(TEST_ANGLES) * n_steps, 5))
        total = 0.0
        for k, start in enumerate(TEST_ANGLES):
            self.environment.cartpole.reset(x=0.0, angle=start)
            for t in range(n_steps):
                row = k * n_steps + t
                trace[row, :4] = self.environment.cartpole.sense()
                push = self.agent.epsilon_greedy(0)
                trace[row, 4] = push
                total += self.hold(push)
        return total / len(trace), trace
