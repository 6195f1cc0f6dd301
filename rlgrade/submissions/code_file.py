"""One script or notebook, and the facts that static analysis gives about it."""

import ast
import json
import re
from enum import IntEnum
from functools import cached_property, lru_cache

from rlgrade import source
from rlgrade.model.bundle import Bundle
from rlgrade.model.job_results import SourceLocation
from rlgrade.submissions.filenames import normalize_filename
from rlgrade.submissions.magics import strip_magics
from rlgrade.submissions.notebook import NotebookCell, build_code_notebook, read_cells
from rlgrade.submissions.tree import OUT_OF_MEMORY, UnreadableError
from rlgrade.text import decode_text, sanitize_text

MAX_CODE_BYTES = 500_000
MIN_SIMILARITY = 0.5  # The fraction of a starter's names by which a renamed file is recognized.
LFS_POINTER = b"version https://git-lfs"
_DEFINITION = re.compile(r"^(?:def|class)[ \t]+(\w+)", re.MULTILINE)
_ASSIGNMENT = re.compile(r"^(\w+)[ \t]*=", re.MULTILINE)
_HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)
_STRING_LITERAL = re.compile(r"""(?P<quote>["'])(?P<text>[^"'\n]{1,200})(?P=quote)""")
_STUB = 'raise NotImplementedError("TODO'
_NOTEBOOK_SIGNATURE = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"(?:cells|nbformat|metadata)"\s*:')
# How other formats start that students save under the name of a script or a notebook.
_OTHER_SIGNATURES = {
    re.escape(LFS_POINTER): "it is a Git LFS pointer, and not the file itself",
    rb'https?://|\[InternetShortcut|\{[^{}]{0,500}"(?:doc_id|resource_id|url)"\s*:': "it is a link to a file elsewhere",
    rb"\{\\rtf|PK\x03\x04|\xd0\xcf\x11\xe0|%PDF": "it is a document or an archive, and not plain text",
    rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|\?xml|head|meta)": "it is a web page",
}


class EditProgress(IntEnum):
    """How much a file differs from its skeleton."""

    EMPTY = 0
    SKELETON = 1
    STUBS_REMAIN = 2  # Edited, but it still has every stub.
    IMPLEMENTED = 3


