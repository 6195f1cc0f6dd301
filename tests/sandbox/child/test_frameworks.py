"""Frameworks in a confined fork of the fork server."""

import subprocess
import sys
from contextlib import closing
from importlib.util import find_spec

import pytest
from msgspec.structs import replace
from tiny_course import SIGNS

from rlgrade.referee.training import run_training
from rlgrade.sandbox.child.confine import select_confinement
from rlgrade.sandbox.host.launch import ForkLauncher
from rlgrade.sandbox.host.program import build_program
from rlgrade.sandbox.host.student_process import StudentProcess

pytestmark = pytest.mark.content

DESCENT = b"""
import jax, numpy as np
from jax import grad

@jax.jit
def step(weights):
    slope, _ = grad(lambda weights: ((weights - 3) ** 2, None), has_aux=True)(weights)
    return weights - slope / 4

weights = start = np.random.default_rng().random()
for _ in range(20):
    weights = step(weights)
print(start, weights)
"""


@pytest.fixture(scope="module")
def run_program(tmp_path_factory):
    root, home = tmp_path_factory.mktemp("root"), tmp_path_factory.mktemp("home")
    scenario = replace(SIGNS.spec.scenarios["train"], time_limit=30)

    def run_program(code, variant=""):
        program = build_program(SIGNS.bundle, {"agent.py": code}, scenario, is_warm=True)
        assert program.libraries == ["jax"]
        return run_training(StudentProcess(launcher, root, program), scenario, 0, variant=variant)

    with closing(ForkLauncher(home, select_confinement([]), [])) as launcher:
        yield run_program


def test_jax_descent_is_reproducible_and_stopped_by_ablation(run_program):
    first, repeated, ablated = (run_program(DESCENT, variant).stdout.split() for variant in ("", "", "gradients"))
    assert first == repeated and float(first[1]) == pytest.approx(3, abs=1e-4)
    start, end = map(float, ablated)
    assert 0 < abs(end - start) < 0.05


def test_jax_array_over_memory_limit_is_blocker(run_program):
    result = run_program(b"import jax\njax.numpy.ones((20_000, 20_000)).block_until_ready()")
    assert result.failure.blocker.kind == "memory"


@pytest.mark.skipif(not find_spec("tensorflow"), reason="needs TensorFlow")
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the fork server")
def test_tensorflow_exports_kernel_table_function():
    code = "import tensorflow\nfrom rlgrade.sandbox.child import frameworks\n"
    code += "frameworks.build_tensorflow_kernel_table(tensorflow)"
    subprocess.run([sys.executable, "-c", code], check=True)
