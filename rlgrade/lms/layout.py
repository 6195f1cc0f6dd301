"""Splitting the path that the instructor grades into uploads."""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice

from rlgrade.lms.formats import LMS_FORMATS
from rlgrade.lms.roster import Roster
from rlgrade.lms.upload import Upload, list_contents
from rlgrade.model.blockers import Blocker
from rlgrade.model.bundle import Bundle
from rlgrade.submissions.code_file import CodeFile
from rlgrade.submissions.collection import collect_files, find_model_parts
from rlgrade.submissions.filenames import DOCUMENT_SUFFIXES, is_code, is_dotenv, is_junk, normalize_filename
from rlgrade.submissions.recognition import identify_assignment
from rlgrade.submissions.selection import find_entry_points
from rlgrade.submissions.tree import (
    ARCHIVE_SUFFIX_PATTERN,
    MAX_ENTRIES,
    MAX_INDEX_BYTES,
    ExtractionQuota,
    FileNode,
    UnreadableError,
    make_directory_node,
    open_archive,
)

_MAX_WRAPPER_DEPTH = 4
_CLASS_QUOTA_FACTOR = 8  # The limits for an archive of a whole class, relative to those for one submission.
_MAX_PROJECT_ENTRIES = 12  # A directory with more entries is a class, even if it has only one entry point.


@dataclass(frozen=True)
class DownloadLayout:
    """The submissions in a directory or archive."""

    uploads: list[Upload]
    unattributed: list[str]  # The names of the entries that belong to no upload.
    is_download: bool = False  # An LMS wrote it.


def split_uploads(
    root: FileNode, bundles: Collection[Bundle], stack: ExitStack, roster: Roster | None = None, depth: int = 0
) -> DownloadLayout:
    """Split `root`, which is an LMS download, one submission to `bundles`, a class, or a wrapper around one.

    Archives stay open until `stack` closes. `depth` counts the wrappers around `root`.
    """
    single = DownloadLayout([Upload(_get_stem(root), [root])], [])
    nodes = _list_entries(root, stack)
    if nodes is None or len(nodes) > MAX_ENTRIES:  # Reading it as one submission reports the cause or the limit.
        return single
    for lms in LMS_FORMATS:
        if lms.detect_download(nodes, roster):
            return _add_manual_uploads(*lms.split_download(nodes, roster), bundles)
    if _is_one_submission(nodes, bundles):
        return single
    layout = _group_by_stem(nodes, bundles)
    if len(layout.uploads) == 1 and depth < _MAX_WRAPPER_DEPTH:
        wrapper = max(layout.uploads[0].nodes, key=lambda node: bool(node.children))
        if wrapper.children or wrapper.is_archive:
            nested = split_uploads(wrapper, bundles, stack, roster, depth + 1)
            if nested.is_download or _has_several_submissions(nested.uploads, bundles):
                siblings = [node.name for node in nodes if node is not wrapper]
                return DownloadLayout(nested.uploads, siblings + nested.unattributed, nested.is_download)
    if root.is_archive and not _has_several_submissions(layout.uploads, bundles):
        return single
    if program := _find_only_program(nodes, layout.uploads, bundles):
        return DownloadLayout([Upload(_get_stem(program), [root])], [])
    return layout


def _list_entries(root: FileNode, stack: ExitStack) -> list[FileNode] | None:
    """Return the visible entries of the directory or archive `root`, or None if it cannot be listed."""
    quota = ExtractionQuota(
        index_bytes=_CLASS_QUOTA_FACTOR * MAX_INDEX_BYTES, max_entries=_CLASS_QUOTA_FACTOR * MAX_ENTRIES
    )
    try:
        directory = open_archive(root, stack, quota, random_access=True) if root.is_archive else root
        if not directory.children:
            return None
        return [node for node in directory.children() if not (is_junk(node.name) or is_dotenv(node.name))]
    except UnreadableError, OSError, MemoryError:
        return None


def _add_manual_uploads(
    uploads: list[Upload], unassigned: list[FileNode], bundles: Collection[Bundle]
) -> DownloadLayout:
    """Extend a download's `uploads` with the submissions among `unassigned`, which staff added by hand."""
    added = _group_by_stem(unassigned, bundles)
    submissions = [upload for upload in added.uploads if identify_assignment(upload.nodes, bundles)]
    others = [node.name for upload in added.uploads if upload not in submissions for node in upload.nodes]
    return DownloadLayout(uploads + submissions, added.unattributed + others, is_download=True)


