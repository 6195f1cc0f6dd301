"""Jobs as plain data, so that this machine and a cluster run the same code."""

from rlgrade.model.bundle import Bundle
from rlgrade.model.calibration import BaselinePolicy
from rlgrade.model.job_results import EvaluationResult, StopCondition
from rlgrade.model.permutation import Permutation
from rlgrade.model.record import Record
from rlgrade.model.scenario import Profile, Scenario
from rlgrade.sandbox.child.confine import Confinement


class CheckJob(Record, tag="CheckJob"):
    """Run all checks on `files`."""

    files: dict[str, bytes]
    localize_faults: bool = True
    find_surviving_mutants: bool = False  # Run the checks on mutants of `files` instead.


class RunJob(Record, tag="RunJob"):
    """Run `scenario` once with `files`."""

    files: dict[str, bytes]
    scenario: Scenario
    seed: str  # 128 bits, in hexadecimal.
    permutation: Permutation | None = None
    variant: str = ""  # As in RunId: an ablation or a probe.
    render_replay: bool = False
    baseline_policy: BaselinePolicy | None = None  # The referee plays this instead of `files`.
    profile: Profile = "quick"
    stop_conditions: list[StopCondition] = []  # If there are any, the run is stopped once it meets them all.
    previous_evaluations: list[EvaluationResult] = []  # Of the same run when it was last stopped.
    traced_checks_version: str = ""  # If set, the run reports `called_checks`, among the checks of this version.


Job = CheckJob | RunJob


class WorkerSetup(Record):
    """Everything that a worker receives before its jobs."""

    bundle: Bundle  # With its large files.
    confinement: Confinement
    private_paths: list[str]  # Student code must not read these, even if they are among the libraries.
    library_versions: dict[str, str]
    version: str  # Setups with equal versions share their workers.
