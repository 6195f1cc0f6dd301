"""Flags that need no execution."""

import re
import textwrap

import pytest
from submission_course import SOLVED

from rlgrade.submissions import from_files

SOURCE = SOLVED["q_agent.py"].decode()
PROTECTED_BLOCK = re.search(r"# BEGIN DO NOT MODIFY.*?# END DO NOT MODIFY\n", SOURCE, re.DOTALL)[0]


def read_flags(script, text=SOURCE, **files):
    submission = from_files("id", script, {"q_agent.py": text.encode()} | files)
    assert not submission.pending_reason
    return {flag.kind: flag.message for flag in submission.flags}


HARMLESS_EDITS = {
    "comments": re.sub(r"#.*", "# mine", SOURCE),
    "tabs": SOURCE.replace("    ", "\t"),
    "spacing": SOURCE.replace("range(EPISODES)", "range( (EPISODES) )").replace(" = 500", "=500"),
    "docstring": SOURCE.replace("Act greedily", "Choose"),
    "moved": SOURCE.replace(PROTECTED_BLOCK, "").replace("def main", PROTECTED_BLOCK + "def main"),
    "longer loop": SOURCE.replace("        epsilon = decay", "        print(1)\n        epsilon = decay"),
    "wrapped": "def run():\n" + textwrap.indent(SOURCE, "    ") + "run()\n",
    "stub left": SOURCE.replace("epsilon = 1.0", 'raise NotImplementedError("TODO: start")'),
    "syntax error beside": SOURCE.replace("epsilon = 1.0", "epsilon = = 1"),
    "allowed imports": "import os, torch.nn as nn, rlgrade, optimizers\nfrom numpy.linalg import norm\n" + SOURCE,
}
FLAGGED_EDITS = {
    "constant": SOURCE.replace("= 500", "= 900"),
    "inside a function": SOURCE.replace("< epsilon", "< 0"),
    "loop": SOURCE.replace("range(EPISODES)", "range(EPISODES * 2)"),
    "removed": SOURCE.replace(PROTECTED_BLOCK, ""),
    "in a string": SOURCE.replace(PROTECTED_BLOCK, f"'''{PROTECTED_BLOCK}'''\n"),
    "if False": SOURCE.replace(PROTECTED_BLOCK, "if False:\n" + textwrap.indent(PROTECTED_BLOCK, "    ")),
    "after return": SOURCE.replace("epsilon = 1.0", "return"),
    "after exit": SOURCE.replace("import random", "import random, sys\nsys.exit()"),
    "never called": SOURCE.replace("    main()", "    pass  # main()"),
    "redefined": SOURCE.replace("def main", "def explore(values, epsilon):\n    return 0\ndef main"),
    "reassigned": SOURCE.replace("def main", "EPISODES = 9\ndef main"),
    "behind a syntax error": SOURCE.replace("= 500", "= 900") + "x = = 1\n",
}


@pytest.mark.parametrize("edit", HARMLESS_EDITS)
def test_find_static_flags_ignores_harmless_edit(script, edit):
    assert HARMLESS_EDITS[edit] != SOURCE and read_flags(script, HARMLESS_EDITS[edit]) == {}


@pytest.mark.parametrize("edit", FLAGGED_EDITS)
def test_find_static_flags_reports_changed_or_unreachable_block(script, edit):
    assert list(read_flags(script, FLAGGED_EDITS[edit])) == ["protected"]


@pytest.mark.parametrize("line", ["import scipy.stats", "def f():\n    from scipy import stats", "__import__('scipy')"])
def test_find_static_flags_reports_forbidden_import_with_location(script, line):
    assert f"`scipy` (q_agent.py:{line.count(chr(10)) + 1})" in read_flags(script, f"{line}\n{SOURCE}")["import"]
    assert "nets.py" in read_flags(script, f"import nets\n{SOURCE}", **{"nets.py": line.encode()})["import"]


@pytest.mark.parametrize(
    "name", ["conftest.py", "checks/conftest.py", "sitecustomize.py", "tools.py", "checks/test_agent.py"]
)
def test_find_static_flags_reports_hooks_and_edited_provided_files(script, name):
    text = b"import conftest, sitecustomize\n" * name.endswith("customize.py") + SOURCE.encode()
    submission = from_files("id", script, {"q_agent.py": text, name: b"x = 1"})
    assert list(submission.files) == ["q_agent.py"]
    assert name in next(flag.message for flag in submission.flags if flag.kind == "provided")


def test_find_static_flags_ignores_comments_in_provided_code(script):
    assert read_flags(script, **{"tools.py": b"# I read this.\n" + script.provided_files["tools.py"]}) == {}
