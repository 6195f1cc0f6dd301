"""Renders the question of a manual item, and its answer as it appears in the student's files."""

from dataclasses import dataclass, field, replace

from markupsafe import Markup

from rlgrade.model.bundle import Bundle
from rlgrade.model.item import Item
from rlgrade.model.submission import Answer, Submission
from rlgrade.review.attachments import Attachment, SubmissionFiles, decode_leniently, get_suffix
from rlgrade.review.markup import MarkupRenderer
from rlgrade.review.notebooks import CellOutput, NotebookRenderer, RenderedCell
from rlgrade.source import ANSWER_PLACEHOLDER
from rlgrade.submissions.code_file import get_skeleton
from rlgrade.submissions.filenames import DOCUMENT_SUFFIXES
from rlgrade.submissions.notebook import NotebookCell
from rlgrade.submissions.sections import (
    NotebookSegment,
    find_section,
    normalize_heading,
    split_segments,
    split_skeleton,
)


@dataclass(frozen=True)
class RenderedAnswer:
    """A student's answer to one item."""

    cells: list[RenderedCell]
    is_full_notebook: bool = False  # The item's heading was not found.
    earlier_figures: list[CellOutput] = field(default_factory=list)  # The last figures before an answer that has none.
    files: list[Attachment] = field(default_factory=list)


def render_question_text(bundle: Bundle, item: Item) -> Markup:
    """Return the text under the heading of `item` in the skeleton of `bundle`, or else its section of the handout."""
    for name in bundle.spec.files:
        if section := _find_item_section(item, bundle, _split_skeleton(bundle, name), name):
            return _render_prose(section)
    handout = list(split_segments([NotebookCell(False, decode_leniently(bundle.files.get("handout.md", b"")))]))
    label = item.title.partition(" ")[0]  # Such as "2B".
    for heading in filter(None, (item.answer, item.title, label if any(map(str.isdigit, label)) else "")):
        if section := find_section(handout, normalize_heading(heading), handout, []):
            return _render_prose(section)
    return Markup()


def render_answer(item: Item, bundle: Bundle, submission: Submission, files: SubmissionFiles) -> RenderedAnswer:
    """Return the answer of `submission` to `item`, with those of its `files` that belong to it."""
    stored_answer, renderer = submission.answers.get(item.id, Answer()), files.create_renderer()
    attachments = dict(stored_answer.files)
    if item.manual and submission.answer_notebooks.keys() & submission.originals.keys():
        answer = _render_notebook_answer(item, bundle, submission, renderer)
        attachments = {name: data for name, data in attachments.items() if submission.attachments.get(name) == data}
    else:
        text = stored_answer.text
        answer = RenderedAnswer([RenderedCell(0, renderer.render_markdown(text))] if text else [])
    for name, data in submission.attachments.items():
        if get_suffix(name) in DOCUMENT_SUFFIXES:
            attachments[name] = data
    names = [name for name in attachments if name not in renderer.embedded_images]
    return replace(answer, files=[files.render_file(name, attachments[name]) for name in names])


def _render_notebook_answer(
    item: Item, bundle: Bundle, submission: Submission, renderer: MarkupRenderer
) -> RenderedAnswer:
    notebooks = []
    for path, data in submission.originals.items():
        if path not in submission.answer_notebooks:
            continue
        notebook, skeleton_name = NotebookRenderer(data, renderer), submission.answer_notebooks[path]
        notebooks.append(notebook)
        if section := _find_item_section(item, bundle, notebook.segments, skeleton_name):
            skeleton = _split_skeleton(bundle, skeleton_name)
            question_paragraphs = {paragraph for segment in skeleton for paragraph in _split_paragraphs(segment)}
            segments = [_strip_question(segment, question_paragraphs) for segment in section]
            cells = [notebook.render_segment(segment) for segment in segments if segment.cell.text.strip()]
            # If the question asks for code, an earlier figure could be mistaken for the one that it asks for.
            question = _find_item_section(item, bundle, skeleton, skeleton_name)
            if any(map(_has_figure, cells)) or any(segment.cell.is_code for segment in question):
                return RenderedAnswer(cells)
            return RenderedAnswer(cells, earlier_figures=_find_earlier_figures(notebook, section[0]))
    cells = [cell for notebook in notebooks for cell in notebook.render_all_cells()]
    return RenderedAnswer(cells, is_full_notebook=True)


def _split_skeleton(bundle: Bundle, name: str) -> list[NotebookSegment]:
    return split_skeleton(get_skeleton(bundle, name))


def _find_item_section(
    item: Item, bundle: Bundle, segments: list[NotebookSegment], skeleton_name: str
) -> list[NotebookSegment]:
    if not item.answer:
        return []
    headings = [normalize_heading(other.answer) for other in bundle.spec.items if other.answer]
    return find_section(segments, normalize_heading(item.answer), _split_skeleton(bundle, skeleton_name), headings)


def _render_prose(segments: list[NotebookSegment]) -> Markup:
    text = "\n\n".join(segment.cell.text for segment in segments if not segment.cell.is_code)
    return MarkupRenderer().render_markdown(text.replace(ANSWER_PLACEHOLDER, "").strip())


def _split_paragraphs(segment: NotebookSegment) -> list[str]:
    if segment.cell.is_code:
        return []
    text = segment.cell.text.partition("\n")[2] if segment.level else segment.cell.text
    return [paragraph.strip() for paragraph in text.split("\n\n")]


def _strip_question(segment: NotebookSegment, question_paragraphs: set[str]) -> NotebookSegment:
    """Remove only whole leading paragraphs, because a line of the skeleton may be the header of a student's table."""
    if segment.cell.is_code:
        return segment
    paragraphs = segment.cell.text.split("\n\n")
    while paragraphs and paragraphs[0].strip() in {"", ANSWER_PLACEHOLDER, *question_paragraphs}:
        del paragraphs[0]
    return replace(segment, cell=NotebookCell(False, "\n\n".join(paragraphs)))


def _has_figure(cell: RenderedCell) -> bool:
    """Return whether `cell` shows a figure, or the error that prevented one."""
    return cell.has_error or "<img" in cell.prose or any(output.kind == "image" for output in cell.outputs)


def _find_earlier_figures(notebook: NotebookRenderer, start: NotebookSegment) -> list[CellOutput]:
    """Return the figures under the nearest heading before `start` that has any."""
    figures: list[CellOutput] = []
    for segment in reversed(notebook.segments):
        if segment.cell_number < start.cell_number:
            figures = notebook.list_figures(segment) + figures
            if figures and segment.level:
                break
    return figures
