"""Finds the top-level statements of a file that some of its functions depend on. You need not read it."""

import ast
import dis
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import CodeType


@dataclass(frozen=True)
class Definition:
    """A top-level statement, with the global names that it reads, and those that it sets or changes ("*" for any)."""

    code: CodeType
    reads: set[str]
    writes: set[str]


def find_required_definitions(
    required_names: Iterable[str], provided_names: Iterable[str], tree: ast.Module, path: str
) -> list[Definition]:
    """Return, in order, the statements that make or change `required_names`, or anything that those use.

    `provided_names` need no statement.
    """
    definitions = list(_definitions(tree, path))
    names = {"*", *required_names}.difference(provided_names)
    while True:
        required = [definition for definition in definitions if definition.writes & names]
        used = names.union(*(definition.reads for definition in required)).difference(provided_names)
        if used == names:
            return required
        names = used


def _definitions(tree: ast.Module, path: str) -> Iterator[Definition]:
    futures = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import)]
    modules = {alias.asname or alias.name for node in imports for alias in node.names}
    effects: dict[str, set[str]] = {}  # The globals that each function changes when it is called.
    for node in tree.body:
        try:
            code = compile(ast.Module([*futures, node], []), path, "exec")
        except SyntaxError:
            continue
        reads = _names(code, "LOAD_NAME", "LOAD_GLOBAL")
        changed = _names(code, "STORE_GLOBAL") | (reads & set(_changed_in_place(node, modules)))
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            effects[node.name] = changed
            yield Definition(code, reads, {node.name})
            continue
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            changed |= effects.get(_root(node.value.func), set())
        if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            changed.add("*")
        yield Definition(code, reads, changed | _names(code, "STORE_NAME"))


def _names(code: CodeType, *operations: str) -> set[str]:
    names = {step.argval for step in dis.get_instructions(code) if step.opname in operations}
    return names.union(*(_names(inner, *operations) for inner in code.co_consts if isinstance(inner, CodeType)))


def _changed_in_place(statement: ast.stmt, modules: set[str]) -> Iterator[str]:
    """Yield `a` for each `a.b = c`, `a[b] = c` and, unless `a` is a module, `a.b(c)` that stands alone."""
    for node in ast.walk(statement):
        match node:
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                yield _root(node)
            case ast.Expr(value=ast.Call(func=ast.Attribute() as method)) if _root(method) not in modules:
                yield _root(method)


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return getattr(node, "id", "")
