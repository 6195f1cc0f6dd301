"""A course, a kit and output directories made by the second release, 71df2be, keep their scores and decisions.

format_2.tar.xz is never regenerated: it stands for what users have stored, so a failure here is fixed in the engine.
make_format_2.py records how it was made and what it holds. Commands are called in this process where they can be.
"""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from graded_course import RecordingListener
from released import commands
from released.commands import SIGNS, read_results, read_rows
from released.rewording import write_reworded_engine

from rlgrade.course import Course
from rlgrade.grading.pipeline import grade_class
from rlgrade.grading.plan import GradeRequest
from rlgrade.lms.cohort import open_cohort
from rlgrade.lms.export import ExportOptions, export_grades
from rlgrade.store.bulk_decisions import print_failure_clusters, set_advice, settle_cause
from rlgrade.store.directory import OutputDirectory

OUTPUTS = ("signs", "guess")
LIBRARY = "library_110"
SUBMISSION_KEYS = ("status", "score", "extra", "keys", "files", "late_days", "time_limit", "pseudonym")
ITEM_KEYS = ("status", "score", "comment", "marked", "automatic", "by_hand", "changed", "standing")


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.delenv("RLGRADE_SECRET")  # The course has its own.
    with tarfile.open(Path(__file__).with_name("format_2.tar.xz")) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def summarize_submission(submission):
    """Return everything about a result but its wording, its hashes and its CPU time."""
    summary = {key: submission[key] for key in SUBMISSION_KEYS}
    flags = submission["flags"]
    summary["verdicts"] = sorted(
        (flag["kind"], (flag["obstacle"] or {}).get("kind", ""), flag["verdict"]) for flag in flags
    )
    summary["penalties"] = sorted(penalty["points"] for penalty in submission["penalties"])
    summary["has_appeal"] = bool(submission["before_appeal"])
    for id, item in submission["items"].items():
        summary[f"item {id}"] = {key: item[key] for key in ITEM_KEYS}
        summary[f"advice on {id}"] = sorted(mistake["advice"] for mistake in item["mistakes"])
    return summary


def summarize_results(path):
    return {id: summarize_submission(submission) for id, submission in read_results(path).items()}


def read_expected(root, step):
    return {name: summarize_results(root / f"expected/{step}.{name}.json") for name in OUTPUTS}


def assert_same_results(root, expected):
    for name, submissions in expected.items():
        results = summarize_results(root / name / "results.json")
        assert list(results) == list(submissions)
        for id, summary in results.items():
            assert summary == submissions[id], f"{id} in {name}"


def export_results(root, gradebook=None):
    export_grades(OutputDirectory(root / "signs"), gradebook, ExportOptions("signs"), print)


def invalidate_results(root):
    """Have every submission scored again, as a new decision on it would."""
    for name in OUTPUTS:
        with closing(sqlite3.connect(root / name / "results.db")) as connection, connection:
            connection.execute("UPDATE gradings SET scored = 0")


def test_export_fills_in_the_same_worksheet(root):
    sheet = read_rows(root / "signs/marks.csv")
    export_results(root, root / "worksheet.csv")
    assert_same_results(root, read_expected(root, "stored"))
    assert read_rows(root / "signs/export/worksheet.csv") == read_rows(root / "expected/worksheet.csv")
    assert [list(row.values())[:4] for row in read_rows(root / "signs/marks.csv")] == [
        list(row.values())[:4] for row in sheet
    ]


def test_frozen_results_are_unchanged_when_scored_again(root):
    lateness = [(root / name / "lateness.json").read_bytes() for name in OUTPUTS]
    invalidate_results(root)
    export_results(root)
    assert_same_results(root, read_expected(root, "stored"))
    assert [(root / name / "lateness.json").read_bytes() for name in OUTPUTS] == lateness


def test_review_page_shows_the_same_progress_and_shared_comments(root):
    invalidate_results(root)
    with commands.open_review_page(root, "signs") as page:
        state = page.send_request("/state", question="manual/signs/essay")
    assert commands.summarize_progress(state) == json.loads((root / "expected/review.json").read_text())


def test_settle_gives_the_same_results(root):
    settle_cause(OutputDirectory(root / "signs"), "time", "The penalty stands.", print)
    assert_same_results(root, read_expected(root, "settled"))


def test_advice_can_be_changed_under_the_same_group_names(root):
    invalidate_results(root)
    groups, lines = json.loads((root / "expected/groups.json").read_text()), []
    print_failure_clusters(OutputDirectory(root / "signs"), lines.append)
    assert set(groups) <= {line.split()[0] for line in lines if "advised" in line}
    set_advice(OutputDirectory(root / "signs"), groups[0], "Other advice.", print)
    expected = json.dumps(read_expected(root, "stored")).replace("Advice number 0.", "Other advice.")
    assert json.dumps({name: summarize_results(root / name / "results.json") for name in OUTPUTS}) == expected


def test_decisions_in_the_journal_and_returned_sheets_are_imported(root):
    invalidate_results(root)
    export_results(root)
    commands.return_reviewer_files(root)
    export_results(root)
    assert_same_results(root, read_expected(root, "returned"))


def test_calibrations_are_not_stale(root):
    for name in OUTPUTS:
        bundle = Course(root / "course")[name].bundle
        assert bundle.calibrations["quick"].scenarios and not bundle.stale_scenarios["quick"]


def test_submission_from_the_released_kit_has_no_version_warning(root):
    with open_cohort(root / "submission.zip", {"signs": Course(root / "course")["signs"].bundle}) as cohort:
        submission = cohort.read_submission(cohort.ids[0])
    assert submission.files and (submission.notes, submission.flags) == ([], [])


