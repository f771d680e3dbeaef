"""Rule 3: which of the times that come with an image says when it was taken."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import TypeAlias

from app.screening.dates import Moment, day_of, parse_moment
from app.screening.refusal import Refusal

Clue: TypeAlias = Moment | Refusal | None
"""A time, or why it cannot be read, or nothing."""

_OPTOS_STAMP = re.compile(r"(?<!\d)(\d{8})@(\d{6})(?!\d)")
_EPOCHS = {date(1969, 12, 31), *(date(year, 1, 1) for year in (1900, 1904, 1970))}
"""Databases and clocks write these for "unknown"."""
_RESETS = {date(year, 1, 1) for year in (1980, 2000, 2001)}
"""A camera's clock starts here when its battery has failed."""


@dataclass(frozen=True)
class FileTimes:
    """What a file says of itself."""

    captured: Clue = None
    edited: Moment | None = None
    """An export or a copy may have set it, years after the exposure."""
    dicom: bool = False


def when_taken(
    stated: Moment | None, in_file: FileTimes, file_name: str, named: Clue = None
) -> Moment | None:
    """The first good one of: stated, captured, named, edited. None leaves it to the door.

    `named` is what a pattern read from the name. An Optos's own stamp needs no pattern.
    """
    if stated and day_of(stated) not in _EPOCHS:
        return stated
    if not named and (stamp := _OPTOS_STAMP.search(file_name)):
        with suppress(Refusal):
            named = parse_moment("The time in the name", "".join(stamp.groups()))
    captured, by_name = _good(in_file.captured), _good(named)
    if captured and by_name and not in_file.dicom and _apart(captured, by_name) > timedelta(1):
        raise Refusal(
            "date_conflict",
            f"The file says that it was taken on {day_of(captured)}, but its name says "
            f"{day_of(by_name)}. Correct the name, or state the date.",
        )
    # An ambiguous name holds the right day, which the time of an edit may not.
    ambiguous = isinstance(named, Refusal) and named.code == "ambiguous_date"
    if moment := captured or by_name or (None if ambiguous else _good(in_file.edited)):
        return moment
    if stated:
        raise Refusal("unreadable_date", f"The date {day_of(stated)} stands for an unknown one.")
    for unreadable in (in_file.captured, named):
        if isinstance(unreadable, Refusal):
            raise Refusal(unreadable.code, unreadable.message)
    return None


def clue(read: Callable[[], Moment | None]) -> Clue:
    try:
        return read()
    except Refusal as refusal:
        return refusal.with_traceback(None)


def is_placeholder(moment: Moment) -> bool:
    return day_of(moment) in _EPOCHS | _RESETS


def _good(found: Clue) -> Moment | None:
    return found if isinstance(found, date) and not is_placeholder(found) else None


def _apart(one: Moment, other: Moment) -> timedelta:
    """On the wall clock, as a name has no offset."""
    if isinstance(one, datetime) and isinstance(other, datetime):
        return abs(one.replace(tzinfo=None) - other.replace(tzinfo=None))
    return abs(day_of(one) - day_of(other))
