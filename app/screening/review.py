"""What a clinician made of a visit, and how it bears on the recommendation (rule 7)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum

from app.screening.findings import OTHER_ABNORMALITY, Label, Severity, Urgency
from app.screening.grade import Grade
from app.screening.image import Reason
from app.screening.recommendation import Recommendation, Verdict

MAX_NOTE_LENGTH = 2000


@dataclass(frozen=True)
class Review(Grade):
    number: int
    """Counts the visit's reviews, from 1. The latest stands."""
    recommendation: Recommendation
    note: str
    reviewer: str
    reviewed_at: datetime
    current: bool
    """False once the visit has changed since."""
    imported: bool = False
    """It is a table's grade. Its recommendation is what that grade calls for."""

    @property
    def concerning(self) -> bool:
        return bool(self.positives) or self.recommendation is Recommendation.REFER


class State(StrEnum):
    """Whether a visit needs a person."""

    OPEN = "open"
    RETAKE = "retake"
    """The photographer has the rest of the day, and then it needs a clinician."""
    RECALLED = "recalled"
    """A clinician asked for a retake."""
    REVIEWED = "reviewed"
    CLEARED = "cleared"
    EMPTY = "empty"
    """Every image was moved or withdrawn."""

    @property
    def reviewed(self) -> bool:
        """Whether a clinician's review stands."""
        return self in (State.REVIEWED, State.RECALLED)

    @property
    def final(self) -> bool:
        return self.reviewed or self is State.CLEARED


class FellowEye(StrEnum):
    """How the patient's other eye stands on the same day."""

    REFERRED = "referred"
    UNSETTLED = "unsettled"
    """It awaits a review or a retake."""
    NOT_REFERRED = "not_referred"
    MISSING = "missing"
    NOTED = "noted"
    """It is missing, and a review says why."""


EARLIER_FINDING = Reason(
    "earlier_finding", "A clinician found disease in this eye, or referred it, at an earlier visit."
)
URGENT_IN_HISTORY = Reason(
    "urgent_in_history",
    "The imported grade did not refer this eye, which the models find urgent, and it has no later "
    "visit.",
)
REVIEW_OUTDATED = Reason(
    "review_outdated", "The visit has changed since it was reviewed, so it needs another review."
)


@dataclass(frozen=True)
class Doubt:
    """What a clinician raised elsewhere than in a review of this visit.

    It ends only with a review by someone who has been shown it.
    """

    code: str
    message: str
    found: tuple[str, Label] | None = None
    """The disease and its label, of a blind grade."""
    shown_to: tuple[str, ...] = ()
    grade: Severity | None = None
    urgent: bool = False

    @property
    def reason(self) -> Reason:
        return Reason(self.code, self.message)

    def is_met_by(self, review: Review | None) -> bool:
        """Whether a standing review finds as much. If a later one does not, the doubt is back."""
        if self.found is None or review is None or not review.current:
            return False
        disease, label = self.found
        lower = review.grades.get(disease, Severity.MILD).rank < (self.grade or Severity.MILD).rank
        calmer = self.urgent and review.urgency is not Urgency.URGENT
        return review.findings.get(disease) in (label, Label.PRESENT) and not (lower or calmer)


def graded_positive(grade: Grade, grader: str, titles: Mapping[str, str]) -> list[Doubt]:
    urgent, whose = grade.is_urgent, f"in {grader}'s blind grade."
    whose = f"urgent, {whose}" if urgent else whose
    doubts = [
        Doubt(
            "graded_positive",
            f"{titles[name]}: {grade.says(name)}, {whose}",
            (name, label),
            grade=grade.grades.get(name),
            urgent=urgent,
        )
        for name, label in grade.positives.items()
    ]
    return doubts or ([Doubt("graded_positive", f"Called {whose}", urgent=True)] if urgent else [])


def referral_moved(concerns: Sequence[str], *, urgent: bool) -> Doubt:
    moved = "An image was moved here from a visit that a clinician had concerns about."
    found = dict.fromkeys(filter(None, (text.removeprefix(moved).strip() for text in concerns)))
    return Doubt("referral_moved", " ".join([moved, *found]), urgent=urgent)


REFERRAL_WITHDRAWN = Doubt(
    "referral_withdrawn",
    "Every image was withdrawn from this visit, which a clinician had concerns about. "
    "Decide what is to happen to the patient.",
)
GRADERS_DISAGREE = "graders_disagree"
CLINICIANS_REASONS = (
    "graded_positive",
    GRADERS_DISAGREE,
    "referral_moved",
    REFERRAL_WITHDRAWN.code,
)

