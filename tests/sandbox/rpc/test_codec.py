"""Values keep their type and dtype on a round trip to student code, and the restricted decoder refuses the rest."""

import enum
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from contextlib import closing, suppress
from datetime import datetime
from functools import partial
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies
from msgspec import msgpack
from tiny_course import grade_submissions

from rlgrade.checks.comparison import Mismatch, expect
from rlgrade.errors import GraderError
from rlgrade.files import write_tree
from rlgrade.sandbox.child.values import ObjectRegistry
from rlgrade.sandbox.host.launch import SpawnLauncher
from rlgrade.sandbox.host.program import Program
from rlgrade.sandbox.host.session import SandboxSession
from rlgrade.sandbox.rpc.codec import Codec, RpcError
from rlgrade.sandbox.rpc.extension_types import ExtensionValue
from rlgrade.sandbox.rpc.formatting import format_value

Transition = namedtuple("Experience", "state count")
Action = enum.IntEnum("Action", "LEFT RIGHT")

DESCRIBE = """
import numpy as np

def describe(value):
    name = type(value).__name__
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.names:
            return [name, repr(value.dtype), [describe(value[field]) for field in value.dtype.names]]
        content = [describe(element) for element in value.flat] if value.dtype.kind == "O" else repr(value.tolist())
        return [name, repr(value.dtype), list(value.shape), content]
    if isinstance(value, dict):
        return [name, repr(getattr(value, "default_factory", None)), describe(list(value.items()))]
    if isinstance(value, set | frozenset):
        return [name, sorted(repr(describe(element)) for element in value)]
    if isinstance(value, list | tuple) or name == "deque":
        return [name, repr(getattr(value, "_fields", getattr(value, "maxlen", None))), list(map(describe, value))]
    return [name, repr(value)]

def echo(value):
    return describe(value), value
"""
namespace = {}
exec(DESCRIBE, namespace)
describe = namespace["describe"]

scalar_dtypes = (
    numpy_strategies.scalar_dtypes() | numpy_strategies.byte_string_dtypes() | numpy_strategies.unicode_string_dtypes()
)
dtypes = scalar_dtypes | numpy_strategies.array_dtypes(scalar_dtypes, max_size=2, allow_subarrays=True)
shapes = numpy_strategies.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=2)
keys = st.integers() | st.text(max_size=3) | st.sampled_from([np.int64(1), np.str_("a"), (0, 1), Action.LEFT])
leaves = st.one_of(
    st.none() | st.booleans() | st.floats() | st.binary(max_size=3) | st.complex_numbers() | st.slices(3) | keys,
    numpy_strategies.arrays(dtypes, shapes),
    scalar_dtypes.flatmap(numpy_strategies.from_dtype),
    st.sets(keys, max_size=3) | st.frozensets(keys, max_size=3) | dtypes,
)


def build_containers(children):
    lists, dicts = st.lists(children, max_size=2), st.dictionaries(keys, children, max_size=2)
    return st.one_of(
        *(lists.map(kind) for kind in (list, tuple, lambda values: deque(values, 5))),
        *(dicts.map(kind) for kind in (dict, OrderedDict, lambda entries: defaultdict(list, entries))),
        lists.map(lambda values: np.fromiter(values, object)),
        st.builds(Transition, children, children),
    )


values = st.recursive(leaves, build_containers, max_leaves=4)
EXAMPLES = [
    np.array([["S", "H"], ["H", "G"]]),
    np.asarray(["SF", "HG"], "c"),
    np.array(["a", "bc"], "T"),
    np.array([(1, [2])], [("step", "i1"), ("path", object)]),
    np.zeros(2, np.dtype([("a", "i1"), (("title", "b"), "f8")], align=True)),
    np.zeros(2, "i1,f8,U2")[["f0", "f2"]],
    np.zeros(1, "i1,U2")[0],
    np.arange(6).reshape(2, 3).T,
    np.longdouble(1) / 3,
    np.str_("a\0"),
    np.bytes_(b""),
    Counter("aab"),
    bytearray(b"a"),
    ...,
]


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    program = Program({"probe.py": DESCRIBE.encode()}, [], [], 512)
    with closing(SandboxSession(SpawnLauncher(), tmp_path_factory.mktemp("codec"), program)) as session:
        session.call("begin", 0, {})
        session.codec.unwraps_scalars = False  # As in a notebook check.
        yield partial(session.call("import", "probe").echo)


