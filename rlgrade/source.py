"""Parsing scripts and notebooks into top-level statements, without executing them."""

import ast
import io
import json
import re
import tokenize
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

CODE_SUFFIXES = (".py", ".ipynb")
SETTINGS_SUFFIXES = (".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".gin", ".properties", ".env")
CONFIG_SUFFIXES = (*SETTINGS_SUFFIXES, ".json")  # JSON may also hold data.
# What a skeleton has instead of solution code, and instead of a written answer.
STUB_PATTERN = re.compile(r'\s*raise NotImplementedError\("TODO: (.*)"\)\s*')
ANSWER_PLACEHOLDER = "*Your answer here.*"
# Checks and training skip a cell that has this tag, or a comment that starts with it.
DO_NOT_LOAD = "do-not-load"
DO_NOT_LOAD_PATTERN = re.compile(rf"^# ?{DO_NOT_LOAD}\b", re.MULTILINE)
CONFLICT_MARKER_PATTERN = re.compile(r"^<{7}(?: .*)?$", re.MULTILINE)
MAX_JSON_VALUES = 10_000_000  # Per notebook. A parsed value takes up to 100 bytes.
_MAX_SYNTAX_ERRORS = 20
_PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)
_STATEMENT_START = re.compile(r"(?!(?:else|elif|except|finally)\b)[^\s#)\]}]")
_DEFINITION = re.compile(r"^(?:(?:async\s+)?def|class)\s+(\w+)|^(\w+)\s*=", re.MULTILINE)
BLOCK_FIELDS = ("body", "handlers", "orelse", "finalbody", "cases")  # The AST fields that hold nested statements.


class NotebookError(ValueError):
    """A file is not a readable notebook. The message is a clause that starts with "it"."""


@dataclass(frozen=True)
class TopLevelStatement:
    """A top-level statement, or a range of lines with a syntax error."""

    cell: int  # 1-based over all of a notebook's cells; 0 in a script.
    line: int
    node: ast.stmt | SyntaxError
    unparsed_names: tuple[str, ...] = ()  # The names that the lines with the syntax error appear to define.

    @property
    def bound_names(self) -> set[str]:
        """The global names that the statement binds."""
        return set(self.unparsed_names if isinstance(self.node, SyntaxError) else _iter_bound_names(self.node))


def read_notebook(data: bytes) -> dict[str, Any]:
    """Parse the notebook `data`. In the result, `cells` is a list of dicts. Raises NotebookError."""
    if sum(map(data.count, (b",", b"[", b"{"))) > MAX_JSON_VALUES:
        raise NotebookError(f"it has more than {MAX_JSON_VALUES:,} JSON values. Clear its longest outputs")
    try:
        notebook = as_dict(json.loads(data, strict=False))
    except json.JSONDecodeError as error:
        if CONFLICT_MARKER_PATTERN.match(error.doc.replace("\r", " "), error.pos):
            raise NotebookError(f"it has the markers of a merge conflict (line {error.lineno})") from None
        raise NotebookError(f"it is not valid JSON (line {error.lineno}). Save it again from Jupyter") from None
    except (ValueError, RecursionError):
        notebook = {}
    if "worksheets" in notebook:
        notebook = _upgrade_version_3(notebook)
    if not isinstance(notebook.get("cells"), list):
        raise NotebookError("it is not a notebook. Save it again from Jupyter")
    return notebook | {"cells": [as_dict(cell) for cell in notebook["cells"]]}


def join_source(value: object) -> str:
    """Return the text of `value`, which a notebook stores as a string or a list of lines."""
    lines = value if isinstance(value, list) else [value]
    text = "".join(line for line in lines if isinstance(line, str))
    return text.encode(errors="replace").decode().replace("\r\n", "\n")  # JSON allows lone surrogates.


def as_dict(value: object) -> dict[str, Any]:
    """Return the untrusted JSON `value` if it is a dict, and otherwise an empty dict."""
    return value if isinstance(value, dict) else {}


def get_cell_code(cell: dict[str, Any]) -> str:
    """Return the source of `cell`. A DO_NOT_LOAD tag is repeated as a comment, because editors drop tags."""
    text, tags = join_source(cell.get("source")), as_dict(cell.get("metadata")).get("tags")
    if not (isinstance(tags, list) and DO_NOT_LOAD in tags) or DO_NOT_LOAD_PATTERN.search(text):
        return text
    comment = f"# {DO_NOT_LOAD}: checks and training skip this cell."
    if text.lstrip().startswith("%%"):  # A cell magic must come first.
        return f"{text.rstrip()}\n{comment}"
    return f"{comment}\n{text}"


def read_code_cells(name: str, data: bytes) -> dict[int, str]:
    """Return the code in the file `name` by cell number. Raises SyntaxError if a script's `coding:` line is wrong."""
    if name.endswith(".ipynb"):
        cells = enumerate(read_notebook(data)["cells"], 1)
        return {number: join_source(cell.get("source")) for number, cell in cells if cell.get("cell_type") == "code"}
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")  # A `coding:` line ends at either.
    try:
        # Python's import ignores an invalid byte in a comment, but `tokenize` does not.
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data.decode(errors="replace").encode()).readline)
        return {0: data.decode(encoding, "replace")}
    except (SyntaxError, ValueError, LookupError):
        raise SyntaxError("Python cannot decode this file. Save it as UTF-8.", (name, 1, 0, "")) from None


def parse_statements(name: str, data: bytes) -> list[TopLevelStatement]:
    """Parse `data`, the contents of the file `name`. A syntax error affects only the statement that contains it."""
    try:
        sources = read_code_cells(name, data)
    except SyntaxError as error:
        return [TopLevelStatement(0, error.lineno or 1, error, ("*",))]
    with warnings.catch_warnings(action="ignore"):
        return [statement for cell, text in sources.items() for statement in _parse_cell(cell, text)]


