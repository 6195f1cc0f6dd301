"""Reading TOML files, with error messages that name the key and how to fix it."""

import difflib
import re
import tomllib
from pathlib import Path

import msgspec

from rlgrade.errors import CommandError
from rlgrade.model.record import TomlTable
from rlgrade.text import read_text


def read_toml[T](path: Path, table_type: type[T]) -> T:
    """Return the file at `path` as `table_type`. Raises CommandError if it is invalid."""
    try:
        return msgspec.convert(tomllib.loads(read_text(path)), table_type)
    except tomllib.TOMLDecodeError as error:
        advice = "Strings need straight quotes, and decimals a point."
        raise CommandError(f"{path} is not valid TOML: {error}. {advice}") from None
    except msgspec.ValidationError as error:
        message = str(error).replace("Object contains unknown field", "Unknown key").replace("$.", "")
        message = message.replace("Object missing required field", "Missing key")
        if match := re.match(r"Unknown key `(.*?)`", message):
            message += f". {_suggest_key(match[1])}"
        raise CommandError(f"{path}: {message}") from None


def _suggest_key(unknown_key: str) -> str:
    keys = {key for table in TomlTable.__subclasses__() for key in table.__struct_encode_fields__} - {unknown_key}
    matches = difflib.get_close_matches(unknown_key.lower(), keys, n=1, cutoff=0.7)
    return f"Did you mean `{matches[0]}`?" if matches else "Remove it, or move it to the right table."
