"""Rule 4 against the record: whether a picture is known, and may be sent again."""

from collections.abc import Sequence

from sqlalchemy import bindparam, exists, select
from sqlalchemy.orm import Session

from app.imaging.decode import DICOM
from app.records.clinical_tables import CorrectionRow
from app.records.erased import Erased, instance_of
from app.records.images.filing import Entry
from app.records.tables import EyeRow, ImageRow, InstanceRow, VisitRow
from app.screening.refusal import Refusal

_MAX_NAMESAKES = 4
"""Each is decoded to be compared, and a faulty device may give one UID to all its pictures."""
_PICTURE = select(ImageRow).filter_by(id=bindparam("id"))
_SAME_UID = (
    select(ImageRow)
    .join(InstanceRow)
    .where(InstanceRow.digest == bindparam("instance"))
    .order_by(ImageRow.received_at.desc())
    .limit(_MAX_NAMESAKES)
)


def find_picture(session: Session, entry: Entry, eye: EyeRow | None) -> ImageRow | None:
    """The picture, if it is this eye's or is withdrawn from another. Refuses it otherwise."""
    if (image := session.scalar(_PICTURE, {"id": entry.image_id})) is None:
        _refuse_erased(session, entry)
        return None
    here = image.visit.eye is eye
    if not here and not image.withdrawn_at:
        raise Refusal(
            "duplicate_conflict",
            "The same picture is already filed under another eye. "
            "Check the patient, the side and the file.",
        )
    # A camera or a PACS that sends everything again must not undo a clinician's correction.
    if image.withdrawn_at and eye and (here or _was_taken_from(session, image, eye)):
        raise Refusal("duplicate_conflict", "The same picture was withdrawn from this eye.")
    return image


def with_same_uid(session: Session, entry: Entry) -> Sequence[ImageRow]:
    return session.scalars(_SAME_UID, {"instance": entry.instance}).all()


def with_unknown_uid(session: Session, entry: Entry, eye: EyeRow | None) -> Sequence[ImageRow]:
    """The visit's DICOM files whose UID only the original holds, as imports into schema 0004."""
    if eye is None:
        return []
    visit = select(ImageRow).join(VisitRow).filter_by(eye_pk=eye.id, date=entry.date)
    unknown = ~exists().where(InstanceRow.image_id == ImageRow.id)
    return session.scalars(visit.where(ImageRow.media_type == DICOM, unknown)).all()


def _refuse_erased(session: Session, entry: Entry) -> None:
    instance = [instance_of(entry.instance, entry.identity.patient_id)] if entry.instance else []
    if (erased := Erased.at(session, entry.site)) and erased.refuses([entry.image_id, *instance]):
        raise Refusal(
            "erased_picture",
            "This picture was erased, and is not taken again unless an admin lifts that. "
            "Remove it from the camera, folder or archive that it came from.",
        )


def _was_taken_from(session: Session, image: ImageRow, eye: EyeRow) -> bool:
    theirs = CorrectionRow.from_visit_id.in_(select(VisitRow.id).filter_by(eye_pk=eye.id))
    return bool(session.scalar(select(exists().where(CorrectionRow.image_id == image.id, theirs))))
