"""An eye's name and birth date, which follow the DICOM images that gave them."""

from collections.abc import Sequence
from datetime import date

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from app.records.results.outbox import SourceRow, same_patient
from app.records.tables import EyeRow, ImageRow, VisitRow
from app.records.visits.eyes import is_blank
from app.records.visits.outcomes import refresh_eye
from app.screening.header import Header


def recall_person(session: Session, image: ImageRow, eye: EyeRow) -> None:
    """Once an image has been moved to the eye."""
    for header in _headers(session, ImageRow.id == image.id):
        if same_patient(header, eye):
            born = eye.birth_date or header.birth_date
            _set_person(session, eye, eye.patient_name or header.patient_name, born)


def forget_person(session: Session, image: ImageRow, eye: EyeRow) -> None:
    """A name or birth date that only this image gave may be a stranger's, under a mistyped id."""
    counting = (VisitRow.eye_pk == eye.id) & ImageRow.withdrawn_at.is_(None)
    staying = [header for header in _headers(session, counting) if same_patient(header, eye)]
    name, born = (None, None) if is_blank(session, eye) else (eye.patient_name, eye.birth_date)
    for header in _headers(session, ImageRow.id == image.id):
        if name == header.patient_name:
            name = next(filter(None, (each.patient_name for each in staying)), None)
        if born == header.birth_date:
            born = next(filter(None, (each.birth_date for each in staying)), None)
    _set_person(session, eye, name, born)


def _set_person(session: Session, eye: EyeRow, name: str | None, born: date | None) -> None:
    if (eye.patient_name, eye.birth_date) != (name, born):
        eye.patient_name, eye.birth_date = name, born
        refresh_eye(session, eye)


def _headers(session: Session, images: ColumnElement[bool]) -> Sequence[Header]:
    """Newest first."""
    headers = select(SourceRow.header).join(ImageRow).join(VisitRow).where(images)
    return session.scalars(headers.order_by(ImageRow.received_at.desc())).all()
