"""A course that needs only NumPy and trains in a fraction of a second, and helpers that grade it."""

import io
import json
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

from rlgrade.cli import run_command
from rlgrade.course import Course
from rlgrade.course.catalogue import TextEdit, apply_edit, build_variant
from rlgrade.files import write_tree
from rlgrade.grading.grader import load_reference_program

COURSE = Course(Path(__file__).parent / "tiny")
SIGNS = COURSE["signs"]
GREEDY = "return int(np.argmax(np.asarray(values)))"


def build_solution(entry="reference", *edits, top="", bottom=""):
    """Return the files of the catalogue `entry`, with the (old, new) `edits` applied, between `top` and `bottom`."""
    files = build_variant(SIGNS, entry)
    for old, new in edits:
        files = apply_edit(files, TextEdit(old=old, new=new))
    return {"agent.py": top.encode() + files["agent.py"] + bottom.encode()}


def patch_greedy(body):
    """Return the reference, with `body` run at the start of `greedy`."""
    return build_solution("reference", (GREEDY, "\n    ".join([*body.strip("\n").splitlines(), GREEDY])))


def write_class(directory, submissions):
    for name, files in submissions.items():
        write_tree(directory / name, files)
    return directory


def build_grade_command(*args):
    return [sys.executable, "-m", "rlgrade", *map(str, args)]


def run_in_process(args, cwd):
    load_reference_program.cache_clear()  # An earlier command may have read a reference that the test has since edited.
    with chdir(cwd), redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
        exit_code = run_command([*map(str, args)])
    return subprocess.CompletedProcess(args, exit_code, stdout.getvalue(), stderr.getvalue())


def run_grade(*args, code=0, cwd=".", env=None):
    """Run `grade`, and assert its exit `code` unless that is None. With `env`, it gets a process of its own."""
    if env is None:
        process = run_in_process(args, cwd)
    else:
        process = subprocess.run(
            build_grade_command(*args), capture_output=True, text=True, check=False, cwd=cwd, env=env
        )
    assert code in (None, process.returncode), process.stdout + process.stderr
    return process


def read_results(directory):
    """Return the submissions in the results.json of `directory` by id, with their items by id."""
    submissions = json.loads((directory / "results.json").read_text())["submissions"]
    return {entry["id"]: entry | {"items": {item["id"]: item for item in entry["items"]}} for entry in submissions}


def grade_submissions(directory, submissions, *args, course=COURSE.root, **options):
    """Grade `submissions` from directory/class into directory/out."""
    run_grade(
        write_class(directory / "class", submissions), "-o", directory / "out", "--course", course, *args, **options
    )
    return read_results(directory / "out")


def summarize_scores(results):
    """Return the status, the score and the item statuses of each of `results`."""
    return {
        id: (result["status"], result["score"], [item["status"] for item in result["items"].values()])
        for id, result in results.items()
    }
