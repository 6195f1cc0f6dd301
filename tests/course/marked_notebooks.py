"""Notebooks with nbgrader's and otter's markers. Every private part contains "42"."""

import json

SOLUTION_METADATA = {"nbgrader": {"solution": True, "checksum": "4242"}}


def make_cell(kind, text, **fields):
    cell = {"cell_type": kind, "metadata": {}, "source": text}
    if kind == "code":
        cell |= {"outputs": [{"output_type": "stream", "name": "stdout", "text": "4242"}], "execution_count": 1}
    return cell | fields


def make_notebook(*cells, **metadata):
    return json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}).encode()


NBGRADER = make_notebook(
    make_cell("code", "y = 4200", metadata=SOLUTION_METADATA),
    make_cell("code", "z = 1\n### BEGIN SOLUTION\nx = y + 42\n### END SOLUTION", metadata=SOLUTION_METADATA),
    make_cell("code", "assert x\n### BEGIN HIDDEN TESTS\nassert x == 4242\n### END HIDDEN TESTS"),
    make_cell(
        "markdown", "42 ![](attachment:a.png)", metadata=SOLUTION_METADATA, attachments={"a.png": {"image/png": "4242"}}
    ),
    make_cell("markdown", "Why?\n=== BEGIN SOLUTION ===\n42\n=== END SOLUTION ===", metadata=SOLUTION_METADATA),
    make_cell(
        "markdown",
        "![](attachment:q%201.png)\n=== BEGIN MARK SCHEME ===\n![](attachment:a.png)\n=== END MARK SCHEME ===",
        attachments={"a.png": {"image/png": "4242"}, "q 1.png": {"image/png": "question"}},
    ),
    widgets={"state": "4242"},
)
OTTER = make_notebook(
    make_cell("raw", "# ASSIGNMENT CONFIG\nseed: 42"),
    make_cell("raw", "# BEGIN QUESTION\nname: q42"),
    make_cell("markdown", "Why?"),
    make_cell("raw", "# begin solution"),
    make_cell("code", "z = 1\ny = 4200 # SOLUTION"),
    make_cell("code", "w = 0 # SEED\nx = y + 42"),
    make_cell("markdown", "Because of 42."),
    make_cell("markdown", "```otter\n# END SOLUTION\n```"),
    make_cell("raw", "# BEGIN TESTS"),
    make_cell("code", '""" # BEGIN TEST CONFIG\nsuccess_message: 42\n""" # END TEST CONFIG\nassert x'),
    make_cell("code", "# HIDDEN\nassert x == 4242"),
    make_cell("code", "# a hidden one\nassert x == 4242"),
    make_cell("code", '""" # BEGIN TEST CONFIG\nhidden: true\n""" # END TEST CONFIG\nassert x == 4242'),
    make_cell("raw", "# END TESTS"),
    make_cell("raw", "# END QUESTION"),
    make_cell("markdown", "How?\n```\nBEGIN QUESTION\nname: q42\n```"),
    make_cell("markdown", "It is 42.\n\n**Solution:** see above"),
    make_cell("code", "## Hidden Test ##\nx == 4242"),
    make_cell("markdown", "## Ignore ##\n42"),
    otter={"tests": {"q1": {"hidden": True, "code": "4242"}}},
)
