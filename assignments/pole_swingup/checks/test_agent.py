"""QnetAgent, with a stub network whose Q for the actions -1, 0 and 1 is known."""

from hypothesis import strategies as st
from swingup_cases import (
    ACTIONS,
    check_network_is_used,
    gammas,
    get_best_action,
    get_trained_targets,
    make_sample,
    q_triples,
)

from rlgrade.checks import cases, expect, require


def test_agent_network(student):
    """Qnet has six inputs, the hidden layers that were asked for, and one output."""
    sizes = student["probes"].get_network_sizes([7, 4])
    require(sizes is not None, "After initialize, self.Qnet must be a NeuralNetwork.")
    expect(sizes, [6, 7, 4, 1], "These are the sizes of its layers.")


def test_agent_use(student):
    """use gives the network's Q for each row."""
    expect(student["probes"].compute_q_values([[2.5, 7, -4, 0, 0, action] for action in ACTIONS]), [2.5, 7, -4])


@cases(n=6, Q=st.permutations([-1.5, 0.5, 2.0]))
def test_agent_greedy_max(student, Q):
    """With epsilon 0, a maximising agent takes the action with the largest Q."""
    expect(
        student["probes"].sample_actions(list(Q), "max", 0.0, 3), [get_best_action(Q)] * 3, "These are three choices."
    )
    check_network_is_used(student)


def test_agent_explores(student):
    """With probability epsilon, the action is drawn evenly from all three."""
    always, seldom = (student["probes"].sample_actions([10, 20, 30], "max", epsilon, 600) for epsilon in (1.0, 0.25))
    chosen = sorted(set(always + seldom))
    require(set(chosen) - set(ACTIONS) != {2}, "An action was 2, one more than the highest.", got=chosen)
    require(set(chosen) <= set(ACTIONS), "An action was not -1, 0 or 1.", got=chosen)
    shares = [round(always.count(action) / 600, 2) for action in ACTIONS]
    non_greedy_share = round(1 - seldom.count(1) / 600, 2)
    require(shares[2] < 1 or non_greedy_share < 0.35, "The agent explores more with epsilon 0.25 than with epsilon 1.")
    require(min(shares) > 0.24, "With epsilon 1, each action should come up a third of the time.", got=shares)
    require(
        0.1 < non_greedy_share < 0.24,
        "With epsilon 0.25, a sixth of the actions should not be the best one.",
        got=non_greedy_share,
    )


@cases(n=4, r=st.sampled_from([0.5, -1.25]), next_Q=q_triples, gamma=gammas)
def test_agent_targets(student, r, next_Q, gamma):
    """A target is the reinforcement plus the discounted Q of the next step."""
    samples = [make_sample(0, [10, 30, 20], 0, r), make_sample(1, next_Q, get_best_action(next_Q), 0.125, done=True)]
    expect(get_trained_targets(student, samples, gamma=gamma)[0], r + gamma * max(next_Q))


@cases(n=3, r=st.sampled_from([0.5, -1.25]), next_episode_Q=q_triples)
def test_agent_targets_episode_end(student, r, next_episode_Q):
    """Targets do not reach from one episode into the next."""
    samples = [
        make_sample(0, [10, 30, 20], 0, 0.25),
        make_sample(1, [60, 40, 50], -1, r, done=True),
        make_sample(2, next_episode_Q, get_best_action(next_episode_Q), 0.75),
        make_sample(3, [70, 80, 90], 1, 0.125, done=True),
    ]
    reason = "Leave out the last sample of an episode, or use its reinforcement alone as its target."
    expect(get_trained_targets(student, samples).get(1, r), r, reason)
