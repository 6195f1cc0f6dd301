"""Removing IPython magics from a cell."""

import ast
import base64
import json

import nbformat
import pytest

from rlgrade.submissions.magics import find_executable_magics, strip_magics


@pytest.mark.parametrize(
    ("cell", "expected_lines"),
    [
        ("%%timeit\ntrain()\n%timeit train()", [1]),
        ("# Compiled\n%%cython\ndef f(): pass", [2]),
        ("%%time\nx = 1\n%timeit train()", [3]),
        ("if x:\n    !python train.py\nfiles = !ls\n%env RATE=1\n%prun train()", [2, 3, 4, 5]),
        ("%matplotlib inline\n!pip install x\n!python -m pip install x\n%time train()\nx = %time f()\nnp.sum?", []),
        ("%%writefile a.py\nx = 1", []),
        ("%run helpers.py\nx = '''\n%timeit\n'''", []),
        ("# do-not-load\n%timeit train()", []),
    ],
)
def test_find_executable_magics_reports_removed_code(cell, expected_lines):
    assert [line for line, _ in find_executable_magics(cell)] == expected_lines


@pytest.mark.parametrize(
    "cell, python",
    [
        ("%matplotlib inline\nx = 1", "\nx = 1"),
        ("\n%%time\nx = 1\n!ls", "\n\nx = 1\n"),
        ("# @title Set-up\n%%capture out\nx = 1", "# @title Set-up\n\nx = 1"),
        ("%%javascript\nalert(1)", ""),
        ("%%writefile a.py\nx = 1", ""),
        ("%time x = f(1,\n  2)", "x = f(1,\n  2)"),
        ("a, b = %time f()", "a, b = f()"),
        ("if x:\n    !echo it's \\\n  long\ny = 2", "if x:\n    pass\n\ny = 2"),
        ("files = !ls\nnp.sum?\n?np", "\n\n"),
        ("pip install gymnasium", ""),
        ("%run helpers.py", "from helpers import *"),
        ("  x = 1\n  y = 2", "x = 1\ny = 2"),
        ("x = (7\n% 2\n!= 0)\n%pwd", "x = (7\n% 2\n!= 0)\n"),
        ("x = '''\n%d\n!'''  # (\n!ls", "x = '''\n%d\n!'''  # (\n"),
        ("x = 7 \\\n  % 2\nls = 1\ncd if x else ls", "x = 7 \\\n  % 2\nls = 1\ncd if x else ls"),
    ],
)
def test_strip_magics_preserves_line_numbers(cell, python):
    assert strip_magics(cell) == python
    ast.parse(python)


@pytest.mark.parametrize("module", [ast, json.decoder, base64, nbformat.validator])
def test_strip_magics_leaves_plain_python_unchanged(module):
    with open(module.__file__, encoding="utf-8") as file:
        text = file.read()
    assert strip_magics(text) == text
