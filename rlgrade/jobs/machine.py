"""The properties of this machine that could change a job's result, and how many workers it can run."""

import os
import platform
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from rlgrade import __version__
from rlgrade.extensions import CHILD_PLUGINS, ENV_WRAPPERS, FAULT_LOCALIZERS, JOB_HANDLERS, STEP_WRAPPERS
from rlgrade.files import compute_digest, read_tree
from rlgrade.model.spec import AssignmentSpec
from rlgrade.packages import find_distribution

_ENGINE_LIBRARIES = ("numpy", "gymnasium", "pytest")


@cache
def hash_engine() -> str:
    """Return a hash of the code that produces job results, which can change while the version number does not."""
    extensions = (*CHILD_PLUGINS, *JOB_HANDLERS, *FAULT_LOCALIZERS, *ENV_WRAPPERS, *STEP_WRAPPERS)
    packages = {"checks", "jobs", "model", "referee", "sandbox", *(name.split(".")[1] for name in extensions)}
    engine_directory = Path(__file__).parents[1]
    trees = (read_tree(engine_directory / package) for package in sorted(packages))
    return compute_digest(*trees, (engine_directory / "source.py").read_bytes())[:8]


def list_libraries(spec: AssignmentSpec) -> list[str]:
    """Return the requirements whose versions matter to the assignment `spec`."""
    return [*spec.packages.values(), *spec.optional_packages.values(), *(spec.rules.imports or [])]


def get_versions(libraries: Iterable[str] = ()) -> dict[str, str]:
    """Return the versions of rlgrade, of Python, of the engine's libraries, and of the installed `libraries`."""
    library_versions = filter(None, map(_get_installed_version, (*_ENGINE_LIBRARIES, *libraries)))
    return {"rlgrade": __version__, "python": platform.python_version(), **dict(library_versions)}


@cache
def get_cpu_type() -> str:
    """Return the architecture of the CPU and, on Linux, its model."""
    details = []
    with suppress(OSError):
        first_core = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
        details = re.findall(r"^(?:model name|cpu family|model|CPU part)\s*: (.*)", first_core, re.MULTILINE)
    return " ".join([platform.machine(), *details])


def get_default_pool_size(worker_mb: int, cgroup_root: Path = Path("/sys/fs/cgroup")) -> int:
    """Return how many workers of `worker_mb` have a core and memory each, within the limits under `cgroup_root`."""
    core_count: float = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    memory_bytes: float = psutil.virtual_memory().available
    cgroups = [cgroup_root]
    with suppress(OSError):
        current = Path(Path("/proc/self/cgroup").read_text().strip().rpartition(":/")[2])
        cgroups += [cgroup_root / path for path in (current, *current.parents)]
    for cgroup in cgroups:
        for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join((cgroup / name).read_text() for name in names).split())
                if quota > 0:
                    core_count = min(core_count, quota / period)
        for name in ("memory.max", "memory/memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                memory_bytes = min(memory_bytes, int((cgroup / name).read_text()))
    return max(1, min(round(core_count), int(memory_bytes / (worker_mb * 2**20))))


@cache
def _get_installed_version(requirement: str) -> tuple[str, str] | None:
    distribution = find_distribution(requirement)
    return (distribution.name, distribution.version) if distribution else None
