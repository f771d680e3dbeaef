"""The report on one eye at one visit."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from app.screening.assessment import Assessment, Side
from app.screening.consensus import visit_rules, voting
from app.screening.findings import Finding, Label, Severity, Urgency
from app.screening.grade import CLINICIANS_TITLES
from app.screening.identity import Identity
from app.screening.image import ImageReport, ImageResult, Reason, report_image
from app.screening.recommendation import Recommendation, judge
from app.screening.review import Doubt, FellowEye, Review, State, Surroundings, conclude
from app.screening.rulebook import Rulebook
from app.screening.scope import Scope, describe_scope

FELLOW_EYE_REFERRED = Reason("fellow_eye_referred", "The patient's other eye is referred.")


@dataclass(frozen=True)
class Visit:
    """All that a report is made from."""

    site: str
    eye: Identity
    date: datetime.date
    revision: int
    rulebook: Rulebook
    results: Sequence[ImageResult]
    review: Review | None = None
    doubts: tuple[Doubt, ...] = ()
    around: Surroundings = field(default_factory=Surroundings)
    history: bool = False


@dataclass(frozen=True)
class VisitSummary:
    date: datetime.date
    images: int
    gradable: int


@dataclass(frozen=True)
class EarlierVisit(VisitSummary):
    consensus: dict[str, Finding] | None
    recommendation: Recommendation
    state: State
    review: Review | None
    urgency: Urgency | None = None


@dataclass(frozen=True)
class Report:
    eye_id: str
    patient_id: str | None
    laterality: Side | None
    """As declared."""
    visit: VisitSummary
    model: str
    revision: int
    consensus: dict[str, Finding] | None
    consistency: dict[str, bool] | None
    recommendation: Recommendation
    """The final one, which follows a clinician's review."""
    reasons: tuple[Reason, ...]
    machine_recommendation: Recommendation
    review: Review | None
    """The latest. Always null in an answer to a station."""
    state: State
    scope: Scope
    images: tuple[ImageReport, ...]
    earlier_visits: tuple[EarlierVisit, ...] = ()
    """Newest first. Always empty in an answer to a station."""
    urgency: Urgency | None = None
    """Null unless it is a referral that has a grade or a clinician behind it."""
    machine_urgency: Urgency | None = None
    fellow_eye: FellowEye | None = None
    """Null for an eye of no known patient. A station is told only `missing`."""
    history: bool = False
    """It came from an import."""
    fellow_referred_on: datetime.date | None = None
    """The other eye's last visit, if that was earlier, and referred. Always null for a station."""

    @property
    def titles(self) -> dict[str, str]:
        """Of the bundle's diseases, and of what else the review speaks of."""
        said = self.review.findings if self.review else {}
        known = self.scope.titles
        return known | {n: t for n, t in CLINICIANS_TITLES.items() if n in said and n not in known}


def report_visit(visit: Visit) -> Report:
    rulebook, site, side = visit.rulebook, visit.site, visit.eye.laterality
    results = sorted(visit.results, key=lambda result: (result.file, result.image_id))
    images = [result.outcome for result in results if isinstance(result.outcome, Assessment)]
    verdict = judge(images, side, rulebook, site, visit.eye.side)
    outcome = conclude(verdict, visit.review, visit.doubts, visit.around, emptied=not results)
    rules = visit_rules(voting(images, side), rulebook, site)
    fellow = visit.around.fellow_eye
    noted = visit.review and visit.review.fellow_eye_note and outcome.state.reviewed
    return Report(
        eye_id=visit.eye.resolve(),
        patient_id=visit.eye.patient_id,
        laterality=side,
        visit=VisitSummary(visit.date, len(images), sum(i.quality.gradable for i in images)),
        model=rulebook.bundle_id,
        revision=visit.revision,
        consensus=verdict.consensus,
        consistency=verdict.consistency,
        recommendation=outcome.recommendation,
        reasons=outcome.reasons,
        machine_recommendation=verdict.recommendation,
        review=visit.review,
        state=outcome.state,
        scope=describe_scope(rules, images, rulebook, site),
        images=tuple(report_image(result, rulebook, site) for result in results),
        urgency=outcome.urgency,
        machine_urgency=verdict.urgency,
        fellow_eye=FellowEye.NOTED if fellow is FellowEye.MISSING and noted else fellow,
        history=visit.history,
        fellow_referred_on=visit.around.fellow_referred_on,
    )


def outdated_findings(report: Report) -> dict[str, Label]:
    """What a review found that no longer stands as a whole. Only a clinician can take it back."""
    return report.review.positives if report.review and not report.state.reviewed else {}


def standing_labels(report: Report) -> dict[str, Label]:
    """A standing review's, or else the more serious of the models' and an outdated review's."""
    if report.review and report.state.reviewed:
        return {name: label for name, label in report.review.findings.items() if label}
    labels = {name: finding.label for name, finding in (report.consensus or {}).items()}
    for name, label in outdated_findings(report).items():
        labels[name] = max(label, labels.get(name, label), key=list(Label).index)
    return labels


def standing_grade(report: Report, disease: str) -> str | None:
    """A standing review's, or else the worse of the models' and an outdated review's."""
    review, finding = report.review, (report.consensus or {}).get(disease)
    models = finding.grade if finding else None
    reviewed = review.grades.get(disease) if review else None
    worse = reviewed and reviewed.rank > (models or Severity.NONE).rank
    return review.grade_of(disease) if review and (report.state.reviewed or worse) else models


def for_a_station(report: Report) -> Report:
    """A clinician's note may speak of earlier visits, and a station sent only this eye."""
    fellow = FellowEye.MISSING if report.fellow_eye is FellowEye.MISSING else None
    return replace(report, review=None, fellow_eye=fellow, fellow_referred_on=None)


def with_history(report: Report, earlier: Sequence[Report]) -> Report:
    """Add the visits before this one, and name the patient's referrals that this one would hide."""
    visits = tuple(map(_as_earlier, earlier))
    referrals = tuple(
        Reason("earlier_referral", f"The referral of {visit.date} has not been reviewed.")
        for visit in visits
        if visit.recommendation is Recommendation.REFER and visit.state is State.OPEN
    )
    if day := report.fellow_referred_on:
        fellows = f"The patient's other eye was referred on {day}, and has had no visit since."
        referrals = (Reason("earlier_referral", fellows), *referrals)
    if report.fellow_eye is FellowEye.REFERRED and report.recommendation != Recommendation.REFER:
        referrals += (FELLOW_EYE_REFERRED,)
    return replace(report, earlier_visits=visits, reasons=report.reasons + referrals)


def _as_earlier(report: Report) -> EarlierVisit:
    visit = report.visit
    return EarlierVisit(
        date=visit.date,
        images=visit.images,
        gradable=visit.gradable,
        consensus=report.consensus,
        recommendation=report.recommendation,
        state=report.state,
        review=report.review,
        urgency=report.urgency,
    )
