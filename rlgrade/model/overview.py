"""The data that the class page shows besides the results. It is for staff only."""

from msgspec import field

from rlgrade.model.record import Record


class Symptom(Record):
    """One way of failing an item, which other submissions may share."""

    group: str  # The key that is shared by all submissions that fail in this way.
    item: str
    title: str  # Of the check, or of the training finding.
    detail: str
    check: str = ""
    line: str = ""  # The student's source line, if it is known.


class StaffNotes(Record):
    """The class page's data on one submission."""

    symptoms: list[Symptom] = []
    is_late: bool = field(default=False, name="late")
    awaits_training: bool = False


class SimilarGroup(Record):
    """Submissions whose code is similar."""

    anchor: str  # The group's HTML id in similar.html.
    assignment: str
    ids: list[str]
    identical: bool


class SimilaritySummary(Record):
    """The latest result of `grade similar`."""

    groups: list[SimilarGroup]
    compared: dict[str, str]  # By submission id: a hash of the code that was compared.
