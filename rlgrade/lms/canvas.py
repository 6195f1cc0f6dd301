"""Canvas's download, gradebook and feedback upload.

A download is flat, with files named `<name>[_LATE]_<user id>_<attachment id>_<file name>`. A group's name can end in
numbers and a file's name can start with them, so one name can have several parses. The roster and the rest of the
download decide between them.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from statistics import median
from typing import Self, override

from rlgrade.errors import CommandError
from rlgrade.lms.gradebook import ASSIGNMENT_HEADER_PATTERN, Gradebook, find_email, normalize_title
from rlgrade.lms.roster import Person, Roster, find_columns, make_keys, read_person
from rlgrade.lms.upload import LmsFormat, Upload
from rlgrade.model.submission import Submission
from rlgrade.sheets import Sheet, normalize_header
from rlgrade.submissions.matching import select_best
from rlgrade.submissions.tree import FileNode

_NAME = re.compile(r"[\w\x80-\U0010ffff]*")  # Many scripts write their vowels as marks, which `\w` does not match.
_IDS_AND_FILE = re.compile(
    r"(?P<user>anon_[A-Za-z0-9]+|[1-9][0-9]{0,19})_"
    r"(?:(?P<attachment>[1-9][0-9]{0,19})_(?P<file>.+)|(?P<entry>(?:text|link)\.html))"
)
_LATE_LABEL = re.compile(r"(?:^|_)LATE$|(?<=.)_late$")
_MIN_TYPICAL_USER_ID = 100
# Pairs of numbers in students' own file names that look like a user id and an attachment id.
_YEAR_AND_MONTH = re.compile(r"20\d\d_[01]?\d")
_DATE_AND_TIME = re.compile(r"20\d\d(?:0[1-9]|1[0-2])[0-3]\d_(?:[01]\d|2[0-3])(?:[0-5]\d){1,2}")


@dataclass(frozen=True)
class CanvasName:
    """One parse of a file name."""

    name: str  # The student's or the group's. Empty under anonymous grading.
    is_late: bool
    user: str  # A user id, or `anon_` and a case-sensitive anonymous id.
    attachment: str  # Empty for a text or URL entry.
    file: str

    @property
    def is_anonymous(self) -> bool:
        """Whether the assignment uses anonymous grading."""
        return self.user.startswith("anon_")

    @property
    def file_id(self) -> str:
        """The ids by which Canvas accepts a feedback file."""
        return f"{self.user}_{self.attachment}"


def parse_canvas_names(file_names: Iterable[str], roster: Roster | None) -> dict[str, CanvasName]:
    """Return the most likely parse of each of `file_names` that has one. `roster` supplies known ids and names."""

    def count_roster_matches(parse: CanvasName) -> int:
        if not roster:
            return 0
        is_known_name = bool(roster.find_group(parse.name) or roster.find_by_name(parse.name))
        return is_known_name + bool(roster.find_by_keys([f"canvas:{parse.user}"]))

    all_parses = {name: list(_iter_parses(name)) for name in file_names}
    candidates = {name: select_best(parses, count_roster_matches) for name, parses in all_parses.items() if parses}
    unambiguous = [parses[0] for parses in candidates.values() if len(parses) == 1]
    magnitudes = [math.log10(int(parse.attachment)) for parse in unambiguous if parse.attachment]
    typical_magnitude = median(magnitudes) if magnitudes else None
    inconsistent = _find_inconsistent(list(candidates.values()))

    def rank_parse(parse: CanvasName) -> tuple[int, bool, bool]:
        """Lower is likelier. Canvas numbers attachments in sequence, and has more of them than users."""
        distance = 0
        if parse.attachment and typical_magnitude is not None:
            distance = round(abs(math.log10(int(parse.attachment)) - typical_magnitude))
        is_typical = parse.is_anonymous or _MIN_TYPICAL_USER_ID <= int(parse.user) < float(parse.attachment or "inf")
        return distance, parse in inconsistent, not is_typical

    return {file_name: min(parses, key=rank_parse) for file_name, parses in candidates.items()}


def _iter_parses(file_name: str) -> Iterator[CanvasName]:
    """Yield every parse of `file_name`, starting with the one that has the shortest name."""
    for start in (0, *(underscore.end() for underscore in re.finditer("_", file_name))):
        prefix = file_name[:start].removesuffix("_")
        match = _IDS_AND_FILE.fullmatch(file_name, start)
        if not (match and _NAME.fullmatch(prefix)):
            continue
        name = _LATE_LABEL.sub("", prefix)
        parse = CanvasName(
            name, name != prefix, match["user"], match["attachment"] or "", match["file"] or match["entry"]
        )
        if parse.is_anonymous and name:
            continue
        yield parse
        if parse.is_late or parse.is_anonymous:  # A later parse would put Canvas's label into the name.
            return


def _find_inconsistent(candidates: list[list[CanvasName]]) -> set[CanvasName]:
    """Return the parses that contradict those at the same index in the other lists of `candidates`."""
    inconsistent = set()
    for column in zip_longest(*candidates):
        parses = [parse for parse in column if parse]
        owners = {(parse.name, parse.user) for parse in parses}
        users_per_name = Counter(name for name, _ in owners)
        names_per_user = Counter(user for _, user in owners)
        files_per_attachment = Counter(parse.attachment for parse in parses if parse.attachment)
        for parse in parses:
            # Namesakes are rare, so a name that most users have is the `group` of `group_101` and `group_102`.
            is_common_name = users_per_name[parse.name] > max(1, len(owners) / 2)
            if is_common_name or names_per_user[parse.user] > 1 or files_per_attachment[parse.attachment] > 1:
                inconsistent.add(parse)
    return inconsistent


def _parse_nodes(nodes: list[FileNode], roster: Roster | None) -> list[tuple[FileNode, CanvasName | None]]:
    """Pair each of `nodes` with the parse of its name, or with None if Canvas did not write it."""
    parses = parse_canvas_names([node.name for node in nodes], roster)
    pairs = []
    for node in nodes:
        parse = parses.get(node.name)
        is_false_match = parse and (_YEAR_AND_MONTH.fullmatch(parse.file_id) or (node.children and "." in parse.file))
        pairs.append((node, None if is_false_match else parse))
    return pairs


def _detect_download(nodes: list[FileNode], roster: Roster | None) -> bool:
    parses = [parse for _, parse in _parse_nodes(nodes, roster) if parse]
    are_all_dates = all(_DATE_AND_TIME.fullmatch(parse.file_id) for parse in parses)
    return any(parse.is_late for parse in parses) or (len(parses) > len(nodes) / 2 and not are_all_dates)


def _split_download(nodes: list[FileNode], roster: Roster | None) -> tuple[list[Upload], list[FileNode]]:
    uploads: dict[tuple[str, str], Upload] = {}  # The key has the name, so that a wrong parse cannot merge two owners.
    unassigned = []
    for node, parse in _parse_nodes(nodes, roster):
        if not parse:
            unassigned.append(node)
            continue
        id = f"{parse.name or 'anon'}_{parse.user.removeprefix('anon_')}"
        names = [parse.name] if parse.name else []
        keys = [] if parse.is_anonymous else make_keys({"canvas": parse.user})
        upload = uploads.setdefault((parse.name, parse.user), Upload(id, names=names, keys=keys))
        upload.late |= parse.is_late
        if parse.attachment:
            upload.canvas_file_id = parse.file_id
        upload.nodes.append(replace(node, name=parse.file))
    return list(uploads.values()), unassigned


def name_anonymous_report(submission: Submission) -> str:
    """Return the file name under which Canvas accepts the report on `submission`, or "" if it is not anonymous."""
    return f"{submission.canvas_file_id}_report.html" if submission.canvas_file_id.startswith("anon_") else ""


class CanvasGradebook(Gradebook):
    """The gradebook of a whole course, with a column `Title (id)` for each assignment."""

    KEY_KIND = "canvas"
    DESCRIPTION = "a Canvas gradebook, which has the columns `ID` and `Section`"
    COLUMNS = ("student", "id", "section")
    DELIMITERS = ",;"

    @staticmethod
    @override
    def detect_sheet(sheet: Sheet) -> bool:
        return sheet.find_column("id") is not None and sheet.find_column("section") is not None

    @classmethod
    @override
    def from_sheet(cls, sheet: Sheet, titles: Collection[str], column: str | None) -> Self:
        score_column = _find_score_column(sheet, titles, column)
        columns = find_columns(sheet) | {"canvas": sheet.require_column("id")}
        maximum, people = None, []
        for row in sheet.rows:
            person = read_person(row, columns, email=find_email(row))
            id = person.get_id("canvas")
            if "pointspossible" in map(normalize_header, row.cells):
                maximum = sheet.parse_number(row, score_column)
            elif id and not id.isdecimal():
                cause = f"`{id}` is not a Canvas id. Download the gradebook again, and do not edit it."
                raise sheet.make_error(row, cause)
            elif person.is_student and (id or person.name):
                people.append(person)
        return cls(sheet, score_column, maximum, Roster(people))

    @override
    def name_report(self, submission: Submission, student: Person, owners: list[Person]) -> str:
        """Canvas reads the first two numbers as a user and an attachment, and skips the file unless they match."""
        name = "".join(re.findall(r"[^\W\d_]+", student.name))[:60].lower()
        if name in ("", "anon"):
            name = "student"
        file_id, user_id = submission.canvas_file_id, student.get_id("canvas")
        if file_id.partition("_")[0] != user_id:
            file_id = user_id or f"row{student.row}"
        return name_anonymous_report(submission) or f"{name}_{file_id}_report.html"


def _find_score_column(sheet: Sheet, titles: Collection[str], requested: str | None) -> int:
    """Return the column whose id or title is `requested`, or by default whose title is one of `titles`."""
    matches = (ASSIGNMENT_HEADER_PATTERN.fullmatch(cell.strip()) for cell in sheet.header.cells)
    headers = {column: match for column, match in enumerate(matches) if match}
    titles = [requested] if requested else titles
    names = set(map(normalize_header, titles)) - {""}
    columns = [column for column, match in headers.items() if requested in (match["id"], match[0])] or [
        column for column, match in headers.items() if names & {normalize_title(match[0]), normalize_header(match[0])}
    ]
    if len(columns) == 1:
        return columns[0]
    cause = "several columns are" if columns else "no column is"
    choices = "; ".join(headers[column][0] for column in columns or headers)
    advice = f"Give --column the title or number of one of these: {choices}."
    if not headers:
        advice = "Publish the assignment and export it again."
    raise CommandError(f"{sheet.path}: {cause} called `{'` or `'.join(titles)}`. {advice}")


FORMAT = LmsFormat(_detect_download, _split_download, CanvasGradebook)
