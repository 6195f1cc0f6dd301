"""Rewriting a test's statements so that they reach the notebook through `student`."""

import ast
import builtins
import re
from typing import Any

from rlgrade.importers import syntax
from rlgrade.importers.syntax import get_callee_name, get_root_name, parse_expression, parse_statement

_GLOBAL_GENERATORS = ("random", "np.random", "numpy.random")
_CHECK_API = {"student", "expect_equal", "earlier_cell"}
_MUTATING_METHOD = re.compile(r"(?:append|extend|pop)(?:left)?|insert|remove|clear|sort|reverse|fill|setdefault")


class NameRewriter(ast.NodeTransformer):
    """Put `student.` before each name but `local_names`, and the builtins that are not among `notebook_names`."""

    def __init__(self, local_names: set[str], notebook_names: set[str]) -> None:
        self._scopes, self._notebook_names = [local_names | _CHECK_API], notebook_names

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, syntax.SCOPES):
            return self._visit_scope(node)
        match node:
            case ast.Name(id="__name__"):
                return ast.Constant("__main__")
            case ast.Compare(ast.Call(ast.Name(id="type"), [value]), [ast.Eq() | ast.Is()], [ast.Name() as kind]):
                if self._is_student_name(kind.id):  # The check sees only a remote object's type.
                    return self.visit(ast.Call(ast.Name("isinstance", ast.Load()), [value, kind], []))
            case ast.Name(id=name) if self._is_student_name(name):
                return ast.Attribute(ast.Name("student", ast.Load()), name, node.ctx)
            case ast.Global(names=names):
                local = [name for name in names if name in self._scopes[0]]
                return ast.Nonlocal(local) if local and len(self._scopes) > 1 else ast.Pass()
            case ast.Compare(left, [ast.In()], [ast.Call(ast.Name(id="globals" | "locals" | "dir"), [])]):
                return parse_expression(f"hasattr(student, {ast.unparse(self.visit(left))})")
        return self.generic_visit(node)

    def _visit_scope(self, node: ast.AST) -> Any:
        if isinstance(node, ast.FunctionDef):
            node.returns = None
            for parameter in ast.iter_child_nodes(node.args):
                if isinstance(parameter, ast.arg):
                    parameter.annotation = None
        if isinstance(node, syntax.FUNCTIONS):
            node.args.defaults = [self.visit(default) for default in node.args.defaults]
        elif isinstance(node, syntax.COMPREHENSIONS):
            node.generators[0].iter = self.visit(node.generators[0].iter)
        self._scopes.append(syntax.find_local_names(node))
        self.generic_visit(node)
        self._scopes.pop()
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and self._is_student_name(node.name):
            return [node, parse_statement(f"student.{node.name} = {node.name}")]
        return node

    def _is_student_name(self, name: str) -> bool:
        if any(name in scope for scope in self._scopes):
            return False
        return name in self._notebook_names or not hasattr(builtins, name)


class MutationRewriter(ast.NodeTransformer):
    """Use `live` where a statement would change only a copy. `libraries` are not the student's objects."""

    def __init__(self, libraries: set[str]) -> None:
        self._skipped_names = libraries | {"self"}

    def visit(self, node: ast.AST) -> Any:
        self.generic_visit(node)
        match node:
            case ast.Subscript(ctx=ast.Store() | ast.Del()):
                self._make_live(node.value)
            case ast.Call(func=ast.Attribute(value=owner, attr=method)) if _MUTATING_METHOD.fullmatch(method):
                self._make_live(owner)
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id="student")), args=args)):
                for argument in args:
                    self._make_live(argument)
        return node

    def _make_live(self, node: ast.expr) -> None:
        while isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.value, ast.Name):
            node = node.value
        if isinstance(node, ast.Attribute) and get_root_name(node) not in self._skipped_names:
            node.value = parse_expression(f"live({get_root_name(node)})")


def mirror_seeded_generators(body: ast.Module) -> None:
    """If `body` seeds a global generator, make each of its calls to one advance the student's generator too."""
    calls = [node for node in ast.walk(body) if isinstance(node, ast.Call)]
    methods = [call.func for call in calls if isinstance(call.func, ast.Attribute)]
    methods = [method for method in methods if ast.unparse(method.value) in _GLOBAL_GENERATORS]
    if any(method.attr == "seed" for method in methods):
        for method in methods:
            if method.attr.islower() and method.attr != "default_rng":
                method.value = parse_expression(f"mirror_generator(student, {ast.unparse(method.value)})")


class AssertionRewriter(ast.NodeTransformer):
    """Let a report show both sides of `==`. `message` is for assertions that have none."""

    def __init__(self, message: str) -> None:
        self._message = ast.Constant(message) if message else None

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        message = node.msg or self._message
        match node.test, message:
            case ast.Compare(left, [ast.Eq()], [right]), ast.Constant() | None if get_callee_name(left) != "type":
                actual, expected = (left, right) if syntax.find_free_names([left]) else (right, left)
                arguments = [actual, expected, message] if message else [actual, expected]
                return ast.Expr(ast.Call(ast.Name("expect_equal", ast.Load()), arguments, []))
        return ast.Assert(node.test, message)
