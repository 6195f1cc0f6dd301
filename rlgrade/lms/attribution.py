"""Deciding who gets each submission's score. No one gets two, and no claim displaces a student's own submission."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from rlgrade.lms.github_classroom import ClassroomRepository, match_repositories
from rlgrade.lms.roster import Person, Roster
from rlgrade.lms.upload import Upload
from rlgrade.model.hashing import hash_facts
from rlgrade.model.submission import Flag
from rlgrade.text import format_list, normalize_id

_STUDENT_NOTICES = {
    "roster": "This submission could not be matched to one entry of the class list. Ask your instructor about it.",
    "partner": "There is a question about who the authors of this work are. Ask your instructor about it.",
}


@dataclass(frozen=True)
class AuthorClaim:
    """The authors that a submission names, and a hash of its code."""

    names: list[str]
    code_hash: str


@dataclass
class Attribution:
    """The authors of one submission."""

    people: list[Person] = field(default_factory=list)  # Those who get this submission's score.
    submitters: list[Person] = field(default_factory=list)  # Those of `people` under whom the LMS lists it.
    partners: list[Person] = field(default_factory=list)  # Further authors, who get the score of their own copy.
    notes: list[str] = field(default_factory=list)
    flags_by_kind: dict[str, Flag] = field(default_factory=dict)

    def add_flag(self, kind: str, message: str, *subjects: Person | str) -> None:
        """Add `message` to the flag of `kind`. A verdict lasts until the people, ids or names in `subjects` change.

        The messages identify classmates, so a student reads only the notice, even once a flag is confirmed.
        """
        names = [subject.name if isinstance(subject, Person) else subject for subject in subjects]
        if earlier := self.flags_by_kind.get(kind):
            message, names = f"{earlier.message} {message}", earlier.subjects + names
        self.flags_by_kind[kind] = Flag(
            kind,
            message,
            is_suspicion=True,
            notice=_STUDENT_NOTICES[kind],
            content_hash=hash_facts(*names),
            subjects=names,
        )

    @property
    def flags(self) -> list[Flag]:
        """The flags about authorship."""
        return list(self.flags_by_kind.values())

    @property
    def names(self) -> list[str]:
        """The names for the report. Every author reads it, so only a sole author's id can replace a missing name."""
        authors = self.people + self.partners
        if len(authors) == 1:
            return [authors[0].name or str(authors[0])]
        return [person.name or f"author {number}" for number, person in enumerate(authors, 1)]


def assign_owners(
    uploads: list[Upload], claims: Mapping[str, AuthorClaim], roster: Roster
) -> tuple[dict[str, Attribution], dict[Person, str]]:
    """Return the attribution of each of `uploads` by id, and a description of each person in `roster` with no score.

    `claims` holds, by id, the authors that the submissions name themselves.
    """
    attributions = {upload.id: Attribution() for upload in uploads}
    submitted_ids: dict[Person, list[str]] = defaultdict(list)
    possible_ids: dict[Person, list[str]] = defaultdict(list)
    repositories = match_repositories([upload.id for upload in uploads if not (upload.names or upload.keys)], roster)
    for upload in uploads:
        attribution, repository = attributions[upload.id], repositories.get(upload.id)
        certain, possible = _find_submitters(upload, repository, roster)
        for person in certain:
            submitted_ids[person].append(upload.id)
        for person in possible:
            possible_ids[person].append(upload.id)
        if repository and repository.account and not certain:
            hint = f" It may be a second repository of {_format_alternatives(possible)}." if possible else ""
            message = f"No one on the roster has the GitHub account `{repository.account}`.{hint}"
            attribution.add_flag("roster", message, repository.account, *possible)
        elif possible:
            message = f"This could be from {_format_alternatives(possible)}. Give the roster their LMS ids."
            attribution.add_flag("roster", message, *possible)
        elif not certain:
            attribution.add_flag("roster", "No one on the roster matches this submission.")
    for person, ids in submitted_ids.items():
        if len(ids) == 1:
            attributions[ids[0]].people.append(person)
            attributions[ids[0]].submitters.append(person)
            continue
        possible_ids[person] += ids
        for id in ids:
            message = f"{person} matches several submissions: {format_list(ids)}. Keep only one."
            attributions[id].add_flag("roster", message, person, *ids)
    _add_partners(attributions, claims, roster, possible_ids)
    scored = {person for attribution in attributions.values() for person in attribution.people}
    unscored = (person for person in roster.people if person not in scored)
    return attributions, {
        person: _describe_absence(person, possible_ids[person], bool(repositories)) for person in unscored
    }


