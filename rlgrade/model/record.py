"""The base classes of all records, and the field types that TOML tables share.

A field's serialized name is part of users' files and of stored hashes. Rename an attribute only with `field(name=...)`.
"""

from typing import Annotated, dataclass_transform

import msgspec

Count = Annotated[int, msgspec.Meta(ge=1)]
Points = Annotated[float, msgspec.Meta(ge=0, le=1e6)]
Seconds = Annotated[float, msgspec.Meta(gt=0)]
Name = Annotated[str, msgspec.Meta(pattern=r"^[\w.-]+$")]


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Record(msgspec.Struct, frozen=True):
    """Immutable data that is stored or sent between processes."""


class TomlTable(Record, forbid_unknown_fields=True):
    """A table in a TOML file that authors edit."""


def validate_condition(condition: object, message: str) -> None:
    """Raise ValueError with `message` if `condition` is false."""
    if not condition:
        raise ValueError(message)
