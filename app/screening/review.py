"""What a clinician made of a visit, and how it bears on the recommendation (rule 7)."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from app.screening.findings import Label
from app.screening.image import Reason
from app.screening.recommendation import Recommendation, Verdict
from app.screening.refusal import Refusal

MAX_NOTE_LENGTH = 2000


@dataclass(frozen=True)
class Grade:
    findings: dict[str, Label | None]
    """By disease. None where the clinician cannot tell."""
    gradable: dict[str, bool]
    """By image id, for every image that the clinician saw."""

    @property
    def positives(self) -> dict[str, Label]:
        return {n: label for n, label in self.findings.items() if label and label != Label.ABSENT}

    def check(self, diseases: Collection[str], images: Collection[str]) -> None:
        """Refuse a grade that does not speak of exactly this visit."""
        if self.gradable.keys() != set(images):
            raise Refusal(
                "visit_changed",
                "The images that you graded are not the ones that the visit has now. "
                "Load it again, and look at each.",
            )
        if self.findings.keys() != set(diseases):
            raise Refusal(
                "invalid_findings", f"Give a finding, or null, for each of {', '.join(diseases)}."
            )
        if Label.ABSENT in self.findings.values() and not any(self.gradable.values()):
            raise Refusal(
                "invalid_findings",
                "With every image poor, no disease can be called absent. "
                "Mark an image good, or say that you cannot tell.",
            )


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

    @property
    def reason(self) -> Reason:
        return Reason(self.code, self.message)

    def is_met_by(self, review: Review | None) -> bool:
        """Whether a standing review finds as much. If a later one does not, the doubt is back."""
        if self.found is None or review is None or not review.current:
            return False
        disease, label = self.found
        return review.findings.get(disease) in (label, Label.PRESENT)


def graded_positive(grade: Grade, grader: str, titles: Mapping[str, str]) -> list[Doubt]:
    return [
        Doubt(
            "graded_positive", f"{titles[name]}: {label}, in {grader}'s blind grade.", (name, label)
        )
        for name, label in grade.positives.items()
    ]


def referral_moved(concerns: Sequence[str]) -> Doubt:
    moved = "An image was moved here from a visit that a clinician had concerns about."
    found = dict.fromkeys(filter(None, (text.removeprefix(moved).strip() for text in concerns)))
    return Doubt("referral_moved", " ".join([moved, *found]))


REFERRAL_WITHDRAWN = Doubt(
    "referral_withdrawn",
    "Every image was withdrawn from this visit, which a clinician had concerns about. "
    "Decide what is to happen to the patient.",
)
CLINICIANS_REASONS = ("graded_positive", "referral_moved", REFERRAL_WITHDRAWN.code)

_UNREVIEWED = {Recommendation.RETAKE: State.RETAKE, Recommendation.NO_REFERRAL: State.CLEARED}


@dataclass(frozen=True)
class Conclusion:
    recommendation: Recommendation
    reasons: tuple[Reason, ...]
    state: State


def conclude(
    machine: Verdict, review: Review | None, raised: Sequence[Doubt], *, emptied: bool = False
) -> Conclusion:
    """The final recommendation. An `emptied` visit has none, unless a clinician's word stands."""
    withdrawn = REFERRAL_WITHDRAWN.code
    raised = [doubt for doubt in raised if emptied or doubt.code != withdrawn]
    outcome = _conclude(machine, review, tuple(d.reason for d in raised if not d.is_met_by(review)))
    asked_for = outcome.state.reviewed and outcome.recommendation != Recommendation.NO_REFERRAL
    if emptied and not asked_for and not any(doubt.code == withdrawn for doubt in raised):
        return Conclusion(machine.recommendation, machine.reasons, State.EMPTY)
    return outcome


def _conclude(machine: Verdict, review: Review | None, doubts: tuple[Reason, ...]) -> Conclusion:
    if review and review.current and not doubts:
        reviewed = Reason("reviewed", "A clinician set the recommendation.")
        state = State.RECALLED if review.recommendation is Recommendation.RETAKE else State.REVIEWED
        return Conclusion(review.recommendation, (reviewed, *machine.reasons), state)
    if review and not review.current:
        doubts = (REVIEW_OUTDATED, *doubts)
    if not doubts:
        state = _UNREVIEWED.get(machine.recommendation, State.OPEN)
        return Conclusion(machine.recommendation, machine.reasons, state)
    # Only a clinician can take back a clinician's referral.
    referred = review is not None and review.recommendation is Recommendation.REFER
    floor = Recommendation.REFER if referred else Recommendation.REVIEW
    final = min(machine.recommendation, floor, key=list(Recommendation).index)
    return Conclusion(final, (*doubts, *machine.reasons), State.OPEN)
