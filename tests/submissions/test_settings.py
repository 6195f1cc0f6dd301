"""Settings files that go into the sandbox."""

import pytest
from downloads import make_zip, prefix_paths
from submission_course import AGENT

from rlgrade.submissions import from_files


def read_with_header(script, line, files):
    return from_files("id", script, prefix_paths("wrapper", {"q_agent.py": line.encode() + b"\n" + AGENT} | files))


@pytest.mark.parametrize(
    "line, name",
    [
        ("open('config.json')", "config.json"),
        ("Path(__file__).parent / 'configs' / name", "configs/small.json"),
        ("open(f'{name}.json')", "small.json"),
        ("glob('*.csv')", "rates.csv"),
        ("open('seeds.txt')", "seeds.txt"),
        ("pass", "configs/deep/agent.yaml"),
        ("pass", "settings.toml"),
        ("import dotenv", ".env"),
    ],
)
def test_select_settings_keeps_relative_path(script, line, name):
    submission = read_with_header(script, line, {name: b"1"})
    assert submission.support_files == {name: b"1"} and f"wrapper/{name}" in submission.hashes
    assert submission.files == read_with_header(script, line, {}).files


@pytest.mark.parametrize("submitted_path", ["config-1.json", "Config.json", "src/config.json"])
def test_select_settings_stores_file_at_path_in_code(script, submitted_path):
    assert (
        read_with_header(script, "open('./configs/config.json')", {submitted_path: b"1"}).support_files[
            "configs/config.json"
        ]
        == b"1"
    )


@pytest.mark.parametrize(
    "name, data",
    [
        ("runs/progress.csv", b"1,2"),
        ("results.json", b"{}"),
        (".env", b"KEY=1"),
        ("weights.json", b"\x80\4K\1."),
        ("weights.json", b"1" * 100_001),
        ("assignment.toml", b"title = 'Mine'"),
        ("tools.py/inner.yaml", b"1"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_select_settings_excludes_logs_pickles_large_files_and_course_names(script, name, data):
    submission = read_with_header(script, "import json; open('weights.json'); results = 1", {name: data})
    assert submission.support_files == {} and name in submission.notes[-1]


def test_select_settings_rejects_paths_outside_directory(script):
    deep = "a/" * 40 + "../" * 41 + "x.yaml"
    archive = make_zip({"q_agent.py": b"open('../x.yaml'), open('/x.yaml')\n" + AGENT, deep: b"1"})
    assert from_files("id", script, {"work.zip": archive}).support_files == {}


def test_select_settings_applies_total_limit_to_referenced_files_last(script):
    submission = read_with_header(script, "open('5.yaml')", {f"{number}.yaml": b"1" * 100_000 for number in range(6)})
    assert sorted(submission.support_files) == ["0.yaml", "1.yaml", "2.yaml", "3.yaml", "5.yaml"]
    assert "4.yaml: settings files are limited to 100 kB each, and 500 kB in all" in submission.notes[0]
