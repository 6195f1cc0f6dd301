"""The base class of the gradebooks that `grade export` fills in."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from rlgrade.errors import CommandError
from rlgrade.lms.roster import Person, Roster, list_possible_keys
from rlgrade.model.results import Result
from rlgrade.model.submission import Submission
from rlgrade.sheets import Sheet, SheetRow, normalize_header

ASSIGNMENT_HEADER_PATTERN = re.compile(r"(?P<title>.*?)\s*\((?P<id>\d+)\)", re.DOTALL)


class UnknownRecipientError(Exception):
    """No file name is certain to deliver a report only to its owners. The message gives the cause."""


@dataclass(frozen=True)
class Gradebook(ABC):
    """A CSV file that the instructor downloaded from an LMS, with one row for each student."""

    KEY_KIND: ClassVar[str]  # The kind of key in `Submission.keys` that holds this LMS's ids.
    DESCRIPTION: ClassVar[str]  # How an instructor recognizes the file.
    COLUMNS: ClassVar[tuple[str, ...]]  # Names by which the header row is found.
    DELIMITERS: ClassVar[str] = ","  # Those that the LMS can import.
    ENFORCES_MAXIMUM: ClassVar[bool] = False  # The LMS ignores a score above the maximum.
    UPLOAD_ADVICE: ClassVar[str] = ""

    sheet: Sheet
    column: int  # The assignment's scores.
    maximum: float | None
    roster: Roster

    @staticmethod
    @abstractmethod
    def detect_sheet(sheet: Sheet) -> bool:
        """Return whether `sheet` has this format."""

    @classmethod
    @abstractmethod
    def from_sheet(cls, sheet: Sheet, titles: Collection[str], column: str | None) -> Self:
        """Parse `sheet`. The assignment's column is `column` if provided, or else has one of `titles`."""

    @abstractmethod
    def name_report(self, submission: Submission, student: Person, owners: list[Person]) -> str:
        """Return the path in a feedback zip that delivers the report on `submission` to `student`.

        Raises UnknownRecipientError if it might reach someone who is not one of `owners`.
        """

    @property
    def lms_name(self) -> str:
        """The LMS's name in messages."""
        return self.KEY_KIND.title()

    @property
    def title(self) -> str:
        """The header of the assignment's column."""
        return self.sheet.header.get_text(self.column)

    def get_row(self, person: Person) -> SheetRow:
        """Return the row of `person`."""
        return self.sheet.all_rows[person.row - 1]

    def match_results(self, results: Sequence[Result]) -> dict[Person, list[Result]]:
        """Return those of `results` that belong to each student, by identifier. A name is never sufficient."""
        matches: dict[Person, list[Result]] = {}
        for result in results:
            for person in dict.fromkeys(self._find_by_lms_id(result) + self._find_by_other_ids(result)):
                matches.setdefault(person, []).append(result)
        if not matches:
            raise CommandError(
                f"No student in {self.sheet.path} matches a submission by id, student number, login or e-mail address. "
                f"If it is the right course, grade again with --roster {self.sheet.path}."
            )
        return matches

    def get_import_warning(self) -> str:
        """Return a warning if a spreadsheet has saved the file in a dialect that the LMS rejects, or else ""."""
        sheet = self.sheet
        if sheet.encoding.startswith("utf-8") and sheet.header.number == 1 and sheet.delimiter in self.DELIMITERS:
            return ""
        return (
            f"{self.lms_name} expects UTF-8 with commas and the header in row 1, which {sheet.path.name} is not. "
            "If the import fails, download it again and export without opening it."
        )

    def _list_lms_keys(self, result: Result) -> list[str]:
        return [key for key in result.keys if key.startswith(f"{self.KEY_KIND}:")]

    def _find_by_lms_id(self, result: Result) -> list[Person]:
        return self.roster.find_by_keys(self._list_lms_keys(result))

    def _find_by_other_ids(self, result: Result) -> list[Person]:
        """Find authors who have no id of this LMS by student number, login or address, which `result.id` may be."""
        if len(self._list_lms_keys(result)) >= max(1, len(result.names)):
            return []
        is_disputed = any(flag.kind == "roster" for flag in result.flags)
        keys = result.keys if result.keys or is_disputed else list_possible_keys([result.id])
        people = []
        for key in keys:
            owners = self.roster.find_by_keys([key])
            if len({owner.get_id(self.KEY_KIND) for owner in owners}) == 1:
                people += owners
        return people


def normalize_title(header: str) -> str:
    """Return the normalized column name `header` without a trailing assignment id in parentheses."""
    match = ASSIGNMENT_HEADER_PATTERN.fullmatch(header)
    return normalize_header(match["title"] if match else header)


def find_email(row: SheetRow) -> str:
    """Return the first address in `row`, or "". Its column may have a translated name, or be the login."""
    return next((cell for cell in row.cells if re.fullmatch(r"\s*[^\s@]+@[^\s@]+\s*", cell)), "")
