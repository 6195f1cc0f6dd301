"""Migrates an output directory of format 2, the second release's.

Its verdicts and advice hold a hash of an English message. Such a hash cannot be computed again, so it is compared with
the results that were published with it.
"""

import msgspec
from msgspec.structs import replace

from rlgrade.files import compute_digest
from rlgrade.model.bundle import Bundle
from rlgrade.model.decisions import DecisionKey, ManualScore
from rlgrade.model.grading import GradedSubmission
from rlgrade.model.hashing import VERSION_LENGTH, has_version_changed, hash_content
from rlgrade.model.results import Result
from rlgrade.model.submission import Flag
from rlgrade.scoring.mistakes import find_symptoms
from rlgrade.store.database import Database
from rlgrade.store.history import ADVICE_PREFIX, DecisionHistory
from rlgrade.store.migrations.freeze import freeze_grading

_MAX_QUOTED_SUBJECTS = 5  # Messages of format 2 shortened longer lists.


def migrate_database(database: Database) -> None:
    """Freeze the published results in `database`, which has format 2, and give it today's version."""
    if class_results := database.get_class_results():
        for result in class_results.submissions:
            _migrate_grading(database, result, class_results.conditions_hash)
    database.update_schema_version()


def _migrate_grading(database: Database, result: Result, conditions_hash: str) -> None:
    grading = database.find_grading(result.assignment, result.id)
    if not grading:
        return
    bundle = database.get_bundle(grading.bundle_version)
    submission = database.get_submission(result.assignment, result.id)
    if result.code_hash not in submission.content_hashes or result.rubric_version != bundle.rubric_version:
        return  # An interrupted regrade left `result` behind.
    is_format_1 = database.read_raw_grading(result.id).get("format_1", True)
    if not is_format_1:  # A regrade may keep its job results.
        result_sets = [replace(result_set, conditions_hash=conditions_hash) for result_set in grading.result_sets]
        grading = replace(grading, result_sets=result_sets)
    database.update_grading(result.id, freeze_grading(grading, bundle, submission, result, is_format_1))
    if any(item.leaderboard for item in result.items):  # Scoring gives the leaderboard today's version hash.
        database.set_unscored(result.assignment, result.id)


def migrate_decisions(database: Database, history: DecisionHistory, graded: GradedSubmission) -> None:
    """Add to `history` each verdict and advice that still holds for `graded`, under today's hash.

    Call this before `graded.result` replaces the published result, and again whenever a decision arrives.
    """
    result = graded.result
    flags_key = f"format 2 flags/{result.assignment}/{result.id}"
    old_flags = database.get_value(flags_key, list[Flag])
    for published in database.list_results([result.id]):
        if published.assignment != result.assignment:
            continue
        _migrate_advice(history, published, graded)
        if len(published.rubric_version) < VERSION_LENGTH:
            old_flags = old_flags or []
            old_flags += [flag for flag in published.flags if flag not in old_flags]
            database.set_value(flags_key, old_flags)
    for flag in result.flags:
        key = DecisionKey(result.assignment, result.id, flag.item)
        decision, score = history.get_latest(key), history.get_manual_score(key)
        if decision and _is_verdict_on(score, flag, result, old_flags):
            history.record_decision(key, replace(score, content_hash=flag.content_hash), decision.author)


def _is_verdict_on(score: ManualScore, flag: Flag, result: Result, old_flags: list[Flag] | None) -> bool:
    """Return whether `score` is a verdict of format 2 on what `flag` of `result` reports.

    Without `old_flags`, as when a sheet is copied into a new directory, it counts like a verdict with no content hash.
    """
    if flag.verdict or not (score.verdict and score.content_hash.startswith("h") and flag.content_hash.startswith("f")):
        return False
    if old_flags is None:
        return True
    is_time = flag.blocker and flag.blocker.kind == "time"  # Its message spelled out the duration.
    subjects = [] if is_time else flag.subjects[:_MAX_QUOTED_SUBJECTS]
    for old_flag in old_flags:
        old_hash = hash_content(result.code_hash, old_flag.message) if flag.blocker else old_flag.content_hash
        if score.content_hash == old_hash and all(subject in old_flag.message for subject in subjects):
            return True
    return False


def _migrate_advice(history: DecisionHistory, published: Result, graded: GradedSubmission) -> None:
    """Give the advice in `published` to the cluster that the same code, failing the same check, is now in."""
    result = graded.result
    cluster_names = {tuple(mistake.checks): mistake.id for item in published.items for mistake in item.mistakes}
    has_new_checks = has_version_changed(published.checks_version, result.checks_version)
    if not cluster_names or has_new_checks or published.code_hash != result.code_hash:
        return
    decisions = history.get_advice_decisions()
    for symptom in find_symptoms(graded):
        decision = decisions.get(cluster_names.get((symptom.check,), ""))
        if decision and symptom.group not in decisions:
            key = DecisionKey(result.assignment, result.id, ADVICE_PREFIX + symptom.group)
            history.record_decision(key, replace(decision.value, item=key.item), decision.author)


def add_hidden_checks_version(database: Database, version: str, current_bundle: Bundle) -> Bundle:
    """Return the bundle of `version` in `database`, noting if in format 2 it had `current_bundle`'s hidden checks."""
    bundle = database.get_bundle(version)
    calibrations = msgspec.json.encode(database.read_raw_bundle(version)["calibrations"])
    if compute_digest(bundle.code_version, current_bundle.hidden_checks, calibrations)[:8] != bundle.checks_version:
        return bundle
    return replace(bundle, hidden_checks_version=current_bundle.hidden_checks_version)