class CodeFile:
    """The script or notebook at `path` with the contents `data`. An unreadable file has a `read_error`.

    A Markdown or raw cell counts as code if it defines one of `required_names` and no code cell does.
    """

    def __init__(self, path: str, data: bytes, required_names: frozenset[str] = frozenset()) -> None:
        self.path, self.data = path, data
        self.is_notebook = is_notebook(path, data)
        self.cells: list[NotebookCell] = []
        self.cell_sources: dict[int, str] = {}  # Plain Python by cell number. A script has only cell 0.
        self.retyped_cells: list[int] = []  # The numbers of the Markdown and raw cells that count as code.
        self.read_error = ""
        try:
            self._read_sources(required_names)
        except (UnreadableError, source.NotebookError) as error:
            self.read_error = str(error)
        except MemoryError:
            self.read_error = OUT_OF_MEMORY
        except SyntaxError:
            self.read_error = "Python cannot decode it. Save it as UTF-8"
        if self.read_error and not self.is_notebook:  # Its definitions can still identify it.
            self.cell_sources = {0: decode_text(path, data[: 2 * MAX_CODE_BYTES], "ignore")}

    def _read_sources(self, required_names: frozenset[str]) -> None:
        if not _NOTEBOOK_SIGNATURE.match(self.data):
            for signature, cause in _OTHER_SIGNATURES.items():
                if re.match(signature, self.data):
                    raise UnreadableError(cause)
        if self.is_notebook:
            self.cells = read_cells(self.data)
        elif not json.detect_encoding(self.data).startswith("utf-8"):
            raise UnreadableError("it is saved as UTF-16, which Python cannot read. Save it as UTF-8")
        size = sum(len(cell.text) for cell in self.cells if cell.is_code) if self.is_notebook else len(self.data)
        if size > MAX_CODE_BYTES:
            raise UnreadableError(f"the limit for the code in one file is {MAX_CODE_BYTES // 1000} kB")
        if not self.is_notebook:
            self.cell_sources = source.read_code_cells("script.py", self.data)
            return
        cells = dict(enumerate(self.cells, 1))
        sources = {number: strip_magics(cell.text) for number, cell in cells.items() if cell.is_code}
        undefined_names = required_names.difference(*map(_DEFINITION.findall, sources.values()))
        for number, cell in cells.items():
            may_be_code = not cell.is_code and "```" not in cell.text and size + len(cell.text) <= MAX_CODE_BYTES
            if may_be_code and undefined_names.intersection(_DEFINITION.findall(cell.text)):
                sources[number] = strip_magics(cell.text)
                size += len(cell.text)
                self.retyped_cells.append(number)
        self.cell_sources = dict(sorted(sources.items()))

    @cached_property
    def text(self) -> str:
        """All of the code."""
        return "\n".join(self.cell_sources.values())

    @cached_property
    def prose(self) -> str:
        """The text of the Markdown and raw cells."""
        return "\n".join(cell.text for cell in self.cells if not cell.is_code)

    @cached_property
    def statements(self) -> list[source.TopLevelStatement]:
        """The top-level statements, including those with a syntax error."""
        return [] if self.read_error else source.parse_statements(*self._code_only_file)

    @cached_property
    def nodes(self) -> list[ast.stmt]:
        """The syntax trees of the valid top-level statements."""
        return [statement.node for statement in self.statements if isinstance(statement.node, ast.stmt)]

    @cached_property
    def syntax_errors(self) -> list[str]:
        """The message of each syntax error, with its location."""
        return [
            f"{self.get_location(statement.cell, error.lineno or 1)}: {sanitize_text(error.msg, 200)}"
            for statement in self.statements
            if isinstance(error := statement.node, SyntaxError)
        ]

    @cached_property
    def conflict_location(self) -> SourceLocation | None:
        """The first merge conflict marker, if the file has one and has a syntax error."""
        for cell, text in self.cell_sources.items():
            marker = source.CONFLICT_MARKER_PATTERN.search(text)
            if marker and self.syntax_errors:
                return self.get_location(cell, text.count("\n", 0, marker.start()) + 1)
        return None

    @cached_property
    def defined_names(self) -> frozenset[str]:
        """The top-level functions and classes. They are found without parsing, and so despite syntax errors."""
        return frozenset(_DEFINITION.findall(self.text))

    @cached_property
    def imports(self) -> list[tuple[str, SourceLocation]]:
        """Each module name that an import could refer to. Relative names keep their dots."""
        with_calls = "import_module" in self.text or "__import__" in self.text
        return [
            (sanitize_text(module, 100), self.get_location(statement.cell, line))
            for statement in self.statements
            if isinstance(statement.node, ast.stmt)
            for module, line in source.find_imports(statement.node, with_calls)
        ]

    def get_location(self, cell: int, line: int) -> SourceLocation:
        """Return the location of `line` of `cell` in this file."""
        return SourceLocation(file=self.path, cell=cell, line=line)

    def to_bytes(self, name: str) -> bytes:
        """Return only the code, as a notebook or a script according to the suffix of `name`."""
        if name.endswith(".ipynb"):
            return build_code_notebook({number or 1: text for number, text in self.cell_sources.items()})
        return self.text.encode() if self.is_notebook else self.data

    def measure_similarity(self, skeleton: "CodeFile") -> float:
        """Return the fraction of `skeleton`'s names or headings that this file has, or 0 below MIN_SIMILARITY."""
        if skeleton.defined_names:
            pairs = [(self.defined_names, skeleton.defined_names)]
        else:
            pairs = [(self._assigned_names, skeleton._assigned_names)]
        if self.is_notebook:
            pairs.append((self._headings, skeleton._headings))
        fraction = max(len(actual & expected) / (len(expected) or 1) for actual, expected in pairs)
        return fraction if fraction >= MIN_SIMILARITY else 0

    def measure_progress(self, skeleton: "CodeFile") -> EditProgress:
        """Return how much this file differs from `skeleton`."""
        if self.read_error or not (self.statements or self.prose.strip()):
            return EditProgress.EMPTY
        if self.has_same_content(skeleton):
            return EditProgress.SKELETON
        has_redefinition = len(_DEFINITION.findall(self.text)) > len(self.defined_names)
        if 0 < skeleton.text.count(_STUB) <= self.text.count(_STUB) and not has_redefinition:
            return EditProgress.STUBS_REMAIN
        return EditProgress.IMPLEMENTED

    def has_same_code(self, other: "CodeFile") -> bool:
        """Return whether the code of `other` differs from this file's only in comments and layout."""
        if self.read_error or other.read_error:
            return self.data == other.data
        if self.text == other.text:
            return True
        return self._normalized_code == other._normalized_code and not (self.syntax_errors or other.syntax_errors)

    def has_same_content(self, other: "CodeFile") -> bool:
        """Return whether `other` has the same code and the same prose."""
        return self.has_same_code(other) and self.prose.split() == other.prose.split()

    @cached_property
    def _code_only_file(self) -> tuple[str, bytes]:
        name = "file.ipynb" if self.is_notebook else "file.py"
        return name, self.to_bytes(name)

    @cached_property
    def _normalized_code(self) -> bytes:
        return source.normalize_code(*self._code_only_file)

    @cached_property
    def _assigned_names(self) -> frozenset[str]:
        return frozenset(_ASSIGNMENT.findall(self.text))

    @cached_property
    def _headings(self) -> frozenset[str]:
        return frozenset(heading.strip() for heading in _HEADING.findall(self.prose))


def is_notebook(path: str, data: bytes) -> bool:
    """Return whether the file at `path` is a notebook, by its name or by its contents `data`."""
    return normalize_filename(path).endswith(".ipynb") or bool(_NOTEBOOK_SIGNATURE.match(data))


@lru_cache(256)
def parse_course_file(name: str, data: bytes) -> CodeFile:
    """Return `CodeFile(name, data)` from a cache, so that a course's file is parsed once for the whole class."""
    return CodeFile(name, data)


def get_skeleton(bundle: Bundle, name: str) -> CodeFile:
    """Return the skeleton of the required file `name` in `bundle`. It is empty if there is none."""
    return parse_course_file(name, bundle.skeleton.get(name, b""))


def find_string_literals(text: str) -> list[str]:
    """Return the short string literals in the code `text`, with backslashes replaced by slashes."""
    return [re.sub(r"\\+", "/", match["text"]) for match in _STRING_LITERAL.finditer(text)]
