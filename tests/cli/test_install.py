"""The product as it is installed outside the checkout, with no extra: from a wheel and from git."""

import subprocess
import zipfile
from pathlib import Path

import pytest
from tiny_course import read_results
from uv import find_uv_bin

from rlgrade.files import write_tree

ROOT = Path(__file__).parents[2]
UV = find_uv_bin()

pytestmark = pytest.mark.system


def run_command(*command, cwd):
    process = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.mark.parametrize(("source", "python_version"), [("wheel", "3.15"), ("git", "3.14")])
def test_installed_package_runs_demo_and_hides_references(tmp_path, source, python_version):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run_command(UV, "build", "--wheel", "--out-dir", tmp_path, ROOT, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
        assert not [name for name in zipfile.ZipFile(requirement).namelist() if ".secret" in name]
    run_command(UV, "venv", "--python", python_version, "env", cwd=tmp_path)
    run_command(UV, "pip", "install", "--python", "env/bin/python", requirement, cwd=tmp_path)
    grade = tmp_path / "env/bin/grade"
    built_in = tmp_path / f"env/lib/python{python_version}/site-packages/rlgrade_course"
    demo_course = built_in / "demo_course"

    assert len(run_command(grade, "list", cwd=tmp_path).splitlines()) == 5
    assert run_command(grade, "demo", cwd=tmp_path).endswith("Open results/index.html\n")
    result = read_results(tmp_path / "results")["full_marks"]
    assert (result["status"], result["score"]) == ("complete", 20)

    references = {
        "reads_demo": demo_course / "reference/mountain_car/agent.py",
        "reads_built_in": built_in / "reference/pong_dqn/q_learning.py",
    }
    skeleton = (demo_course / "assignments/mountain_car/agent.py").read_text()
    for name, path in references.items():
        assert path.exists()
        code = f"{skeleton}\n\ndef choose_action(values, epsilon):\n    return open({str(path)!r}).read()\n"
        write_tree(tmp_path / "class" / name, {"agent.py": code.encode()})
    run_command(grade, "class", "--course", demo_course, "--no-train", "-o", "denied", cwd=tmp_path)
    for name in references:
        assert "PermissionError" in (tmp_path / f"denied/reports/{name}.html").read_text()

    run_command(grade, "release", "mountain_car", "--course", demo_course, cwd=tmp_path)
    assert (tmp_path / "kit/.github/workflows/checks.yml").exists()
