import pytest
from submission_course import assignments, make_notebook, script  # noqa: F401

from rlgrade.submissions import from_files


@pytest.fixture(scope="module")
def read_policy_notebook(assignments):  # noqa: F811
    """A function that reads a notebook, given as bytes or cells, and asserts that it is not pending review."""

    def read_policy_notebook(content, name="policy.ipynb", **others):
        data = content if isinstance(content, bytes) else make_notebook(content)
        submission = from_files("id", assignments["notebook"], {name: data} | others)
        assert not submission.pending_reason
        return submission

    return read_policy_notebook