_UNREVIEWED = {Recommendation.RETAKE: State.RETAKE, Recommendation.NO_REFERRAL: State.CLEARED}


_GRADED_ABNORMAL = Reason(OTHER_ABNORMALITY, "A grader saw an abnormality of another kind.")


@dataclass(frozen=True)
class Surroundings:
    """What the patient's other visits mean for this one."""

    earlier_finding: bool = False
    superseded: bool = False
    """It is from an archive, and the eye has a later visit."""
    fellow_eye: FellowEye | None = None
    fellow_referred_on: date | None = None


@dataclass(frozen=True)
class Conclusion:
    recommendation: Recommendation
    reasons: tuple[Reason, ...]
    state: State
    urgency: Urgency | None = None


def conclude(
    machine: Verdict,
    review: Review | None,
    raised: Sequence[Doubt],
    around: Surroundings = Surroundings(),
    *,
    emptied: bool = False,
) -> Conclusion:
    """The final recommendation. An `emptied` visit has none, unless a clinician's word stands."""
    withdrawn = REFERRAL_WITHDRAWN.code
    raised = [doubt for doubt in raised if emptied or doubt.code != withdrawn]
    doubts = [doubt for doubt in raised if not doubt.is_met_by(review)]
    if review and review.current and not doubts and not _overlooked(machine, review, around):
        outcome = _as_reviewed(machine, review)
    elif review or doubts:
        outcome = _reopened(machine, review, doubts, around)
    else:
        outcome = _unreviewed(machine, around)
    asked_for = outcome.state.reviewed and outcome.recommendation != Recommendation.NO_REFERRAL
    if emptied and not asked_for and not any(doubt.code == withdrawn for doubt in raised):
        return Conclusion(machine.recommendation, machine.reasons, State.EMPTY)
    return outcome


def _overlooked(machine: Verdict, review: Review, around: Surroundings) -> bool:
    unreferred = review.imported and review.recommendation is not Recommendation.REFER
    return unreferred and machine.urgency is Urgency.URGENT and not around.superseded


def _as_reviewed(machine: Verdict, review: Review) -> Conclusion:
    final = review.recommendation
    who = "An imported grade" if review.imported else "A clinician"
    reasons = (Reason("reviewed", f"{who} set the recommendation."), *machine.reasons)
    recalled = final is Recommendation.RETAKE and not review.imported
    usual = None if review.imported and not review.grades else Urgency.ROUTINE
    urgency = (review.urgency or usual) if final is Recommendation.REFER else None
    return Conclusion(final, reasons, State.RECALLED if recalled else State.REVIEWED, urgency)


def _unreviewed(machine: Verdict, around: Surroundings) -> Conclusion:
    final, reasons = machine.recommendation, machine.reasons
    if around.earlier_finding:
        final, reasons = _at_least(Recommendation.REVIEW, final), (*reasons, EARLIER_FINDING)
    return Conclusion(final, reasons, _UNREVIEWED.get(final, State.OPEN), machine.urgency)


def _reopened(
    machine: Verdict, review: Review | None, doubts: Sequence[Doubt], around: Surroundings
) -> Conclusion:
    reasons = [doubt.reason for doubt in doubts]
    if review and not review.current:
        reasons.insert(0, REVIEW_OUTDATED)
    elif review and _overlooked(machine, review, around):
        reasons.insert(0, URGENT_IN_HISTORY)
    if any(doubt.found and doubt.found[0] == OTHER_ABNORMALITY for doubt in doubts):
        reasons.append(_GRADED_ABNORMAL)
    # Only a clinician can take back a clinician's referral, or its urgency.
    reviewed = _as_reviewed(machine, review).urgency if review else None
    urgent = Urgency.URGENT in (machine.urgency, reviewed) or any(d.urgent for d in doubts)
    urgency = Urgency.URGENT if urgent else reviewed or machine.urgency
    referred = urgent or (review is not None and review.recommendation is Recommendation.REFER)
    floor = Recommendation.REFER if referred else Recommendation.REVIEW
    final = _at_least(floor, machine.recommendation)
    return Conclusion(final, (*reasons, *machine.reasons), State.OPEN, urgency)


def _at_least(floor: Recommendation, recommendation: Recommendation) -> Recommendation:
    return min(floor, recommendation, key=list(Recommendation).index)
