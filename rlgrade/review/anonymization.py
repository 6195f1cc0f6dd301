"""Hides students' identities on the review page."""

import html
import re
from collections.abc import Iterable

from rlgrade.model.results import Result
from rlgrade.review.markup import split_html
from rlgrade.review.questions import get_handle

_REDACTION = "▒▒▒"
_VISIBLE_ATTRIBUTE = re.compile(r' (alt|title|download|href)="(?!/file\?|#)([^"]*)"')


class Anonymizer:
    """Redacts the names and identifiers of the authors of `results`, where they are spelled as in the LMS."""

    def __init__(self, results: Iterable[Result]) -> None:
        words = set()
        for result in results:
            words.update([result.id, *result.names, *(key.partition(":")[2] for key in result.keys)])
            words.update(word for word in re.findall(r"[^\W\d_]{3,}", " ".join(result.names)) if word.istitle())
        identifying_words = [word for word in words if len(word) > (4 if word.isdigit() else 2)]
        self._pattern = re.compile(rf"(?<![^\W_])(?:{_make_alternation(identifying_words)})(?![^\W_])")

    def anonymize_text(self, text: str) -> str:
        """Return `text` with the names redacted."""
        return self._pattern.sub(_REDACTION, text)

    def anonymize_html(self, page: str) -> str:
        """Return the well-formed HTML `page` with the names redacted from its text and its visible attributes."""
        return "".join(map(self._anonymize_token, split_html(page)))

    def _anonymize_token(self, token: str) -> str:
        if token.startswith("<"):
            return _VISIBLE_ATTRIBUTE.sub(lambda match: f' {match[1]}="{self._anonymize_escaped(match[2])}"', token)
        return self._anonymize_escaped(token)

    def _anonymize_escaped(self, text: str) -> str:
        return html.escape(self.anonymize_text(html.unescape(text)))


def get_anonymous_label(handle: str) -> str:
    """Return the name to display for the submission with `handle` while names are hidden."""
    return f"Submission {handle[:5]}"


def anonymize_messages(messages: list[str], results: list[Result]) -> list[str]:
    """Return `messages` with the id of each of `results` replaced by its anonymous label, and other names redacted."""
    if not messages:
        return []
    id_pattern = re.compile(rf"(?<!\w)(?:{_make_alternation(result.id for result in results)})(?!\w)")
    labeled = (id_pattern.sub(lambda match: get_anonymous_label(get_handle(match[0])), text) for text in messages)
    return list(map(Anonymizer(results).anonymize_text, labeled))


def _make_alternation(words: Iterable[str]) -> str:
    """Return a regular expression that matches the longest of `words`, or nothing if there are none."""
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
