"""Erasing an eye or a patient for good."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from sqlalchemy import ColumnElement, delete, exists, func, or_, select, update
from sqlalchemy.orm import Session

from app.records.audit import Action, AuditRow
from app.records.clinical_tables import CorrectionRow
from app.records.database import Database, lock
from app.records.keys import Caller
from app.records.outbox import SourceRow, same_patient
from app.records.store import ImageStore, file_name
from app.records.tables import EyeRow, ImageRow, VisitRow
from app.screening.assessment import Side
from app.screening.identity import Identity
from app.screening.refusal import Refusal

_ERASED = "(erased)"


@dataclass(frozen=True)
class ErasedEye:
    eye_id: str
    visits: int
    images: int
    moved_away: tuple[str, ...]
    """Images that a clinician moved to another eye. They are kept, and their files unchanged."""


def the_eye(eye_id: str) -> ColumnElement[bool]:
    return EyeRow.eye_id == eye_id


def the_patient(patient_id: str) -> ColumnElement[bool]:
    """By rule 2, `P17-L` is P17's eye even if no one has named the patient."""
    implied = [Identity(None, patient_id, side).resolve() for side in Side]
    unnamed = EyeRow.patient_id.is_(None) & EyeRow.eye_id.in_(implied)
    return (EyeRow.patient_id == patient_id) | unnamed


def erase(
    database: Database, store: ImageStore, admin: Caller, whom: ColumnElement[bool]
) -> list[ErasedEye]:
    """Files go before the rows are committed, so an erasure that fails can be asked for again."""
    with database.writing() as session:
        matching = select(EyeRow).where(EyeRow.site == admin.site, whom).order_by(EyeRow.eye_id)
        eyes = session.scalars(matching.with_for_update()).all()
        _require_one_person(eyes)
        theirs = VisitRow.eye_pk.in_([eye.id for eye in eyes])
        originals = set(session.scalars(select(ImageRow.sha256).join(VisitRow).where(theirs)))
        erased = [_erase_rows(session, eye, theirs, admin) for eye in eyes]
        for sha256 in sorted(originals):
            lock(session, sha256)
            # Another site may hold the very same file.
            if not session.scalar(select(exists().where(ImageRow.sha256 == sha256))):
                store.delete(sha256)
    database.empty_the_log()
    return erased


def _require_one_person(eyes: Sequence[EyeRow]) -> None:
    if not eyes:
        raise Refusal("not_found", "This site has no such eye or patient.")
    if not all(a.may_share_a_patient_with(b) for a, b in combinations(eyes, 2)):
        raise Refusal(
            "identity_conflict",
            "Eyes with this patient_id differ in issuer or birth date, so they may be two "
            f"people's. Erase each by its eye_id: {', '.join(eye.eye_id for eye in eyes)}.",
        )


def _erase_rows(
    session: Session, eye: EyeRow, theirs: ColumnElement[bool], admin: Caller
) -> ErasedEye:
    visits = session.scalars(select(VisitRow.id).filter_by(eye_pk=eye.id)).all()
    images = session.scalar(select(func.count()).where(ImageRow.visit_id.in_(visits))) or 0
    moved_away = _strip_moved_images(session, visits, theirs)
    # The foreign keys take every row that hangs on the eye.
    session.execute(delete(EyeRow).filter_by(id=eye.id))
    where = {"site": eye.site, "eye_id": eye.eye_id}
    earlier = update(AuditRow).filter_by(**where).where(AuditRow.action != Action.ERASED)
    session.execute(earlier.values(what=_ERASED, image_id=None))
    entry = AuditRow(**where, who=admin.name, key_id=admin.key_id, action=Action.ERASED)
    entry.what = f"visits: {len(visits)}, images: {images}"
    session.add(entry)
    return ErasedEye(eye.eye_id, len(visits), images, moved_away)


def _strip_moved_images(
    session: Session, visits: Sequence[int], theirs: ColumnElement[bool]
) -> tuple[str, ...]:
    """An image that passed through these visits is another's, but its rows may name this one."""
    passed = or_(CorrectionRow.from_visit_id.in_(visits), CorrectionRow.to_visit_id.in_(visits))
    session.execute(update(CorrectionRow).where(passed).values(reason=_ERASED))
    moved = ImageRow.id.in_(select(CorrectionRow.image_id).where(passed))
    images = session.scalars(select(ImageRow).join(VisitRow).where(moved, ~theirs)).all()
    for image in images:
        image.file = file_name(image.id, image.media_type)
        for source in session.scalars(select(SourceRow).filter_by(image_id=image.id)).all():
            if not same_patient(source.header, image.visit.eye):
                session.delete(source)
    return tuple(sorted(image.id for image in images))
