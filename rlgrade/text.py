"""Decoding text files, and formatting untrusted text for display."""

import json
import re
import unicodedata
from pathlib import Path

from rlgrade.errors import CommandError

TRUNCATION_MARKER = "\n[…]\n"  # Separates the head and the tail of long output.
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ANSI_ESCAPE = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")


class EncodingError(CommandError):
    """A file is not valid UTF-8 or UTF-16."""


def decode_text(name: str, data: bytes, errors: str = "strict") -> str:
    """Decode `data` as UTF-8 or UTF-16, with or without a byte order mark. `errors` is as for `bytes.decode`.

    Legacy encodings cannot be distinguished from each other, so they raise an EncodingError that cites `name`.
    """
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise EncodingError(f"{name}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def read_text(path: Path) -> str:
    """Return the text of the file at `path`. Raises CommandError if it cannot be read or decoded."""
    try:
        return decode_text(str(path), path.read_bytes())
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None


def sanitize_text(text: str, max_length: int = 1_000_000) -> str:
    """Truncate `text` to `max_length` characters, and escape the control characters that a terminal would obey."""
    escaped = _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text[:max_length])
    return escaped + ("…" if len(text) > max_length else "")


def render_terminal_output(output: str) -> str:
    """Return what `output` leaves on a terminal: the last state of each progress bar, without ANSI escapes."""
    lines = []
    for line in _ANSI_ESCAPE.sub("", output).split("\n"):
        states = re.split("[\r\b]", line)
        lines.append(next((state for state in reversed(states) if state.strip()), ""))
    return "\n".join(lines)


def format_list(names: list[str], max_count: int = 8) -> str:
    """Join the first `max_count` of `names` with commas, followed by the number omitted."""
    text = ", ".join(names[:max_count])
    if len(names) > max_count:
        return f"{text} and {len(names) - max_count:,} more"
    return text


def format_count(count: float, noun: str) -> str:
    """Return `count` followed by the singular or plural of `noun`."""
    return f"{round(count, 2):,.10g} {noun}{'' if count == 1 else 's'}"


def normalize_id(id: str) -> str:
    """Return `id`, or a key such as `sid:007`, without its letter case or the leading zeros that spreadsheets drop."""
    return re.sub(r"(?:^|(?<=:))0+(?=\d+$)", "", unicodedata.normalize("NFC", id).strip().casefold())
