"""Converting a notebook cell to plain Python while preserving its line numbers.

IPython's own transformer drops and joins lines, and moves the code of `%%time` and `%time` into a string.
"""

import re
from itertools import zip_longest

from rlgrade.source import DO_NOT_LOAD_PATTERN

_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(\w*)")
_WRAPPER_MAGICS = {"time", "capture", "prun", "debug", "memit"}  # They run the cell's body as Python.
_ASSIGNMENT_PREFIX = r"(?P<indent>[ \t]*+)(?P<target>[\w.,\[\] ]+=[ \t]*+)?"
_TIME_MAGIC = re.compile(_ASSIGNMENT_PREFIX + r"%time[ \t]+(?=[^\s#])")
_LINE_MAGIC = re.compile(
    _ASSIGNMENT_PREFIX
    + r"(?:%run[ \t]+(?:-\w[ \t]+)?(?:\./)?(?P<script>[^\W\d]\w*)\.(?:py|ipynb)\b|[%!?]|[\w.*]++\?\??[ \t]*$"
    r"|(?:pip|conda|cd|ls|mkdir|cat)[ \t]+(?!(?:in|is|if|and|or|not)\b)[\w/~])(?:\\\n|.)*+",
    re.MULTILINE,
)
_POSSIBLE_MAGIC = re.compile(r"[%!?]|^[ \t]*(?:pip|conda|cd|ls|mkdir|cat)[ \t]", re.MULTILINE)
# The tokens that decide where a statement ends: comments, strings, continuations, brackets and newlines.
_TOKEN = re.compile(
    r"""#.*|(?P<long>"{3}|'{3})(?:(?!(?P=long))(?s:\\?.))*+(?P=long)?"""
    r"""|(?P<short>["'])(?:(?!(?P=short))(?:\\\n|\\?.))*+(?P=short)?|\\\n|[()\[\]{}\n]"""
)
_DEPTH_CHANGES = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
# These only display something, or change files and libraries, whose absence raises an error of its own.
_INERT_MAGICS = (
    "html|javascript|js|markdown|latex|svg|writefile|file|matplotlib|pip|conda|load_ext|reload_ext|autoreload|config"
    "|tensorboard|tensorflow_version|cd|ls|pwd|mkdir|cat|whos?|" + "|".join(sorted(_WRAPPER_MAGICS))
)
_EXECUTABLE_MAGIC = re.compile(
    rf"[\w.,\[\] ]+=[ \t]*[%!]|![ \t]*i?python(?!\S*[ \t]+-(?:m pip|-version|V))|%%(?!(?:{_INERT_MAGICS})\b)"
    rf"|%(?:prun|debug|memit|(?!(?:{_INERT_MAGICS})\b)\w)"
)


def strip_magics(text: str) -> str:
    """Remove magics and shell commands from the cell `text`, but keep the Python that they run in its namespace."""
    cell_magic = _CELL_MAGIC.match(text)
    if DO_NOT_LOAD_PATTERN.search(text) or (cell_magic and cell_magic[1] not in _WRAPPER_MAGICS):
        return ""
    if indent := re.match(r"(?:[ \t]*(?:#.*|%%.*)?\n)*+([ \t]+)\S", text):
        text = re.sub(f"(?m)^{indent[1]}", "", text)
    if not _POSSIBLE_MAGIC.search(text):
        return text
    chunks, start = [], 0
    while start < len(text):
        if magic := _TIME_MAGIC.match(text, start):
            chunks.append(magic["indent"] + (magic["target"] or ""))
            start = magic.end()
        elif magic := _LINE_MAGIC.match(text, start):
            replacement = "pass" if magic["indent"] else ""
            if magic["script"]:
                replacement = f"from {magic['script']} import *"
            chunks.append(magic["indent"] + replacement + "\n" * magic[0].count("\n"))
            start = magic.end()
        end = _find_statement_end(text, start)
        chunks.append(text[start:end])
        start = end
    return "".join(chunks)


def find_executable_magics(text: str) -> list[tuple[int, str]]:
    """Return the number and text of each line of the cell `text` that `strip_magics` removes, and that runs code."""
    if DO_NOT_LOAD_PATTERN.search(text):
        return []
    lines, python_lines = text.split("\n"), strip_magics(text).split("\n")
    if (magic := _CELL_MAGIC.match(text)) and magic[1] not in _WRAPPER_MAGICS:
        lines = lines[: magic[0].count("\n") + 1]
    pairs = enumerate(zip_longest(lines, python_lines, fillvalue=""), 1)
    removed = [(number, line.strip()) for number, (line, python) in pairs if python.strip() in ("", "pass")]
    return [(number, line) for number, line in removed if _EXECUTABLE_MAGIC.match(line)]


def _find_statement_end(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += _DEPTH_CHANGES.get(token[0], 0)
        if token[0] == "\n" and depth <= 0:
            return token.end()
    return len(text)