def list_owner_keys(upload: Upload, attribution: Attribution, roster: Roster) -> list[str]:
    """Return the keys of everyone in `attribution`, and those of `upload` unless they are a team's or disputed."""
    is_team = len(upload.names) == 1 and roster.find_group(upload.names[0])
    is_disputed = "roster" in attribution.flags_by_kind and roster.find_by_keys(upload.keys)
    lms_keys = [] if is_team or is_disputed else upload.keys
    keys = [*lms_keys, *(key for person in attribution.people for key in person.keys)]
    return list({normalize_id(key): key for key in keys}.values())


def _find_submitters(
    upload: Upload, repository: ClassroomRepository | None, roster: Roster
) -> tuple[list[Person], list[Person]]:
    """Return those who certainly submitted `upload` and, if there are none, those who may have."""
    if repository:
        return (repository.owners, []) if repository.owners else ([], repository.possible_owners)
    by_key = roster.find_by_keys(upload.keys)
    if len(upload.names) > 1:
        return by_key, []
    name = upload.names[0] if upload.names else upload.id  # For a team, an LMS gives the group's name.
    by_name, group = roster.find_by_name(name) if upload.names else [], roster.find_group(name)
    if by_key and not upload.moodle:  # The key is the uploader's own.
        if teammates := roster.get_teammates(by_key[0], name):
            return teammates, []
        return ([], by_key + group) if group and by_key[0] not in by_name else (by_key, [])
    if group:
        return group, []
    if by_key:  # Moodle's id may be a group's, so it counts only if the name cannot be another student's or a group's.
        may_be_group = by_key[0].group and not by_key[0].is_named_in(name)
        return ([], by_key + by_name) if may_be_group or (by_name and by_key[0] not in by_name) else (by_key, [])
    if not (upload.names or upload.keys):
        by_name = roster.find_by_text(upload.id)
    # A namesake who has another id of the same kind is someone else.
    kinds = {key.partition(":")[0] for key in upload.keys} - {"email"}
    matches = [person for person in by_name if not any(map(person.get_id, kinds))]
    return (matches, []) if len(matches) < 2 else ([], matches)


def _add_partners(
    attributions: dict[str, Attribution],
    claims: Mapping[str, AuthorClaim],
    roster: Roster,
    possible_ids: dict[Person, list[str]],
) -> None:
    """Add to `attributions` the authors in `claims` who could not be the author of any other submission."""
    submitted_id = {person: id for id, attribution in attributions.items() for person in attribution.people}
    authors_by_id = {id: _resolve_claim(claim, attributions[id], roster) for id, claim in claims.items()}
    claiming_ids = defaultdict(list)
    for id, authors in authors_by_id.items():
        for person in authors:
            claiming_ids[person].append(id)
    for id, authors in authors_by_id.items():
        attribution = attributions[id]
        for person in (person for person in authors if person not in attribution.submitters):
            other_id = submitted_id.get(person)
            if other_id and set(attribution.submitters).intersection(authors_by_id.get(other_id, [])):
                attribution.partners.append(person)
                attribution.notes.append("Both partners submitted, so each gets the score of their own copy.")
                if claims[id].code_hash != claims[other_id].code_hash:
                    attribution.add_flag("partner", f"The partner's copy, {other_id}, has different code.", other_id)
            elif other_id:
                message = f"{person} is named as an author, but submitted {other_id} and keeps its score."
                attribution.add_flag("partner", message, person, other_id)
            elif len(claiming_ids[person]) > 1 or set(possible_ids[person]) - {id}:
                ids = possible_ids[person] = list(dict.fromkeys(claiming_ids[person] + possible_ids[person]))
                message = f"{person} could be an author of {format_list(ids)}, and gets no score until one remains."
                attribution.add_flag("partner", message, person, *ids)
            else:
                attribution.people.append(person)
        if attribution.people and not attribution.submitters:  # The code names its authors, though its id did not.
            attribution.flags_by_kind.pop("roster", None)


def _resolve_claim(claim: AuthorClaim, attribution: Attribution, roster: Roster) -> list[Person]:
    """Return the people in `roster` whom `claim` names, and flag the unresolved names in `attribution`."""
    authors = []
    for name in claim.names:
        matches = roster.find_by_text(name)
        matches = [person for person in matches if person in attribution.submitters] or matches
        if len(matches) == 1:
            authors.append(matches[0])
        elif matches or len(claim.names) > len(attribution.people):  # Otherwise it is the submitter's nickname.
            cause = f"could be {_format_alternatives(matches)}" if matches else "is not on the roster"
            attribution.add_flag("partner", f"The author `{name}` {cause}.", name, *matches)
    return list(dict.fromkeys(authors))


def _describe_absence(person: Person, possible_ids: list[str], has_repositories: bool) -> str:
    if possible_ids:
        return f"{person}, unless theirs is {format_list(possible_ids)}"
    if has_repositories and not person.get_id("github"):
        return f"{person} with no linked GitHub account"
    return str(person)


def _format_alternatives(people: list[Person]) -> str:
    return " or ".join(map(str, people[:5]))
