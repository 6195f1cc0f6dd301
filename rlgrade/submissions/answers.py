"""Extracting written answers, figures and authors' names. Manual scores hash each `Answer`, so it must not change."""

import ast
import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rlgrade.model.hashing import hash_content
from rlgrade.model.item import Item
from rlgrade.model.spec import AssignmentSpec
from rlgrade.model.stored_text import FULL_NOTEBOOK_MARKER, OMITTED_FIGURES_MARKER, OMITTED_TEXT_MARKER
from rlgrade.model.submission import Answer, Flag
from rlgrade.source import ANSWER_PLACEHOLDER, join_source
from rlgrade.submissions.code_file import CodeFile
from rlgrade.submissions.filenames import FIGURE_SUFFIXES
from rlgrade.submissions.notebook import DATA_URL_PATTERN
from rlgrade.submissions.sections import (
    NotebookSegment,
    find_section,
    normalize_heading,
    split_segments,
    split_skeleton,
)
from rlgrade.text import format_list, sanitize_text

MAX_TEXT_LENGTH, MAX_OUTPUT_LENGTH, MAX_FIGURES = 200_000, 6000, 60
_MEDIA_SUFFIXES = {
    "image/gif": ".gif",
    "image/png": ".png",
    "image/jpeg": ".jpg",
    "image/svg+xml": ".svg",
    "video/mp4": ".mp4",
}
_PLACEHOLDER = re.compile(rf"[*_]?{re.escape(ANSWER_PLACEHOLDER.strip('*.'))}\.?[*_]?", re.IGNORECASE)
_MARKUP = re.compile(r"```.*?```|`[^`\n]*`|\$\$.*?\$\$|\$[^$\n]*\$|!\[[^\[\]]*\]\([^()]*\)|<[^<>\n]*>", re.DOTALL)
_ABBREVIATION = re.compile(r"\b(?:e\.g|i\.e|etc|vs|cf|fig|eq|al|approx|resp|w\.r\.t)\.|^ *\d+\.|\.\.\.", re.I | re.M)
_NULL_AUTHORS = ("", "none", "n a", "na", "alone")


@dataclass(frozen=True)
class NotebookPair:
    """A student's notebook and its skeleton."""

    notebook: CodeFile
    skeleton: CodeFile


def collect_answers(
    spec: AssignmentSpec, pairs: list[NotebookPair], attachments: dict[str, bytes]
) -> tuple[dict[str, Answer], list[Flag]]:
    """Return the answers to `spec`'s items in `pairs` and `attachments` by item id, and a flag if any is too long."""
    answers, violations = {}, []
    headings = [normalize_heading(item.answer) for item in spec.items if item.answer]
    segments = {pair: list(split_segments(pair.notebook.cells)) for pair in pairs}
    for item in spec.items:
        if item.manual:
            answer, prose = _extract_answer(item, segments, headings, attachments)
            if item.max_sentences and (count := count_sentences(prose)) > item.max_sentences:
                violations.append(
                    f"{item.answer or item.title or item.id} has {count} sentences, not {item.max_sentences}"
                )
        else:
            answer = Answer(files=attachments if item.fallback is not None else {})
        if answer.text or answer.files:
            answers[item.id] = answer
    if not violations:
        return answers, []
    message = f"Answers over their length limit: {format_list(violations)}."
    return answers, [Flag("length", message, content_hash=hash_long_answers(spec, answers))]


def hash_long_answers(spec: AssignmentSpec, answers: dict[str, Answer]) -> str:
    """Return the content hash of the `length` flag for `answers` to `spec`."""
    return hash_content({item.id: answers[item.id].text.encode() for item in find_long_answers(spec, answers)})


def find_long_answers(spec: AssignmentSpec, answers: dict[str, Answer]) -> list[Item]:
    """Return the items of `spec` whose entry in `answers` has too many sentences."""
    answered = (item for item in spec.items if item.id in answers)
    return [
        item for item in answered if item.max_sentences and count_sentences(answers[item.id].text) > item.max_sentences
    ]


