"""Matching GitHub Classroom's repositories to a roster. In their names, ASSIGNMENT-username, both can have hyphens."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rlgrade.lms.roster import Person, Roster, list_possible_keys


@dataclass(frozen=True)
class ClassroomRepository:
    """The owners of one repository."""

    account: str  # The part after the assignment's name. Empty if that name is not known.
    owners: list[Person]
    possible_owners: list[Person]  # Classroom numbers a second repository, but a username can end in a number too.


def match_repositories(ids: Sequence[str], roster: Roster) -> dict[str, ClassroomRepository]:
    """Return those of the submission `ids` that are repository names, with their owners in `roster`."""
    if not any(person.get_id("github") for person in roster.people):
        return {}
    names = {id: id.casefold() for id in ids}
    candidates = {id: _list_candidate_prefixes(name, roster) for id, name in names.items()}
    counts = Counter(prefix for prefixes in candidates.values() for prefix in prefixes)
    assignment_prefixes = _select_assignment_prefixes(counts, list(names.values()))
    repositories = {}
    for id, name in names.items():
        prefix = next(filter(name.startswith, assignment_prefixes), "")
        if prefix or "" in candidates[id]:
            account = name.removeprefix(prefix)
            owners = _find_owners(account, roster) or roster.find_by_keys(list_possible_keys([account]))
            repositories[id] = ClassroomRepository(account, owners, _find_owners(re.sub(r"-\d+$", "", account), roster))
        elif candidates[id]:
            repositories[id] = ClassroomRepository("", [], [])
    return repositories


def _find_owners(account: str, roster: Roster) -> list[Person]:
    for name in (account, re.sub("-(main|master)$", "", account)):  # A zip download appends the branch.
        if owners := roster.find_by_keys([f"github:{name}"]) or roster.find_group(name):
            return owners
    return []


def _list_candidate_prefixes(name: str, roster: Roster) -> list[str]:
    """Return the prefixes of `name` that are followed by an account in `roster`."""
    offsets = [0, *(match.end() for match in re.finditer("-", name))]
    return [name[:offset] for offset in offsets if _find_owners(name[offset:], roster)]


def _select_assignment_prefixes(counts: Counter[str], names: list[str]) -> list[str]:
    """Return the prefixes in `counts` that name an assignment. `hw-mary-` does not, if only `hw-mary-ann` has it."""
    if counts[""] > len(names) / 2:  # The names are plain usernames.
        return []
    selected: list[str] = []
    for prefix in sorted(filter(None, counts), key=lambda prefix: (-counts[prefix], len(prefix))):
        match_count = sum(name.startswith(prefix) for name in names)
        first_word_count = sum(name.startswith(prefix.partition("-")[0] + "-") for name in names)
        has_overlap = any(prefix.startswith(other) or other.startswith(prefix) for other in selected)
        if not has_overlap and (match_count > 1 or first_word_count == 1):
            selected.append(prefix)
    return selected
