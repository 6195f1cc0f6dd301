"""`grade settle` and `grade advise`: one decision for all submissions that share a blocker or a failure."""

from collections.abc import Iterator
from contextlib import contextmanager

from rlgrade.errors import CommandError
from rlgrade.model.decisions import DecisionKey, ManualScore
from rlgrade.model.results import ClassResults
from rlgrade.reports.clusters import find_failure_clusters
from rlgrade.scoring.blockers import group_pending_by_cause
from rlgrade.store.database import Database
from rlgrade.store.directory import LogFunction, OutputDirectory, get_current_user
from rlgrade.store.history import ADVICE_PREFIX, DecisionHistory, read_history, save_history
from rlgrade.store.publish import load_staff_notes
from rlgrade.store.sync import open_database, refresh_directory
from rlgrade.text import format_count, format_list


def settle_cause(directory: OutputDirectory, cause: str, reason: str, log: LogFunction) -> None:
    """Finalize the scores that are pending on `cause`: confirm each flag, or clear it if confirming costs points."""
    with _edit_history(directory, log) as (_, results, history):
        groups = group_pending_by_cause(results)
        pending = groups.get(cause.lower())
        if not pending:
            hint = f"The causes are: {format_list(list(groups))}." if groups else "None is pending on any cause."
            raise CommandError(f"No submission is pending on `{cause}`. {hint}")
        for result, flag in pending:
            key = DecisionKey(result.assignment, result.id, flag.item)
            verdict = ManualScore(
                flag.item, None, "cleared" if flag.pending_penalty else "confirmed", reason, flag.content_hash
            )
            history.record_decision(key, verdict, f"{get_current_user()} with settle")
    log(f"Settled {cause} for {format_list([result.id for result, _ in pending])}.")


def print_failure_clusters(directory: OutputDirectory, log: LogFunction) -> None:
    """Log a line for each group of submissions in `directory` that fail in the same way."""
    directory.require_results()
    with open_database(directory, log) as database:
        results = refresh_directory(directory, database, log).submissions
        clusters = find_failure_clusters(results, load_staff_notes(database, results))
    for cluster in clusters:
        size, state = format_count(len(cluster.members), "submission"), "advised" if cluster.advice else "no advice"
        log(f"{cluster.name} ({size}, {state}): {cluster.symptom.title}")
    if not clusters:
        log("No two submissions fail in the same way, apart from known mistakes.")


def set_advice(directory: OutputDirectory, cluster_name: str, text: str, log: LogFunction) -> None:
    """Show `text` in the reports of all members of `cluster_name`. Empty `text` removes the advice."""
    cluster_name, text = cluster_name.lower(), text.strip()
    with _edit_history(directory, log) as (database, results, history):
        notes = load_staff_notes(database, results.submissions)
        members = [
            result
            for result in results.submissions
            if any(symptom.group == cluster_name for symptom in notes[result.id].symptoms)
        ]
        if previous := history.get_advice_decisions().get(cluster_name):
            key = previous.key
        elif members:
            key = DecisionKey(members[0].assignment, members[0].id, ADVICE_PREFIX + cluster_name)
        else:
            raise CommandError(f"There is no group `{cluster_name}`. Run `grade advise` alone to list the groups.")
        history.record_decision(key, ManualScore(key.item, comment=text), f"{get_current_user()} with advise")
    ids = format_list([result.id for result in members]) or "no current submission"
    log(f"The advice is {'now' if text else 'no longer'} in the reports of {ids}.")


@contextmanager
def _edit_history(
    directory: OutputDirectory, log: LogFunction
) -> Iterator[tuple[Database, ClassResults, DecisionHistory]]:
    """Yield the up-to-date contents of `directory`, and then save and publish the decisions that were added."""
    directory.require_results()
    with open_database(directory, log) as database:
        results = refresh_directory(directory, database, log)
        with database.transaction():
            history = read_history(directory, database)
            yield database, results, history
            save_history(directory, database, history)
        refresh_directory(directory, database, log)
