"""One read-only tree interface over directories, archives and files in memory. No archive is extracted to disk."""

import errno
import io
import os
import re
import stat
import tarfile
import tempfile
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import IO, Any

from rlgrade.errors import CommandError
from rlgrade.text import sanitize_text

MB = 2**20
MAX_UNPACKED_BYTES = 2048 * MB
MAX_INDEX_BYTES = 128 * MB
MAX_ENTRIES = 100_000
OUT_OF_MEMORY = "the grader has too little memory to read it"
# An LMS or a browser numbers a second copy before the last suffix, as in `hw.tar-1.gz`, or after it.
ARCHIVE_SUFFIX_PATTERN = re.compile(
    r"(?<!\.pth)(?<!\.pt)(?:\.(?:zip|tar|tgz|tbz2?|txz|rar|7z)|[._]tar(?:[^a-z]|copy){0,20}\.(?:gz|bz2|xz))"
    r"(?:[-_. (]{1,2}\d{1,3}\)?)?$",
    re.IGNORECASE,
)
_COMPRESSED_NAME = re.compile(r"[^.]+\.(?:gz|bz2|xz)", re.IGNORECASE)  # A tar that lost its `.tar`.
_DECOMPRESSORS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma"}  # Module names by magic number.
_MAX_DEPTH = 40
_LINK_ERROR = "it is a link, and links are never followed"
_SPECIAL_FILE_ERROR = "it is not a regular file"
_WINDOWS_JUNCTION_TAG = 0xA0000003
_SYSTEM_ERRNOS = {errno.EACCES, errno.EPERM, errno.EIO, errno.EMFILE, errno.ENOENT, errno.ENOMEM, errno.ENOSPC}


class UnreadableError(Exception):
    """A file or directory cannot be used. The message is a clause for the student."""


@dataclass(frozen=True)
class FileNode:
    """A file if it has `open`, a directory if it has `children`, and otherwise an entry rejected with `error`."""

    name: str
    size: int = 0
    open: Callable[[], IO[bytes]] | None = None
    children: Callable[[], list["FileNode"]] | None = None
    error: str = ""
    offset: int = 0  # In a tar, which is fast to read only in order of offset if it is compressed.
    is_in_archive: bool = False

    @property
    def is_archive(self) -> bool:
        """Whether this is a file with the name of an archive."""
        return bool(self.open and (ARCHIVE_SUFFIX_PATTERN.search(self.name) or _COMPRESSED_NAME.fullmatch(self.name)))


@dataclass
class ExtractionQuota:
    """The remaining budget for extracting archives and for reading their indexes."""

    remaining_bytes: int = MAX_UNPACKED_BYTES
    index_bytes: int = MAX_INDEX_BYTES
    max_entries: int = MAX_ENTRIES  # Per archive.

    def limit_entries(self, members: Iterable[FileNode]) -> list[FileNode]:
        """Return `members` as a list. Raises UnreadableError at the first one past `max_entries`."""
        entries = list(islice(members, self.max_entries + 1))
        if len(entries) > self.max_entries:
            raise UnreadableError(f"it has more than the limit of {self.max_entries:,} entries")
        return entries

    def take_bytes(self, size: int) -> None:
        """Deduct `size` from `remaining_bytes`, or raise UnreadableError."""
        if size > self.remaining_bytes:
            raise UnreadableError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // MB:,} MB")
        self.remaining_bytes -= size


def describe_read_error(error: Exception) -> str:
    """Return the cause of `error` for the student. Archive readers raise almost any exception on damaged input."""
    if isinstance(error, UnreadableError):
        return str(error)
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY
    if isinstance(error, OSError) and error.errno in _SYSTEM_ERRNOS:
        return str(error.strerror).lower()
    return "the archive is damaged or incomplete"


def sanitize_name(name: str) -> str:
    """Return `name` in NFC form and on one line, so that it is safe to display and store."""
    return sanitize_text(unicodedata.normalize("NFC", name), 255).replace("\n", " ")


