"""The earlier statements that are prepended to a test, since each check starts from a freshly loaded notebook."""

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from rlgrade.importers import syntax
from rlgrade.importers.modules import NotebookDirectory
from rlgrade.importers.nbgrader import get_cell_settings
from rlgrade.importers.records import CellId, SourceNotebook, SourceTest, UnsupportedTest
from rlgrade.importers.syntax import find_bound_names, find_free_names, walk_nodes
from rlgrade.source import DO_NOT_LOAD_PATTERN, get_cell_code

_LITERAL_NODES = (ast.Constant, ast.Tuple, ast.UnaryOp, ast.USub, ast.Load)


@dataclass(frozen=True)
class NotebookStatement:
    """A top-level statement."""

    cell: CellId
    node: ast.stmt
    is_answer: bool = False  # Students write it, or a part of it.
    is_definition: bool = False  # A check has its own copy of it, which a student cannot edit.
    is_test: bool = False


class NotebookCode:
    """The top-level statements of the reference in `source`, with star imports expanded through `directory`."""

    def __init__(self, source: SourceNotebook, directory: NotebookDirectory) -> None:
        self.directory, self._tests = directory, source.tests
        self.skeleton_code: set[str] = set()  # Each of the skeleton's statements, at any depth.
        self.statements = list(self._read_statements(source))
        self.nodes = [statement.node for statement in self.statements]
        self.names = find_bound_names(self.nodes)
        self.answer_names = find_bound_names(statement.node for statement in self.statements if statement.is_answer)
        # Assigning to one of these changes what the student's functions do.
        self.global_names = _find_global_names(self.nodes)

    def find_definitions(self, test: SourceTest, is_hidden: bool, body: list[ast.stmt]) -> list[ast.stmt]:
        """Return the imports, helper functions and locked constants above `test` that `body` names, in their order."""
        statements = self._list_earlier_statements(test, is_hidden)
        latest = {name: statement for statement in statements for name in find_bound_names([statement.node])}
        names = list(find_free_names(body))
        for name in names:
            if name in latest and latest[name].is_definition:
                names += find_free_names([latest[name].node]).difference(names)
        used = {latest[name] for name in names if name in latest}
        return [statement.node for statement in statements if statement.is_definition and statement in used]

    def list_earlier_cells(self, test: SourceTest, is_hidden: bool) -> list[tuple[CellId, list[ast.stmt]]]:
        """Return the earlier tests and provided code that `test` can repeat, with hidden lines if `is_hidden`."""
        statements = (
            statement
            for statement in self._list_earlier_statements(test, is_hidden)
            if statement.is_test
            or not (statement.is_answer or statement.is_definition or isinstance(statement.node, syntax.SCOPES))
        )
        groups = groupby(statements, key=lambda statement: statement.cell)
        return [(cell, [statement.node for statement in group]) for cell, group in groups]

    def _list_earlier_statements(self, test: SourceTest, is_hidden: bool) -> list[NotebookStatement]:
        statements = [statement for statement in self.statements if statement.cell < test.cell]
        for earlier_test in self._tests:
            if earlier_test.cell < test.cell and not earlier_test.is_function:
                for node in self.directory.split_imports((is_hidden and earlier_test.hidden) or earlier_test.public):
                    is_helper = isinstance(node, ast.FunctionDef) and node.name not in self.names
                    is_definition = is_helper or isinstance(node, syntax.IMPORTS)
                    statements.append(
                        NotebookStatement(earlier_test.cell, node, is_definition=is_definition, is_test=True)
                    )
        return sorted(statements, key=lambda statement: statement.cell)

    def _read_statements(self, source: SourceNotebook) -> Iterator[NotebookStatement]:
        test_cells = {test.cell for test in source.tests}
        for id, cell in source.marked_cells.items():
            is_code = cell.raw["cell_type"] == "code"
            if id in test_cells or not is_code or DO_NOT_LOAD_PATTERN.search(get_cell_code(cell.raw)):
                continue
            skeleton = _parse_if_valid(cell.skeleton)
            provided_code = set(map(ast.unparse, skeleton))
            self.skeleton_code |= {ast.unparse(node) for node in walk_nodes(skeleton) if isinstance(node, ast.stmt)}
            is_locked = bool(get_cell_settings(cell.raw).get("locked"))
            for node in self.directory.split_imports(_parse_if_valid(cell.solution)):
                is_answer = not isinstance(node, syntax.IMPORTS) and ast.unparse(node) not in provided_code
                yield NotebookStatement(id, node, is_answer, not is_answer and _is_definition(node, is_locked))


def _find_global_names(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in nodes:
        is_deferred = isinstance(node, (*syntax.FUNCTIONS, ast.ClassDef))
        names |= find_free_names([node]) if is_deferred else _find_global_names(ast.iter_child_nodes(node))
    return names


def _is_definition(node: ast.stmt, is_locked: bool) -> bool:
    if isinstance(node, ast.Assign):
        has_names = all(isinstance(target, ast.Name) for target in node.targets)
        return is_locked and has_names and all(isinstance(part, _LITERAL_NODES) for part in ast.walk(node.value))
    return isinstance(node, syntax.IMPORTS) or (isinstance(node, ast.FunctionDef) and not node.decorator_list)


def _parse_if_valid(text: str) -> list[ast.stmt]:
    with suppress(UnsupportedTest):
        return syntax.parse_cell(text)
    return []
