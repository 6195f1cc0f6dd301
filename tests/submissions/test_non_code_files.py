"""Assignments that require configs and trained models."""

import io
import zipfile

import pytest
from downloads import (
    SampleUpload,
    make_canvas_download,
    make_gradescope_export,
    make_moodle_download,
    make_student,
    make_tar,
    make_zip,
    prefix_paths,
    write_download,
)
from submission_course import PDF, make_code_cell, make_notebook

from rlgrade.course import Course
from rlgrade.lms.cohort import open_cohort
from rlgrade.sandbox.host.program import build_program
from rlgrade.submissions import from_files

STARTER, CONFIG = b"rate: 0  # Too low.\nsize: 1\n", b"rate: 0.5\nsize: 1\n"
AGENT = {"agent.py": b"def act():\n    return 1\n"}
FILE_LISTS = {
    "mixed": 'files = ["config.yaml", "agent.py", "report.pdf"]\nreplaceable = ["maze.json", "start.pt"]',
    "config": 'files = ["config.yaml"]',
    "model": 'files = ["model.zip"]',
    "weights": 'files = ["policy.pt", "values.csv", "report.md"]',
    "pair": 'files = ["easy/settings.toml", "hard/settings.toml", "actor.npz", "critic.npz"]',
}
RUBRIC = """title = "Other files"
data = ["table.csv"]
scenarios.play = { run = "play.py", env = "CartPole-v1", steps = 0, evaluation = {} }
items = [{ id = "play", points = 1, scenario = "play", measure = "evaluation", ladder = [[1, 1]] }]
"""


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    root = tmp_path_factory.mktemp("course")
    for name, files in FILE_LISTS.items():
        course_files = {
            "assignment.toml": f"{files}\n{RUBRIC}".encode(),
            "play.py": b"",
            "table.csv": b"1",
            "env.toml": b"a=1",
        }
        if "config.yaml" in files:
            course_files["config.yaml"] = STARTER
        if name == "mixed":
            course_files |= {"agent.py": b"def act():\n    pass\n", "maze.json": b"[0]\n", "start.pt": bytes(2**20 + 1)}
        write_download(course_files, root / "assignments" / name)
    return Course(root).load_bundles(None, print)


def get_sandbox_files(bundle, files):
    return build_program(bundle, from_files("id", bundle, files).program, bundle.spec.scenarios["play"], False).files


MODEL_PARTS = {
    "_stable_baselines3_version": b"2",
    "data": b"{}",
    "policy.pth": b"\0weights",
    "system_info.txt": b"Linux",
}
MODEL = make_zip(MODEL_PARTS)
OTHER_MODEL = make_zip(MODEL_PARTS | {"policy.pth": b"\0other"})


def read_zip(data):
    archive = zipfile.ZipFile(io.BytesIO(data))
    return {name: archive.read(name) for name in archive.namelist()}


def read_all_submissions(path, bundles):
    with open_cohort(path, bundles, assume_assignment=False) as cohort:
        return [cohort.read_submission(id) for id in cohort.ids]


def test_student_files_reach_sandbox(bundles):
    student_files = {"config.yaml": CONFIG, "maze.json": b"[1]\n", "start.pt": b"\0\r\n", "table.csv": b"2"}
    assert get_sandbox_files(bundles["mixed"], AGENT | student_files).items() >= student_files.items()
    assert not bundles["mixed"].large_files  # A kit insists that those stay as they are.


def test_unchanged_or_absent_replaceable_file_is_provided_version(bundles):
    for files in (AGENT, AGENT | {"maze.json": b"\xef\xbb\xbf[0]\r\n"}):
        assert "maze.json" not in from_files("id", bundles["mixed"], files).files
        assert get_sandbox_files(bundles["mixed"], files)["maze.json"] == b"[0]\n"


def test_edited_provided_settings_are_flagged(bundles):
    files = {"config.yaml": CONFIG, "env.toml": b"a=2"}
    (flag,) = from_files("id", bundles["config"], files).flags
    assert flag.message == "Ignored, since the course supplies its own: env.toml (edited)."
    assert get_sandbox_files(bundles["config"], files)["env.toml"] == b"a=1"
    assert not from_files("id", bundles["config"], files | {"env.toml": b"a=1\r\n"}).flags