def count_sentences(markdown: str) -> int:
    """Count the sentences in `markdown`, erring low: abbreviations, formulas and single words end none."""
    text = _ABBREVIATION.sub("", _MARKUP.sub("X", markdown))
    sentences = re.split(r"[.!?][)\"'*_]{0,3}\s+(?![a-z])|[。！？]", text)
    return sum(len(re.findall(r"[\u3040-\u9fff]|\w+", sentence)) > 1 for sentence in sentences)


def find_author_names(spec: AssignmentSpec, pairs: Iterable[tuple[CodeFile, CodeFile]]) -> list[str]:
    """Return the strings in the variables `spec.partners`, except the skeleton's. `pairs` holds (file, skeleton)."""
    if not spec.partners:
        return []
    values: list[str] = []
    for code, skeleton in pairs:
        strings, skeleton_strings = _find_assigned_strings(code), _find_assigned_strings(skeleton)
        examples = {text for name in spec.partners for text in skeleton_strings.get(name, [])}
        values += (text for name in spec.partners for text in strings.get(name, [])[:4] if text not in examples)
    names = (sanitize_text(" ".join(text.split()), 100) for text in values)
    return list(dict.fromkeys(name for name in names if normalize_heading(name) not in _NULL_AUTHORS))


def clean_output(text: str, max_length: int, marker: str) -> str:
    """Return the output `text` without ANSI escapes and overwritten lines, truncated to about `max_length`.

    `marker` replaces the middle of a long text, and is formatted with the number of characters omitted.
    """
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in _truncate_middle(text, max_length, marker).split("\n"))
    return re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", "\n".join(lines)).strip("\n")


def _find_assigned_strings(code: CodeFile) -> dict[str, list[str]]:
    """Return the string constants in the last top-level assignment to each variable of `code`."""
    strings = {}
    for node in code.nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            elements = getattr(node.value, "elts", [node.value])
            bindings = [(target, elements)]
            if isinstance(target, ast.Tuple | ast.List):
                bindings = [(name, [element]) for name, element in zip(target.elts, elements, strict=False)]
            for name, values in bindings:
                if isinstance(name, ast.Name):
                    constants = (value.value for value in values if isinstance(value, ast.Constant))
                    strings[name.id] = [constant for constant in constants if isinstance(constant, str)]
    return strings


def _extract_answer(
    item: Item,
    segments_by_pair: dict[NotebookPair, list[NotebookSegment]],
    headings: list[str],
    attachments: dict[str, bytes],
) -> tuple[Answer, str]:
    """Return the answer to `item`, and the part of it to which the sentence limit applies."""
    heading = normalize_heading(item.answer or "")
    for pair, segments in segments_by_pair.items():
        skeleton = split_skeleton(pair.skeleton)
        section = find_section(segments, heading, skeleton, headings) if item.answer else []
        if not section:
            continue
        question = find_section(skeleton, heading, skeleton, headings)
        text, prose, figures = _render_segments(section, question or skeleton, with_outputs=not item.max_sentences)
        if not prose:
            text = "\n\n".join(filter(None, [*_find_prose_in_code(section, pair.skeleton), text]))
        if not (text or figures):  # The answer may be in a separate report.
            reports = {name: data for name, data in attachments.items() if not name.lower().endswith(FIGURE_SUFFIXES)}
            return Answer(files=reports), ""
        linked_files = {name: data for name, data in attachments.items() if name in prose}
        return Answer(text=text, files=linked_files | figures), prose
    segments = [segment for segments in segments_by_pair.values() for segment in segments]
    skeleton = [segment for pair in segments_by_pair for segment in split_skeleton(pair.skeleton)]
    text, prose, figures = _render_segments(segments, skeleton, with_outputs=True)
    if item.answer and (text or figures):
        text, prose = f"{FULL_NOTEBOOK_MARKER.format(item.answer)}\n\n{text}", ""
    return Answer(text=text, files=attachments | figures), prose


