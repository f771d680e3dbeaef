"""Visits in the order that a clinician should take them.

Each state and priority is one stretch of an index. A page reads at most a page's worth from each,
so its cost does not grow with the number of visits.
"""

import datetime as dt
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import compress
from typing import NamedTuple

from sqlalchemy import ColumnElement, bindparam, exists, func, or_, select, tuple_
from sqlalchemy.orm import Session

from app.records.tables import EyeRow, VisitRow
from app.records.visits.reports import visit_reports
from app.screening.identity import folded
from app.screening.priority import RANKS, Rank
from app.screening.recommendation import Recommendation
from app.screening.refusal import Refusal
from app.screening.report import Report
from app.screening.review import State

MAX_MATCHES = 200
"""A search looks at this many eyes."""


class Show(StrEnum):
    OPEN = "open"
    REVIEWED = "reviewed"
    ALL = "all"


_STATES = {
    Show.OPEN: (State.OPEN, State.RETAKE, State.RECALLED),
    Show.REVIEWED: (State.REVIEWED, State.RECALLED),
    Show.ALL: tuple(State),
}
_SETTLED = (State.CLEARED, State.REVIEWED)
_RANKS_IN_USE = select(
    *(
        exists().where(
            VisitRow.site == bindparam("site"),
            VisitRow.state.in_(list(State)),
            VisitRow.priority == priority,
        )
        for priority in RANKS
    )
)


@dataclass(frozen=True)
class Selection:
    site: str
    today: dt.date
    show: Show = Show.OPEN
    recommendation: Recommendation | None = None
    since: dt.date | None = None
    until: dt.date | None = None
    search: str | None = None
    """The start of an eye's or a patient's id."""
    after: str | None = None
    clinic: str | None = None


@dataclass(frozen=True)
class Page:
    visits: tuple[Report, ...]
    next: str | None
    """Give it as `after` for the next page. Null on the last."""
    search_too_broad: bool
    """More eyes match than were looked at."""


class Place(NamedTuple):
    """Where a visit stands. The index holds all of it, so finding one reads no row."""

    priority: int
    date: dt.date
    visit_id: int

    def __str__(self) -> str:
        return f"{self.priority}_{self.date}_{self.visit_id}"


def read_page(session: Session, selection: Selection, size: int) -> Page:
    places, too_broad = read_places(session, selection, size + 1)
    after = str(places[size - 1]) if len(places) > size else None
    reports = reports_by_id(session, [place.visit_id for place in places[:size]])
    return Page(tuple(reports.values()), after, too_broad)


def reports_by_id(session: Session, ids: Sequence[int]) -> dict[int, Report]:
    """In the order given."""
    rows = {row.id: row for row in session.scalars(select(VisitRow).where(VisitRow.id.in_(ids)))}
    return dict(zip(ids, visit_reports(session, [rows[each] for each in ids]), strict=True))


def read_places(
    session: Session, selection: Selection, limit: int, among: Collection[int] | None = None
) -> tuple[list[Place], bool]:
    """In order, and whether the search was too broad. `among` narrows it to those visits' ids."""
    eyes = _matching_eyes(session, selection.site, selection.search) if selection.search else None
    few: list[ColumnElement[bool]] = []
    if eyes is not None:
        few.append(VisitRow.eye_pk.in_(eyes[:MAX_MATCHES]))
    if among is not None:
        few.append(VisitRow.id.in_(among))
    if selection.after:
        _parse_cursor(selection.after)
    places: list[Place] = []
    for rank in _ranks_in_use(session, selection.site):
        if len(places) < limit and selection.recommendation in (None, rank.recommendation):
            places += _of_rank(session, selection, few, rank, limit - len(places))
    return places, len(eyes or ()) > MAX_MATCHES


def read_all(reading: Callable[[], Session], selection: Selection) -> Iterator[Page]:
    """Each page in a session of its own, so that a slow download holds no snapshot open."""
    while True:
        with reading() as session:
            page = read_page(session, selection, 200)
        yield page
        if page.next is None:
            return
        selection = replace(selection, after=page.next)


