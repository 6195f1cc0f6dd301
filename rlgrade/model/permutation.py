"""How the referee alters the observations, actions and rewards of a run."""

from msgspec import field

from rlgrade.files import compute_digest
from rlgrade.model.record import Record
from rlgrade.model.scenario import Scenario

# The default integrity check's values of `RunId.variant`.
YOKED_REWARDS, SHIFTED_ACTIONS = "yoked-rewards", "shifted-actions"
RENUMBERED_STATES = "renumbered-states"  # Its actions are shifted too.


class Permutation(Record):
    """The changes to one run's environments. Equal keys give equal permutations."""

    key: str = ""  # In hexadecimal. If it is empty, only the last three fields apply.
    permutes_observations: bool = field(default=True, name="observations")  # If false, actions are only reflected.
    reverses_actions: bool = field(default=False, name="mirrored")  # Each action also has the opposite effect.
    action_shift: int = 0  # Added to each discrete action, cyclically. If nonzero, continuous actions are reflected.
    renumbers_states: bool = False  # Permute the values of a discrete observation.
    yoked_returns: list[float] = []  # If any, the last step of each episode pays the next of these, and others pay 0.


def make_permutation(scenario: Scenario, seed: str, reverses_actions: bool = False) -> Permutation | None:
    """Return the permutation of the run of `scenario` with `seed`, or None if its runs are not permuted."""
    if not (scenario.integrity and scenario.is_permuted):
        return None
    key = compute_digest(seed, "disguise")  # Calibrations and stored scores depend on this string.
    return Permutation(key, scenario.integrity.observations, reverses_actions)
