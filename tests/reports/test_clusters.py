"""Clustering submissions that fail in the same way, and advice for a cluster."""

import re
from contextlib import closing

import pytest
from msgspec.structs import replace
from tiny_course import COURSE, SIGNS, build_solution, read_results, run_grade, write_class

from rlgrade.errors import CommandError
from rlgrade.grading.pipeline import grade_class
from rlgrade.grading.plan import GradeRequest
from rlgrade.grading.progress import ProgressListener
from rlgrade.model.grading import GradingOptions
from rlgrade.model.job_results import FailureSignature, SubmissionResults
from rlgrade.model.results import Finding
from rlgrade.model.submission import Submission
from rlgrade.reports.student_page import render_student_page
from rlgrade.scoring import score_submission
from rlgrade.scoring.mistakes import attach_advice, find_symptoms
from rlgrade.store.bulk_decisions import set_advice
from rlgrade.store.database import Database
from rlgrade.store.directory import OutputDirectory
from rlgrade.store.publish import store_staff_notes

TARGET = "return reward + [...]done)"
ADVICE = "Look at the reward's sign <again>."


def build_with_target(body):
    return build_solution("reference", (TARGET, body))


def test_advice_reaches_current_cluster_members_across_regrades(tmp_path):
    directory = OutputDirectory(tmp_path / "out")

    def regrade(**submissions):
        write_class(tmp_path / "class", submissions)
        grade_class(
            tmp_path / "class", COURSE, directory, GradeRequest(train=False, worker_count=1), ProgressListener()
        )

    def list_advised_ids():
        reports = {
            id: (directory.path / result["report"]).read_text() for id, result in read_results(directory.path).items()
        }
        return [id for id, report in reports.items() if "sign &lt;again&gt;." in report]

    subtracts = build_with_target("return GAMMA * max(next_values) * (1 - done) - reward")
    regrade(
        negates=build_with_target("return -float(reward) if done else -reward + GAMMA * np.max(next_values)"),
        subtracts=subtracts,
        doubles=build_with_target("return 2 * reward + GAMMA * max(next_values) * (1 - done)"),
        known=build_solution("worst_action"),
        known_too=build_solution("worst_action"),
    )
    [group] = re.findall(r"grade advise (\S+)", (directory.path / "index.html").read_text())
    assert run_grade("advise", "-o", directory.path).stdout.startswith(f"{group} (2 submissions, no advice)")
    scores = {id: result["score"] for id, result in read_results(directory.path).items()}
    assert "negates, subtracts" in run_grade("advise", group, ADVICE, "-o", directory.path).stdout
    assert list_advised_ids() == ["negates", "subtracts"]
    assert {id: result["score"] for id, result in read_results(directory.path).items()} == scores

    directory.database_path.unlink()
    directory.results_path.unlink()
    regrade(negates=build_solution(), latecomer=subtracts)
    assert list_advised_ids() == ["latecomer", "subtracts"]

    set_advice(directory, group, "", print)
    assert list_advised_ids() == []
    with pytest.raises(CommandError, match="no group `target-none`"):
        set_advice(directory, "target-none", ADVICE, print)


def test_results_that_differ_by_rounding_share_cluster(samples):
    def get_cluster_name(*projection):
        failed_check = replace(samples.failed_check, signatures=[FailureSignature(0, "wrong", projection)])
        [symptom] = find_symptoms(samples.make_graded({"target": {"status": "failed"}}, [failed_check]))
        return symptom.group

    assert (
        get_cluster_name(2.98, 1.2, 1e-9)
        == get_cluster_name(2.980001, 1.199999, -1e-9)
        != get_cluster_name(3.0, 1.2, 0)
    )


def test_training_is_clustered_by_first_finding_kind(samples):
    def make_graded(*kinds, message="Seen."):
        findings = [Finding(kind, kind, message) for kind in kinds]
        return samples.make_graded({"training": {"status": "failed", "findings": findings}})

    first_graded, second_graded, third_graded = (
        make_graded("diverged"),
        make_graded("diverged", "collapsed", message="Also."),
        make_graded("collapsed"),
    )
    [first], [second], [last] = (
        find_symptoms(graded_submission) for graded_submission in (first_graded, second_graded, third_graded)
    )
    assert first.group == second.group != last.group
    result = attach_advice(first_graded.result, [first], {first.group: "Lower the learning rate."})
    assert "Lower the learning rate." in render_student_page(replace(first_graded, result=result))


@pytest.mark.parametrize(
    ("train", "files", "expected"),
    [(True, build_solution(), True), (False, build_solution(), False), (True, {}, False)],
)
def test_staff_notes_record_whether_training_is_pending(tmp_path, train, files, expected):
    graded = score_submission(
        GradingOptions(SIGNS.bundle, train=train), Submission("one", "signs", files, late=True), SubmissionResults()
    )
    with closing(Database(tmp_path / "results.db")) as database:
        database.create_tables()
        notes = store_staff_notes(database, graded, [])
    assert (notes.awaits_training, notes.is_late) == (expected, True)
