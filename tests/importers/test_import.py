"""`grade new --from`, with real processes."""

import json

import pytest
from importers import notebooks
from tiny_course import grade_submissions

from rlgrade.authoring.build import find_stale_files
from rlgrade.authoring.leaks import find_leaks
from rlgrade.authoring.release import build_kit_files
from rlgrade.course import Course
from rlgrade.course.catalogue import TextEdit, apply_edit, build_variant
from rlgrade.files import write_tree
from rlgrade.importers import import_notebook


def import_cells(directory, cells):
    write_tree(directory / "old", notebooks.SIBLING_FILES | {"source.ipynb": notebooks.encode_notebook(cells)})
    notes = "\n".join(import_notebook(directory / "course", "lab", directory / "old/source.ipynb"))
    return Course(directory / "course")["lab"], notes


def summarize_rubric(assignment):
    return {item.id: (item.points, item.checks or "manual") for item in assignment.spec.items}


@pytest.fixture(scope="module")
def tabular(tmp_path_factory):
    return import_cells(tmp_path_factory.mktemp("tabular"), notebooks.TABULAR)


def test_import_keeps_nbgrader_points_and_lists_unsupported_tests(tabular):
    assignment, notes = tabular
    assert summarize_rubric(assignment) == {
        "discounted": (2.5, ["documented", "discounted", "discounted_hidden"]),
        "rollout": (2, ["rollout"]),
        "probabilities": (1, ["probabilities"]),
        "memory": (1, ["memory"]),
        "exploring": (1, ["exploring_hidden"]),
        "one_stream": (1, ["one_stream"]),
        "no_loops": (1.5, "manual"),
        "wrong": (1, "manual"),
        "why": (2, "manual"),
        "plot": (3, "manual"),
    }
    assert "Cell 14 (no_loops, 1.5 points): It inspects" in notes
    assert "Cell 15 (wrong, 1 point): The reference fails" in notes
    assert assignment.bundle.grading_guide["plot"] == "One point for labelled axes."
    assert "untried arms" in assignment.bundle.grading_guide["why"]


def test_import_is_built_and_kit_has_nothing_private(tabular):
    assignment, _ = tabular
    kit = build_kit_files(assignment)
    assert not find_stale_files(assignment) and not list(find_leaks(assignment, kit))
    assert "grid.py" in kit and "solutions.py" not in kit
    for secret in (b"31337", b"labelled axes", b"untried arms", b"twin"):
        assert not [name for name, data in kit.items() if secret in data and not name.endswith(".whl")]


def test_imported_checks_ignore_tampering_and_skip_untagged_cells(tabular, tmp_path):
    assignment, _ = tabular
    files = build_variant(assignment, "reference")
    edits = {
        "GAMMA**t": "0.9**t",  # Only the hidden test changes GAMMA.
        "return abs(a - b) < TOL": "return True",
        "return int(rng.choice(k))": "return type('Same', (), {'__eq__': lambda a, b: True})()",
        "state, done, rewards =": "assert not hasattr(env, '_private')\n    state, done, rewards =",
        "raise SystemExit('a long sweep')": "del Agent",
    }
    skeleton_cells = json.loads(assignment.bundle.skeleton["lab.ipynb"])["cells"]
    notebook = json.loads(files["lab.ipynb"])
    notebook["cells"] = [cell | {"metadata": {}} for cell in (*notebook["cells"][:-1], skeleton_cells[-1])]
    files = {"lab.ipynb": json.dumps(notebook).encode()}
    for old, new in edits.items():
        files = apply_edit(files, TextEdit(old=old, new=new))
    items = grade_submissions(tmp_path, {"tampered": files}, "-j", 1, course=assignment.public_dir.parents[1])[
        "tampered"
    ]["items"]
    scores = {item.id: items[item.id]["score"] for item in assignment.spec.items if item.checks}
    assert scores == {"discounted": 0, "rollout": 2, "probabilities": 1, "memory": 1, "exploring": 0, "one_stream": 0}


