"""Definitions that starter code overrides."""

from types import SimpleNamespace

import pytest

from rlgrade.submissions.code_file import CodeFile
from rlgrade.submissions.dead_code import find_overridden_definitions

STUB = 'def act(state):\n    raise NotImplementedError("TODO: act")\n'
SOLVED = "def act(state):\n    return 0\n"
STARTER = "def get_rate():\n    return 0.1\n"


def make_class(*methods):
    return "class Agent:\n" + "".join(f"    {line}\n" for method in methods for line in method.splitlines())


@pytest.mark.parametrize(
    ("skeleton", "submitted", "expected_lines"),
    [
        (STUB, SOLVED + STUB, (3, 1)),
        (STUB, "from helper import act\n" + STUB, (2, 1)),
        (make_class(STUB), make_class(SOLVED) + make_class(STUB), (4, 1)),
        (make_class(STUB), make_class(SOLVED, STUB), (4, 2)),
        (STARTER, STARTER.replace("0.1", "0.5") + STARTER, (3, 1)),
        ("RATE = ...\n", "RATE = 0.5\nRATE = ...\n", (2, 1)),
        (STUB, STUB + SOLVED, None),
        (STUB, STUB + STUB, None),
        (STUB, SOLVED + SOLVED.replace("0", "1"), None),
        (STUB + STUB, SOLVED + STUB, None),
        ("rate = 1\n", "rate = 2\nrate = 1\n", None),
    ],
)
def test_find_overridden_definitions_reports_lost_work(skeleton, submitted, expected_lines):
    bundle = SimpleNamespace(skeleton={"agent.py": skeleton.encode()})
    selection = SimpleNamespace(required={"agent.py": CodeFile("agent.py", submitted.encode())})
    details = [blocker.detail for blocker in find_overridden_definitions(bundle, selection)]
    assert len(details) == bool(expected_lines)
    if expected_lines:
        later, earlier = expected_lines
        assert f"again at agent.py:{later}," in details[0] and f"definition at agent.py:{earlier}." in details[0]
