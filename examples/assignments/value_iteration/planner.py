import gymnasium
import numpy as np

from rlgrade import evaluate

GAMMA = 0.99


def action_values(P, state, values, gamma):
    """The expected return of each action in `state`, if `values[s]` can be earned from each next state `s`."""
    raise NotImplementedError("TODO: back up one state")


def value_iteration(P, gamma):
    """The optimal value of each state, as an array."""
    raise NotImplementedError("TODO: back up every state until the values settle")


def main():
    env = gymnasium.make("FrozenLake-v1")
    P = env.unwrapped.P
    values = value_iteration(P, GAMMA)
    policy = [np.argmax(action_values(P, state, values, GAMMA)) for state in range(len(P))]
    print("Share of crossings:", evaluate(env, lambda state: policy[state]))


if __name__ == "__main__":
    main()
