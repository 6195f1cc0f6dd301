"""Selecting helper modules, replacements and data files."""

import pytest
from downloads import prefix_paths
from submission_course import AGENT, PACKAGE, SOLVED, is_clean

from rlgrade.submissions import from_files


def read_with_header(script, line, files):
    return from_files("id", script, prefix_paths("wrapper", {"q_agent.py": line.encode() + b"\n" + AGENT} | files))


def test_select_files_reports_missing_file(assignments):
    submission = from_files("id", assignments["package"], {"losses.py": PACKAGE["hw/losses.py"]})
    assert (list(submission.files), submission.problems) == (["hw/losses.py"], ["hw/model.py was not submitted."])


def test_select_files_follows_imports_transitively(script):
    helpers = {"nets.py": b"from lib import layers", "lib/__init__.py": b"", "lib/layers.py": b"from . import units"}
    files = {"q_agent.py": b"import nets\n" + AGENT, "lib/units.py": b"x = 1"} | helpers
    submission = from_files(
        "id", script, prefix_paths("wrapper", files | {"old/random.py": b"", "plots.py": b"import seaborn"})
    )
    assert submission.files == files and is_clean(submission)


def test_select_files_restores_helper_name_changed_by_lms(assignments):
    losses = b"from .shapes import flat\n" + PACKAGE["hw/losses.py"]
    submission = from_files("id", assignments["package"], {"losses-1.py": losses, "shapes-1.py": b"flat = 1"})
    assert submission.files == {"hw/losses.py": losses, "hw/shapes.py": b"flat = 1"}


@pytest.mark.parametrize("name", ["numpy.py", "torch/__init__.py", "rlgrade/__init__.py", "tools/__init__.py"])
def test_select_files_omits_helper_that_shadows_library(script, name):
    submission = from_files("id", script, {"q_agent.py": b"import torch, rlgrade\n" + AGENT, name: b"x = 1"})
    assert list(submission.files) == ["q_agent.py"] and name in submission.notes[0]


def test_select_files_includes_replacements_data_and_pickled_modules(script):
    files = SOLVED | {
        "optimizers.py": b"def sgd():\n    return 2\n",
        "best.pkl": b"\x80cmy_net\nNet",
        "my_net.py": b"x = 1",
    }
    submission = from_files("id", script, files | {"weights.pkl": b"\x80"})
    assert submission.files == files and is_clean(submission) and submission.notes == ["Not used: weights.pkl."]


@pytest.mark.parametrize(
    "line, name", [("sys.path.append('src')\nimport nets", "nets.py"), ("from src.nets import size", "src/nets.py")]
)
def test_select_files_finds_helper_in_subdirectory(script, line, name):
    assert (
        read_with_header(script, line, {"src/nets.py": b"size = 2", "old/nets.py": b"size = 1"}).files[name]
        == b"size = 2"
    )


def test_select_files_blocks_on_tie_between_helpers(script):
    files = {"q_agent.py": b"import nets\n" + AGENT, "a/nets.py": b"size = 1"}
    assert not from_files("id", script, files | {"b/nets.py": b"size = 1  # A copy."}).blockers
    (blocker,) = from_files("id", script, files | {"b/nets.py": b"size = 2"}).blockers
    assert (blocker.kind, blocker.subjects) == ("versions", ["nets.py", "a/nets.py", "b/nets.py"])
