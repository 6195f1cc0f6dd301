"""Computes how many free late days each student has left. It depends only on the order of the deadlines."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from rlgrade.model.late import Author, FreeDayBalance, LatePolicy, SubmissionLateness


@dataclass(frozen=True)
class EarlierAssignment:
    """An assignment with an earlier deadline, whose submissions spend free days first."""

    name: str
    policy: LatePolicy
    submissions: list[SubmissionLateness]
    uncertainty: str = ""  # Why `submissions` is unknown.


@dataclass(eq=False)
class _Account:
    """One student, with all keys and aliases that they have had."""

    labels: set[str] = field(default_factory=set)
    spent_days: int = 0
    uncertainty: str = ""
    assignments: list[str] = field(default_factory=list)  # Those that they submitted.


def compute_balances(
    total_days: int, earlier_assignments: Sequence[EarlierAssignment], authors: Mapping[str, list[Author]]
) -> dict[str, FreeDayBalance]:
    """Return what is left of `total_days` for each submission id in `authors`.

    `earlier_assignments` must be sorted by deadline.
    """
    accounts = _AccountIndex()
    for assignment in earlier_assignments:
        teams = accounts.match_teams(assignment.name, [submission.authors for submission in assignment.submissions])
        for submission, team in zip(assignment.submissions, teams, strict=True):
            if submission.is_uncertain:
                for account in team:
                    account.uncertainty = f"The submission time of {assignment.name} is not known."
            elif submission.days_late:
                used_days = assignment.policy.count_free_days_used(submission.days_late, _get_balance(total_days, team))
                uncertainty = _get_uncertainty(team)
                for account in team:
                    account.spent_days += used_days
                    account.uncertainty = uncertainty
    teams = accounts.match_teams("", list(authors.values()))
    students = [account for team in teams for account in team]
    for assignment in earlier_assignments:
        absent_students = [account for account in students if assignment.name not in account.assignments]
        if len(absent_students) > len(students) / 2:  # Only a sample or one section was graded.
            for account in absent_students:
                account.uncertainty = f"The available results of {assignment.name} omit most of this class."
    class_uncertainty = " ".join(filter(None, (assignment.uncertainty for assignment in earlier_assignments)))
    return {
        id: FreeDayBalance(authors[id], _get_balance(total_days, team), class_uncertainty or _get_uncertainty(team))
        for id, team in zip(authors, teams, strict=True)
    }


def merge_lateness_records(gradings: Sequence[list[SubmissionLateness]]) -> list[SubmissionLateness] | None:
    """Return the union of several `gradings` of one assignment, such as sections, or None if they disagree."""
    accounts = _AccountIndex()
    days_late: dict[_Account, int] = {}
    merged = []
    for submissions in gradings:
        teams = accounts.match_teams("", [submission.authors for submission in submissions])
        for submission, team in zip(submissions, teams, strict=True):
            known_values = {days_late[account] for account in team if account in days_late}
            if known_values - {submission.days_late}:
                return None
            if not known_values:
                merged.append(submission)
            days_late |= dict.fromkeys(team, submission.days_late)
    return merged


def _get_balance(total_days: int, team: list[_Account]) -> int:
    return max(0, total_days - max(account.spent_days for account in team))


def _get_uncertainty(team: list[_Account]) -> str:
    return next((account.uncertainty for account in team if account.uncertainty), "")


class _AccountIndex:
    """Matches the authors of successive assignments to accounts."""

    def __init__(self) -> None:
        self._accounts: list[_Account] = []
        self._by_label: dict[str, list[_Account]] = defaultdict(list)

    def match_teams(self, assignment: str, teams: list[list[Author]]) -> list[list[_Account]]:
        """Return the accounts of the members of `teams`. An author without a unique match gets a new account."""
        candidates = [[self._find_candidates(author) for author in team] for team in teams]
        claim_counts = Counter(matches[0] for team in candidates for matches in team if len(matches) == 1)
        unclaimed = [account for account in self._accounts if account.spent_days and claim_counts[account] != 1]
        team_accounts = []
        for team, team_candidates in zip(teams, candidates, strict=True):
            accounts = []
            for author, matches in zip(team, team_candidates, strict=True):
                uncontested = [account for account in matches if claim_counts[account] < 2]
                account = uncontested[0] if len(uncontested) == 1 else self._create_account()
                self._update_account(account, author, assignment, unclaimed)
                accounts.append(account)
            team_accounts.append(accounts)
        return team_accounts

    def _find_candidates(self, author: Author) -> list[_Account]:
        """Match `author` by key, or else by alias, unless different keys of one kind show a namesake."""
        by_alias = [account for account in self._find_by_labels(author.aliases) if not _is_comparable(author, account)]
        return self._find_by_labels(author.keys) or by_alias

    def _find_by_labels(self, labels: Iterable[str]) -> list[_Account]:
        return list(dict.fromkeys(account for label in labels for account in self._by_label[label]))

    def _create_account(self) -> _Account:
        self._accounts.append(_Account())
        return self._accounts[-1]

    def _update_account(self, account: _Account, author: Author, assignment: str, unclaimed: list[_Account]) -> None:
        # An `unclaimed` account's spent days could be this author's, if the two never appear in the same assignment.
        for other in unclaimed:
            could_be_same = not _is_comparable(author, other) and set(other.assignments).isdisjoint(account.assignments)
            if could_be_same or not other.labels.isdisjoint(author.keys):
                late_assignment = other.assignments[-1]
                account.uncertainty = f"This student may be the same as one who was late with {late_assignment}."
        account.assignments.append(assignment)
        for label in {*author.keys, *author.aliases} - account.labels:
            account.labels.add(label)
            self._by_label[label].append(account)


def _is_comparable(author: Author, account: _Account) -> bool:
    """Return whether `author` and `account` have a key of the same kind, such as "email:"."""
    kinds = tuple(key.partition(":")[0] + ":" for key in author.keys)
    return any(label.startswith(kinds) for label in account.labels)
