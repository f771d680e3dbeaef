"""A report in the words that people read, on a page, on paper or in a record system."""

from datetime import datetime, tzinfo
from math import floor

from app.screening.assessment import Camera, Side
from app.screening.consensus import other_side
from app.screening.dispatch import Completeness, Dispatch
from app.screening.findings import DecisionRule, Urgency
from app.screening.image import ImageReport, Status
from app.screening.patient import FELLOW_EYE_MISSING, PatientReport, eye_name
from app.screening.recommendation import Recommendation
from app.screening.report import FELLOW_EYE_REFERRED, Report, outdated_findings
from app.screening.review import CLINICIANS_REASONS, FellowEye, State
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


def eye_side(side: Side | None) -> str:
    return f"{side.capitalize()} eye" if side else "Eye of unstated side"


def time(when: datetime, zone: tzinfo | None) -> str:
    """On the site's clock. With no `zone`, that is the machine's."""
    return f"{when.astimezone(zone):%Y-%m-%d %H:%M %Z}"


def signature(who: str, when: datetime, zone: tzinfo | None) -> str:
    return f"{who}, {time(when, zone)}"


def verdict(recommendation: Recommendation, urgency: Urgency | None) -> str:
    return "Refer urgently" if urgency is Urgency.URGENT else RECOMMENDATIONS[recommendation]


def outcome(report: Report) -> str:
    """A headline. One eye's never reads as the patient's all clear."""
    said = verdict(report.recommendation, report.urgency)
    if report.recommendation is Recommendation.REFER or not fellow_eye(report):
        return said
    referred = report.fellow_eye is FellowEye.REFERRED
    return f"This eye: {said.lower()}. Other eye: referred" if referred else f"{said} for this eye"


def fellow_eye(report: Report) -> list[str]:
    if report.fellow_eye is FellowEye.REFERRED:
        return [FELLOW_EYE_REFERRED.message]
    if report.fellow_eye is FellowEye.NOTED and report.review:
        return [f"The other eye was not photographed: {report.review.fellow_eye_note}"]
    if report.fellow_eye is FellowEye.MISSING and report.state.final:
        return [FELLOW_EYE_MISSING.message]
    cleared = report.recommendation is Recommendation.NO_REFERRAL
    if report.fellow_eye is FellowEye.UNSETTLED and cleared:
        return ["The patient's other eye still needs a review or a retake."]
    return []


def state(report: Report) -> str:
    if report.review and report.review.imported and report.state.reviewed:
        return "Graded in an archive"
    return "Review again" if report.review and report.state is State.OPEN else STATES[report.state]


def status(report: Report, zone: tzinfo | None) -> str:
    if report.state is State.CLEARED:
        return "Final. Cleared by validated models, with no clinician's review."
    if (review := report.review) is None:
        return "Preliminary. No clinician has reviewed this visit."
    signed = signature(review.reviewer, review.reviewed_at, zone)
    if report.state.reviewed and review.imported:
        return f"History. The outcome follows from an imported grade ({signed})."
    if report.state.reviewed:
        return f"Final. Reviewed by {signed}."
    said = verdict(review.recommendation, review.urgency)
    return f"Preliminary. The earlier review ({signed}) said “{said}”."


def patient_status(patient: PatientReport) -> str:
    if patient.history:
        return "History. These images were imported from an archive."
    return "Final." if patient.final else "Preliminary. This outcome may still change."


def reasons(report: Report) -> list[str]:
    """Once a review stands, the machine's reasons are told as its own."""
    earlier = [r.message for r in report.reasons if r.code == "earlier_referral"]
    if (older := len(earlier) - _REFERRALS_NAMED) > 0:
        earlier = [" ".join([*earlier[:_REFERRALS_NAMED], f"Older unreviewed referrals: {older}."])]
    earlier = [*fellow_eye(report), *earlier]
    told = ("reviewed", "earlier_referral", FELLOW_EYE_REFERRED.code)
    own = [r.message for r in report.reasons if r.code not in told]
    if not report.images:
        raised = [r.message for r in report.reasons if r.code in CLINICIANS_REASONS]
        return [*outdated(report), *raised, *earlier]
    theirs = verdict(report.machine_recommendation, report.machine_urgency)
    machine = f"The models' own result: {theirs}."
    if report.state.reviewed:
        return [*earlier, " ".join([machine, *own])]
    differs = report.recommendation is not report.machine_recommendation
    return [*outdated(report), *own, *earlier, *([machine] if differs else [])]


def outdated(report: Report) -> list[str]:
    return [
        f"{report.titles.get(name, name)}: {review.says(name)}, in the earlier review (outdated)."
        for name in outdated_findings(report)
        if (review := report.review)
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


def validation(standing: Standing, brief: bool = False) -> str:
    images = f"this site's {CAMERAS[standing.camera]}"
    if standing.evidence is None or (brief and not standing.validated):
        return f"The models have not been validated on {images}."
    if standing.validated:
        return f"The models were validated on {images} on {standing.evidence.tested_on}."
    return (
        f"The models were tested on {images} on {standing.evidence.tested_on}, "
        f"and are not validated: {'; '.join(standing.shortfalls)}."
    )


def scope(report: Report, *, brief: bool = False) -> list[str]:
    """Rule 9, as sentences. If `brief`, without the figures of a validation that was missed."""
    looked_for = (
        f"{disease.title}: looked for in {disease.looked_at.rstrip('.')}. "
        f"Positive means {disease.positive_means.rstrip('.')}."
        for disease in report.scope.assessed.values()
    )
    standings = (validation(standing, brief) for standing in report.scope.validation)
    return [*looked_for, *standings, *report.scope.statements]


def conclusion(report: Report, zone: tzinfo | None) -> str:
    review, heading = report.review, "Note" if report.state.reviewed else "Note (outdated)"
    note = [f"{heading}: {review.note}"] if review and review.note else []
    said = f"{outcome(report)}. {status(report, zone)}"
    return "\n".join([said, *note, *reasons(report), *scope(report)])


def dispatch(sent: Dispatch, number: int, zone: tzinfo | None) -> str:
    """The whole of what a record system is told, for a person to read."""
    if sent.recommendation is None:
        headline = "Withdrawn. Do not rely on the earlier result for this day."
    else:
        partial = sent.completeness is Completeness.PARTIAL
        standing = "A clinician has signed this. The rest is to follow." if partial else "Final."
        headline = f"{verdict(sent.recommendation, sent.urgency)}. {standing}"
    replaces = [f"Version {number}. It replaces every earlier one."] if number > 1 else []
    eyes = (f"{eye_name(report)}: {conclusion(report, zone)}" for report in sent.reports)
    return "\n\n".join([headline, *replaces, *sent.remarks, *eyes])
