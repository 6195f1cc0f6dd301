"""Public checks of q_learning.py."""

import numpy as np
from hypothesis import strategies as st
from pong_checks import (
    GRID_SIZE,
    NEW_LABEL,
    OBSERVE,
    TOLERANCE,
    compute_targets,
    get_new_frame,
    get_next_state,
    get_square_centres,
    make_image,
    make_state,
    measure_action_shares,
    read_frame_labels,
    run_step,
    unpack_step_result,
)

from rlgrade.checks import cases, expect, numbers, one_of, require

SHARES_TEXT = f"These are the shares of actions 0, 1 and 2 in many calls, with OBSERVE = {OBSERVE}."
SCHEDULE = {"OBSERVE": OBSERVE, "EXPLORE": 12, "INITIAL_EPSILON": 1.0, "FINAL_EPSILON": 0.25}
SCHEDULE_TEXT = ", ".join(f"{name} = {value}" for name, value in SCHEDULE.items())
STEP = 0.0625

q_values = st.lists(st.integers(-9, 9).map(float), min_size=3, max_size=3, unique=True)
reward_values = st.sampled_from([0.0, 1.0, -1.0])


def test_action_is_an_integer(student):
    """An action is one integer."""
    student["probes"].override_constants(OBSERVE=OBSERVE)
    for epsilon, t in (1.0, 0), (1.0, 2 * OBSERVE), (0.0, 2 * OBSERVE):
        for action in student["probes"].sample_actions(readout_t=[0.5, 1.5, -0.5], epsilon=epsilon, t=t, calls=5):
            require(action is not None, "The result is None. Is a `return` missing?")
            require(np.shape(action) != (1,), "The result holds one number, but is an array or a list.", got=action)
            require(np.shape(action) == (), "The result must be one action, not several numbers.", got=action)
            kind = np.asarray(action).dtype.kind
            require(kind != "f", "The result must be an integer, not a float.", got=action)
            require(kind in "iu", "The result must be an integer.", got=action)


@cases(n=8, readout_t=q_values)
def test_action_greedy(student, readout_t):
    """With epsilon 0, once observing is over, the action with the highest Q-value is chosen."""
    best = [float(value == max(readout_t)) for value in readout_t]
    expect(measure_action_shares(student, readout_t, 0.0, OBSERVE + 1, draws=20), best, SHARES_TEXT)
    close = [value / 100 for value in readout_t]
    reason = f"{SHARES_TEXT} The Q-values were {close}, since a network's are often that close."
    expect(measure_action_shares(student, close, 0.0, OBSERVE + 1, draws=20), best, reason)


@cases(n=4, epsilon=st.sampled_from([0.0, 1.0]), t=st.sampled_from([OBSERVE - 1, OBSERVE + 1]))
def test_action_when_random(student, epsilon, t):
    """Any action can be chosen while observing or when epsilon is 1; otherwise only the best."""
    was_chosen = measure_action_shares(student, [1.0, 2.0, 0.0], epsilon, t, draws=100) > 0
    expected = [0, 1, 0] if (epsilon, t) == (0.0, OBSERVE + 1) else [1, 1, 1]
    reason = f"A 1 marks each action chosen in 100 calls, with Q-values [1, 2, 0] and OBSERVE = {OBSERVE}."
    expect(was_chosen.astype(int), expected, reason)


def test_action_uniform_while_observing(student):
    """While observing, all actions are equally likely, whatever epsilon is."""
    expect(measure_action_shares(student, [1.0, 2.0, 0.0], 0.25, 0), [1 / 3] * 3, SHARES_TEXT, rtol=0, atol=TOLERANCE)


def test_action_mixture(student):
    """With epsilon 0.75, a quarter of the actions are greedy and the rest are spread over all three."""
    shares = measure_action_shares(student, [1.0, 2.0, 0.0], 0.75, OBSERVE + 1)
    require(shares[1] > 0.3 or min(shares[0], shares[2]) < 0.3, "Random actions leave out the best one.", got=shares)
    expect(shares, [0.25, 0.5, 0.25], SHARES_TEXT, rtol=0, atol=TOLERANCE)


@cases(n=6, epsilon=st.sampled_from([1.0, 0.5]), t=st.sampled_from([0, 1, OBSERVE - 1]))
def test_epsilon_while_observing(student, epsilon, t):
    """Epsilon does not fall while observing."""
    student["probes"].override_constants(**SCHEDULE)
    expect(student.scale_down_epsilon(epsilon, t), one_of(epsilon, 1.0), f"Here {SCHEDULE_TEXT}.")


