"""The notes that `grade validate` derives from mutants."""

import pytest
from tiny_course import COURSE, GREEDY, run_grade

from rlgrade.authoring.features.mutation import is_in_unchanged_function
from rlgrade.model.job_results import SourceLocation


@pytest.mark.content
def test_validate_lists_surviving_mutants():
    output = run_grade("validate", "--no-train", "--edits", "-j", 1, "--course", COURSE.root).stdout
    assert f"No check notices if `{GREEDY}` in agent.py becomes `return np.argmax(np.asarray(values))`." in " ".join(
        output.split()
    )
    assert "argmin" not in output
    assert "would be shown" not in output


@pytest.mark.parametrize(("line", "is_unchanged"), [(1, False), (3, False), (6, True)])
def test_is_in_unchanged_function_is_true_only_for_unchanged_function(line, is_unchanged):
    correct = b"N = 1\ndef f(x):\n    return x\nclass A:\n    def g(self):\n        return 2\n"
    mistake = correct.replace(b"return x", b"return -x")
    assert is_in_unchanged_function(SourceLocation("a.py", line), {"a.py": mistake}, {"a.py": correct}) == is_unchanged
