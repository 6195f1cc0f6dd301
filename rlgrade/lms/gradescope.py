"""Gradescope's export: one directory for each submission, beside a YAML file that lists their authors."""

import re
from datetime import UTC, datetime
from typing import Any

from rlgrade.errors import CommandError
from rlgrade.lms.roster import Roster, make_keys
from rlgrade.lms.upload import LmsFormat, Upload, list_contents, make_slug
from rlgrade.model.blockers import Blocker
from rlgrade.submissions.tree import FileNode, sanitize_name

GRADESCOPE_METADATA_FILE = "submission_metadata.yml"
_MAX_ID_LENGTH = 120


def _detect_download(nodes: list[FileNode], roster: Roster | None) -> bool:
    return any(map(_is_metadata, nodes))


def _split_download(nodes: list[FileNode], roster: Roster | None) -> tuple[list[Upload], list[FileNode]]:
    metadata = next(filter(_is_metadata, nodes))
    unassigned = {node.name: node for node in nodes if node is not metadata}
    uploads = []
    for directory, entry in _read_metadata(metadata).items():
        name = sanitize_name(directory)
        upload = _parse_entry(name, entry)
        if directory in unassigned:
            upload.nodes = list_contents(unassigned.pop(directory))
        else:
            detail = f"{GRADESCOPE_METADATA_FILE} lists {name}, but the export does not contain it."
            upload.blockers.append(Blocker("unreadable", detail, subjects=[name]))
        uploads.append(upload)
    return uploads, list(unassigned.values())


def _is_metadata(node: FileNode) -> bool:
    return node.name == GRADESCOPE_METADATA_FILE and bool(node.open)


def _read_metadata(node: FileNode) -> dict[str, Any]:
    from rlgrade.lms.gradescope_metadata import read_metadata  # A lazy import, because PyYAML is slow to load.

    assert node.open
    try:
        with node.open() as stream:
            return read_metadata(stream)
    except Exception as error:
        position = getattr(error, "problem_mark", None)
        location = f" at line {position.line + 1}" if position else ""
        raise CommandError(f"{GRADESCOPE_METADATA_FILE} is damaged{location}. Export the submissions again.") from None


def _parse_entry(directory: str, entry: Any) -> Upload:
    submitters = entry.get(":submitters") if isinstance(entry, dict) else None
    if not isinstance(submitters, list) or not all(isinstance(person, dict) for person in submitters):
        cause = f"{GRADESCOPE_METADATA_FILE} lists no submitters for {directory}"
        raise CommandError(f"{cause}. Export the submissions again.")
    people = [{key: _get_text(person, key) for key in ("name", "sid", "email")} for person in submitters]
    ids = sorted(
        make_slug(f"{person['name']} {person['sid'] or person['email'].partition('@')[0]}") for person in people
    )
    return Upload(
        "+".join(ids)[:_MAX_ID_LENGTH] or directory,
        names=[person["name"] for person in people if person["name"]],
        keys=[key for person in people for key in make_keys(person)],
        members=[(person["name"], make_keys(person)) for person in people],
        submitted=_parse_timestamp(_get_text(entry, "created_at"), directory),
    )


def _get_text(mapping: dict[str, Any], key: str) -> str:
    value = mapping.get(f":{key}")
    return sanitize_name(value).strip() if isinstance(value, str) else ""


def _parse_timestamp(text: str, directory: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(re.sub(r" +(?=Z$|[-+][\d:]+$)", "", text)) if text else None
    except ValueError:
        raise CommandError(f"{GRADESCOPE_METADATA_FILE}: the time of {directory}, `{text}`, cannot be read.") from None
    return time.replace(tzinfo=UTC) if time and not time.tzinfo else time  # In YAML, the default zone is UTC.


FORMAT = LmsFormat(_detect_download, _split_download)
