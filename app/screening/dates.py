"""Rule 3: which visit an image belongs to."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo
from typing import TypeAlias

from app.screening.refusal import Refusal

Moment: TypeAlias = datetime | date
"""A day, a time on the site's clock, or a time with a UTC offset."""

CLOCK_TOLERANCE = timedelta(hours=1)
"""How far a camera's clock may run ahead, as it does when it misses a change to winter time."""

_DICOM = re.compile(r"(\d{8})(\d{2}(?:\d{2}){0,2}(?:\.\d{1,6})?(?:[+-]\d{4})?)")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.:](\d{1,2})[-/.:](\d{1,2})((?:[ T].+)?)")
_YEAR_LAST = re.compile(r"(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d{2})((?:[ T].+)?)")
_MONTH_NAMES = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")


def parse_moment(name: str, text: str) -> Moment | None:
    """Read ISO 8601, DICOM and EXIF times, and other spellings that can mean only one day."""
    if not (text := text.strip()):
        return None
    readings = {moment for iso in _as_iso(text.upper()) if (moment := _from_iso(iso))}
    if len(readings) == 1:
        return readings.pop()
    if readings:
        first, second = sorted(f"{reading:%Y-%m-%d}" for reading in readings)[:2]
        raise Refusal(
            "ambiguous_date",
            f"{name} {text!r} is ambiguous: it could be {first} or {second}. Write YYYY-MM-DD.",
        )
    raise Refusal(
        "unreadable_date",
        f"{name} {text!r} is not a date. Write it as 2026-03-25 or 2026-03-25T09:30:00+01:00.",
    )


def visit_date(taken: Moment | None, arrival: datetime, zone: tzinfo | None) -> date:
    """The day on the site's calendar. A `zone` of None is the machine's own."""
    moment = taken or arrival
    latest = (arrival + CLOCK_TOLERANCE).astimezone(zone)
    if not isinstance(moment, datetime):
        future = moment > arrival.astimezone(zone).date()
    else:
        future = moment > (latest if moment.tzinfo else latest.replace(tzinfo=None))
    if future:
        raise Refusal(
            "future_date",
            f"The image's time ({moment.isoformat()}) is in the future. "
            "Check the date, the camera's clock, and the site's time zone in the service.",
        )
    if isinstance(moment, datetime) and moment.tzinfo:
        moment = moment.astimezone(zone)
    return day_of(moment)


def day_of(moment: Moment) -> date:
    return moment.date() if isinstance(moment, datetime) else moment


def _as_iso(text: str) -> list[str]:
    """Every ISO spelling that the text could stand for."""
    if match := _DICOM.fullmatch(text):
        return ["T".join(match.groups())]
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day, time = match.groups()
        return [f"{year}-{month:0>2}-{day:0>2}{time}"]
    if match := _YEAR_LAST.fullmatch(text):
        a, b, year, time = match.groups()
        days = [(year, b, a), (year, a, b)]
        if len(year) == 2:
            days = [(f"20{year}", b, a), (f"20{year}", a, b), (f"20{a:0>2}", b, year)]
        return [f"{year}-{month:0>2}-{day:0>2}{time}" for year, month, day in days]
    for spelling in _MONTH_NAMES:
        with suppress(ValueError):
            return [datetime.strptime(text, spelling).date().isoformat()]
    return [text]


def _from_iso(text: str) -> Moment | None:
    for kind in (date, datetime):
        with suppress(ValueError):
            moment = kind.fromisoformat(text)
            # Cameras write years such as 0001 for "unknown".
            return moment if moment.year >= 1900 else None
    return None
