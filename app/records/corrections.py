"""Moving and withdrawing an image that was filed under the wrong eye."""

from collections.abc import Mapping

from sqlalchemy.orm import Session

from app.records.audit import note_changed
from app.records.clinical_tables import CorrectionRow
from app.records.filing import add_results, claim_eye, lock_visit, open_visit, refresh_visit
from app.records.grading import carry_openings, void_grades
from app.records.reports import visit_report
from app.records.tables import ImageRow, VisitRow, now
from app.screening.assessment import Assessment
from app.screening.identity import Identity
from app.screening.protocol import Protocol
from app.screening.recommendation import Recommendation
from app.screening.refusal import Refusal
from app.screening.review import REFERRAL_MOVED


def withdraw_image(session: Session, image: ImageRow, corrector: str, reason: str) -> None:
    """The image stops counting. Its file and results are kept."""
    visit = _lock(session, image)
    if image.withdrawn_at:
        return
    image.withdrawn_at = now()
    _note(session, image, visit, corrector, reason)
    note_changed(session, corrector, visit, "an image withdrawn from", image.id)
    refresh_visit(session, visit)


def move_image(
    session: Session,
    image: ImageRow,
    target: Identity,
    corrector: str,
    reason: str,
    protocol: Protocol,
    outcomes: Mapping[str, Assessment | Refusal],
) -> None:
    """The image keeps its date, and a withdrawn one counts again. May raise `Unscreened`."""
    # Eyes are locked in the order of their ids, so that two opposite moves cannot deadlock.
    if target.resolve() < image.visit.eye.eye_id:
        claim_eye(session, image.site, target)
    source = _lock(session, image)
    eye = claim_eye(session, image.site, target)
    if eye is source.eye and not image.withdrawn_at:
        raise Refusal("same_eye", "The image is already filed under that eye.")
    concern = source.doubts or _was_referred(session, source)
    destination = open_visit(session, eye, source.date, protocol)
    image.visit, image.withdrawn_at = destination, None
    session.flush()
    add_results(session, destination, outcomes)
    _note(session, image, source, corrector, reason)
    note_changed(session, corrector, destination, "an image moved into", image.id)
    if destination is not source:
        note_changed(session, corrector, source, "an image moved out of", image.id)
        carry_openings(session, source.eye, eye)
        if concern:
            destination.raise_doubt(REFERRAL_MOVED)
        refresh_visit(session, source)
    refresh_visit(session, destination)


def _was_referred(session: Session, visit: VisitRow) -> bool:
    """By a clinician, who may have seen in the image what the models do not look for."""
    review = visit_report(session, visit).review
    return review is not None and review.recommendation is Recommendation.REFER


def _lock(session: Session, image: ImageRow) -> VisitRow:
    visit = image.visit
    lock_visit(session, visit)
    session.refresh(image)
    if image.visit_id != visit.id:
        raise Refusal("visit_changed", "Someone has just moved this image. Load it again.")
    return visit


def _note(session: Session, image: ImageRow, source: VisitRow, corrector: str, reason: str) -> None:
    withdrawal = image.withdrawn_at is not None
    session.add(
        CorrectionRow(
            image_id=image.id,
            from_visit_id=source.id,
            to_visit_id=None if withdrawal else image.visit_id,
            withdrawal=withdrawal,
            reason=reason,
            corrector=corrector,
        )
    )
    void_grades(session, source, image.id)
