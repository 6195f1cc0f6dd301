"""Distinguishing the files that a kit ships or writes from those that the student added or edited."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

import msgspec

from rlgrade.files import compute_digest
from rlgrade.model.bundle import Bundle
from rlgrade.model.submission import MAX_RECORD_BYTES, KitRecord, Submission
from rlgrade.submissions.filenames import get_basename, has_path_suffix, is_code, is_settings_file, normalize_filename
from rlgrade.text import EncodingError, decode_text

HAND_IN_ARCHIVE = "submission.zip"  # What `pytest --hand-in` writes.
KIT_VERSION_FILE = "kit.version"  # A member of HAND_IN_ARCHIVE.
_VERSION = re.compile(rb'(?:.{0,200}"version": ?")?([0-9a-f]{8}(?:-[0-9a-f]{12})?)\b')
_REQUIREMENTS_NAME = re.compile(r"(?:requirements|constraints).*\.txt")
# A comment, an option, a path or a URL, or a package with its version.
_REQUIREMENT_LINE = re.compile(r"(?:#|--?\w|\.*/).*|\S*://.*|[\w.-]*+(?:\[[^\]]*\])?\s*(?:[<>=~!;@#].*)?", re.ASCII)
_TEMPLATE_FIELD = re.compile(r"\{\{\w+\}\}")


def is_kit_file(bundle: Bundle, path: str, data: bytes | None = None) -> bool:
    """Return whether the kit of `bundle` ships or writes `path`. `data` is None if the file was not read.

    Provided code counts even if it was edited, since `static_flags` reports that.
    """
    name = normalize_filename(path)
    if name.startswith("readme"):
        return data is not None and "unchanged" in _compare_readme(bundle, data)
    if name.endswith(".html") and re.search(rb"<meta[^<>]*rlgrade", (data or b"")[:4000]):
        return True
    if name == "requirements.txt":
        return _is_requirements_list(data or b"")
    if name == "pytest.ini" or re.fullmatch(r"rlgrade-.*\.whl", name) or is_version_file(path):
        return True
    if is_check_file(bundle, path) or any(has_path_suffix(path, name) for name in bundle.template | bundle.large_files):
        return True
    originals = _find_originals(bundle, path)
    if data is None or is_code(path):
        return bool(originals)
    return any(data.split() == original.split() for original in originals)


def is_like_kit_file(bundle: Bundle, path: str, data: bytes) -> bool:
    """Return whether `path` is a requirements list or another release of a file of `bundle`, and so not a report."""
    name = normalize_filename(path)
    if name.startswith("readme"):
        return "outdated" in _compare_readme(bundle, data)
    if _REQUIREMENTS_NAME.fullmatch(name):
        return _is_requirements_list(data)
    return bool(_find_originals(bundle, path))


def is_check_file(bundle: Bundle, path: str) -> bool:
    """Return whether `path` is a test file or one of the public checks of `bundle`."""
    name = f"/{path}".rpartition("/checks/")[2]
    return name.startswith("test_") or name in bundle.public_checks


def is_template_file(bundle: Bundle, path: str, data: bytes) -> bool:
    """Return whether `path` with the contents `data` is an unchanged file of `bundle`'s `student_template/`."""
    templates = bundle.template.items()
    return any(get_basename(name) == get_basename(path) and text.split() == data.split() for name, text in templates)


def is_edited(bundle: Bundle, name: str, data: bytes) -> bool:
    """Return whether `data` differs from the file `name` of `bundle`, or there is no such file."""
    if name not in bundle.files:
        return True
    return normalize_content(name, data).rstrip() != normalize_content(name, bundle.files[name]).rstrip()


def normalize_content(name: str, data: bytes) -> bytes:
    """Return `data` as plain UTF-8 if `name` is a settings file, since `json` and `tomllib` reject a BOM."""
    if is_settings_file(name):
        with suppress(EncodingError):  # `find_encoding_problems` reports it.
            return re.sub(r"\r\n?", "\n", decode_text(name, data)).encode()
    return data


def is_version_file(path: str) -> bool:
    """Return whether `path` is a file in which a kit records its version."""
    return get_basename(path) in (KIT_VERSION_FILE, "kit.json")


def find_kit_version(files: Mapping[str, bytes]) -> str:
    """Return the version of the kit that `files` come from, or "". Older kits record only the code version."""
    matches = (_VERSION.match(data) for path, data in files.items() if is_version_file(path))
    return next((match[1].decode() for match in matches if match), "")


def encode_version_file(kit_version: str, record: KitRecord) -> bytes:
    """Return the contents of KIT_VERSION_FILE: `kit_version` on the first line, and `record` on the second."""
    return b"\n".join([kit_version.encode(), msgspec.json.encode(record)])


def attach_kit_record(submission: Submission, files: Mapping[str, bytes]) -> Submission:
    """Return `submission` with the record among `files` that was made for its code, if there is a valid one."""
    for path, data in files.items():
        if get_basename(path) == KIT_VERSION_FILE and len(data) <= MAX_RECORD_BYTES:
            with suppress(ValueError, RecursionError):
                record = msgspec.json.decode(data.partition(b"\n")[2], type=KitRecord)
                if record.code_hash == compute_digest(submission.program):
                    return msgspec.structs.replace(submission, kit_record=record)
    return submission


def _find_originals(bundle: Bundle, path: str) -> list[bytes]:
    files = bundle.files.items()
    return [data for name, data in files if has_path_suffix(path, name) and name not in bundle.spec.files]


def _is_requirements_list(data: bytes) -> bool:
    return all(map(_REQUIREMENT_LINE.fullmatch, _read_lines(data)))


def _compare_readme(bundle: Bundle, data: bytes) -> set[Literal["unchanged", "outdated"]]:
    """Return how `data` relates to the READMEs of `bundle`. Some students write their report in a README."""
    lines = _read_lines(data)
    relations: set[Literal["unchanged", "outdated"]] = set()
    for name, readme in (bundle.template | bundle.files).items():
        if normalize_filename(name).startswith("readme"):
            template_lines = _read_lines(readme)
            fixed_lines = {line for line in template_lines if not _TEMPLATE_FIELD.search(line)}
            if fixed_lines <= lines and len(lines) <= len(template_lines):
                relations.add("unchanged")
            elif not fixed_lines <= lines and len(lines & fixed_lines) > len(lines) / 2:
                relations.add("outdated")
    return relations


def _read_lines(data: bytes) -> set[str]:
    return {line.strip() for line in decode_text("", data, "replace").splitlines()} - {""}