def backlog(
    session: Session, site: str, today: dt.date
) -> dict[Recommendation, tuple[int, dt.date]]:
    """How many visits are open, and the day of the oldest, or else today."""
    found = dict.fromkeys(Recommendation, (0, today))
    stretches = (
        select(VisitRow.priority, func.count(), func.min(VisitRow.date))
        .where(VisitRow.site == site, (VisitRow.state != State.RETAKE) | (VisitRow.date < today))
        .group_by(VisitRow.state, VisitRow.priority)
    )
    alone = VisitRow.priority.in_([rank.priority for rank in RANKS.values() if rank.alone])
    for priority, visits, day in (
        *session.execute(stretches.where(VisitRow.state.in_(_STATES[Show.OPEN]))),
        *session.execute(stretches.where(VisitRow.state.in_(_SETTLED), alone)),
    ):
        recommendation = RANKS[priority].recommendation
        count, oldest = found[recommendation]
        found[recommendation] = count + visits, min(oldest, day)
    del found[Recommendation.NO_REFERRAL]
    return found


def _ranks_in_use(session: Session, site: str) -> list[Rank]:
    used = session.execute(_RANKS_IN_USE, {"site": site}).one()
    return list(compress(RANKS.values(), used))


def _states(show: Show, rank: Rank) -> tuple[State, ...]:
    return _SETTLED if show is Show.OPEN and rank.alone else _STATES[show]


def _of_rank(
    session: Session, selection: Selection, few: list[ColumnElement[bool]], rank: Rank, limit: int
) -> list[Place]:
    """Open visits come oldest first, since they have waited longest. Others come newest first."""
    oldest_first, priority = selection.show is Show.OPEN, rank.priority
    since, until = selection.since or dt.date.min, selection.until or dt.date.max
    # The site is left out where it can be, so that the database starts from the few that match.
    where = few or [VisitRow.site == selection.site]
    query = (
        select(VisitRow.date, VisitRow.id).where(*where, VisitRow.priority == priority).limit(limit)
    )
    if selection.clinic:
        query = query.where(VisitRow.clinic == selection.clinic)
    if selection.after:
        reached, day, visit_id = _parse_cursor(selection.after)
        if priority < reached:
            return []
        if priority == reached:
            place, cursor = tuple_(VisitRow.date, VisitRow.id), (day, visit_id)
            query = query.where(place > cursor if oldest_first else place < cursor)
            since, until = (max(since, day), until) if oldest_first else (since, min(until, day))
    order = [column if oldest_first else column.desc() for column in (VisitRow.date, VisitRow.id)]
    stretches = []
    for state in _states(selection.show, rank):
        if selection.recommendation and state is State.EMPTY:
            continue
        photographers_day = selection.show is Show.OPEN and state is State.RETAKE
        last = min(until, selection.today - dt.timedelta(1)) if photographers_day else until
        stretches.append((VisitRow.state == state) & VisitRow.date.between(since, last))
    found: list[tuple[dt.date, int]] = []
    for stretch in [or_(*stretches)] if few else stretches:
        rows = session.execute(query.where(stretch).order_by(*order)).all()
        found += [(day, visit_id) for day, visit_id in rows]
    return [Place(priority, *each) for each in sorted(found, reverse=not oldest_first)[:limit]]


def _parse_cursor(text: str) -> Place:
    try:
        priority, day, visit_id = text.split("_")
        if len(visit_id) > 18:
            raise ValueError
        return Place(int(priority), dt.date.fromisoformat(day), int(visit_id))
    except ValueError:
        raise Refusal("invalid_request", "after: give the `next` of a page.") from None


def _matching_eyes(session: Session, site: str, text: str) -> list[int]:
    """Shortest id first, so that an exact match is never among those left out."""
    found: set[tuple[int, str, int]] = set()
    start = folded(text)
    for column in (EyeRow.eye_key, EyeRow.patient_key):
        following = select(column, EyeRow.id).where(EyeRow.site == site, column >= start)
        rows = session.execute(following.order_by(column).limit(MAX_MATCHES + 1))
        found |= {(len(name), name, pk) for name, pk in rows if name and name.startswith(start)}
    return list(dict.fromkeys(pk for *_, pk in sorted(found)))
