import pytest
from msgspec.structs import replace
from tiny_course import SIGNS

from rlgrade.jobs.cache import JobHasher
from rlgrade.jobs.jobs import CheckJob, RunJob

TRAIN = SIGNS.spec.scenarios["train"]
FILES = {"agent.py": b"", "agent.npy": b"weights"}


def hash_training(files=FILES, required_files=(), **scenario_changes):
    """Return the hash of a run of `train`, beside another scenario that has `required_files`."""
    scenarios = {
        "train": replace(TRAIN, **scenario_changes),
        "saved": replace(TRAIN, required_files=list(required_files)),
    }
    bundle = replace(SIGNS.bundle, spec=replace(SIGNS.spec, data=["agent.npy"], scenarios=scenarios))
    return JobHasher(bundle).hash_job(RunJob(files, scenarios["train"], seed="00"))


def test_hash_job_changes_when_another_scenario_requires_a_file():
    assert hash_training(required_files=["agent.npy"]) != hash_training()


def test_hash_job_depends_only_on_files_of_the_run():
    other_weights = FILES | {"agent.npy": b"other weights"}
    assert hash_training(other_weights) != hash_training()
    assert hash_training(other_weights, required_files=["agent.npy"]) == hash_training(required_files=["agent.npy"])


@pytest.mark.parametrize(
    ("changes", "is_same"),
    [({"title": "Other"}, True), ({"seeds": 7}, True), ({"episodes": 41}, False), ({"expose": ["state"]}, False)],
)
def test_hash_job_depends_only_on_settings_that_affect_the_run(changes, is_same):
    assert (hash_training(**changes) == hash_training()) == is_same


def test_hash_job_differs_between_bundle_and_its_public_part():
    job = CheckJob({"agent.py": b""})
    assert JobHasher(SIGNS.bundle).hash_job(job) != JobHasher(SIGNS.bundle.to_public()).hash_job(job)
