"""`grade build`."""

import msgspec
import pytest
from downloads import write_download

from rlgrade.authoring.build import build_assignment, require_literal_names
from rlgrade.course import Course
from rlgrade.errors import CommandError
from rlgrade.model.bundle import Bundle

SPECIFICATION = """title = "Names"
files = ["agent.py", {files}]
replaceable = [{replaceable}]
data = [{data}]
scenarios.play = {{ run = "agent.py", env = "CartPole-v1", episodes = 1, needs = [{needs}] }}
items = [{{ id = "code", points = 1, checks = ["*"] }}]
"""
KEYS = ("files", "replaceable", "data", "needs")


def make_assignment(root, key, name):
    text = SPECIFICATION.format(**dict.fromkeys(KEYS, "") | {key: repr(name)})
    write_download({"assignment.toml": text.encode(), "maps/maze[1].txt": b"#"}, root / "assignments/one")
    return Course(root)["one"]


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("name", ["*.npy", "agent-?.npy", "agent-[12].npy", "agent-{1,2}.npy", "models/", "maps"])
def test_build_rejects_glob_that_stored_bundle_accepts(tmp_path, key, name):
    assignment = make_assignment(tmp_path, key, name)
    with pytest.raises(CommandError, match=f"{key}` has .* List each file by name"):
        build_assignment(None, assignment)
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(assignment.bundle), type=Bundle).spec == assignment.spec


def test_require_literal_names_accepts_existing_file_with_brackets(tmp_path):
    assert require_literal_names(make_assignment(tmp_path, "replaceable", "maps/maze[1].txt")) is None
