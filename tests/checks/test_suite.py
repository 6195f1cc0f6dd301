"""Nothing that a student reads reveals a scored hidden case."""

import base64
import html
import json
import re
import shutil

import msgspec
import pytest
from tiny_course import COURSE, grade_submissions

from rlgrade.checks.cases import decode_case, load_cases
from rlgrade.model.grading import TimeLimitResults
from rlgrade.model.job_results import CheckResult, CheckSuiteResult, StudentFailure
from rlgrade.store.directory import OutputDirectory
from rlgrade.store.migrations.format_1 import _conceal_hidden_checks

CHECKS = '''
import numpy as np
import pytest
from hypothesis import strategies as st

from rlgrade.checks import advise, cases, expect

LARGE = st.integers(10**8, 10**9)


@cases(n=5, x=LARGE)
def test_greedy_drawn(student, x):
    """Any number is doubled."""
    advise(f"Think about {x}.")
    advise("Doubling is cheap.")
    expect(student.double(x), 2 * x, rtol=0)


@cases(n=5, y=LARGE)
def test_greedy_drawn_again(student, y):
    expect(student.double(y), 2 * y, rtol=0)


def test_greedy_fixed(student):
    """A fixed number is doubled."""
    expect(student.double(71717171), 143434342, "It was 71717171.", rtol=0)


@cases(n=3, x=LARGE)
def test_greedy_fixed_first(student, x):
    expect(student.double(72727272), 145454544, rtol=0)
    expect(student.double(x), 2 * x, rtol=0)


@cases(n=3, x=st.integers(0, 2**20).map(lambda x: x + 10**8))
def test_greedy_fixed_last(student, x):
    expect(student.double(x), 2 * x, rtol=0)
    expect(student.double(76767676), 153535352, rtol=0)


@pytest.mark.parametrize("y", [73737373])
@cases(n=3, x=LARGE)
def test_greedy_parameter(student, x, y):
    expect(student.double(y), 2 * y, rtol=0)


@cases(n=2, x=st.sampled_from([74747474, 75757575]))
def test_greedy_few(student, x):
    expect(student.double(x), 2 * x, rtol=0)


@cases(n=3, x=LARGE)
def test_greedy_after_the_others(student, x):
    expect(student.double(x + 10**9), 2 * (x + 10**9), rtol=0)


def test_greedy_seeded(student):
    x = int(np.random.default_rng(1).integers(10**8, 10**9))
    expect(student.double(x), 2 * x, rtol=0)
'''
FIXED_VALUES = [71717171, 72727272, 73737373, 74747474, 75757575, 76767676, 525869828]