def find_imports(root: ast.AST, with_calls: bool = False) -> Iterator[tuple[str, int]]:
    """Yield each module that an import under `root` could refer to, with its line. Relative names keep their dots.

    `with_calls` also finds `import_module("name")`, but is much slower, since it visits every expression.
    """
    for node in ast.walk(root) if with_calls else _walk_statements(root):
        match node:
            case ast.Import():
                yield from ((alias.name, node.lineno) for alias in node.names)
            case ast.ImportFrom():
                package = "." * node.level + (node.module or "")
                prefix = f"{package}." if node.module else package
                yield package, node.lineno
                yield from ((prefix + alias.name, node.lineno) for alias in node.names)
            case ast.Call(
                func=ast.Name(id="__import__" | "import_module") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(name)), *_],
            ):
                yield name, node.lineno


def find_absolute_imports(root: ast.AST) -> list[str]:
    """Return the absolute module names among `find_imports(root)`."""
    return [module for module, _ in find_imports(root) if not module.startswith(".")]


def get_child_blocks(node: ast.AST) -> list[list[ast.AST]]:
    """Return the lists of statements, handlers or cases directly inside the statement `node`."""
    if not (hasattr(node, "body") or isinstance(node, ast.Match)):
        return []
    blocks = (getattr(node, name, None) for name in BLOCK_FIELDS)
    return [block for block in blocks if isinstance(block, list)]


def normalize_code(name: str, data: bytes) -> bytes:
    """Return the code in `data` in a canonical layout, without comments. Only `name`'s suffix is used.

    Two files give the same result only if they have the same syntax tree. A file that is not code is returned as is.
    """
    if not name.endswith(CODE_SUFFIXES):
        return data
    roots = _parse_valid_nodes(name, data)
    for node in (node for root in roots for node in _walk_statements(root)):
        match node:
            case ast.Expr(value=ast.Constant(value=str(text)) as docstring):
                docstring.value = " ".join(text.split())
    try:
        return "\n".join(map(ast.unparse, roots)).encode()
    except _PARSE_ERRORS:  # Python parses deeper nesting and longer numbers than it can unparse.
        return data


def to_calibration_outline(name: str, data: bytes) -> bytes:
    """Return what stored calibrations hash of the file `name`. Different code can share it, unlike `normalize_code`."""
    if not name.endswith(CODE_SUFFIXES):
        return data
    nodes = _parse_valid_nodes(name, data)
    try:
        return re.sub(r"[\s()'\"]", "", "".join(map(ast.unparse, nodes))).encode()
    except _PARSE_ERRORS:
        return data


def to_module_name(path: str) -> str:
    """Return the name under which the file at the relative `path` is imported."""
    return path.rpartition(".")[0].removesuffix("/__init__").replace("/", ".")


def _upgrade_version_3(notebook: dict[str, Any]) -> dict[str, Any]:
    try:
        from nbformat import reader, v4

        worksheets = reader.reads(json.dumps(notebook))["worksheets"]
        return {"cells": [v4.convert.upgrade_cell(cell) for worksheet in worksheets for cell in worksheet["cells"]]}
    except Exception:  # nbformat raises arbitrary exceptions on invalid input, and a kit does not install it.
        raise NotebookError("it is in an old format. Save it again from Jupyter") from None


def _parse_valid_nodes(name: str, data: bytes) -> list[ast.stmt]:
    return [statement.node for statement in parse_statements(name, data) if isinstance(statement.node, ast.stmt)]


def _walk_statements(root: ast.AST) -> Iterator[ast.AST]:
    queue = [root]
    for node in queue:
        yield node
        for block in get_child_blocks(node):
            queue += block


def _parse_cell(cell: int, text: str) -> list[TopLevelStatement]:
    """Parse `text`, blanking the statement around each syntax error until the rest is valid."""
    lines = text.split("\n")
    invalid: list[TopLevelStatement] = []
    while len(invalid) < _MAX_SYNTAX_ERRORS:
        try:
            valid = [TopLevelStatement(cell, node.lineno, node) for node in ast.parse("\n".join(lines)).body]
            return sorted(valid + invalid, key=lambda statement: statement.line)
        except _PARSE_ERRORS as caught:
            if isinstance(caught, MemoryError) and not caught.args:  # The parser's own stack limit has a message.
                raise
            error = caught if isinstance(caught, SyntaxError) else SyntaxError(str(caught) or "nested too deeply")
        error.lineno = error.lineno or next((number for number, line in enumerate(lines, 1) if "\0" in line), 1)
        start, end = _find_statement_bounds(lines, error.lineno)
        names = tuple(defined or assigned for defined, assigned in _DEFINITION.findall("\n".join(lines[start:end])))
        invalid.append(TopLevelStatement(cell, start + 1, error, names))
        lines[start:end] = [""] * (end - start)
    return [TopLevelStatement(cell, invalid[0].line, invalid[0].node, ("*",))]


def _find_statement_bounds(lines: list[str], line_number: int) -> tuple[int, int]:
    """Return the slice bounds in `lines` of the top-level statement, with its decorators, at `line_number`."""
    starts = [
        index
        for index, line in enumerate(lines)
        if _STATEMENT_START.match(line) and not (index and lines[index - 1].startswith("@"))
    ]
    start = max((index for index in starts if index < line_number), default=0)
    return start, min((index for index in starts if index >= line_number), default=len(lines))


def _iter_bound_names(statement: ast.AST) -> Iterator[str]:
    queue = [statement]
    for node in queue:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.stmt | ast.Tuple | ast.List | ast.withitem | ast.ExceptHandler):
            queue += ast.iter_child_nodes(node)
