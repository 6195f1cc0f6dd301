"""Parsing a notebook's code, and finding the names that it binds and reads."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator

from rlgrade.importers.records import UnsupportedTest
from rlgrade.submissions.magics import strip_magics

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
SCOPES = (*FUNCTIONS, *COMPREHENSIONS, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
_ASSERTION_NAME = re.compile(r"assert.*|ok_|eq_|raises|expect|fail")


def parse_cell(text: str) -> list[ast.stmt]:
    """Return the statements in `text`, without magics. Raises UnsupportedTest if it is not Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(strip_magics(text)).body
    except (SyntaxError, ValueError) as error:
        raise UnsupportedTest(f"It is not Python: {error}.") from None


def parse_statement(code: str) -> ast.stmt:
    """Return the one statement in `code`."""
    return ast.parse(code).body[0]


def parse_expression(code: str) -> ast.expr:
    """Return the one expression in `code`."""
    return ast.parse(code, mode="eval").body


def build_with_block(context: str, body: list[ast.stmt]) -> ast.stmt:
    """Return a `with` statement of the expression `context` around `body`."""
    return ast.With([ast.withitem(parse_expression(context))], body, lineno=1)


def walk_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield `nodes` and all their descendants."""
    return (descendant for node in nodes for descendant in ast.walk(node))


def get_root_name(node: ast.AST) -> str:
    """Return `a` if `node` is `a.b[0].c()`, and "" if it does not begin with a name."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def get_callee_name(node: ast.AST) -> str:
    """Return `c` if `node` is `a.b.c()`, and "" if it is not a call."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name
    return ""


def is_assertion(node: ast.AST) -> bool:
    """Return whether `node` is an `assert`, a `raise`, or a call of an assertion function."""
    return isinstance(node, ast.Assert | ast.Raise) or bool(_ASSERTION_NAME.fullmatch(get_callee_name(node)))


def find_bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the names that `nodes` bind or delete in their own scope."""
    names, queue = set(), list(nodes)
    for node in queue:
        match node:
            case ast.Name(ctx=ast.Store() | ast.Del()):
                names.add(node.id)
            case ast.alias():
                names.add(node.asname or node.name.partition(".")[0])
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.ExceptHandler(name=str(name)):
                names.add(name)
        if not isinstance(node, SCOPES):
            queue += ast.iter_child_nodes(node)
    return names


def find_local_names(scope: ast.AST) -> set[str]:
    """Return the local names of `scope`, which is a function, class or comprehension."""
    if isinstance(scope, COMPREHENSIONS):
        return find_bound_names(generator.target for generator in scope.generators)
    names = find_bound_names(ast.iter_child_nodes(scope))
    if isinstance(scope, FUNCTIONS):
        names |= {node.arg for node in ast.iter_child_nodes(scope.args) if isinstance(node, ast.arg)}
    return names - {name for node in ast.walk(scope) if isinstance(node, ast.Global) for name in node.names}


def find_free_names(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the names that `nodes` use, except the local names of the scopes among them."""
    names = set()
    for node in nodes:
        if isinstance(node, ast.Name):
            names.add(node.id)
        local_names = find_local_names(node) if isinstance(node, SCOPES) else set()
        names |= find_free_names(ast.iter_child_nodes(node)) - local_names
    return names


def find_names_read_first(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the names whose first use in `nodes`, outside any function, reads them, as in `x = x + 1`."""
    is_read_first: dict[str, bool] = {}

    def visit(node: ast.AST) -> None:
        if isinstance(node, ast.Name):
            is_read_first.setdefault(node.id, not isinstance(node.ctx, ast.Store))
        elif isinstance(node, ast.AugAssign):
            is_read_first.setdefault(get_root_name(node.target), True)
        elif isinstance(node, COMPREHENSIONS):
            for name in find_free_names([node]) | find_free_names([node.generators[0].iter]):
                is_read_first.setdefault(name, True)
        elif isinstance(node, ast.alias | ast.FunctionDef | ast.ClassDef | ast.ExceptHandler):
            is_read_first.setdefault(getattr(node, "asname", None) or node.name or "", False)
        if not isinstance(node, SCOPES):
            evaluated_first = getattr(node, "iter", None) or getattr(node, "value", None)
            for child in sorted(ast.iter_child_nodes(node), key=lambda child: child is not evaluated_first):
                visit(child)

    for node in nodes:
        visit(node)
    return {name for name, is_read in is_read_first.items() if is_read}
