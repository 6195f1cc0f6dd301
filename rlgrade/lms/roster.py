"""Reading the people in a roster or a gradebook, and looking them up."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from rlgrade.errors import CommandError
from rlgrade.sheets import Sheet, SheetRow, normalize_identifier, read_sheet
from rlgrade.submissions.tree import sanitize_name
from rlgrade.text import normalize_id

_COLUMNS = {
    "name": ("name", "full name", "student name", "student"),
    "sid": ("sid", "sis user id", "student id", "student number", "id number"),
    "email": ("email", "email address", "mail"),
    "login": ("login", "sis login id", "login id", "username", "netid"),
    "github": ("github username", "github login", "github"),
    "canvas": ("canvas id", "canvas user id"),
    "moodle": ("identifier", "participant", "roster identifier"),
    "first": ("first name", "given name", "forename"),
    "last": ("last name", "surname", "family name"),
    "group": ("group", "team", "group name"),
    "status": ("status",),
    "due": ("due date",),
    "modified": ("last modified (submission)",),
    "changeable": ("grade can be changed",),
}
_DETAIL_COLUMNS = ("group", "status", "due", "modified", "changeable")  # These do not identify a person.
KEY_KINDS = ("canvas", "moodle", "sid", "email", "login", "github")  # `sid` is the institution's student id.
_NON_STUDENT_NAMES = ("pointspossible", "studenttest", "teststudent")
# Latin, Greek and Cyrillic accents, and the optional vowels of Hebrew and Arabic.
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u064b-\u065f]")
_SECONDS_PER_UNIT = {"year": 365 * 86400, "day": 86400, "hour": 3600, "min": 60, "sec": 1}


@dataclass(frozen=True)
class Person:
    """One row of a roster or a gradebook."""

    name: str
    keys: tuple[str, ...]  # Identifiers, each with its kind, such as `canvas:41000`.
    row: int  # The row number in the sheet.
    group: str
    # The rest come from a Moodle worksheet.
    status: str
    due: str  # This and `modified` are in the time zone of whoever downloaded the worksheet.
    modified: str  # The submission time.
    is_locked: bool

    @property
    def attempt_status(self) -> str:
        """The first part of the status, such as "Submitted for grading"."""
        return self.status.partition(" - ")[0]

    @property
    def is_draft(self) -> bool:
        """Whether the work was saved but never submitted."""
        return "draft (not submitted)" in self.status.lower()

    @property
    def is_reopened(self) -> bool:
        """Whether staff have opened a new attempt."""
        return self.attempt_status.lower() == "reopened"

    @property
    def has_attempt(self) -> bool:
        """Whether Moodle has any work from this person."""
        return self.is_draft or self.is_reopened or self.attempt_status.lower() == "submitted for grading"

    @property
    def late_by(self) -> timedelta | None:
        """The lateness in a status such as "Submitted for grading - 1 day 2 hours late"."""
        late = re.search(r"((?:\d{1,4} [a-z]+ )+)late\b", self.status.lower())
        amounts = re.findall(rf"(\d+) ({'|'.join(_SECONDS_PER_UNIT)})", late[1]) if late else []
        return (
            timedelta(seconds=sum(int(count) * _SECONDS_PER_UNIT[unit] for count, unit in amounts)) if amounts else None
        )

    @property
    def extension(self) -> str:
        """The text of the time at which an extension ends, if the status has one."""
        match = re.search(r"extension granted until:? (.+?)(?: -(?: |$)|$)", self.status, re.IGNORECASE)
        return match[1] if match else ""

    def get_id(self, kind: str) -> str:
        """Return this person's identifier of `kind`, or ""."""
        return next((key.partition(":")[2] for key in self.keys if key.startswith(f"{kind}:")), "")

    @property
    def is_student(self) -> bool:
        """Whether the row is a real person, and not empty, a test account or the row of maximum points."""
        return bool(_normalize_name(self.name) or self.keys) and _normalize_name(self.name) not in _NON_STUDENT_NAMES

    def is_named_in(self, text: str) -> bool:
        """Return whether `text` holds this person's name, or under anonymous grading Moodle's placeholder."""
        return any(spelling in _normalize_name(text) for spelling in list_spellings(self.name or "participant"))

    def __str__(self) -> str:
        ids = map(self.get_id, ("sid", "email", "login", "canvas", "moodle", "github"))
        id = next(filter(None, ids), f"row {self.row}")
        return f"{self.name} ({id})" if self.name else id


