"""Parsing and formatting deadlines and submission times."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_FORMAT_ADVICE = "Write it as 2027-03-14 23:59"


def parse_time_zone(name: str) -> ZoneInfo:
    """Return the zone `name`, which must be a region or UTC: a zone such as `EST` has no daylight saving time."""
    if "/" in name or name == "UTC":
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return ZoneInfo(name)
    raise ValueError(f'`{name}` is not a time zone. Name a region, as in "America/New_York", or write "UTC"')


def parse_time(text: str, zone: tzinfo) -> datetime:
    """Parse `text` as a time in `zone`, unless it has a UTC offset. A date without a time means 23:59."""
    from dateutil import parser  # A kit installs it only if the assignment has a deadline.

    def resolve_zone(name: str | None, offset_seconds: int | None) -> tzinfo | int | None:
        # Abbreviations are ambiguous, and so is the sign in `GMT+2`.
        if name not in (None, "UTC", "GMT", "Z") or re.search("(?:UTC|GMT) ?[-+]", text):
            raise ValueError
        return UTC if name else offset_seconds

    # Two parses with different defaults disagree on exactly the fields that `text` leaves ambiguous.
    is_year_first = bool(re.match(r"\d{4}", text))
    is_dotted = bool(re.match(r"\d\d?\.\d\d?\.", text))
    try:
        first = parser.parse(text, default=datetime(2000, 1, 1, 0), dayfirst=is_dotted, tzinfos=resolve_zone)
        second = parser.parse(text, default=datetime(2004, 3, 2, 1), dayfirst=not is_year_first, tzinfos=resolve_zone)
        first.utcoffset()  # Raises if the offset is a day or more.
    except (ValueError, OverflowError):
        raise ValueError(f"`{text}` is not a date and time. {_FORMAT_ADVICE}") from None
    if first.date() != second.date() or not 1999 < first.year < 2200:
        raise ValueError(f"`{text}` does not determine the year, month and day. {_FORMAT_ADVICE}")
    return localize_time(first if first.hour == second.hour else first.replace(hour=23, minute=59), zone)


def localize_time(time: datetime, zone: tzinfo) -> datetime:
    """Return `time` in `zone`. A naive `time` is interpreted as a local time there."""
    if time.tzinfo:
        return time.astimezone(zone)
    # A local time is ambiguous when daylight saving time ends. The later instant counts.
    return max((time.replace(tzinfo=zone, fold=fold) for fold in (0, 1)), key=datetime.timestamp)


def format_time(time: datetime) -> str:
    """Format `time` to the minute, with its zone."""
    return time.strftime("%Y-%m-%d %H:%M %Z")
