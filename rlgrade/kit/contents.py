"""The kit's pristine copy of the assignment, against which a student's files are checked."""

from pathlib import Path

import msgspec

from rlgrade.errors import CommandError
from rlgrade.files import compute_digest
from rlgrade.kit.environment import GraderEnvironment
from rlgrade.model.bundle import Bundle
from rlgrade.model.record import Record

CONTENTS_PATH = "engine/kit.json"
WHEEL_GLOB = "engine/rlgrade-*.whl"


class KitContents(Record):
    """The format of engine/kit.json."""

    version: str  # It must come first, where `rlgrade.submissions` looks for it.
    bundle: bytes  # As MessagePack, since JSON has no infinity.
    grader: GraderEnvironment


def encode_contents(bundle: Bundle, grader: GraderEnvironment) -> bytes:
    """Return engine/kit.json for the public part of `bundle` and the `grader` environment."""
    return msgspec.json.encode(KitContents(bundle.kit_version, msgspec.msgpack.encode(bundle.to_public()), grader))


def read_contents(kit: Path) -> tuple[Bundle, GraderEnvironment]:
    """Return the bundle and the grader's environment of the directory `kit`, which holds the large files."""
    contents = msgspec.json.decode((kit / CONTENTS_PATH).read_bytes(), type=KitContents)
    bundle = msgspec.msgpack.decode(contents.bundle, type=Bundle)
    large_files = {name: (kit / name).read_bytes() for name in bundle.large_files if (kit / name).is_file()}
    for name, expected_digest in bundle.large_files.items():
        if compute_digest(large_files.get(name, b"")) != expected_digest:
            raise CommandError(f"{name} is missing or has been changed. Copy it again from the original kit.")
    return bundle.embed_large_files(large_files), contents.grader
