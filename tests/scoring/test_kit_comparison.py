"""A failure on the grader is pending if the student's own kit may not have shown it."""

import json

import numpy as np
import pytest
from bad_work import RESET, inject_into_greedy
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from tiny_course import SIGNS, build_solution, grade_submissions

from rlgrade.files import compute_digest
from rlgrade.model.submission import MAX_RECORD_BYTES, KitRecord
from rlgrade.submissions import from_files
from rlgrade.submissions.kit_files import encode_version_file

OLD_NUMPY, SAME_NUMPY = {"numpy": "2.3.5"}, {"numpy": f"{np.__version__}+local"}
ARRAY_TO_SCALAR = "float(np.array([1.0]))"


def insert_in_training(statement):
    return build_solution("reference", (RESET, f"{statement}; {RESET}"))


def add_record(files, **fields):
    record = KitRecord(**{"code_hash": compute_digest(files)} | fields)
    return files | {"kit.version": encode_version_file(SIGNS.bundle.kit_version, record)}


def get_location(files, text):
    lines = files["agent.py"].decode().splitlines()
    return f"agent.py:{next(number for number, line in enumerate(lines, 1) if text in line)}"


# An exception that only a record can tell from an ordinary bug.
VALUE_ERROR = insert_in_training("np.cross([1, 0], [0, 1])")
TYPO = insert_in_training("np.argmx([1])")
HIDDEN_CRASH = build_solution("reference", ("int(np.argmax(", "(max(values) > 0 or 1 / 0) and int(np.argmax("))
# The files, and the cause of their blocker. None means that the score is final.
CASES = {
    "array_to_scalar": (insert_in_training(ARRAY_TO_SCALAR), "library-version"),
    "array_to_element": (insert_in_training("weights[0, 0] += np.zeros(1)"), "library-version"),
    "removed_keyword": (inject_into_greedy("np.reshape(values, newshape=-1)"), "library-version"),
    "removed_function": (inject_into_greedy("np.trapz([1])"), "library-version:trapz"),
    "operand_is_none": (insert_in_training("None + 1"), None),
    "missing_argument": (insert_in_training("target(1)"), None),
    "shape_mismatch": (insert_in_training("np.ones(2) + np.ones(3)"), None),
    "ran_in_kit": (add_record(VALUE_ERROR, versions=SAME_NUMPY, completed_scenarios=["train"]), "kit-mismatch"),
    "untrained_on_old_numpy": (add_record(VALUE_ERROR, versions=OLD_NUMPY), "kit-mismatch"),
    "untrained_on_same_numpy": (add_record(TYPO, versions=SAME_NUMPY), None),
    "raised_in_kit": (add_record(TYPO, versions=OLD_NUMPY, error_locations=[get_location(TYPO, "argmx")]), None),
    "raised_elsewhere_in_kit": (add_record(TYPO, versions=OLD_NUMPY, error_locations=["agent.py:99"]), "kit-mismatch"),
    "record_of_other_code": (add_record(VALUE_ERROR, code_hash="0", completed_scenarios=["train"]), None),
    "hidden_check_on_old_numpy": (add_record(HIDDEN_CRASH, versions=OLD_NUMPY), "kit-mismatch"),
    "hidden_check_on_same_numpy": (add_record(HIDDEN_CRASH, versions=SAME_NUMPY), None),
    "wrong_answer_on_old_numpy": (add_record(build_solution("no_terminal_mask"), versions=OLD_NUMPY), None),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return grade_submissions(tmp_path_factory.mktemp("records"), {name: files for name, (files, _) in CASES.items()})


@pytest.mark.parametrize("name", CASES)
def test_failure_is_pending_only_if_kit_may_have_hidden_it(results, name):
    result, expected_cause = results[name], CASES[name][1]
    blockers = [flag["obstacle"] for flag in result["flags"] if flag["obstacle"]]
    causes = [f"{blocker['kind']}:{blocker['name']}".rstrip(":") for blocker in blockers]
    assert (result["status"], causes) == (("pending", [expected_cause]) if expected_cause else ("complete", []))
    assert result["score"] < 10


def test_flag_names_both_versions(results):
    [flag] = results["untrained_on_old_numpy"]["flags"]
    assert f"The kit had numpy 2.3.5, and the grader has {np.__version__}." in flag["message"]


def test_record_does_not_change_score(results):
    assert results["ran_in_kit"]["score"] == results["record_of_other_code"]["score"]


def test_record_changes_nothing_else_in_submission():
    files = build_solution() | {"report.txt": b"Exploring helps."}
    recorded = from_files("student", SIGNS.bundle, files | add_record(build_solution(), versions=OLD_NUMPY))
    assert recorded.kit_record.versions == OLD_NUMPY
    assert replace(recorded, kit_record=None) == from_files("student", SIGNS.bundle, files)


INVALID_FIELDS = [
    {"versions": {"<script>": "1"}},
    {"versions": {"numpy": "1" * 81}},
    {"versions": {f"library{number}": "1" for number in range(101)}},
    {"passed_checks": ["x" * MAX_RECORD_BYTES]},
    {"error_locations": 1},
]
INVALID_RECORDS = [
    json.dumps({"code_hash": compute_digest(build_solution())} | fields).encode() for fields in INVALID_FIELDS
]


@given(st.sampled_from([*INVALID_RECORDS, b'{"other":' + b"[" * 150_000, b'{"code_hash":"\xff"}']) | st.binary())
def test_invalid_record_is_ignored(record):
    version_file = SIGNS.bundle.kit_version.encode() + b"\n" + record
    submission = from_files("student", SIGNS.bundle, build_solution() | {"kit.version": version_file})
    assert submission == from_files("student", SIGNS.bundle, build_solution())
