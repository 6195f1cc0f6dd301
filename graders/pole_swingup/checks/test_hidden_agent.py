"""QnetAgent: minimising, whole-number reinforcements, exploratory next actions and the store of samples."""

from hypothesis import strategies as st
from swingup_cases import gammas, get_best_action, get_trained_targets, make_sample, q_triples, record_fits

from rlgrade.checks import cases, expect, one_of, require

EPISODE = [
    make_sample(0, [1, 3, 2], 0, 0.5),
    make_sample(1, [4, 5, 6], 1, 0.25),
    make_sample(2, [9, 8, 7], -1, 0.75, done=True),
]


@cases(n=6, Q=st.permutations([-1.5, 0.5, 2.0]))
def test_agent_greedy_min(student, Q):
    """With epsilon 0, a minimising agent takes the action with the smallest Q."""
    expect(
        student["probes"].sample_actions(list(Q), "min", 0.0, 3),
        [get_best_action(Q, min)] * 3,
        "These are three choices.",
    )


@cases(n=4, r=st.sampled_from([0.5, -1.25]), next_Q=q_triples, gamma=gammas)
def test_agent_targets_min(student, r, next_Q, gamma):
    """A minimising agent's targets look ahead to the smallest Q."""
    last_Q = [10 + Q for Q in next_Q]
    action = get_best_action(next_Q, min)
    samples = [
        make_sample(0, [30, 10, 20], 0, r),
        make_sample(1, next_Q, action, r),
        make_sample(2, last_Q, action, 0.125, done=True),
    ]
    trained_targets = get_trained_targets(student, samples, gamma=gamma, max_or_min="min")
    expect([trained_targets[0], trained_targets[1]], [r + gamma * min(next_Q), r + gamma * min(last_Q)])


@cases(n=4, r=st.sampled_from([1, 0, -1]), next_Q=st.permutations([1, 2, 3]))
def test_agent_targets_whole_numbers(student, r, next_Q):
    """Targets keep their fractions when the reinforcements are integers."""
    samples = [make_sample(0, [10, 30, 20], 0, r), make_sample(1, list(next_Q), get_best_action(next_Q), 1, done=True)]
    expect(get_trained_targets(student, samples, gamma=0.9)[0], r + 0.9 * 3)


@cases(n=3, Q=st.lists(q_triples, min_size=5, max_size=5), gamma=gammas)
def test_agent_targets_exploring(student, Q, gamma):
    """Along an episode with exploratory actions, every target is SARSA's or every target is Q-learning's."""
    actions, rewards = [1, -1, 0, 0, 1], [0.5, -0.25, 1.5, 0.75, 0.125]
    trained_targets = get_trained_targets(
        student, [make_sample(n, Q[n], actions[n], rewards[n], done=n == 4) for n in range(5)], gamma=gamma
    )
    sarsa = [rewards[n] + gamma * Q[n + 1][actions[n + 1] + 1] for n in range(4)]
    q_learning = [rewards[n] + gamma * max(Q[n + 1]) for n in range(4)]
    expect([trained_targets[n] for n in range(4)], one_of(q_learning, sarsa))


def test_agent_clear_samples(student):
    """Samples that were cleared are not trained on."""
    old = [make_sample(10 + n, [2, 4, 6], 1, 0.5, done=n == 19) for n in range(20)]
    require(
        max(get_trained_targets(student, EPISODE, cleared=old)) < 10,
        "A sample from before clear_samples was trained on.",
    )


def test_agent_train_settings(student):
    """The network is trained with the method and learning rate that were given."""
    call = record_fits(student, EPISODE, method="adamw", learning_rate=0.007)[0]
    require(call["method"] == "adamw", "Qnet.train did not get the method.", got=call["method"], expected="adamw")
    expect(call["learning_rate"], 0.007, "Qnet.train did not get the learning rate.")
