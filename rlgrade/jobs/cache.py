"""Caching job results on disk, each under a hash of everything that could change it."""

from importlib.machinery import PathFinder
from pathlib import Path

import msgspec
from msgspec.structs import replace

from rlgrade.files import compute_digest, write_atomically
from rlgrade.jobs.jobs import CheckJob, Job, WorkerSetup
from rlgrade.jobs.machine import get_versions, hash_engine, list_libraries
from rlgrade.model.blockers import Blocker
from rlgrade.model.bundle import Bundle
from rlgrade.model.hashing import hash_records
from rlgrade.model.job_results import CheckSuiteResult, MachineInfo, RunResult
from rlgrade.sandbox.child.confine import Confinement
from rlgrade.sandbox.host.program import select_student_files

_decode_result = msgspec.msgpack.Decoder(CheckSuiteResult | RunResult).decode


class JobHasher:
    """Hashes what the sandbox and the referee get from `bundle` and a job, whatever the machine and its software."""

    def __init__(self, bundle: Bundle) -> None:
        spec, self._bundle = bundle.spec, bundle
        settings = spec.files, spec.replaceable, spec.data, spec.memory_mb, spec.telemetry
        self._run_inputs_hash = hash_records(compute_digest(bundle.provided_files), bundle.large_files, settings)
        checks_hash = compute_digest(bundle.public_checks, bundle.hidden_checks_version)
        self._check_inputs_hash = hash_records(self._run_inputs_hash, checks_hash, float(spec.check_seconds))

    def hash_job(self, job: Job) -> str:
        """Return the hash of `job`, which excludes points and thresholds.

        A run that was stopped under one rubric is therefore reused under another, and continued only if necessary.
        """
        if isinstance(job, CheckJob):
            return hash_records(self._check_inputs_hash, compute_digest(job.files), replace(job, files={}))
        files = select_student_files(self._bundle, job.files, job.scenario)
        scenario = replace(job.scenario, title="", seeds=1, integrity=None, only=None)
        settings = replace(job, files={}, scenario=scenario, stop_conditions=[])
        return hash_records(self._run_inputs_hash, compute_digest(files), settings, bool(job.stop_conditions))


class JobContext:
    """A `bundle` on a pool with `confinement` and `cpu_type`: the setup of its workers, and its jobs' cache keys."""

    def __init__(self, bundle: Bundle, confinement: Confinement, private_paths: list[str], cpu_type: str) -> None:
        self.machine = MachineInfo(cpu_type, get_versions(list_libraries(bundle.spec)), hash_engine())
        self._hasher = JobHasher(bundle)
        self._platform_hash = hash_records(self.machine, confinement)
        checks_key = self.compute_cache_key(CheckJob({}))
        version = compute_digest(checks_key, bundle.name, bundle.rubric_version, bundle.checks_version, *private_paths)
        self.setup = WorkerSetup(bundle, confinement, private_paths, self.machine.versions, version)

    def compute_cache_key(self, job: Job) -> str:
        """Return a hash of everything that could change the result of `job`."""
        return compute_digest(self._platform_hash, self._hasher.hash_job(job))


class JobCache:
    """One file in `directory` for each result. With `ignore_existing`, it returns only its own results."""

    def __init__(self, directory: Path, ignore_existing: bool = False) -> None:
        self._directory, self._ignore_existing = directory, ignore_existing
        self._new_keys: set[str] = set()

    def get(self, key: str) -> CheckSuiteResult | RunResult | None:
        """Return the result under `key`, or None if it is missing, corrupt or outdated."""
        if self._ignore_existing and key not in self._new_keys:
            return None
        try:
            result = _decode_result((self._directory / key).read_bytes())
        except OSError, msgspec.DecodeError, UnicodeError:
            return None
        return None if is_outdated(result) else result

    def put(self, key: str, result: CheckSuiteResult | RunResult) -> None:
        """Store `result` under `key`, atomically."""
        write_atomically(self._directory / key, msgspec.msgpack.encode(result))
        self._new_keys.add(key)

    def discard(self, key: str) -> None:
        """Delete the result under `key`, if there is one."""
        (self._directory / key).unlink(missing_ok=True)


def is_outdated(result: CheckSuiteResult | RunResult) -> bool:
    """Return whether `result` names a missing library that has since been installed."""
    return any(map(_is_now_installed, result.blockers))


def _is_now_installed(blocker: Blocker) -> bool:
    if blocker.cause == "library":  # Its name is unknown, so only a new job can tell.
        return True
    if blocker.kind != "library" or not blocker.name.isidentifier():
        return False
    module_spec = PathFinder.find_spec(blocker.name)
    return bool(module_spec and module_spec.origin)
