"""Reading source notebooks and rewriting their tests. Nothing here runs a check."""

import json
import textwrap

import pytest
from importers.notebooks import (
    EXCEPTIONS,
    SIBLING_FILES,
    TABULAR,
    encode_notebook,
    make_answer,
    make_code,
    make_executed,
    make_markdown,
    make_nbgrader_cell,
    make_question,
    make_raw,
    make_test,
)

from rlgrade.course import markers
from rlgrade.course.catalogue import build_variant
from rlgrade.errors import CommandError
from rlgrade.files import write_tree
from rlgrade.importers.draft import Draft
from rlgrade.importers.records import UnsupportedTest
from rlgrade.importers.translate import translate_test
from rlgrade.submissions import from_files
from rlgrade.submissions.code_file import CodeFile

ANSWER = make_answer("def f(x):\n    ### BEGIN SOLUTION\n    return RATE * x\n    ### END SOLUTION")
CONFIG = '""" # BEGIN TEST CONFIG\npoints: {}\n""" # END TEST CONFIG\nx > 0'


def make_draft(directory, cells):
    write_tree(directory, SIBLING_FILES | {"source.ipynb": encode_notebook(cells)})
    return Draft("lab", directory / "source.ipynb")


def translate_last_test(directory, *cells, hidden=False, cell_count=0):
    cells = [make_test("t", 1, cell) if isinstance(cell, str) else cell for cell in cells]
    draft = make_draft(directory, [make_code("import numpy as np\nRATE = 2"), ANSWER, *cells])
    test = draft.source.tests[-1]
    if test.error:
        raise UnsupportedTest(test.error)
    lines = textwrap.dedent(translate_test(test, hidden, draft.code, cell_count).body).splitlines()
    return [line for line in lines if line]


@pytest.mark.parametrize(
    ("test", "check"),
    [
        ("assert 2 == f(1)", ["expect_equal(student.f(1), 2)"]),
        ("RATE = 3\nassert f(1) > RATE", ["student.RATE = 3", "assert student.f(1) > student.RATE"]),
        ("assert all(f(f) for f in [abs])", ["assert all((f(f) for f in [abs]))"]),
        ("data = data + 1\nassert data", ["data = student.data", "data = data + 1", "assert data"]),
        ("table[0][1] = 2\nlog.append(1)", ["live(student).table[0][1] = 2", "live(student).log.append(1)"]),
        ("assert 'f' in globals()", ["assert hasattr(student, 'f')"]),
        ("from numpy.testing import *\n%time assert_equal(f(1), 2)", ["assert_equal(student.f(1), 2)"]),
        ("assert f(np.load('x.npy'))", ["assert student.f(np.load(Path(__file__).parent / 'x.npy'))"]),
    ],
)
def test_translate_test_resolves_names_through_student(tmp_path, test, check):
    assert translate_last_test(tmp_path, test) == check


def test_translate_test_prefix_has_hidden_lines_only_in_hidden_check(tmp_path):
    earlier = "x = [1]\n### BEGIN HIDDEN TESTS\nx.append(7)\n### END HIDDEN TESTS"
    later = "assert f(x)\n### BEGIN HIDDEN TESTS\nassert x\n### END HIDDEN TESTS"
    prefix = ["with earlier_cell(student, 3):", "    x = [1]"]
    assert translate_last_test(tmp_path, earlier, later, cell_count=1) == [*prefix, "assert student.f(x)"]
    assert translate_last_test(tmp_path, earlier, later, hidden=True, cell_count=1)[:3] == [*prefix, "    x.append(7)"]


def test_translate_test_prefix_omits_cell_that_patches_library(tmp_path):
    assert translate_last_test(tmp_path, "np.argmax = None", "assert f(1)", cell_count=1) == ["assert student.f(1)"]


def test_draft_lists_points_outside_any_question(tmp_path):
    cells = [
        *make_question(
            "name: a\npoints: 5", "Ask.", make_code("x = 1 # SOLUTION"), make_executed(CONFIG.format(2), "True")
        ),
        make_markdown("```\nBEGIN QUESTION\nname: old_format\npoints: 3\n```"),
        make_test("from_nbgrader", 4, "assert x"),
        make_code(CONFIG.format(1).replace("x > 0", "")),
    ]
    notes = make_draft(tmp_path, cells).source.notes
    assert "Cell 1: a states 5 points, but has the 2 that its tests state." in notes
    assert [note[:7] for note in notes if "its points are not imported" in note] == ["Cell 10", "Cell 11", "Cell 12"]


def test_draft_lists_text_that_only_rlgrade_removes(tmp_path):
    cells = [
        ANSWER,
        make_test("t", 1, "assert f(1)"),
        make_markdown("**Solution** of the example: 3."),
        make_code("# HIDDEN\nx = 1"),
    ]
    assert [note[:6] for note in make_draft(tmp_path, cells).source.notes if "marker removes" in note] == [
        "Cell 3",
        "Cell 4",
    ]


