"""What `pytest --hand-in` records, and installing a kit with the real pip."""

import shutil
import subprocess
import sys
import venv

import numpy as np
import pytest
from bad_work import RESET
from tiny_course import COURSE, GREEDY, SIGNS, build_solution, grade_submissions, patch_greedy

from rlgrade.authoring.release import release_kit
from rlgrade.course import Course
from rlgrade.files import write_tree
from rlgrade.submissions import from_directory, from_files


def run_module(python, directory, *arguments):
    process = subprocess.run([python, "-m", *arguments], cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0 or arguments[0] == "pytest", process.stdout + process.stderr
    return process.stdout


def pack_submission(python, kit, files, *options):
    write_tree(kit, files)
    output = run_module(python, kit, "pytest", "--hand-in", *options)
    return {"submission.zip": (kit / "submission.zip").read_bytes()}, output


def test_record_lists_practice_results(tmp_path):
    release_kit(SIGNS, tmp_path / "kit")
    files = patch_greedy("1 / 0")
    archive, _ = pack_submission(sys.executable, tmp_path / "kit", files)
    record = from_files("student", SIGNS.bundle, archive).kit_record
    line_number = files["agent.py"].decode().splitlines().index("    1 / 0") + 1
    assert record.error_locations == [f"agent.py:{line_number}"] and record.completed_scenarios == []
    assert record.passed_checks and all(name.startswith("target") for name in record.passed_checks)
    assert record.versions["numpy"] == np.__version__
    (tmp_path / "kit/pytest.ini").unlink()  # As in a download, where the archive beside the work is read.
    assert from_directory("student", SIGNS.bundle, tmp_path / "kit").kit_record == record


def test_failure_not_seen_in_kit_is_pending(tmp_path):
    release_kit(SIGNS, tmp_path / "kit")
    files = patch_greedy("__import__('os').environ['PYTEST_VERSION']")  # Only a kit passes its environment on.
    archive, output = pack_submission(sys.executable, tmp_path / "kit", files)
    assert "would earn 10 of 12" in output
    results = grade_submissions(tmp_path, {"packed": archive, "bare": files})
    statuses = {name: [item["status"] for item in result["items"].values()][:3] for name, result in results.items()}
    assert statuses == {"packed": ["passed", "pending", "pending"], "bare": ["passed", "failed", "failed"]}


@pytest.mark.system
def test_pip_updates_engine_and_libraries(tmp_path):
    course, kit = shutil.copytree(COURSE.root, tmp_path / "course"), tmp_path / "kit"
    release_kit(Course(course)["signs"], kit)
    venv.create(tmp_path / "environment")
    python = tmp_path / "environment/bin/python"
    install = ["pip", "--python", python, "install", "--no-compile"]
    run_module(sys.executable, kit, *install, "numpy==2.3.*", *kit.glob("engine/*.whl"))

    files = build_solution(
        "reference",
        (GREEDY, "return int(np.argmax(np.reshape(values, newshape=-1)))"),
        (RESET, f"float(np.array([1.0])); {RESET}"),
    )
    trained, output = pack_submission(python, kit, files)
    assert "would earn 10 of 12" in output and f'pip install "numpy=={np.__version__}"' in output
    untrained, _ = pack_submission(python, kit, files, "-m", "not train")
    for result in grade_submissions(tmp_path, {"trained": trained, "untrained": untrained, "bare": files}).values():
        assert [item["status"] for item in result["items"].values()][:3] == ["passed", "pending", "pending"]

    write_tree(course / "assignments/signs", {"progress.py": b"import tqdm"})
    release_kit(Course(course)["signs"], tmp_path / "updated")
    assert "is not this kit's" in run_module(python, tmp_path / "updated", "pytest", "-m", "not train")
    run_module(sys.executable, tmp_path / "updated", *install, "-r", "requirements.txt")
    [wheel] = tmp_path.glob("updated/engine/*.whl")
    installed = run_module(sys.executable, tmp_path, "pip", "--python", python, "list", "--format", "freeze").split()
    assert {f"rlgrade=={wheel.name.split('-')[1]}", f"numpy=={np.__version__}"} <= set(installed)
