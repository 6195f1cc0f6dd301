"""Skipped code, budget use and time use of a run, and their effect on its score."""

import shutil

import pytest
from submission_course import make_code_cell, make_notebook
from tiny_course import COURSE, GREEDY, SIGNS, build_solution, grade_submissions

from rlgrade.model.job_results import CheckSuiteResult, RunMetrics, RunResult
from rlgrade.scoring.run_notes import format_time_use, sum_nominal_seconds

MAIN = 'if __name__ == "__main__":\n    train()\n'
DEFINITIONS = build_solution()["agent.py"].decode().replace(MAIN, "")
WEAK = DEFINITIONS.replace("0.02 *", "-0.02 *")
BROKEN = DEFINITIONS.replace("np.zeros((2, 2))", "1 / 0")
STUB = 'def greedy(values):\n    raise NotImplementedError("TODO: choose the best action")\n'
ENV = "env = gymnasium.make('sign_env:Signs-v0')\n"
EVALUATE = f"{ENV}print('evaluation', evaluate(env, lambda state: 0))\n"
PLAY = "for _ in range({}):\n    env.reset()\n    env.step(0)\n"
WARM_UP = f"{ENV}def fill_buffer():\n    env.reset()\n    env.step(0)\nfill_buffer()\n"
FIRST_LINE = DEFINITIONS.count("\n") + 1


def make_script(tail, definitions=DEFINITIONS):
    return {"agent.py": (definitions + tail).encode()}


def make_agent_notebook(*cells, definitions=DEFINITIONS):
    return {"agent.ipynb": make_notebook([make_code_cell(text) for text in (definitions, *cells)])}


# Each has the cause of its flag, and text from the flag's message.
PENDING = {
    "progress_bar": (
        make_script(f"from absent_bar import bar\nfor _ in bar([0]):\n    train()\n{EVALUATE}"),
        "library:absent_bar",
        f"agent.py:{FIRST_LINE} and agent.py:{FIRST_LINE + 1}",
    ),
    "with_block": (
        make_agent_notebook("import absent_log", "with absent_log.init() as run:\n    train()", EVALUATE),
        "library:absent_log",
        "cell 3, line 1",
    ),
    "import_in_main": (
        make_script(f"if __name__ == '__main__':\n    import absent_log\n    train()\n{EVALUATE}"),
        "library:absent_log",
        f"agent.py:{FIRST_LINE + 1}",
    ),
    "guarded_import": (
        make_script("try:\n    import absent_log\nexcept ImportError:\n    pass\nabsent_log.init()\ntrain()\n"),
        "library:absent_log",
        f"agent.py:{FIRST_LINE + 1}",
    ),
    "swallowed_error": (
        make_script(f"try:\n    open('/content/log', 'w')\n    train()\nexcept Exception:\n    pass\n{EVALUATE}"),
        "file",
        f"agent.py:{FIRST_LINE + 1}",
    ),
    "optional_dependency": (
        make_script("raise ImportError('You must install rich to use the progress bar')\ntrain()\n"),
        "library",
        "install rich",
    ),
    "decorator_after_stub": (
        make_script(
            f"import absent_jit\n@absent_jit.jit\ndef greedy(values):\n    {GREEDY}\n{MAIN}", DEFINITIONS + STUB
        ),
        "library:absent_jit",
        "absent_jit",
    ),
    "raising_cell": (make_agent_notebook("RATE = float([1])", MAIN, definitions=WEAK), "skipped", "cell 2, line 1"),
    "cells_out_of_order": (
        make_agent_notebook("run()", "run = train", EVALUATE),
        "skipped",
        "cell 2, line 1. NameError",
    ),
    "timeit_cell": (make_agent_notebook("%%timeit -n1 -r1\ntrain()", EVALUATE), "skipped", "cell 2, line 1"),
    "exported_magic": (
        make_script(f"get_ipython().run_cell_magic('time', '', 'train()')\n{EVALUATE}"),
        "skipped",
        f"agent.py:{FIRST_LINE}",
    ),
    "repeated_stub": (make_agent_notebook(STUB, MAIN), "redefined", "cell 2, line 1"),
}
# Each has text from the training item's message.
FINAL = {
    "bug_in_training_cell": (make_agent_notebook("train()", "max([])", definitions=BROKEN), "ZeroDivisionError"),
    "failed_assertion": (make_agent_notebook("assert GAMMA", MAIN, definitions=WEAK), "AssertionError"),
    "stub": ({"agent.py": b"import absent_log\n" + SIGNS.bundle.skeleton["agent.py"]}, "still to do"),
    "not_loaded": (make_agent_notebook("# do-not-load\n%timeit train()", MAIN, definitions=WEAK), "would earn"),
    "inert_magics": (make_agent_notebook("%matplotlib inline\n!pip install x", MAIN, definitions=WEAK), "would earn"),
    "no_checkpoint": (
        make_script(f"try:\n    np.load('w.npy')\nexcept OSError:\n    pass\n{MAIN}", WEAK),
        "would earn",
    ),
    "spent_budget": (
        make_script(f"{ENV}{PLAY.format(30)}{PLAY.format(40)}"),
        f"ran out at agent.py:{FIRST_LINE + 6}, which had played 10 episodes. "
        f"The program had spent 30 episodes at agent.py:{FIRST_LINE + 3}.",
    ),
    "demonstration_before_evaluation": (
        make_script(f"{ENV}{PLAY.format(20)}{MAIN}"),
        f"spent 20 episodes at agent.py:{FIRST_LINE + 3}.",
    ),
    "reset_result_as_index": (
        make_script(f"{ENV}state = env.reset()\n[0, 1][state]\n"),
        "whole result of `env.reset()`",
    ),
}


