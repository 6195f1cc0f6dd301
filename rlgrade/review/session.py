"""The state and the operations behind the review page's requests."""

import hmac
import secrets
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import urlencode

from msgspec.structs import asdict, replace

from rlgrade.errors import CommandError
from rlgrade.model.decisions import DeadlineExtension, ManualScore
from rlgrade.model.grading import GradedSubmission
from rlgrade.model.record import Record
from rlgrade.model.results import Result
from rlgrade.review.anonymization import Anonymizer, anonymize_messages, get_anonymous_label
from rlgrade.review.attachments import MEDIA_TYPES, SubmissionFiles, get_suffix, list_stored_files
from rlgrade.review.comments import SharedComments, has_comment
from rlgrade.review.questions import Question, QuestionEntry, group_by_question
from rlgrade.review.views import render_all_files, render_guide, render_question, render_submission
from rlgrade.store.directory import LogFunction, OutputDirectory, get_current_user, get_report_path
from rlgrade.store.history import DecisionHistory
from rlgrade.store.publish import publish_class, score_stored_submission
from rlgrade.store.sync import SyncRound

MAX_COMMENT_LENGTH = 5000
_MAX_OPEN_NOTICES = 3
_REPORT_INDEX = -1  # In place of a file's index, it means the student's report.


class SaveRequest(Record):
    """A score or verdict to save on one entry of a question."""

    question: str
    handle: str
    score: ManualScore  # With the content hash of the work that was displayed.
    previous_score: ManualScore  # The score that was displayed.


class CommentRequest(Record):
    """A shared comment to add, change or remove."""

    question: str
    item: str  # Empty for a new comment.
    text: str
    cost: float
    removed: bool = False


class EditConflictError(Exception):
    """`author` has changed the score to `current` since the page displayed it."""

    def __init__(self, current: ManualScore, author: str) -> None:
        self.current, self.author = current, author


