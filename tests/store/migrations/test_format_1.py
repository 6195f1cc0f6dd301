"""Opening directories that have no database."""

import json
import shutil
from pathlib import Path

import pytest

from rlgrade.errors import CommandError
from rlgrade.store.directory import OutputDirectory
from rlgrade.store.sync import open_database


def test_import_format_1_keeps_scores_without_an_archive(workspace):
    """Never regenerate these: they represent what instructors have on disk."""
    stored = Path(__file__).with_name("format_1_directory")
    shutil.rmtree(workspace.output)
    shutil.copytree(stored, workspace.output)
    with open_database(OutputDirectory(workspace.output), print) as database:
        assert database.get_class_results().submissions[0].score == 11.5
    workspace.submit(right={"agent.py": b"", "essay.txt": b"To find better actions."})
    (workspace.download / "right/report.ipynb").unlink()
    essay = workspace.grade(train=False)["right"]["items"]["essay"]
    assert (essay["score"], essay["status"], essay["comment"]) == (1.5, "partial", "Say more.")


def test_require_known_format_rejects_results_of_a_later_release(workspace):
    (workspace.output / "results.json").write_text(json.dumps({"format": 2, "submissions": "another shape"}))
    with pytest.raises(CommandError, match="later version"):
        workspace.grade()