@settings(max_examples=200)
@given(value=values)
def test_round_trip_keeps_type_and_dtype(echo, value):
    description, returned = echo(value)
    assert description == describe(returned) == describe(value)
    assert type(returned) is type(value)


def test_check_receives_numpy_scalars_as_python_numbers(tmp_path):
    program = Program({"probe.py": DESCRIBE.encode()}, [], [], 512)
    scalars = [np.int64(1), np.float32(0.5), np.True_]
    with closing(SandboxSession(SpawnLauncher(), tmp_path, program)) as session:
        session.call("begin", 0, {})
        description, returned = session.call("import", "probe").echo(scalars)
    assert description == describe(scalars)
    assert [(type(number), number) for number in returned] == [(int, 1), (float, 0.5), (bool, True)]


@pytest.mark.parametrize("value", EXAMPLES, ids=range(len(EXAMPLES)))
def test_round_trip_keeps_unusual_value(echo, value):
    description, returned = echo(value)
    assert description == describe(returned) == describe(value)
    assert format_value(returned) == format_value(value)


@pytest.mark.parametrize(
    "value",
    [np.ma.array([1], mask=[True]), defaultdict(lambda: 0), type("Path", (list,), {})(), "\ud800", object()],
    ids=["masked array", "factory", "subclass", "surrogate", "object"],
)
def test_unsupported_value_is_grader_error(echo, value):
    with pytest.raises(GraderError, match="cannot be sent"):
        echo(value)


@settings(max_examples=200)
@given(st.sampled_from(EXAMPLES), st.lists(st.tuples(st.integers(0), st.integers(0, 255)), min_size=1, max_size=3))
def test_corrupt_extension_is_refused_or_can_be_formatted(value, changes):
    message = bytearray(Codec().encode(value))
    for index, byte in changes:
        message[index % len(message)] = byte
    with suppress(RpcError):
        assert len(format_value(Codec(is_restricted=True).decode(bytes(message)))) < 1000


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("range", [0, 10**15, 1]),
        ("bytearray", [10**9]),
        ("bytes_", [10**9]),
        ("name", ["os:getcwd"]),
        ("array", ["|O", (1,), bytes(8)]),
        ("array", ["<U1", (1,), b"\xff" * 4]),
        ("array", ["structured", (1,), [10**9, False, [["a", np.zeros(1), 0]], b""]]),
    ],
)
def test_restricted_decoder_refuses_oversized_or_unsafe_extension(name, fields):
    with pytest.raises(RpcError):
        Codec(is_restricted=True).decode(Codec().encode(ExtensionValue(name, fields)))


def test_named_tuple_of_unknown_class_keeps_fields_and_returns_as_its_class():
    student, host = ObjectRegistry(print).codec, Codec(is_restricted=True)
    copy = host.decode(student.encode(Transition(1, 2)))
    assert (copy, copy.count, copy._asdict()) == ((1, 2), 2, {"state": 1, "count": 2})
    assert type(student.decode(host.encode(copy))) is Transition


def test_tuple_subclass_that_has_every_attribute_returns_as_a_tuple():
    returned = Codec(is_restricted=True).decode(ObjectRegistry(print).codec.encode(mock.call.step(1)))
    assert (type(returned), returned) == (tuple, ("step", (1,), {}))


def test_expect_ignores_container_and_scalar_types():
    expect(np.array([["S", "H"]]), [["S", "H"]])
    expect(["S"], np.array(["S"]))
    expect(np.str_("S"), "S")
    expect(np.array([1, 2.0], object), [1, 2])
    expect({np.int64(1)}, frozenset({1}))
    with pytest.raises(Mismatch):
        expect(np.array(["1"]), [1])


