"""Parsing dates and times."""

import pytest

from rlgrade.times import format_time, parse_time, parse_time_zone

NEW_YORK = parse_time_zone("America/New_York")


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("2026-03-04", "2026-03-04 23:59 EST"),
        ("2026/03/04 17:00", "2026-03-04 17:00 EST"),
        ("04.03.2026 00:00", "2026-03-04 00:00 EST"),
        ("3/14/2026 5:00 PM", "2026-03-14 17:00 EDT"),
        ("14/03/2026", "2026-03-14 23:59 EDT"),
        ("Sunday, 1 March 2026, 11:30 PM", "2026-03-01 23:30 EST"),
        ("2026-03-04T12:00:00Z", "2026-03-04 07:00 EST"),
        ("2026-03-04 12:00 +09:00", "2026-03-03 22:00 EST"),
        ("2026-11-01 01:30", "2026-11-01 01:30 EST"),
    ],
)
def test_parse_time_accepts_common_formats(text, time):
    assert format_time(parse_time(text, NEW_YORK)) == time


@pytest.mark.parametrize(
    "text", ["3/4/2026", "March 4", "46085", "soon", "2026-03-04 12:00 IST", "2026-03-04 9:00 GMT+2"]
)
def test_parse_time_rejects_ambiguous_text(text):
    with pytest.raises(ValueError, match="Write it as 2027-03-14 23:59"):
        parse_time(text, NEW_YORK)
