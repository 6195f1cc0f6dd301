"""Translating one test of a source notebook into one check."""

import ast
import copy
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rlgrade.checks.notebook.tensors import LOCAL_FUNCTIONS
from rlgrade.importers import rewriting, syntax
from rlgrade.importers.modules import NotebookDirectory
from rlgrade.importers.prefix import NotebookCode
from rlgrade.importers.records import SourceTest, UnsupportedTest
from rlgrade.importers.syntax import find_bound_names, get_callee_name, get_root_name, parse_statement

SCORE_ERROR = "Its last value is a number, which nbgrader takes as partial credit. Split it into checks."
_SCORE_PROBE = (
    f"assert type(value := ...) is bool or not isinstance(value, __import__('numbers').Real), {SCORE_ERROR!r}"
)
_CHECKER_NAME = re.compile(r"_?(?:assert|check|test|verify|validate|run_tests?).*")
_COMPARISON_NAME = re.compile(r"assert.*|equals?|allclose|isclose|array_equal")
_SETUP_NAME = re.compile(r"[A-Z].*|make.*|rand.*|.*seed|no_grad|is_tensor|device")
_FILE_READERS = ("open", "load", "loadtxt", "genfromtxt")
_PATCH_ERROR = "It patches a library, which would not reach the student's process."
_REMOTE_WARNING = "`{}` runs in the student's process. If it gives an expected value, compute that in the check."


@dataclass(frozen=True)
class GeneratedCheck:
    """The code of a check. `trial_body` is `body`, made to fail with SCORE_ERROR if it ends with a score."""

    is_hidden: bool
    title: str
    imports: tuple[str, ...]
    body: str
    trial_body: str
    data_files: tuple[str, ...]  # By their paths from the notebook.
    warnings: tuple[str, ...]

    def render_function(self, name: str, is_trial: bool = False) -> str:
        """Return the source of the check `name`, with `trial_body` if `is_trial`."""
        header = parse_statement(f"@notebook_check\ndef test_{name}(student): {self.title!r}")
        return f"{ast.unparse(header)}\n{self.trial_body if is_trial else self.body}\n"


def translate_test(test: SourceTest, is_hidden: bool, code: NotebookCode, cell_count: int = 0) -> GeneratedCheck:
    """Return the check for the hidden or public part of `test`, after the last `cell_count` earlier cells of `code`.

    Raises UnsupportedTest if the test cannot run outside the student's process. Such an earlier cell is omitted.
    """
    prefix = []
    for id, nodes in code.list_earlier_cells(test, is_hidden)[-cell_count:] if cell_count else ():
        with suppress(UnsupportedTest):
            _translate_statements(test, is_hidden, code, [], nodes)
            prefix.append(syntax.build_with_block(f"earlier_cell(student, {id})", nodes))
    return _translate_statements(test, is_hidden, code, prefix, test.hidden if is_hidden else test.public)


def _translate_statements(
    test: SourceTest, is_hidden: bool, code: NotebookCode, prefix: list[ast.stmt], nodes: list[ast.stmt]
) -> GeneratedCheck:
    if "student" in syntax.find_free_names(nodes):
        raise UnsupportedTest("It has a variable called `student`. Rename that.")
    definitions = code.find_definitions(test, is_hidden, [*prefix, *nodes])
    body = ast.Module(copy.deepcopy([*definitions, *prefix, *(node for node in nodes if not _is_docstring(node))]), [])
    imports = _ImportRewriter(code.directory, {node.id for node in ast.walk(body) if isinstance(node, ast.Name)})
    imports.visit(body)
    shared_names = find_bound_names([] if test.is_function else [*prefix, *nodes]) & code.global_names
    shared_names -= imports.local_names | imports.remote_names
    local_names = (find_bound_names(body.body) | imports.local_names) - shared_names
    fetched_names = sorted((syntax.find_names_read_first(body.body) & local_names) - imports.local_names)
    rewriting.AssertionRewriter(test.failure_message).visit(body)
    rewriting.NameRewriter(local_names, code.names | shared_names).visit(body)
    body.body[:0] = [parse_statement(f"{name} = student.{name}") for name in fetched_names]
    _validate_local_verdicts(body, imports, code)
    warnings = tuple(dict.fromkeys(_list_warnings(body, imports, code)))
    rewriting.MutationRewriter(imports.local_names | imports.remote_names).visit(body)
    rewriting.mirror_seeded_generators(body)
    data_files = tuple(_relocate_data_files(body, imports.local_names))
    statements = [node for node in body.body if not isinstance(node, ast.Pass)]
    text = trial_text = _render_body(statements)
    if test.may_return_score and is_hidden == bool(test.hidden) and statements and isinstance(statements[-1], ast.Expr):
        probe = _SCORE_PROBE.replace("...", f"({ast.unparse(statements[-1])})", 1)
        trial_text = _render_body([*statements[:-1], parse_statement(probe)])
    title = f"{test.title.rstrip('.')} (hidden)." if is_hidden else test.title
    return GeneratedCheck(is_hidden, title, tuple(imports.lines), text, trial_text, data_files, warnings)


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def _render_body(statements: list[ast.stmt]) -> str:
    block = ast.fix_missing_locations(ast.If(ast.Constant(True), statements))
    return ast.unparse(block).partition("\n")[2]


