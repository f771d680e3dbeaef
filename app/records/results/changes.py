"""The feed of changed visits.

Numbers that writers drew would come to light out of order, as their transactions end, and a reader
would skip the late ones. So a writer only blanks the visit's number, and readers take turns to
number what has been committed.
"""

import datetime as dt
import re
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import BigInteger, select, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from app.records.database import Database
from app.records.locks import lock
from app.records.tables import Base, VisitRow
from app.screening.findings import Urgency
from app.screening.recommendation import Recommendation
from app.screening.refusal import Refusal
from app.screening.review import FellowEye, State
from app.screening.surroundings import Origin

_END = "end"


class BookmarkRow(Base):
    """A place in a site's feed: its end, or how far an outbox has read."""

    __tablename__ = "bookmarks"

    site: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    position: Mapped[int] = mapped_column(BigInteger)
    terms: Mapped[str]
    """The settings under which it read. Under others, it starts again."""


@dataclass(frozen=True)
class Change:
    eye_id: str
    patient_id: str | None
    date: dt.date
    recommendation: Recommendation | None
    """This eye's. Null once the visit is empty."""
    state: State
    urgency: Urgency | None
    fellow_eye: FellowEye | None
    history: bool
    clinic: str | None


@dataclass(frozen=True)
class Changes:
    changes: list[Change]
    next: str


def number_changes(database: Database, site: str, limit: int) -> None:
    """Call it before reading. A visit that a writer holds is left for the next time."""
    waiting = select(VisitRow.id).filter_by(site=site, change_number=None)
    waiting = waiting.order_by(VisitRow.change_number)
    with database.reading() as session:
        if session.scalar(waiting.limit(1)) is None:
            return
    with database.writing() as session:
        lock(session, f"changes of {site}")
        free = waiting.limit(limit).with_for_update(skip_locked=True, key_share=True)
        if ids := sorted(session.scalars(free)):
            end = session.get(BookmarkRow, (site, _END))
            # From the clock, so that a cursor skips nothing after a backup is restored either.
            first = max(end.position + 1 if end else 0, time.time_ns() // 1000)
            numbers = [{"id": id_, "change_number": n} for n, id_ in enumerate(ids, first)]
            session.execute(update(VisitRow), numbers)
            session.merge(BookmarkRow(site=site, name=_END, position=first + len(ids), terms=""))


def changed_visits(session: Session, site: str, after: int, limit: int) -> Sequence[VisitRow]:
    newer = select(VisitRow).where(VisitRow.site == site, VisitRow.change_number > after)
    return session.scalars(newer.order_by(VisitRow.change_number).limit(limit)).all()


def read_changes(session: Session, site: str, after: int, limit: int) -> Changes:
    visits = changed_visits(session, site, after, limit)
    last = visits[-1].change_number if visits else None
    return Changes(list(map(_change, visits)), _cursor(site, last or after))


def position_of(site: str, cursor: str) -> int:
    if not cursor:
        return 0
    number = re.match("[0-9]{1,18}", cursor)
    if number is None or _cursor(site, int(number[0])) != cursor:
        raise Refusal(
            "invalid_request",
            f"after: {cursor[:60]!r} is no cursor of this site. Give the `next` of an earlier "
            "answer, or leave it out to start from the beginning.",
        )
    return int(number[0])


def _cursor(site: str, position: int) -> str:
    """With a check, since a mistyped one or another site's would skip changes."""
    return f"{position}-{zlib.crc32(f'{site} {position}'.encode()):08x}"


def _change(visit: VisitRow) -> Change:
    patient = visit.eye.identity.patient
    return Change(
        eye_id=visit.eye.eye_id,
        patient_id=patient.id if patient else None,
        date=visit.date,
        recommendation=None if visit.state is State.EMPTY else visit.recommendation,
        state=visit.state,
        urgency=visit.urgency,
        fellow_eye=visit.around.fellow_eye if visit.around else None,
        history=visit.origin is not Origin.UPLOAD,
        clinic=visit.clinic,
    )
