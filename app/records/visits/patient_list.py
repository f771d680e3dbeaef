"""The worklist with a row for each patient and day, at the place of their first eye."""

import datetime as dt
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import combinations

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.records.tables import EyeRow, VisitRow
from app.records.visits.reports import visit_reports
from app.records.visits.worklist import Selection, place_of, read_visits
from app.screening.identity import folded, implied_eyes
from app.screening.report import Report
from app.screening.review import State

MAX_COUNTED = 400
"""Visits. Counting stops there, so that a page costs the same however long the list is."""


@dataclass(frozen=True)
class PatientDay:
    patient_id: str | None
    date: dt.date
    visits: tuple[Report, ...]
    """The one that gives the row its place comes first. Its fellow need not match the filters."""
    place: str
    """Give it as `after` for the rows that follow."""


@dataclass(frozen=True)
class PatientPage:
    patients: tuple[PatientDay, ...]
    next: str | None
    remaining: int
    """Rows on this page and after it."""
    more_remain: bool
    """Counting stopped at `remaining`."""
    search_too_broad: bool


def read_patients(session: Session, selection: Selection, size: int) -> PatientPage:
    visits, too_broad = read_visits(session, selection, MAX_COUNTED + 1)
    more, visits = len(visits) > MAX_COUNTED, visits[:MAX_COUNTED]
    fellows = _fellows(session, selection.site, visits)
    order = visits
    if selection.after:
        # A patient whose other eye stands before the cursor has had their row.
        among = {each.id for visit in visits for each in (visit, *fellows[visit])}
        order, _ = read_visits(session, replace(selection, after=None), len(among), among)
    places = {visit: place for place, visit in enumerate(order)}
    firsts = [
        visit
        for visit in visits
        if not any(places.get(f, len(order)) < places.get(visit, 0) for f in fellows[visit])
    ]
    shown = [each for visit in firsts[:size] for each in (visit, *fellows[visit])]
    reports = dict(zip(shown, visit_reports(session, shown), strict=True))
    rows = tuple(
        PatientDay(
            patient.id if (patient := visit.eye.identity.patient) else None,
            visit.date,
            tuple(reports[each] for each in (visit, *fellows[visit])),
            place_of(visit),
        )
        for visit in firsts[:size]
    )
    after = rows[-1].place if len(firsts) > size else place_of(visits[-1]) if more else None
    return PatientPage(rows, after, len(firsts), more, too_broad)


def _fellows(session: Session, site: str, visits: list[VisitRow]) -> dict[VisitRow, list[VisitRow]]:
    """Each visit's others of that patient and day. Eyes that may be two people's stay apart."""
    ids = {patient.id for visit in visits if (patient := visit.eye.identity.patient)}
    named = EyeRow.patient_key.in_({folded(each) for each in ids})
    implied = EyeRow.eye_key.in_({folded(eye) for each in ids for eye in implied_eyes(each)})
    eyes = {
        pk
        for which in (named, implied)
        for pk in session.scalars(select(EyeRow.id).where(EyeRow.site == site, which))
    }
    theirs = VisitRow.eye_pk.in_(eyes), VisitRow.date.in_({visit.date for visit in visits})
    days = defaultdict(list)
    for visit in session.scalars(select(VisitRow).where(*theirs)):
        if visit.state is not State.EMPTY and (patient := visit.eye.identity.patient):
            days[patient.id, visit.date].append((visit, patient))
    fellows = defaultdict(list)
    for day in days.values():
        if all(one.is_same(other) for (_, one), (_, other) in combinations(day, 2)):
            for visit, _ in day:
                fellows[visit] = [other for other, _ in day if other is not visit]
    return fellows
