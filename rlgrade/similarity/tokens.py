"""Converts code into tokens that renaming, comments and layout do not change. The code need not be valid Python."""

import builtins
import hashlib
import keyword
import re
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rlgrade import source
from rlgrade.submissions.filenames import is_settings_file
from rlgrade.submissions.kit_files import normalize_content

_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*|\\\n)
    | (?P<string>[rRbBfFuU]{0,2}(?:
        (?P<triple>'{3}|"{3}) (?:\\.|.)*? (?:(?P=triple)|\Z)
        | '(?:\\.|[^'\\\n])*+'? | "(?:\\.|[^"\\\n])*+"?))
    | (?P<name>[^\W\d]\w*)(?P<called>(?=\())?
    | \.?\d[\w.]* | [-+*/<>=!]=|\*\*|// | \n | \S""",
    re.VERBOSE | re.DOTALL,
)
_KEYWORDS, _BUILTINS = frozenset([*keyword.kwlist, "self"]), frozenset(dir(builtins))
_VARIABLE, _STRING = "<variable>", "<string>"

StatementSet = frozenset[tuple[str, ...]]


class SourceLine(NamedTuple):
    file: str
    cell: int
    number: int
    text: str


@dataclass(frozen=True)
class TokenizedCode:
    """A submission's code. `token_ids` and each array have one entry for each token."""

    lines: list[SourceLine]
    token_ids: tuple[int, ...]
    line_indices: np.ndarray  # Into `lines`.
    statement_hashes: np.ndarray  # Computed without parentheses, which formatters move.
    is_provided: np.ndarray  # Whether the course provided the token's statement.
    statement_lengths: dict[int, int]  # The token count of each statement that the student wrote, by its hash.


def extract_statements(files: Mapping[str, bytes], data_files: Collection[str] = ()) -> StatementSet:
    """Return the tokens of each statement in `files`. `data_files` are included although they are not code."""
    return frozenset(tokens for _, _, text in _iter_texts(files, data_files) for tokens, _ in _iter_statements(text))


def tokenize_files(
    files: Mapping[str, bytes], provided: StatementSet, data_files: Collection[str] = ()
) -> TokenizedCode:
    """Tokenize `files`, and flag the `provided` statements. `data_files` are included although they are not code."""
    lines: list[SourceLine] = []
    rows: list[tuple[int, int, int, bool]] = []
    statement_lengths = {}
    for name, cell, text in _iter_texts(files, data_files):
        for tokens, line_indices in _iter_statements(text):
            statement_hash = hash(tuple(token for token in tokens if token not in ("(", ")")))
            is_provided = tokens in provided
            for token, index in zip(tokens, line_indices, strict=True):
                rows.append(
                    (zlib.crc32(token.encode(errors="replace")), len(lines) + index, statement_hash, is_provided)
                )
            if not is_provided:
                statement_lengths[statement_hash] = len(tokens)
        lines += (SourceLine(name, cell, number, line) for number, line in enumerate(text.split("\n"), 1))
    token_ids, indices, hashes, flags = np.array(rows, np.int64).reshape(-1, 4).T
    return TokenizedCode(lines, tuple(token_ids.tolist()), indices, hashes, flags.astype(bool), statement_lengths)


def _iter_texts(files: Mapping[str, bytes], data_files: Collection[str]) -> Iterator[tuple[str, int, str]]:
    """Yield the file name, the cell number and the text of everything in `files` that is compared."""
    for name in sorted(files):
        if name in data_files and is_settings_file(name):
            yield name, 0, normalize_content(name, files[name]).decode(errors="replace")
        elif name in data_files:
            numbers = ", ".join(map(str, hashlib.sha512(files[name]).digest()))
            yield name, 0, f"# These numbers are a hash of the whole file.\n{numbers}"
        with suppress(SyntaxError):
            cells = source.read_code_cells(name, files[name]) if name.endswith(source.CODE_SUFFIXES) else {}
            yield from ((name, cell, text) for cell, text in cells.items())


def _iter_statements(text: str) -> Iterator[tuple[tuple[str, ...], list[int]]]:
    """Yield the tokens of each logical line of `text` that is not a docstring, and the line index of each token."""
    tokens: list[str] = []
    line_indices: list[int] = []
    depth = line_index = 0
    for match in _TOKEN.finditer(text + "\n\nclass"):
        token = match[0]
        if token in ("def", "class") or (token == "\n" and not depth):  # An unclosed bracket ends at a definition.
            if tokens and tokens != [_STRING]:
                yield tuple(tokens), line_indices
            tokens, line_indices, depth = [], [], 0
        if token in ("(", "[", "{"):
            depth += 1
        elif token in (")", "]", "}"):
            depth = max(0, depth - 1)
            if tokens[-1:] == [","]:
                del tokens[-1], line_indices[-1]
        if token != "\n" and not match["comment"]:
            tokens.append(_normalize_token(match, tokens))
            line_indices.append(line_index)
        line_index += token.count("\n")


def _normalize_token(match: re.Match[str], preceding: list[str]) -> str:
    """Mask what a copier can change: strings, and names other than keywords, built-ins and others' attributes."""
    name = match["name"]
    if not name:
        return _STRING if match["string"] else match[0]
    if preceding[-1:] == ["."]:
        return _VARIABLE if preceding[-2:-1] == ["self"] else name
    return name if name in _KEYWORDS or (name in _BUILTINS and match["called"] is not None) else _VARIABLE
