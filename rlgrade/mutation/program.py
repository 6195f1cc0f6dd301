"""A submission's code as statements that can be mutated. It is parsed here, and runs only in the sandbox."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from rlgrade import source
from rlgrade.model.job_results import SourceLocation
from rlgrade.mutation.child import ITERATION_HOOK, STATEMENT_HOOK, VALUE_HOOK, Patch
from rlgrade.mutation.names import RELATED_NAMES
from rlgrade.sandbox.host.program import Program
from rlgrade.text import sanitize_text

Node = ast.expr | ast.stmt
_DEFINITION = ast.FunctionDef | ast.ClassDef
_LOOP_HEADER = re.compile(r"^( *)(?:for|while) .*:$", re.MULTILINE)
_MAX_LINE_LENGTH = 200
_MAX_NODE_COUNT = 100_000


class TopLevelStatement:
    """The statement at `index` in `file`. `text` and `tree` are normalized to one line for each nested statement."""

    def __init__(self, file: str, cell: int, index: int, original: ast.stmt, lines: list[str], first_id: int) -> None:
        self.file, self.cell, self.index, self._lines = file, cell, index, lines
        self.text = ast.unparse(original)
        self.tree = ast.parse(self.text).body[0]
        self._originals = dict(zip(ast.walk(self.tree), ast.walk(original), strict=True))
        self.node_ids = {node: node_id for node_id, node in enumerate(self._originals, first_id)}
        self.parents = {child: node for node in self._originals for child in ast.iter_child_nodes(node)}
        self._bytes = self.text.encode()  # The AST's columns count bytes.
        self._line_offsets = [0, 0, *(match.end() for match in re.finditer(b"\n", self._bytes))]

    def get_source(self, node: Node) -> str:
        """Return the normalized source of `node`."""
        return self._bytes[slice(*self._get_span(node))].decode()

    def splice_source(self, outer: Node, first: Node, last: Node, text: str) -> str:
        """Return the source of `outer`, with `text` replacing its descendants from `first` to `last`."""
        start, end = self._get_span(outer)
        before, after = self._bytes[start : self._get_span(first)[0]], self._bytes[self._get_span(last)[1] : end]
        return before.decode() + text + after.decode()

    def create_patch(self, text: str) -> Patch:
        """Return a patch that runs `text` instead of this statement, with a limit on its loop iterations."""
        return self.file, self.index, _LOOP_HEADER.sub(rf"\g<0>\n\1    {ITERATION_HOOK}()", text)

    def instrument_source(self, records_values: bool) -> Patch:
        """Return a patch that reports each executed statement and, if `records_values`, each expression's value."""
        insertions = []  # Each is an offset, a sort key among the insertions at that offset, and a text.
        for statement, _ in _iter_statements(self.tree, ""):
            hook_call = f"{STATEMENT_HOOK}({self.node_ids[statement]})"
            if isinstance(statement, ast.If | ast.While):  # No statement may precede an `elif`.
                start, end = self._get_span(statement.test)
                insertions += [(start, -1, f"{hook_call} or ("), (end, 0, ")")]
            else:
                insertions.append((self._get_span(statement)[0], -1, f"{hook_call}\n{' ' * statement.col_offset}"))
            for depth, node in enumerate(iter_expressions(statement) if records_values else (), 1):
                if is_value(node) and not isinstance(node, ast.Constant):
                    start, end = self._get_span(node)
                    attributes = list(RELATED_NAMES.get(getattr(self.parents[node], "attr", ""), ()))
                    insertions.append((start, depth, f"{VALUE_HOOK}({self.node_ids[node]}, ("))
                    insertions.append((end, -depth, f"), {attributes})"))
        text = bytearray(self._bytes)
        for offset, _, insertion in sorted(insertions, reverse=True):
            text[offset:offset] = insertion.encode()
        return self.create_patch(text.decode())

    def locate_node(self, node: Node, has_span: bool) -> SourceLocation:
        """Return the location of `node` in the submitted file, with its columns if `has_span`."""
        original = self._originals[node]
        assert isinstance(original, Node)
        line_number = self._find_main_line(original)
        line = self._lines[line_number - 1]
        start, end = 0, len(line.rstrip())
        if original.lineno == line_number:
            start = len(line.encode()[: original.col_offset].decode())
        if original.end_lineno == line_number:
            end = len(line.encode()[: original.end_col_offset].decode())
        indent, text = len(line) - len(line.lstrip()), line.strip()[:_MAX_LINE_LENGTH]
        span = max(0, start - indent), end - indent
        has_span = has_span and span[1] <= len(text) and sanitize_text(text) == text
        return SourceLocation(
            self.file, line_number, self.cell, sanitize_text(text), span if has_span else None, "faulty"
        )

    def _find_main_line(self, node: Node) -> int:
        """Return the number of the line that holds the operator or the name of a multi-line `node`."""
        match node:
            case ast.BinOp(left=left, right=right) | ast.BoolOp(values=[left, right, *_]):
                prefix = self._lines[right.lineno - 1].encode()[: right.col_offset]
                return right.lineno if prefix.strip(b" \t(") else left.end_lineno or left.lineno
            case ast.Call(func=function):
                return self._find_main_line(function)
            case ast.Attribute():
                return node.end_lineno or node.lineno
        return node.lineno

    def _get_span(self, node: Node) -> tuple[int, int]:
        if node is self.tree:  # Its decorators precede its own position.
            return 0, len(self._bytes)
        assert node.end_lineno and node.end_col_offset is not None
        offsets = self._line_offsets
        return offsets[node.lineno] + node.col_offset, offsets[node.end_lineno] + node.end_col_offset


