"""The tiny course with a deadline, a notebook question and extra credit, and an instructor's operations on it."""

import base64
import csv
import io
import json
import shutil
import urllib.error
import urllib.request

from PIL import Image
from tiny_course import COURSE, build_solution, read_results, write_class

from rlgrade.course import Course
from rlgrade.grading.pipeline import grade_class
from rlgrade.grading.plan import GradeRequest
from rlgrade.grading.progress import ProgressListener
from rlgrade.lms.export import ExportOptions, export_grades
from rlgrade.model.decisions import DecisionKey
from rlgrade.review.questions import get_handle
from rlgrade.review.session import ReviewSession
from rlgrade.store.directory import OutputDirectory

TITLE = "Follow the sign"
SCORES = {("right", "essay"): (1.5, "Say more."), ("right", "bonus"): 1}  # For `edit_marks`.
EXTRA_RUBRIC = """
answer = "Why explore?"

[[items]]
id = "bonus"
title = "A further idea"
points = 1
manual = true
extra = true
answer = "Bonus"

[late]
due = 2026-03-01T23:59:00
zone = "America/Los_Angeles"
points = 1
"""


class RecordingListener(ProgressListener):
    def __init__(self):
        self.lines, self.job_count = [], 0

    def log(self, message):
        self.lines.append(message)

    def on_job_counts(self, counts):
        self.job_count = counts.finished


class CourseFixture:
    """A course, a download and an output directory under `root`. `messages` holds what the last command logged."""

    def __init__(self, root):
        self.root, self.course, self.download, self.output = root, root / "course", root / "class", root / "out"
        self.marks_path, self.extensions_path = self.output / "marks.csv", self.output / "extensions.csv"
        self.messages = ""

    @property
    def results(self):
        return read_results(self.output)

    def copy(self, root):
        return CourseFixture(shutil.copytree(self.root, root))

    def submit(self, **submissions):
        write_class(self.download, submissions)

    def grade(self, download=None, listener=None, **options):
        listener, request = listener or RecordingListener(), GradeRequest(worker_count=1, **options)
        course, directory = Course(self.course), OutputDirectory(self.output)
        results = grade_class(download or self.download, course, directory, request, listener)
        self.messages, self.job_count, self.changes = "\n".join(listener.lines), listener.job_count, results.changes
        return self.results

    def export(self, gradebook=None, **options):
        """Return `gradebook` with the scores filled in, or the results if there is no gradebook."""
        lines, path = [], self.root / "gradebook.csv"
        if gradebook:
            path.write_bytes(gradebook)
        export_grades(OutputDirectory(self.output), gradebook and path, ExportOptions(**options), lines.append)
        self.messages = "\n".join(lines)
        return (self.output / "export" / path.name).read_bytes() if gradebook else self.results

    def read_report(self, id):
        return (self.output / self.results[id]["report"]).read_text()

    def read_marks(self):
        """Return the rows of marks.csv, by id and item."""
        return {(row["id"], row["item"]): row for row in parse_csv(self.marks_path.read_bytes())}

    def edit_marks(self, scores, copy=None):
        """Save {(id, item): score or (score, comment)} as a spreadsheet would, from the file or an older `copy`."""
        rows = {(row["id"], row["item"]): row for row in parse_csv(copy or self.marks_path.read_bytes())}
        for (id, item), value in scores.items():
            score, comment = value if isinstance(value, tuple) else (value, "")
            rows.setdefault((id, item), {"id": id, "item": item}).update(mark=score, comment=comment)
        with self.marks_path.open("w", newline="", encoding="utf-8-sig") as file:
            writer = csv.DictWriter(file, list(next(iter(rows.values()))))
            writer.writeheader()
            writer.writerows(rows.values())


def grade_sample_class(root):
    workspace = CourseFixture(root)
    make_course(workspace.course)
    workspace.submit(
        right=make_submission(),
        mistaken=make_submission("no_terminal_mask", "To be sure."),
        suspect=make_submission("hard_coded_late"),
    )
    workspace.grade()
    return workspace


def make_course(directory, extra_rubric=EXTRA_RUBRIC):
    shutil.copytree(COURSE.root, directory, ignore=shutil.ignore_patterns("__pycache__"))
    with (directory / "assignments/signs/assignment.toml").open("a") as file:
        file.write(extra_rubric)
    return directory


def edit_rubric(course, old, new):
    path = course / "assignments/signs/assignment.toml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def make_png():
    buffer = io.BytesIO()
    Image.linear_gradient("L").resize((320, 120)).save(buffer, "PNG")
    return buffer.getvalue()


def make_notebook(answer, outputs=()):
    cells = [
        {"cell_type": "markdown", "metadata": {}, "source": f"## Why explore?\n\n{answer}"},
        {"cell_type": "code", "metadata": {}, "source": "plot()", "execution_count": 1, "outputs": list(outputs)},
        {"cell_type": "markdown", "metadata": {}, "source": "## Bonus\n\nDecay the rate of exploring."},
    ]
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}).encode()


def make_display_output(media_type, content):
    content = base64.b64encode(content).decode() if isinstance(content, bytes) else content
    return {"output_type": "display_data", "metadata": {}, "data": {media_type: content}}


def make_submission(entry="reference", answer="To find better actions.", outputs=()):
    return build_solution(entry) | {"report.ipynb": make_notebook(answer, outputs)}


def save_manual_score(workspace, id, score):
    """Record `score` for submission `id`, as another reviewer's session would."""
    key, session = DecisionKey("signs", id, score.item), ReviewSession(OutputDirectory(workspace.output), print)
    session.sync(edit_history=lambda history: history.record_decision(key, score, "a colleague"))


def send_request(url, path, body=None, **headers):
    """Request `path` from the review server at `url`, and return the response's status and body."""
    root, _, token = url.partition("/?token=")
    request = urllib.request.Request(root + path, body and json.dumps(body).encode(), {"X-Token": token} | headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def post_score(url, id, score, item="essay"):
    body = {"question": f"manual/signs/{item}", "handle": get_handle(id)}
    body |= {"score": {"item": item, "score": score}, "previous_score": {"item": item}}
    return send_request(url, "/score", body)[0]


def parse_csv(data):
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))


def _resave_csv(text, delimiter=",", decimal_separator=".", add_empty_rows=False):
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter)
    for row in csv.reader(io.StringIO(text, newline="")):
        writer.writerow(
            [cell.replace(".", decimal_separator) if cell.replace(".", "", 1).isdigit() else cell for cell in row]
        )
        if add_empty_rows:
            writer.writerow([""] * len(row))
    return buffer.getvalue()


# The ways in which Excel and Windows save a table.
CSV_ENCODINGS = {
    "plain": lambda text: text.encode(),
    "bom": lambda text: _resave_csv(text).encode("utf-8-sig"),
    "semicolons and decimal commas": lambda text: _resave_csv(text, ";", ",").encode("utf-8-sig"),
    "utf-16 with tabs": lambda text: _resave_csv(text, "\t").encode("utf-16"),
    "title row": lambda text: ("Homework 1\r\n\r\n" + text).encode(),
    "empty rows": lambda text: _resave_csv(text, add_empty_rows=True).encode(),
    "upper case": lambda text: text.upper().encode(),
}
