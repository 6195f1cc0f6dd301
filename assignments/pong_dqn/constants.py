"""The constants of q_learning.py, and how checks and training runs give them values of their own.

A constant may be copied anywhere as the file loads: into a dataclass, a dict, a default argument or a closure.
So the top-level statements that the four functions depend on are run again, with the new values in force.
"""

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType

from top_level import Definition, find_required_definitions

ORIGINAL = {
    "ACTIONS": 3,
    "GAMMA": 0.99,
    "OBSERVE": 5000,
    "EXPLORE": 5000,
    "INITIAL_EPSILON": 1.0,
    "FINAL_EPSILON": 0.05,
    "REPLAY_MEMORY": 590_000,
    "BATCH": 32,
    "K": 2,
}
FUNCTIONS = ("get_action_index", "scale_down_epsilon", "run_selected_action", "compute_target_q")
PROVIDED = {"agent", "checkpoints", "constants", "frames", "networks", "pong_game", "replay", "top_level", "train"}


def set_constants(module: ModuleType, values: dict[str, float]) -> None:
    """Set constants of `module`, and bring up to date whatever its four functions have taken from them."""
    if not values:
        return
    vars(module).update(values)
    for name, definitions in _plan(module.__name__).items():
        namespace = vars(sys.modules[name])
        namespace.update(values)
        for definition in definitions:
            with suppress(Exception):  # What the statement gave before still stands.
                exec(definition.code, namespace)
            namespace.update(values)


@cache
def _plan(main: str) -> dict[str, list[Definition]]:
    """The statements to run again in each of the student's modules, with a module after those that it imports."""
    trees = dict(_students_modules(main, {main}))
    sources = {name: source for tree in trees.values() for name, source in _sources(tree.body)}
    known_as = {name.lower(): name for name in ORIGINAL if len(name) > 1}  # `k` can mean anything.
    known_as |= {_label(source): name for name, source in sources.items()}
    plan = {}
    for name, tree in trees.items():
        namespace = vars(sys.modules[name])
        _write_back(tree)
        _refer_to_constants(tree, known_as)
        required_names = FUNCTIONS if name == main else namespace
        required = find_required_definitions(
            required_names, ORIGINAL, ast.fix_missing_locations(tree), namespace["__file__"]
        )
        # The grader abandons a statement that hangs on loading. It then defines nothing, and must not run now.
        defined = {"*", *namespace} - ORIGINAL.keys()
        plan[name] = [definition for definition in required if definition.writes & defined]
    return plan


def _students_modules(name: str, seen: set[str]) -> Iterator[tuple[str, ast.Module]]:
    path = Path(sys.modules[name].__file__)
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError:  # The grader still checks the functions that it can read.
        return
    for node in ast.walk(tree):
        for other in _imported(node):
            if other not in seen | PROVIDED and other in sys.modules and path.with_name(f"{other}.py").exists():
                seen.add(other)
                yield from _students_modules(other, seen)
    yield name, tree


def _imported(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom) and node.module:
        return [node.module]
    return []


def _assignments(statements: list[ast.stmt]) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Yield each target with its value."""
    for statement in statements:
        match statement:
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
                yield from zip(targets, values, strict=False)
            case ast.Assign(targets=[target, *_], value=value):
                yield target, value
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                yield target, value


def _sources(statements: list[ast.stmt]) -> Iterator[tuple[str, ast.expr]]:
    """Yield each constant that is read from somewhere else, as in `GAMMA = cfg.discount`, with that place."""
    for target, value in _assignments(statements):
        if isinstance(value, ast.Call) and getattr(value.func, "id", "") in ("int", "float") and value.args:
            value = value.args[0]
        held_elsewhere = isinstance(value, ast.Name | ast.Attribute | ast.Subscript) and _label(value)
        if held_elsewhere and ast.unparse(target) in ORIGINAL and ast.unparse(value) not in ORIGINAL:
            yield target.id, value


def _write_back(tree: ast.Module) -> None:
    """Follow `GAMMA = cfg.discount` with `cfg.discount = GAMMA`, for settings that are not written in the code."""
    body = []
    for statement in tree.body:
        body.append(statement)
        for name, source in _sources([statement]):
            body += ast.parse(f"{ast.unparse(source)} = {name}").body
    tree.body = body


def _refer_to_constants(tree: ast.Module, known_as: dict[str, str]) -> None:
    """Where a number is kept under a constant's name, as in `Config(gamma=0.99)`, put the constant in its place."""
    replacements = {}
    for label, value in _labelled_values(tree):
        name = known_as.get(label)
        is_number = isinstance(value, ast.Constant) and type(value.value) in (int, float)
        # A probability called `explore` is no number of steps.
        if name and is_number and (value.value > 1) == (ORIGINAL[name] > 1):
            replacements[value] = ast.copy_location(ast.Name(name, ast.Load()), value)

    class Replace(ast.NodeTransformer):
        def visit_Constant(self, node: ast.Constant) -> ast.expr:
            return replacements.get(node, node)

    Replace().visit(tree)


def _labelled_values(tree: ast.Module) -> Iterator[tuple[str, ast.expr | None]]:
    """Yield each global, attribute, dict entry, keyword and default argument. Local variables are no settings."""
    for node in ast.walk(tree):
        match node:
            case ast.Module() | ast.ClassDef():
                yield from ((_label(target), value) for target, value in _assignments(node.body))
            case ast.FunctionDef():
                stored = [pair for pair in _assignments(node.body) if not isinstance(pair[0], ast.Name)]
                yield from ((_label(target), value) for target, value in stored)
            case ast.Dict():
                yield from zip(map(_label, node.keys), node.values, strict=True)
            case ast.keyword():
                yield _label(node), node.value
            case ast.arguments():
                yield from zip(map(_label, reversed(node.args)), reversed(node.defaults), strict=False)
                yield from zip(map(_label, node.kwonlyargs), node.kw_defaults, strict=True)


def _label(node: ast.AST | None) -> str:
    """The last name in `a`, `a.b` or `a["b"]`, in lower case."""
    match node:
        case ast.Subscript():
            return _label(node.slice)
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
            return name.lower()
        case ast.arg(arg=name) | ast.keyword(arg=str(name)):
            return name.lower()
    return ""