class Roster:
    """An index of `people` by key, name and group. Grading and export both match submissions through it."""

    def __init__(self, people: list[Person]) -> None:
        self.people = people
        self._index: dict[str, list[Person]] = {}
        for person in people:
            labels = {f"name:{spelling}" for spelling in list_spellings(person.name)}
            labels |= {f"group:{_normalize_name(person.group)}", "mailbox:" + person.get_id("email").partition("@")[0]}
            labels.update(map(normalize_id, person.keys))
            for label in labels - {"group:", "mailbox:"}:
                self._index.setdefault(label, []).append(person)

    def find_by_keys(self, keys: Iterable[str]) -> list[Person]:
        """Return the people who have any of `keys`."""
        return list(dict.fromkeys(person for key in keys for person in self._index.get(normalize_id(key), [])))

    def find_group(self, name: str) -> list[Person]:
        """Return the members of the one group that `name` stands for. An LMS drops or replaces its punctuation."""
        similar = self._index.get(f"group:{_normalize_name(name)}", [])
        for normalize in (_normalize_name, _split_words, lambda text: text.replace("_", " ")):
            members = [person for person in similar if normalize(person.group) == normalize(name)]
            if len({person.group for person in members}) == 1:
                return members
        return []

    def get_teammates(self, person: Person, group_name: str) -> list[Person]:
        """Return the members of `person`'s group, if `group_name` is a spelling of its name."""
        similar = self._index.get(f"group:{_normalize_name(group_name)}", [])
        return [other for other in similar if other.group == person.group]

    def find_by_name(self, name: str) -> list[Person]:
        """Return the people for whom `name` is one of `list_spellings`."""
        return self._index.get(f"name:{_normalize_name(name)}", [])

    def find_by_text(self, text: str) -> list[Person]:
        """Return the people whom `text`, a directory name or a typed name, could mean. Identifiers come first."""
        text = text.strip().lower()
        ids = [word for word in re.split(r"[\s,;()<>\[\]_+-]+", text) if re.search(r"\d{4}|@", word)]
        people = self.find_by_keys(list_possible_keys([text])) or self.find_by_keys(list_possible_keys(ids))
        people = people or self.find_by_name(text) or self.find_by_keys([f"mailbox:{text}"])
        separators = [match.start() for match in re.finditer("[-_]", text)]  # As in `assignment-login`.
        for login in [text[index + 1 :] for index in separators] + [text[:index] for index in reversed(separators)]:
            people = people or self.find_by_keys([f"login:{login}"])
        return people


def make_keys(ids: Mapping[str, str]) -> list[str]:
    """Return `ids`, keyed by KEY_KINDS, as keys for `Submission.keys`. Compare keys with `normalize_id`."""
    keys = []
    for kind in KEY_KINDS:
        if value := normalize_identifier(ids.get(kind, "")):
            keys.append(f"{kind}:{value.lower() if kind in ('email', 'login', 'github') else value}")
    return keys


def list_possible_keys(ids: Iterable[str]) -> list[str]:
    """Return the keys that `ids`, whose kinds are unknown, could be."""
    return [f"{kind}:{id}" for id in ids for kind in ("sid", "email", "login", "github")]


def list_spellings(name: str) -> set[str]:
    """Return `name` without case, accents and spaces, in each rotation of its words."""
    words = _split_words(name)
    return {"".join(words[index:] + words[:index]) for index in range(len(words))}