def test_settle_deducts_nothing_where_the_stored_rules_charge_for_a_blocker(root):
    commands.edit_row(root / "signs/marks.csv", LIBRARY, "flag:sandbox:library:absent_library", mark="", comment="")
    settle_cause(OutputDirectory(root / "signs"), "library:absent_library", "The score stands.", print)
    library = summarize_results(root / "signs/results.json")[LIBRARY]
    assert (library["status"], library["score"], library["penalties"]) == ("complete", 4, [])


def regrade(root, name, **options):
    """Grade the download of the assignment `name` again. Return the messages, and the count of jobs that ran."""
    download, roster = {"signs": ("moodle", "worksheet.csv"), "guess": ("canvas", "roster.csv")}[name]
    request, listener = GradeRequest(roster=root / roster, worker_count=1, **options), RecordingListener()
    grade_class(root / download, Course(root / "course"), OutputDirectory(root / name), request, listener)
    return "\n".join(listener.lines), listener.job_count


def read_regraded(root, step):
    """That release charged the `sandbox` penalty for a missing library, which a regrade gives back."""
    expected = read_expected(root, step)
    expected["signs"][LIBRARY] |= {"score": 4, "penalties": []}
    return expected


def test_regrade_runs_nothing_and_keeps_every_decision(root):
    for name in OUTPUTS:
        messages, job_count = regrade(root, name)
        assert job_count == 0 and "--rerun" in messages
    assert_same_results(root, read_regraded(root, "stored"))
    commands.return_reviewer_files(root)
    assert regrade(root, "signs")[1] == 0
    assert_same_results(root, read_regraded(root, "returned"))


@pytest.mark.parametrize("is_regraded", [False, True])
def test_new_verdict_on_a_frozen_suspicion_takes_effect(root, is_regraded):
    if is_regraded:
        regrade(root, "signs")
    for verdict, expected in {"cleared": ("passed", 4), "": ("pending", 0), "confirmed": ("failed", 0)}.items():
        commands.edit_row(root / "signs/marks.csv", "hardcoded_111", "flag:prior-knowledge", mark=verdict)
        export_results(root)
        training = read_results(root / "signs/results.json")["hardcoded_111"]["items"]["training"]
        assert (training["status"], training["score"]) == expected


def test_regrade_with_changed_thresholds_discards_frozen_scores(root):
    path = root / "course/assignments/guess/assignment.toml"
    path.write_text(path.read_text().replace("[[7, 5], [9, 10]]", "[[7, 5], [11, 10]]"))
    assert regrade(root, "guess", only=["late_118"])[1] > 0
    assert read_results(root / "guess/results.json")["late_118"]["items"]["training"]["score"] == 5


def test_regrading_one_submission_leaves_one_leaderboard(root):
    regrade(root, "guess", only=["late_118"])
    results = read_results(root / "guess/results.json").values()
    assert len({result["items"]["training"]["contest"]["version"] for result in results}) == 1


def test_timeout_in_raw_cpu_seconds_is_retried_once(root):
    commands.edit_row(root / "guess/marks.csv", "right_100", "appeal:seconds", mark="")
    export_grades(OutputDirectory(root / "guess"), None, ExportOptions(), print)
    assert regrade(root, "guess")[1] > 0
    shutil.rmtree(root / "guess/evidence")
    assert regrade(root, "guess")[1] == 0


def test_verdicts_lapse_where_the_facts_changed_before_the_first_regrade(root):
    directory = root / "moodle/unreadable_107_assignsubmission_file"
    (directory / "work.zip").rename(directory / "other.zip")
    agent = root / "moodle/partner_112_assignsubmission_file/agent.py"
    agent.write_text(agent.read_text().replace('"Right"', '"Late"'))
    regrade(root, "signs", train=False, only=["unreadable_107", "partner_112"])
    results = summarize_results(root / "signs/results.json")
    assert results["unreadable_107"]["verdicts"] == [("held", "unreadable", "")]
    assert results["partner_112"]["verdicts"] == [("partner", "", "")]


@pytest.mark.parametrize("kept_paths", [("receipts", "results.json"), ("marks.csv",)])
def test_verdicts_are_restored_without_the_database(root, kept_paths):
    old = (root / "signs").rename(root / "old")
    (root / "signs").mkdir()
    for path in kept_paths:
        (old / path).rename(root / "signs" / path)
    ids = ["unreadable_107", "unused_108", "draft_115"]
    for path in root.glob("moodle/*/*.py"):  # One program is enough to run.
        if not path.parent.name.startswith(tuple(ids)):
            path.rename(path.with_suffix(".bak"))
    regrade(root, "signs", train=False)
    results, expected = summarize_results(root / "signs/results.json"), read_expected(root, "stored")["signs"]
    assert [results[id]["verdicts"] for id in ids] == [expected[id]["verdicts"] for id in ids]


def test_decisions_advice_and_known_mistakes_survive_reworded_messages(root):
    engine = write_reworded_engine(root / "reworded")
    assert " 0 jobs run" in commands.run_module(root, "rlgrade", *SIGNS, PYTHONPATH=str(engine))
    commands.run_module(
        root, "rlgrade", *SIGNS, "--rerun", "--only", "none_102", "--only", "syntax_104", PYTHONPATH=str(engine)
    )
    results = read_results(root / "signs/results.json")
    assert all("~" in flag["message"] for result in results.values() for flag in result["flags"] if flag["subjects"])
    assert all("~" in results[id]["items"]["target"]["message"] for id in ("none_102", "syntax_104"))
    assert_same_results(root, {"signs": read_regraded(root, "stored")["signs"]})

    commands.return_reviewer_files(root)
    assert regrade(root, "signs")[1] == 0  # In the present wording.
    assert_same_results(root, {"signs": read_regraded(root, "returned")["signs"]})
