"""Finding the part of a notebook that is under a heading."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from rlgrade.submissions.code_file import CodeFile
from rlgrade.submissions.notebook import NotebookCell

_FENCE_OR_HEADING = re.compile(r"^ {0,3}(?:(?P<fence>```|~~~)|(?P<level>#{1,6})[ \t]+(?P<title>.*))", re.MULTILINE)


@dataclass(frozen=True)
class NotebookSegment:
    """A code cell, or the part of a Markdown cell from one heading to the next."""

    cell: NotebookCell
    cell_number: int  # 1-based.
    level: int = 0  # Of the heading that starts it; 0 if none does.
    title: str = ""  # That heading, normalized.


def normalize_heading(text: str) -> str:
    """Return the words and numbers of `text` in lower case, without punctuation."""
    return " ".join(re.findall(r"\d+(?:\.\d+)*|[^\W\d_]+", text.casefold()))


def split_segments(cells: list[NotebookCell]) -> Iterator[NotebookSegment]:
    """Split `cells` at each Markdown heading that is not in a code fence."""
    for number, cell in enumerate(cells, 1):
        if cell.is_code:
            yield NotebookSegment(cell, number)
            continue
        start, level, title, is_fenced = 0, 0, "", False
        for match in _FENCE_OR_HEADING.finditer(cell.text):
            is_fenced ^= bool(match["fence"])
            if match["level"] and not is_fenced:
                if match.start():
                    yield NotebookSegment(NotebookCell(False, cell.text[start : match.start()]), number, level, title)
                start, level, title = match.start(), len(match["level"]), normalize_heading(match["title"])
        yield NotebookSegment(replace(cell, text=cell.text[start:]), number, level, title)


@lru_cache(64)
def split_skeleton(skeleton: CodeFile) -> list[NotebookSegment]:
    """Return the segments of `skeleton` from a cache."""
    return list(split_segments(skeleton.cells))


def find_section(
    segments: list[NotebookSegment], heading: str, skeleton: list[NotebookSegment], answer_headings: list[str]
) -> list[NotebookSegment]:
    """Return the `segments` under each occurrence of `heading`, without the heading itself.

    Only a heading of `skeleton`, or another of `answer_headings`, ends a section: students add their own headings.
    """
    skeleton_titles = {segment.title for segment in skeleton if segment.level}
    has_exact_title = any(segment.title == heading for segment in skeleton or segments)
    other_headings = [other for other in answer_headings if not _has_word_prefix(heading, other)]
    section, level = [], 0
    for segment in segments:
        if segment.level:
            is_other_answer = any(_has_word_prefix(segment.title, other) for other in other_headings)
            is_other_question = has_exact_title and segment.title != heading and segment.title in skeleton_titles
            if _has_word_prefix(segment.title, heading) and not (is_other_answer or is_other_question):
                level = min(level or segment.level, segment.level)
                segment = replace(segment, cell=replace(segment.cell, text=segment.cell.text.partition("\n")[2]))
            elif is_other_answer or (
                segment.level <= level and (segment.title in skeleton_titles or not skeleton_titles)
            ):
                level = 0
        if level:
            section.append(segment)
    return section


def _has_word_prefix(text: str, prefix: str) -> bool:
    return f"{text} ".startswith(f"{prefix} ")
