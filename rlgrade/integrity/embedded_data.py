"""Finding tables of numbers and encoded data in code, which may be trained weights."""

import re
from contextlib import suppress
from functools import lru_cache

from rlgrade import source
from rlgrade.model.spec import AssignmentSpec

_MIN_NUMBER_COUNT, _MIN_ENCODED_LENGTH = 80, 600
_NUMBER_TABLE = re.compile(r"(?<![\w.])(?:[-+]?+\.?+\d[\d.]*+(?:e[-+]?+\d++)?+[\s,;\[\]()]++)++")
_LONG_TOKEN = re.compile(r"\S{60,}")


def find_embedded_data(spec: AssignmentSpec, files: dict[str, bytes]) -> str:
    """Return the name of the first of `files` that holds such data, or "".

    If `spec` asks for scripts, a notebook is a report, which is never run.
    """
    has_scripts = any(name.endswith(".py") for name in spec.files)
    suffixes = (".py",) if has_scripts else source.CODE_SUFFIXES
    return next((name for name, data in files.items() if name.endswith(suffixes) and _has_data(name, data)), "")


@lru_cache(256)
def _has_data(name: str, data: bytes) -> bool:
    text = ""
    with suppress(SyntaxError, source.NotebookError):
        text = "\n".join(source.read_code_cells(name, data).values())
    if any(len(re.findall(r"[\d.e]+", table)) >= _MIN_NUMBER_COUNT for table in _NUMBER_TABLE.findall(text)):
        return True
    return sum(map(len, filter(_is_encoded, _LONG_TOKEN.findall(text)))) >= _MIN_ENCODED_LENGTH


def _is_encoded(token: str) -> bool:
    """Separator lines have few distinct characters, and long expressions have few digits."""
    return len(set(token)) > 12 and "://" not in token and 20 * sum(map(str.isdigit, token)) > len(token)
