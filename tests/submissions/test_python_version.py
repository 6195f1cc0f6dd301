"""Distinguishing code that needs a newer Python from code that is invalid in every version."""

import subprocess

import pytest
from tiny_course import SIGNS

from rlgrade.submissions.code_file import CodeFile
from rlgrade.submissions.notebook import build_code_notebook
from rlgrade.submissions.python_version import CURRENT_PYTHON, find_python_blockers


def get_blocker_detail(text, python=(3, 14), **others):
    texts = {"agent": text, **others}
    files = {f"{name}.py": CodeFile(f"{name}.py", text.encode()) for name, text in texts.items()}
    blockers = find_python_blockers(SIGNS.bundle, files, python)
    assert {blocker.kind for blocker in blockers} <= {"python"}
    return "".join(blocker.detail for blocker in blockers)


NEWER_CODE = [
    ("import json\nlazy import random", 2),
    ("lazy from random import choice", 1),
    ("rows = [[1], [2]]\nflat = [*row for row in rows]", 2),
    ("print({**row for row in []})", 1),
    ("import math\ndef f(x):\n    return math.fmax(x, 2)\nf(1)", 3),
    ("import math as m\nm.fmax(1, 2)", 2),
    ("from math import fmax as larger", 1),
    ("from math import *\nfmax(1, 2)", 2),
    ("from typing import Any, TypeForm", 1),
    ("import bisect, base64\nbase64.b64encode(b'', wrapcol=8)", 2),
    ("import profiling", 1),
    ("import math\ntry:\n    math.fmax(1, 2)\nexcept Exception:\n    raise", 3),
]


@pytest.mark.parametrize(("text", "line"), NEWER_CODE)
def test_find_python_blockers_reports_newer_code_with_line(text, line):
    assert f"agent.py:{line}: " in get_blocker_detail(text)
    assert not get_blocker_detail(text, (3, 15))


@pytest.mark.parametrize(
    "text",
    [
        'print "hello"',
        "def f(:\n    pass",
        "if True\n    pass",
        "def f():\nreturn 1",
        "def f():\n\tx = 1\n        y = 2",
        'print(f"{1")',
        'print("unclosed)',
        "x = 1\0",
        "x = " + "(" * 50_000,
        "x = " + "lambda: " * 50_000,
        "x = " + "-" * 200_000 + "1 1",
        "type X =",
        "try:\n    from math import fmax\nexcept ImportError:\n    def fmax(x, y): ...\nfmax(1, 2)",
        "import sys\nif sys.version_info >= (3, 15):\n    from typing import TypeForm",
        "import math\nlarger = math.fmax if hasattr(math, 'fmax') else None",
        "import math\nimport torch\ntorch.fmax\n# math.fmax",
        "def f(math):\n    return math.fmax(1, 2)",
        "class Agent:\n    def copy(self) -> Agent: ...",
    ],
    ids=lambda text: repr(text[:30]),
)
def test_find_python_blockers_ignores_ordinary_errors_and_guarded_code(text):
    assert not get_blocker_detail(text)


def test_find_python_blockers_finds_newer_syntax_beside_ordinary_error():
    text = get_blocker_detail("def f():\n    return = 1\n\ndef g(d):\n    return [*row for row in d]\n")
    assert "agent.py:5" in text and "agent.py:2" not in text


def test_find_python_blockers_ignores_local_module_with_standard_name():
    assert get_blocker_detail("import profiling")
    assert not get_blocker_detail("import profiling", profiling="")


def test_find_python_blockers_cites_notebook_cell():
    code = CodeFile("work.ipynb", build_code_notebook({1: "import math", 3: "\nlazy import json", 4: "math.fmax"}))
    (blocker,) = find_python_blockers(SIGNS.bundle, {"work.ipynb": code}, (3, 14))
    assert str(code.get_location(3, 2)) in blocker.detail and str(code.get_location(4, 1)) in blocker.detail


def test_find_python_blockers_starts_no_process_for_valid_code(monkeypatch):
    monkeypatch.delattr(subprocess, "run")
    assert not get_blocker_detail(SIGNS.reference_files["agent.py"].decode(), CURRENT_PYTHON)
