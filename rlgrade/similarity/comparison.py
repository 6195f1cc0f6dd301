"""Compares the submissions to each assignment, and returns the groups that staff should review."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial

from rlgrade.course import Assignment, Course
from rlgrade.grading.grader import load_reference_program
from rlgrade.similarity.duplicates import is_too_short
from rlgrade.similarity.inputs import TermSubmission
from rlgrade.similarity.pairs import ConnectedGroup, find_pairs, group_pairs
from rlgrade.similarity.tokens import TokenizedCode, extract_statements, tokenize_files
from rlgrade.text import format_count, format_list, normalize_id

REFERENCE_ID = "The reference solution"


@dataclass(frozen=True)
class ComparedSubmission:
    id: str  # Prefixed with its term, if it has one.
    code: TokenizedCode
    is_earlier: bool  # The reference counts as an earlier submission.
    names: tuple[str, ...] = ()
    student_keys: frozenset[str] = frozenset()
    term: str = ""
    content_hash: str = ""

    @property
    def team(self) -> frozenset[str]:
        """The authors' names, whatever their case and word order."""
        return frozenset(" ".join(sorted(name.casefold().replace(",", " ").split())) for name in self.names)


@dataclass(frozen=True)
class AssignmentComparison:
    """Groups and pairs hold indices into `submissions`, of which the last is the reference."""

    assignment: Assignment
    submissions: list[ComparedSubmission]
    groups: list[ConnectedGroup]
    partners: list[list[str]]  # The ids of each team that submitted more than one copy.
    without_code: list[ComparedSubmission]

    @property
    def current_submissions(self) -> list[ComparedSubmission]:
        return [submission for submission in self.submissions if not submission.is_earlier]

    @property
    def too_short(self) -> list[str]:
        """The ids of the current submissions in which a copy cannot be distinguished from chance."""
        return [submission.id for submission in self.current_submissions if is_too_short(submission.code)]

    @property
    def summary(self) -> str:
        pair_count = sum(len(group.members) == 2 for group in self.groups)
        counts = {"group": len(self.groups) - pair_count, "pair": pair_count}
        matches = " and ".join(format_count(count, noun) for noun, count in counts.items() if count) or "0 pairs"
        summary = f"{matches} to look at among {format_count(len(self.current_submissions), 'submission')}"
        earlier_count = len(self.submissions) - len(self.current_submissions) - 1
        return f"{summary}, with {earlier_count:,} from earlier terms" if earlier_count else summary

    def describe(self, group: ConnectedGroup) -> str:
        """Return the ids of the members of `group`, with the reference first."""
        ids = sorted((self.submissions[member].id for member in group.members), key=lambda id: id != REFERENCE_ID)
        return " and ".join(ids) if len(ids) == 2 else format_list(ids)


def compare_submissions(
    course: Course, term_submissions: Iterable[TermSubmission], min_strength: float = 1
) -> list[AssignmentComparison]:
    """Compare `term_submissions` within each assignment of `course`, and keep the pairs that reach `min_strength`."""

    @cache
    def create_tokenizer(assignment_name: str) -> Callable[[dict[str, bytes]], TokenizedCode]:
        bundle = course[assignment_name].bundle
        data_files = [] if bundle.spec.code_files else bundle.spec.files
        provided = extract_statements(bundle.provided_files, data_files)
        return partial(tokenize_files, provided=provided, data_files=data_files)

    by_assignment: dict[str, list[ComparedSubmission]] = defaultdict(list)
    for submission, term, is_earlier in term_submissions:
        compared = ComparedSubmission(
            id=f"{term}/{submission.id}" if term else submission.id,
            code=create_tokenizer(submission.assignment)(submission.files),
            is_earlier=is_earlier,
            names=tuple(submission.names),
            student_keys=frozenset(map(normalize_id, submission.keys)),
            term=term,
            content_hash=submission.content_hashes[0],
        )
        by_assignment[submission.assignment].append(compared)
    comparisons = []
    for name, submissions in by_assignment.items():
        if not all(compared.is_earlier for compared in submissions):
            reference_code = create_tokenizer(name)(load_reference_program(course[name]))
            reference = ComparedSubmission(REFERENCE_ID, reference_code, is_earlier=True)
            comparisons.append(_compare_assignment(course[name], submissions, reference, min_strength))
    return comparisons


def _compare_assignment(
    assignment: Assignment, candidates: list[ComparedSubmission], reference: ComparedSubmission, min_strength: float
) -> AssignmentComparison:
    submissions = [*(candidate for candidate in candidates if candidate.code.statement_lengths), reference]
    without_code = [other for other in candidates if not (other.code.statement_lengths or other.is_earlier)]
    copy_counts = Counter((submission.term, submission.team) for submission in submissions)
    # More copies than authors means that someone copied the names along with the code.
    teams = [
        other.team if 1 < copy_counts[other.term, other.team] <= len(other.team) else None for other in submissions
    ]

    def is_partner(first: int, second: int) -> bool:
        is_same_student = bool(submissions[first].student_keys & submissions[second].student_keys)
        is_same_team = bool(teams[first]) and teams[first] == teams[second]
        return submissions[first].term == submissions[second].term and (is_same_student or is_same_team)

    def is_exempt(first: int, second: int) -> bool:
        return (submissions[first].is_earlier and submissions[second].is_earlier) or is_partner(first, second)

    partner_ids = {
        tuple(other.id for second, other in enumerate(submissions) if first == second or is_partner(first, second))
        for first, submission in enumerate(submissions)
        if (teams[first] or submission.student_keys) and not submission.is_earlier
    }
    partners = sorted(list(ids) for ids in partner_ids if len(ids) > 1)
    pairs = find_pairs([submission.code for submission in submissions], is_exempt, min_strength, len(submissions) - 1)
    return AssignmentComparison(assignment, submissions, group_pairs(pairs), partners, without_code)
