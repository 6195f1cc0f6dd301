"""Estimates the container size and time that grading one submission needs."""

import math
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from rlgrade.errors import CommandError
from rlgrade.extensions import AUDIT_RUN_COUNTERS, load_extensions
from rlgrade.model.bundle import Bundle
from rlgrade.sandbox.host.clock import TYPICAL_SLOWDOWN


class ContainerSize(NamedTuple):
    """A container that Gradescope offers."""

    cores: float
    memory_mb: int

    def __str__(self) -> str:
        return f"{self.cores:.1f} CPU, {self.memory_mb / 1024}GB RAM"


CONTAINER_SIZES = (ContainerSize(0.5, 768), ContainerSize(1, 1536), ContainerSize(2, 3072), ContainerSize(4, 6144))
TIMEOUT_MINUTES = 40  # Always the timeout: a shorter one could stop a slow machine's runs within their limits.
_GRADER_MB, _NUMPY_MB, _FRAMEWORK_MB = 150, 200, 700
_CHECKS_SECONDS = 180  # For start-up and the checks, a few of which may time out.


@dataclass(frozen=True)
class ResourceEstimate:
    """The container, worker pool and time for an assignment."""

    container: ContainerSize
    worker_count: int
    worker_mb: int
    worst_case_seconds: float  # Wall time, if every seed and integrity run reaches its time limit.
    typical_cpu_seconds: float | None  # For training a solution like the reference, if it is calibrated.

    def __str__(self) -> str:
        lines = [
            f"Container: {self.container}. Workers: {self.worker_count}, with {self.worker_mb} MB each.",
            f"Timeout: {TIMEOUT_MINUTES} minutes.",
            f"If every run reaches its time limit, grading takes about {self.worst_case_seconds / 60:.0f} minutes.",
        ]
        if self.typical_cpu_seconds:
            lines.append(f"The reference trains for about {math.ceil(self.typical_cpu_seconds)} CPU seconds in all.")
        if self.worst_case_seconds > TIMEOUT_MINUTES * 60:
            lines.append("The slowest submissions cannot finish on Gradescope, and will have no final score.")
        return "\n".join(lines)


def estimate_resources(bundle: Bundle, has_practice_run: bool) -> ResourceEstimate:
    """Return the smallest container in which the slowest submission to `bundle` finishes, or else the largest.

    `has_practice_run` adds one run for each scenario.
    """
    spec, calibration = bundle.spec, bundle.calibrations["quick"]
    items_by_scenario = {item.scenario: item for item in spec.items if item.scenario}
    scenarios = {
        name: scenario
        for name, scenario in spec.scenarios.items()
        if name in items_by_scenario or scenario.only == "quick"
    }
    practice_runs = 1 if has_practice_run else 0
    time_limits: list[float] = []
    typical_seconds: list[float | None] = []
    for name, scenario in scenarios.items():
        integrity_runs = sum(count_runs(spec, scenario) for count_runs in load_extensions(AUDIT_RUN_COUNTERS))
        time_limits += [TYPICAL_SLOWDOWN * scenario.time_limit] * (scenario.seeds + integrity_runs + practice_runs)
        item = items_by_scenario.get(name)
        sample = calibration.items.get(item.id, {}).get("reference") if item else None
        is_ranked = any(item.leaderboard for item in spec.items if item.scenario == name)
        seeds = scenario.seeds if is_ranked else scenario.seeds // 2 + 1
        runs = seeds + min(integrity_runs, len(spec.get_ablations(scenario)) or 1) + practice_runs
        typical_seconds.append(runs * median(sample.cpu_seconds) if sample and sample.cpu_seconds else None)
    memory_mb = max([spec.memory_mb, *(scenario.memory_mb or 0 for scenario in scenarios.values())])
    worker_mb = memory_mb + (_FRAMEWORK_MB if spec.packages or spec.optional_packages else _NUMPY_MB)
    typical_total = None if None in typical_seconds else sum(filter(None, typical_seconds))
    longest = max(time_limits, default=0)  # The last run may not overlap with any other.
    for container in CONTAINER_SIZES:
        worker_count = min(math.ceil(container.cores), (container.memory_mb - _GRADER_MB) // worker_mb)
        if worker_count:
            seconds = (_CHECKS_SECONDS + longest + (sum(time_limits) - longest) / worker_count) / min(
                1, container.cores
            )
            if seconds <= TIMEOUT_MINUTES * 60 or container == CONTAINER_SIZES[-1]:
                return ResourceEstimate(container, worker_count, worker_mb, seconds, typical_total)
    raise CommandError(f"A run may use {worker_mb} MB, which no container of Gradescope's holds. Lower `memory_mb`.")
