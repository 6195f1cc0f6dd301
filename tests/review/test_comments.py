"""Shared comments as stored decisions."""

import pytest

from rlgrade.errors import CommandError
from rlgrade.model.decisions import DecisionKey, ManualScore
from rlgrade.model.results import Result
from rlgrade.review.comments import SharedComments
from rlgrade.review.questions import Question, QuestionEntry
from rlgrade.store.history import DecisionHistory

SCORES = {
    "one": (1.5, "Vague."),
    "other": (0.25, "Wrong."),
    "both": (0, "Vague.\nWrong."),
    "adjusted": (1, "Vague.\nSee me."),
    "alike": (1, "Vague. Very."),
}


def make_scored_question(scores=SCORES):
    question, history = Question("manual", "signs", "essay", "The report"), DecisionHistory([])
    for id, (points, comment) in scores.items():
        result = Result(id=id, assignment="signs", status="pending", score=0, max_score=2, items=[])
        question.entries[id] = QuestionEntry(result, "hnew", True, 2)
        history.record_decision(
            DecisionKey("signs", id, "essay"), ManualScore("essay", points, "", comment, "hold"), "staff"
        )
    SharedComments(question, history).share_new_comments("staff")
    return question, history


def get_comments_by_key(question, history):
    return {comment.key: (comment.text, comment.cost) for comment in SharedComments(question, history).list_available()}


def edit_comment(question, history, key, text, cost, removed=False):
    comments = SharedComments(question, history)
    item = next((comment.item for comment in comments.list_available() if comment.key == key), "")
    if removed:
        comments.remove_comment(item, "staff")
    else:
        comments.set_comment(item, text, cost, "staff")
    comments.share_new_comments("staff")


def test_set_comment_updates_all_scores_and_keeps_content_hashes():
    question, history = make_scored_question()
    edit_comment(question, history, "a", "Be specific.", 0.125)
    scores = {id: question.get_score(entry, history) for id, entry in question.entries.items()}
    assert {id: (score.score, score.comment) for id, score in scores.items()} == SCORES | {
        "one": (1.875, "Be specific."),
        "both": (0.125, "Be specific.\nWrong."),
        "adjusted": (1.375, "Be specific.\nSee me."),
    }
    assert {score.content_hash for score in scores.values()} == {"hold"}
    assert get_comments_by_key(question, history)["a"] == ("Be specific.", 0.125)


def test_remove_comment_changes_no_score_and_no_other_key():
    question, history = make_scored_question()
    before = get_comments_by_key(question, history)
    edit_comment(question, history, "a", "", 0, removed=True)
    assert get_comments_by_key(question, history) == {key: comment for key, comment in before.items() if key != "a"}
    assert question.get_score(question.entries["one"], history).score == 1.5


@pytest.mark.parametrize(("text", "cost"), [(" ", 1), ("Wrong.", 1), ("Vague.", 2.5), ("Vague.", -1)])
def test_set_comment_rejects_invalid_text_or_cost(text, cost):
    with pytest.raises(CommandError):
        edit_comment(*make_scored_question(), "a", text, cost)


def test_merged_copies_share_a_comment_once_with_unique_keys():
    question, history = make_scored_question({"one": (1.5, "Vague."), "other": (1, "Short.")})
    _, other_history = make_scored_question({"third": (1.5, "Vague."), "fourth": (0, "Wrong.")})
    history.import_decisions(other_history.unsaved)
    comments = SharedComments(question, history).list_available()
    assert [(comment.key, comment.text) for comment in comments] == [("a", "Vague."), ("b", "Short."), ("", "Wrong.")]
    assert not list(history.iter_open_conflicts())
