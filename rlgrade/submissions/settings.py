"""Selecting a student's small settings files, and placing them where the code looks for them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from rlgrade.model.bundle import Bundle
from rlgrade.source import SETTINGS_SUFFIXES
from rlgrade.submissions.code_file import find_string_literals
from rlgrade.submissions.filenames import (
    DATA_SUFFIXES,
    get_basename,
    has_path_suffix,
    is_dotenv,
    is_settings_file,
    normalize_filename,
    to_working_path,
)
from rlgrade.submissions.selection import FileSelection
from rlgrade.submissions.tree import FileNode
from rlgrade.text import EncodingError, decode_text

MAX_SETTINGS_FILE_BYTES = 100_000
MAX_TOTAL_SETTINGS_BYTES = 500_000
_MAX_PATH_BYTES = 200
_MAX_REFERENCED_PATHS = 200
_SAFE_PATH = re.compile(r"(?:\w[\w .-]{0,99}/){0,8}\.?\w[\w .-]{0,99}")


def is_small_settings_file(node: FileNode) -> bool:
    """Return whether `node` has the name and size of a settings file."""
    return is_settings_file(node.name) and node.size <= MAX_SETTINGS_FILE_BYTES


def select_settings(bundle: Bundle, selection: FileSelection, files: Mapping[str, bytes]) -> None:
    """Add the settings among the unselected `files` to `selection`, relative to its code and at paths it quotes."""
    candidates = [path for path, data in files.items() if is_settings_file(path) and _is_small_text(data)]
    if not (candidates and selection.required):
        return
    sources = [code.text for code in selection.code.values()]
    literals = {literal for source in sources for literal in find_string_literals(source)}
    for path in candidates:
        if normalize_filename(path).endswith(SETTINGS_SUFFIXES):  # It can refer to further files.
            words = re.findall(r"[\w./-]{1,200}", files[path].decode(errors="replace"))
            literals.update(word for word in words if word.endswith(SETTINGS_SUFFIXES + DATA_SUFFIXES))
    path_parts = {part.lower() for literal in literals for part in literal.split("/") if part}
    if any("dotenv" in source for source in sources):
        path_parts.add(".env")
    path_parts |= {re.split(r"[*}]|%\w", part)[-1] for part in path_parts}  # The end of `*.json` or `{name}.json`.

    paths = _resolve_literals(literals, candidates)
    for path in reversed(candidates):  # The shallowest file of each name wins.
        working_path = to_working_path(path)
        name = working_path.removeprefix(selection.root)
        if working_path.startswith(selection.root) and _may_be_read(name, path_parts):
            paths[name] = path

    used_names = {*bundle.file_names, *bundle.spec.files, *bundle.spec.data, *selection.code}
    total_bytes = 0
    for name in sorted(paths, key=lambda name: (get_basename(name).lower() not in path_parts, name)):
        if not _is_writable(name, used_names):
            continue
        if total_bytes + len(files[paths[name]]) > MAX_TOTAL_SETTINGS_BYTES:
            selection.omitted_settings.append(paths[name])
            continue
        total_bytes += len(files[paths[name]])
        used_names.add(name)
        selection.settings_paths[name] = paths[name]


def find_encoding_problems(paths: Mapping[str, str], files: Mapping[str, bytes]) -> list[str]:
    """Return an error for each settings file that cannot be decoded. `paths` maps sandbox names to keys of `files`."""
    problems = []
    for path in dict.fromkeys(path for name, path in paths.items() if is_settings_file(name)):
        try:
            decode_text(path, files[path])
        except EncodingError as error:
            problems.append(str(error))
    return problems


def _is_small_text(data: bytes) -> bool:
    """This excludes pickles and checkpoints, whatever their names."""
    return len(data) <= MAX_SETTINGS_FILE_BYTES and b"\0" not in data and not data.startswith(b"\x80")


def _may_be_read(name: str, path_parts: set[str]) -> bool:
    """Logs share their suffixes with settings, so such a file counts only if one of `path_parts` could lead to it."""
    if normalize_filename(name).endswith(SETTINGS_SUFFIXES) and not is_dotenv(name):
        return True
    file_name = get_basename(name).lower()
    if file_name.rpartition(".")[0] in path_parts or get_basename(posixpath.dirname(name)).lower() in path_parts:
        return True
    return any(file_name[start:] in path_parts for start in range(file_name.rfind(".") + 1))


def _resolve_literals(literals: Iterable[str], candidates: list[str]) -> dict[str, str]:
    """Map each path among `literals` to the only one of `candidates` that it could be, since an LMS renames files."""
    paths_by_name = defaultdict(list)
    for path in candidates:
        paths_by_name[normalize_filename(path)].append(path)
    resolved: dict[str, str] = {}
    for name in filter(_SAFE_PATH.fullmatch, map(posixpath.normpath, sorted(literals))):
        paths = paths_by_name.get(get_basename(name).lower(), [])
        paths = [path for path in paths if has_path_suffix(path, name)] or paths
        if len(paths) == 1 and len(resolved) < _MAX_REFERENCED_PATHS:
            resolved[name] = paths[0]
    return resolved


def _is_writable(name: str, used_names: set[str]) -> bool:
    """Return whether the file `name` can be created beside `used_names`, inside the sandbox and outside checks/."""
    if len(name.encode()) > _MAX_PATH_BYTES or not {"", ".", ".."}.isdisjoint(name.split("/")):
        return False
    if name in used_names or name.startswith("checks/"):
        return False
    return not any(other.startswith(name + "/") or name.startswith(other + "/") for other in used_names)
