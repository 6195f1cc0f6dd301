import numpy as np
import pytest

from rlgrade.diagnostics.telemetry.transitions import TransitionLog


@pytest.mark.parametrize(
    ("reward", "stored_final_reward", "expected"),
    [(1, 1, ""), (1, -100, ""), (1, 0, ""), (1, 100, "ending rewards"), (-1, 100, "")],
)
def test_describe_batch_rejects_terminal_bonus_only_if_rewards_are_positive(reward, stored_final_reward, expected):
    states = np.arange(10, dtype=np.float32).reshape(5, 2)
    actions, terminal_flags = np.array([0, 1, 1, 0], np.float32), np.array([0, 0, 0, 1], np.float32)
    log = TransitionLog()
    log.add_observation(states[0])
    for action, next_state, terminated in zip(actions, states[1:], terminal_flags, strict=True):
        log.add_step(action, (next_state, reward, bool(terminated), False))
    batch = [states[:-1], actions, np.where(terminal_flags, stored_final_reward, reward), states[1:], terminal_flags]
    assert log.describe_batch(states[:-1], None, batch).mismatch == expected
