"""Reading a notebook's code."""

import json
import sys

import nbformat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from submission_course import (
    AGENT,
    FIGURE,
    SOLVED,
    make_code_cell,
    make_markdown_cell,
    make_notebook,
    make_policy_cells,
    make_stdout_output,
)

from rlgrade import source
from rlgrade.submissions import from_files

NOTEBOOK_KEYS = [
    "cells",
    "source",
    "cell_type",
    "code",
    "outputs",
    "data",
    "image/png",
    "text/html",
    "attachments",
    "name",
    "stdout",
    "text",
]
CELL_TEXTS = st.lists(
    st.sampled_from([*"%!?\n\r\\'\"([)#= \0\ud800", "%%time", "def returns", "### Question 1", "```"])
).map("".join)
JSON_VALUES = st.recursive(
    st.none() | st.floats() | st.sampled_from(NOTEBOOK_KEYS) | CELL_TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NOTEBOOK_KEYS), inner, max_size=4),
    max_leaves=8,
)


def test_read_cells_blocks_over_json_value_limit(script, monkeypatch):
    monkeypatch.setattr(source, "MAX_JSON_VALUES", 100)
    lines = make_notebook([make_code_cell(AGENT.decode(), make_stdout_output(["1\n"] * 10))])
    assert from_files("id", script, {"work.ipynb": lines}).files == SOLVED
    plot = make_notebook([make_code_cell(AGENT.decode(), {"data": {"application/json": [0.5] * 100}})])
    assert "more than 100 JSON values" in from_files("id", script, {"work.ipynb": plot}).pending_reason


def test_build_code_notebook_keeps_only_code_and_cell_numbers(read_policy_notebook):
    plain, full = (
        read_policy_notebook(make_policy_cells()),
        read_policy_notebook(make_policy_cells("To explore.", plot=[FIGURE, make_stdout_output("x" * 5_000_000)])),
    )
    assert plain.files == full.files and not (full.problems or full.flags)
    reduced = full.files["policy.ipynb"]
    assert list(source.read_code_cells("policy.ipynb", reduced)) == [2, 3, 8]
    assert len(full.answers["plot"].text) < 7000
    nbformat.validate(json.loads(reduced))


def test_syntax_error_affects_only_its_statement(read_policy_notebook):
    submission = read_policy_notebook([*make_policy_cells(), make_code_cell("%%time\nx = 1\nfor for")])
    assert submission.problems == ["policy.ipynb, cell 10, line 3: invalid syntax"]
    assert any("returns" in s.bound_names for s in source.parse_statements("a.ipynb", submission.files["policy.ipynb"]))


def test_markdown_cell_with_required_definition_counts_as_code(read_policy_notebook):
    retyped = make_policy_cells()
    retyped[2] = make_markdown_cell(retyped[2]["source"])
    assert (
        read_policy_notebook(retyped).files == read_policy_notebook(make_policy_cells()).files
        and "cell 3" in read_policy_notebook(retyped).notes[0]
    )


def test_read_cells_accepts_other_encodings_names_and_versions(read_policy_notebook):
    data, clean = make_notebook(make_policy_cells()), read_policy_notebook(make_policy_cells()).files
    for saved in (b"\xef\xbb\xbf" + data, data.decode().encode("utf-16"), data.replace(b"\\n", b"\\r\\n")):
        assert read_policy_notebook(saved).files == clean
    for name in ("Copy of policy.ipynb", "policy.ipynb.json", "policy.py", "mine.ipynb"):
        assert read_policy_notebook(data, name).files == clean
    old = {
        "nbformat": 3,
        "metadata": {},
        "worksheets": [{"cells": [{"cell_type": "code", "input": "x = 1", "outputs": [], "metadata": {}}]}],
    }
    assert source.read_code_cells("a.ipynb", read_policy_notebook(json.dumps(old).encode()).files["policy.ipynb"]) == {
        1: "x = 1"
    }
    exported = read_policy_notebook(b"def returns(rewards):\n    return 1\n", "export.py")
    assert source.read_code_cells("a.ipynb", exported.files["policy.ipynb"]) == {
        1: "def returns(rewards):\n    return 1\n"
    }


@pytest.mark.parametrize(
    "data", [b"", b"<html>", make_notebook(make_policy_cells())[:300], b"[]", b"[" * 100_000, b"\xff\xfe\xfd"], ids=len
)
def test_read_cells_blocks_on_damaged_notebook(assignments, data):
    submission = from_files("id", assignments["notebook"], {"policy.ipynb": data})
    assert submission.files == {} and submission.problems[0].startswith("Could not use policy.ipynb: it is ")
    assert submission.pending_reason == submission.problems[0]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(
        JSON_VALUES
        | CELL_TEXTS.map(make_code_cell)
        | CELL_TEXTS.map(make_markdown_cell)
        | JSON_VALUES.map(lambda output: make_code_cell("", output)),
        max_size=4,
    )
)
def test_read_cells_tolerates_arbitrary_extra_cells(read_policy_notebook, added):
    submission = read_policy_notebook(make_policy_cells("To explore.") + added)
    assert source.read_code_cells("a.ipynb", submission.files["policy.ipynb"])[3].startswith("def returns")
    assert submission.answers["why"].text.startswith("To explore.")


def test_read_cells_needs_nbformat_only_for_version_3(read_policy_notebook, assignments, monkeypatch):
    monkeypatch.setitem(sys.modules, "nbformat", None)
    assert not read_policy_notebook(make_policy_cells("To explore.")).pending_reason
    old = b'{"nbformat": 3, "metadata": {}, "worksheets": [{"cells": []}]}'
    assert (
        "old format. Save it again" in from_files("id", assignments["notebook"], {"policy.ipynb": old}).pending_reason
    )
