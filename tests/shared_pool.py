"""Warm workers for all gradings that run in the test process. Starting a worker costs more than most test classes."""

import os

import msgspec
from msgspec.structs import replace

from rlgrade.course import BUILT_IN_COURSE
from rlgrade.files import compute_digest
from rlgrade.jobs.pool import LocalPool

IGNORED_VARIABLES = ("PYTEST_CURRENT_TEST", "RLGRADE_SECRET")  # Workers do not read these.


class SharedPool(LocalPool):
    """A one-core pool that outlives each command. Gradings of equal bundles share its workers."""

    def __init__(self):
        super().__init__(1, "none")

    def acquire(self, size, confinement):
        """Return this pool. It replaces the constructor of `LocalPool`."""
        self.confinement = confinement
        return self

    def submit(self, setup, job):
        # Each test has private directories of its own, and Landlock denies those without being given their paths.
        setup = replace(setup, private_paths=[str(BUILT_IN_COURSE)], version="")
        environment = {name: value for name, value in os.environ.items() if name not in IGNORED_VARIABLES}
        version = compute_digest(msgspec.msgpack.encode([setup, environment], order="sorted"))
        return super().submit(replace(setup, version=version), job)

    def close(self):
        """Keep the workers for the next command."""

    def shut_down(self):
        super().close()