@dataclass(frozen=True, eq=False)
class MutableStatement:
    """A statement at any depth of `top_level`."""

    top_level: TopLevelStatement
    node: ast.stmt
    id: int
    function: str  # Qualified by its file and class. Empty for a top-level assignment.
    is_student_code: bool  # False if the skeleton has the same statement.


class ParsedProgram:
    """The functions, classes and top-level assignments in the student's files of `program`."""

    def __init__(self, program: Program, skeleton: dict[str, bytes]) -> None:
        self.top_levels: list[TopLevelStatement] = []
        self.statements: dict[int, MutableStatement] = {}  # By id.
        self.read_counts: Counter[str] = Counter()
        self._node_count = 0
        substitutes = {f"{file}.ipynb" for file in program.student_files}  # A notebook can substitute for a script.
        for file in program.student_files:
            origin = f"{file}.ipynb" if f"{file}.ipynb" in program.files else file
            if file.endswith(source.CODE_SUFFIXES) and origin in program.files and file not in substitutes:
                with suppress(SyntaxError):
                    self._add_file(file, origin, program.files[origin], skeleton.get(file))

    def _add_file(self, file: str, origin: str, data: bytes, skeleton: bytes | None) -> None:
        lines = {cell: text.split("\n") for cell, text in source.read_code_cells(origin, data).items()}
        for index, parsed in enumerate(source.parse_statements(origin, data)):
            if not isinstance(parsed.node, ast.stmt) or self._node_count > _MAX_NODE_COUNT:
                continue
            self.read_counts += count_reads(parsed.node)
            if isinstance(parsed.node, _DEFINITION | ast.Assign | ast.AnnAssign):
                with suppress(SyntaxError, ValueError, RecursionError):  # Not every tree can be unparsed.
                    top_level = TopLevelStatement(
                        file, parsed.cell, index, parsed.node, lines[parsed.cell], self._node_count
                    )
                    self._add_top_level(top_level, _list_skeleton_lines(file, skeleton))

    def _add_top_level(self, top_level: TopLevelStatement, skeleton_lines: set[tuple[str, str]]) -> None:
        self._node_count += len(top_level.node_ids)
        self.top_levels.append(top_level)
        for node, function in _iter_statements(top_level.tree, top_level.file):
            is_student_code = (function, top_level.get_source(node).partition("\n")[0]) not in skeleton_lines
            function = "" if node is top_level.tree else function
            node_id = top_level.node_ids[node]
            self.statements[node_id] = MutableStatement(top_level, node, node_id, function, is_student_code)


def iter_expressions(statement: ast.stmt) -> Iterator[ast.expr]:
    """Yield the expressions of `statement` breadth first, without nested statements, annotations or f-string parts."""
    skipped = ast.stmt | ast.excepthandler | ast.match_case | ast.arguments
    queue: list[ast.AST] = [statement]
    for node in queue:
        if isinstance(node, ast.expr):
            yield node
        if not isinstance(node, ast.JoinedStr):
            children = (child for child in ast.iter_child_nodes(node) if not isinstance(child, skipped))
            queue += [child for child in children if child is not getattr(node, "annotation", None)]


def is_value(node: ast.AST) -> bool:
    """Return whether `node` is an expression that can be parenthesized and is not an assignment target."""
    if isinstance(node, ast.Tuple) and any(isinstance(element, ast.Slice) for element in node.elts):
        return False
    is_target = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
    return isinstance(node, ast.expr) and not is_target and not isinstance(node, ast.Slice | ast.Starred)


def count_reads(tree: ast.AST) -> Counter[str]:
    """Count the reads of each variable, attribute and string key in `tree`."""
    counts: Counter[str] = Counter()
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Load()) | ast.Attribute(attr=name, ctx=ast.Load()):
                counts[name] += 1
            case ast.Subscript(slice=ast.Constant(value=str(name))):
                counts[name] += 1
    return counts


def _iter_statements(node: ast.AST, scope: str) -> Iterator[tuple[ast.stmt, str]]:
    """Yield each executable statement in `node`, with `scope` extended by the definitions that enclose it."""
    if isinstance(node, _DEFINITION):
        scope = f"{scope}:{node.name}"
    elif isinstance(node, ast.Global | ast.Nonlocal | ast.AsyncFunctionDef):
        return
    elif isinstance(node, ast.stmt) and not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        yield node, scope
    for block in source.get_child_blocks(node):
        for child in block:
            if isinstance(child, _DEFINITION) or not isinstance(node, ast.ClassDef):
                yield from _iter_statements(child, scope)


@lru_cache(64)
def _list_skeleton_lines(file: str, skeleton: bytes | None) -> set[tuple[str, str]]:
    """Return the scope and the first line of each statement in `skeleton`."""
    trees = [parsed.node for parsed in source.parse_statements(file, skeleton)] if skeleton else []
    statements = (pair for tree in trees if isinstance(tree, ast.stmt) for pair in _iter_statements(tree, file))
    return {(scope, ast.unparse(node).partition("\n")[0]) for node, scope in statements}
