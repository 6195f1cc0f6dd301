"""Reading the files of one submission within limits. Archives are opened, but saved models stay intact."""

import io
import shutil
import zipfile
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from posixpath import splitext
from typing import IO

from rlgrade.submissions.filenames import (
    canonicalize_filename,
    get_basename,
    get_depth_key,
    get_suffix,
    is_code,
    is_dotenv,
    is_junk,
)
from rlgrade.submissions.tree import (
    MAX_ENTRIES,
    MB,
    ExtractionQuota,
    FileNode,
    UnreadableError,
    describe_read_error,
    open_archive,
)
from rlgrade.text import format_list

MAX_FILE_BYTES, MAX_TOTAL_BYTES, MAX_FILES = 100 * MB, 200 * MB, 2000
MAX_ARCHIVES, MAX_NESTING = 50, 4
MAX_OPTIONAL_FILES = 200
_VENV_MARKERS = {"pyvenv.cfg", "conda-meta"}
_VENV_DIRECTORIES = {"bin", "etc", "include", "lib", "lib64", "scripts", "share"}
_MODEL_MARKER = "_stable_baselines3_version"
_MODEL_METADATA = (_MODEL_MARKER, "data", "system_info.txt")
_TOP_LEVEL_MODEL_PATH = "the unpacked model.zip"  # It is a key of `Submission.hashes`.
_ZIP_ENTRY_OVERHEAD = 1000  # An upper bound, in bytes.


@dataclass
class CollectedFiles:
    """The files of a submission. In a path, an archive counts as a directory."""

    files: dict[str, bytes] = field(default_factory=dict)  # By path, shallowest first.
    unread: list[str] = field(default_factory=list)  # The paths that were not requested.
    rejected: dict[str, list[str]] = field(default_factory=dict)  # Paths by cause.
    models: list[str] = field(default_factory=list)  # The saved models that were not requested.
    duplicates: dict[str, list[str]] = field(default_factory=dict)  # By path, the new paths of its earlier entries.

    def reject_file(self, path: str, cause: str) -> None:
        """Record that `path` cannot be used because of `cause`."""
        self.rejected.setdefault(cause, []).append(path)

    @property
    def problems(self) -> list[str]:
        """One sentence for each cause of rejection."""
        return [f"Could not use {format_list(paths)}: {cause}." for cause, paths in self.rejected.items()]


def collect_files(
    root: FileNode,
    is_requested: Callable[[str], bool],
    is_optional: Callable[[FileNode], bool] | None = None,
    select_more: Callable[[list[str]], Iterable[str]] = lambda paths: (),
) -> CollectedFiles:
    """Read the files under `root` whose name `is_requested`, and the shallowest of those that pass `is_optional`.

    `select_more` receives every path, shallowest first, and returns further ones. An error affects only its own file.
    """
    collected = CollectedFiles()
    with ExitStack() as stack:
        listing = _list_files(root, is_requested, stack, collected)
        requested = {path: node for path, node in listing.items() if is_requested(node.name)}
        requested |= {path: listing[path] for path in select_more(sorted(listing, key=get_depth_key))}
        nodes = _apply_limits(requested, collected)
        collected.models = [path for path in dict.fromkeys(collected.models) if path not in requested]
        others = [path for path in listing if path not in requested and path not in collected.models]
        if is_optional:
            optional = sorted((path for path in others if is_optional(listing[path])), key=get_depth_key)
            nodes |= {path: listing[path] for path in optional[:MAX_OPTIONAL_FILES]}
        collected.unread = [path for path in others if path not in nodes]
        for path, node in sorted(nodes.items(), key=lambda entry: entry[1].offset):
            assert node.open
            try:
                with node.open() as stream:
                    collected.files[path] = stream.read(node.size + 1)
            except Exception as error:
                collected.reject_file(path, describe_read_error(error))
    _drop_identical_duplicates(collected)
    collected.files = {path: collected.files[path] for path in sorted(collected.files, key=get_depth_key)}
    return collected


def find_model_parts(children: list[FileNode]) -> list[FileNode]:
    """Return those of a directory's `children` that form a Stable-Baselines3 model. The model is never loaded."""
    if not any(child.name == _MODEL_MARKER for child in children):
        return []
    return [
        child for child in children if child.open and (child.name in _MODEL_METADATA or child.name.endswith(".pth"))
    ]


