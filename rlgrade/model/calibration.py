"""What `grade calibrate` and `grade build` measure, and store beside the hidden checks."""

from typing import Literal

from msgspec import UNSET, UnsetType, field

from rlgrade.model.job_results import FailureSignature
from rlgrade.model.record import Record
from rlgrade.model.telemetry import TelemetrySample

# Policies that do not learn. The trivial ones ignore the observation.
BaselinePolicy = Literal["constant action", "random actions", "repeating actions", "fixed controller"]
TRIVIAL_POLICIES: tuple[BaselinePolicy, ...] = ("constant action", "random actions", "repeating actions")


class CurveBand(Record):
    """The range of the reference's learning curves at each `x`."""

    x: list[float]
    low: list[float]
    median: list[float]
    high: list[float]


class ScenarioCalibration(Record):
    """The reference's results in one scenario."""

    version: str  # The scenario's hash when it was calibrated.
    band: CurveBand
    medians: dict[str, float]  # By item id: the median metric of each item with this `scenario` or `baseline`.
    # The samples of a typical run. Kits include them, so their hyperparameters are only approximate.
    telemetry: list[TelemetrySample] = field(default=[], name="vitals")
    probe_rewards: dict[str, float] = field(default={}, name="probes")  # By probe environment: the reward per step.
    reference_hash: str | UnsetType = UNSET  # `Assignment.reference_hash` at the time. Older calibrations lack it.


class CalibrationSample(Record):
    """The metrics, scores and CPU times of one catalogue entry's runs in one item."""

    is_learner: bool = field(name="learner")
    values: list[float | None]
    scores: list[float]
    cpu_seconds: list[float]


class Calibration(Record):
    """The calibration of one profile."""

    scenarios: dict[str, ScenarioCalibration] = {}
    items: dict[str, dict[str, CalibrationSample]] = {}  # By item id, and then by catalogue entry.


class KnownMistake(Record):
    """A mistake in the catalogue, as mistakes.json records it."""

    advice: str
    signatures: dict[str, list[FailureSignature]] = field(name="behaviour")  # By the name of each check that it fails.