def _is_one_submission(nodes: list[FileNode], bundles: Collection[Bundle]) -> bool:
    """Return whether `nodes` include a required file that is not merely a skeleton left among the students."""
    is_kit = {"checks", "pytest.ini"} <= {node.name for node in nodes}
    if is_kit or find_model_parts(nodes):
        return True
    required_names = [name for bundle in bundles for name in bundle.spec.code_files or bundle.spec.files]
    others = [Upload("", [node]) for node in nodes if not _contains_file(node, required_names)]
    if any(_contains_file(node, bundle.spec.code_files) for node in nodes for bundle in bundles):
        bundles = [bundle for bundle in bundles if bundle.spec.code_files]  # Its checkpoints are not submissions.
    return len(others) < len(nodes) and not _has_several_submissions(others, bundles)


def _contains_file(node: FileNode, paths: list[str]) -> bool:
    """Return whether `node` is or contains a file at one of `paths`, which are relative to its parent."""
    if not node.children:
        return normalize_filename(node.name) in map(normalize_filename, paths)
    nested_paths = [path.partition("/")[2] for path in paths if path.startswith(node.name + "/")]
    return bool(nested_paths) and any(_contains_file(child, nested_paths) for child in list_contents(node))


def _has_several_submissions(uploads: list[Upload], bundles: Collection[Bundle]) -> bool:
    recognized = (upload for upload in uploads if identify_assignment(upload.nodes, bundles))
    return len(list(islice(recognized, 2))) == 2


def _find_only_program(nodes: list[FileNode], uploads: list[Upload], bundles: Collection[Bundle]) -> FileNode | None:
    """Return the one entry point among `nodes`, if the rest could be its modules, its settings and one report."""
    code_nodes = {node.name: node for node in nodes if node.open and is_code(node.name)}
    documents = [upload for upload in uploads if all(node.open and not is_code(node.name) for node in upload.nodes)]
    if not code_nodes or len(documents) > 1 or len(uploads) > _MAX_PROJECT_ENTRIES:
        return None
    if any(node.is_archive or node.error or (node.children and not list_contents(node)) for node in nodes):
        return None
    collected = collect_files(make_directory_node("", nodes), is_code)
    provided = {name for bundle in bundles for name in bundle.provided_files if name not in bundle.spec.files}
    programs = find_entry_points(
        [CodeFile(path, data) for path, data in collected.files.items() if path not in provided]
    )
    return code_nodes.get(programs[0].path) if len(programs) == 1 and not collected.rejected else None


def _group_by_stem(nodes: list[FileNode], bundles: Collection[Bundle]) -> DownloadLayout:
    """Make an upload of each of `nodes` that can be a submission, together with the files that share its stem."""
    uploads: dict[str, Upload] = {}
    unattributed = []
    bundles_without_code = [bundle for bundle in bundles if not bundle.spec.code_files]
    primary_names = {node.name for node in nodes if _can_be_submission(node, bundles_without_code)}
    for node in sorted(nodes, key=lambda node: node.name not in primary_names):
        stem = _get_stem(node)
        is_output = node.children and {"results.json", "index.html"} <= {child.name for child in list_contents(node)}
        if is_output or not (node.name in primary_names or stem in uploads):
            unattributed.append(node.name)
            continue
        upload = uploads.setdefault(stem, Upload(stem))
        upload.nodes.append(node)
        if node.error:
            detail = f"Could not use {node.name}: {node.error}."
            upload.blockers.append(Blocker("unreadable", detail, subjects=[node.name]))
    return DownloadLayout(list(uploads.values()), unattributed)


def _can_be_submission(node: FileNode, bundles_without_code: list[Bundle]) -> bool:
    if not node.open or node.is_archive or is_code(node.name) or node.name.lower().endswith(DOCUMENT_SUFFIXES):
        return True
    return bool(bundles_without_code and identify_assignment([node], bundles_without_code))


def _get_stem(node: FileNode) -> str:
    if node.children:
        return node.name
    if ARCHIVE_SUFFIX_PATTERN.search(node.name):
        return ARCHIVE_SUFFIX_PATTERN.sub("", node.name)
    stem = node.name.rpartition(".")[0] or node.name
    return stem.removesuffix(".py").removesuffix(".ipynb") or stem
