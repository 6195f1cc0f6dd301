"""Statically finding code that needs a newer Python. Ruff knows the syntax, and Vermin the library names."""

import ast
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec

from rlgrade.model.blockers import Blocker
from rlgrade.model.bundle import Bundle
from rlgrade.source import find_absolute_imports, to_module_name
from rlgrade.submissions.code_file import CodeFile
from rlgrade.text import sanitize_text

PythonVersion = tuple[int, int]
CURRENT_PYTHON: PythonVersion = sys.version_info[:2]
_MAX_REPORTED = 5
_NEWEST_PYTHON = (3, 15)  # The newest that the lowest allowed Ruff knows.
_STACK_OVERFLOW_CODES = (-signal.SIGABRT, -signal.SIGSEGV, 0xC00000FD)  # The last is on Windows.
_ABSENCE_ERRORS = {"ImportError", "ModuleNotFoundError", "AttributeError"}
_CATCH_ALL_ERRORS = {"Exception", "BaseException"}
_FEATURE_TESTS = {"version_info", "hasattr", "find_spec", "TYPE_CHECKING", "platform"}


def find_python_blockers(
    bundle: Bundle, files: Mapping[str, CodeFile], python: PythonVersion = CURRENT_PYTHON
) -> list[Blocker]:
    """Return one blocker if `python` is too old for `files`, which are keyed by their names in `bundle`'s sandbox."""
    local_modules = list_local_modules([*files, *bundle.provided_files])
    messages: list[str] = []
    for code in files.values():
        messages += _find_newer_syntax(code, python)
        messages += _find_newer_names(code, python, local_modules)
    if not messages:
        return []
    messages = list(dict.fromkeys(messages))[:_MAX_REPORTED]
    return [Blocker("python", " ".join([f"The grader has Python {format_version(python)}.", *messages]))]


def list_local_modules(paths: Iterable[str]) -> set[str]:
    """Return the top-level names under which the files at `paths` are imported."""
    return {to_module_name(path).partition(".")[0] for path in paths}


def format_version(version: Iterable[int]) -> str:
    """Return `version` in the form `3.14`."""
    return ".".join(map(str, version))


def iter_unguarded_nodes(code: CodeFile) -> Iterator[tuple[int, ast.AST]]:
    """Yield each node of `code` with its cell, except under guards such as `except ImportError` or `if hasattr`."""
    for statement in code.statements:
        queue: list[ast.AST] = [] if isinstance(statement.node, SyntaxError) else [statement.node]
        for node in queue:
            if not _is_guard(node):
                yield statement.cell, node
                queue += ast.iter_child_nodes(node)


def _is_guard(node: ast.AST) -> bool:
    match node:
        case ast.If() | ast.IfExp():
            return bool(_collect_names(node.test) & _FEATURE_TESTS)
        case ast.Try():
            return any(_is_absence_handler(handler.type, node.body) for handler in node.handlers)
        case ast.With(items=[ast.withitem(context_expr=manager)]) if "suppress" in _collect_names(manager):
            return _is_absence_handler(manager, node.body)
    return False


def _is_absence_handler(caught: ast.expr | None, body: list[ast.stmt]) -> bool:
    """A catch-all handler counts only if `body` has an import. Otherwise it may wrap all of training."""
    names = _collect_names(caught) if caught else _CATCH_ALL_ERRORS
    has_import = any(isinstance(statement, ast.Import | ast.ImportFrom) for statement in body)
    return bool(names & _ABSENCE_ERRORS) or (has_import and bool(names & _CATCH_ALL_ERRORS))


def _collect_names(expression: ast.expr) -> set[str]:
    nodes = (node for node in ast.walk(expression) if isinstance(node, ast.Name | ast.Attribute))
    return {node.id if isinstance(node, ast.Name) else node.attr for node in nodes}


