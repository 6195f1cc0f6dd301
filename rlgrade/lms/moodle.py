"""Moodle's download, grading worksheet and feedback upload.

A download names each directory or file `<name>_<id>_assignsubmission_file[_<file name>]`. The id is a group id in a
team assignment, and otherwise a participant id. The two ranges overlap, so an id alone never identifies a student.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Self, override

from rlgrade.errors import CommandError
from rlgrade.lms.gradebook import Gradebook, UnknownRecipientError, find_email
from rlgrade.lms.roster import Person, Roster, find_columns, list_spellings, make_keys, read_person
from rlgrade.lms.upload import LmsFormat, Upload, list_contents, make_slug
from rlgrade.model.results import Result
from rlgrade.model.submission import MoodleSource, Submission
from rlgrade.sheets import Sheet, normalize_header
from rlgrade.submissions.tree import FileNode

_ENTRY_NAME = re.compile(r"(?P<name>.+?)(?:_(?P<id>\d+))?_assignsubmission_[a-z]+(?:_(?P<file>.*))?")
_PARTICIPANT = re.compile(r"\D+(\d+)")
_MAXIMUM_GRADE = re.compile(r"\d+[.,]\d\d+")


def _detect_download(nodes: list[FileNode], roster: Roster | None) -> bool:
    return any(_ENTRY_NAME.fullmatch(node.name) for node in nodes)


def _split_download(nodes: list[FileNode], roster: Roster | None) -> tuple[list[Upload], list[FileNode]]:
    uploads: dict[str, Upload] = {}
    unassigned = []
    for node in nodes:
        match = _ENTRY_NAME.fullmatch(node.name)
        if not match:
            unassigned.append(node)
            continue
        source = MoodleSource(match["name"], match["id"] or "")
        id = "_".join(filter(None, (make_slug(source.name), source.id)))
        keys = make_keys({"moodle": source.id})
        upload = uploads.setdefault(id, Upload(id, names=[source.name], keys=keys, moodle=source))
        upload.nodes += [replace(node, name=match["file"])] if match["file"] else list_contents(node)
    return list(uploads.values()), unassigned


class MoodleWorksheet(Gradebook):
    """The offline grading worksheet of one assignment, in any language."""

    KEY_KIND = "moodle"
    DESCRIPTION = "a Moodle grading worksheet, whose rows begin like `Participant 123`"
    COLUMNS = ("identifier", "full name", "grade", "maximum grade")
    ENFORCES_MAXIMUM = True
    UPLOAD_ADVICE = "Upload the worksheet before the reports. In the other order, Moodle imports no grade."

    @staticmethod
    @override
    def detect_sheet(sheet: Sheet) -> bool:
        identifier = sheet.find_column("identifier")
        if identifier is None and sheet.find_column("section") is not None:  # A name can end in a digit, too.
            return False
        has_participant = sheet.rows and _PARTICIPANT.fullmatch(sheet.rows[0].get_text(identifier or 0))
        return bool(has_participant) and len(sheet.header.cells) > 3

    @classmethod
    @override
    def from_sheet(cls, sheet: Sheet, titles: Collection[str], column: str | None) -> Self:
        score_column, maximum_column = _find_score_columns(sheet, column)
        columns, identifier = find_columns(sheet), sheet.find_column("identifier")
        if identifier is None:  # The headers are translated, so only their order is known.
            columns |= {"name": 1, "first": None, "last": None}
        elif columns["name"] is None:  # Anonymous grading.
            columns["name"] = identifier
        people = []
        for row in sheet.rows:
            label = row.get_text(identifier or 0)
            participant = _PARTICIPANT.fullmatch(label)
            if not participant:
                raise sheet.make_error(row, f"`{label}` is not an identifier like `Participant 123`.")
            people.append(read_person(row, columns, moodle=participant[1], email=find_email(row)))
        maxima = [sheet.parse_number(row, maximum_column) for row in sheet.rows]
        if len(set(maxima)) != 1 or not maxima[0]:
            header = sheet.header.get_text(maximum_column)
            raise CommandError(f"{sheet.path}: `{header}` must be the same number of points in every row.")
        return cls(sheet, score_column, maxima[0], Roster(people))

    @override
    def match_results(self, results: Sequence[Result]) -> dict[Person, list[Result]]:
        numbered = [result for result in results if self._list_lms_keys(result)]
        keys = (key for result in numbered for key in self._list_lms_keys(result))
        if numbered and not (self.roster.find_by_keys(keys) or any(map(self._find_by_lms_id, numbered))):
            raise CommandError(
                f"{self.sheet.path} has none of this download's participant numbers, so it is another assignment's "
                "worksheet. Download the worksheet from the assignment that was graded."
            )
        return super().match_results(results)

    @override
    def _find_by_lms_id(self, result: Result) -> list[Person]:
        keys, people = self._list_lms_keys(result), super()._find_by_lms_id(result)
        if result.names and len(keys) <= 1 and (keys or not result.keys):  # The id may be a group's.
            group = self.roster.find_group(result.names[0])
            return group or [person for person in people if self._is_name_consistent(person, result)]
        return people

    def _is_name_consistent(self, person: Person, result: Result) -> bool:
        """Return whether `result` has the name of `person`. A roster or anonymous grading replaces the name."""
        name, id = result.names[0], person.get_id("moodle")
        is_anonymous = id == name or normalize_header(name + id) in map(normalize_header, self.get_row(person).cells)
        return len(result.keys) > 1 or is_anonymous or bool(list_spellings(name) & list_spellings(person.name))

    @override
    def name_report(self, submission: Submission, student: Person, owners: list[Person]) -> str:
        """Only the download has group ids, and the id that it used is right for both kinds of assignment."""
        source, participant_id = submission.moodle, student.get_id("moodle")
        members = self.roster.find_group(source.name) if source else []
        if source and (members or source.is_group):
            if not source.id:
                raise UnknownRecipientError(f'"{source.name}" has no group id.')
            if not set(members) <= set(owners):
                raise UnknownRecipientError(f'"{source.name}" has members in the worksheet who do not get this score.')
            if members and student not in members:
                raise UnknownRecipientError(f'not in "{source.name}".')
            return _format_report_path(source.name, source.id)
        if source and source.id == participant_id:
            return _format_report_path(source.name, source.id)
        if self.sheet.find_column("identifier") is None:  # A translated Group column cannot be recognized.
            raise UnknownRecipientError("only an English worksheet shows whether this is a team assignment.")
        if self.sheet.find_column("group") is not None:
            advice = "Grade Moodle's own download with the worksheet as --roster."
            raise UnknownRecipientError(f"the group id is not known. {advice}")
        return _format_report_path(student.name, participant_id)


def _find_score_columns(sheet: Sheet, requested: str | None) -> tuple[int, int]:
    """Return the columns of the grade and its maximum. In every language, the maximum is next and is constant."""
    score_column, maximum_column = sheet.find_column(requested or "grade"), sheet.find_column("maximum grade")
    if maximum_column is None:
        if score_column is not None and sheet.find_column("scale") is None:
            maximum_column = score_column + 1
        for column in range(len(sheet.header.cells)):
            values = {row.get_text(column) for row in sheet.rows}
            if len(values) == 1 and _MAXIMUM_GRADE.fullmatch(values.pop()):
                maximum_column = column
        if maximum_column and not requested:
            score_column = maximum_column - 1
    if maximum_column is None or score_column is None:
        raise CommandError(
            f"{sheet.path} has no column `{requested or 'Grade'}` with a maximum in points beside it. "
            "If the assignment uses a scale, change it to points. Otherwise name the column with --column."
        )
    return score_column, maximum_column


def _format_report_path(name: str, id: str) -> str:
    label = " ".join(re.findall(r"[^\W_]+", name))[:60] or "student"  # Moodle splits the name at underscores.
    return f"{label}_{id}_assignsubmission_file_/report.html"


FORMAT = LmsFormat(_detect_download, _split_download, MoodleWorksheet)