RUBRIC = """
title = "Types"
files = ["main.py"]
[scenarios.train]
run = "main:train"
env = "maze:Maze-v0"
expose = ["desc", "holes"]
steps = 9
seeds = 1
evaluation = { episodes = 1 }
[[items]]
id = "training"
points = 1
scenario = "train"
measure = "evaluation"
ladder = [[1, 1]]
"""
ENVIRONMENT = """
import gymnasium
import numpy as np

class Maze(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    desc, holes = np.asarray(["SH", "HG"], "c"), {(0, 1)}

    def reset(self, seed=None, options=None):
        return np.int64(0), {"map": np.array(["S", "H"])}

    def step(self, action):
        return np.int64(1), 1.0, True, False, {"visited": {0}, "cost": np.float32(1)}

gymnasium.register("Maze-v0", Maze)
"""
PROGRAM = """
import gymnasium
import numpy as np
from rlgrade import evaluate

def train():
    env = gymnasium.make("Maze-v0")
    observation, info = env.reset()
    assert type(observation) is np.int64 and np.sum(info["map"] == "H") == 1
    assert np.sum(env.unwrapped.desc == b"H") == 2 and env.unwrapped.holes == {(0, 1)}
    info = env.step(np.int32(1))[4]
    assert info["visited"] == {0} and type(info["cost"]) is np.float32
    evaluate(env, lambda observation: observation.clip(0, 1))
"""


def test_observations_info_and_exposed_attributes_keep_types(tmp_path):
    files = {"assignment.toml": RUBRIC.encode(), "maze.py": ENVIRONMENT.encode()}
    write_tree(tmp_path / "course/assignments/types", files)
    results = grade_submissions(tmp_path, {"one": {"main.py": PROGRAM.encode()}}, "-j1", course=tmp_path / "course")
    assert results["one"]["items"]["training"]["score"] == 1, results


restricted_codec = Codec(is_restricted=True)
numeric_dtypes = (
    numpy_strategies.floating_dtypes() | numpy_strategies.integer_dtypes() | numpy_strategies.boolean_dtypes()
)
plain_scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
plain_values = st.recursive(
    plain_scalars | numpy_strategies.arrays(numeric_dtypes, numpy_strategies.array_shapes(min_dims=0, min_side=0)),
    lambda children: (
        st.lists(children) | st.tuples(children, children) | st.dictionaries(st.text() | st.integers(), children)
    ),
    max_leaves=8,
)


def is_plain_data(value):
    if isinstance(value, dict):
        return all(map(is_plain_data, [*value, *value.values()]))
    if isinstance(value, list | tuple):
        return all(map(is_plain_data, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return value is None or type(value) in (bool, int, float, str, bytes, datetime)


@settings(max_examples=600)
@given(plain_values, st.lists(st.tuples(st.integers(0), st.integers(0, 255)), min_size=1, max_size=4))
def test_corrupt_message_is_refused_or_decodes_to_plain_data(value, changes):
    data = bytearray(restricted_codec.encode(value))
    for index, byte in changes:
        data[index % len(data)] = byte
    with suppress(RpcError):
        decoded = restricted_codec.decode(bytes(data))
        assert is_plain_data(decoded)
        assert len(format_value(decoded)) < 4000


def build_array_message(dtype, shape, data=b""):
    header = msgpack.encode((dtype, shape))
    return msgpack.encode(msgpack.Ext(0, bytes([len(header)]) + header + data))


@pytest.mark.parametrize(
    "data",
    [
        build_array_message("|O8", (1,), bytes(8)),
        build_array_message("<f8", (10**12, 0)),
        build_array_message("<f8,O", (0,)),
        build_array_message("<f8", (2,), bytes(8)),
        b"\x91" * 100_000 + b"\xc0",
        b"\xdd\xff\xff\xff\xff",
    ],
    ids=["objects", "huge empty shape", "fields", "short", "deep", "false length"],
)
def test_restricted_decoder_refuses_malformed_message(data):
    with pytest.raises(RpcError):
        restricted_codec.decode(data)


def test_subclass_is_sent_as_its_base_type():
    always_equal = {"__eq__": lambda *_: True}
    instances = [
        type("AlwaysEqual", (base,), always_equal)(value)
        for base, value in ((int, 1), (float, 1), (list, [1]), (str, "1"))
    ]
    assert [type(value) for value in restricted_codec.decode(ObjectRegistry(print).codec.encode(instances))] == [
        int,
        float,
        list,
        str,
    ]
