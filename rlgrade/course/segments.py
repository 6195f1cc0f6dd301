"""Splitting a script or one notebook cell at its solution markers: rlgrade's, nbgrader's and otter's."""

import ast
import json
import keyword
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from rlgrade.source import ANSWER_PLACEHOLDER

UNPAIRED_ERROR = "has no matching BEGIN or END"

# Supported markers.
_REGION = r"(?:SOLUTIONS?|HIDDEN[ \t_-]*TESTS?|MARK(?:ING)?[ \t_-]*SCHEME|PROMPT|TEST[ \t_-]*CONFIG|IGNORE)"
_NO_PROMPT = r"[ \t_-]*NO[ \t_-]*PROMPT\b"
_DELIMITER_WORDS = rf"(?:BEGIN|END)[ \t_-]*{_REGION}\b"
_INLINE_DELIMITER = rf"(?i:<!--[ \t]*{_DELIMITER_WORDS}[ \t]*-->)"
_DELIMITER = re.compile(
    rf"{_INLINE_DELIMITER}|^(?!.*{_INLINE_DELIMITER})(?P<indent>[ \t]*)(?P<lead>[^\w\n]*)"
    rf"(?:{_DELIMITER_WORDS}|(?i:{_DELIMITER_WORDS}(?=:|{_NO_PROMPT}|[^\w\n]*$)))(?P<rest>.*)(?P<newline>\n?)",
    re.MULTILINE,
)
_DELIMITER_NAME = re.compile(r"(?P<side>BEGIN|END)[ \t_-]*(?P<region>[A-Z]{4})")
_OTTER_FENCE = r"^```(?:otter)?\s*\n[# \t]*(?:(?:BEGIN|END) (?:QUESTION|ASSIGNMENT)|ASSIGNMENT CONFIG)\b.*?^```\n?"
_OTTER_SETTINGS = re.compile(f"({_OTTER_FENCE})", re.MULTILINE | re.DOTALL | re.IGNORECASE)
_TUNED_VALUE = re.compile(r"(?P<solution>(?P<target>.*?(?:= ?|: )).*?(?P<comma>,?))[ \t]+# SOLUTION: *(?P<initial>.*)")
_LINE_MARKER = re.compile(
    rf"^(?P<code>[ \t]*[^\s#].*?)[ \t]*#+[ \t]*(?P<marker>(?i:SOLUTION(?:{_NO_PROMPT})?)|SEED|IGNORE)[ \t#]*$",
    re.MULTILINE,
)
_AUTOTEST = re.compile(r"[ \t]*#[ \t#]*(?:HASHED[ \t]+)?AUTOTEST\b", re.IGNORECASE)
_ASSIGNMENT_TARGET = re.compile(r"""(?P<first>\w+)[\w.,:\[\]"' ]*=(?!=)""")
_ITEM_KEY = re.compile(r"""\w+ ?= ?(?!=)|(["'])\w+\1: """)
_BLANK_HEADERS = {"if": "if ...:", "elif": "elif ...:", "while": "while ...:", "for": "for _ in ...:", "else": "else:"}
_TOKEN = re.compile(
    r"""(?P<long>"{3}|'{3})(?:\\.|[^\\])*?(?P=long)|(?P<short>["'])(?:\\.|[^\\\n])*?(?P=short)"""
    r"|#[^\n]*|\\\n|[()\[\]{}\n]",
    re.DOTALL,
)
_DEPTH_CHANGES = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)
_LINE = re.compile(r".*\n|.+")

# A line that only resembles a marker is an error, because it may be next to an answer. Uppercase words match anywhere,
# and lowercase ones only in the form of a marker, so `size = 64  # hidden` is an ordinary comment.
_SIDE = r"(?:BEGIN|START|END|STOP)S?"
_GAP = r"[ \t_:-]*"
_ANSWER_WORD = r"(?:SOL(?:N|[UT][A-Z]*)?|ANSWERS?|HID+EN[ \t_-]*TESTS?|MARK(?:ING)?[ \t_-]*SCHEME)"
_PRIVATE_WORD = (
    r"(?:HID+EN|HIDE|SECRET|PRIVATE|INSTRUCTORS?|TEACHER|STAFF|RUBRIC|REMOVE|STRIP|PLUGIN|TEST CONFIG|IGNORE)"
)
_COMMENT = r"(?:#|//|%|<!--|/\*|===)[ \t#=*<>\[{-]*"
_END_OF_WORD = r"(?![A-Za-z])"

