"""A report in the words that people read, on a page, on paper or in a record system."""

from math import floor

from app.screening.assessment import Camera
from app.screening.findings import DecisionRule
from app.screening.image import ImageReport
from app.screening.recommendation import Recommendation
from app.screening.report import Report
from app.screening.review import Review, State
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


def percent(probability: float) -> str:
    """Rounded down, so that what is under a threshold never reads as above it."""
    return f"{floor(probability * 1000 + 1e-6) / 10:.1f}%"


def thresholds(rule: DecisionRule) -> str:
    if rule.present_threshold is None:
        return f"positive from {percent(rule.threshold)}"
    return (
        f"suspicious from {percent(rule.threshold)}, present from {percent(rule.present_threshold)}"
    )


def eye_side(report: Report) -> str:
    return f"{report.laterality.capitalize()} eye" if report.laterality else "Side not given"


def signature(review: Review) -> str:
    return f"{review.reviewer}, {review.reviewed_at:%Y-%m-%d %H:%M} UTC"


def gate_verdict(image: ImageReport) -> str:
    if image.quality is None:
        return "Rejected"
    if image.quality.gradable:
        return "Good"
    causes = ", ".join(image.quality.causes).replace("_", " ")
    return f"Poor ({causes})" if causes else "Poor"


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
