"""A patient's eyes on one day."""

from collections.abc import Sequence
from datetime import date

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.records.tables import VisitRow
from app.records.visits.eyes import eyes_of, one_person
from app.records.visits.reports import report_with_history
from app.screening.identity import Patient
from app.screening.patient import PatientReport, report_patient
from app.screening.refusal import Refusal
from app.screening.report import Report
from app.screening.review import State

_ADVICE = "Give issuer or birth_date, or read each by its eye_id"


def patient_visits(session: Session, site: str, whom: Patient, day: date | None) -> list[VisitRow]:
    """On `day`, or else on their latest. There is at least one, or it refuses."""
    eyes = [e for e in eyes_of(session, site, whom.id) if whom.is_same(e.identity.patient)]
    one_person(eyes, _ADVICE)
    theirs = VisitRow.eye_pk.in_([eye.id for eye in eyes]), VisitRow.state != State.EMPTY
    wanted = day or session.scalar(select(func.max(VisitRow.date)).where(*theirs))
    visits = session.scalars(select(VisitRow).where(*theirs, VisitRow.date == wanted)).all()
    if not visits:
        on_day = f" with a visit on {day}" if day else ""
        raise Refusal("not_found", f"This site has no patient {whom.id!r}{on_day}.")
    return sorted(visits, key=lambda visit: visit.eye.eye_id)


def patient_report(session: Session, visits: Sequence[VisitRow]) -> PatientReport:
    """From `patient_visits`."""
    return both_eyes(visits, [report_with_history(session, visit) for visit in visits])


def both_eyes(visits: Sequence[VisitRow], reports: Sequence[Report]) -> PatientReport:
    eyes = [visit.eye for visit in visits]
    patient = one_person(eyes, _ADVICE)
    assert patient is not None
    names = dict.fromkeys(filter(None, (eye.patient_name for eye in eyes)))
    return report_patient(patient, " or ".join(names) or None, reports)
