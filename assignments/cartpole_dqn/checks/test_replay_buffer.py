"""Checks of `ReplayBuffer`."""

from replay import make_transition, sample_transitions

from rlgrade.checks import advise, require


def make_transitions(count):
    return [make_transition(number) for number in range(1, count + 1)]


def test_buffer_returns_what_was_added(student):
    """Each row of a batch is one transition that was added."""
    _, (states, actions, rewards, next_states, _) = sample_transitions(student, 12, make_transitions(6))
    number, next_number = states[:, 0], next_states[:, 0] - 0.5
    require(set(number) <= set(range(7)), "A batch holds a state that was never added.")
    require(set(number) != set(range(7)), "A buffer that was half full gave rows of zeros.")
    require(number.all(), "Rows of zeros came back in place of transitions that were added.")
    is_shuffled = set(next_number) == set(number) and (next_number != number).any()
    require(not is_shuffled, "A row mixes parts of different transitions.")
    require((actions == number % 2).all(), "A row's action is not the one that was added.")
    require((next_states == states + 0.5).all(), "A row's next state is not the one that was added.")
    require((rewards != actions).any(), "Each row's reward is its action.")
    if (rewards != 1).any():
        advise("The buffer changes the rewards. That is allowed: make sure that you meant it.")


def test_buffer_samples_at_random(student):
    """Any transition in the buffer can be drawn."""
    length, (states, *_) = sample_transitions(student, 6, make_transitions(6))
    require(length == 6, "After 6 transitions, a buffer for 6 has another length.", got=length, expected=6)
    require(states.all(), "A full buffer gave rows of zeros.")
    distinct_count = len(set(states[:, 0]))
    require(
        distinct_count > 4, "30 batches of 4 held no more than 4 of the 6 transitions.", got=distinct_count, expected=6
    )
    require(distinct_count == 6, "One of the 6 transitions was never drawn.", got=distinct_count, expected=6)


def test_buffer_capacity(student):
    """The buffer holds at most `capacity` transitions."""
    length, (states, *_) = sample_transitions(student, 6, make_transitions(20))
    distinct_count = len(set(states[:, 0]))
    require(length < 20 or distinct_count <= 6, "The buffer grows past its capacity.", got=length, expected=6)
    require(length == 6, "After 20 transitions, a buffer for 6 has another length.", got=length, expected=6)
    require(
        distinct_count <= 6, "A buffer for 6 gave more than 6 different transitions.", got=distinct_count, expected=6
    )


def test_buffer_forgets_oldest(student):
    """A full buffer makes room for new transitions by dropping the oldest."""
    length, (states, *_) = sample_transitions(student, 5, make_transitions(13))
    sampled_numbers = sorted({int(number) for number in states[:, 0]} - {0})
    require(
        all(number <= 13 for number in sampled_numbers),
        "A full buffer gave a state that was never added.",
        got=sampled_numbers,
    )
    if length > 5 or len(sampled_numbers) > 5:  # The capacity has a check of its own.
        return
    details = {"got": sampled_numbers, "expected": [9, 10, 11, 12, 13]}
    context = "These of 13 transitions were drawn from a buffer for 5."
    keeps_first = sampled_numbers[:4] == [1, 2, 3, 4] and sampled_numbers[4:] in ([], [5], [13])
    require(not keeps_first, f"The first transitions stay, and the newest are dropped. {context}", **details)
    require(
        all(number > 8 for number in sampled_numbers),
        f"Old transitions stay while newer ones are dropped. {context}",
        **details,
    )


def test_buffer_terminals(student):
    """A fall is terminal, and the cut-off at 200 steps is not."""

    def sample_terminals(terminated, truncated):
        """Every other transition ends an episode. The buffer has room for all, so that none need be dropped."""
        added = [make_transition(n, terminated and n % 2 == 0, truncated and n % 2 == 0) for n in range(1, 9)]
        _, (states, *_, terminals) = sample_transitions(student, 8, added)
        return states[:, 0], terminals

    require(
        not sample_terminals(False, False)[1].any(), "A transition in the middle of an episode came back as terminal."
    )
    number, terminals = sample_terminals(True, False)
    if not terminals.any():
        require({2, 4, 6, 8} & set(number), "No transition with terminated=True was ever drawn.")
        require(False, "A transition with terminated=True came back as not terminal.")
    require(not sample_terminals(False, True)[1].any(), "A transition with only truncated=True came back as terminal.")
