"""Prepares the files of a submission for display."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from rlgrade.model.submission import Submission
from rlgrade.review.listings import ListingLine, number_lines
from rlgrade.review.markup import MAX_TEXT_LENGTH, MarkupRenderer
from rlgrade.review.notebooks import NotebookRenderer, RenderedCell
from rlgrade.source import NotebookError
from rlgrade.submissions.filenames import FIGURE_SUFFIXES, TEXT_SUFFIXES, is_code, normalize_filename
from rlgrade.text import sanitize_text

MEDIA_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".svg": "image/svg+xml",
    ".mp4": "video/mp4",
    ".webm": "video/webm",
    ".pdf": "application/pdf",
}


@dataclass(frozen=True)
class Attachment:
    """A file that is ready for display. Its `kind` determines which of the last three fields is set."""

    name: str
    url: str
    kind: str  # "image", "video", "pdf", "html", "text", "code", "notebook" or "download".
    content: str = ""
    lines: list[ListingLine] = field(default_factory=list)
    cells: list[RenderedCell] = field(default_factory=list)


class SubmissionFiles:
    """The files of `submission`. `get_url` returns the URL of a file, given its index in `list_stored_files`."""

    def __init__(self, submission: Submission, get_url: Callable[[int], str], hide_names: bool) -> None:
        self._submission, self._get_url, self._hide_names = submission, get_url, hide_names
        self._indices = {file: index for index, file in enumerate(list_stored_files(submission))}

    def create_renderer(self) -> MarkupRenderer:
        """Return a renderer in which markup can refer to the attached images."""
        images = [file for file in self._submission.attachments.items() if get_suffix(file[0]) in FIGURE_SUFFIXES]
        return MarkupRenderer({name: self._get_url(self._indices[name, data]) for name, data in images})

    def render_file(self, name: str, data: bytes) -> Attachment:
        """Return the stored file `name`, whose contents are `data`, in the richest form that is safe to display."""
        label, url, suffix = self._get_label(name, data), self._get_url(self._indices[name, data]), get_suffix(name)
        if media_type := MEDIA_TYPES.get(suffix):
            return Attachment(label, url, "pdf" if suffix == ".pdf" else media_type.partition("/")[0])
        if suffix == ".ipynb":
            try:
                cells = NotebookRenderer(data, self.create_renderer()).render_all_cells()
            except NotebookError:
                return Attachment(label, url, "download")
            return Attachment(label, url, "notebook", cells=cells)
        if suffix in (".html", ".htm"):
            return Attachment(label, url, "html", self.create_renderer().render_html(decode_leniently(data)))
        if suffix in (".md", ".markdown"):
            return Attachment(label, url, "html", self.create_renderer().render_markdown(decode_leniently(data)))
        if suffix in TEXT_SUFFIXES:
            return Attachment(label, url, "text", sanitize_text(decode_leniently(data), MAX_TEXT_LENGTH))
        if name in get_source_files(self._submission):
            return Attachment(label, url, "code", lines=number_lines(decode_leniently(data), suffix[1:]))
        return Attachment(label, url, "download")

    def render_all_files(self) -> list[Attachment]:
        """Return the notebooks, then the reports and figures, and then the other source files."""
        source_files = get_source_files(self._submission).items()
        notebooks = [file for file in source_files if get_suffix(file[0]) == ".ipynb"]
        files = dict.fromkeys([*notebooks, *self._submission.attachments.items(), *source_files])
        return [self.render_file(name, data) for name, data in files]

    def list_attachment_labels(self) -> list[str]:
        """Return the labels of the files that may contain an answer, apart from the notebooks that were searched."""
        submission = self._submission
        notebooks = [
            (name, data)
            for name, data in submission.originals.items()
            if get_suffix(name) == ".ipynb" and name not in submission.answer_notebooks
        ]
        return [self._get_label(*file) for file in [*submission.attachments.items(), *notebooks]]

    def list_downloads(self) -> list[Attachment]:
        """Return every file as a download link, without parsing any."""
        files = self._indices.items()
        return [Attachment(self._get_label(*file), self._get_url(index), "download") for file, index in files]

    def _get_label(self, name: str, data: bytes) -> str:
        if self._hide_names and name not in self._submission.files:  # A file name can hold any spelling of a name.
            return f"file-{self._indices[name, data] + 1}{get_suffix(name)}"
        return name


def get_suffix(name: str) -> str:
    """Return the normalized suffix of the file `name`."""
    return PurePosixPath(normalize_filename(name)).suffix


def decode_leniently(data: bytes) -> str:
    """Return `data` as text with Unix line endings. It may be UTF-8, -16 or -32, and invalid bytes are replaced."""
    return data.decode(json.detect_encoding(data), "replace").replace("\r\n", "\n").replace("\r", "\n")


def get_source_files(submission: Submission) -> dict[str, bytes]:
    """Return the source files of `submission` as submitted, or as they were run if format 1 stored only that."""
    return submission.originals or {name: data for name, data in submission.program.items() if is_code(name)}


def list_stored_files(submission: Submission) -> list[tuple[str, bytes]]:
    """Return the name and contents of every file of `submission` that the page can request by index."""
    figures = [file for answer in submission.answers.values() for file in answer.files.items()]
    return list(dict.fromkeys([*submission.attachments.items(), *get_source_files(submission).items(), *figures]))