@cases(n=4, epsilon=st.sampled_from([0.875, 0.75, 0.5, 0.375]))
def test_epsilon_step(student, epsilon):
    """After observing, epsilon falls by the same amount at every step."""
    student["probes"].override_constants(**SCHEDULE)
    t = OBSERVE + round((1 - epsilon) / STEP)
    got = student.scale_down_epsilon(epsilon, t)
    if np.all(numbers(got) == epsilon):  # A schedule that is worked out from t alone may run one step later.
        t += 1
        got = student.scale_down_epsilon(epsilon, t)
    if np.all(numbers(got) == epsilon):
        never_falls = np.all(numbers(student.scale_down_epsilon(epsilon, 10**7)) >= epsilon)
        require(never_falls, f"Epsilon falls only long after OBSERVE. Here t = {t}, {SCHEDULE_TEXT}.", got=got)
    expect(got, epsilon - STEP, f"Here t = {t}, {SCHEDULE_TEXT}.")


def test_epsilon_floor(student):
    """Epsilon ends at FINAL_EPSILON, or at most one step under it."""
    student["probes"].override_constants(**SCHEDULE)
    before, last = student["probes"].get_epsilon_schedule(steps=OBSERVE + 40)[-2:]
    falling = numbers(last) < min(numbers(before), 0.25 - STEP)
    require(not falling, "Epsilon is under FINAL_EPSILON and still falling.", got=last, expected=0.25)
    expect(last, one_of(0.25, 0.25 - STEP), f"This is epsilon after {OBSERVE + 40} steps, with {SCHEDULE_TEXT}.")


@cases(n=3, action=st.integers(0, 2))
def test_frame_played_once(student, action):
    """The action is given to frame_step exactly once."""
    played = run_step(student, action)["played"]
    require(played, "frame_step was not called.")
    require(len(played) == 1, "frame_step was called more than once.", got=len(played), expected=1)
    expect(played[0], action, "This is the action that frame_step was given.")


@cases(n=6, reward=reward_values, terminal=st.booleans())
def test_frame_reward_and_terminal(student, reward, terminal):
    """The game's reward and terminal flag are returned, in that order, after the state."""
    _, got_reward, got_terminal = unpack_step_result(run_step(student, reward=reward, terminal=terminal))
    expect([got_reward, got_terminal], [reward, terminal])


def test_frame_black_and_white(student):
    """The new frame is 255 where the image is lit, and 0 elsewhere."""
    image = make_image(1, (90, 90, 90))
    image[0, 3] = 200, 40, 40
    frame = get_new_frame(student, image)
    require(frame.any(), "The new frame is missing from the state, or all black.")
    values = np.unique(frame)
    require(values.tolist() != [0, 1], "Lit pixels must be 255, not 1.")
    require(set(values) <= {0, 255}, "The new frame has shades of grey.", got=values, expected=[0, 255])
    reason = f"The image is a grid of {GRID_SIZE} by {GRID_SIZE} squares; this is the middle of each in the new frame."
    expect(get_square_centres(frame), 255 * image.any(axis=2), reason)


def test_frame_order(student):
    """The new frame joins the state, the oldest leaves it, and the others keep their order."""
    got = read_frame_labels(get_next_state(run_step(student)))
    details = {"got": got, "expected": [2, 3, 4, NEW_LABEL]}
    frames = f"The old state held frames 1 to 4, and the new frame is {NEW_LABEL}."
    require(NEW_LABEL in got, f"The new frame is not in the next state. {frames}", **details)
    require(set(got) != {NEW_LABEL}, f"Only the new frame is left. {frames}", **details)
    require(
        got not in ([1, 2, 3, NEW_LABEL], [NEW_LABEL, 2, 3, 4]),
        f"The old frames did not move along. {frames}",
        **details,
    )
    require(0 not in got, f"A frame, shown as 0, is neither an old one nor the new one. {frames}", **details)
    require(got in ([2, 3, 4, NEW_LABEL], [NEW_LABEL, 1, 2, 3]), f"The frames are out of order. {frames}", **details)


def test_frame_old_state_kept(student):
    """The old state is left as it was."""
    require(np.array_equal(run_step(student)["old_state"], make_state([1, 2, 3, 4])), "s_t was changed in place.")


@cases(n=8, reward=reward_values, next_q=q_values)
def test_target_bootstraps(student, reward, next_q):
    """A transition within a game is worth its reward plus the discounted value of the best next action."""
    expect(compute_targets(student, 0.5, [reward], [next_q], [False]), [reward + max(next_q) / 2], "Here GAMMA is 0.5.")


@cases(n=8, reward=reward_values, next_q=q_values)
def test_target_terminal(student, reward, next_q):
    """Terminal transitions must not bootstrap."""
    expect(compute_targets(student, 0.5, [reward], [next_q], [True]), [reward], "Here GAMMA is 0.5.")


@cases(
    n=1,
    rewards=st.just([0.0, 1.0, -1.0, 0.0]),
    next_q=st.just([[2.0, 0.0, 1.0], [-2.0, 6.0, 0.0], [4.0, 8.0, 3.0], [-6.0, -8.0, -4.0]]),
    terminal=st.just([False, False, True, False]),
)
def test_target_batch(student, rewards, next_q, terminal):
    """Each transition of a batch has a target of its own."""
    expect(compute_targets(student, 0.5, rewards, next_q, terminal), [1.0, 4.0, -1.0, -2.0], "Here GAMMA is 0.5.")