def get_blockers(result):
    flags = [flag for flag in result["flags"] if flag["obstacle"]]
    return {f"{flag['obstacle']['kind']}:{flag['obstacle']['name']}".rstrip(":"): flag["message"] for flag in flags}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    submissions = {name: files for name, (files, *_) in (PENDING | FINAL).items()}
    submissions["full_score"] = make_agent_notebook("import absent_log", "1 / 0", "%timeit greedy([1])", MAIN)
    return grade_submissions(tmp_path_factory.mktemp("script"), submissions)


@pytest.mark.parametrize("name", PENDING)
def test_skipped_code_makes_lost_points_pending(results, name):
    _, cause, text = PENDING[name]
    assert results[name]["items"]["training"]["status"] == "pending"
    assert text in get_blockers(results[name])[cause]


@pytest.mark.parametrize("name", FINAL)
def test_program_error_is_final_and_explained(results, name):
    training = results[name]["items"]["training"]
    assert (results[name]["status"], training["score"]) == ("complete", 0)
    assert FINAL[name][1] in training["message"]


def test_skipped_code_does_not_hold_full_score(results):
    assert (results["full_score"]["status"], results["full_score"]["score"]) == ("complete", 10)


def test_spent_budget_finding_points_at_its_line(results):
    findings = {finding["kind"]: finding for finding in results["spent_budget"]["items"]["training"]["findings"]}
    assert findings["budget-spent"]["place"]["line"] == FIRST_LINE + 3


def test_statement_skipped_on_import_holds_unless_it_starts_training(tmp_path):
    course = shutil.copytree(COURSE.root, tmp_path / "course")
    settings = course / "assignments/signs/assignment.toml"
    settings.write_text(settings.read_text().replace('run = "agent.py"', 'run = "agent:train"'))
    submissions = {
        "warm_up": make_script(WARM_UP, WEAK),
        "experiment": make_script("scores = train()\nprint(scores)\n", WEAK),
    }
    results = grade_submissions(tmp_path, submissions, course=course)
    assert f"agent.py:{FIRST_LINE + 4}" in get_blockers(results["warm_up"])["skipped"]
    assert (results["experiment"]["status"], results["experiment"]["items"]["training"]["score"]) == ("complete", 0)


MEASURED_RUN = RunResult("finished", RunMetrics(), cpu_seconds=93.52, nominal_seconds=41.26)
STORED_RUN = RunResult("finished", RunMetrics(), cpu_seconds=93.52)


def test_sum_nominal_seconds_is_none_if_any_job_lacks_it():
    assert sum_nominal_seconds([CheckSuiteResult([], nominal_seconds=0.5), MEASURED_RUN]) == 41.76
    assert sum_nominal_seconds([CheckSuiteResult([], nominal_seconds=0.5), STORED_RUN]) is None


def test_format_time_use_includes_every_unit():
    assert format_time_use(MEASURED_RUN) == "41.3 nominal seconds (93.5 CPU seconds)"
    assert format_time_use(STORED_RUN) == "93.5 CPU seconds"