def read_roster(path: Path) -> Roster:
    """Read the roster at `path`. Raises CommandError if it is empty, or an identifier is rounded or duplicated."""
    identifying = [names for kind, names in _COLUMNS.items() if kind not in _DETAIL_COLUMNS]
    column_names = [names[0] for names in identifying] + [name for names in identifying for name in names[1:]]
    sheet = read_sheet(path, [*column_names, "id"])
    columns = find_columns(sheet)
    is_canvas = sheet.find_column("student") is not None and sheet.find_column("section") is not None
    id_kind = "canvas" if is_canvas else "sid"
    if columns[id_kind] is None:
        columns[id_kind] = sheet.find_column("id")
    people: dict[object, Person] = {}
    owners: dict[str, Person] = {}
    for row in sheet.rows:
        person = read_person(row, columns)
        identity = (person.name, person.keys or row.number)
        if not person.is_student or identity in people:  # A student in two sections has two rows.
            continue
        people[identity] = person
        for key in person.keys:
            id = key.partition(":")[2]
            if re.fullmatch(r"\d(?:[.,]\d+)?[Ee]\+\d+", id):
                raise sheet.make_error(row, f"a spreadsheet has rounded `{id}`. Format that column as text.")
            owner = owners.setdefault(normalize_id(key), person)
            if owner is not person:
                raise sheet.make_error(row, f"`{id}` is also in row {owner.row}. Correct one.")
    if not people:
        raise CommandError(f"{path} lists no students.")
    return Roster(list(people.values()))


def find_columns(sheet: Sheet) -> dict[str, int | None]:
    """Return the column of `sheet` that holds each kind of value, or None where it has none."""
    return {kind: sheet.find_column(*names) for kind, names in _COLUMNS.items()}


def read_person(row: SheetRow, columns: Mapping[str, int | None], **overrides: str) -> Person:
    """Parse `row`, whose `columns` are from `find_columns`. `overrides` replaces its cells, by kind."""
    cells = {kind: row.get_text(column) for kind, column in columns.items()} | overrides
    cells = {kind: sanitize_name(" ".join(text.split())) for kind, text in cells.items()}
    if columns["github"] is not None and not overrides:
        cells |= _interpret_classroom_cells(cells)
    participant = re.fullmatch(r"(?:\D* )?(\d+)", cells["moodle"])
    cells["moodle"] = participant[1] if participant else ""
    name = f"{cells['first'] or cells['name']} {cells['last']}".strip()
    family_name = set(_split_words(cells["last"]))
    if columns["first"] is None and family_name and family_name < set(_split_words(cells["name"])):
        name = cells["name"]
    return Person(
        name,
        tuple(make_keys(cells)),
        row.number,
        cells["group"],
        status=cells["status"],
        due=cells["due"] if participant else "",
        modified=cells["modified"],
        is_locked=cells["changeable"].lower() == "no",
    )


def _interpret_classroom_cells(cells: Mapping[str, str]) -> dict[str, str]:
    """GitHub Classroom's identifier is whatever the instructor chose, and its name is only that of a profile."""
    github = cells["github"].rstrip("/").rpartition("/")[2].removeprefix("@")
    identifier = normalize_identifier(cells["moodle"])
    if not identifier or cells["status"] or cells["changeable"] or re.fullmatch(r"Participant \d+", identifier):
        return {"github": github, "login": cells["login"] or github}
    updates = {"github": github, "moodle": ""}
    if re.search("[ ,]", identifier) or not (identifier.isascii() or "@" in identifier):
        return updates | {"name": identifier}
    if "@" in identifier:
        return updates | {"email": cells["email"] or identifier}
    if identifier.isdigit():
        return updates | {"sid": cells["sid"] or identifier}
    return updates | {"sid": cells["sid"] or identifier, "login": cells["login"] or identifier}


def _normalize_name(name: str) -> str:
    return "".join(_split_words(name))


def _split_words(name: str) -> list[str]:
    """Accents are removed, but not the combining marks that are vowels and tones, as in Devanagari and Thai."""
    letters = _ACCENT.sub("", unicodedata.normalize("NFKD", name.casefold()))
    return "".join(letter if unicodedata.category(letter)[0] in "LMN" else " " for letter in letters).split()
