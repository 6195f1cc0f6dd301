"""Submitted code that will not run: removed magics, and definitions that starter code overrides."""

import ast
import types
from collections import defaultdict
from collections.abc import Iterable, Iterator

from rlgrade.model.blockers import Blocker
from rlgrade.model.bundle import Bundle
from rlgrade.model.job_results import SkippedCode, SourceLocation, StudentFailure
from rlgrade.source import TopLevelStatement
from rlgrade.submissions.code_file import CodeFile, get_skeleton
from rlgrade.submissions.magics import find_executable_magics
from rlgrade.submissions.protected import is_same_tree
from rlgrade.submissions.selection import FileSelection
from rlgrade.text import sanitize_text

_MAX_REPORTED = 8


def find_removed_magics(bundle: Bundle, selection: FileSelection) -> list[SkippedCode]:
    """Return the magics in `selection` that would have run code, except those in `bundle`'s skeleton."""
    removed = []
    for name, code in selection.code.items():
        provided = {text for _, text in _list_magics(get_skeleton(bundle, name))}
        for location, text in _list_magics(code):
            if text not in provided:
                cause = StudentFailure(message=f"`{sanitize_text(text, 80)}` needs IPython", location=location)
                removed.append(SkippedCode(location, cause))
    return removed[:_MAX_REPORTED]


def find_overridden_definitions(bundle: Bundle, selection: FileSelection) -> list[Blocker]:
    """Return a blocker for each definition in `selection` that a later copy from `bundle`'s skeleton overrides."""
    blockers = []
    for file, code in selection.required.items():
        starters = _index_definitions(get_skeleton(bundle, file).statements)
        overridden_names = set()
        for name, (*earlier, last) in _index_definitions(code.statements).items():
            copies = starters.get(name, [])
            if not 0 < len(copies) <= len(earlier) or name.partition(".")[0] in overridden_names:
                continue
            if lost := [statement for statement in earlier if _is_work_lost(statement, last, copies[-1])]:
                overridden_names.add(name)
                detail = (
                    f"`{name}` is defined again at {code.get_location(last.cell, last.line)}, where the starter code "
                    f"overrides the definition at {code.get_location(lost[-1].cell, lost[-1].line)}. "
                    "Delete the later copy."
                )
                blockers.append(Blocker("redefined", detail))
    return blockers[:_MAX_REPORTED]


def _list_magics(code: CodeFile) -> Iterator[tuple[SourceLocation, str]]:
    for number, cell in enumerate(code.cells, 1):
        if cell.is_code:
            yield from ((code.get_location(number, line), text) for line, text in find_executable_magics(cell.text))


def _index_definitions(statements: Iterable[TopLevelStatement]) -> dict[str, list[TopLevelStatement]]:
    """Return the statements that bind each global name, and each `Class.name` within the last class of its name."""
    definitions = defaultdict(list)
    for statement in statements:
        for name in sorted(statement.bound_names):
            definitions[name].append(statement)
    for name, (*_, last) in list(definitions.items()):
        for node in last.node.body if isinstance(last.node, ast.ClassDef) else ():
            member = TopLevelStatement(last.cell, node.lineno, node)
            for member_name in sorted(member.bound_names):
                definitions[f"{name}.{member_name}"].append(member)
    return definitions


def _is_work_lost(earlier: TopLevelStatement, later: TopLevelStatement, starter: TopLevelStatement) -> bool:
    """Return whether `later` has a stub that `earlier` lacks, or restores the `starter` that `earlier` edited."""
    if isinstance(earlier.node, SyntaxError) or isinstance(later.node, SyntaxError):
        return False
    if _count_stubs(later.node) > _count_stubs(earlier.node):
        return True
    is_definition = isinstance(later.node, ast.FunctionDef | ast.ClassDef)
    return is_definition and is_same_tree(starter.node, later.node) and not is_same_tree(earlier.node, later.node)


def _count_stubs(statement: ast.stmt) -> int:
    count = 0
    for node in ast.walk(statement):
        match node:
            case ast.Name(id="NotImplementedError") | ast.Assign(value=ast.Constant(value=types.EllipsisType())):
                count += 1
    return count