def test_missing_file_is_not_replaced_by_starter(bundles):
    submission = from_files("id", bundles["mixed"], AGENT | {"results.yaml": b"mean: 3", "last.ckpt": b"\0"})
    assert submission.problems == ["config.yaml was not submitted.", "report.pdf was not submitted."]
    assert (
        submission.list_missing_files(bundles["mixed"].spec.scenarios["play"]) == ["config.yaml"]
        and not submission.pending_reason
    )
    assert "config.yaml" not in get_sandbox_files(bundles["mixed"], AGENT)


@pytest.mark.parametrize("name", ["config.yaml", "maze.json", "own.toml"])
def test_settings_in_legacy_encoding_are_unchanged_and_reported(bundles, name):
    saved = 'rate: 0.5\nsize: "très"\n'.encode("cp1252")
    files = AGENT | {"config.yaml": CONFIG, "report.pdf": PDF, name: saved}
    submission = from_files("id", bundles["mixed"], files)
    assert get_sandbox_files(bundles["mixed"], files)[name] == saved
    assert submission.problems == [f"{name}, line 2: this is not UTF-8 text. Save the file as UTF-8."]
    assert [blocker.cause for blocker in submission.blockers] == ["encoding"]


def test_reviewer_receives_required_report_and_config(bundles):
    submission = from_files("id", bundles["mixed"], AGENT | {"config.yaml": CONFIG, "report.pdf": PDF})
    assert (
        submission.attachments == {"report.pdf": PDF}
        and submission.originals["config.yaml"] == CONFIG
        and not submission.problems
    )


@pytest.mark.parametrize(
    "files",
    [
        {"config.yaml": b"\xef\xbb\xbf" + CONFIG.replace(b"\n", b"\r\n")},
        {"config.yaml": CONFIG.decode().encode("utf-16")},
        {"Config (1).yml.txt": CONFIG},
        {"config.yaml": STARTER, "config-1.yaml": CONFIG},
        {"tuned.yaml": CONFIG, "environment.yml": b"name: rl\n"},
        {"hw.zip": make_zip(prefix_paths("hw", {"config.yaml": CONFIG, "runs/1/config.yaml": b"rate: 9"}))},
        {
            "config.yaml": STARTER,
            "a.ipynb": make_notebook([make_code_cell("%%writefile config.yaml\n" + CONFIG.decode())]),
        },
        {"config.yaml": CONFIG, "submission.zip": make_zip({"config.yaml": b"rate: 9", "kit.version": b""})},
    ],
    ids=str.split("windows utf-16 notepad resubmitted renamed runs notebook stale-hand-in"),
)
def test_config_is_detected_under_any_name_and_encoding(bundles, files):
    submission = from_files("id", bundles["config"], files)
    assert submission.files == {"config.yaml": CONFIG} and not (submission.problems or submission.blockers)


@pytest.mark.parametrize(
    "files",
    [
        {"model.zip": MODEL},
        {"ppo_cartpole.zip": MODEL, "train.py": b"import os"},
        {"model.zip": MODEL, "logs/model.zip": OTHER_MODEL, "best_model.zip": OTHER_MODEL},
        {"submission.zip": make_zip({"model.zip": MODEL})},
        {"work.tar.gz": make_tar({"a/model.zip.zip": MODEL})},
        {"model.zip": make_zip({"model.zip": MODEL, "__MACOSX/._model.zip": b""})},
        {"model.zip": make_zip({"mine.zip": MODEL})},
        {"model.zip": make_zip(prefix_paths("model", MODEL_PARTS))},
        MODEL_PARTS | {"train.py": b"import os"},
    ],
    ids=str.split("plain renamed checkpoints packed tar zipped-again wrapped safari gradescope"),
)
def test_model_is_kept_intact(bundles, files):
    submission = from_files("id", bundles["model"], files)
    assert read_zip(submission.files["model.zip"]) == MODEL_PARTS and not (
        submission.problems or submission.blockers or submission.attachments
    )


def test_zip_with_required_name_is_kept_intact(bundles):
    checkpoint = make_zip({"weights/0.npy": b"\0", "notes.txt": b"Mine"})
    assert from_files("id", bundles["model"], {"model-1.zip": checkpoint}).files == {"model.zip": checkpoint}