class ReviewSession:
    """A thread-safe view of `directory`. Requests name a question by its key, and a submission by its handle."""

    def __init__(self, directory: OutputDirectory, log: LogFunction) -> None:
        self._directory, self._log = directory, log
        self._signing_key = secrets.token_bytes(16)
        self._lock = threading.Lock()
        self._questions: dict[str, Question] = {}
        self._results: list[Result] = []
        self._history = DecisionHistory([])
        self._author = f"{get_current_user()} on the page"
        self._logged_notices: set[str] = set()
        self._open_notices: deque[str] = deque(maxlen=_MAX_OPEN_NOTICES)
        self.error = ""  # Why a sheet or one of its rows could not be imported.

    def sync(self, publish: bool = True, edit_history: Callable[[DecisionHistory], None] | None = None) -> None:
        """Synchronize the directory and this session, and with `publish` the class page too.

        `edit_history` may add decisions to the up-to-date history, inside the transaction.
        """
        with self._lock, self._directory.connect() as database, database.transaction():
            sync = SyncRound(self._directory, database, self._add_notice)
            if edit_history:
                edit_history(sync.history)
            for question in group_by_question(sync.results.values()).values():
                SharedComments(question, sync.history).share_new_comments(self._author)
            sync.finish()
            if publish:
                publish_class(self._directory, database, sync.history)
            self._results = list(sync.results.values())
            self._questions, self._history = group_by_question(self._results), sync.history
            self.error = sync.format_errors()

    def get_state(self, key: str, hide_names: bool) -> dict[str, Any]:
        """Return the progress on all questions, and the rows of question `key`, or else of the first pending one."""
        questions, history = self._questions, self._history
        has_several_assignments = len({question.assignment for question in questions.values()}) > 1
        summaries = [_summarize_question(question, history, has_several_assignments) for question in questions.values()]
        if key not in questions:
            key = next((summary for summary in summaries if summary["pending_count"]), summaries[0])["key"]
        question = questions[key]
        scores = {handle: question.get_score(entry, history) for handle, entry in question.entries.items()}
        handles = sorted(scores) if hide_names else list(scores)
        error, notices = self.error, list(self._open_notices)
        if hide_names:
            notices = anonymize_messages(notices, self._results)
            if error:  # It may quote a name in any spelling.
                error = "A change to the output directory could not be imported. Show the names to read why."
        return {
            "question": key,
            "questions": summaries,
            "rows": [_format_row(handle, question.entries[handle], scores[handle], hide_names) for handle in handles],
            "comments": [
                asdict(comment) | {"use_count": sum(has_comment(score, comment) for score in scores.values())}
                for comment in SharedComments(question, history).list_available()
            ],
            "sync_error": error,
            "notices": notices,
        }

    def render_entry(self, key: str, handle: str, hide_names: bool) -> dict[str, Any]:
        """Return the display of submission `handle` under question `key`, scored without the decision on it."""
        question, entry = self._get_entry(key, handle)
        graded, other_decisions = self._score_without_question(question, entry)
        files = SubmissionFiles(graded.submission, partial(self._get_file_url, key, handle), hide_names)
        html = render_submission(question, graded, files)
        if hide_names:  # A flag can name classmates.
            html = Anonymizer(self._results if question.kind == "flag" else [entry.result]).anonymize_html(html)
        return {
            "question_html": render_question(question, graded),
            "submission_html": html,
            "guide_html": render_guide(question, graded, other_decisions),
            "content_hash": entry.content_hash,
            "max_score": entry.max_score,
            "score": question.get_score(entry, self._history),
        }

    def render_files(self, key: str, handle: str, hide_names: bool) -> str:
        """Return the HTML for all files of submission `handle`, which is an entry of question `key`."""
        question, entry = self._get_entry(key, handle)
        with self._directory.connect() as database:
            submission = database.get_submission(question.assignment, entry.result.id)
        files = SubmissionFiles(submission, partial(self._get_file_url, key, handle), hide_names)
        if hide_names:
            return Anonymizer([entry.result]).anonymize_html(render_all_files(submission, files, report_url=""))
        return render_all_files(submission, files, self._get_file_url(key, handle, _REPORT_INDEX))

    def read_file(self, key: str, handle: str, index: int, signature: str) -> tuple[bytes, str]:
        """Return the contents and media type of file `index` of an entry. Its URL has a `signature`, not the token."""
        if not hmac.compare_digest(signature.encode(), self._sign_file(key, handle, index).encode()):
            raise PermissionError
        question, entry = self._get_entry(key, handle)
        if index == _REPORT_INDEX:
            return (self._directory.path / get_report_path(entry.result.id)).read_bytes(), "text/html; charset=utf-8"
        with self._directory.connect() as database:
            name, data = list_stored_files(database.get_submission(question.assignment, entry.result.id))[index]
        return data, MEDIA_TYPES.get(get_suffix(name), "application/octet-stream")

    def save_score(self, request: SaveRequest) -> None:
        """Save the score in `request`. Raise EditConflictError if someone else has changed it meanwhile."""
        question, entry = self._get_entry(request.question, request.handle)
        score = replace(request.score, item=question.item, comment=request.score.comment.strip())
        _validate_comment_length(score.comment)
        question.validate_score(entry, score)
        key = question.get_decision_key(entry)
        conflicts = []

        def record_score(history: DecisionHistory) -> None:
            latest, current = history.get_latest(key), history.get_manual_score(key)
            if latest and not (current.is_equivalent(request.previous_score) or current.is_equivalent(score)):
                conflicts.append(EditConflictError(current, latest.author))  # Raising would roll back the sync.
            else:
                value = score if score.has_value else replace(score, content_hash="")
                history.record_decision(key, value, self._author)

        self.sync(publish=False, edit_history=record_score)  # The directory's watcher publishes the class page.
        if conflicts:
            raise conflicts[0]

    def save_comment(self, request: CommentRequest) -> None:
        """Add, change or remove the shared comment in `request`."""
        question = self._questions[request.question]
        _validate_comment_length(request.text)

        def record_comment(history: DecisionHistory) -> None:
            comments = SharedComments(question, history)
            if request.removed:
                comments.remove_comment(request.item, self._author)
            else:
                comments.set_comment(request.item, request.text, request.cost, self._author)

        self.sync(publish=False, edit_history=record_comment)

    def dismiss_notices(self) -> None:
        """Stop displaying the current notices."""
        self._open_notices.clear()

    def _add_notice(self, notice: str) -> None:
        if notice not in self._logged_notices:
            self._logged_notices.add(notice)
            self._open_notices.append(notice)
            self._log(notice)

    def _get_entry(self, key: str, handle: str) -> tuple[Question, QuestionEntry]:
        question = self._questions.get(key)
        if not question or handle not in question.entries:
            raise CommandError("A regrade has removed this submission from this question.")
        return question, question.entries[handle]

    def _score_without_question(
        self, question: Question, entry: QuestionEntry
    ) -> tuple[GradedSubmission, list[ManualScore | DeadlineExtension]]:
        decisions = self._history.list_scoring_decisions(question.assignment, entry.result.id)
        decisions = [decision for decision in decisions if decision.item != question.item]
        with self._directory.connect() as database:
            return score_stored_submission(database, question.assignment, entry.result.id, decisions), decisions

    def _get_file_url(self, key: str, handle: str, index: int) -> str:
        signature = self._sign_file(key, handle, index)
        return "/file?" + urlencode({"question": key, "handle": handle, "index": index, "signature": signature})

    def _sign_file(self, key: str, handle: str, index: int) -> str:
        return hmac.digest(self._signing_key, repr((key, handle, index)).encode(), "sha256").hex()[:32]


def _summarize_question(question: Question, history: DecisionHistory, show_assignment: bool) -> dict[str, Any]:
    states = [entry.get_state(question.get_score(entry, history)) for entry in question.entries.values()]
    return {
        "key": question.key,
        "kind": question.kind,
        "title": f"{question.assignment}: {question.title}" if show_assignment else question.title,
        "pending_count": states.count("due") + states.count("changed"),
        "done_count": states.count("done"),
    }


def _format_row(handle: str, entry: QuestionEntry, score: ManualScore, hide_names: bool) -> dict[str, Any]:
    result = entry.result
    extra = f" + {result.extra:g} extra" if result.extra else ""
    return {
        "handle": handle,
        "label": get_anonymous_label(handle) if hide_names else " and ".join(result.names) or result.id,
        "identifiers": [] if hide_names else [result.id, *result.keys],
        "state": entry.get_state(score),
        "score": score,
        "total": f"{result.score:g} / {result.max_score:g}{extra}{'' if result.status == 'complete' else ' so far'}",
    }


def _validate_comment_length(comment: str) -> None:
    if len(comment) > MAX_COMMENT_LENGTH:
        raise CommandError(f"A comment can have at most {MAX_COMMENT_LENGTH:,} characters.")
