"""Rule 12: what a record system is told of a patient's day."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from app.screening.findings import Urgency
from app.screening.identity import Patient
from app.screening.patient import FELLOW_EYE_MISSING, PatientReport, eye_name
from app.screening.recommendation import Recommendation
from app.screening.report import Report


class History(StrEnum):
    """Which imported visits the operator has asked for."""

    NONE = "none"
    REVIEWED = "reviewed"
    """Those that a clinician has reviewed here."""
    ALL = "all"

    def allows(self, report: Report) -> bool:
        reviewed_here = report.review is not None and not report.review.imported
        asked = self is History.ALL or (self is History.REVIEWED and reviewed_here)
        return asked or not report.history


class Completeness(StrEnum):
    FINAL = "final"
    PARTIAL = "partial"
    """A signed referral stands, and something else about the patient's day is open."""
    WITHDRAWN = "withdrawn"


@dataclass(frozen=True)
class Dispatch:
    patient: Patient
    date: datetime.date
    completeness: Completeness
    name: str | None = None
    recommendation: Recommendation | None = None
    urgency: Urgency | None = None
    reports: tuple[Report, ...] = ()
    """Only of eyes that are reviewed or cleared."""
    remarks: tuple[str, ...] = ()


def signed_referral(reports: Sequence[Report]) -> Urgency | None:
    """The urgency of the most pressing one. A new image does not take a referral back."""
    reviews = (r.review for r in reports if r.review and r.recommendation is Recommendation.REFER)
    signed = [r for r in reviews if r.recommendation is Recommendation.REFER and not r.imported]
    if any(review.urgency is Urgency.URGENT for review in signed):
        return Urgency.URGENT
    return Urgency.ROUTINE if signed else None


def dispatch_of(day: PatientReport, history: History, *, told: bool) -> Dispatch | None:
    """None if nothing may be sent. `told` is whether anything has been sent about this day."""
    patient = Patient(day.patient_id, day.issuer, day.birth_date)
    allowed = [report for report in day.reports if history.allows(report)]
    if not allowed:
        return None
    if day.final and len(allowed) == len(day.reports):
        outcome = day.recommendation, day.urgency, tuple(allowed)
        return Dispatch(patient, day.date, Completeness.FINAL, day.name, *outcome)
    urgency, missing = signed_referral(allowed), FELLOW_EYE_MISSING in day.reasons
    # Nothing in the other eye can make an urgent referral more or less pressing.
    if urgency and (told or (urgency is Urgency.URGENT and not missing)):
        final = [report for report in allowed if report.state.final]
        remarks = [f"{eye_name(r)}: no final result yet." for r in day.reports if r not in final]
        return Dispatch(
            *(patient, day.date, Completeness.PARTIAL, day.name, Recommendation.REFER, urgency),
            reports=tuple(replace(report, fellow_eye=None) for report in final),
            remarks=(*remarks, FELLOW_EYE_MISSING.message) if missing else tuple(remarks),
        )
    why = "The visit has changed, and needs a clinician. A new result will follow."
    return withdrawal(patient, day.date, why) if told else None


def withdrawal(patient: Patient, date: datetime.date, why: str) -> Dispatch:
    return Dispatch(patient, date, Completeness.WITHDRAWN, remarks=(why,))
