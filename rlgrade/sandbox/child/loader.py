"""Importing a submission one top-level statement at a time, so that a failing statement affects only its own names."""

import ast
import marshal
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from msgspec import to_builtins

from rlgrade.model.job_results import SourceLocation, StudentFailure
from rlgrade.sandbox.child.compiler import CompiledStatement, StatementCompiler
from rlgrade.sandbox.child.failures import ExplainedError, explain_error
from rlgrade.sandbox.child.frameworks import SLOW_LIBRARIES
from rlgrade.source import CODE_SUFFIXES, to_module_name


class SubmissionLoader:
    """The import finder and loader for the `files` in `directory`, of which the student wrote `student_files`.

    `compiled_modules` has the marshalled code of the course's files.
    `notify` announces each top-level statement to the host, which times it.
    """

    def __init__(
        self,
        directory: Path,
        files: list[str],
        student_files: list[str],
        compiled_modules: dict[str, bytes],
        notify: Callable[..., Any],
    ) -> None:
        self._directory, self._compiled_modules, self._notify = directory, compiled_modules, notify
        self.compiler = StatementCompiler(directory, files, student_files)
        files_by_priority = [*sorted(files), *reversed(student_files)]  # The last file for a module name wins.
        self._module_files = {to_module_name(file): file for file in files_by_priority if file.endswith(CODE_SUFFIXES)}
        self._skipped_statements: dict[str, StudentFailure] = {}
        self._undefined_names: dict[str, StudentFailure] = {}  # The names that failed statements would have bound.
        self._script_failures: list[tuple[int, StudentFailure]] = []  # Each with its depth in the student's code.
        self._is_host_listening = self._is_running_script = False
        self.has_stepped = False  # Whether a run has stepped an environment or evaluated a policy.
        self.import_depth = 0  # The number of student modules whose import is in progress.
        # Each hook gets a module's name and the module, after every statement that may have defined something.
        self.definition_hooks: list[Callable[[str, ModuleType], None]] = []
        # This gets the location, the cause and any exception of each top-level statement that is skipped.
        self.on_skipped: Callable[[SourceLocation, StudentFailure, BaseException | None], None] = lambda *details: None
        self._original_main_and_argv = sys.modules["__main__"], sys.argv
        sys.argv = student_files[:1] or [""]  # The student's `argparse` must not see the engine's arguments.
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        sys.path.insert(0, str(directory))

    def unload_modules(self, skipped_statements: dict[str, StudentFailure]) -> None:
        """Unload all modules. Later imports skip the statements whose keys are in `skipped_statements`."""
        self._skipped_statements, self._undefined_names, self._is_host_listening = skipped_statements, {}, True
        for name in self._module_files:
            if getattr(sys.modules.get(name), "__loader__", None) is self:
                del sys.modules[name]
                package, _, attribute = name.rpartition(".")
                if package in sys.modules:
                    vars(sys.modules[package]).pop(attribute, None)

    def close(self) -> None:
        """Unload all modules, and restore the import system."""
        self.unload_modules({})
        sys.modules["__main__"], sys.argv = self._original_main_and_argv
        sys.meta_path.remove(self)
        sys.path.remove(str(self._directory))

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Return the spec of the module `name`, or None if it is not among the files."""
        if name == "tqdm.notebook":
            return spec_from_file_location(name, Path(__file__).with_name("tqdm_notebook.py"))
        if name not in self._module_files:
            if name in SLOW_LIBRARIES and self._is_host_listening:
                self._notify("library_imported", name)
            return None
        file = self._directory / self._module_files[name]
        spec = ModuleSpec(name, self, origin=str(file))  # type: ignore[arg-type]
        spec.has_location = True
        spec.submodule_search_locations = [str(file.parent)] if file.stem == "__init__" else None
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Let the import system create the module for `spec`."""

    def exec_module(self, module: ModuleType) -> None:
        """Execute the file of `module`."""
        name = module.__name__
        file = self._module_files[name]
        if file in self._compiled_modules:
            exec(marshal.loads(self._compiled_modules[file]), vars(module))
            self._call_definition_hooks(name, module)
        elif self._is_running_script or file not in self.compiler.student_files:
            self._execute_file(file, module)
        else:
            self.import_depth += 1
            try:
                for statement in self._prepare_module(file, module):
                    self._execute_or_skip(statement, module)
                    self._call_definition_hooks(name, module)
            finally:
                self.import_depth -= 1
                self._notify("statement_started", None, None, False)

    def run_script(self, file: str, argv: list[str]) -> None:
        """Run `file` with `argv` as Python would, except that the failures of `_is_skippable` do not end it."""
        self._is_running_script = True
        module = sys.modules["__main__"] = ModuleType("__main__")
        module.__file__ = str(self._directory / file)
        sys.argv = [file, *argv]
        self._execute_file(file, module)
        if self._script_failures and not self.has_stepped:  # One of them was the training: most likely the deepest.
            _, failure = max(reversed(self._script_failures), key=lambda entry: entry[0])
            raise ExplainedError(failure)

    def explain_error(self, error: BaseException) -> StudentFailure:
        """Return the failure to report for `error`."""
        return explain_error(error, self.compiler, self._undefined_names)

    def is_provided_module(self, name: str) -> bool:
        """Return whether the module `name` is one of the course's scripts."""
        return self._module_files.get(name) in self._compiled_modules

    def _call_definition_hooks(self, name: str, module: ModuleType) -> None:
        for hook in self.definition_hooks:
            hook(name, module)

    def _prepare_module(self, file: str, module: ModuleType) -> list[CompiledStatement]:
        """Give `module` the names that notebooks have without an import, and return the statements of `file`."""
        vars(module)["display"] = lambda *values, **options: None
        return self.compiler.get_statements(file)

    def _execute_file(self, file: str, module: ModuleType) -> None:
        statements = self._prepare_module(file, module)
        is_notebook = self.compiler.get_source_file(file).endswith(".ipynb")
        if not is_notebook:  # Python reports a script's syntax errors before it runs anything.
            statements = sorted(statements, key=lambda statement: isinstance(statement.code, CodeType))
        for statement in statements:
            try:
                _execute_statement(statement, module)
                self._call_definition_hooks(to_module_name(file), module)
            except Exception as error:
                failure = self.explain_error(error)
                if not self._is_skippable(error, failure, is_notebook):
                    raise
                self._script_failures.append((len(self.compiler.locate_traceback(error)), failure))
                self._record_skip(statement, failure, error)

    def _is_skippable(self, error: Exception, failure: StudentFailure, is_notebook: bool) -> bool:
        """Return whether a run continues after a top-level statement raised `error`.

        Before training starts, such a statement may be a notebook's scratch cell, a magic in a script that Jupyter
        exported, or a use of a library that the grader lacks, such as `google.colab`.
        """
        if is_notebook and isinstance(error, ExplainedError):
            return True
        if self.has_stepped or not self._is_running_script:
            return False
        if is_notebook or isinstance(error, ModuleNotFoundError):
            return True
        return isinstance(error, NameError) and bool(failure.blocker)

    def _record_skip(self, statement: CompiledStatement, cause: StudentFailure, error: BaseException | None) -> None:
        self._undefined_names |= dict.fromkeys(statement.names, cause)
        self.on_skipped(statement.location, cause, error)

    def _execute_or_skip(self, statement: CompiledStatement, module: ModuleType) -> None:
        node, namespace = statement.node, vars(module)
        key = f"{statement.location}:{getattr(node, 'col_offset', 0)}"
        if key in self._skipped_statements:
            self._record_skip(statement, self._skipped_statements[key], None)
            return
        if not _is_constant_time(node):
            is_import = isinstance(node, ast.Import | ast.ImportFrom)
            self._notify("statement_started", key, to_builtins(statement.location), is_import)
        previous_values = {name: namespace[name] for name in statement.names if name in namespace}
        try:
            _execute_statement(statement, module)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            failure = self.explain_error(error)
            must_run_again = _has_definitions(node)  # It may have made some before it failed.
            if not must_run_again:
                namespace.update(previous_values)  # Such as the loop variable of an aborted hyperparameter sweep.
            self._notify("statement_failed", key, to_builtins(failure), must_run_again)
            self._record_skip(statement, failure, error)


def _execute_statement(statement: CompiledStatement, module: ModuleType) -> None:
    if isinstance(statement.code, StudentFailure):
        raise ExplainedError(statement.code)
    exec(statement.code, vars(module))


def _has_definitions(node: ast.stmt | SyntaxError) -> bool:
    descendants = ast.walk(node) if isinstance(node, ast.stmt) else ()
    return any(isinstance(descendant, ast.FunctionDef | ast.ClassDef | ast.alias) for descendant in descendants)


def _is_constant_time(node: ast.stmt | SyntaxError) -> bool:
    if isinstance(node, ast.FunctionDef):
        return not node.decorator_list and all(isinstance(default, ast.Constant) for default in node.args.defaults)
    return isinstance(node, ast.Assign | ast.Expr) and isinstance(node.value, ast.Constant)
