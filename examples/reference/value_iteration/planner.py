import gymnasium
import numpy as np

from rlgrade import evaluate

GAMMA = 0.99


def action_values(P, state, values, gamma):
    """The expected return of each action in `state`, if `values[s]` can be earned from each next state `s`."""
    # BEGIN SOLUTION: back up one state
    q = np.zeros(len(P[state]))
    for action, outcomes in P[state].items():
        for probability, next_state, reward, terminated in outcomes:
            future = 0 if terminated else values[next_state]
            q[action] += probability * (reward + gamma * future)
    return q
    # END SOLUTION


def value_iteration(P, gamma):
    """The optimal value of each state, as an array."""
    # BEGIN SOLUTION: back up every state until the values settle
    values = np.zeros(len(P))
    while True:
        better = np.array([max(action_values(P, state, values, gamma)) for state in range(len(P))])
        if np.abs(better - values).max() < 1e-6:
            return better
        values = better
    # END SOLUTION


def main():
    env = gymnasium.make("FrozenLake-v1")
    P = env.unwrapped.P
    values = value_iteration(P, GAMMA)
    policy = [np.argmax(action_values(P, state, values, GAMMA)) for state in range(len(P))]
    print("Share of crossings:", evaluate(env, lambda state: policy[state]))


if __name__ == "__main__":
    main()