def test_draft_provides_nbgrader_source_directory_and_lists_other_siblings(tmp_path):
    cells = [ANSWER, make_test("t", 1, "assert f(1)")]
    assert make_draft(tmp_path / "source/ps1", cells).provided_files == SIBLING_FILES
    elsewhere = make_draft(tmp_path / "downloads", cells)
    assert not elsewhere.provided_files and all(name in elsewhere.source.notes[0] for name in SIBLING_FILES)


@pytest.mark.parametrize(
    ("test", "reason"),
    [
        ("import pandas as pd\npd.testing.assert_frame_equal(f(1), f(2))", "inside the student's process"),
        ("assert f(1).equals(f(2)) and table.equals(1)", "inside the student's process"),
        ("Checker().check_all(f)", "inside the student's process"),
        ("from unittest import mock\nwith mock.patch('numpy.sum'): f(1)", "patches"),
        ("np.argmax = None\nf(1)", "patches"),
        ("class Fixed(Bandit): pass", "extends a class"),
        ("### AUTOTEST f(1)", "AUTOTEST"),
        ("assert f(1) ==", "not Python"),
        ("from numpy import no_such_thing\nno_such_thing()", "not installed"),
    ],
)
def test_translate_test_rejects_unsupported_test(tmp_path, test, reason):
    with pytest.raises(UnsupportedTest, match=reason):
        translate_last_test(tmp_path, test)


@pytest.mark.parametrize(
    ("total", "stated", "points"),
    [
        ("", [None, None, None], [0.3333, 0.3334, 0.3333]),
        ("", [2, None], [2, 0]),
        ("", [0, None, None], [0, 0.5, 0.5]),
        ("points: 6", [2, 2, None, None], [2, 2, 1, 1]),
        ("points: [1, 3]", [None, None], [1, 3]),
        ("points: 0", [None], [0]),
    ],
)
def test_draft_distributes_points_as_otter_does(tmp_path, total, stated, points):
    cases = [make_executed(CONFIG.format(json.dumps(value)), "True") for value in stated]
    draft = make_draft(tmp_path, make_question(f"name: q\n{total}", "Ask.", make_code("x = 1 # SOLUTION"), *cases))
    assert [test.points for test in draft.source.tests] == points


def test_draft_unwraps_exception_based_test(tmp_path):
    draft = make_draft(tmp_path, EXCEPTIONS)
    assert [(test.points, bool(test.hidden)) for test in draft.source.tests] == [
        *((0.5, False), (2.5, True)),
        *((1, False), (1, True)),
    ]
    assert textwrap.dedent(translate_test(draft.source.tests[1], True, draft.code).body).splitlines() == [
        "assert hasattr(student, 'td_error')",
        "with pytest.raises(ValueError):",
        "    student.td_error(31337, 0, 0, gamma=2)",
    ]


def test_draft_gives_every_manual_answer_unique_heading(tmp_path):
    second = [
        make_markdown("And then?"),
        make_nbgrader_cell("markdown", "It settles.", "then", grade=True, solution=True, points=1),
    ]
    assignment = make_draft(tmp_path, [*TABULAR, *second]).write_course(tmp_path / "course", [])
    answers = from_files("reference", assignment.bundle, build_variant(assignment, "reference")).answers
    assert answers["why"].text == "Estimates of untried arms never improve."
    assert answers["then"].text == "It settles."


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([make_code("x = 1")], "no graded cell"),
        ([make_raw("# BEGIN QUESTION\nname: [")], "Cell 1: its settings"),
        (
            [make_raw("# BEGIN QUESTION\nname: q"), make_raw("# BEGIN TESTS"), make_code("1")],
            "Cell 2.* has no matching BEGIN or END",
        ),
        ([make_test("t", 1, "### BEGIN HIDDEN TESTS\nassert 1")], "Cell 1, line 1.* has no matching BEGIN or END"),
        ([make_test("t", "two", "assert 1")], "Cell 1.* not a number"),
        ([make_test("t", -1, "assert 1")], "Cell 1.* not a number"),
        (
            [
                make_nbgrader_cell(
                    "code", "# YOUR CODE HERE\nraise NotImplementedError()", "a", solution=True, checksum="1"
                )
            ],
            "released",
        ),
    ],
)
def test_draft_explains_why_notebook_cannot_be_imported(tmp_path, cells, message):
    with pytest.raises(CommandError, match=message):
        make_draft(tmp_path, cells)


@pytest.mark.parametrize("text", ["sweep()", "%%time\nsweep()"])
def test_do_not_load_cell_is_skipped_with_or_without_tag(text):
    reference = encode_notebook([make_code("kept()"), make_code(text, tags=["do-not-load"])])
    skeleton_cells = json.loads(markers.build_skeleton("lab.ipynb", reference))["cells"]
    assert skeleton_cells[1]["source"][0].startswith(("%%time", "# do-not-load"))
    for notebook in (reference, encode_notebook([cell | {"metadata": {}} for cell in skeleton_cells])):
        assert CodeFile("lab.ipynb", notebook).text.split() == ["kept()"]
