"""A submission's deadline and submission time, from a Moodle worksheet.

The worksheet's times are in the downloader's time zone, which it does not name. Its Status column counts lateness
from each student's own deadline, truncated to two units.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from rlgrade.lms.roster import Person, Roster
from rlgrade.model.late import LatePolicy
from rlgrade.model.submission import Submission
from rlgrade.scoring.late import get_late_window
from rlgrade.times import parse_time


class WorksheetTimes:
    """The times in `roster`, shifted so that its class-wide due date is the deadline of `late`."""

    def __init__(self, roster: Roster, late: LatePolicy | None) -> None:
        self._deadline = late.deadline if late else None
        self._offset = timedelta()
        if late:
            due_dates = filter(None, map(self._parse_time, sorted({person.due for person in roster.people})))
            offsets = [late.deadline.replace(second=0) - due for due in due_dates]
            self._offset = min(offsets, key=abs, default=timedelta())  # The other due dates are overrides.

    def add_timing(self, submission: Submission, submitters: Sequence[Person], authors: Sequence[Person]) -> Submission:
        """Return `submission` with the timing of `submitters`, under the latest deadline of any of its `authors`."""
        person = min(submitters, key=lambda member: (member.late_by or timedelta(), -self._get_due_timestamp(member)))
        due = self._get_personal_deadline(person)
        if not person.late_by:
            return replace(submission, due=due)
        if person.is_reopened:  # Its row describes the new, empty attempt.
            return replace(submission, late=True, due=due)
        origin, modified = due or self._deadline, self._parse_time(person.modified)
        if origin and modified:
            earliest, latest = get_late_window(origin, person.late_by)
            if earliest.replace(second=0) <= modified <= latest:
                due = self._get_personal_deadline(max([person, *authors], key=self._get_due_timestamp))
                submission = replace(submission, submitted=modified)
        return replace(submission, late=True, late_by=person.late_by, due=due)

    def _get_personal_deadline(self, person: Person) -> datetime | None:
        """Return the end of `person`'s extension or their overridden due date, or None if they have neither."""
        due = self._parse_time(person.extension or person.due)
        if due and self._deadline and due != self._deadline.astimezone(UTC).replace(second=0):
            return due
        return None

    def _get_due_timestamp(self, person: Person) -> float:
        due = self._get_personal_deadline(person) or self._deadline
        return due.timestamp() if due else 0

    def _parse_time(self, text: str) -> datetime | None:
        if not (text and self._deadline and self._deadline.tzinfo):
            return None
        try:
            return parse_time(text, self._deadline.tzinfo).astimezone(UTC) + self._offset
        except ValueError:
            return None
