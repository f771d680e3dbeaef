"""A patient's outcome as one page for a family doctor: plain words, and no probabilities."""

from datetime import tzinfo

from sqlalchemy.orm import Session

from app.exchange import wording
from app.exchange.pdf import most_telling, one_line
from app.exchange.typesetting import embedded, typeset
from app.records.images.gallery import Gallery
from app.records.tables import now
from app.records.visits.reports import site_image
from app.screening.assessment import Side
from app.screening.findings import OTHER_ABNORMALITY, RETINOPATHY, Label, Severity, Urgency
from app.screening.patient import FELLOW_EYE_MISSING, PatientReport, eye_name
from app.screening.recommendation import Recommendation
from app.screening.report import Report, standing_grade, standing_labels

_MEANINGS = {
    Recommendation.REFER: "This patient should be seen by an eye specialist.",
    Recommendation.RETAKE: "The photographs were not good enough to judge, and must be repeated. "
    "Disease has not been ruled out.",
    Recommendation.REVIEW: "There is no result yet: a clinician must still look at this screening. "
    "Disease has not been ruled out.",
    Recommendation.NO_REFERRAL: "This screening found no reason to refer. It is not a full eye "
    "examination: new symptoms need attention, whatever it says.",
}
_URGENT = "This patient should be seen by an eye specialist urgently. Their sight may be at risk."
_LABELS = {Label.ABSENT: "Not found", Label.SUSPICIOUS: "Suspected", Label.PRESENT: "Found"}
_SEEN_IN_FINDINGS = {"reviewed", "finding_present", "finding_suspicious", "mild_retinopathy"}
_PICTURE_SIDE = 700


def patient_pdf(
    session: Session,
    gallery: Gallery,
    site: str,
    zone: tzinfo | None,
    patient: PatientReport,
    notice: str = "",
) -> bytes:
    """`notice` is printed under the title."""
    titles = {name: title for report in patient.reports for name, title in report.titles.items()}
    shown = {
        report.eye_id: site_image(session, site, image.image_id or "").sha256
        for report in patient.reports
        for image in most_telling(report, 1)
    }
    jpegs = dict(zip(shown, gallery.thumbnails([*shown.values()], _PICTURE_SIDE), strict=True))
    eyes = [_eye(report, jpegs.get(report.eye_id), titles, zone) for report in patient.reports]
    if len(eyes) == 1:
        lacking = Side.RIGHT if patient.eyes.left else Side.LEFT if patient.eyes.right else "other"
        absent = _no_eye(f"{lacking.capitalize()} eye", titles, patient.fellow_eye_note)
        eyes.insert(0 if lacking is Side.RIGHT else 1, absent)
    urgent = patient.urgency is Urgency.URGENT
    scope = (
        sentence for report in patient.reports for sentence in wording.scope(report, brief=True)
    )
    content = {
        "notice": notice,
        "facts": [
            *([("Name", patient.name)] if patient.name else []),
            *([("Born", str(patient.birth_date))] if patient.birth_date else []),
            ("Patient id", " · ".join(filter(None, (patient.patient_id, patient.issuer)))),
            ("Photographed", str(patient.date)),
        ],
        "refer": patient.recommendation is Recommendation.REFER,
        "recommendation": wording.verdict(patient.recommendation, patient.urgency),
        "meaning": _URGENT if urgent else _MEANINGS[patient.recommendation],
        "status": wording.patient_status(patient),
        "reasons": _reasons(patient),
        "rows": ["Outcome", *titles.values(), "Judged by", "Note"],
        "eyes": eyes,
        "scope": list(dict.fromkeys(scope)),
        "footer": f"Site {site} · made {wording.time(now(), zone)}",
    }
    return typeset("patient.typ", content)


def _reasons(patient: PatientReport) -> list[str]:
    told = {*_SEEN_IN_FINDINGS, "not_validated", FELLOW_EYE_MISSING.code}
    one_eye = (
        f"Only one eye {'is known to have been' if patient.other_eyes else 'was'} photographed."
    )
    missing = [one_eye] if FELLOW_EYE_MISSING in patient.reasons else []
    return [*missing, *(reason.message for reason in patient.reasons if reason.code not in told)]


def _eye(
    report: Report, jpeg: bytes | None, titles: dict[str, str], zone: tzinfo | None
) -> dict[str, object]:
    review = report.review if report.state.reviewed else None
    return {
        "name": eye_name(report),
        "picture": embedded(jpeg),
        "instead": "Cannot be shown",
        "cells": [
            wording.verdict(report.recommendation, report.urgency),
            *(_finding(report, name) for name in titles),
            _judge(report, zone),
            one_line(review.note) if review else "",
        ],
    }


def _no_eye(name: str, titles: dict[str, str], note: str | None) -> dict[str, object]:
    cells = ["No result", *["Not assessed"] * len(titles), "", one_line(note or "")]
    return {"name": name, "picture": None, "instead": "Not photographed", "cells": cells}


def _finding(report: Report, disease: str) -> str:
    """What one image shows is told, though the mean of them all does not show it."""
    label, grade = standing_labels(report).get(disease), standing_grade(report, disease)
    review = report.review if report.state.reviewed else None
    codes = set() if review else {reason.code for reason in report.reasons}
    if disease == RETINOPATHY and "severe_retinopathy" in codes and grade != Severity.PROLIFERATIVE:
        label, grade = (label if grade == Severity.SEVERE else Label.SUSPICIOUS), "severe or worse"
    if disease == OTHER_ABNORMALITY and disease in codes:
        label = Label.SUSPICIOUS
    if label is None:
        asked = review and not review.imported and disease in review.findings
        return "Could not be judged" if asked else "Not assessed"
    if label is Label.ABSENT and not report.state.final:
        return "Not found by the software"
    return f"{_LABELS[label]}: {grade}" if grade and label is not Label.ABSENT else _LABELS[label]


def _judge(report: Report, zone: tzinfo | None) -> str:
    if (review := report.review) and report.state.reviewed:
        signed = wording.signature(review.reviewer, review.reviewed_at, zone)
        return "A grade from an archive" if review.imported else signed
    return "Software, validated at this site" if report.state.final else "Awaits a clinician"
