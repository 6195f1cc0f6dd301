"""Any object with the array protocol is valid as a result, an action or a policy's output."""

import ml_dtypes
import numpy as np
import pytest
from tiny_course import grade_submissions

from rlgrade.files import write_tree
from rlgrade.sandbox.child.values import ObjectRegistry
from rlgrade.sandbox.rpc.arrays import as_array
from rlgrade.sandbox.rpc.codec import Codec

RUBRIC = """
title = "Arrays"
files = ["main.py"]
[scenarios.train]
run = "main:train"
env = "CartPole-v1"
steps = 999
seeds = 1
screen = false
evaluation = { episodes = 1 }
[[items]]
id = "training"
points = 1
scenario = "train"
measure = "evaluation"
ladder = [[5, 1]]
"""
PROGRAM = """
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from rlgrade import evaluate

class Wrapped:
    def __init__(self, values):
        self.values = np.array(values)

    def __array__(self, dtype=None, copy=None):
        return self.values

class Table(Wrapped):
    def add(self, amount):
        self.values = self.values + amount

    def sum(self):
        return "its own"

class Interface:
    def __init__(self, values):
        self.values = np.array(values)
        self.__array_interface__ = self.values.__array_interface__

def nest():
    half = jnp.array([1.5, 2], jnp.bfloat16)
    return {"rows": [half, Wrapped([3, 4]), (Wrapped(5), jnp.float32(6))], "other": (Interface([7]), "text")}

def new_key():
    return jax.random.key(0)

def is_key(key):
    return jnp.issubdtype(key.dtype, jax.dtypes.prng_key)

def train():
    env = gymnasium.make("CartPole-v1")
    env.reset()
    for action in (jnp.int32(0), Wrapped(1), Table(0), Interface(1)):
        env.step(action)
    envs = gymnasium.make_vec("CartPole-v1", 2)
    envs.reset()
    for actions in (jnp.array([0, 1]), Wrapped([1, 0]), [Wrapped(0), jnp.int32(1)]):
        envs.step(actions)
    evaluate(env, lambda state: Wrapped(0) if state[2] < 0 else jnp.int32(1))
"""
PASSING_CHECKS = {
    "nest": 'expect(student.nest(), {"rows": [[1.5, 2], [3, 4], [5, 6]], "other": ([7], "text")})',
    "methods": "t = student.Table([1, 2]); t.add(2); expect(t, [3, 4]); assert t.sum() == 'its own' and t == t",
    "numpy": "t = student.Table([1, 2]); assert np.sum(t) == 3 and (2 * t - 1).tolist() == [1, 3] and t.shape == (2,)",
    "sequence": "w = student.Wrapped([1, 2]); assert list(w) == [1, 2] and len(w) == w[1]",
    "scalar": "w = student.Wrapped(1); assert w in (0, 1) and float(w) > 0 and 'ab'[w] == 'b' and not w != 1",
    "key": "assert student.is_key(student.new_key())",
}
FAILING_CHECKS = {
    "value": ("expect(student.Table([1, 2 * 37]), [1, 3])", "[1, 74]"),
    "text": ("numbers(student.Wrapped(['1']))", "not a number"),
    "object": ("numbers(student['builtins'].object())", "not a number"),
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("arrays")


@pytest.fixture(scope="module")
def items(directory):
    rubric, checks = RUBRIC, "import numpy as np\nfrom rlgrade.checks import expect, numbers\n"
    for name, body in (PASSING_CHECKS | {name: body for name, (body, _) in FAILING_CHECKS.items()}).items():
        rubric += f'[[items]]\nid = "{name}"\npoints = 1\nchecks = ["{name}"]\n'
        checks += f"def test_{name}(student):\n    {body}\n"
    files = {"assignment.toml": rubric.encode(), "checks/test_all.py": checks.encode()}
    write_tree(directory / "course/assignments/arrays", files)
    return grade_submissions(directory, {"one": {"main.py": PROGRAM.encode()}}, "-j1", course=directory / "course")[
        "one"
    ]["items"]


@pytest.mark.parametrize("name", [*PASSING_CHECKS, "training"])
def test_array_protocol_object_is_accepted(items, name):
    assert items[name]["status"] == "passed", items[name]


@pytest.mark.parametrize("name", FAILING_CHECKS)
def test_incorrect_array_fails_and_appears_in_report(directory, items, name):
    assert items[name]["status"] == "failed"
    assert FAILING_CHECKS[name][1] in (directory / "out/reports/one.html").read_text()


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "int4"])
def test_foreign_dtype_is_sent_as_numpy_dtype(name):
    array = np.array([[1, -2]], getattr(ml_dtypes, name))
    received, scalar = Codec().decode(ObjectRegistry(print).codec.encode([array, array[0, 1]]))
    assert (received.tolist(), scalar) == ([[1, -2]], -2)
    assert received.dtype == ("int64" if name == "int4" else "float32")


def test_as_array_refuses_large_object_repeated_many_times():
    large = type("Large", (), {"__array__": lambda *_, **__: np.zeros(2**23, bool)})()
    assert as_array([large]).shape == (1, 2**23)
    assert as_array([large] * 3) is None
