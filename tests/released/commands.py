"""An instructor's and a student's operations, through commands and files. They run with any version of the engine."""

import base64
import csv
import json
import os
import re
import shutil
import subprocess
import sys
import urllib.request
import zipfile
from contextlib import contextmanager
from urllib.parse import urlencode

CLASS = ("download", "--roster", "gradebook.csv", "--course", "course", "-j", "1")
SIGNS = ("moodle", "--roster", "worksheet.csv", "-o", "signs", "--course", "course", "-j", "1")
GUESS = ("canvas", "--roster", "roster.csv", "-o", "guess", "--course", "course", "-j", "1")
DECISION_FILES = ("marks.csv", "marks.log", "extensions.csv")


def run_module(directory, module, *args, **variables):
    """Run `module` in `directory` and return its output. The secret comes from the course's .secret file."""
    environment = os.environ | variables
    environment.pop("RLGRADE_SECRET", None)
    command = [sys.executable, "-m", module, *args]
    process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def run_grade(directory, *args):
    return run_module(directory, "rlgrade", *args)


def write_files(directory, files):
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def read_results(path):
    """Return the submissions of a results.json by id, with their items by id."""
    submissions = json.loads(path.read_bytes())["submissions"]
    return {
        submission["id"]: submission | {"items": {item["id"]: item for item in submission["items"]}}
        for submission in submissions
    }


def read_rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    """Save a sheet as Excel saves "CSV UTF-8"."""
    columns = dict.fromkeys(column for row in rows for column in row)
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list(columns))
        writer.writeheader()
        writer.writerows(rows)


def edit_row(path, id, item, **cells):
    """Set `cells` in a row of the marks.csv at `path`, which is added if necessary."""
    rows = read_rows(path)
    row = next((row for row in rows if (row["id"], row["item"]) == (id, item)), None)
    if row is None:
        row = {"id": id, "item": item}
        rows.append(row)
    row.update(cells)
    write_rows(path, rows)


def override_score_for_everyone(output):
    for id in read_results(output / "results.json"):
        edit_row(output / "marks.csv", id, "greedy", mark="1.5", comment="Ties are not handled.")


def submit_from_kit(directory, solution):
    """Release a kit, copy `solution` into it, and submit with its engine. Return the printed evaluations."""
    run_grade(directory, "build", "signs", "--course", "course")
    run_grade(directory, "release", "signs", "-o", "kit", "--course", "course")
    kit = directory / "kit"
    (wheel,) = kit.rglob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(directory / "installed")
    write_files(kit, {path.name: path.read_bytes() for path in solution.iterdir()})
    output = run_module(kit, "pytest", "--hand-in", "-s", PYTHONPATH=str(directory / "installed"))
    return re.findall(r"evaluation \d+\.\d+", output)


class ReviewPage:
    """Sends requests to the server of `grade review` at `address`."""

    def __init__(self, url):
        self._root, _, self._token = url.partition("/?token=")

    def send_request(self, path, body=None, **query):
        url, data = f"{self._root}{path}?{urlencode(query)}", body and json.dumps(body).encode()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(url, data, {"X-Token": self._token})) as response:
            return json.load(response)


@contextmanager
def open_review_page(directory, output):
    command = [sys.executable, "-m", "rlgrade", "review", "--no-browser", "-o", output]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield ReviewPage(next(line for line in server.stdout if line.startswith("Open ")).split()[1])
        finally:
            server.terminate()
            server.communicate()
    assert server.returncode == 0


def save_on_released_page(page, id, question, **score):
    """Save `score` for submission `id` with the requests of the review page of formats 1 and 2."""
    rows = page.send_request("/state", question=question)["rows"]
    (handle,) = (row["handle"] for row in rows if id in row["words"].split())
    entry = page.send_request("/work", question=question, handle=handle)
    score |= {"item": question.rpartition("/")[2], "basis": entry["basis"]}
    page.send_request("/mark", {"question": question, "handle": handle, "mark": score, "seen": entry["mark"]})


def summarize_progress(state, pending_key="pending_count", done_key="done_count", use_key="use_count"):
    """Return the pending and finished counts by question, and the shared comments, from the response `state`."""
    return {
        "questions": {summary["key"]: [summary[pending_key], summary[done_key]] for summary in state["questions"]},
        "comments": [[comment[key] for key in ("text", "cost", "key", use_key)] for comment in state["comments"]],
    }


def list_groups(directory, output):
    """Return the names of the groups that `grade advise` lists."""
    return re.findall(r"^([\w-]+-[0-9a-f]{6}) \(", run_grade(directory, "advise", "-o", output), re.MULTILINE)


def return_reviewer_files(directory):
    shutil.copytree(directory / "reviewer/receipts", directory / "signs/receipts", dirs_exist_ok=True)
    write_files(directory, {"signs/returned/marks.csv": (directory / "reviewer/marks.csv").read_bytes()})


def make_notebook(*cells):
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells})


def make_markdown_cell(text):
    return {"cell_type": "markdown", "metadata": {}, "source": text}


def make_code_cell(text, *outputs):
    return {"cell_type": "code", "metadata": {}, "source": text, "execution_count": 1, "outputs": outputs}


def make_figure_output(content, media_type="image/png"):
    text = base64.b64encode(content).decode() if isinstance(content, bytes) else content
    return {"output_type": "display_data", "metadata": {}, "data": {media_type: text, "text/plain": "<Figure>"}}


def make_stream_output(text, name="stdout"):
    return {"output_type": "stream", "name": name, "text": text}
