"""The mutants that the operator table generates."""

import ast
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

from rlgrade.mutation.child import (
    ITERATION_HOOK,
    STATEMENT_HOOK,
    VALUE_HOOK,
    ExecutionTrace,
    MutationPlugin,
    TraceLevel,
)
from rlgrade.mutation.context import MutationContext
from rlgrade.mutation.operators import OPERATORS, generate_mutants
from rlgrade.mutation.program import ParsedProgram
from rlgrade.sandbox.child.compiler import StatementCompiler
from rlgrade.sandbox.host.program import Program


def parse_program(text, skeleton=None):
    return ParsedProgram(Program({"a.py": text.encode()}, ["a.py"], [], 0), skeleton or {})


def list_mutants(program, trace):
    contexts = [MutationContext(program, statement, trace) for statement in program.statements.values()]
    return [mutant for context in contexts for mutant in generate_mutants(context)]


def list_mutated_lines(tmp_path, body):
    """Trace a function with `body`, and map each line of its mutants to the lowest tier that produces it."""
    program = parse_program("def f(xs, flags, matrix, low, high):\n    " + body.replace("\n", "\n    ") + "\n")
    plugin = MutationPlugin(SimpleNamespace(compiler=StatementCompiler(tmp_path, [], [])), None, False)
    plugin._level = TraceLevel.VALUES  # Applying a patch would install the guard in this process.
    namespace = {"np": np, ITERATION_HOOK: int, STATEMENT_HOOK: plugin._on_statement, VALUE_HOOK: plugin._on_value}
    exec(program.top_levels[0].instrument_source(True)[2], namespace)
    namespace["f"](np.array([1.0, 2.0]), [True, False], np.ones((2, 3)), 0.25, 0.5)
    tiers = {}
    for mutant in sorted(list_mutants(program, plugin._trace), key=lambda mutant: -mutant.tier):
        with suppress(SyntaxError):
            tiers |= {line.strip(): mutant.tier for line in ast.unparse(ast.parse(mutant.source)).split("\n")}
    return tiers


def test_operators_are_sorted_by_tier():
    tiers = [row[0] for row in OPERATORS]
    assert tiers == sorted(tiers)


def test_generate_mutants_ranks_by_variable_use(tmp_path):
    tiers = list_mutated_lines(tmp_path, "scale = 2.0\nprint(low)\nreturn low * scale")
    assert tiers["return high * scale"] < tiers["return scale * scale"] < tiers["return low * low"]


@pytest.mark.parametrize(
    ("fault", "repair"),
    [
        ("return np.mean(xs) ** 2", "return np.mean(xs ** 2)"),
        ("return np.abs(xs - low)", "return np.abs(xs) - low"),
        ("return low + high * xs", "return high * (low + xs)"),
        ("return np.clip(xs, -low, low)", "return np.clip(xs, -low + 1, low + 1)"),
        ("return np.clip(xs, 1 - low, 1)", "return np.clip(xs, 1 - low, 1 + low)"),
        ("return low * low + xs", "return high * high + xs"),
        ("low = xs * 2\nreturn xs if flags else doubled", "doubled = xs * 2"),
        ("return [list()] * 3", "return [list() for _ in range(3)]"),
        ("for i in range(2):\n    x = np.max(matrix)", "x = np.max(matrix[i])"),
        ("for i in range(2):\n    x = 0", "x = xs[i]"),
        ("one = np.zeros(2)\nother = one", "other = np.zeros(2)"),
        ("before = xs * 2\nreturn np.sum(xs + 1)", "return np.sum(before)"),
    ],
)
def test_generate_mutants_includes_repair(tmp_path, fault, repair):
    assert repair in list_mutated_lines(tmp_path, fault)


def test_generate_mutants_skips_name_that_library_lacks(tmp_path):
    lines = list_mutated_lines(tmp_path, "return np.stack(matrix)")
    assert "return np.concatenate(matrix)" in lines
    assert "return np.cat(matrix)" not in lines


SYNTAX = """
import os
LIMIT: int = 3
@decorated(1)
class Agent(Base):
    size = 2
    def act(self, x, *rest, key=lambda v: -v, **more) -> int:
        '''for example:'''
        global LIMIT
        if (n := len(x)) > LIMIT: return x[1:, ..., ::2]
        elif not x: pass
        else:
            first, *others = x
        while x and rest:
            del x[0]
        else:
            print(f"{x!r:>{n}}", *rest, **more)
        try:
            with open_it() as a, b:
                yield {k: v for k, v in a if v}, sum(v for v in b)
        except (KeyError, ValueError) as error:
            raise TypeError("no") from error
        match x:
            case [1, *_] if n: n -= 1
        os.remove(x)
"""


def test_generate_mutants_accepts_any_syntax():
    program = parse_program(SYNTAX)
    for top_level in program.top_levels:
        compile(top_level.instrument_source(True)[2], "instrumented", "exec")
    locations = [mutant.location for mutant in list_mutants(program, ExecutionTrace())]
    assert len(locations) > 300
    assert all(location.text == SYNTAX.split("\n")[location.line - 1].strip() for location in locations)


def test_parsed_program_excludes_skeleton_statements_from_student_code():
    skeleton = {"a.py": b"def f(x):\n    y = x + 1\n    raise NotImplementedError\n"}
    statements = parse_program("def f(x):\n    y = x + 1\n    return y\n", skeleton).statements.values()
    assert [ast.unparse(statement.node) for statement in statements if statement.is_student_code] == ["return y"]
