"""rlgrade's markers, nbgrader's and otter's: what reaches the skeleton, and what is refused."""

import json

import pytest
from course.marked_notebooks import NBGRADER, OTTER, SOLUTION_METADATA, make_cell, make_notebook
from tiny_course import COURSE

from rlgrade.course import BUILT_IN_COURSE, Course, markers
from rlgrade.errors import CommandError

PLACEHOLDER = "*Your answer here.*"
STUB = 'raise NotImplementedError("TODO: write this part")'


def list_cell_texts(data, kind=None):
    return ["".join(cell["source"]) for cell in json.loads(data)["cells"] if kind in (None, cell["cell_type"])]


def evaluate_x(code):
    names = {}
    exec(code, names)
    return names["x"]


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("### BEGIN SOLUTION\nx = 42\n### END SOLUTION\n", f"{STUB}\n"),
        ("if 1:\r\n\t#begin  solution ##\r\n\tx = 42\r\n\t#End Solution", f"if 1:\n\t{STUB}"),
        ("### BEGIN SOLUTION it is 42\nx = 42\n### END SOLUTION\n", f"{STUB}\n"),
        ("x = 42\n### BEGIN HIDDEN TESTS\nassert x == 0\n### END HIDDEN TESTS\n", "x = 42\n"),
        ("x = 42\nif x:\n  ### BEGIN HIDDEN TESTS\n  assert x\n  ### END HIDDEN TESTS\n", "x = 42\nif x:\n  pass\n"),
        ("x = 42\n### AUTOTEST x\n### HASHED AUTOTEST x + 1\n", "x = 42\n"),
        ("x = 42 # SOLUTION\n", "x = ...\n"),
        ("x, y = 42, '#'#solution  \n", "x, y = ...\n"),
        ("x: int = max(\n    42,\n    1)  # SOLUTION\n", "x: int = ...\n"),
        ("x = max(  # SOLUTION\n    42, 1\n)\n", "x = ...\n"),
        ("x = 40 + \\\n  2 # SOLUTION\n", "x = ...\n"),
        ("x = dict(\n  a=42,  # SOLUTION\n  b=1,\n)['a']\n", "x = dict(\n  a=...,\n  b=1,\n)['a']\n"),
        ("def f():\n  y = 42 # SOLUTION NO PROMPT\n  return y # SOLUTION\nx = f()", f"def f():\n  {STUB}\nx = f()"),
        ("def f():\n  return 42 # Solution no prompt\nx = f()", f"def f():\n  {STUB}\nx = f()"),
        ("for y in [42]: # SOLUTION\n  x = y # SOLUTION\n", "for _ in ...:\n  x = ...\n"),
        ("y = 42 # SEED\nx = y\nx = 0 # IGNORE\n# BEGIN IGNORE\nx = 1\n# END IGNORE\n", "x = y\n"),
        (
            '# BEGIN SOLUTION NO PROMPT\nx = 42\n# END SOLUTION\n""" # BEGIN PROMPT\nx = ...\n"""; # END PROMPT\n',
            "x = ...\n",
        ),
    ],
)
def test_marked_code_gives_skeleton_and_working_solution(marked, expected):
    assert markers.build_skeleton("a.py", marked.encode()).decode() == expected
    assert evaluate_x(markers.build_solution("a.py", marked.encode())) == 42
    assert list(markers.find_markers("a.py", marked.encode()))
    assert not list(markers.find_markers("a.py", expected.encode()))
    in_cell = make_notebook(make_cell("code", marked.replace("\r\n", "\n")))
    assert list_cell_texts(markers.build_skeleton("a.ipynb", in_cell)) == [expected]


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        (
            NBGRADER,
            [STUB, f"z = 1\n{STUB}", "assert x\n", PLACEHOLDER, f"Why?\n{PLACEHOLDER}", "![](attachment:q%201.png)\n"],
        ),
        (OTTER, ["Why?", "z = 1\ny = ...", STUB, PLACEHOLDER, "assert x", "How?\n", PLACEHOLDER]),
    ],
    ids=["nbgrader", "otter"],
)
def test_build_skeleton_leaves_no_answer_in_notebook(marked, expected):
    skeleton = markers.build_skeleton("a.ipynb", marked)
    assert list_cell_texts(skeleton) == expected and b"42" not in skeleton
    assert (b'"question"' in skeleton) == (b'"question"' in marked)
    assert evaluate_x("\n".join(list_cell_texts(markers.build_solution("a.ipynb", marked), "code"))) == 4242
    assert not list(markers.find_markers("a.ipynb", skeleton))


