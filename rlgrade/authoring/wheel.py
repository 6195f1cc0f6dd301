"""The engine as a wheel without the built-in course. It is reproducible, and needs no build tool."""

import base64
import hashlib
import io
import zipfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from rlgrade import __version__
from rlgrade.authoring.requirements import OLDEST_PYTHON, list_kit_dependencies
from rlgrade.course import Assignment
from rlgrade.files import compute_digest, read_tree

# The top-level packages and modules that only staff run. A kit's wheel has all the others.
STAFF_MODULES = (
    "__main__.py",
    "authoring",
    "cli",
    "course",
    "gradescope",
    "grading",
    "importers",
    "jobs",
    "lms",
    "review",
    "sheets.py",
    "similarity",
    "store",
)


class Wheel(NamedTuple):
    """A wheel's `path` inside a kit or an autograder zip, and its contents."""

    path: str
    data: bytes


def build_kit_wheel(assignment: Assignment) -> Wheel:
    """Return the wheel for the kit of `assignment`."""
    return build_wheel(list_kit_dependencies(assignment), excluded_modules=STAFF_MODULES)


def build_wheel(requirements: Iterable[object], excluded_modules: Collection[str] = ()) -> Wheel:
    """Return a wheel that depends on `requirements`, without the top-level `excluded_modules`.

    Its version ends in a hash of its contents, because pip skips a wheel whose version is already installed.
    """
    sources = read_tree(Path(__file__).parents[1])
    files = {f"rlgrade/{name}": data for name, data in sources.items() if name.split("/")[0] not in excluded_modules}
    dependencies = "".join(f"Requires-Dist: {requirement}\n" for requirement in requirements)
    version = f"{__version__}+h{compute_digest(files, dependencies)[:12]}"
    dist_info = f"rlgrade-{version}.dist-info"
    header = f"Metadata-Version: 2.1\nName: rlgrade\nVersion: {version}\nRequires-Python: >={OLDEST_PYTHON}\n"
    files[f"{dist_info}/METADATA"] = (header + dependencies).encode()
    files[f"{dist_info}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: rlgrade\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = ""
    for name, data in files.items():
        checksum = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        record += f"{name},sha256={checksum},{len(data)}\n"
    files[f"{dist_info}/RECORD"] = f"{record}{dist_info}/RECORD,,\n".encode()
    return Wheel(f"engine/rlgrade-{version}-py3-none-any.whl", build_zip(files))


def build_zip(files: Mapping[str, bytes], executable: Collection[str] = ()) -> bytes:
    """Return a reproducible zip file of `files`, in which those named in `executable` have the execute permission."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3  # Unix. The default on Windows would make extractors ignore the modes.
            entry.external_attr = (0o100755 if name in executable else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
