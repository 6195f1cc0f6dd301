"""The files that a notebook's `%%writefile` cells would create. Their paths have the form `work.ipynb/agent.py`."""

import posixpath
import re
from collections.abc import Mapping

from rlgrade.submissions.code_file import MAX_CODE_BYTES, CodeFile
from rlgrade.submissions.filenames import get_basename, get_directory_prefix, is_code
from rlgrade.submissions.tree import sanitize_name

_WRITEFILE = re.compile(r"(?:[ \t]*(?:#.*)?\n)*+[ \t]*%%(?:writefile|file)[ \t]+(?P<arguments>.*)\n?")
_ARGUMENT = re.compile(r""""[^"]*"|'[^']*'|\S+""")
_APPEND_OPTIONS = ("-a", "--append")
_MAX_NOTEBOOKS = 8


def extract_written_files(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return the files that the notebooks among `files` write, by path."""
    written: dict[str, bytes] = {}
    writers = [path for path, data in files.items() if is_code(path) and (b"%%writefile" in data or b"%%file" in data)]
    for path in writers[:_MAX_NOTEBOOKS]:
        written |= _replay_cells(CodeFile(path, files[path]), files)
    return written


def find_source_path(path: str, files: Mapping[str, bytes]) -> str:
    """Return `path` if it is in `files`, and otherwise the path of the notebook that writes it."""
    while path and path not in files:
        path = posixpath.dirname(path)
    return path


def _replay_cells(notebook: CodeFile, files: Mapping[str, bytes]) -> dict[str, bytes]:
    chunks: dict[str, list[bytes]] = {}
    for cell in notebook.cells:
        magic = _WRITEFILE.match(cell.text)
        if not (cell.is_code and magic):
            continue
        arguments = [argument.strip("\"'") for argument in _ARGUMENT.findall(magic["arguments"])]
        names = [argument for argument in arguments if argument not in _APPEND_OPTIONS]
        if not names:
            continue
        name = _to_relative_path(names[0])
        if len(names) == len(arguments):
            chunks[name] = []
        elif name not in chunks:
            chunks[name] = [files.get(get_directory_prefix(notebook.path) + name, b"")[: MAX_CODE_BYTES + 1]]
        chunks[name].append(cell.text[magic.end() :].removesuffix("\n").encode() + b"\n")
    return {f"{notebook.path}/{name}": b"".join(parts) for name, parts in chunks.items()}


def _to_relative_path(path: str) -> str:
    """Colab's working directory is /content. Any other directory outside the working directory is dropped."""
    path = posixpath.normpath(sanitize_name(path).replace("\\", "/")).removeprefix("/content/")
    return get_basename(path) if re.match(r"/|~|\.\./|[A-Za-z]:", path) else path