def _find_newer_syntax(code: CodeFile, python: PythonVersion) -> list[str]:
    """Return the errors that Ruff finds for `python`, on lines where it finds none for the newest Python."""
    if code.read_error or python >= _NEWEST_PYTHON:
        return []
    # A kit installs Ruff only for a Python that is newer than the grader's.
    if python >= CURRENT_PYTHON and not (code.syntax_errors and find_spec("ruff")):
        return []
    with tempfile.TemporaryDirectory() as directory:
        for cell, text in code.cell_sources.items():
            Path(directory, f"{cell}.py").write_bytes(text.encode(errors="replace"))
        errors = _run_ruff(directory, python)
        ordinary_errors = _run_ruff(directory, _NEWEST_PYTHON) if errors else {}
    return [
        f"{code.get_location(cell, line)}: {sanitize_text(message, 200)}."
        for (cell, line), message in errors.items()
        if (cell, line) not in ordinary_errors
    ]


def _run_ruff(directory: str, python: PythonVersion) -> dict[tuple[int, int], str]:
    """Return the syntax errors under `python` in `directory`, which has one file for each cell, by (cell, line)."""
    options = "--isolated --no-cache --no-respect-gitignore --exit-zero --select=E9 --output-format=json"
    command = [sys.executable, "-P", "-m", "ruff", "check", *options.split(), f"--target-version=py3{python[1]}", "."]
    process = subprocess.run(command, cwd=directory, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if process.returncode in _STACK_OVERFLOW_CODES:  # No Python accepts code that is nested so deeply.
        return {}
    process.check_returncode()
    errors = msgspec.json.decode(process.stdout)
    return {(int(Path(error["filename"]).stem), error["location"]["row"]): error["message"] for error in errors}


def _find_newer_names(code: CodeFile, python: PythonVersion, local_modules: Collection[str]) -> Iterator[str]:
    versions = _load_newer_names(python)
    words = set(re.findall(r"\w+", code.text))
    if not any(map(words.issuperset, _split_newer_names(python))):  # This is much faster than visiting every node.
        return
    nodes = list(iter_unguarded_nodes(code))
    aliases: dict[str, str] = {}
    for _, node in nodes:
        aliases |= _get_import_aliases(node)
    for cell, node in nodes:
        for name in _list_used_names(node, aliases):
            if name in versions and name.partition(".")[0] not in local_modules:
                location = code.get_location(cell, getattr(node, "lineno", 1))
                yield f"{location}: `{name}` was added in Python {format_version(versions[name])}."


@cache
def _load_newer_names(python: PythonVersion) -> dict[str, PythonVersion]:
    """Return the standard modules, members and `function(keyword=)` arguments added after `python`."""
    import vermin

    config = vermin.Config()
    versions = vermin.MOD_REQS(config) | vermin.MOD_MEM_REQS(config)
    versions |= {f"{name}({keyword}=)": pair for (name, keyword), pair in vermin.KWARGS_REQS(config).items()}
    return {name: version for name, (_, version) in versions.items() if version and version > python}


@cache
def _split_newer_names(python: PythonVersion) -> list[list[str]]:
    return [re.findall(r"\w+", name) for name in _load_newer_names(python)]


def _get_import_aliases(node: ast.AST) -> dict[str, str]:
    """Return the qualified name of each name that `node` binds, if it is an import."""
    if isinstance(node, ast.ImportFrom) and not node.level:
        return {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    aliases = {}
    if isinstance(node, ast.Import):
        for alias in node.names:
            package = alias.name.partition(".")[0]
            aliases[alias.asname or package] = alias.name if alias.asname else package
    return aliases


def _list_used_names(node: ast.AST, aliases: Mapping[str, str]) -> list[str]:
    """Return the qualified names of the imported objects that `node` uses."""
    match node:
        case ast.Import() | ast.ImportFrom():
            return find_absolute_imports(node)
        case ast.Attribute():
            return [_get_qualified_name(node, aliases)]
        case ast.Name() if "*" in aliases:
            return [aliases["*"].replace("*", node.id)]
        case ast.Call():
            return [f"{_get_qualified_name(node.func, aliases)}({keyword.arg}=)" for keyword in node.keywords]
    return []


def _get_qualified_name(node: ast.expr, aliases: Mapping[str, str]) -> str:
    """A call resolves to its class, so that `Path("runs").walk` is `pathlib.Path.walk`."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute | ast.Call):
        if isinstance(node, ast.Call):
            node = node.func
        else:
            attributes.append(node.attr)
            node = node.value
    if isinstance(node, ast.Name) and node.id in aliases:
        return ".".join([aliases[node.id], *reversed(attributes)])
    return ""
