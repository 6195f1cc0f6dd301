"""The version hashes of an assignment."""

import shutil

from msgspec import UNSET
from msgspec.structs import replace
from tiny_course import COURSE

from rlgrade.course import Course
from rlgrade.model.calibration import Calibration


def test_find_stale_scenarios_detects_moved_parenthesis(tmp_path):
    root = shutil.copytree(COURSE.root, tmp_path / "course")
    path = root / "reference/signs/agent.py"
    reference = path.read_text()

    def load_assignment(statement):
        path.write_text(f"{reference}\n{statement}\n")
        return Course(root)["signs"]

    original = load_assignment("SCALE = 2 * 1 - 1")
    stored = original.bundle.calibrations["quick"].scenarios["train"]
    measured = replace(
        stored, version=original.compute_scenario_version("train"), reference_hash=original.reference_hash
    )
    calibration = Calibration({"train": measured})
    without_hash = Calibration({"train": replace(measured, reference_hash=UNSET)})
    assert load_assignment("SCALE = (2*1) - 1  # The same.").find_stale_scenarios(calibration, "quick") == []
    assert load_assignment("SCALE = 2 * (1 - 1)").find_stale_scenarios(calibration, "quick") == ["train"]
    assert load_assignment("SCALE = 2 * 1 - 1").find_stale_scenarios(without_hash, "quick") == []
