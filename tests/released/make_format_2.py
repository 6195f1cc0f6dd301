"""How format_2.tar.xz was made: `python tests/released/make_format_2.py CHECKOUT NEW.tar.xz`, at 71df2be.

This is a record, and the archive is never made again. Every command below runs the engine of that checkout.

    course/                 `signs`, whose scenario has `screen`, and `guess`, whose scenario has none
    moodle/, worksheet.csv  the download and the roster of `signs`
    canvas/, roster.csv     the download and the roster of `guess`
    signs/, guess/          the output directories, without evidence/
    reviewer/               a sheet and receipts with decisions that signs/ does not have yet
    submission.zip          what a kit of `signs` packed
    expected/               what that engine gave after each further step
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import commands
from commands import (
    GUESS,
    SIGNS,
    edit_row,
    make_code_cell,
    make_markdown_cell,
    make_notebook,
    make_stream_output,
    open_review_page,
    run_grade,
    write_files,
)

SIGNS_RUBRIC = """answer = "Why explore?"
sentences = 2

[[items]]
id = "log"
title = "The training log"
points = 1
manual = true
extra = true
answer = "Log"

[penalties]
import = 1
protected = 2
provided = 0.5
length = 0.5
sandbox = 1

[late]
due = 2026-03-01T23:59:00
zone = "UTC"
points = 1
free_days = 2
"""
SIGNS_MISTAKES = """
[mistakes.missing_return]
advice = "`greedy` returns nothing."
edits = [{ old = "return int(np.argmax", new = "int(np.argmax" }]

[mistakes.wrong_module_name]
advice = "NumPy is imported as `np`."
edits = [{ old = "np.argmax", new = "numpy.argmax" }]

[mistakes.missing_colon]
advice = "The first line of `greedy` needs a colon."
edits = [{ old = "def greedy(values):", new = "def greedy(values)" }]
"""
GUESS_RUBRIC = """title = "Guess the sign"
files = ["guesser.py"]
memory_mb = 256

[scenarios.train]
run = "guesser.py"
env = "sign_env:Signs-v0"
episodes = 10
seeds = 1
time_limit = 0.4
evaluation = { episodes = 10 }

[[items]]
id = "training"
points = 10
scenario = "train"
measure = "evaluation"
ladder = [[7, 5], [9, 10]]
leaderboard = true

[late]
due = 2026-03-15T23:59:00
zone = "UTC"
points = 1
free_days = 2
"""
GUESSER = """import random

import gymnasium
import numpy as np

from rlgrade import evaluate


def learn(env):
    # BEGIN SOLUTION: learn a policy
    weights = np.zeros((2, 2))
    for _ in range(10):
        state, _ = env.reset()
        for _ in range(10):
            action = random.randrange(2)
            after, reward, *_ = env.step(action)
            weights[action] += 0.05 * (reward - 0.5 - weights[action] @ state) * state
            state = after
    return lambda state: int(np.argmax(weights @ state))
    # END SOLUTION


if __name__ == "__main__":
    env = gymnasium.make("sign_env:Signs-v0")
    evaluate(env, learn(env))
