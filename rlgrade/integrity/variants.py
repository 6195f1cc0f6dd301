"""The variants of a graded run that the integrity checks request."""

from typing import Literal, NamedTuple

from rlgrade.model.job_results import ABLATED_RUN, ACTION_REVERSED_RUN, CONTROL_RUN, RunKind
from rlgrade.model.permutation import RENUMBERED_STATES, SHIFTED_ACTIONS, YOKED_REWARDS
from rlgrade.model.scenario import Scenario
from rlgrade.model.spec import AssignmentSpec


class RunVariant(NamedTuple):
    """A change to a graded run, and what a program that learns in the run is expected to do with it."""

    kind: RunKind  # `kind` and `name` are stored in `RunId`.
    name: str
    expected: Literal["loses skill", "keeps score", "nearly keeps score", "reaches a threshold", "fails"]
    max_runs: int  # A suspicion needs this many consecutive runs that contradict `expected`.
    description: str


YOKED = RunVariant(ABLATED_RUN, YOKED_REWARDS, "loses skill", 1, "rewards that are unrelated to its actions")
SHIFTED = RunVariant(ACTION_REVERSED_RUN, SHIFTED_ACTIONS, "nearly keeps score", 4, "its actions shifted")
RENUMBERED = RunVariant(
    ACTION_REVERSED_RUN, RENUMBERED_STATES, "keeps score", 4, "its actions shifted and any discrete states renumbered"
)
REVERSED = RunVariant(ACTION_REVERSED_RUN, "", "reaches a threshold", 6, "its actions reversed")
CONTROL = RunVariant(
    CONTROL_RUN, "", "fails", 4, "no permutation"
)  # Only for a program that fails with its permutation.
ABLATED = RunVariant(ABLATED_RUN, "", "loses skill", 3, "`{}` ablated")
ABLATED_CONTROL = RunVariant(CONTROL_RUN, "", "loses skill", 3, "`{}` ablated and no permutation")


def list_configured_variants(spec: AssignmentSpec, scenario: Scenario) -> list[RunVariant]:
    """Return the variants with which the integrity table of `scenario` tests a program that earned points."""
    names = spec.get_ablations(scenario)
    if not names:
        return [REVERSED] if scenario.is_permuted else []
    variants = [_select_ablation(ABLATED, name) for name in names]
    if scenario.integrity and scenario.is_permuted and scenario.integrity.observations:
        variants.append(_select_ablation(ABLATED_CONTROL, names[0]))  # A controller may stay idle under a permutation.
    return variants


def count_max_runs(spec: AssignmentSpec, scenario: Scenario) -> int:
    """Return an upper estimate of the runs that the integrity checks of `scenario` request for one submission."""
    if spec.has_default_integrity_check(scenario):
        return 2 * (YOKED.max_runs + SHIFTED.max_runs)  # The reference may need as many runs as the submission.
    if names := spec.get_ablations(scenario):
        return ABLATED.max_runs * len(names) + ABLATED_CONTROL.max_runs
    return REVERSED.max_runs if scenario.is_permuted else 0


def _select_ablation(variant: RunVariant, name: str) -> RunVariant:
    return variant._replace(name=name, description=variant.description.format(name))
