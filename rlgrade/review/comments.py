"""The comments that reviewers share on a question, each with the points that it deducts.

A score has a shared comment if its own comment contains that text as whole lines, so marks.csv needs no extra column.
"""

from msgspec.structs import replace

from rlgrade.errors import CommandError
from rlgrade.files import compute_digest
from rlgrade.model.decisions import DecisionKey, ManualScore, SharedComment
from rlgrade.review.questions import Question
from rlgrade.store.history import DecisionHistory

_SHORTCUT_KEYS = "abcdefghijklopqrstuvwxz"  # The page uses m, n and y for commands.


def has_comment(score: ManualScore, comment: SharedComment) -> bool:
    """Return whether `score` uses the shared `comment`."""
    return score.has_value and score.verdict == comment.verdict and f"\n{comment.text}\n" in f"\n{score.comment}\n"


class SharedComments:
    """The shared comments of `question`, which are read from and added to `history`."""

    def __init__(self, question: Question, history: DecisionHistory) -> None:
        self._question, self._history = question, history
        values = (decision.value for decision in history.list_decisions(question.assignment, ""))
        self._comments = {
            value.item: value for value in values if isinstance(value, SharedComment) and value.question == question.key
        }

    def list_available(self) -> list[SharedComment]:
        """Return the comments that are not removed, by shortcut key. Of two with one key, the first keeps it."""
        comments, used_keys = [], set()
        for comment in self._comments.values():
            if not comment.removed:
                comments.append(replace(comment, key="") if comment.key in used_keys else comment)
                used_keys.add(comment.key)
        return sorted(comments, key=lambda comment: (not comment.key, comment.key))

    def share_new_comments(self, author: str) -> None:
        """Share each new comment in the scores, except free text that is added to shared comments at no cost."""
        for entry in self._question.entries.values():
            score = self._question.get_score(entry, self._history)
            if not (score.has_value and score.comment):
                continue
            used_comments = [comment for comment in self._comments.values() if has_comment(score, comment)]
            new_text = score.comment
            for comment in used_comments:
                new_text = _replace_lines(new_text, comment.text, "")
            cost = round(entry.max_score - (score.score or 0) - sum(comment.cost for comment in used_comments), 4)
            if new_text and (cost > 0 or not used_comments):
                self._store_comment(self._create_comment(new_text, max(cost, 0), score), author)

    def set_comment(self, item: str, text: str, cost: float, author: str) -> None:
        """Give comment `item` a new `text` and `cost`, in all scores that use it too. An empty `item` adds one."""
        text, max_score = text.strip(), max(entry.max_score for entry in self._question.entries.values())
        if not item and self._question.kind == "flag":
            raise CommandError("To share a reason for a verdict, give that verdict.")
        if not text:
            raise CommandError("A comment cannot be empty.")
        if not 0 <= cost <= max_score:
            raise CommandError(f"A comment can deduct between 0 and {max_score:g} points.")
        old = self._comments[item] if item else None
        new = replace(old, text=text, cost=cost) if old else self._create_comment(text, cost, ManualScore(""))
        if any((other.text, other.verdict) == (text, new.verdict) for other in self._list_others(item)):
            raise CommandError("Another comment already has that text.")
        if old:
            self._update_scores(old, new, author)
        self._store_comment(new, author)

    def remove_comment(self, item: str, author: str) -> None:
        """Remove comment `item` from the list. The scores that use it are unchanged."""
        self._store_comment(replace(self._comments[item], removed=True, key=""), author)

    def _list_others(self, item: str) -> list[SharedComment]:
        return [comment for comment in self.list_available() if comment.item != item]

    def _update_scores(self, old: SharedComment, new: SharedComment, author: str) -> None:
        """Replace `old` with `new` in each score. Its content hash is kept, so changed work still needs a review."""
        for entry in self._question.entries.values():
            score = self._question.get_score(entry, self._history)
            if not has_comment(score, old):
                continue
            updated = replace(score, comment=_replace_lines(score.comment, old.text, new.text))
            if score.score is not None:
                total_cost = sum(comment.cost for comment in self.list_available() if has_comment(score, comment))
                unclamped = score.score or min(0, entry.max_score - total_cost)  # Deductions may have passed zero.
                points = min(max(unclamped + old.cost - new.cost, 0), max(entry.max_score, score.score))
                updated = replace(updated, score=round(points, 4))
            if updated != score:
                self._history.record_decision(self._question.get_decision_key(entry), updated, author)

    def _create_comment(self, text: str, cost: float, score: ManualScore) -> SharedComment:
        """Return a comment whose name is a hash of `text`, so that all copies of the directory name it alike."""
        item = "comment:" + compute_digest(self._question.key, text, score.verdict)[:12]
        while item in self._comments and self._comments[item].text != text:
            item += "+"
        return SharedComment(item, self._question.key, text, cost, score.verdict)

    def _store_comment(self, comment: SharedComment, author: str) -> None:
        used_keys = {other.key for other in self._list_others(comment.item)}
        if not comment.removed and (not comment.key or comment.key in used_keys):
            comment = replace(comment, key=next((key for key in _SHORTCUT_KEYS if key not in used_keys), ""))
        if self._comments.get(comment.item) != comment:
            self._comments[comment.item] = comment
            self._history.record_decision(DecisionKey(self._question.assignment, "", comment.item), comment, author)


def _replace_lines(text: str, old: str, new: str) -> str:
    """Return `text` with `new` wherever `old` occurs as whole lines."""
    return f"\n{text}\n".replace(f"\n{old}\n", f"\n{new}\n" if new else "\n").strip()
