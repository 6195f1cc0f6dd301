"""Classifying failures by their signatures: as known mistakes, or as symptoms that several submissions may share."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from rlgrade.files import compute_digest
from rlgrade.model.calibration import KnownMistake
from rlgrade.model.grading import GradedSubmission
from rlgrade.model.job_results import CheckResult, FailureSignature, SourceLocation
from rlgrade.model.overview import Symptom
from rlgrade.model.results import Mistake, Result
from rlgrade.model.stored_text import OMITTED_MESSAGE_MARKER
from rlgrade.text import sanitize_text

Signatures = Sequence[FailureSignature]
_COSINE_INDEX = 3  # In `FailureSignature.projection`.
_TOLERANCE = 3e-4
_PARALLEL_COSINE = 0.999  # Above this, a result is a multiple of the expected one.


def identify_mistakes(checks: Sequence[CheckResult], known_mistakes: Mapping[str, KnownMistake]) -> list[Mistake]:
    """For each failure in `checks`, return the one of `known_mistakes` that matches it and the most other checks.

    A mistake is excluded if the submission passes a check that it fails, and a tie identifies none. If no mistake
    matches exactly, one whose results differ by a constant factor is accepted.
    """
    failures = {check.name: check.signatures for check in checks if check.signatures}
    if not failures:
        return []
    passed = {check.name for check in checks if check.status == "passed"}
    candidates = {name: mistake for name, mistake in known_mistakes.items() if passed.isdisjoint(mistake.signatures)}
    exact_matches = _match_mistakes(candidates, failures, has_same_signatures)
    explained = {check for matched in exact_matches.values() for check in matched}
    unexplained = {check: signatures for check, signatures in failures.items() if check not in explained}
    scaled_matches = _match_mistakes(candidates, unexplained, _is_proportional)
    matches = {name: exact_matches[name] + scaled_matches[name] for name in candidates}
    mistakes = {}
    for check in failures:
        counts = {name: len(matched) for name, matched in matches.items() if check in matched}
        best = [name for name, count in counts.items() if count == max(counts.values())]
        if len(best) == 1:
            mistakes[best[0]] = Mistake(best[0], known_mistakes[best[0]].advice, matches[best[0]])
    return list(mistakes.values())


def has_same_signatures(known: Signatures, actual: Signatures) -> bool:
    """Return whether `known` and `actual` fail the same cases in the same way, with nearly equal results."""
    return _has_same_symptoms(known, actual) and all(map(_has_same_projection, known, actual))


def find_symptoms(graded: GradedSubmission) -> Iterator[Symptom]:
    """Yield a symptom for each failed check in `graded` that no mistake explains, and each item's first finding."""
    assignment = graded.result.assignment
    for result in graded.result.items:
        item = graded.options.bundle.spec.get_item(result.id)
        explained = {name for mistake in result.mistakes for name in mistake.checks}
        for check in graded.job_results.check_results:
            is_unexplained = check.signatures and not (check.blocker or check.name in explained)
            if check.status == "failed" and is_unexplained and item.matches_check(check.name):
                group = _make_group_key(assignment, item.id, check.name, _summarize_signatures(check.signatures))
                detail = _describe_failure(check.scored_result or check)
                yield Symptom(group, item.id, check.title, detail, check.name, _get_source_line(check.location))
        if result.findings:
            finding = result.findings[0]
            group = _make_group_key(assignment, item.id, finding.kind)
            yield Symptom(group, item.id, finding.title, finding.message, line=_get_source_line(finding.location))


def attach_advice(result: Result, symptoms: Sequence[Symptom], advice: Mapping[str, str]) -> Result:
    """Return `result` with a mistake for each of its `symptoms` whose group has an entry in `advice`."""
    items = []
    for item in result.items:
        mistakes = [
            Mistake(symptom.group, advice[symptom.group], [symptom.check] if symptom.check else [])
            for symptom in symptoms
            if symptom.item == item.id and symptom.group in advice
        ]
        items.append(replace(item, mistakes=item.mistakes + mistakes))
    return replace(result, items=items)