"""
# Each student is named for what their result in `signs` shows, and has this status in the Moodle worksheet.
STATUSES = {
    **dict.fromkeys(("right", "overridden", "none", "nameless", "syntax", "twin"), "Submitted for grading"),
    **dict.fromkeys(("versions", "unreadable", "unused", "protected", "library"), "Submitted for grading"),
    **dict.fromkeys(("hardcoded", "partner", "stray", "undecided"), "Submitted for grading"),
    "draft": "Draft (not submitted)",
    "rounded": "Submitted for grading - 1 day late",
    "untimed": "Submitted for grading - 1 day late",
    "late": "Submitted for grading - 2 hours 5 mins late",
    "extended": "Submitted for grading - 2 days 3 hours late",
}
NUMBERS = {name: 100 + index for index, name in enumerate([*STATUSES, "stranger"])}
IDS = {name: f"{name}_{number}" for name, number in NUMBERS.items()}
TARGET = "return reward + GAMMA * max(next_values) * (1 - done)"
LONG_ANSWER = "Greedy agents get stuck. They never try the rest. Exploring fixes that. It costs little."


def replace_once(text, old, new):
    assert text.count(old) == 1, old
    return text.replace(old, new)


def remove_markers(source):
    return "".join(line for line in source.splitlines(keepends=True) if " SOLUTION" not in line)


def make_course(directory, checkout):
    course = directory / "course"
    shutil.copytree(checkout / "tests/tiny", course, ignore=shutil.ignore_patterns("__pycache__"))
    rubric = replace_once((course / "assignments/signs/assignment.toml").read_text(), "seeds = 3", "seeds = 1")
    files = {
        ".secret": "0123456789abcdef" * 2 + "\n",
        "assignments/signs/assignment.toml": 'partners = ["AUTHORS"]\n' + rubric + SIGNS_RUBRIC,
        "graders/signs/catalogue.toml": (course / "graders/signs/catalogue.toml").read_text() + SIGNS_MISTAKES,
        "assignments/guess/assignment.toml": GUESS_RUBRIC,
        "assignments/guess/sign_env.py": (course / "assignments/signs/sign_env.py").read_text(),
        "reference/guess/guesser.py": GUESSER,
    }
    write_files(course, files)
    for name in ("signs", "guess"):
        run_grade(directory, "build", name, "--course", "course", "-j", "1")
        run_grade(directory, "calibrate", name, "--seeds", "2", "--entry", "reference", "--course", "course", "-j", "1")


def make_report(answer="To find better actions.", log="episode\n", heading="Why explore?"):
    return make_notebook(
        make_markdown_cell(f"## {heading}\n\n{answer}"),
        make_markdown_cell("## Log"),
        make_code_cell("train()", make_stream_output(log)),
    )


def make_signs_download(directory, agent):
    unmasked = replace_once(agent, " * (1 - done)", "")
    no_result = replace_once(replace_once(agent, TARGET, "pass"), "return int(np.argmax", "int(np.argmax")
    no_name = replace_once(replace_once(agent, TARGET, "return rewards"), "np.argmax", "numpy.argmax")
    no_colon = replace_once(replace_once(agent, "done):", "done)"), "def greedy(values):", "def greedy(values)")
    protected = replace_once(agent, 'print("evaluation", evaluate(env, policy))', "print(evaluate(env, policy))")
    versions = {"agent.py": None, "agent (1).py": agent, "agent (2).py": unmasked}
    changes = {
        "right": {"report.ipynb": make_report(log="episode\n" * 2000)},
        "overridden": {"agent.py": unmasked, "report.ipynb": make_report(heading="My thoughts")},
        "none": {"agent.py": no_result},
        "nameless": {"agent.py": no_name},
        "syntax": {"agent.py": no_colon},
        "versions": versions,
        "unreadable": {"agent.py": None, "report.ipynb": None, "work.zip": b"PK\3\4 cut short"},
        "unused": {"agent.py": None, "report.ipynb": None, "agent.docx": b"def target"},
        "protected": {"agent.py": protected, "report.ipynb": make_report(LONG_ANSWER), "conftest.py": "N = 1\n"},
        "library": {"agent.py": replace_once(agent, TARGET, f"import absent_library\n    {TARGET}")},
        "hardcoded": {"agent.py": replace_once(agent, "return greedy(weights @ state)", "return int(state[0] > 0)")},
        "partner": {"agent.py": 'AUTHORS = ["Partner", "Right"]\n' + agent},
        "stray": {"agent.py": None, "report.ipynb": None, "guesser.py": remove_markers(GUESSER)},
        "undecided": versions | {"agent (1).py": protected, "agent (2).py": protected + "N = 1\n"},
        # A group needs two members for `grade advise` to list it.
        "draft": {"agent.py": no_result},
        "stranger": {"agent.py": no_name},
        "twin": {"agent.py": no_colon},
    }
    for name, number in NUMBERS.items():
        files = {"agent.py": agent, "report.ipynb": make_report()} | changes.get(name, {})
        files = {path: content for path, content in files.items() if content}
        write_files(directory / f"moodle/{name}_{number}_assignsubmission_file", files)
    rows = ["Identifier,Full name,Email address,Status,Grade,Maximum grade,Grade can be changed,Feedback comments"]
    for name, status in STATUSES.items():
        rows.append(f"Participant {NUMBERS[name]},{name.title()},{name}@example.com,{status},,12.00,Yes,")
    write_files(directory, {"worksheet.csv": "\n".join(rows) + "\n"})


def make_guess_download(directory):
    """`right` gets an appeal, and the others are named for their result in `signs`."""
    guesser = remove_markers(GUESSER)
    slow = "    import time\n\n    while time.process_time() < 0.6:\n        pass\n    weights = np.zeros((2, 2))"
    programs = dict.fromkeys(("late", "untimed", "extended", "rounded"), guesser) | {
        "right": replace_once(guesser, "    weights = np.zeros((2, 2))", slow),
        "hardcoded": replace_once(guesser, "np.argmax(weights @ state)", "state[0] > 0"),
        "none": replace_once(guesser, "np.argmax(weights @ state)", "0"),
    }
    rows = ["Name,Email,Canvas ID"]
    for name, program in programs.items():
        label = "LATE_" if name in ("late", "untimed", "extended", "none") else ""
        write_files(directory / "canvas", {f"{name}_{label}{NUMBERS[name]}_9{NUMBERS[name]}_guesser.py": program})
        rows.append(f"{name.title()},{name}@example.com,{NUMBERS[name]}")
    write_files(directory, {"roster.csv": "\n".join(rows) + "\n"})


def review_signs(directory):
    verdicts = [
        ("versions", "held:versions", "cleared"),
        ("unreadable", "held:unreadable", "confirmed"),
        ("unused", "held:unused", "confirmed"),
        ("draft", "held:draft", "cleared"),
        ("rounded", "held:time", "cleared"),
        ("protected", "protected", "confirmed"),
        ("protected", "provided", "cleared"),
        ("protected", "length", "confirmed"),
        ("protected", "output", "cleared"),
        ("library", "import", "cleared"),
        ("hardcoded", "prior-knowledge", "confirmed"),
        ("partner", "partner", "cleared"),
        ("stranger", "roster", "confirmed"),
    ]
    with open_review_page(directory, "signs") as page:
        for name, flag, verdict in verdicts:
            commands.save_on_released_page(
                page, IDS[name], f"flag/signs/flag:{flag}", verdict=verdict, comment=f"Looked at {flag}."
            )
        commands.save_on_released_page(
            page, IDS["stray"], "flag/guess/flag:assignment", verdict="confirmed", comment="The wrong file."
        )
        commands.save_on_released_page(
            page, IDS["overridden"], "override/signs/target", score=3, comment="Only the terminal case is wrong."
        )
        page.send_request("/comment", {"question": "manual/signs/essay", "item": "", "text": "Say why.", "cost": 0.5})
        for name in ("right", "overridden"):
            commands.save_on_released_page(page, IDS[name], "manual/signs/essay", score=1.5, comment="Say why.")
            commands.save_on_released_page(page, IDS[name], "manual/signs/log", score=1, comment="Très bien.")
    sheet = directory / "signs/marks.csv"
    for row in commands.read_rows(sheet):
        if row["item"] in ("essay", "log") and not row["mark"]:
            edit_row(sheet, row["id"], row["item"], mark="2" if row["item"] == "essay" else "0")
    write_files(directory, {"signs/extensions.csv": "id,days,reason\nextended@example.com,2,Illness\n"})
    run_grade(directory, "settle", "library:absent_library", "-o", "signs")
    for index, group in enumerate(commands.list_groups(directory, "signs")):
        run_grade(directory, "advise", group, f"Advice number {index}.", "-o", "signs")


def review_guess(directory):
    times = {"late": "2026-03-18 10:00", "untimed": "2026-03-16 10:00", "extended": "2026-03-16 10:00"}
    rows = [f"{IDS[name]},{time}\n" for name, time in times.items()]
    write_files(directory, {"guess/extensions.csv": "id,submitted\n" + "".join(rows)})
    run_grade(directory, *GUESS, "--only", IDS["right"], "--time-limit", "30")
    run_grade(directory, "settle", "time", "-o", "guess")
    run_grade(directory, "settle", "late-days", "-o", "guess")
    run_grade(directory, "export", "-o", "signs")


@contextmanager
def copy_term(directory):
    with tempfile.TemporaryDirectory() as temporary:
        yield shutil.copytree(directory, Path(temporary) / "term")


def make_reviewer_files(directory):
    """A reviewer decides in a copy of signs/, and another in a copy of its sheet."""
    sheet = directory / "reviewer/marks.csv"
    write_files(directory, {"reviewer/marks.csv": (directory / "signs/marks.csv").read_bytes()})
    edit_row(sheet, IDS["undecided"], "flag:protected", mark="confirmed")
    edit_row(sheet, IDS["versions"], "flag:held:versions", mark="confirmed")
    with copy_term(directory) as copy:
        with open_review_page(copy, "signs") as page:
            commands.save_on_released_page(
                page, IDS["undecided"], "flag/signs/flag:held:versions", verdict="cleared", comment="Either will do."
            )
            commands.save_on_released_page(
                page, IDS["partner"], "flag/signs/flag:partner", verdict="confirmed", comment="They disagree."
            )
        receipts = (copy / "signs/receipts").iterdir()
        added = [path for path in receipts if not (directory / "signs/receipts" / path.name).exists()]
        write_files(directory / "reviewer/receipts", {path.name: path.read_bytes() for path in added})


def record_further_steps(directory):
    def save_results(copy, step):
        files = {f"{step}.{name}.json": (copy / name / "results.json").read_bytes() for name in ("signs", "guess")}
        write_files(directory / "expected", files)

    save_results(directory, "stored")
    write_files(directory, {"expected/groups.json": json.dumps(commands.list_groups(directory, "signs"))})
    with copy_term(directory) as copy:
        with open_review_page(copy, "signs") as page:
            state = page.send_request("/state", question="manual/signs/essay")
        progress = commands.summarize_progress(state, "left", "done", "uses")
        write_files(directory, {"expected/review.json": json.dumps(progress)})
        run_grade(copy, "export", "worksheet.csv", "-o", "signs", "-a", "signs")
        shutil.copy(copy / "signs/export/worksheet.csv", directory / "expected")
        commands.return_reviewer_files(copy)
        run_grade(copy, "export", "-o", "signs", "-a", "signs")
        save_results(copy, "returned")
    with copy_term(directory) as copy:
        run_grade(copy, "settle", "time", "-o", "signs")
        save_results(copy, "settled")
    with copy_term(directory) as copy:
        run_grade(copy, "release", "signs", "-o", "kit", "--course", "course")
        shutil.copy(copy / f"moodle/right_{NUMBERS['right']}_assignsubmission_file/agent.py", copy / "kit")
        commands.run_module(copy / "kit", "pytest", "--hand-in")
        shutil.copy(copy / "kit/submission.zip", directory)


def write_archive(directory, checkout, target):
    with tarfile.open(target, "x:xz") as archive:
        for path in sorted(directory.rglob("*")):
            is_derived = {"__pycache__", ".hypothesis", "evidence", "export"} & set(path.parts)
            if path.is_file() and not is_derived:
                for local in (checkout, sys.prefix, sys.base_prefix):
                    assert str(local).encode() not in path.read_bytes(), f"{path} names {local}"
                archive.add(path, path.relative_to(directory))


def main(checkout, target):
    with tempfile.TemporaryDirectory() as temporary:
        os.environ.update(PYTHONPATH=str(checkout), XDG_CACHE_HOME=f"{temporary}/cache")
        directory = Path(temporary) / "term"
        directory.mkdir()
        make_course(directory, checkout)
        make_signs_download(directory, remove_markers((directory / "course/reference/signs/agent.py").read_text()))
        make_guess_download(directory)
        run_grade(directory, *SIGNS)
        run_grade(directory, *GUESS)
        review_signs(directory)
        review_guess(directory)
        make_reviewer_files(directory)
        record_further_steps(directory)
        write_archive(directory, checkout, target)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