def _list_files(
    root: FileNode, is_requested: Callable[[str], bool], stack: ExitStack, collected: CollectedFiles
) -> dict[str, FileNode]:
    """Walk `root` breadth first, including archives, and return the files by path."""
    entries: list[tuple[str, FileNode]] = []
    repacked_models: dict[str, FileNode] = {}
    quota, archive_count, entry_count = ExtractionQuota(max_entries=MAX_ENTRIES), 0, 0
    queue = deque([("", root, 0)])
    while queue:
        path, node, nesting = queue.popleft()
        try:
            directory = node
            if node.is_archive:
                archive_count, nesting = archive_count + 1, nesting + 1
                if archive_count > MAX_ARCHIVES or nesting > MAX_NESTING:
                    raise UnreadableError(f"the limit is {MAX_ARCHIVES} archives, at most {MAX_NESTING} deep")
                directory = open_archive(node, stack, quota)
            assert directory.children
            children = directory.children()
            if entry_count + len(children) > MAX_ENTRIES:
                raise UnreadableError(f"the submission is over the limit of {MAX_ENTRIES:,} files")
        except (UnreadableError, OSError) as error:
            collected.reject_file(path or node.name, describe_read_error(error))
            continue
        if parts := find_model_parts(children):
            if node.is_archive:
                entries.append((path, node))
            else:  # Gradescope and Safari unpack every zip.
                model_path = f"{path}.zip" if path else _TOP_LEVEL_MODEL_PATH
                size = sum(part.size + _ZIP_ENTRY_OVERHEAD for part in parts)
                repacked_models[model_path] = FileNode(get_basename(model_path), size, partial(_write_zip, parts))
            collected.models.append(path if node.is_archive else model_path)
            children = [child for child in children if child not in parts]
        elif node.is_archive and is_requested(node.name) and not _is_wrapper(directory):
            entries.append((path, node))
            continue
        children = _exclude_virtual_environment(children, is_root=not path)
        entry_count += len(children)
        for child in children:
            child_path = f"{path}/{child.name}" if path else child.name
            if is_junk(child.name) or (is_dotenv(child.name) and not child.open):
                continue
            should_open = child.is_archive and (get_suffix(child.name) == ".zip" or not is_requested(child.name))
            if child.error:
                collected.reject_file(child_path, child.error)
            elif child.children or should_open:
                queue.append((child_path, child, nesting))
            else:
                entries.append((child_path, child))
    return repacked_models | _assign_paths(entries, collected)


def _exclude_virtual_environment(children: list[FileNode], is_root: bool) -> list[FileNode]:
    """Return the `children` of a directory that are not part of a virtual environment created in it."""
    if not any(child.name in _VENV_MARKERS for child in children):
        return children
    if is_root or any(child.open and is_code(child.name) for child in children):  # It was created around the work.
        return [child for child in children if child.name.lower() not in _VENV_DIRECTORIES]
    return []


def _is_wrapper(archive: FileNode) -> bool:
    """Return whether the opened `archive`, which has a requested name, merely contains the requested file."""
    nodes = [archive]
    for node in nodes:
        if node.children:
            nodes += (child for child in node.children() if child.name != "__MACOSX")
    if any(node.open and canonicalize_filename(node.name) == canonicalize_filename(archive.name) for node in nodes):
        return True
    return sum(node.name == _MODEL_MARKER or get_suffix(node.name) == ".zip" for node in nodes[1:]) == 1


def _write_zip(parts: list[FileNode]) -> IO[bytes]:
    """Return a zip of `parts`. It has no timestamps, so that the same parts always give the same bytes."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for part in parts:
            assert part.open
            with part.open() as source, archive.open(zipfile.ZipInfo(part.name), "w") as target:
                shutil.copyfileobj(source, target)
    stream.seek(0)
    return stream


def _assign_paths(entries: list[tuple[str, FileNode]], collected: CollectedFiles) -> dict[str, FileNode]:
    """Return `entries` by path. The last of one path keeps it, as when unpacking, and earlier ones are numbered."""
    nodes = dict(entries)
    numbers = count(1)
    for path, node in entries:
        if nodes[path] is not node:
            stem, suffix = splitext(path)
            copy = next(name for number in numbers if (name := f"{stem} ({number}){suffix}") not in nodes)
            nodes[copy] = node
            collected.duplicates.setdefault(path, []).append(copy)
    return nodes


def _drop_identical_duplicates(collected: CollectedFiles) -> None:
    """Keep in `collected` only the duplicates that were read and differ from the last entry of their name."""
    duplicates, collected.duplicates = collected.duplicates, {}
    for path, copies in duplicates.items():
        for copy in filter(collected.files.__contains__, copies):
            if collected.files[copy] == collected.files.get(path):
                del collected.files[copy]
            else:
                collected.duplicates.setdefault(path, []).append(copy)


def _apply_limits(nodes: dict[str, FileNode], collected: CollectedFiles) -> dict[str, FileNode]:
    """Return those of `nodes` that fit the size limits, taking code first, and reject the rest in `collected`."""
    accepted: dict[str, FileNode] = {}
    total_bytes = 0
    for path in sorted(nodes, key=lambda path: (not is_code(path), get_depth_key(path))):
        size = nodes[path].size
        if size > MAX_FILE_BYTES:
            collected.reject_file(path, f"the limit for one file is {MAX_FILE_BYTES // MB} MB")
        elif total_bytes + size > MAX_TOTAL_BYTES or len(accepted) >= MAX_FILES:
            limit = f"{MAX_FILES:,} files and {MAX_TOTAL_BYTES // MB} MB"
            collected.reject_file(path, f"the limit for a submission is {limit}")
        else:
            accepted[path] = nodes[path]
            total_bytes += size
    return accepted
