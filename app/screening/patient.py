"""Rule 10: one outcome for a patient's two eyes on one day."""

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.screening.assessment import Side
from app.screening.findings import Urgency
from app.screening.identity import Identity, Patient
from app.screening.image import Reason
from app.screening.recommendation import Recommendation
from app.screening.report import Report, outdated_findings
from app.screening.surroundings import has_both_eyes

FELLOW_EYE_MISSING = Reason(
    "fellow_eye_missing",
    "Only one eye is known to have been photographed. Photograph the other, give an eye its side, "
    "or have a review say why one is missing.",
)
_NO_FINDING = {
    *("not_validated", "mostly_ungradable", "sides_disagree", "side_mismatch"),
    *("review_outdated", "earlier_referral"),
}
"""Reasons for a review that suspect no disease."""


@dataclass(frozen=True)
class Eyes:
    left: Report | None
    right: Report | None


@dataclass(frozen=True)
class PatientReport:
    patient_id: str
    issuer: str | None
    name: str | None
    """As DICOM gave it."""
    birth_date: datetime.date | None
    date: datetime.date
    eyes: Eyes
    other_eyes: tuple[Report, ...]
    """Of no stated side. Their findings count, but they stand in for neither."""
    recommendation: Recommendation
    urgency: Urgency | None
    reasons: tuple[Reason, ...]
    fellow_eye_note: str | None
    final: bool
    """Each eye is reviewed or cleared, and none is missing without a note."""
    history: bool
    """An eye's visit came from an import."""

    @property
    def reports(self) -> list[Report]:
        """The right eye first, as clinicians write them."""
        return [*filter(None, [self.eyes.right, self.eyes.left]), *self.other_eyes]


def report_patient(patient: Patient, name: str | None, reports: Sequence[Report]) -> PatientReport:
    """From the reports on one day, of which there is at least one."""
    sides = [side_of(report) for report in reports]
    eyes = Eyes(*(reports[sides.index(side)] if side in sides else None for side in Side))
    notes = (r.review.fellow_eye_note for r in reports if r.review and r.state.reviewed)
    note = None if has_both_eyes(sides) else next(filter(None, notes), None)
    missing = not (has_both_eyes(sides) or note)
    ordered = sorted(reports, key=_seriousness)
    recommendation = ordered[0].recommendation
    if missing and recommendation is Recommendation.NO_REFERRAL:
        recommendation = Recommendation.REVIEW
    reasons = [reason for report in ordered for reason in _reasons(report)]
    return PatientReport(
        patient_id=patient.id,
        issuer=patient.issuer,
        name=name,
        birth_date=patient.birth_date,
        date=reports[0].visit.date,
        eyes=eyes,
        other_eyes=tuple(r for r in reports if r is not eyes.left and r is not eyes.right),
        recommendation=recommendation,
        urgency=ordered[0].urgency,
        reasons=(*reasons, FELLOW_EYE_MISSING) if missing else tuple(reasons),
        fellow_eye_note=note,
        final=not missing and all(report.state.final for report in reports),
        history=any(report.history for report in reports),
    )


def identity_of(report: Report) -> Identity:
    return Identity(report.eye_id, report.patient_id, report.laterality)


def side_of(report: Report) -> Side | None:
    return identity_of(report).side


def eye_name(report: Report) -> str:
    side = side_of(report)
    return f"{side.capitalize()} eye" if side else f"Eye {report.eye_id}"


def _seriousness(report: Report) -> tuple[bool, ...]:
    """The lowest is the most serious. A referral of unknown urgency may be urgent."""
    suspected = {reason.code for reason in report.reasons} - _NO_FINDING or outdated_findings(
        report
    )
    needs_review = report.recommendation is Recommendation.REVIEW
    tests = (
        report.urgency is Urgency.URGENT,
        report.recommendation is Recommendation.REFER and report.urgency is None,
        report.recommendation is Recommendation.REFER,
        needs_review and suspected,
        report.recommendation is Recommendation.RETAKE,
        needs_review,
    )
    return tuple(not test for test in tests)


def _reasons(report: Report) -> Iterator[Reason]:
    """Once a review stands, the models' reasons are no longer the patient's."""
    for reason in report.reasons:
        standing = not report.state.reviewed or reason.code in ("reviewed", "earlier_referral")
        if standing and reason.code != "fellow_eye_referred":
            yield Reason(reason.code, f"{eye_name(report)}: {reason.message}")