_SUSPECT_IN_ANY_TEXT = [
    rf"\b{_SIDE}{_GAP}(?:OF{_GAP})?(?:SOLUTION|HIDDEN TEST|MARK SCHEME)",
    rf"(?:^[ \t]*|{_COMMENT}){_SIDE}{_GAP}(?:OF{_GAP})?(?:{_ANSWER_WORD}|{_PRIVATE_WORD}){_END_OF_WORD}",
    rf"(?i:{_COMMENT}(?:BEGIN|END){_GAP}{_ANSWER_WORD}{_END_OF_WORD})",
    rf"(?i:{_COMMENT}(?:{_SIDE}{_GAP}(?:OF{_GAP})?{_ANSWER_WORD}|{_ANSWER_WORD}{_GAP}{_SIDE})(?: HERE)?\W*$)",
    r"^[ \t]*#[ \t]*(?:(?:BEGIN|END) (?:QUESTION|TESTS)|ASSIGNMENT CONFIG)[ \t]*$",
    r"^[ \t]*(?:###|===)[ \t#=]*BEGIN (?!DO NOT MODIFY|YOUR|CODE)[A-Z]",
    r"(?:#|//|<!--)[ \t]*SOLUTIONS?\b",
    r"(?i:[^\s#][ \t]+#+[ \t]*solution[ \t]*(?::|$|no[ \t_-]*prompt))",
    r"#[ \t]*(?:HIDDEN|SEED|IGNORE)[ \t#]*$",
    r"(?i:##[ \t]*hidden[ \t]*tests?[ \t]*##)",
    r"#[ \t]*(?:HASHED[ \t]+)?AUTOTEST\b",
    r"^[ \t]*(?:\*\*|__|<strong>|<b>)SOLUTION\b",
    r"^[ \t]*```otter",
    r"""nbgrader.*["']solution["']: *[Tt]rue""",
]
_SUSPECT_IN_CODE = [  # In prose, `#` starts a heading.
    r"#[ \t]*HIDDEN[ \t_-]*TEST",
    r"(?i:#[ \t]*hidden[ \t_-]*tests?\W*$)",
    r"(?i:^[ \t]*assert\b.*#[ \t]*hidden\W*$)",
    r"(?i:^[ \t]*#+[ \t]*solution(?:[ \t_-]*no[ \t_-]*prompt)?\W*$)",
]
_SUSPECT_PROSE = re.compile("|".join(_SUSPECT_IN_ANY_TEXT))
_SUSPECT_CODE = re.compile("|".join(_SUSPECT_IN_ANY_TEXT + _SUSPECT_IN_CODE))
# A fast prefilter: every marker has one of these words, and most data files have none.
_MARKER_WORD = re.compile("sol|begin|start|end|stop|hidden|seed|ignore|autotest|otter|config")


@dataclass(frozen=True)
class Segment:
    """A part of a marked text, with its replacements in the skeleton and in the plain solution.

    Students write an "answer" and tune a "value". "other" is any other marker. An invalid one has an `error`.
    """

    kind: Literal["plain", "answer", "value", "other"]
    source: str
    skeleton: str
    solution: str
    error: str = ""
    line: int = 1


def split_segments(text: str, is_prose: bool) -> list[Segment]:
    """Return the segments of `text`, which is Python code unless `is_prose`."""
    if not _MARKER_WORD.search(text.lower()):
        return [Segment("plain", text, text, text)]
    segments = list(_split_regions(text, is_prose))
    if not is_prose and not all(segment.skeleton for segment in segments):
        segments = _fill_empty_blocks(_fill_empty_blocks(segments, "skeleton"), "solution")
    line = 1
    for index, segment in enumerate(segments):
        segments[index] = replace(segment, line=line)
        line += segment.source.count("\n")
    return segments


