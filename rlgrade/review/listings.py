"""Code listings, with line numbers and syntax highlighting."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from rlgrade.text import sanitize_text

_MAX_CODE_LENGTH = 200_000
_CONTEXT_LINES = 3


@dataclass(frozen=True)
class ListingLine:
    """One highlighted line. Its `role` is its CSS class."""

    number: int | None  # None for a line that is not in the student's file.
    html: Markup
    role: Literal["", "cited", "added", "removed"] = ""


@dataclass(frozen=True)
class Listing:
    """An excerpt of code with a caption."""

    title: str
    lines: list[ListingLine]


def highlight_code(code: str, language: str) -> Markup:
    """Return `code` as HTML, highlighted if Pygments knows `language`."""
    try:
        lexer = get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return escape(code)
    return Markup(highlight(code, lexer, HtmlFormatter(nowrap=True, classprefix="t-")))


def number_lines(code: str, language: str = "python") -> list[ListingLine]:
    """Return the lines of `code`, highlighted as `language` and numbered from 1."""
    lines = highlight_code(sanitize_text(code, _MAX_CODE_LENGTH), language).removesuffix("\n").split("\n")
    return [ListingLine(number, Markup(line)) for number, line in enumerate(lines, 1)]


def extract_excerpt(code: str, line_number: int) -> list[ListingLine]:
    """Return line `line_number` of `code` with its context."""
    lines = number_lines(code)[max(0, line_number - 1 - _CONTEXT_LINES) : line_number + _CONTEXT_LINES]
    return [replace(line, role="cited") if line.number == line_number else line for line in lines]


def diff_code(original: str, modified: str, line_indices: Collection[int] | None = None) -> list[list[ListingLine]]:
    """Return the hunks from `original` to `modified`: all, or those that touch `line_indices` of `original`."""
    old_lines, new_lines = number_lines(original), number_lines(modified)
    matcher = difflib.SequenceMatcher(None, [line.html for line in old_lines], [line.html for line in new_lines])
    hunks = []
    for opcodes in matcher.get_grouped_opcodes(_CONTEXT_LINES):
        hunk: list[ListingLine] = []
        changed_indices: set[int] = set()
        for operation, old_start, old_end, new_start, new_end in opcodes:
            if operation == "equal":
                hunk += new_lines[new_start:new_end]
                continue
            changed_indices.update([old_start], range(old_start, old_end))
            hunk += (ListingLine(None, line.html, "removed") for line in old_lines[old_start:old_end])
            hunk += (replace(line, role="added") for line in new_lines[new_start:new_end])
        if line_indices is None or changed_indices.intersection(line_indices):
            hunks.append(hunk)
    return hunks


@cache
def get_highlight_css() -> Markup:
    """Return the style sheet for `highlight_code`, in the light and the dark color scheme."""
    light, dark = (HtmlFormatter(style=style, classprefix="t-") for style in ("default", "github-dark"))
    rules = ["@media (prefers-color-scheme: light) {", *light.get_token_style_defs("pre"), "}"]
    rules += ["@media (prefers-color-scheme: dark) {", *dark.get_token_style_defs("pre"), "}"]
    return Markup("\n".join(rules))
