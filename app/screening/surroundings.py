"""What a patient's other visits mean for one of them."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from app.screening.assessment import Side
from app.screening.identity import Identity
from app.screening.recommendation import Recommendation
from app.screening.review import FellowEye, State, Surroundings


class Origin(StrEnum):
    """How a visit came on record. All but an upload are history."""

    UPLOAD = "upload"
    IMPORT = "import"
    """Imported on the day of its photographs, with no grade."""
    ARCHIVE = "archive"


@dataclass(frozen=True)
class Sibling:
    """One of a patient's visits, as far as the others depend on it."""

    eye: Identity
    date: datetime.date
    origin: Origin
    recommendation: Recommendation
    state: State
    concerning: bool
    """A clinician found disease, or referred."""


def surroundings(visit: Sibling, everyone: Sequence[Sibling]) -> Surroundings:
    visits = [each for each in everyone if each.state is not State.EMPTY]
    own = [each for each in visits if each.eye == visit.eye]
    patient = visit.eye.patient
    fellows = [
        v for v in visits if patient and v.eye != visit.eye and patient.is_same(v.eye.patient)
    ]
    return Surroundings(
        earlier_finding=any(each.concerning and each.date < visit.date for each in own),
        superseded=visit.origin is Origin.ARCHIVE and any(each.date > visit.date for each in own),
        fellow_eye=_fellow_eye(visit, fellows),
        fellow_referred_on=_last_referred(visit, fellows),
    )


def has_both_eyes(sides: Sequence[Side | None]) -> bool:
    """Of a patient's eyes on one day. One of no stated side may be the same eye again."""
    return set(sides) >= set(Side)


def _last_referred(visit: Sibling, fellows: Sequence[Sibling]) -> datetime.date | None:
    """As when one eye is referred, and the patient comes back for a retake of the other."""
    last = max((each.date for each in fellows if each.date <= visit.date), default=visit.date)
    said = {each.recommendation for each in fellows if each.date == last < visit.date}
    return last if Recommendation.REFER in said else None


def _fellow_eye(visit: Sibling, others: Sequence[Sibling]) -> FellowEye | None:
    if visit.eye.patient is None:
        return None
    fellows = [each for each in others if each.date == visit.date]
    if not has_both_eyes([each.eye.side for each in (visit, *fellows)]):
        return FellowEye.MISSING
    said = {each.recommendation for each in fellows}
    if Recommendation.REFER in said:
        return FellowEye.REFERRED
    return FellowEye.NOT_REFERRED if said == {Recommendation.NO_REFERRAL} else FellowEye.UNSETTLED
