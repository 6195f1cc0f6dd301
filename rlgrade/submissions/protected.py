"""Comparing a skeleton's DO NOT MODIFY blocks with a student's code, as syntax trees."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from rlgrade.source import BLOCK_FIELDS, get_child_blocks
from rlgrade.submissions.code_file import CodeFile

_PROTECTED_BLOCK = re.compile(r"# BEGIN DO NOT MODIFY.*?# END DO NOT MODIFY", re.DOTALL)
_DEFINITION_TYPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_EXIT_FUNCTIONS = {"exit", "quit", "_exit"}
_VIOLATION_MESSAGES = {
    "changed": "is changed, removed or cannot be reached",
    "unreached": "is never reached",
    "replaced": "is redefined later",
}


class ProtectedCodeViolation(NamedTuple):
    """A protected statement that is not in effect. Verdicts hash both fields."""

    statement: str  # The start of its first line.
    kind: Literal["changed", "unreached", "replaced"]

    def __str__(self) -> str:
        return f"`{self.statement}` {_VIOLATION_MESSAGES[self.kind]}"


@dataclass(frozen=True)
class _ProtectedStatement:
    node: ast.stmt
    is_header_only: bool  # The block ends inside this statement, whose body the student writes.
    lines: list[str]  # Without comments and indentation.
    is_reachable: bool  # In the skeleton.
    final_names: set[str]  # The constants and functions that it defines, and that the skeleton never redefines.


def find_violations(skeleton: CodeFile, code: CodeFile) -> list[ProtectedCodeViolation]:
    """Return the protected statements of `skeleton` that `code` changes, disables or overrides."""
    statements = _find_protected_statements(skeleton)
    if not statements or code.text == skeleton.text:
        return []
    live_nodes, reachable_nodes = _analyze_reachability(code.nodes)
    last_bindings = _find_last_bindings(code)
    violations = []
    for protected in statements:
        copies = [node for node in live_nodes if is_same_tree(protected.node, node, protected.is_header_only)]
        is_rebound = any(last_bindings.get(name) not in (None, *copies) for name in protected.final_names)
        label = protected.lines[0][:60]
        if not copies:
            # A syntax error hides the statements around it, and has a message of its own.
            if not (code.syntax_errors and _contains_lines(code.text, protected.lines)):
                violations.append(ProtectedCodeViolation(label, "changed"))
        elif protected.is_reachable and reachable_nodes.isdisjoint(copies) and not code.syntax_errors:
            violations.append(ProtectedCodeViolation(label, "unreached"))
        elif is_rebound and set(copies) & set(code.nodes):
            violations.append(ProtectedCodeViolation(label, "replaced"))
    return violations


def is_same_tree(expected: object, actual: object, is_header_only: bool = False) -> bool:
    """Return whether two syntax trees are equal apart from no-ops. `is_header_only` ignores nested statements."""
    if type(expected) is not type(actual):
        return False
    if isinstance(expected, list) and isinstance(actual, list):
        expected = [node for node in expected if not _is_no_op(node)]
        actual = [node for node in actual if not _is_no_op(node)]
        return len(expected) == len(actual) and all(map(is_same_tree, expected, actual))
    if isinstance(expected, ast.AST):
        fields = (name for name in expected._fields if name != "kind" and not (is_header_only and name in BLOCK_FIELDS))
        return all(is_same_tree(getattr(expected, name, None), getattr(actual, name, None)) for name in fields)
    return expected == actual


@lru_cache(64)
def _find_protected_statements(skeleton: CodeFile) -> list[_ProtectedStatement]:
    if not _PROTECTED_BLOCK.search(skeleton.text):
        return []
    _, reachable_nodes = _analyze_reachability(skeleton.nodes)
    last_bindings = _find_last_bindings(skeleton)
    protected = []
    for cell, text in skeleton.cell_sources.items():
        lines = [line.partition("#")[0].strip() for line in text.split("\n")]
        nodes = [statement.node for statement in skeleton.statements if statement.cell == cell]
        for block in _PROTECTED_BLOCK.finditer(text):
            begin_line, end_line = (text.count("\n", 0, offset) + 1 for offset in block.span())
            for node in _iter_statements_between(nodes, begin_line, end_line):
                is_header_only = (node.end_lineno or 0) > end_line
                node_lines = lines[node.lineno - 1 : node.lineno if is_header_only else node.end_lineno]
                names = {name for name, binder in last_bindings.items() if binder is node and not is_header_only}
                names = {name for name in names if name.isupper() or isinstance(node, _DEFINITION_TYPES)}
                protected.append(_ProtectedStatement(node, is_header_only, node_lines, node in reachable_nodes, names))
    return protected


def _find_last_bindings(code: CodeFile) -> dict[str, object]:
    return {name: statement.node for statement in code.statements for name in statement.bound_names}


def _iter_statements_between(nodes: list, begin_line: int, end_line: int) -> Iterator[ast.stmt]:
    for node in nodes:
        is_inside = isinstance(node, ast.stmt) and begin_line < node.lineno < end_line
        if is_inside and not _is_no_op(node):
            yield node
        if not is_inside or node.end_lineno > end_line:
            for block in get_child_blocks(node):
                yield from _iter_statements_between(block, begin_line, end_line)


def _is_no_op(node: object) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _contains_lines(text: str, lines: list[str]) -> bool:
    compact_text = "".join(text.split())
    return all("".join(line.split()) in compact_text for line in lines)


def _analyze_reachability(nodes: list[ast.stmt]) -> tuple[list[ast.AST], set[ast.AST]]:
    """Return the statements under `nodes` that are not dead code, and those of them that the top level can reach."""
    # A statement's scope is the innermost function or class around it, or "". A method's scope is its class.
    statements_by_scope: dict[str, list[ast.AST]] = {}
    queue: list[tuple[str, bool, list]] = [("", False, nodes)]
    for outer_scope, is_in_class, block in queue:
        for node in block:
            scope = node.name if isinstance(node, _DEFINITION_TYPES) and not is_in_class else outer_scope
            statements_by_scope.setdefault(scope, []).append(node)
            queue += [(scope, isinstance(node, ast.ClassDef), child) for child in _get_live_blocks(node)]
            if _is_terminator(node):
                break
    reachable: set[ast.AST] = set()
    unvisited, scopes = dict(statements_by_scope), [""]
    for scope in scopes:
        for node in unvisited.pop(scope, []):
            reachable.add(node)
            scopes += _iter_header_names(node)
    return [node for statements in statements_by_scope.values() for node in statements], reachable


def _get_live_blocks(node: ast.AST) -> list[list]:
    if isinstance(node, ast.If | ast.While) and (value := _evaluate_constant_test(node.test)) is not None:
        return [node.body if value else node.orelse]
    return get_child_blocks(node)


def _evaluate_constant_test(test: ast.expr) -> bool | None:
    match test:
        case ast.Constant():
            return bool(test.value)
        case ast.UnaryOp(op=ast.Not(), operand=ast.Constant(value=value)):
            return not value
        case ast.BoolOp():
            short_circuit = isinstance(test.op, ast.Or)
            if any(isinstance(value, ast.Constant) and bool(value.value) == short_circuit for value in test.values):
                return short_circuit
    return None


def _is_terminator(node: ast.AST) -> bool:
    match node:
        case ast.Raise(exc=ast.Call(func=ast.Name(id="NotImplementedError")) | ast.Name(id="NotImplementedError")):
            return False  # A stub will be replaced by code.
        case ast.Expr(value=ast.Call(func=ast.Name(id=name) | ast.Attribute(ast.Name(id="sys" | "os"), name))):
            return name in _EXIT_FUNCTIONS
    return isinstance(node, ast.Return | ast.Raise | ast.Break | ast.Continue)


def _iter_header_names(statement: ast.AST) -> Iterator[str]:
    """Yield the names in the expressions of `statement`, but not those in its nested statements."""
    queue = [getattr(statement, name, None) for name in statement._fields if name not in BLOCK_FIELDS]
    for node in queue:
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, list):
            queue += node
        elif isinstance(node, ast.AST) and not isinstance(node, ast.Constant):
            queue += vars(node).values()
