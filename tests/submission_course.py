"""A course with a script, a notebook and a package, and helpers for the tests that read submissions to it."""

import base64
import json

import pytest
from downloads import make_student, prefix_paths, write_download

from rlgrade.course import Course, markers
from rlgrade.lms.cohort import open_cohort

_MARKED_AGENT = b'''import random

import numpy as np

from tools import clip

# BEGIN DO NOT MODIFY
EPISODES = 500


def explore(values, epsilon):
    """Act greedily, or at random."""
    if random.random() < epsilon:
        return random.randrange(len(values))
    return int(np.argmax(values))
# END DO NOT MODIFY


def target(reward, best):
    # BEGIN SOLUTION: the target
    return reward + 0.9 * best
    # END SOLUTION


def decay(epsilon):
    # BEGIN SOLUTION: the schedule
    return clip(epsilon * 0.99)
    # END SOLUTION


def main():
    epsilon = 1.0
    # BEGIN DO NOT MODIFY
    for episode in range(EPISODES):
        action = explore([0, 1], epsilon)
        # END DO NOT MODIFY
        epsilon = decay(epsilon)


if __name__ == "__main__":
    main()
'''
PNG = b"\x89PNG\r\n\x1a\n a figure"
PDF = b"%PDF-1.4 a report"
_TEMPLATE = b"# {{title}}\n\nFill in the gaps.\nRun pytest.\nThen run pytest --hand-in.\nUpload the archive.\n"
README = _TEMPLATE.replace(b"{{title}}", b"Script")
FIGURE = {
    "output_type": "display_data",
    "data": {"image/png": base64.b64encode(PNG).decode(), "text/plain": "<Figure>"},
}


def make_code_cell(text, *outputs, run=True):
    return {
        "cell_type": "code",
        "id": "same",
        "source": text,
        "outputs": list(outputs),
        "execution_count": 1 if run else None,
    }


def make_markdown_cell(text):
    return {"cell_type": "markdown", "source": text.splitlines(keepends=True)}


def make_stdout_output(text):
    return {"output_type": "stream", "name": "stdout", "text": text}


def make_notebook(cells):
    metadata = {"kernelspec": {"name": "another-kernel"}}
    return json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}, indent=1).encode()


QUESTION = "### Question 1: sampling\n\nWhy does the policy sample its actions?\n\n"


def make_policy_cells(first="*Your answer here.*", body="return sum(rewards)", names=("First author", ""), plot=()):
    return [
        make_markdown_cell("# Policy gradients\n\nFill in the gaps."),
        make_code_cell(f"%matplotlib inline\nstudent1 = {names[0]!r}\nstudent2 = {names[1]!r}"),
        make_code_cell(f"def returns(rewards):\n    {body}"),
        make_markdown_cell(QUESTION + first),
        make_markdown_cell("### Question 10\n\nWhat is a baseline for?"),
        make_markdown_cell("*Your answer here.*"),
        make_markdown_cell("### The plot\n\nPlot the returns."),
        make_code_cell("print(returns([1]))", *plot),
        make_markdown_cell("## The end"),
    ]


_CHECKS = '[[items]]\nid = "code"\npoints = 1\nchecks = ["*"]\n'
_MANUAL = '[[items]]\nid = "{}"\npoints = 1\nmanual = true\n{}\n'.format
_SCRIPT = f"""title = "Script"
files = ["q_agent.py"]
replaceable = ["optimizers.py"]
data = ["best.pkl"]
partners = ["student1", "student2"]
[packages]
torch = "torch"
[rules]
imports = ["torch"]
[scenarios.train]
run = "q_agent.py"
env = "CartPole-v1"
episodes = 5
{_CHECKS}
[[items]]
id = "training"
points = 1
scenario = "train"
ladder = [[1, 1]]
fallback = 1
"""
_NOTEBOOK = 'title = "Notebook"\nfiles = ["policy.ipynb"]\npartners = ["student1", "student2"]\n' + "".join(
    [
        _CHECKS,
        _MANUAL("why", 'answer = "Question 1"\nsentences = 2'),
        _MANUAL("baseline", 'answer = "Question 10"'),
        _MANUAL("plot", 'answer = "The plot"'),
        _MANUAL("whole", ""),
    ]
)
SOLVED = {"q_agent.py": markers.build_solution("q_agent.py", _MARKED_AGENT)}
PACKAGE = {"hw/losses.py": b"def loss(x):\n    return x\n", "hw/model.py": b"class Model:\n    size = 1\n"}
AGENT = SOLVED["q_agent.py"]
OTHER_AGENT = AGENT.replace(b"0.9 *", b"0.5 *")
STUDENTS = [make_student(n) for n in range(9)]
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


def make_course(root):
    script = {
        "assignment.toml": _SCRIPT.encode(),
        "handout.md": b"# The handout",
        "q_agent.py": markers.build_skeleton("q_agent.py", _MARKED_AGENT),
        "tools.py": b"def clip(x):\n    return max(x, 0.1)\n",
        "optimizers.py": b"def sgd():\n    return 1\n",
        "checks/test_agent.py": b"def test_target(student):\n    assert student.target(1, 0) == 1\n",
        "checks/test_agent.cases.json": b"{}",
    }
    blank = make_notebook(make_policy_cells(body='raise NotImplementedError("TODO: sum")'))
    package = {
        "assignment.toml": f'title = "Package"\nfiles = ["hw/losses.py", "hw/model.py"]\n{_CHECKS}'.encode(),
        "hw/__init__.py": b"",
        "hw/losses.py": b'def loss(x):\n    raise NotImplementedError("TODO: loss")\n',
        "hw/model.py": b'class Model:\n    raise NotImplementedError("TODO: model")\n',
    }
    files = prefix_paths("script", script) | prefix_paths("package", package)
    files |= prefix_paths(
        "notebook", {"assignment.toml": _NOTEBOOK.encode(), "policy.ipynb": markers.build_skeleton("a.ipynb", blank)}
    )
    write_download(files, root / "assignments")
    write_download({"README.md": _TEMPLATE}, root / "student_template")
    return Course(root).load_bundles(None, print)


def read_submissions(path, bundle):
    with open_cohort(path, {bundle.name: bundle}) as cohort:
        return {id: cohort.read_submission(id) for id in cohort.ids}


def list_blocker_kinds(submission):
    return [blocker.kind for blocker in submission.blockers]


def make_numbered_files(number, *authors):
    names = "".join(f"student{n} = {name!r}\n" for n, name in enumerate(authors, 1))
    return {"q_agent.py": f"NUMBER = {number}\n{names}".encode() + AGENT}


def list_flag_kinds(submission):
    return [flag.kind for flag in submission.flags]


def is_clean(submission):
    has_issue = submission.problems or submission.flags or submission.pending_reason
    return not (has_issue or submission.attachments or submission.answers)


def make_code_notebook(*texts):
    return make_notebook([make_code_cell(text) for text in texts])


@pytest.fixture(scope="session")
def assignments(tmp_path_factory):
    return make_course(tmp_path_factory.mktemp("course"))


@pytest.fixture(scope="session")
def script(assignments):
    return assignments["script"]