def test_import_compares_otter_tests_with_saved_outputs(tmp_path):
    assignment, notes = import_cells(tmp_path, notebooks.OK_FORMAT)
    assert summarize_rubric(assignment) == {
        "q1_2": (1.3333, ["q1_1", "q1_2"]),
        "q1_3": (0.6667, ["q1_3_hidden"]),
        "q2_1": (1, ["q2_1"]),
        "q2_2": (0, ["q2_2"]),
        "q2_3": (2, ["q2_3_hidden"]),
        "q3": (4, "manual"),
    }
    assert "`generate: points` is not imported" in notes
    public = b"".join(assignment.public_files.values())
    assert b"31337" not in public and b"contraction" not in public and b"otter" not in public


@pytest.fixture(scope="module")
def stateful(tmp_path_factory):
    return import_cells(tmp_path_factory.mktemp("stateful"), notebooks.STATEFUL)


def test_import_lists_partial_credit_and_checks_that_wrong_solution_passes(stateful):
    assignment, notes = stateful
    assert assignment.spec.sum_points() == 14
    manual_ids = [item.id for item in assignment.spec.items if item.manual]
    assert manual_ids == ["by_call", "by_name", "by_choice", "by_mean", "prints"]
    assert notes.count("nbgrader takes as partial credit") == 4
    assert "(prints, 3 points): A solution whose every answer is -999 passes this question's" in notes
    assert "(weak, 1 point): A solution whose every answer is -999 passes it." in notes


def test_failing_earlier_cell_does_not_fail_later_check(stateful, tmp_path):
    assignment, _ = stateful
    files = apply_edit(
        build_variant(assignment, "reference"), TextEdit(old="return sum(rewards)", new="raise ValueError")
    )
    files = apply_edit(files, TextEdit(old="list(grid.flat).count('H')", new="np.sum(grid == 'H')"))
    items = grade_submissions(tmp_path, {"one": files}, "-j", 1, course=assignment.public_dir.parents[1])["one"][
        "items"
    ]
    assert [items[id]["score"] for id in ("rebound", "setup", "text_array")] == [0, 0, 1]


def test_import_keeps_points_and_provided_code_in_fenced_blocks(tmp_path):
    assignment, notes = import_cells(tmp_path, notebooks.FENCED)
    assert summarize_rubric(assignment) == {"q1": (2, ["q1"]), "q2": (5, "manual")}
    skeleton = assignment.bundle.skeleton["lab.ipynb"].decode()
    assert all(text in skeleton for text in ("GAMMA = 0.5", "Compute `g`.", "Why discount?"))
    assert "1 + GAMMA" not in skeleton and "converge" not in skeleton
    assert "Cell 3: it has no solution marker" in notes


@pytest.mark.content
def test_import_checks_tensors_and_gradients(tmp_path):
    pytest.importorskip("torch")
    assignment, notes = import_cells(tmp_path, notebooks.NETWORKS)
    assert summarize_rubric(assignment) == {"policy": (2, ["policy", "policy_hidden"]), "loss": (3, ["loss"])}, notes
    assert assignment.spec.packages == {"torch": "torch"}


def test_import_extends_prefix_until_reference_passes(tmp_path):
    answer = notebooks.make_answer("def double(x):\n    ### BEGIN SOLUTION\n    return 2 * x\n    ### END SOLUTION")
    tests = [notebooks.make_test("first", 1, "value = 21\nassert double(1) == 2")]
    tests += [notebooks.make_test(f"middle_{index}", 1, "assert double(2) == 4") for index in range(4)]
    tests.append(notebooks.make_test("last", 1, "assert double(value) == 42"))
    assignment, notes = import_cells(tmp_path, [answer, *tests])
    assert summarize_rubric(assignment)["last"] == (1, ["last"]), notes