def test_model_but_not_config_selects_named_module(bundles):
    module = {"extractor.py": b"class Net: pass"}
    model = make_zip(MODEL_PARTS | {"data": b"extractor.Net"}, zipfile.ZIP_STORED)
    assert "extractor.py" in from_files("id", bundles["model"], module | {"model.zip": model}).files
    assert "extractor.py" not in from_files("id", bundles["config"], module | {"config.yaml": b"# extractor"}).files


def test_files_with_same_name_or_suffix_are_distinguished(bundles):
    files = {"easy/settings.toml": b"a=1", "hard/settings.toml": b"a=2", "actor.npz": b"1", "critic-1.npz": b"2"}
    assert list(from_files("id", bundles["pair"], prefix_paths("hw", files)).files.values()) == list(files.values())
    submission = from_files("id", bundles["pair"], {"easy/settings.toml": b"a=1", "net.npz": b"1"})
    assert list(submission.files) == ["easy/settings.toml"] and "It might be in net.npz" in submission.pending_reason


@pytest.mark.parametrize(
    ("assignment", "files", "cause"),
    [
        ("model", {"first.zip": MODEL, "second.zip": OTHER_MODEL}, "versions"),
        ("model", {"model.zip": MODEL[:-30]}, "unreadable"),
        ("model", {"policy.pth": b"\0"}, "unused"),
        ("model", {"link.html": b'<a href="https://example.edu/model">'}, "unused"),
        ("weights", {"policy.pt": b"version https://git-lfs.github.com/spec/v1"}, "unreadable"),
        ("config", {"config.yaml": b"<<<<<<< HEAD\r\nrate: 1\r\n"}, "unreadable"),
        ("config", {"config.yaml": STARTER, "mine.yaml": CONFIG}, "unused"),
        ("config", {"config.json": b'{"rate": 1}'}, "unused"),
        ("config", {"config.yaml": STARTER}, None),
        ("model", {"train.py": b"import os", "progress.csv": b"1", "notes.txt": b"It failed."}, None),
    ],
)
def test_only_ambiguous_or_unreadable_files_block(bundles, assignment, files, cause):
    blockers = from_files("id", bundles[assignment], files).blockers
    assert [blocker.kind for blocker in blockers] == ([cause] if cause else [])


@pytest.mark.parametrize("download", [make_canvas_download, make_moodle_download, make_gradescope_export])
def test_models_are_detected_in_lms_download(bundles, tmp_path, download):
    file_sets = [
        {"model.zip": MODEL},
        {"mine.zip": MODEL},
        {"submission.zip": make_zip({"model.zip": MODEL})},
        MODEL_PARTS,
    ]
    uploads = [SampleUpload(make_student(number), files) for number, files in enumerate(file_sets)]
    submissions = read_all_submissions(write_download(download(uploads), tmp_path / "download.zip"), bundles)
    assert [(submission.assignment, read_zip(submission.files["model.zip"])) for submission in submissions] == [
        ("model", MODEL_PARTS)
    ] * 4


@pytest.mark.parametrize(
    ("files", "assignment", "ids"),
    [
        ({"one.zip": MODEL, "two.zip": OTHER_MODEL}, "model", ["one", "two"]),
        ({"one.pt": b"1", "two.pth": b"2", "notes.md": b"Marks", "marks.csv": b"1"}, "weights", ["one", "two"]),
        ({"one.yaml": CONFIG, "two/config.yaml": CONFIG, "course.yaml": b"term: 1"}, "config", ["one", "two"]),
        ({"model.zip": MODEL, "train.py": b"import os"}, "model", ["class"]),
        (MODEL_PARTS, "model", ["class"]),
        (
            AGENT | {"config.yaml": CONFIG, "a.zip": MODEL, "b.zip": OTHER_MODEL, "a/config.yaml": b""},
            "mixed",
            ["class"],
        ),
    ],
)
def test_directory_of_non_code_files_splits_into_submissions(bundles, tmp_path, files, assignment, ids):
    submissions = read_all_submissions(write_download(files, tmp_path / "class"), bundles)
    assert [(submission.id, submission.assignment, bool(submission.files)) for submission in submissions] == [
        (id, assignment, True) for id in ids
    ]


def test_single_model_is_one_submission(bundles, tmp_path):
    (submission,) = read_all_submissions(write_download(MODEL_PARTS, tmp_path / "mine.zip"), bundles)
    assert submission.files == {"model.zip": (tmp_path / "mine.zip").read_bytes()}
