"""Copies of each report's outcome, kept on its visit's row for worklists to sort by."""

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from app.records.results.outbox import note_change
from app.records.tables import STALE, EyeRow, VisitRow, now
from app.records.visits.counts import recount
from app.records.visits.eyes import eyes_of
from app.records.visits.reports import visit_report
from app.screening.priority import rank_of
from app.screening.recommendation import Recommendation
from app.screening.report import Report
from app.screening.review import FellowEye, State, Surroundings
from app.screening.surroundings import Origin, Sibling, surroundings

_VISITS_OF_EYES = (
    select(VisitRow)
    .where(VisitRow.eye_pk.in_(bindparam("eyes")))
    .execution_options(populate_existing=True)
)


def refresh_visit(session: Session, visit: VisitRow) -> Report:
    """Call it after any change to the visit, with its eye locked."""
    report, changed = _refresh(session, visit)
    for each in sorted(changed, key=lambda each: each.id):
        note_change(session, each)
    return report


def refresh_eye(session: Session, eye: EyeRow) -> None:
    for visit in session.scalars(select(VisitRow).filter_by(eye_pk=eye.id)).all():
        refresh_visit(session, visit)


def refresh_stale_visits(session: Session) -> None:
    """After a migration. Only a visit whose outcome now reads otherwise is sent again."""
    stale = select(VisitRow.id).filter_by(priority=STALE).order_by(VisitRow.date)
    for visit_id in session.scalars(stale).all():
        visit = session.get_one(VisitRow, visit_id)
        before = {each: _gist(each) for each in _visits_of_patient(session, visit.eye)}
        for each in _refresh(session, visit)[1]:
            if _gist(each) != before[each]:
                note_change(session, each)


def _refresh(session: Session, visit: VisitRow) -> tuple[Report, list[VisitRow]]:
    """Also gives the visits that it has judged again: a change spreads to those that rest on it."""
    visits = _visits_of_patient(session, visit.eye)
    reached = [v for v in visits if v.date >= visit.date or v.origin is Origin.ARCHIVE]
    reports: dict[VisitRow, Report] = {}
    due = {visit: _surroundings([visit], visits)[visit]}
    # No query here reads an outcome, so each visit is written once, afterwards.
    with session.no_autoflush:
        while due:
            for each, around in due.items():
                each.around = around
                reports[each] = _copy_outcome(session, each)
            due = {v: new for v, new in _surroundings(reached, visits).items() if new != v.around}
        recount(session, reports)
    states = {each: each.state for each in visits}
    _settle_recalls(visits)
    return reports[visit], [v for v in visits if v in reports or v.state is not states[v]]


def _visits_of_patient(session: Session, eye: EyeRow) -> list[VisitRow]:
    patient = eye.identity.patient
    eyes = [eye, *(eyes_of(session, eye.site, patient.id) if patient else ())]
    return list(session.scalars(_VISITS_OF_EYES, {"eyes": [each.id for each in eyes]}))


def _surroundings(wanted: list[VisitRow], visits: list[VisitRow]) -> dict[VisitRow, Surroundings]:
    siblings = {
        v: Sibling(v.eye.identity, v.date, v.origin, v.recommendation, v.state, v.concerning)
        for v in visits
    }
    return {visit: surroundings(siblings[visit], list(siblings.values())) for visit in wanted}


def _copy_outcome(session: Session, visit: VisitRow) -> Report:
    report = visit_report(session, visit)
    visit.recommendation, visit.urgency = report.recommendation, report.urgency
    visit.state = report.state
    visit.priority = rank_of(report, old=visit.origin is Origin.ARCHIVE).priority
    visit.concerning = bool(visit.doubts or (report.review and report.review.concerning))
    visit.changed_at = now()
    return report


def _settle_recalls(visits: list[VisitRow]) -> None:
    """A retake that a clinician asked for stays on the worklist until the eye has a later visit."""
    standing = [visit for visit in visits if visit.state is not State.EMPTY]
    for visit in standing:
        asked = visit.state.reviewed and visit.recommendation is Recommendation.RETAKE
        if asked and any(v.eye_pk == visit.eye_pk and v.date > visit.date for v in standing):
            visit.state = State.REVIEWED
        elif asked and visit.origin is not Origin.ARCHIVE:
            visit.state = State.RECALLED


def _gist(visit: VisitRow) -> object:
    referred = visit.around is not None and visit.around.fellow_eye is FellowEye.REFERRED
    misleading = referred and visit.recommendation is Recommendation.NO_REFERRAL
    return visit.recommendation, visit.state, misleading