def make_stub(hint: str = "") -> str:
    """Return the statement that replaces an answer in the skeleton, with `hint` as its message."""
    message = json.dumps(f"TODO: {hint or 'write this part'}", ensure_ascii=False)
    return f"raise NotImplementedError({message})"


def quote_first_line(source: str) -> str:
    """Return the first line of `source` in backticks, for a message."""
    return f"`{source.strip().partition('\n')[0][:100]}`"


def _split_regions(text: str, is_prose: bool) -> Iterator[Segment]:
    """Yield one segment for each region from BEGIN to END in `text`, and those of the lines between regions."""
    position = 0
    while begin := _DELIMITER.search(text, position):
        yield from _split_lines(text[position : begin.start()], is_prose)
        end = _find_region_end(text, begin)
        yield _parse_region(text, begin, end, is_prose) if end else _reject_marker(begin[0], UNPAIRED_ERROR)
        position = (end or begin).end()
    yield from _split_lines(text[position:], is_prose)


def _parse_delimiter(delimiter: re.Match[str]) -> tuple[str, str]:
    """Return "BEGIN" or "END", and the first four letters of the region's name, which all its spellings share."""
    side, region = _DELIMITER_NAME.findall(delimiter[0].upper())[0]
    return side, region


def _find_region_end(text: str, begin: re.Match[str]) -> re.Match[str] | None:
    side, region = _parse_delimiter(begin)
    for delimiter in _DELIMITER.finditer(text, begin.end()):
        next_side, next_region = _parse_delimiter(delimiter)
        if next_region == region:
            return delimiter if (side, next_side) == ("BEGIN", "END") else None
    return None


def _parse_region(text: str, begin: re.Match[str], end: re.Match[str], is_prose: bool) -> Segment:
    source, body = text[begin.start() : end.end()], text[begin.end() : end.start()]
    is_inline = begin["lead"] is None
    if is_inline:
        body = body.removeprefix("\n").removesuffix("\n")
    inner_segments = list(_split_regions(body, is_prose))
    _, region = _parse_delimiter(begin)
    if region == "PROM":
        if any(segment.kind != "plain" for segment in inner_segments):
            return _reject_marker(source, "contains another marker")
        is_quoted = not is_inline and begin["lead"].startswith(("'", '"'))
        return Segment("other", source, body, "" if is_quoted else body)
    if region != "SOLU":
        return Segment("other", source, "", "")
    solution = "".join(segment.solution for segment in inner_segments)
    newline = end["newline"] or ""
    if is_inline or is_prose:
        return Segment("answer", source, ANSWER_PLACEHOLDER + newline, solution)
    if re.match(_NO_PROMPT, begin["rest"], re.IGNORECASE):
        return Segment("answer", source, "", solution)
    has_hint = begin["rest"].startswith(":") or begin["lead"] == "# "
    hint = begin["rest"].removeprefix(":").strip() if has_hint else ""
    return Segment("answer", source, begin["indent"] + make_stub(hint) + newline, solution)


def _split_lines(text: str, is_prose: bool) -> Iterator[Segment]:
    """Yield the segments of `text`, which has no regions: its lines, marked statements and blocks of otter settings."""
    if is_prose:
        for chunk in _OTTER_SETTINGS.split(text):
            if _OTTER_SETTINGS.fullmatch(chunk):
                yield Segment("other", chunk, "", "")
            else:
                yield from (_parse_line(line, is_prose) for line in _LINE.findall(chunk))
        return
    for statement in _split_statements(text):
        if all(_is_list_item(match["code"]) for match in _LINE_MARKER.finditer(statement)):
            for line in _LINE.findall(statement):
                yield _parse_marked_code(line) if _LINE_MARKER.match(line) else _parse_line(line, is_prose)
        else:
            yield _parse_marked_code(statement)


