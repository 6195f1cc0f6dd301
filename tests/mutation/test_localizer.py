"""The location that fault localization gives a failed check."""

import json

import pytest
from tiny_course import GREEDY, build_solution, grade_submissions

from rlgrade.store.directory import OutputDirectory

TARGET = "return reward + GAMMA * max(next_values) * (1 - done)"


def replace_statement(old, body, **options):
    return build_solution("reference", (old, "\n    ".join(body.strip().splitlines())), **options)


def to_notebook(files):
    texts = ["x = 1", files["agent.py"].decode()]
    cells = [{"cell_type": "code", "source": text, "metadata": {}, "outputs": []} for text in texts]
    return {"agent.ipynb": json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}).encode()}


MIN_FOR_MAX = replace_statement(TARGET, "best = min(next_values)\nreturn reward + GAMMA * best * (1 - done)")
ARGMAX_LOOP = """
best, i = 0, 0
while i < len(values):
    if values[i] {} values[best]:
        best = i
    {}
return best
"""
# Each has the files, the expected line and the expected span.
LOCATED_FAULTS = {
    "min_for_max": (MIN_FOR_MAX, "best = min(next_values)", "min"),
    "notebook": (to_notebook(MIN_FOR_MAX), "best = min(next_values)", "min"),
    "accents": (
        replace_statement(TARGET, "é = 0; γ = GAMMA + max(next_values)\nreturn reward + γ * (1 - done)"),
        "é = 0; γ = GAMMA + max(next_values)",
        "GAMMA + max(next_values)",
    ),
    "long_statement": (
        replace_statement(TARGET, "return (\n    reward\n    + GAMMA\n    * min(next_values)\n    * (1 - done)\n)"),
        "* min(next_values)",
        "min",
    ),
    "missing_not": (
        replace_statement(TARGET, "if done:\n    reward += GAMMA * max(next_values)\nreturn reward"),
        "if done:",
        "done",
    ),
    "in_a_helper": (
        replace_statement(
            GREEDY, "return best(values)", top="def best(values):\n    return values.index(min(values))\n"
        ),
        "return values.index(min(values))",
        "min",
    ),
    "among_mutants_that_hang": (
        replace_statement(GREEDY, ARGMAX_LOOP.format("<", "i += 1")),
        "if values[i] < values[best]:",
        "values[i] < values[best]",
    ),
    "endless_loop": (replace_statement(GREEDY, ARGMAX_LOOP.format(">", "i = 1")), "i = 1", "i = 1"),
    "raises_further_on": (
        replace_statement(GREEDY, "count = len(values) + 1\nreturn max(range(count), key=lambda i: values[i])"),
        "count = len(values) + 1",
        "1",
    ),
    "factor_on_the_whole_sum": (
        replace_statement(TARGET, "return GAMMA * (reward + max(next_values) * (1 - done))"),
        "return GAMMA * (reward + max(next_values) * (1 - done))",
        "GAMMA * (reward + max(next_values) * (1 - done))",
    ),
    "factor_that_two_lines_could_take": (
        replace_statement(TARGET, "going = 1 - done\nreturn reward + max(next_values) * going"),
        "return reward + max(next_values) * going",
        "reward + max(next_values) * going",
    ),
    "unpacked_in_the_wrong_order": (
        replace_statement(
            TARGET, "step = [reward, done]\nterminal, r = step\nreturn r + GAMMA * max(next_values) * (1 - terminal)"
        ),
        "terminal, r = step",
        "terminal, r",
    ),
    "hidden_case_only": (
        replace_statement(GREEDY, "sizes = np.abs(np.array(values))\nreturn int(np.argmax(sizes))"),
        "sizes = np.abs(np.array(values))",
        "np.abs(np.array(values))",
    ),
}
UNLOCATED_FAULTS = {
    "tied_repairs": replace_statement(
        TARGET, "a = 0 - GAMMA\nb = a * max(next_values) * (1 - done)\nc = 0 + b\nreturn reward + c"
    ),
    "no_repair": replace_statement(TARGET, "return 7.25"),
    "raises": replace_statement(TARGET, "raise ValueError('no idea')"),
    "hangs": replace_statement(TARGET, "while True:\n    reward = abs(reward)\n    done = not done"),
    "hangs_on_some": replace_statement(TARGET, f"while done:\n    time.sleep(1)\n{TARGET}", top="import time\n"),
}


@pytest.fixture(scope="module")
def suite_results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("lines")
    submissions = {name: files for name, (files, _, _) in LOCATED_FAULTS.items()} | UNLOCATED_FAULTS
    grade_submissions(directory, submissions, "--no-train", "-j", "1", "-a", "signs")
    with OutputDirectory(directory / "out").connect() as database:
        return {name: database.get_grading(name).get_job_results(None).check_suite for name in submissions}


def list_failures(suite_result):
    return [result for result in suite_result.check_results if result.status == "failed"]


@pytest.mark.parametrize("name", LOCATED_FAULTS)
def test_localize_reports_faulty_line_and_span(suite_results, name):
    (location,) = {result.location for result in list_failures(suite_results[name])}
    assert (location.role, location.text, location.text[slice(*location.span)]) == ("faulty", *LOCATED_FAULTS[name][1:])


def test_localize_numbers_lines_as_in_submitted_file(suite_results):
    line = MIN_FOR_MAX["agent.py"].decode().splitlines().index("    best = min(next_values)") + 1
    locations = [list_failures(suite_results[name])[0].location for name in ("min_for_max", "notebook")]
    assert [(location.file, location.cell, location.line) for location in locations] == [
        ("agent.py", 0, line),
        ("agent.py", 2, line),
    ]


def test_localize_neither_scores_nor_reveals_repair(suite_results):
    assert [result.name for result in list_failures(suite_results["min_for_max"])] == ["target_bootstraps"]
    assert "max(" not in repr(suite_results["min_for_max"])


@pytest.mark.parametrize("name", ["tied_repairs", "no_repair"])
def test_localize_reports_no_line_without_unique_repair(suite_results, name):
    assert {result.location for result in list_failures(suite_results[name])} == {None}


@pytest.mark.parametrize(
    ("name", "role", "text"), [("raises", "raised", "raise ValueError('no idea')"), ("hangs", "hung", "while True:")]
)
def test_localize_keeps_raised_or_hung_location_without_repair(suite_results, name, role, text):
    assert [(result.location.role, result.location.text) for result in list_failures(suite_results[name])] == [
        (role, text)
    ] * 2


def test_hang_has_one_reason_and_fails_only_checks_that_reach_it(suite_results):
    assert len({result.reason for result in list_failures(suite_results["hangs"])}) == 1
    assert [result.name for result in list_failures(suite_results["hangs_on_some"])] == ["target_terminal"]
