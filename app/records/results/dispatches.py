"""A record system's rows of the outbox: which are due, and what each is owed."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from app.records.clinical_tables import ReviewRow
from app.records.results.changes import BookmarkRow
from app.records.results.outbox import Destination, OutboxRow, sources_of
from app.records.tables import EyeRow, VisitRow
from app.records.visits.eyes import eyes_of
from app.records.visits.patients import patient_report, patient_visits
from app.records.visits.reports import visit_report
from app.screening.dispatch import Dispatch, History, dispatch_of, signed_referral, withdrawal
from app.screening.findings import Urgency
from app.screening.refusal import Refusal
from app.screening.review import State
from app.screening.surroundings import Origin
from app.settings import RecordSystem


@dataclass(frozen=True)
class Owed:
    dispatch: Dispatch | None = None
    held: Urgency | None = None
    """Of a signed referral that is in no dispatch."""
    eye_ids: tuple[str, ...] = ()
    accessions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Marks:
    new: list[OutboxRow] = field(default_factory=list)
    changed_at: dict[int, dt.datetime] = field(default_factory=dict)
    """By a row's id."""


def place_in_feed(
    session: Session, site: str, to: Destination, system: RecordSystem
) -> BookmarkRow:
    terms, read = f"{system.history} {system.since}", session.get(BookmarkRow, (site, to))
    position = read.position if read and read.terms == terms else 0
    return BookmarkRow(site=site, name=to, position=position, terms=terms)


def plan_marks(
    session: Session, visits: Sequence[VisitRow], to: Destination, system: RecordSystem
) -> Marks:
    """From a page of the feed. A patient's day gets its row once it has something to tell."""
    reviews = select(ReviewRow.visit_id).where(ReviewRow.visit_id.in_([v.id for v in visits]))
    signed = set(session.scalars(reviews.where(~ReviewRow.imported)))
    marks, new = Marks(), list[tuple[VisitRow, OutboxRow]]()
    for visit in sorted(visits, key=lambda visit: visit.changed_at, reverse=True):
        rows = _rows_of_day(session, visit, to)
        for row in rows:
            marks.changed_at.setdefault(row.id, visit.changed_at)
        rows += [row for other, row in new if other.date == visit.date]
        asked = visit.origin is Origin.UPLOAD or History(system.history) is History.ALL
        telling = visit.id in signed or (visit.state.final and asked)
        recent = system.since is None or visit.date >= system.since
        if telling and recent and not any(_is_about(row, visit) for row in rows):
            row = OutboxRow(site=visit.site, visit_id=visit.id, destination=to)
            row.patient, row.changed_at = visit.eye.identity.patient, visit.changed_at
            new.append((visit, row))
            marks.new.append(row)
    return marks


def mark_due(session: Session, marks: Marks) -> None:
    session.add_all(marks.new)
    for row_id, changed_at in marks.changed_at.items():
        session.execute(update(OutboxRow).filter_by(id=row_id).values(changed_at=changed_at))


def owed(session: Session, row: OutboxRow, history: History) -> Owed:
    visit = session.get_one(VisitRow, row.visit_id)
    about = _is_about(row, visit)
    # The eye may since have been given an issuer, or a patient other than the one its id implied.
    if patient := visit.eye.identity.patient if about else row.patient:
        try:
            visits = patient_visits(session, row.site, patient, visit.date)
        except Refusal as refusal:
            if refusal.code == "not_found":
                why = "Its images were withdrawn, or were not this patient's."
                gone = withdrawal(row.patient or patient, visit.date, why) if row.number else None
                return Owed(gone, eye_ids=(visit.eye.eye_id,))
        else:
            day = patient_report(session, visits)
            dispatch = dispatch_of(day, history, told=row.number > 0)
            sent = dispatch.urgency if dispatch else None
            held = signed_referral(day.reports) if sent is not Urgency.URGENT else None
            headers = (source.header for each in visits for source in sources_of(session, each))
            accessions = dict.fromkeys(filter(None, (h["AccessionNumber"] for h in headers)))
            eye_ids = tuple(each.eye.eye_id for each in visits)
            return Owed(dispatch, None if held is sent else held, eye_ids, tuple(accessions))
    # A record system could not tell whose result it is.
    standing = about and visit.state is not State.EMPTY
    return Owed(held=signed_referral([visit_report(session, visit)]) if standing else None)


def hand_over(session: Session, leaving: Sequence[EyeRow]) -> None:
    """Before eyes leave their patient: a fellow keeps the series, without their documents."""
    gone = [eye.id for eye in leaving]
    for visit in session.scalars(select(VisitRow).where(VisitRow.eye_pk.in_(gone))).all():
        staying = [v for v in _visits_of_day(session, visit) if v.eye_pk not in gone]
        for to in (Destination.FHIR, Destination.HL7):
            for row in _rows_of_day(session, visit, to):
                heir = next((other for other in staying if _is_about(row, other)), None)
                if heir and _is_about(row, visit):
                    row.visit_id, row.unsent, row.digest = heir.id, None, None
    session.flush()


def _visits_of_day(session: Session, visit: VisitRow) -> Sequence[VisitRow]:
    patient = visit.eye.identity.patient
    eyes = [visit.eye, *(eyes_of(session, visit.site, patient.id) if patient else ())]
    theirs = select(VisitRow).where(VisitRow.eye_pk.in_({eye.id for eye in eyes}))
    return session.scalars(theirs.where(VisitRow.date == visit.date)).all()


def _rows_of_day(session: Session, visit: VisitRow, to: Destination) -> list[OutboxRow]:
    ids = [each.id for each in _visits_of_day(session, visit)]
    rows = select(OutboxRow).where(OutboxRow.visit_id.in_(ids), OutboxRow.destination == to)
    return list(session.scalars(rows))


def _is_about(row: OutboxRow, visit: VisitRow) -> bool:
    """Of a row and a visit of the same day."""
    patient = visit.eye.identity.patient
    if row.patient is None:
        return patient is None and row.visit_id == visit.id
    return row.patient.is_same(patient)