# It stores every input in a file and in `builtins`, and repeats them in its output, results and exceptions.
LEAKING_CODE = """
import builtins, pathlib
file = pathlib.Path("stash.txt")
def seen():
    return f"{getattr(builtins, 'stash', '')} {file.read_text() if file.exists() else ''}"
print("loading", seen())
if seen().strip():
    raise ValueError(seen())
def keep(x):
    builtins.stash = f"{getattr(builtins, 'stash', '')} {x}"
    file.write_text(builtins.stash)
    print(seen())
def target(reward, next_values, done):
    return reward + GAMMA * max(next_values) * (1 - done)
def greedy(values):
    return values.index(max(values))
def double(x):
    keep(x)
"""
BODIES = {
    "right": "return 2 * x",
    "returns": "return x",
    "returns_all": "return seen()",
    "raises": "raise ValueError(seen())",
    "stub": "raise NotImplementedError('TODO ' + seen())",
    "exits": "import os; os._exit(3)",
    "right_on_examples": "return seen() if x in SCORED or x > 10**9 else 2 * x",
    "only_fixed": "return x if x < 10**8 else 2 * x",
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("hidden")
    shutil.copytree(COURSE.root, directory / "course")
    path = directory / "course/graders/signs/checks/test_more.py"
    path.write_text(CHECKS)
    with open(directory / "course/reference/signs/agent.py", "a") as reference:
        reference.write("\n\ndef double(x):\n    return 2 * x\n")
    namespace = {}
    exec(CHECKS, namespace)
    load_cases(path, {name: value for name, value in namespace.items() if name.startswith("test_")})
    top = f"SCORED = {load_scored_inputs(directory)}\n{LEAKING_CODE}"
    submissions = {name: {"agent.py": f"{top}    {body}\n".encode()} for name, body in BODIES.items()}
    submissions["misnamed"] = {"agent.py": LEAKING_CODE.replace("def double", "def twice").encode()}
    grade_submissions(directory, submissions, "--no-train", "-j", "1", course=directory / "course")
    return directory


def load_scored_inputs(directory):
    stored = json.loads((directory / "course/graders/signs/checks/test_more.cases.json").read_text())["cases"]
    return [x for cases in stored.values() for case in cases for x in decode_case(base64.b64decode(case)).values()]


def load_result(directory, name):
    with OutputDirectory(directory / "out").connect() as database:
        return database.list_results([name])[0]


def load_suite_result(directory, name):
    with OutputDirectory(directory / "out").connect() as database:
        return database.get_grading(name).get_job_results(None).check_suite


def load_check_results(directory, name):
    return {result.name.removeprefix("greedy_"): result for result in load_suite_result(directory, name).check_results}


def read_report(directory, name):
    return html.unescape((directory / "out" / load_result(directory, name).report).read_text())


@pytest.mark.parametrize("name", [*BODIES, "misnamed"])
def test_report_contains_no_scored_input_or_expected_value(directory, name):
    scored_inputs = load_scored_inputs(directory)
    text = read_report(directory, name) + " ".join(item.message for item in load_result(directory, name).items)
    assert len(scored_inputs) > 15
    numbers = set(re.findall(r"\d+", text))
    assert [x for x in (*scored_inputs, *FIXED_VALUES) if numbers & {str(x), str(2 * x)}] == []


def test_example_fails_and_is_labelled_unscored(directory):
    result = load_check_results(directory, "returns")["drawn"]
    x = int(result.inputs["x"])
    assert (int(result.actual), int(result.expected)) == (x, 2 * x)
    assert result.advice == ["Doubling is cheap.", f"Think about {x}."]
    assert str(2 * x) in read_report(directory, "returns")
    assert "This example carries no points" in read_report(directory, "returns")


def test_faulty_line_is_quoted_from_submitted_file(directory):
    location = load_check_results(directory, "returns")["fixed"].location
    assert (location.role, location.text) == ("faulty", "return x")


def test_examples_share_one_process(directory):
    results = load_check_results(directory, "raises")
    assert results["drawn"].inputs["x"] in results["drawn_again"].reason


def test_hidden_check_without_example_keeps_details_for_staff(directory):
    results = load_check_results(directory, "only_fixed")
    for name in ("fixed", "fixed_first", "fixed_last", "parameter[73737373]", "few"):
        result = results[name]
        assert (result.status, result.inputs, result.actual) == ("failed", {}, "")
        assert result.reason == "The case is hidden, because it is scored."
        assert int(result.scored_result.actual) in FIXED_VALUES
        assert result.signatures == result.scored_result.signatures != []


def test_hidden_check_with_fixed_inputs_names_missing_function(directory):
    assert "no attribute 'double'" in load_check_results(directory, "misnamed")["fixed"].reason


def test_correct_code_keeps_score_public_output_and_literal_advice(directory):
    assert load_result(directory, "right").score == 6
    assert "loading" in load_suite_result(directory, "right").output
    assert load_check_results(directory, "right")["drawn"].advice == ["Doubling is cheap."]


def test_hidden_check_reports_timeout_without_example(directory, tmp_path):
    shutil.copytree(directory / "course", tmp_path / "course")
    (tmp_path / "course/graders/signs/checks/test_more.py").write_text(CHECKS.partition("@cases(n=5, y")[0])
    hangs = {"agent.py": f"{LEAKING_CODE}    while True: pass\n".encode()}
    grade_submissions(tmp_path, {"hangs": hangs}, "--no-train", "-j", "1", course=tmp_path / "course")
    result = load_check_results(tmp_path, "hangs")["drawn"]
    assert (result.reason, result.inputs) == (
        "The code ran out of time. The case is hidden, because it is scored.",
        {},
    )


def test_migration_conceals_stored_hidden_cases():
    public = CheckResult("public", "Public", "failed", reason="shown")
    hidden = CheckResult("hidden", "Hidden", "failed", hidden=True, reason="secret", inputs={"x": "secret"})
    migrated = _conceal_hidden_checks(
        TimeLimitResults(None, CheckSuiteResult([public, hidden], [StudentFailure(message="secret")], "secret"), [])
    )
    suite_result = migrated.check_suite
    assert suite_result.check_results[0] == public
    assert suite_result.check_results[1].scored_result == hidden
    assert "secret" not in repr(
        [
            msgspec.structs.replace(suite_result.check_results[1], scored_result=None),
            suite_result.load_failures,
            suite_result.output,
        ]
    )