class _ImportRewriter(ast.NodeTransformer):
    """Moves the check's own imports to `lines`, and turns the others into lookups in the student's process."""

    def __init__(self, directory: NotebookDirectory, used_names: set[str]) -> None:
        self._directory, self._used_names = directory, used_names
        self.lines: list[str] = []
        self.local_names: set[str] = set()
        self.remote_names: set[str] = set()
        self.torch_names: set[str] = set()  # A subset of `remote_names`.

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, syntax.IMPORTS):
            return self.generic_visit(node)
        assignments = []
        single_imports: Any = self._directory.split_imports([node])
        for single_import in single_imports:
            names = find_bound_names([single_import])
            if not names & self._used_names:
                continue
            translated = self._directory.translate_import(single_import)
            if translated is single_import:
                self.lines.append(ast.unparse(translated))
                self.local_names |= names
            else:
                assignments.append(translated)
                self.remote_names |= names
                if "student['torch" in ast.unparse(translated):
                    self.torch_names |= names
        return assignments or ast.Pass()


def _validate_local_verdicts(body: ast.Module, imports: _ImportRewriter, code: NotebookCode) -> None:
    """Raise UnsupportedTest if `body` would let the student's process decide whether it passes."""
    remote_names = imports.remote_names | {"student"}
    for node in ast.walk(body):
        match node:
            case ast.Assign([ast.Name(id=name)], value) if get_root_name(value) in remote_names:
                remote_names.add(name)
    for node in ast.walk(body):
        root, callee = get_root_name(node), get_callee_name(node)
        match node:
            case ast.Expr(ast.Call() as call) if get_root_name(call) in remote_names:
                name = get_callee_name(call)
                if _CHECKER_NAME.fullmatch(name) and name not in code.answer_names | LOCAL_FUNCTIONS:
                    raise UnsupportedTest(f"`{name}` would decide the result inside the student's process.")
            case ast.Call() if root in remote_names and _COMPARISON_NAME.fullmatch(callee):
                if callee not in code.answer_names and not _is_emulated_torch_call(node, imports):
                    raise UnsupportedTest(f"`{callee}` would compare inside the student's process. Use NumPy.")
            case ast.Call(ast.Name(id="eval" | "exec" | "globals" | "locals")):
                raise UnsupportedTest(f"It reaches the notebook through `{callee}`.")
            case ast.Call() if callee in ("getsource", "signature", "getfullargspec"):
                raise UnsupportedTest("It inspects the student's code, which the check never holds.")
            case ast.Call(function) if root in imports.local_names and "patch" in ast.unparse(function).split("."):
                raise UnsupportedTest(_PATCH_ERROR)
            case ast.Attribute(ctx=ast.Store()) if root in imports.local_names:
                raise UnsupportedTest(_PATCH_ERROR)
            case ast.ClassDef(name, bases) if any(get_root_name(base) in remote_names for base in bases):
                raise UnsupportedTest(f"`{name}` extends a class of the student's process. Define it in provided code.")


def _is_emulated_torch_call(call: ast.Call, imports: _ImportRewriter) -> bool:
    callee = get_callee_name(call)
    if callee not in LOCAL_FUNCTIONS or ast.unparse(call.func) == f"student.{callee}":
        return False
    return get_root_name(call) not in imports.remote_names - imports.torch_names


def _list_warnings(body: ast.Module, imports: _ImportRewriter, code: NotebookCode) -> Iterator[str]:
    """Yield each way in which the check may be weaker than the test was."""
    provided_functions = {node.name for node in code.nodes if isinstance(node, ast.FunctionDef)} - code.answer_names
    for node in ast.walk(body):
        root, callee = get_root_name(node), get_callee_name(node)
        match node:
            case ast.Compare(ops=[ast.IsNot()], comparators=[other]) if not isinstance(other, ast.Constant):
                yield "`is not` always holds for lists and arrays, because the check gets copies."
            case ast.Call() if callee in ("shares_memory", "may_share_memory"):
                yield "No arrays share memory, because the check gets copies."
            case ast.Call() if root in imports.torch_names and not _SETUP_NAME.fullmatch(callee):
                if callee not in LOCAL_FUNCTIONS or root not in ("torch", callee):
                    yield _REMOTE_WARNING.format(ast.unparse(node.func))
            case ast.Call(ast.Attribute(ast.Name(id="student"), name)) if name in provided_functions:
                yield _REMOTE_WARNING.format(name)


def _relocate_data_files(body: ast.Module, libraries: set[str]) -> Iterator[str]:
    """Make the paths that `body` reads relative to the check's file, and yield each."""
    for node in ast.walk(body):
        match node:
            case ast.Call(args=[ast.Constant(value=str(path)), *_]) if get_callee_name(node) in _FILE_READERS:
                if get_root_name(node) in {*libraries, "open"}:
                    node.args[0] = syntax.parse_expression(f"Path(__file__).parent / {path!r}")
                    yield path
