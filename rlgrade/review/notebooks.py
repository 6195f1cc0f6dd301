"""Prepares a notebook's cells and their outputs for display."""

import re
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from markupsafe import Markup

from rlgrade.review.listings import ListingLine, number_lines
from rlgrade.review.markup import MarkupRenderer
from rlgrade.source import as_dict, join_source, read_notebook
from rlgrade.submissions.answers import clean_output
from rlgrade.submissions.notebook import DATA_URL_PATTERN, MAX_CELLS, NotebookCell
from rlgrade.submissions.sections import NotebookSegment, split_segments

# In order of preference.
_MEDIA_TYPES = ("image/svg+xml", "image/gif", "image/png", "image/jpeg", "image/webp", "video/mp4", "video/webm")
_MAX_OUTPUT_COUNT = 100
_MAX_OUTPUT_LENGTH = 50_000
_TEX_DEFINITION = re.compile(r"\\(?:(?:re)?newcommand|def|DeclareMathOperator)\b")


@dataclass(frozen=True)
class CellOutput:
    """One output of a cell. The `content` of an image or a video is its URL."""

    kind: str  # "image", "video", "html", "text", "warning", "error" or "note".
    content: str


@dataclass(frozen=True)
class RenderedCell:
    """A cell that is ready for display, with either `prose` or `code`."""

    number: int
    prose: Markup = Markup()
    code: list[ListingLine] = field(default_factory=list)
    outputs: list[CellOutput] = field(default_factory=list)
    was_run: bool = True

    @property
    def has_error(self) -> bool:
        """Whether the cell raised an exception."""
        return any(output.kind == "error" for output in self.outputs)


class NotebookRenderer:
    """Renders the notebook in `data` with `renderer`. Raises NotebookError if `data` is not a notebook."""

    def __init__(self, data: bytes, renderer: MarkupRenderer) -> None:
        self._raw_cells = read_notebook(data)["cells"][:MAX_CELLS]
        self._renderer = renderer
        self._cells = [
            NotebookCell(cell.get("cell_type") == "code", join_source(cell.get("source"))) for cell in self._raw_cells
        ]
        self.segments = list(split_segments(self._cells))
        for cell in self._cells:
            if not cell.is_code and _TEX_DEFINITION.search(cell.text):  # An answer may be shown without this cell.
                renderer.render_markdown(cell.text)

    def render_all_cells(self) -> list[RenderedCell]:
        """Return every cell, except empty text cells."""
        segments = (NotebookSegment(cell, number) for number, cell in enumerate(self._cells, 1))
        return [self.render_segment(segment) for segment in segments if segment.cell.text or segment.cell.is_code]

    def render_segment(self, segment: NotebookSegment) -> RenderedCell:
        """Return `segment`, which is a cell or a part of one, with its outputs."""
        number, text = segment.cell_number, segment.cell.text
        cell = self._raw_cells[number - 1]
        if segment.cell.is_code:
            outputs = list(self._render_outputs(cell))
            was_run = bool(outputs) or cell.get("execution_count") is not None
            return RenderedCell(number, code=number_lines(text), outputs=outputs, was_run=was_run)
        if cell.get("cell_type") == "raw":
            return RenderedCell(number, outputs=[CellOutput("text", text)])
        for name, mime_bundle in as_dict(cell.get("attachments")).items():
            if image := _render_media(as_dict(mime_bundle)):
                self._renderer.add_image(name, image.content)
        return RenderedCell(number, prose=self._renderer.render_markdown(text))

    def list_figures(self, segment: NotebookSegment) -> list[CellOutput]:
        """Return the image outputs of the cell of `segment`."""
        outputs = self._render_outputs(self._raw_cells[segment.cell_number - 1])
        return [output for output in outputs if output.kind == "image"]

    def _render_outputs(self, cell: dict[str, Any]) -> Iterator[CellOutput]:
        outputs = list(_merge_streams(cell["outputs"])) if isinstance(cell.get("outputs"), list) else []
        if len(outputs) > _MAX_OUTPUT_COUNT:
            yield CellOutput("note", f"Only the last {_MAX_OUTPUT_COUNT} of {len(outputs):,} outputs are shown.")
        for output in outputs[-_MAX_OUTPUT_COUNT:]:
            if output.get("output_type") == "error":
                yield _render_error(output)
            elif "data" in output:
                yield self._render_mime_bundle(as_dict(output["data"]))
            else:
                kind = "warning" if output.get("name") == "stderr" else "text"
                yield _render_text(kind, join_source(output.get("text")))

    def _render_mime_bundle(self, mime_bundle: dict[str, Any]) -> CellOutput:
        """Return the richest representation in `mime_bundle` that needs no script."""
        if media := _render_media(mime_bundle):
            return media
        if source := join_source(mime_bundle.get("text/html")):
            data_urls = DATA_URL_PATTERN.findall(source)
            if data_urls and re.search("<script|<video", source):  # A video, or the last frame of an animation.
                media_type, content = data_urls[-1]
                media = _render_media({media_type: content.replace("\\", "")})
                return media or CellOutput("note", f"This output has the type {media_type}.")
            html = self._renderer.render_html(source)
            if html.striptags() or "<img" in html:
                return CellOutput("html", html)
        for media_type in ("text/markdown", "text/latex"):
            if text := join_source(mime_bundle.get(media_type)):
                return CellOutput("html", self._renderer.render_markdown(text))
        text = join_source(mime_bundle.get("text/plain"))
        if not text or (len(mime_bundle) > 1 and re.fullmatch(r"<.* object.*>", text)):
            return CellOutput("note", "This output needs a script, which is not run here.")
        return _render_text("text", text)


def _merge_streams(outputs: list[object]) -> Iterator[dict[str, Any]]:
    """Yield `outputs` with consecutive writes to one stream concatenated."""
    for stream_name, group in groupby(map(as_dict, outputs), key=lambda output: output.get("name")):
        if stream_name:
            yield {"name": stream_name, "text": "".join(join_source(output.get("text")) for output in group)}
        else:
            yield from group


def _render_media(mime_bundle: dict[str, Any]) -> CellOutput | None:
    for media_type in _MEDIA_TYPES:
        if content := join_source(mime_bundle.get(media_type)):
            if content.lstrip().startswith("<"):  # SVG is stored as text.
                content = b64encode(content.encode()).decode()
            url = Markup("data:{};base64,{}").format(media_type, "".join(content.split()))
            return CellOutput(media_type.partition("/")[0], url)
    return None


def _render_error(output: dict[str, Any]) -> CellOutput:
    """Return `output` with the exception on the first line, followed by its traceback."""
    traceback = output["traceback"] if isinstance(output.get("traceback"), list) else []
    exception = f"{join_source(output.get('ename'))}: {join_source(output.get('evalue'))}"
    return _render_text("error", "\n".join([exception, *map(join_source, traceback)]))


def _render_text(kind: str, text: str) -> CellOutput:
    return CellOutput(kind, clean_output(text, _MAX_OUTPUT_LENGTH, "[{:,} characters omitted]"))
