"""The worklist with a row for each patient and day, at the place of their first eye."""

import datetime as dt
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, takewhile
from typing import NamedTuple

from sqlalchemy import Executable, Text, bindparam, func, select, union_all
from sqlalchemy.orm import Session, aliased

from app.records.tables import EyeRow, VisitRow
from app.records.visits.worklist import Place, Selection, read_places, reports_by_id
from app.screening.identity import Identity, Patient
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


class _Day(NamedTuple):
    patient_id: str | None
    fellows: tuple[int, ...] = ()
    """The patient's other visits."""


def read_patients(session: Session, selection: Selection, size: int) -> PatientPage:
    places, too_broad = read_places(session, selection, MAX_COUNTED + 1)
    more, places = len(places) > MAX_COUNTED, places[:MAX_COUNTED]
    days = _days(session, [place.visit_id for place in places])
    passed = _passed(session, selection, places[0], days) if selection.after and places else set()
    firsts = []
    for place in places:
        if passed.isdisjoint(days[place.visit_id].fellows):
            firsts.append(place)
        passed.add(place.visit_id)
    shown = {place: (place.visit_id, *days[place.visit_id].fellows) for place in firsts[:size]}
    reports = reports_by_id(session, [each for ids in shown.values() for each in ids])
    rows = tuple(
        PatientDay(days[ids[0]].patient_id, place.date, tuple(reports[i] for i in ids), str(place))
        for place, ids in shown.items()
    )
    after = rows[-1].place if len(firsts) > size else str(places[-1]) if more else None
    return PatientPage(rows, after, len(firsts), more, too_broad)


def _passed(
    session: Session, selection: Selection, first: Place, days: dict[int, _Day]
) -> set[int]:
    """The fellows that stand before the cursor. Their patients have had a row."""
    among = {first.visit_id, *(f for day in days.values() for f in day.fellows if f not in days)}
    order, _ = read_places(session, replace(selection, after=None), len(among), among)
    return {place.visit_id for place in takewhile(lambda place: place != first, order)}


@cache
def _namesakes() -> Executable:
    """Each of some visits, beside those of its day whose ids fold to its patient's."""
    visit, eye = aliased(VisitRow), aliased(EyeRow)
    implied = func.substr(eye.eye_key, 1, func.length(eye.eye_key) - 2, type_=Text)
    key = func.coalesce(eye.patient_key, implied)
    who = EyeRow.eye_id, EyeRow.patient_id, EyeRow.issuer, EyeRow.birth_date
    filled = (visit.state != State.EMPTY) & (VisitRow.state != State.EMPTY)
    pairs = (
        select(visit.id, VisitRow.id, *who)
        .join_from(visit, eye, visit.eye)
        .join(EyeRow, EyeRow.site == eye.site)
        .join(VisitRow, (VisitRow.eye_pk == EyeRow.id) & (VisitRow.date == visit.date))
        .where(visit.id.in_(bindparam("ids", expanding=True)))
        .where((VisitRow.id == visit.id) | filled)
    )
    # Not `IS NULL`, by which a planner could start from every eye that names no patient.
    by_eye = EyeRow.eye_key.in_([key + "-l", key + "-r"]), EyeRow.patient_key.is_distinct_from(key)
    return union_all(pairs.where(EyeRow.patient_key == key), pairs.where(*by_eye))


def _days(session: Session, visit_ids: list[int]) -> dict[int, _Day]:
    """Eyes that may be two people's stay apart."""
    namesakes: dict[int, dict[int, Patient]] = {visit_id: {} for visit_id in visit_ids}
    rows = session.execute(_namesakes(), {"ids": visit_ids}).all()
    for visit_id, other, eye_id, patient_id, issuer, born in rows:
        if patient := Identity(eye_id, patient_id, None, issuer, born).patient:
            namesakes[visit_id][other] = patient
    return {visit_id: _day(visit_id, found) for visit_id, found in namesakes.items()}


def _day(visit_id: int, namesakes: dict[int, Patient]) -> _Day:
    if (own := namesakes.pop(visit_id, None)) is None:
        return _Day(None)
    fellows = {other: patient for other, patient in namesakes.items() if patient.id == own.id}
    one_person = all(a.is_same(b) for a, b in combinations({own, *fellows.values()}, 2))
    return _Day(own.id, tuple(sorted(fellows)) if one_person else ())
