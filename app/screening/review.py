"""What a clinician made of a visit, and how it bears on the recommendation (rule 7)."""

from collections.abc import Collection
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
    def positive(self) -> bool:
        return any(label not in (None, Label.ABSENT) for label in self.findings.values())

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
REFERRAL_MOVED = Reason(
    "referral_moved", "An image was moved here from a visit that a clinician had concerns about."
)
GRADED_POSITIVE = Reason(
    "graded_positive", "A clinician found signs of disease when grading these images blind."
)

_UNREVIEWED = {Recommendation.RETAKE: State.RETAKE, Recommendation.NO_REFERRAL: State.CLEARED}


@dataclass(frozen=True)
class Outcome:
    recommendation: Recommendation
    reasons: tuple[Reason, ...]
    state: State


def conclude(machine: Verdict, review: Review | None, doubts: tuple[Reason, ...]) -> Outcome:
    """The final recommendation. `doubts` are what clinicians raised and no review has answered."""
    if review and review.current and not doubts:
        reviewed = Reason("reviewed", "A clinician set the recommendation.")
        state = State.RECALLED if review.recommendation is Recommendation.RETAKE else State.REVIEWED
        return Outcome(review.recommendation, (reviewed, *machine.reasons), state)
    if review and not review.current:
        doubts = (REVIEW_OUTDATED, *doubts)
    if not doubts:
        state = _UNREVIEWED.get(machine.recommendation, State.OPEN)
        return Outcome(machine.recommendation, machine.reasons, state)
    # Only a clinician can take back a clinician's referral.
    referred = review is not None and review.recommendation is Recommendation.REFER
    floor = Recommendation.REFER if referred else Recommendation.REVIEW
    final = min(machine.recommendation, floor, key=list(Recommendation).index)
    return Outcome(final, (*doubts, *machine.reasons), State.OPEN)
