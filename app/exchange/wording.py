"""A report in the words that people read, on a page, on paper or in a record system."""

from datetime import datetime
from math import floor
from typing import Protocol

from app.screening.assessment import Camera, Side
from app.screening.consensus import other_side
from app.screening.findings import DecisionRule
from app.screening.image import ImageReport, Status
from app.screening.recommendation import Recommendation
from app.screening.report import Report, outdated_findings
from app.screening.review import CLINICIANS_REASONS, State
from app.screening.scope import Standing

RECOMMENDATIONS = {
    Recommendation.REFER: "Refer",
    Recommendation.RETAKE: "Retake",
    Recommendation.REVIEW: "Needs review",
    Recommendation.NO_REFERRAL: "No referral",
}
STATES = {
    State.OPEN: "Not reviewed",
    State.RETAKE: "Not reviewed",
    State.RECALLED: "Reviewed, retake asked for",
    State.REVIEWED: "Reviewed",
    State.CLEARED: "Cleared by the models",
    State.EMPTY: "Images moved or withdrawn",
}
CAMERAS = {
    Camera.ULTRA_WIDEFIELD: "ultra-widefield images",
    Camera.CONVENTIONAL: "conventional fundus images",
    None: "images",
}
_REFERRALS_NAMED = 3


def percent(probability: float) -> str:
    """Rounded down, so that what is under a threshold never reads as above it."""
    return f"{floor(probability * 1000 + 1e-6) / 10:.1f}%"


def thresholds(rule: DecisionRule) -> str:
    if rule.present_threshold is None:
        return f"positive from {percent(rule.threshold)}"
    return (
        f"suspicious from {percent(rule.threshold)}, present from {percent(rule.present_threshold)}"
    )


class _Sided(Protocol):
    @property
    def laterality(self) -> Side | None: ...


def eye_side(eye: _Sided) -> str:
    return f"{eye.laterality.capitalize()} eye" if eye.laterality else "Eye of unstated side"


def signature(who: str, when: datetime) -> str:
    return f"{who}, {when:%Y-%m-%d %H:%M} UTC"


def state(report: Report) -> str:
    return "Review again" if report.review and report.state is State.OPEN else STATES[report.state]


def status(report: Report) -> str:
    if (review := report.review) is None:
        return "Preliminary. No clinician has reviewed this visit."
    signed = signature(review.reviewer, review.reviewed_at)
    if report.state.reviewed:
        return f"Final. Reviewed by {signed}."
    said = RECOMMENDATIONS[review.recommendation]
    return f"Preliminary. The earlier review ({signed}) said “{said}”."


def reasons(report: Report) -> list[str]:
    """Once a review stands, the machine's reasons are told as its own."""
    earlier = [r.message for r in report.reasons if r.code == "earlier_referral"]
    if (older := len(earlier) - _REFERRALS_NAMED) > 0:
        earlier = [" ".join([*earlier[:_REFERRALS_NAMED], f"Older unreviewed referrals: {older}."])]
    own = [r.message for r in report.reasons if r.code not in ("reviewed", "earlier_referral")]
    if not report.images:
        raised = [r.message for r in report.reasons if r.code in CLINICIANS_REASONS]
        return [*outdated(report), *raised, *earlier]
    machine = f"The models' own result: {RECOMMENDATIONS[report.machine_recommendation]}."
    if report.state.reviewed:
        return [*earlier, " ".join([machine, *own])]
    differs = report.recommendation is not report.machine_recommendation
    return [*outdated(report), *own, *earlier, *([machine] if differs else [])]


def outdated(report: Report) -> list[str]:
    return [
        f"{report.scope.titles.get(name, name)}: {label}, in the earlier review (outdated)."
        for name, label in outdated_findings(report).items()
    ]


def image_verdict(report: Report, image: ImageReport) -> str:
    """The gate's verdict, and a clinician's where it differs."""
    good = image.status is Status.SCREENED
    verdict = "Good" if good else "Poor" if image.quality else "Rejected"
    if image.quality and image.quality.causes:
        verdict += f" ({', '.join(image.quality.causes).replace('_', ' ')})"
    if report.review and report.review.gradable.get(image.image_id or "", good) != good:
        verdict += f"; clinician: {'poor' if good else 'good'}"
    if side := other_side(image.anatomy, report.laterality):
        verdict += f"; looks like a {side} eye"
    return verdict


def validation(standing: Standing) -> str:
    images = f"this site's {CAMERAS[standing.camera]}"
    if standing.evidence is None:
        return f"The models have not been validated on {images}."
    if standing.validated:
        return f"The models were validated on {images} on {standing.evidence.tested_on}."
    return (
        f"The models were tested on {images} on {standing.evidence.tested_on}, "
        f"and are not validated: {'; '.join(standing.shortfalls)}."
    )


def scope(report: Report) -> list[str]:
    """Rule 9, as sentences."""
    looked_for = (
        f"{disease.title}: looked for in {disease.looked_at.rstrip('.')}. "
        f"Positive means {disease.positive_means.rstrip('.')}."
        for disease in report.scope.assessed.values()
    )
    return [*looked_for, *map(validation, report.scope.validation), *report.scope.statements]
