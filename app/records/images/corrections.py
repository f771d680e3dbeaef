"""Moving and withdrawing an image that was filed under the wrong eye."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.records.access.audit import note_changed
from app.records.clinical_tables import CorrectionRow
from app.records.grades.grading import carry_openings, void_grades
from app.records.images.filing import add_results, claim_eye, lock_visit, open_visit
from app.records.images.persons import forget_person, recall_person
from app.records.tables import EyeRow, ImageRow, VisitRow, now
from app.records.visits.eyes import eyes_of, identify, is_blank
from app.records.visits.outcomes import refresh_visit
from app.records.visits.reports import visit_report
from app.screening.assessment import Assessment, Side
from app.screening.findings import Urgency
from app.screening.identity import Identity, folded, plain
from app.screening.refusal import Refusal
from app.screening.report import Report
from app.screening.review import REFERRAL_WITHDRAWN, State, referral_moved
from app.screening.rulebook import Rulebook


@dataclass(frozen=True)
class Destination:
    """Where a move would put an image."""

    eye_id: str
    patient_id: str | None
    laterality: Side | None
    new_eye: bool
    new_patient: bool
    name: str | None
    birth_date: date | None
    last_visit: date | None
    """Of the patient, or of an eye that has none."""


def withdraw_image(session: Session, image: ImageRow, corrector: str, reason: str) -> None:
    """The image stops counting. Its file and results are kept."""
    visit = _lock(session, image, image.visit_id)
    if image.withdrawn_at:
        return
    before = visit_report(session, visit)
    if len(before.images) == 1 and _concerns(visit, before) is not None:
        visit.raise_doubt(REFERRAL_WITHDRAWN)
    image.withdrawn_at = now()
    _note(session, image, visit, corrector, reason)
    note_changed(session, corrector, visit, "an image withdrawn from", image.id)
    refresh_visit(session, visit)
    forget_person(session, image, visit.eye)


def require_filed_under(image: ImageRow, eye_id: str | None) -> None:
    """`eye_id` is where the corrector saw the image, if they say."""
    if eye_id is not None and image.visit.eye.eye_id != eye_id:
        raise Refusal(
            "visit_changed", "This image has since been moved to another eye. Load the page again."
        )


def destination_of(session: Session, image: ImageRow, target: Identity) -> Identity:
    return _destination(session, image, target)[1]


def _destination(
    session: Session, image: ImageRow, target: Identity
) -> tuple[EyeRow | None, Identity]:
    """A move may make a new eye, but says nothing new of one that is on record."""
    eye, known = identify(session, image.site, target, _respelt(session, image, target))
    implied = known.patient_id and known.laterality and replace(known, eye_id=None).resolve()
    if eye and eye.identity != known and eye.eye_id != implied and not is_blank(session, eye):
        raise Refusal(
            "identity_conflict",
            "That eye is on record without this patient or side, and a move does not change an "
            "eye. Check its id, and give only that.",
        )
    return eye, known


def describe_destination(session: Session, image: ImageRow, target: Identity) -> Destination:
    eye, known = _destination(session, image, target)
    site, patient = image.site, known.patient
    theirs = eyes_of(session, site, patient.id) if patient else [*filter(None, [eye])]
    theirs = [each for each in theirs if not patient or patient.is_same(each.identity.patient)]
    visits = VisitRow.eye_pk.in_([each.id for each in theirs]), VisitRow.state != State.EMPTY
    last = session.scalar(select(func.max(VisitRow.date)).where(*visits))
    return Destination(
        eye_id=known.resolve(),
        patient_id=patient.id if patient else None,
        laterality=known.side,
        new_eye=eye is None,
        new_patient=patient is not None and last is None,
        name=next((each.patient_name for each in theirs if each.patient_name), None),
        birth_date=next((each.birth_date for each in theirs if each.birth_date), None),
        last_visit=last,
    )


def move_image(
    session: Session,
    image: ImageRow,
    target: Identity,
    corrector: str,
    reason: str,
    rulebook: Rulebook,
    outcomes: Mapping[str, Assessment | Refusal],
    day: date | None = None,
    guard: Callable[[], None] | None = None,
) -> None:
    """It keeps its date unless given a `day`, and counts again if it was withdrawn.

    `guard` may refuse, once the image's visit is locked. May raise `Unscreened`.
    """
    seen_in, respelt = image.visit_id, _respelt(session, image, target)
    # Eyes are locked in one order, so that two opposite moves cannot deadlock.
    if _lock_order(target) < _lock_order(image.visit.eye.identity):
        claim_eye(session, image.site, target, respelt)
    source = _lock(session, image, seen_in)
    if guard:
        guard()
    eye = claim_eye(session, image.site, target, respelt)
    if eye is source.eye and day in (None, source.date) and not image.withdrawn_at:
        raise Refusal("same_eye", "The image is already filed under that eye.")
    before = visit_report(session, source)
    concerns, urgent = _concerns(source, before), _called_urgent(source, before)
    destination = open_visit(session, eye, day or source.date, rulebook, source.origin)
    if destination is not source:
        image.number = destination.next_image_number()
    if destination.date != source.date:
        image.captured_at = destination.date.isoformat()
    image.visit, image.withdrawn_at = destination, None
    session.flush()
    add_results(session, destination, outcomes)
    _note(session, image, source, corrector, reason)
    note_changed(session, corrector, destination, "an image moved into", image.id)
    if destination is not source:
        note_changed(session, corrector, source, "an image moved out of", image.id)
        carry_openings(session, source.eye, eye)
        if concerns is not None:
            destination.raise_doubt(referral_moved(concerns, urgent=urgent))
            left = session.scalars(
                select(ImageRow.withdrawn_at).filter_by(visit_id=source.id)
            ).all()
            if left and all(left):
                source.raise_doubt(REFERRAL_WITHDRAWN)
        refresh_visit(session, source)
    refresh_visit(session, destination)
    if eye is not source.eye:
        forget_person(session, image, source.eye)
    recall_person(session, image, eye)


def _respelt(session: Session, image: ImageRow, target: Identity) -> list[EyeRow]:
    """The eyes that a move may leave for another letter case: those that no earlier day knows."""
    eye = image.visit.eye
    patient, to = eye.identity.patient, target.patient
    was, now_is = (patient.id, to.id) if patient and to else (eye.eye_id, target.resolve())
    recased = folded(was) == folded(now_is) and plain(was) != plain(now_is)
    if not recased or target.side not in (None, eye.identity.side):
        return []
    eyes = eyes_of(session, image.site, patient.id) if patient else [eye]
    theirs = VisitRow.eye_pk.in_([each.id for each in eyes]), VisitRow.state != State.EMPTY
    days = set(session.scalars(select(VisitRow.date).where(*theirs)))
    return eyes if days == {image.visit.date} else []


def _concerns(visit: VisitRow, report: Report) -> list[str] | None:
    """What clinicians found, or None if they raised nothing. A referral need name no disease."""
    review, doubts = report.review, visit.doubts or ()
    found = [
        f"{report.titles.get(name, name)}: {review.says(name)}, in a review."
        for name in (review.positives if review else ())
        if review
    ]
    if not (doubts or (review and review.concerning)):
        return None
    return found + [d.message for d in doubts if d.code != REFERRAL_WITHDRAWN.code]


def _called_urgent(visit: VisitRow, report: Report) -> bool:
    reviewed = report.review is not None and report.review.urgency is Urgency.URGENT
    return reviewed or any(doubt.urgent for doubt in visit.doubts or ())


def _lock_order(eye: Identity) -> tuple[str, str]:
    return eye.patient.id if eye.patient else "", eye.resolve()


def _lock(session: Session, image: ImageRow, seen_in: int) -> VisitRow:
    lock_visit(session, visit := session.get_one(VisitRow, seen_in))
    session.refresh(image)
    if image.visit_id != seen_in:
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