@pytest.mark.parametrize(
    "line",
    [
        "### BEGIN SOLUTION",
        "# END HIDDEN TESTS",
        "### BEGIN ANSWER",
        "# BEGIN SOLUTON",
        "# solution start",
        "# START_SOLUTION",
        "# BEGIN SECRET",
        "### BEGIN EXTRA MATERIAL",
        '""" # BEGIN PLUGIN',
        "# HIDDEN",
        "# hidden tests",
        "assert x == 42  # hidden",
        "# SOLUTION",
        "x = 42  # SOLUTION (hard)",
        "x = 42  #SOLUTION: 1",
        "x = 42  # BEGIN SOLUTION",
        "x = max(42,  # SOLUTION: 1",
        "def f():  # SOLUTION",
        '# %% nbgrader={"solution": true}',
    ],
)
def test_build_skeleton_rejects_suspected_marker_with_location(line):
    text = f"# BEGIN SOLUTION\ny = 1\n# END SOLUTION\n{line}\n"
    with pytest.raises(CommandError, match=r"a\.py, line 4"):
        markers.build_skeleton("a.py", text.encode())
    with pytest.raises(CommandError, match=r"a\.ipynb, cell 2, line 4"):
        markers.build_skeleton("a.ipynb", make_notebook(make_cell("markdown", "Hello"), make_cell("code", text)))


@pytest.mark.parametrize("text", ["# BEGIN SOLUTION", "# END TESTS"])
@pytest.mark.parametrize("kind", ["raw", "markdown", "code"])
def test_build_skeleton_rejects_unpaired_boundary_cell(kind, text):
    with pytest.raises(CommandError, match="cell 1, line 1"):
        markers.build_skeleton("a.ipynb", make_notebook(make_cell(kind, text), make_cell("code", "x = 42")))


def test_ordinary_comments_and_headings_are_not_markers():
    code = (
        b"size = 64  # hidden\n# hidden\n# HIDDEN LAYERS\nrandom.seed(0)  # seed\nimport a  # type: ignore\n"
        b"# The solution converges.\n# BEGIN TRAINING LOOP\n# end of episode\n### START CODE HERE ###\nHIDDEN = 3\n"
        b"# BEGIN DO NOT MODIFY\n# END DO NOT MODIFY\n# start hidden state at zero\n"
    )
    assert markers.build_skeleton("a.py", code) == code
    page = "## Hidden tests\n# Solution\nBegin solutions with a plan.\n<!-- BEGIN QUESTION -->\n"
    assert not list(markers.find_markers("handout.md", page.encode()))
    labelled = "Why?\n**SOLUTION**\n<!-- BEGIN SOLUTION -->42<!-- END SOLUTION -->"
    marked = make_notebook(
        make_cell("markdown", page), make_cell("code", "# ignore warnings\nx = 1"), make_cell("markdown", labelled)
    )
    expected = [page, "# ignore warnings\nx = 1", f"Why?\n**SOLUTION**\n{PLACEHOLDER}"]
    assert list_cell_texts(markers.build_skeleton("a.ipynb", marked)) == expected
    released = make_notebook(
        make_cell("code", "# YOUR CODE HERE\nraise NotImplementedError()", metadata=SOLUTION_METADATA)
    )
    assert not list(markers.find_markers("a.ipynb", released))


def test_build_solution_keeps_bytes_that_calibrations_hash():
    marked = "A = 2  # SOLUTION: 1\n# BEGIN SOLUTION: hint\nB = 3  # SOLUTION: 0\n# END SOLUTION"
    assert markers.build_solution("a.py", marked.encode()) == b"A = 2\nB = 3\n"
    for assignment in (*Course(BUILT_IN_COURSE).assignments.values(), COURSE["signs"]):
        for name in assignment.spec.files:
            assert markers.build_skeleton(name, assignment.reference_files[name]) == assignment.bundle.skeleton[name]