def _render_segments(
    segments: list[NotebookSegment], skeleton: list[NotebookSegment], with_outputs: bool
) -> tuple[str, str, dict[str, bytes]]:
    """Return what `segments` add to `skeleton`: all the text, only the prose, and the figures by file name."""
    skeleton_cells = (segment.cell for segment in skeleton if not segment.cell.is_code)
    skeleton_lines = {line.strip() for cell in skeleton_cells for line in cell.text.split("\n")}
    questions = tuple(line for line in skeleton_lines if len(line) > 20)
    blocks, prose, media = [], [], []
    for cell in (segment.cell for segment in segments):
        if not cell.is_code and (added_text := _remove_skeleton_text(cell.text, skeleton_lines, questions)):
            blocks.append(added_text)
            prose.append(added_text)
        output_text = ""
        for output in cell.outputs:
            if figure := _extract_media(output):
                media.append(figure)
            elif with_outputs:
                output_text += join_source(output.get("text/plain")).removesuffix("\n") + "\n"
        if output_text.strip():
            blocks.append(_format_code_block(output_text))
    figures: dict[str, bytes] = {}
    media = [(media_type, content) for media_type, content in dict.fromkeys(media) if media_type in _MEDIA_SUFFIXES]
    for media_type, content in media[-MAX_FIGURES:]:
        with suppress(ValueError):
            data = content.encode() if content.lstrip().startswith("<") else base64.b64decode(content)
            figures[f"figure-{len(figures) + 1}{_MEDIA_SUFFIXES[media_type]}"] = data
    if len(media) > MAX_FIGURES:
        blocks.append(OMITTED_FIGURES_MARKER.format(MAX_FIGURES, len(media)))
    return _truncate_middle("\n\n".join(blocks), MAX_TEXT_LENGTH), "\n\n".join(prose)[:MAX_TEXT_LENGTH], figures


def _remove_skeleton_text(markdown: str, skeleton_lines: set[str], questions: tuple[str, ...]) -> str:
    """Return `markdown` without `skeleton_lines` and the placeholder, or "" if it adds no word."""
    lines = []
    for line in markdown.split("\n"):
        stripped = line.strip()
        is_delimiter = stripped.startswith(("```", "\\begin", "\\end"))
        if stripped in skeleton_lines and re.search(r"\w", stripped) and not is_delimiter:
            continue
        if stripped.startswith(questions):  # The answer follows on the question's line.
            line = stripped.removeprefix(max(filter(stripped.startswith, questions), key=len)).lstrip()
        lines.append(_PLACEHOLDER.sub("", line))
    has_new_word = any(line.strip() not in skeleton_lines and re.search(r"\w", line) for line in lines)
    return "\n".join(lines).strip() if has_new_word else ""


def _find_prose_in_code(section: list[NotebookSegment], skeleton: CodeFile) -> Iterator[str]:
    """Yield the code cells that `section` adds to `skeleton` and that hold only comments, strings or sentences."""
    for segment in section:
        text = segment.cell.text
        if segment.cell.is_code and re.search(r"\w \w", text) and all(text != cell.text for cell in skeleton.cells):
            code = CodeFile("cell.py", text[:MAX_OUTPUT_LENGTH].encode())
            is_inert = all(isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) for node in code.nodes)
            if is_inert and not code.defined_names and not text.lstrip().startswith(("%", "!")):
                yield _format_code_block(text)


def _extract_media(output: dict[str, Any]) -> tuple[str, str] | None:
    """Return the media type and the encoded content of the figure in `output`, if it has one."""
    for media_type in _MEDIA_SUFFIXES:
        if media_type in output:
            return media_type, join_source(output[media_type])
    embedded = DATA_URL_PATTERN.findall(join_source(output.get("text/html")))
    return embedded[-1] if embedded else None  # A video, or the last frame of an animation.


def _format_code_block(text: str) -> str:
    text = clean_output(text, MAX_OUTPUT_LENGTH, OMITTED_TEXT_MARKER)
    fence = "`" * max([3, *(len(backticks) + 1 for backticks in re.findall("`+", text))])
    return f"{fence}\n{sanitize_text(text)}\n{fence}"


def _truncate_middle(text: str, max_length: int, marker: str = OMITTED_TEXT_MARKER) -> str:
    if len(text) <= max_length:
        return text
    return f"{text[: max_length // 2]}\n{marker.format(len(text) - max_length)}\n{text[-max_length // 2 :]}"
