"""An assignment whose submission is only a model and its config, in runs that only evaluate."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest
from downloads import make_zip
from tiny_course import COURSE, grade_submissions, run_grade, summarize_scores

from rlgrade.authoring.release import release_kit
from rlgrade.course import Course
from rlgrade.course.catalogue import TextEdit, apply_edit
from rlgrade.files import write_tree
from rlgrade.similarity.comparison import compare_submissions
from rlgrade.submissions import from_files

RUBRIC = b"""title = "Saved"
files = ["model.zip", "config.toml"]

[scenarios.play]
run = "play.py"
env = "sign_env:Signs-v0"
steps = 0
seeds = 1
evaluation = { episodes = 3 }

[[items]]
id = "settings"
points = 1
checks = ["sign"]

[[items]]
id = "play"
points = 4
scenario = "play"
measure = "evaluation"
ladder = [[10, 4]]
uses = []
"""
PROBES = b"""import tomllib
def config():
    with open("config.toml", "rb") as file:
        return tomllib.load(file)
"""
PLAY = b"""import pickle, zipfile, gymnasium, probes, rlgrade
env, config = gymnasium.make("sign_env:Signs-v0"), probes.config()
weights = pickle.loads(zipfile.ZipFile("model.zip").read("policy.pth"))
env.reset()
if config.get("steps"):
    env.step(0)
for sign in (-config["sign"], config["sign"]):
    rlgrade.evaluate(env, lambda state: int(sign * state @ weights > 0))
"""
CHECK = b"def test_sign(student):\n    assert student.config()['sign'] > 0\n"
CONFIG = {"config.toml": b"sign = 1\n"}


def make_model_files(first, second):
    return {"_stable_baselines3_version": b"2", "policy.pth": b"(F%a\nF%a\nl." % (first, second)}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    root = tmp_path_factory.mktemp("course")
    public = {"assignment.toml": RUBRIC, "probes.py": PROBES, "play.py": PLAY, "checks/test_config.py": CHECK}
    write_tree(root / "assignments/saved", public)
    shutil.copy(COURSE["signs"].public_dir / "sign_env.py", root / "assignments/saved")
    write_tree(root / "reference/saved", CONFIG | {"model.zip": make_zip(make_model_files(1.0, 0.0))})
    write_tree(root / "graders/saved", {"starter/config.toml": b"sign = -1\n"})
    run_grade("build", "--course", root)
    return root


def test_grade_uses_submitted_model_and_config(course, tmp_path):
    good = {"model.zip": make_zip(make_model_files(2.0, 0.1))}
    submissions = {
        "good": good | {"config.toml": b"\xef\xbb\xbfsign = 1\r\n"},
        "weak": CONFIG | {"model.zip": make_zip(make_model_files(0.0, 1.0))},
        "no_model": CONFIG,
        "no_config": good,
        "steps": good | {"config.toml": b"sign = 1\nsteps = true\n"},
    }
    results = grade_submissions(tmp_path, submissions, course=course)
    assert summarize_scores(results) == {
        "good": ("complete", 5, ["passed", "passed"]),
        "weak": ("complete", 1, ["passed", "failed"]),
        "no_model": ("complete", 1, ["passed", "todo"]),
        "no_config": ("complete", 0, ["failed", "todo"]),
        "steps": ("complete", 1, ["passed", "failed"]),
    }
    messages = {id: result["items"]["play"]["message"] for id, result in results.items()}
    assert messages["no_model"] == "model.zip was not submitted." and "cannot step the environment" in messages["steps"]
    assert "evaluated more than once" in messages["weak"] and "0 episodes" not in json.dumps(results)


def test_kit_has_no_model_until_student_adds_one(course, tmp_path):
    def run_pytest(*args):
        return subprocess.run([sys.executable, "-m", "pytest", *args], cwd=tmp_path, capture_output=True, text=True)

    release_kit(Course(course)["saved"], tmp_path)
    assert not (tmp_path / "model.zip").exists() and (tmp_path / "config.toml").read_text() == "sign = -1\n"
    process = run_pytest("-m", "train")
    assert process.returncode == 1 and "1 to do" in process.stdout and "model.zip was not submitted" in process.stdout
    write_tree(tmp_path, CONFIG | {f"unpacked/{name}": data for name, data in make_model_files(1.0, 0.0).items()})
    process = run_pytest("--hand-in")
    assert process.returncode == 0 and "would earn 5 of 5" in process.stdout, process.stdout
    assert sorted(zipfile.ZipFile(tmp_path / "submission.zip").namelist()) == [
        "config.toml",
        "kit.version",
        "model.zip",
    ]


def test_compare_submissions_groups_identical_models(course):
    bundle = Course(course)["saved"].bundle
    models = {"one": make_model_files(3.0, 0.0), "copy": make_model_files(3.0, 0.0), "own": make_model_files(4.0, 0.0)}
    submissions = [(from_files(id, bundle, parts | CONFIG), "", False) for id, parts in models.items()]
    (comparison,) = compare_submissions(Course(course), submissions)
    assert [comparison.describe(group) for group in comparison.groups] == ["one and copy"]


def test_apply_edit_changes_config_and_skips_binary_file():
    files = CONFIG | {"model.zip": b"\0sign = 1"}
    assert apply_edit(files, TextEdit("sign = 1", "sign = 0")) == files | {"config.toml": b"sign = 0\n"}
