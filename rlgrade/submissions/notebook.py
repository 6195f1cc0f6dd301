"""Reading the cells and outputs of a student's notebook within limits."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rlgrade.source import as_dict, get_cell_code, join_source, read_notebook
from rlgrade.submissions.tree import UnreadableError

MAX_CELLS, MAX_MARKDOWN_LENGTH = 5000, 1_000_000
DATA_URL_PATTERN = re.compile(r"data:(\w+/[\w+]+);base64,([\w+/=\n\\]*)")


@dataclass(frozen=True)
class NotebookCell:
    """A code cell, or a Markdown or raw cell."""

    is_code: bool
    text: str
    was_run: bool = False
    outputs: tuple[dict[str, Any], ...] = ()  # Results and pasted images, each keyed by media type.


def read_cells(data: bytes) -> list[NotebookCell]:
    """Return the cells of the notebook `data`. Raises NotebookError, or UnreadableError if it is over a limit."""
    raw_cells = read_notebook(data)["cells"]
    if len(raw_cells) > MAX_CELLS:
        raise UnreadableError(f"the limit for a notebook is {MAX_CELLS:,} cells")
    cells = list(map(_parse_cell, raw_cells))
    if sum(len(cell.text) for cell in cells if not cell.is_code) > MAX_MARKDOWN_LENGTH:
        raise UnreadableError(f"the limit for a notebook's Markdown is {MAX_MARKDOWN_LENGTH // 1000:,} kB")
    return cells


def build_code_notebook(sources: dict[int, str]) -> bytes:
    """Return a notebook with `sources` as the code cells of those numbers, and empty raw cells between them."""
    code_fields: dict[str, Any] = {"cell_type": "code", "execution_count": None, "outputs": []}
    cells = [
        (code_fields if number in sources else {"cell_type": "raw"})
        | {"metadata": {}, "source": sources.get(number, "")}
        for number in range(1, max(sources, default=0) + 1)
    ]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}).encode()


def _parse_cell(cell: dict[str, Any]) -> NotebookCell:
    raw_outputs = list(map(as_dict, cell["outputs"])) if isinstance(cell.get("outputs"), list) else []
    outputs = [*_parse_outputs(raw_outputs), *map(as_dict, as_dict(cell.get("attachments")).values())]
    was_run = bool(raw_outputs) or cell.get("execution_count") is not None
    is_code = cell.get("cell_type") == "code"
    text = (get_cell_code(cell) if is_code else join_source(cell.get("source"))).replace("\r", "\n")
    if not is_code:
        outputs += ({media_type: content} for media_type, content in DATA_URL_PATTERN.findall(text))
        text = DATA_URL_PATTERN.sub("", text)
    return NotebookCell(is_code, text, was_run, tuple(outputs))


def _parse_outputs(outputs: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for output in outputs:
        if output.get("name") == "stdout":
            yield {"text/plain": output.get("text")}
        elif "data" in output:
            # A plot's JSON is never displayed, and takes many times its size in memory.
            contents = as_dict(output["data"]).items()
            yield {media_type: content for media_type, content in contents if not media_type.endswith("json")}