def _match_mistakes(
    mistakes: Mapping[str, KnownMistake],
    failures: Mapping[str, Signatures],
    is_match: Callable[[Signatures, Signatures], bool],
) -> dict[str, list[str]]:
    """Return, for each of `mistakes`, the checks in `failures` that it matches."""
    return {
        name: [check for check, known in mistake.signatures.items() if is_match(known, failures.get(check, []))]
        for name, mistake in mistakes.items()
    }


def _has_same_symptoms(known: Signatures, actual: Signatures) -> bool:
    return bool(known) and len(known) == len(actual) and all(map(_has_same_symptom, known, actual))


def _has_same_symptom(known: FailureSignature, actual: FailureSignature) -> bool:
    """In a course that format 2 built, mistakes.json has rlgrade's own words where `actual` has the marker."""
    prefix, marker, _ = actual.symptom.partition(OMITTED_MESSAGE_MARKER)
    is_abbreviation = bool(marker) and ": " in prefix and known.symptom.startswith(prefix)
    return known.case == actual.case and (known.symptom == actual.symptom or is_abbreviation)


def _has_same_projection(known: FailureSignature, actual: FailureSignature) -> bool:
    first, second = known.projection[:_COSINE_INDEX], actual.projection[:_COSINE_INDEX]
    if len(first) != len(second):
        return False
    return all(abs(a - b) <= 1e-5 + _TOLERANCE * first[0] for a, b in zip(first, second, strict=True))


def _is_proportional(known: Signatures, actual: Signatures) -> bool:
    """Compare only results that are not multiples of the expected one, since all of those are proportional."""
    if not _has_same_symptoms(known, actual):
        return False
    pairs = [(first, second) for first, second in zip(known, actual, strict=True) if _is_distinctive(first)]
    return bool(pairs) and all(
        _is_distinctive(second) and _has_same_direction(first, second) for first, second in pairs
    )


def _is_distinctive(signature: FailureSignature) -> bool:
    projection = signature.projection
    return len(projection) > _COSINE_INDEX and projection[0] > 0 and projection[_COSINE_INDEX] < _PARALLEL_COSINE


def _has_same_direction(known: FailureSignature, actual: FailureSignature) -> bool:
    return all(abs(a - b) <= _TOLERANCE for a, b in zip(_get_direction(known), _get_direction(actual), strict=True))


def _get_direction(signature: FailureSignature) -> tuple[float, ...]:
    norm, first, second, cosine = signature.projection
    return first / norm, second / norm, cosine


def _make_group_key(assignment: str, item_id: str, *facts: str) -> str:
    """Advice is stored under this key, so it must never change, and depends on no other submission."""
    return f"{item_id.lower().lstrip('-')}-{compute_digest(assignment, item_id, *facts)[:6]}"


def _summarize_signatures(signatures: Signatures) -> str:
    """Return a text that is equal for results that differ only by rounding. Each case has about the same weight."""
    log_norm_sum = first_sum = second_sum = 0.0
    for signature in signatures:
        norm, first, second, *_ = (*signature.projection, 0, 0, 0)
        log_norm_sum += math.log1p(norm)
        first_sum += first / (1 + norm)
        second_sum += second / (1 + norm)
    sums = [round(1000 * value) for value in (log_norm_sum, first_sum, second_sum)]
    return repr(([(signature.case, signature.symptom) for signature in signatures], sums))


def _describe_failure(check: CheckResult) -> str:
    if check.expected and check.actual:
        return f"expected {sanitize_text(check.expected, 100)}, got {sanitize_text(check.actual, 100)}"
    return sanitize_text(check.reason, 300)


def _get_source_line(location: SourceLocation | None) -> str:
    """A location without a role is only the last line that ran, which would mislead."""
    return location.text.strip() if location and location.role else ""