def make_directory_node(name: str, children: list[FileNode]) -> FileNode:
    """Return a directory called `name` that contains `children`."""
    return FileNode(name, children=children.copy)


def make_memory_tree(files: Mapping[str, bytes]) -> FileNode:
    """Return a directory that contains `files`, which are keyed by path."""
    return _build_tree("", [FileNode(path, len(data), partial(io.BytesIO, data)) for path, data in files.items()])


def open_path(path: Path, ignore: Iterable[Path] = ()) -> FileNode:
    """Return the file or directory at `path`, without the paths in `ignore`. Links below it are rejected."""
    real_path = os.path.realpath(path)
    ignored = frozenset(map(os.path.realpath, ignore))
    try:
        return _make_disk_node(Path(os.path.abspath(path)).name, real_path, os.stat(real_path), ignored)
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None


def open_archive(node: FileNode, stack: ExitStack, quota: ExtractionQuota, random_access: bool = False) -> FileNode:
    """Return the archive `node` as a directory that is readable until `stack` closes, and charge it to `quota`.

    With `random_access`, a compressed tar is decompressed to a temporary file, so that any read order is fast.
    """
    assert node.open
    try:
        stream = stack.enter_context(node.open())
        if node.is_in_archive:
            quota.take_bytes(node.size)
            stream = _copy_to_temporary_file(stream, stack, ExtractionQuota(node.size))
        magic = stream.read(6)
        stream.seek(0)
        if magic.startswith((b"Rar!", b"7z\xbc\xaf")):
            raise UnreadableError("only zip and tar archives can be opened")
        if magic.startswith((b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08")):
            return _build_tree(node.name, quota.limit_entries(_iter_zip_members(stream, quota)))
        if module := next((name for prefix, name in _DECOMPRESSORS.items() if magic.startswith(prefix)), None):
            stream = stack.enter_context(import_module(module).open(stream))
            if random_access:
                stream = _copy_to_temporary_file(stream, stack, quota)
                quota = replace(quota, remaining_bytes=MAX_UNPACKED_BYTES)  # The copy has been charged already.
        return _build_tree(node.name, quota.limit_entries(_iter_tar_members(stream, quota)))
    except Exception as error:
        raise UnreadableError(describe_read_error(error)) from None


def _make_disk_node(name: str, path: str, status: os.stat_result, ignored: frozenset[str]) -> FileNode:
    def list_children() -> list[FileNode]:
        with os.scandir(path) as scan:
            entries = sorted((entry for entry in scan if entry.path not in ignored), key=lambda entry: entry.name)
        return [
            _make_disk_node(entry.name, entry.path, entry.stat(follow_symlinks=False), ignored) for entry in entries
        ]

    name = sanitize_name(name)
    if stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", 0) == _WINDOWS_JUNCTION_TAG:
        return FileNode(name, error=_LINK_ERROR)
    if stat.S_ISDIR(status.st_mode):
        return FileNode(name, children=list_children)
    if stat.S_ISREG(status.st_mode):
        return FileNode(name, status.st_size, lambda: open(path, "rb", opener=_open_no_follow))
    return FileNode(name, error=_SPECIAL_FILE_ERROR)


def _open_no_follow(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0))


def _build_tree(name: str, members: Iterable[FileNode]) -> FileNode:
    """Return a directory of `members`, whose names are paths. A path with a trailing slash is a directory."""
    entries = []
    for member in members:
        path = member.name.replace("\\", "/")
        parts = [sanitize_name(part) for part in path.split("/", _MAX_DEPTH) if part not in ("", ".")]
        if ".." in parts or (parts and re.match("/|[A-Za-z]:/", path)):
            entries.append(([sanitize_name(path)], FileNode("", error="its path leads out of the archive")))
        elif parts:
            entries.append(([*parts, ""] if path.endswith("/") else parts, member))
    return FileNode(name, children=partial(_list_level, entries, 0))


def _list_level(entries: list[tuple[list[str], FileNode]], depth: int) -> list[FileNode]:
    """Return the files and directories at `depth` of `entries`, which pair path components with members."""
    nodes: list[FileNode] = []
    directories: dict[str, list[tuple[list[str], FileNode]]] = {}
    for parts, member in entries:
        if len(parts) > depth + 1:
            directories.setdefault(parts[depth], []).append((parts, member))
        elif parts[depth]:
            nodes.append(replace(member, name=parts[depth]))  # An archive can have several entries of one name.
    nodes += (FileNode(name, children=partial(_list_level, nested, depth + 1)) for name, nested in directories.items())
    return sorted(nodes, key=lambda node: node.name)


class _MeteredStream:
    """A stream that charges reads to `quota.index_bytes`, which bounds the time and memory of listing an archive."""

    def __init__(self, stream: IO[bytes], quota: ExtractionQuota, get_cost: Callable[[int], int]) -> None:
        self._stream, self._quota, self._get_cost = stream, quota, get_cost
        self.is_reading_index = True

    def read(self, size: int = -1) -> bytes:
        if self.is_reading_index:
            cost = self._get_cost(max(size, 0))
            if cost > self._quota.index_bytes:
                raise UnreadableError("its list of files is too long")
            self._quota.index_bytes -= cost
        return self._stream.read(size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _iter_zip_members(stream: IO[bytes], quota: ExtractionQuota) -> Iterator[FileNode]:
    metered: Any = _MeteredStream(stream, quota, lambda size: 8 * size)  # A parsed entry is about 8 times larger.
    archive = zipfile.ZipFile(metered)
    metered.is_reading_index = False

    def open_member(info: zipfile.ZipInfo) -> IO[bytes]:
        if info.flag_bits & 1:
            raise UnreadableError("it is protected by a password")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile cannot bound the others.
            raise UnreadableError("its compression method is not supported. Use an ordinary zip")
        return archive.open(info)

    for info in archive.infolist():
        name = info.filename
        if not info.flag_bits & 0x800:  # macOS writes UTF-8 names without setting the UTF-8 flag.
            with suppress(UnicodeError):
                name = name.encode("cp437").decode()
        if stat.S_ISLNK(info.external_attr >> 16):
            yield FileNode(name, error=_LINK_ERROR)
        else:
            yield FileNode(name, info.file_size, partial(open_member, info), is_in_archive=True)


def _iter_tar_members(stream: IO[bytes], quota: ExtractionQuota) -> Iterator[FileNode]:
    # tarfile takes quadratic time on one long header, so the cost is quadratic too.
    metered: Any = _MeteredStream(stream, quota, lambda size: size * max(1, size // 512))
    archive: Any = tarfile.TarFile(fileobj=metered, encoding="utf-8")
    for info in archive:
        if info.size < 0 or archive.offset <= info.offset:
            raise tarfile.ReadError
        quota.take_bytes(archive.offset - info.offset)
        if info.isdir():
            yield FileNode(info.name + "/")
        elif info.isfile():
            open_member = partial(archive.extractfile, info)
            yield FileNode(info.name, info.size, open_member, offset=info.offset, is_in_archive=True)
        else:
            yield FileNode(info.name, error=_LINK_ERROR if info.issym() or info.islnk() else _SPECIAL_FILE_ERROR)
    # tarfile treats a damaged header as the end of the archive, which would silently drop the later files.
    stream.seek(archive.offset)
    if stream.read(512).strip(b"\0"):
        raise tarfile.ReadError
    metered.is_reading_index = False


def _copy_to_temporary_file(stream: IO[bytes], stack: ExitStack, quota: ExtractionQuota) -> IO[bytes]:
    copy = stack.enter_context(tempfile.SpooledTemporaryFile(4 * MB))  # noqa: SIM115
    while chunk := stream.read(MB):
        quota.take_bytes(len(chunk))
        copy.write(chunk)
    copy.seek(0)
    return copy