def _parse_line(line: str, is_prose: bool) -> Segment:
    if "# SOLUTION:" in line and (value := _TUNED_VALUE.match(line)):
        if _count_open_brackets(value["solution"]):
            return _reject_marker(line, "marks only a part of a value")
        newline = line[value.end() :]
        skeleton = value["target"] + value["initial"].strip().rstrip(",") + value["comma"]
        return Segment("value", line, skeleton + newline, value["solution"] + newline)
    if not is_prose and _AUTOTEST.match(line):
        return Segment("other", line, "", "")
    if _MARKER_WORD.search(line.lower()) and (_SUSPECT_PROSE if is_prose else _SUSPECT_CODE).search(line.rstrip()):
        return _reject_marker(line, "looks like a marker, but is not a supported one")
    return Segment("plain", line, line, line)


def _parse_marked_code(source: str) -> Segment:
    """Return the segment for `source`, a statement or list item with one of otter's markers at the end of a line."""
    markers = {match["marker"].upper() for match in _LINE_MARKER.finditer(source)}
    solution = _LINE_MARKER.sub(r"\g<code>", source)
    code = solution.strip()
    if _TOKEN.sub("", code).rstrip().endswith(":"):
        header = _BLANK_HEADERS.get(re.split(r"\W", code)[0])
        if not (header and "SOLUTION" in markers):
            return _reject_marker(source, "marks only the first line of a block")
        return Segment("answer", source, _match_indentation(header, source), solution)
    if markers == {"IGNORE"}:
        return Segment("other", source, "", "")
    if markers == {"SEED"}:
        return Segment("other", source, "", solution)
    skeleton = _match_indentation(_make_placeholder(code), source) if "SOLUTION" in markers else ""
    return Segment("answer", source, skeleton, solution)


def _make_placeholder(code: str) -> str:
    """Return what replaces `code` in the skeleton: `...` for an assigned value or a list item, and otherwise a stub."""
    if _is_list_item(code):
        key = _ITEM_KEY.match(code)
        return f"{key[0] if key else ''}...,"
    target = _ASSIGNMENT_TARGET.match(code)
    return f"{target[0]} ..." if target and not keyword.iskeyword(target["first"]) else make_stub()


def _fill_empty_blocks(segments: list[Segment], field: Literal["skeleton", "solution"]) -> list[Segment]:
    """Return `segments` with a statement in each empty `field`, if only that makes their code valid Python."""
    texts = [getattr(segment, field) for segment in segments]
    filled_texts = [
        text or _match_indentation(make_stub() if segment.kind == "answer" else "pass", segment.source)
        for segment, text in zip(segments, texts, strict=True)
    ]
    if _is_valid_python("".join(texts)) or not _is_valid_python("".join(filled_texts)):
        return segments
    changes: list[dict[str, Any]] = [{field: text} for text in filled_texts]
    return [replace(segment, **change) for segment, change in zip(segments, changes, strict=True)]


def _is_valid_python(code: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(code)
    except SyntaxError, ValueError:
        return False
    return True


def _reject_marker(source: str, reason: str) -> Segment:
    return Segment("other", source, source, source, error=f"{quote_first_line(source)} {reason}")


def _match_indentation(code: str, source: str) -> str:
    """Return `code` with the indentation and the final newline of `source`."""
    indent = source.removesuffix(source.lstrip(" \t"))
    return indent + code + ("\n" if source.endswith("\n") else "")


def _is_list_item(code: str) -> bool:
    return code.endswith(",") and not _count_open_brackets(code)


def _count_open_brackets(code: str) -> int:
    return sum(_DEPTH_CHANGES.get(token[0], 0) for token in _TOKEN.finditer(code))


def _split_statements(text: str) -> Iterator[str]:
    """Yield the logical lines of `text`. `tokenize` would fail on magics, and on a statement that a region splits."""
    start = depth = 0
    for token in _TOKEN.finditer(text):
        depth = max(0, depth + _DEPTH_CHANGES.get(token[0], 0))
        if token[0] == "\n" and not depth:
            yield text[start : token.end()]
            start = token.end()
    yield text[start:]
