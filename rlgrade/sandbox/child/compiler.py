"""Compiling scripts and notebooks one top-level statement at a time, and mapping code back to source locations."""

import __future__

import ast
import linecache
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from rlgrade.model.job_results import SourceLocation, StudentFailure
from rlgrade.source import parse_statements, read_code_cells


class CompiledStatement(NamedTuple):
    """A top-level statement."""

    node: ast.stmt | SyntaxError
    code: CodeType | StudentFailure  # A failure if the statement does not compile.
    location: SourceLocation
    names: set[str]  # The global names that it binds.


class StatementCompiler:
    """Compiles the `files` in `directory`, of which the student wrote `student_files`."""

    def __init__(self, directory: Path, files: list[str], student_files: list[str]) -> None:
        self.directory, self.files, self.student_files = directory, set(files), set(student_files)
        self._statements: dict[str, list[CompiledStatement]] = {}
        self.origins = {name: (name, 0) for name in files}  # The file and cell number for each `co_filename`.

    def get_statements(self, file: str) -> list[CompiledStatement]:
        """Return the statements of `file`, which is compiled on first use."""
        if file not in self._statements:
            self._statements[file] = self._compile_file(file)
        return self._statements[file]

    def iter_nodes(self, files: Iterable[str]) -> Iterator[ast.stmt]:
        """Yield the top-level statements of `files` that have valid syntax."""
        nodes = (statement.node for file in files for statement in self.get_statements(file))
        return (node for node in nodes if isinstance(node, ast.stmt))

    def get_source_file(self, file: str) -> str:
        """Return the file that has the code of `file`. A notebook that replaces a script is stored beside it."""
        notebook = f"{file}.ipynb"
        return notebook if notebook in self.files else file

    def is_student_code(self, code: CodeType) -> bool:
        """Return whether `code` was compiled from one of the student's files."""
        origin = self.origins.get(code.co_filename)
        return origin is not None and origin[0] in self.student_files

    def locate_line(self, code: CodeType, line: int | None) -> SourceLocation:
        """Return the location of `line` in the student's `code`."""
        return self._build_location(*self.origins[code.co_filename], line or 1)

    def locate_traceback(self, error: BaseException) -> list[SourceLocation]:
        """Return the student's lines in the traceback of `error`, outermost first."""
        entries = ((frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__))
        return [self.locate_line(code, line) for code, line in entries if self.is_student_code(code)]

    def _compile_file(self, file: str) -> list[CompiledStatement]:
        source_file = self.get_source_file(file)
        data = (self.directory / source_file).read_bytes()
        with suppress(SyntaxError):  # `parse_statements` reports it.
            for cell, text in read_code_cells(source_file, data).items():
                filename = self._get_code_filename(file, cell)
                self.origins[filename] = file, cell
                linecache.cache[filename] = len(text), None, [line + "\n" for line in text.split("\n")], filename
        statements, flags = [], 0
        for statement in parse_statements(source_file, data):
            node, cell = statement.node, statement.cell
            code: CodeType | StudentFailure
            try:
                if isinstance(node, SyntaxError):
                    raise node
                filename = self._get_code_filename(file, cell)
                code = compile(ast.Module([node], []), filename, "exec", flags, dont_inherit=True)
                flags |= code.co_flags & __future__.annotations.compiler_flag
            except SyntaxError as error:
                error_location = self._build_location(file, cell, error.lineno or statement.line)
                code = StudentFailure(kind=type(error).__name__, message=error.msg, location=error_location)
            location = self._build_location(file, cell, statement.line)
            statements.append(CompiledStatement(node, code, location, statement.bound_names))
        return statements

    def _get_code_filename(self, file: str, cell: int) -> str:
        return f"{file}, cell {cell}" if cell else f"{self.directory}/{file}"

    def _build_location(self, file: str, cell: int, line: int) -> SourceLocation:
        text = linecache.getline(self._get_code_filename(file, cell), line).strip()[:200]
        return SourceLocation(file=file, cell=cell, line=line, text=text)
