"""The late policy, and the records of free late days."""

from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from rlgrade.model.record import Count, Points, Record, TomlTable, validate_condition
from rlgrade.text import format_count
from rlgrade.times import format_time, parse_time, parse_time_zone


class LatePolicy(TomlTable, dict=True):
    """The deadline and the late penalty, which is deducted from the regular points and then from extra credit."""

    due: Any
    """The deadline, as a TOML date or time, or as text. That whole minute is on time, and a date alone means 23:59."""
    zone: str
    """The time zone of `due`, such as "America/New_York" or "UTC". Days are counted by its clock."""
    percent: Annotated[float, Meta(ge=0, le=100)] | None = None
    """The penalty for each period that has begun, as a percentage. Give either this or `points`."""
    points: Points | None = None
    """The penalty for each period that has begun, in points."""
    per: Literal["day", "hour", "once"] = "day"
    """The length of a period, or "once" for a single penalty."""
    of: Literal["total", "earned"] = "total"
    """What `percent` is a percentage of: the "total" of the regular items, or the points "earned"."""
    max_penalty: Points | None = field(default=None, name="most")
    """The largest penalty, in the unit of `percent` or `points`."""
    grace_minutes: Annotated[int, Meta(ge=0, le=100_000)] = 0
    """The minutes by which the deadline and the start of each period are postponed."""
    zero_after_days: Annotated[int, Meta(ge=0)] | None = None
    """A submission that is more than this many days late earns nothing."""
    free_days: Annotated[int, Meta(ge=0, le=365)] = 0
    """Each student's free late days, shared by all assignments that set this key, which must give the same number.
    Each moves the deadline by one day, and they are spent automatically in the order of the deadlines."""
    max_free_days: Count | None = None
    """The most free late days that this assignment can use."""

    def __post_init__(self) -> None:
        has_one_unit = (self.percent is None) != (self.points is None)
        validate_condition(has_one_unit, "[late] needs exactly one of `percent` and `points`")
        validate_condition(self.of == "total" or self.points is None, "`of` goes with `percent`, not with `points`")
        validate_condition(self.free_days or not self.max_free_days, "`max_free_days` goes with `free_days`")
        _ = self.deadline  # Raises ValueError for an invalid `due` or `zone`.

    @cached_property
    def deadline(self) -> datetime:
        return parse_time(str(self.due), parse_time_zone(self.zone))

    def count_free_days_used(self, days_late: int, remaining: int) -> int:
        """Return how many of the `remaining` free days cover `days_late`: none, if the score would still be zero."""
        used = min(days_late, remaining, self.max_free_days or remaining)
        if self.zero_after_days is not None and days_late - used > self.zero_after_days:
            return 0
        return used

    def __str__(self) -> str:
        """Return the policy as the handout states it."""
        if not self.free_days:
            return self._describe_penalty()
        limit = f", and can use at most {self.max_free_days} on this assignment" if self.max_free_days else ""
        return (
            f"{self._describe_penalty()} You have {format_count(self.free_days, 'free late day')} "
            f"for the whole course{limit}. "
            "Each moves your deadline by one day. They are spent for you, in the order of the assignments' deadlines. "
            "A team can use as many as the member with the fewest has left, and every member spends them."
        )

    def _describe_penalty(self) -> str:
        grace = f", with {self.grace_minutes} minutes of grace" if self.grace_minutes else ""
        deadline = f"Due {format_time(self.deadline)}{grace}."
        if self.zero_after_days == 0:
            return f"{deadline} Late work earns nothing."
        unit = "%" if self.points is None else " points"
        penalty = "1 point" if self.points == 1 else f"{self.points or self.percent or 0:g}{unit}"
        if self.points is None:
            penalty += " of the total" if self.of == "total" else " of what it earns"
        if self.per != "once":
            penalty += f" for each {self.per} begun"
        if self.max_penalty is not None:
            penalty += f", at most {self.max_penalty:g}{unit}"
        text = f"{deadline} Late work loses {penalty}."
        if self.zero_after_days:
            text += f" Work more than {format_count(self.zero_after_days, 'day')} late earns nothing."
        return text


class Author(Record):
    """The identifiers that match one student across LMS downloads."""

    keys: list[str]  # Stable identifiers, each prefixed with its kind.
    aliases: list[str]  # Names, which are used if two downloads share no kind of key.


class FreeDayBalance(Record):
    """The free late days that a submission's authors have after the earlier assignments."""

    authors: list[Author]
    remaining: int = field(name="left")
    uncertainty: str = field(default="", name="doubt")  # Why `remaining` may be too high.


class SubmissionLateness(Record):
    """The lateness of one submission, as the course's other assignments read it."""

    authors: list[Author]
    days_late: int  # After any extension, and before any free days.
    is_uncertain: bool = field(default=False, name="is_in_doubt")  # The submission time is unknown.


class LateDayUsage(Record):
    """The free late days that one submission uses."""

    late: int
    """The number of days begun after the deadline or extension."""
    used: int
    """The number of free late days that cover them."""
    remaining: int | None = field(name="left")
    """The number of free late days that remain afterwards, or null if that is unknown."""
