"""The hashes that are stored in output directories, calibrations and kits. Their values must never change."""

from functools import cache
from typing import Any

import msgspec

from rlgrade.files import compute_digest

VERSION_LENGTH = 12  # Formats 1 and 2 stored versions of 8 characters, which were hashed in another way.


def hash_content(*content: str | dict[str, bytes]) -> str:
    """Return the content hash of a manual score on `content`."""
    return "h" + compute_digest(*content)[:12]  # Without the prefix, a spreadsheet would parse some as numbers.


def hash_facts(*facts: str) -> str:
    """Return the content hash of a verdict on `facts`. Format 2 hashed a message, with another prefix."""
    return "f" + compute_digest(*facts)[:12]


def hash_records(*values: object) -> str:
    """Return a hash of `values`, which may be records, built-in values and containers of those.

    It does not change if a class or attribute is renamed, or if a field with a default is added.
    """
    return compute_digest(msgspec.msgpack.encode(omit_defaults(values), order="sorted"))


def has_version_changed(old_version: str, new_version: str) -> bool:
    """Return whether `old_version` is known to differ from `new_version`, which needs both to be of one format."""
    return len(old_version) == len(new_version) and old_version != new_version


def omit_defaults(value: object) -> Any:
    """Return `value` with each record as a dict, by serialized name, of the fields that differ from their defaults."""
    if isinstance(value, msgspec.Struct):
        fields = ((key, getattr(value, name), default) for name, key, default in _list_fields(type(value)))
        return {key: omit_defaults(content) for key, content, default in fields if content != default}
    if isinstance(value, dict):
        return {key: omit_defaults(content) for key, content in value.items()}
    if isinstance(value, list | tuple):
        return [omit_defaults(element) for element in value]
    return value


@cache
def _list_fields(record_type: type[msgspec.Struct]) -> list[tuple[str, str, object]]:
    """Return the attribute name, the serialized name and the default of each field of `record_type`."""
    fields = []
    for field in msgspec.structs.fields(record_type):
        default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        fields.append((field.name, field.encode_name, default))
    return fields
